"""A journal as users read it: each entry with its outcome, and the report on them."""

import numpy as np
from pydantic import Field

from barlens.arrays import Float64
from barlens.live.forecasts import stored_version
from barlens.live.journal import Entries, read_entries
from barlens.live.review import Means
from barlens.live.settlement import eras, settle, traded_sides
from barlens.live.watch import watch_named
from barlens.market.period import Period, bounds
from barlens.market.times import in_microseconds, iso_times
from barlens.models.report.baseline import Baseline
from barlens.models.report.schema import Report
from barlens.models.report.signals import signal_names
from barlens.serving.reply import Columns
from barlens.store.transactions import AnyRow
from barlens.store.watches import WatchView

REPORTED_BARS = 10_000
"""Unless a period or a limit is given, a report is of this many of the newest entries."""

_FIRST_LEAD = 256


class JournalQuery(Period):
    limit: int | None = Field(None, ge=1, le=1_000_000_000)
    """Only this many of the newest entries."""

    @property
    def times(self) -> list[int]:
        times: list[int] = in_microseconds(bounds(self.start, self.end)).tolist()
        return times


def journal_report(means: Means, name: str, query: JournalQuery) -> Report | None:
    """Of the entries that have the newest one's labels and costs."""
    most = query.limit or (None if query.start else REPORTED_BARS)
    with means.store.watches.view() as view:
        watch = watch_named(view, name)
        first, last = query.times
        entries = read_entries(view, watch, first, last, most)
    if not len(entries):
        return None
    era = entries["era"][-1]
    entries = entries[entries["era"] == era]
    settled = settle(entries, watch.plans[era], means.datasets, watch.dataset)
    baseline = settled and _oldest_baseline(means, watch, entries)
    return settled.report(baseline) if settled and baseline else None


def _oldest_baseline(means: Means, watch: AnyRow, entries: Entries) -> Baseline | None:
    """A later version's naive forecast has seen the earlier entries' outcomes."""
    versions, places = np.unique(entries["version"], return_index=True)
    for version in [*versions[places.argsort()].tolist(), watch.served]:
        if served := stored_version(means.models, watch.model, version):
            return served.model.baseline
    return None


def settled_journal(means: Means, name: str, query: JournalQuery) -> Columns:
    with means.store.watches.view() as view:
        watch = watch_named(view, name)
        first, last = query.times
        shown = read_entries(view, watch, first, last, query.limit)
        entries = np.concatenate([_lead(view, watch, shown), shown])
    labels, net = np.full((len(entries), 2), np.nan), np.full(len(entries), np.nan)
    for era, places in eras(entries):
        if settled := settle(entries[places], watch.plans[era], means.datasets, watch.dataset):
            labels[places], net[places] = settled.labels(), settled.net_bps()
    lead = len(entries) - len(shown)
    return {
        "time": iso_times(shown["time"].view("datetime64[us]")),
        **{field: shown[field].copy() for field in ("version", "buy", "sell")},
        "signal": signal_names(shown["side"]),
        "late": shown["late"].copy(),
        "buy_label": _whole_numbers(labels[lead:, 0]),
        "sell_label": _whole_numbers(labels[lead:, 1]),
        "net_bps": net[lead:],
        "unfamiliar": shown["unfamiliar"].copy(),
        "doubt": [doubt.decode() or None for doubt in shown["doubt"].tolist()],
    }


def _lead(view: WatchView, watch: AnyRow, shown: Entries) -> Entries:
    """The entries before these, back to where no position can have been open."""
    if len(shown) in (0, watch.bars):
        return shown[:0]
    horizon, most = max(plan["horizon"] for plan in watch.plans), _FIRST_LEAD
    while True:
        lead = read_entries(view, watch, last=int(shown["time"][0]) - 1, most=most + horizon)
        signals = np.flatnonzero(traded_sides(lead))
        idle = np.diff(signals, prepend=-1, append=len(lead)) - 1
        # A signal on a trade's last bar may open the next.
        if len(lead) < most + horizon or (idle >= horizon - 1).any():
            return lead
        most *= 8


def _whole_numbers(labels: Float64) -> list[int | None]:
    numbers: list[int | None] = np.array([0, 1, None])[
        np.nan_to_num(labels, nan=2).astype(int)
    ].tolist()
    return numbers
