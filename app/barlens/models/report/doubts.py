"""Reasons not to believe a report, beyond those that its data brings with it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from barlens.arrays import Times
from barlens.market.spacing import hours_of
from barlens.models.report.figures import Blocks, Estimate, is_positive
from barlens.models.report.schema import Doubt
from barlens.models.report.trading import Market, Traded

_ABOUT_TRADES_ALONE = ("no_costs", "few_hours")
_MOST_HOURS = 3
# The other hours add noise, so a share like this may be all of the profit.
_MOST_OF_PROFIT = 2 / 3
# A smaller share counts only if those hours also make clearly more a trade than the average.
_MUCH_OF_PROFIT = 1 / 3
# How clearly, in margins of error, when none, one or both of these hold: the other hours show no
# sure profit, and the hours include the rollover.
_MARGINS = (np.inf, 1.5, 1.0)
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
    share: float
    """Of the profit."""

    def __str__(self) -> str:
        return (
            f"{'All' if self.share >= 1 else format(self.share, '.0%')} of the profit comes from "
            f"trades that open or close between {self.hours[0]:02}:00 and "
            f"{(self.hours[-1] + 1) % 24:02}:00"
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
    """The fewest adjacent hours on which a clear profit rests, if there are such."""
    trades, net = traded.trades, traded.trades.net_bps
    if time is None or not is_positive(traded.mean(net, blocks).interval):
        return None
    # A dip in the quotes pays the longs that enter at it, and the shorts that leave at it.
    entered, left = hours_of(trades.entry_time), hours_of(trades.exit_time)
    widest, starts = min(_MOST_HOURS, len(np.unique(hours_of(time))) // 4), np.arange(24)[:, None]
    for width in range(1, widest + 1):
        windows = ((entered - starts) % 24 < width) | ((left - starts) % 24 < width)
        start = int((windows @ net).argmax())
        inside = windows[start]
        few = FewHours(
            [(start + hour) % 24 for hour in range(width)], net[inside].sum() / net.sum()
        )
        rest_pays = is_positive(traded.mean(net, blocks, ~inside).interval)
        if few.share >= _MOST_OF_PROFIT and not rest_pays:
            return few
        if width == widest and few.share >= _MUCH_OF_PROFIT:
            reasons = (not rest_pays) + any(hour in _ROLLOVER_HOURS for hour in few.hours)
            if _margins_above(traded.mean(net, blocks, inside), net.mean()) > _MARGINS[reasons]:
                return few
    return None


def _margins_above(own: Estimate, usual: float) -> float:
    if own.value is None or own.interval is None or own.value == own.interval[0]:
        return 0.0
    return (own.value - usual) / (own.value - own.interval[0])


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
