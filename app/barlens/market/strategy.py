"""An existing strategy's list of trades, matched to the bars that it traded on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_trade_roles, list_names
from barlens.market.feeds import same_symbol
from barlens.market.series import Series, naming
from barlens.market.spacing import HOUR
from barlens.market.table import Table
from barlens.market.times import MICROSECONDS, in_microseconds

_OTHER_CLOCKS = [hours for hours in sorted(range(-14, 15), key=abs) if hours]
_FEWEST_PRICES = 10
# A fill lies outside its bar's bids by the spread and some slippage. In usual ranges of a bar:
_NEAR_ITS_BAR, _FAR_FROM_ITS_BAR = 0.1, 2.0
_MOST_MISSES = 0.1


class StrategyTrades(NamedTuple):
    """An entry for each trade, oldest first."""

    rows: Indices
    """The last bar that had closed when it entered."""
    profits: Float64
    """(trades, 2): a long's profit in the first column, a short's in the second, else NaN."""
    exits: Indices
    """In microseconds. Where the list does not say, the entry."""


def match_each(
    lists: Sequence[Series], markets: Sequence[Series], shift_hours: float
) -> list[StrategyTrades]:
    """Each list with the bars in the same place."""
    matched = []
    for listed, bars in zip(lists, markets, strict=True):
        # A broker's suffix is no fault, so only the symbol of other bars shows a wrong order.
        own = [each.source.dataset for each in markets if _have_one_symbol(listed, each)]
        if own and bars.source.dataset not in own:
            raise InvalidInputError(
                "wrong_symbol",
                f"{listed.source.dataset!r} lists trades of {own[0]!r}, but has the place of "
                f"{bars.source.dataset!r}. Give `trades` in the order of `datasets`.",
            )
        with naming(bars.source.dataset, markets):
            matched.append(match_trades(listed, bars, shift_hours))
    return matched


def _have_one_symbol(first: Series, second: Series) -> bool:
    one, other = first.source.symbol, second.source.symbol
    return bool(one and other and same_symbol(one, other))


def match_trades(listed: Series, bars: Series, shift_hours: float) -> StrategyTrades:
    """Those that entered while the bars lasted. `shift_hours` is added to the list's times."""
    table, closes = listed.table, bars.source.usable_from(bars.table)
    assert closes is not None
    side, profit = np.sign(_column(listed, "side", "size")), _column(listed, "profit")
    shift = round(shift_hours * HOUR * MICROSECONDS)
    entries, closed = in_microseconds(table.times) + shift, in_microseconds(closes)
    rows = closed.searchsorted(entries, side="right") - 1
    # After the last bar, others may have closed that the dataset does not have.
    next_close = closed[-1] + (bars.source.spacing_seconds or 0) * MICROSECONDS
    usable = (rows >= 0) & (entries < next_close) & (np.abs(side) == 1) & ~np.isnan(profit)
    if "entry_price" in table.columns:
        _require_same_market(
            entries[usable], table.columns["entry_price"][usable], bars, shift_hours
        )
    if not usable.any():
        raise InvalidInputError(
            "no_trades",
            f"No trade of {listed.source.dataset!r} entered during the bars of "
            f"{bars.source.dataset!r}. Check the dates of both.",
        )
    exits = table.columns.get("exit_time", np.full(len(table), np.nan)) * MICROSECONDS + shift
    profits = np.where(side[:, None] == [1, -1], profit[:, None], np.nan)
    return StrategyTrades(
        rows[usable], profits[usable], np.fmax(exits, entries)[usable].astype(np.int64)
    )


def _column(listed: Series, *roles: str) -> Float64:
    names = list(listed.table.columns)
    found = find_trade_roles(names)
    place = next((found[role][0] for role in roles if role in found), None)
    if place is None or listed.table.time is None:
        raise InvalidInputError(
            "not_trades",
            f"`trades` needs a list with each trade's entry time, side and profit, but "
            f"{listed.source.dataset!r} has {list_names(names)}"
            f"{' and no times' if listed.table.time is None else ''}.",
        )
    return listed.table.columns[names[place]]


def _require_same_market(
    entries: Indices, prices: Float64, bars: Series, shift_hours: float
) -> None:
    """A list on a later clock than its bars would be learned from bars that it had not seen."""
    entries, prices = entries[prices > 0], prices[prices > 0]
    if len(prices) < _FEWEST_PRICES:
        return

    def misses(hours: int) -> Float64:
        return _distances(entries + hours * HOUR * MICROSECONDS, prices, bars.table)

    own = misses(0)
    missed = np.mean(own > _NEAR_ITS_BAR)
    if missed <= _MOST_MISSES:
        return
    by_clock = {hours: misses(hours) for hours in _OTHER_CLOCKS}
    fitting = [h for h, other in by_clock.items() if np.mean(other > _NEAR_ITS_BAR) < missed / 3]
    if fitting:
        # An entry at a bar's open is also the close of the bar before, so the latest fit is right.
        best = min(np.mean(by_clock[hours] > _NEAR_ITS_BAR) for hours in fitting)
        hours = max(h for h in fitting if np.mean(by_clock[h] > _NEAR_ITS_BAR) <= best + 0.05)
        raise InvalidInputError(
            "wrong_clock",
            f"The entry prices of {missed:.0%} of the trades lie outside their bars, and fit the "
            f"bars {abs(hours)} h {'later' if hours > 0 else 'earlier'}. The list is on another "
            f'clock: give "trades_shift_hours": {shift_hours + hours:g}.',
        )
    if np.median(own) > _FAR_FROM_ITS_BAR:
        raise InvalidInputError(
            "wrong_prices",
            f"The trades' entry prices are not those of {bars.source.dataset!r} at any hour. "
            "Use the bars of the symbol that was traded.",
        )


def _distances(entries: Indices, prices: Float64, bars: Table) -> Float64:
    """How far each price lies outside the bar in which it was paid, in usual ranges."""
    rows = (in_microseconds(bars.times).searchsorted(entries, side="right") - 1).clip(min=0)
    high, low = bars.columns["high"][rows], bars.columns["low"][rows]
    outside: Float64 = np.maximum(prices - high, low - prices).clip(min=0)
    return outside / (np.median(high - low) or np.median(prices) * 1e-4)
