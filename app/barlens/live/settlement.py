"""What came of a journal's forecasts, by the labels, trades and report of a backtest.

Outcomes are not stored. They are worked out from the dataset's bars, so they follow a correction.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from barlens.arrays import Flags, Float64, Indices
from barlens.datasets import Datasets
from barlens.errors import InvalidInputError
from barlens.live.journal import LATEST, Entries
from barlens.market.period import Period
from barlens.market.series import Series
from barlens.market.times import in_microseconds
from barlens.market.trades import Int8, Trades
from barlens.models.inputs import history_rows
from barlens.models.plan import Plan
from barlens.models.report.baseline import Baseline
from barlens.models.report.build import Scored, build_report
from barlens.models.report.schema import Report
from barlens.models.report.trading import Market
from barlens.models.request import Terms
from barlens.models.training.examples import Material
from barlens.models.training.gathering import gather
from barlens.research.request import EvaluationRequest

StoredPlan = Mapping[str, Any]

_SETTLING = (*Terms.model_fields, "label", "outcome_columns", "horizon")
# For the naive forecast, and to judge the first bars by.
_WARM_UP_BARS = 700


def settling_plan(plan: Plan) -> StoredPlan:
    """Kept with the watch, since the version that it came from may be deleted."""
    return plan.model_dump(mode="json", include=set(Plan.model_fields))


def settles_alike(one: StoredPlan, other: StoredPlan) -> bool:
    atr_periods = {Plan.model_validate(plan).atr_period for plan in (one, other)}
    return len(atr_periods) == 1 and all(one[name] == other[name] for name in _SETTLING)


@dataclass(frozen=True)
class Settled:
    """Entries of one era, laid over their dataset's bars."""

    entries: Entries
    material: Material
    rows: Indices
    """Each entry's bar in the material, or -1."""
    examples: Indices
    """Each entry's example, or -1 while its outcome is unknown."""

    @property
    def is_known(self) -> Flags:
        return self.examples >= 0

    @property
    def is_scored(self) -> Flags:
        scored: Flags = self.is_known & ~np.isnan(self.entries["buy"])
        return scored

    def labels(self) -> Float64:
        """(entries, 2), with NaN where unknown."""
        assert self.material.examples.labels is not None
        return np.where(
            self.is_known[:, None], self.material.examples.labels[self.examples], np.nan
        )

    def net_bps(self) -> Float64:
        """NaN for an entry that opened no trade, or whose trade is still open."""
        net = np.full(len(self.entries), np.nan)
        if self._market.moves is not None:
            found = np.flatnonzero(self.rows >= 0)
            trades = self._trades(found)
            net[found[self.rows[found].searchsorted(trades.row)]] = trades.net_bps
        return net

    def open_from(self, is_first: bool) -> int | None:
        """The entry whose trade is open after the last entry, or their count if none is.

        None if that depends on a position that was open before them. `is_first` says none was.
        """
        if self._market.moves is None:
            return len(self.entries)
        signals = np.flatnonzero((self.rows >= 0) & (traded_sides(self.entries) != 0))
        rows, first_row = self.rows[signals], self.rows[self.rows >= 0].min(initial=LATEST)

        def with_ignored(count: int) -> int:
            exits = self._trades(signals[count:]).exit_row
            free_from = exits[exits <= self.rows.max()].max(initial=0)
            later = signals[count:][rows[count:] >= free_from]
            return int(later[0]) if len(later) else len(self.entries)

        # An earlier position would have had up to this many of the first signals ignored.
        most_ignored = 0 if is_first else rows.searchsorted(first_row + self._market.horizon - 1)
        start = with_ignored(0)
        return start if all(with_ignored(n + 1) == start for n in range(most_ignored)) else None

    def without_first(self, count: int) -> Self:
        """The later entries, which open no trade while one of the first ones' is open."""
        market = self._market
        if count and market.moves is not None:
            exits = self._trades(np.flatnonzero(self.rows[:count] >= 0)).exit_row
            market = market.without_signals(np.arange(exits.max(initial=0)))
        material = replace(self.material, markets=[market])
        return type(self)(self.entries[count:], material, self.rows[count:], self.examples[count:])

    def scored(self, baseline: Baseline) -> Scored:
        entries, chosen = self.entries[self.is_scored], self.examples[self.is_scored]
        every, examples = self.material.examples, self.material.examples.take(chosen)
        assert every.labels is not None
        assert examples.labels is not None
        return Scored(
            series=examples.series,
            numbers=examples.numbers,
            probabilities=np.column_stack([entries["buy"], entries["sell"]]),
            sides=traded_sides(entries),
            unfamiliar=entries["unfamiliar"],
            labels=examples.labels,
            base_rates=baseline.naive(None, examples.labels),
            # The table finds its clock from the rows, and on a few would fit their luck.
            naive=baseline.naive(every.cues, every.labels)[chosen],
            time=examples.time,
            in_sample=entries["in_sample"],
        )

    def report(self, baseline: Baseline) -> Report | None:
        if not self.is_scored.any():
            return None
        return build_report(self.scored(baseline), self.material.setting)[0]

    @property
    def _market(self) -> Market:
        return self.material.markets[0]

    def _trades(self, chosen: Indices) -> Trades:
        """Those that the signals of these entries make. Each must have its bar."""
        return self._market.trade(self.rows[chosen], traded_sides(self.entries)[chosen])


def traded_sides(entries: Entries) -> Int8:
    sides: Int8 = np.where(entries["late"], np.int8(0), entries["side"])
    return sides


def settle(
    entries: Entries,
    stored_plan: StoredPlan,
    datasets: Datasets,
    name: str,
    context: int = 0,
    is_cut_off: bool = False,
) -> Settled | None:
    """None where no outcome is known.

    `context` is how many earlier bars the naive forecast gets to find its clock from.
    With `is_cut_off`, bars after the last entry are not seen.
    """
    if not len(entries):
        return None
    plan, times = Plan.model_validate(stored_plan), entries["time"]
    start, end = times[[0, -1]].view("datetime64[us]")
    try:
        info, table, _ = datasets.load(
            name,
            start,
            end,
            max(history_rows(plan.recipe), _WARM_UP_BARS + plan.atr_period) + context,
            0 if is_cut_off else plan.horizon,
        )
        # `gather` needs a labelled bar, and a trade can end before its own bar has a label.
        first = min(int(table.times.searchsorted(start)) - context, len(table) - plan.horizon - 1)
        period = Period(start=table.times[max(0, first)].item())
        outcomes = EvaluationRequest.model_construct().outcomes_for(plan, table)
        material = gather(plan, [Series(table, info.source)], period, outcomes)
    except InvalidInputError:
        # The bars are too new or were deleted, or the model's labels are not in the dataset.
        return None
    rows = _places(in_microseconds(material.markets[0].table.times), times)
    # Whatever the threshold, a late forecast could not have been traded.
    on_time = material.markets[0].without_signals(rows[entries["late"] & (rows >= 0)])
    material = replace(material, markets=[on_time])
    return Settled(entries, material, rows, _places(material.examples.moments, times))


def _places(known: Indices, times: Indices) -> Indices:
    places = known.searchsorted(times).clip(max=len(known) - 1)
    return np.where(known[places] == times, places, -1)
