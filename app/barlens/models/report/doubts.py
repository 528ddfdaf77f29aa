"""Reasons not to believe a report, beyond those that its data brings with it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from barlens.arrays import Times
from barlens.market.spacing import hours_of
from barlens.models.report.figures import Blocks, is_positive
from barlens.models.report.schema import Doubt
from barlens.models.report.trading import Market, Traded

_ABOUT_TRADES_ALONE = ("no_costs", "few_hours")
_MOST_HOURS = 3
# Trades in the other hours add noise, so "all of the profit" is this share and no more for sure.
_SHARE_OF_PROFIT = 2 / 3
# Midnight on a broker's clock, and 17:00 in New York as UTC has it, with the hour on each side.
_ROLLOVER_HOURS = (21, 22, 23, 0, 1)
_WIDE_SPREAD = 1.5

NO_COSTS = Doubt(
    code="no_costs",
    detail="No costs were charged: give your `cost_bps` for a round trip, even if it is 0.",
)


class FewHours(NamedTuple):
    """Adjacent hours of the day."""

    hours: list[int]

    def __str__(self) -> str:
        return (
            "Nearly all of the profit comes from trades that open or close between "
            f"{self.hours[0]:02}:00 and {(self.hours[-1] + 1) % 24:02}:00"
        )


def is_about_data(doubt: Doubt) -> bool:
    """Such a doubt taints the skill as well as the money."""
    return doubt.code not in _ABOUT_TRADES_ALONE


def in_sample_doubt(in_sample_rows: int, rows: int) -> Doubt:
    return Doubt(
        code="in_sample",
        detail=f"The model trained on {in_sample_rows:,} of these {rows:,} rows. Score it on "
        "later ones, or walk it forward.",
    )


def profitable_hours(traded: Traded, blocks: Blocks, time: Times | None) -> FewHours | None:
    """The fewest adjacent hours that hold a clear profit, if without them there is none."""
    trades, net = traded.trades, traded.trades.net_bps
    if time is None or not is_positive(traded.mean(net, blocks).interval):
        return None
    # A dip in the quotes pays the longs that enter at it, and the shorts that leave at it.
    entered, left = hours_of(trades.entry_time), hours_of(trades.exit_time)
    open_hours = len(np.unique(hours_of(time)))
    for width in range(1, min(_MOST_HOURS, open_hours // 4) + 1):
        starts = np.arange(24)[:, None]
        inside = ((entered - starts) % 24 < width) | ((left - starts) % 24 < width)
        start = int((inside @ net).argmax())
        holds_profit = net[inside[start]].sum() >= _SHARE_OF_PROFIT * net.sum()
        if holds_profit and not is_positive(traded.mean(net, blocks, ~inside[start]).interval):
            return FewHours([(start + hour) % 24 for hour in range(width)])
    return None


def hours_doubt(few: FewHours, markets: Sequence[Market]) -> Doubt | None:
    """Bids dip while the spread is wide, which looks like an edge that nobody can trade."""
    if any(market.costs.spread is None for market in markets):
        cause = "and without a spread column that may be a dip in the quotes that nobody can trade"
    elif not set(few.hours).isdisjoint([*_ROLLOVER_HOURS, *_wide_spread_hours(markets)]):
        cause = "the daily rollover, when the real spread can be far above the recorded one"
    else:
        return None
    return Doubt(code="few_hours", detail=f"{few}, {cause}.")


def _wide_spread_hours(markets: Sequence[Market]) -> Iterator[int]:
    """On any clock, the rollover is where the spread is widest."""
    for market in markets:
        assert market.table.time is not None
        hours = hours_of(market.table.time)
        bars = np.bincount(hours)
        means = np.bincount(hours, market.costs.spread) / np.maximum(bars, 1)
        if means.max() > _WIDE_SPREAD * np.median(means[bars > 0]):
            yield from ((int(means.argmax()) + step) % 24 for step in (-1, 0, 1))
