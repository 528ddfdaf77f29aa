"""A journal as users read it: each entry with its outcome, and the report on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from barlens.arrays import Float64
from barlens.live.forecasts import stored_version
from barlens.live.journal import NO_ENTRIES, Entries, read_entries
from barlens.live.review import Resources
from barlens.live.settlement import Settled, settle, traded_sides
from barlens.live.watch import watch_named
from barlens.market.period import Period, bounds
from barlens.market.times import in_microseconds, iso_times
from barlens.models.report.baseline import Baseline
from barlens.models.report.schema import Report
from barlens.models.report.signals import signal_names
from barlens.serving.reply import Columns
from barlens.store.transactions import AnyRow

REPORTED_BARS = 10_000
"""Unless a period or a limit is given, a report is of this many of the newest entries."""

_FIRST_LOOK_BACK = 256

Weigh = Callable[[int], None]
"""Is told how many entries are about to be settled, and may raise to stop that."""


class JournalQuery(Period):
    limit: int | None = Field(None, ge=1, le=1_000_000_000)
    """Only this many of the newest entries."""

    @property
    def times(self) -> list[int]:
        times: list[int] = in_microseconds(bounds(self.start, self.end)).tolist()
        return times


@dataclass(frozen=True)
class Stretch:
    """The entries that a query asks for."""

    resources: Resources
    watch: AnyRow
    entries: Entries
    held: Entries
    """The entries before them, from the one whose trade is still open at their start."""

    @classmethod
    def read(cls, resources: Resources, name: str, query: JournalQuery, weigh: Weigh) -> Self:
        with resources.store.watches.view() as view:
            watch, (first, last) = watch_named(view, name), query.times
            # Enough to tell that it is a long one, before all of it is read.
            most = min(query.limit or watch.bars, REPORTED_BARS + 1)
            entries = read_entries(view, watch, first, last, most)
            weigh(len(entries))
            if len(entries) > REPORTED_BARS:
                entries = read_entries(view, watch, first, last, query.limit)
        is_whole = len(entries) in (0, watch.bars)
        held = (
            NO_ENTRIES if is_whole else _held_at(resources, watch, int(entries["time"][0]), weigh)
        )
        return cls(resources, watch, entries, held)

    def report(self) -> Report | None:
        """Of the entries that have the newest one's labels and costs."""
        if not len(self.entries):
            return None
        era = self.entries["era"][-1]
        held, entries = (each[each["era"] == era] for each in (self.held, self.entries))
        settled = _settle(self.resources, self.watch, np.concatenate([held, entries]))
        baseline = settled and self._oldest_baseline(entries)
        return settled.without_first(len(held)).report(baseline) if settled and baseline else None

    def columns(self) -> Columns:
        """Those of `JournalEntry`."""
        shown, entries = self.entries, np.concatenate([self.held, self.entries])
        labels, net = np.full((len(entries), 2), np.nan), np.full(len(entries), np.nan)
        for era in np.unique(entries["era"]):
            places = np.flatnonzero(entries["era"] == era)
            if settled := _settle(self.resources, self.watch, entries[places]):
                labels[places], net[places] = settled.labels(), settled.net_bps()
        first = len(self.held)
        return {
            "time": iso_times(shown["time"].view("datetime64[us]")),
            **{field: shown[field].copy() for field in ("version", "buy", "sell")},
            "signal": signal_names(shown["side"]),
            "late": shown["late"].copy(),
            "buy_label": _whole_numbers(labels[first:, 0]),
            "sell_label": _whole_numbers(labels[first:, 1]),
            "net_bps": net[first:],
            "unfamiliar": shown["unfamiliar"].copy(),
            "doubt": [doubt.decode() or None for doubt in shown["doubt"].tolist()],
        }

    def _oldest_baseline(self, entries: Entries) -> Baseline | None:
        """A later version's naive forecast has seen the earlier entries' outcomes."""
        versions, places = np.unique(entries["version"], return_index=True)
        for version in [*versions[places.argsort()].tolist(), self.watch.served]:
            if served := stored_version(self.resources.models, self.watch.model, version):
                return served.model.baseline
        return None


def _held_at(resources: Resources, watch: AnyRow, time: int, weigh: Weigh) -> Entries:
    """Looks back until it no longer matters what position was open before.

    That is soon, unless the model signals on every bar and has no stop or target.
    """
    horizon = max(plan["horizon"] for plan in watch.plans)
    most = _FIRST_LOOK_BACK + 2 * horizon
    while True:
        with resources.store.watches.view() as view:
            before = read_entries(view, watch_named(view, watch.name), last=time - 1, most=most)
        weigh(len(before))
        newest = before[-horizon:]
        if not len(signals := newest[traded_sides(newest) != 0]):
            return NO_ENTRIES
        entries = before[before["era"] == signals["era"][-1]]
        settled = _settle(resources, watch, entries)
        start = settled.open_from(is_first=len(before) < most) if settled else 0
        if start is not None:
            held: Entries = entries[start:]
            return held
        most *= 8


def _settle(resources: Resources, watch: AnyRow, entries: Entries) -> Settled | None:
    """For entries of one era."""
    return settle(entries, watch.plans[entries["era"][0]], resources.datasets, watch.dataset)


def _whole_numbers(labels: Float64) -> list[int | None]:
    numbers: list[int | None] = np.array([0, 1, None])[
        np.nan_to_num(labels, nan=2).astype(int)
    ].tolist()
    return numbers
