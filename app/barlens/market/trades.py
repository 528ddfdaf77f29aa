"""The trades that a bot would make on a series of signals, and what they cost."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Flags, Float64, Indices, Times
from barlens.errors import InvalidInputError
from barlens.market.column_names import plain_name
from barlens.market.labels import first_touches
from barlens.market.spacing import bar_spacing, closing_times
from barlens.market.table import LARGEST_VALUE, PRICE_COLUMNS, Table

Int8 = NDArray[np.int8]

REASONS = ("target", "stop", "time")
_TARGET, _STOP, _TIME = range(3)
_BPS = 10_000
_DAY = np.timedelta64(1, "D")


class Costs(NamedTuple):
    cost_bps: float = 0
    """For the round trip."""
    daily_cost_bps: float = 0
    """Swap or funding, pro rata by calendar time."""
    spread: Float64 | None = None
    """One a bar, in price units, and never NaN."""


@dataclass(frozen=True)
class Trades:
    """An entry for each trade, oldest first. Prices are the chart's, which are bids."""

    side: Int8
    """1 for a long and -1 for a short."""
    row: Indices
    """The signal's bar. The trade enters on the next."""
    exit_row: Indices
    entry: Float64
    exit: Float64
    reason: Int8
    """A position in `REASONS`."""
    gross_bps: Float64
    net_bps: Float64

    def __len__(self) -> int:
        return len(self.row)


def simulate(
    bars: Table, signals: Int8, horizon: int, distance: Float64 | None, costs: Costs
) -> Trades:
    """One position at a time, on `signals` of 1, -1 and 0.

    `distance` is how far each bar's stop and target lie from its close, or None for no levels.
    A signal is passed over where that is NaN, or where the next bar opens at 0.
    A trade that is still open at the last bar is not listed, and nor is any later signal.
    """
    open_, close = bars.columns["open"], bars.columns["close"]
    tradable = (signals[:-1] != 0) & (np.abs(open_[1:]) > 1 / LARGEST_VALUE)
    if distance is not None:
        tradable &= ~np.isnan(distance[:-1])
    rows = np.flatnonzero(tradable)
    if distance is None:
        ends = rows + horizon
    else:
        touches = _touches(bars, rows, signals[rows] < 0, horizon, distance, costs.spread)
        ends = np.minimum(touches, rows + horizon)
    taken = _one_at_a_time(tradable, ends)
    if len(taken) and ends[taken[-1]] >= len(bars):
        taken = taken[:-1]
    row, exit_row = rows[taken], ends[taken]

    side, entry = signals[row], open_[1:][row]
    exit_, reason = close[exit_row], np.full(len(row), _TIME, np.int8)
    if distance is not None:
        hit = np.flatnonzero(touches[taken] == exit_row)
        exit_[hit], reason[hit] = _fills(
            bars, row[hit], exit_row[hit], side[hit] < 0, distance, costs.spread
        )
    bps_a_unit = _BPS / np.abs(entry)
    gross = side * (exit_ - entry) * bps_a_unit
    net = gross - costs.cost_bps
    if costs.spread is not None:
        net -= costs.spread[np.where(side > 0, row + 1, exit_row)] * bps_a_unit
    if costs.daily_cost_bps and len(row):
        time = times_for_daily_cost(bars.time)
        closed = closing_times(time, bar_spacing(time))[exit_row]
        net -= costs.daily_cost_bps * ((closed - time[1:][row]) / _DAY)
    return Trades(side, row, exit_row, entry, exit_, reason, gross, net)


def simulate_returns(
    returns: Float64, signals: Int8, horizon: int, costs: Costs, time: Times | None = None
) -> Trades:
    """For a table, which has no prices and pays no spread: a trade makes its row's return.

    `returns` are fractions, and NaN is no trade. A return is known even in the last rows, so
    there `exit_row` stops at the last row, and `row` + 1 can lie past it.
    """
    tradable = (signals != 0) & ~np.isnan(returns)
    rows = np.flatnonzero(tradable)
    row = rows[_one_at_a_time(tradable, rows + horizon)]
    side, exit_row = signals[row], np.minimum(row + horizon, len(returns) - 1)
    gross = side * returns[row] * _BPS
    net = gross - costs.cost_bps
    if costs.daily_cost_bps and len(row):
        time = times_for_daily_cost(time)
        days = (time - time[0]) / _DAY
        usual_gap = np.median(np.diff(days)) if len(days) > 1 else 0
        held = days[exit_row] - days[row] + (row + horizon - exit_row) * usual_gap
        net -= costs.daily_cost_bps * held
    entry, exit_ = np.full((2, len(row)), np.nan)
    return Trades(side, row, exit_row, entry, exit_, np.full(len(row), _TIME, np.int8), gross, net)


def spread_of(bars: Table, point: float | None) -> Float64 | None:
    """The spread column in price units, or None if no cell of one is above 0.

    It is in points of `point`, by default `price_step`. Points are whole numbers, so without
    `point` a column of fractions under 1% of the price is in price units already.
    An empty or negative cell takes the last spread before it, or else the first after.
    """
    cells = next((c for name, c in bars.columns.items() if plain_name(name) == "spread"), None)
    if cells is None or bars.kind != "bars" or not (cells > 0).any():
        return None
    known = cells >= 0
    if not known.all():
        cells = cells[known][np.maximum(np.cumsum(known) - 1, 0)]
    if point is None:
        point = 1 if _is_in_price_units(cells, bars.columns["close"]) else price_step(bars)
    return cells * point


def price_step(bars: Table) -> float:
    """The last decimal of the newest prices, such as 0.00001 for 1.08345.

    Prices that were computed have no last decimal. They get the sixth digit, as most quotes do.
    """
    prices = np.abs(np.concatenate([bars.columns[name][-1000:] for name in PRICE_COLUMNS]))
    largest = float(prices.max())
    whole_digits = math.floor(math.log10(largest)) + 1 if largest > 1e-30 else 1
    # A price that has been a float32, such as 1967.300049, is good to seven digits.
    was_float32 = largest < 1e30 and (np.abs(prices - prices.astype(np.float32)) < 6e-7).all()
    digits, noise = (7, 2.0**-23) if was_float32 else (10, 1e-13)
    for decimals in range(max(digits - whole_digits, 2) + 1):
        on_grid = np.abs(prices - prices.round(decimals)) <= noise * prices
        if on_grid.mean() >= 0.99:
            return float(f"1e-{decimals}")
    return float(f"1e{whole_digits - 6}")


def _is_in_price_units(spread: Float64, close: Float64) -> bool:
    quoted = spread[spread > 0]
    are_fractions = np.mean(quoted != np.rint(quoted)) > 0.25
    return bool(are_fractions and np.median(quoted) < 0.01 * np.median(np.abs(close)))


def times_for_daily_cost(time: Times | None) -> Times:
    if time is None:
        raise InvalidInputError(
            "needs_time", "daily_cost_bps needs a time column, to tell how long a trade lasts."
        )
    return time


def _touches(
    bars: Table,
    rows: Indices,
    is_short: Flags,
    horizon: int,
    distance: Float64,
    spread: Float64 | None,
) -> Indices:
    """For the signal in each of `rows`, what `first_touches` finds. A short closes at the ask."""
    open_, high, low, close = (bars.columns[name] for name in PRICE_COLUMNS)
    # Feeds have bars that open outside their own range.
    high, low = np.maximum(high, open_), np.minimum(low, open_)

    def search(high: Float64, low: Float64, rows: Indices) -> Indices:
        centre, reach = close[rows], distance[rows]
        return first_touches(high, low, rows, centre + reach, centre - reach, horizon)

    if spread is None:
        return search(high, low, rows)
    touches = np.empty_like(rows)
    longs, shorts = np.flatnonzero(~is_short), np.flatnonzero(is_short)
    touches[longs] = search(high, low, rows[longs])
    touches[shorts] = search(high + spread, low + spread, rows[shorts])
    return touches


def _fills(
    bars: Table,
    row: Indices,
    exit_row: Indices,
    is_short: Flags,
    distance: Float64,
    spread: Float64 | None,
) -> tuple[Float64, Int8]:
    """The bid and the reason at which trades leave, in the bars where they touch a level."""
    open_, high, low = (bars.columns[name][exit_row] for name in ("open", "high", "low"))
    centre, reach = bars.columns["close"][row], distance[row]
    upper, lower = centre + reach, centre - reach
    markup = 0.0 if spread is None else spread[exit_row] * is_short
    opens_above, opens_below = open_ + markup >= upper, open_ + markup <= lower
    # Nobody knows which level came first within a bar, so only its open puts the target first.
    stops_short = opens_above | (~opens_below & (high + markup >= upper))
    stops_long = opens_below | (~opens_above & (low + markup <= lower))
    stopped = np.where(is_short, stops_short, stops_long)
    level = np.where(stopped == is_short, upper, lower)
    price = np.where(opens_above | opens_below, open_, level - markup)
    return price, np.where(stopped, np.int8(_STOP), np.int8(_TARGET))


def _one_at_a_time(is_signal: Flags, ends: Indices) -> Indices:
    """Which signals are traded, if each would end at its row of `ends`, where the next may be."""
    count = len(ends)
    signals_before = np.zeros(len(is_signal) + 1, np.int64)
    np.cumsum(is_signal, out=signals_before[1:])
    following = np.append(signals_before.take(ends, mode="clip"), count)
    # Python walks every 16th trade, and NumPy fills in those between.
    leaps = following
    for _ in range(4):
        leaps = leaps[leaps]
    leap, signal, landings = leaps.data, 0, []
    while signal < count:
        landings.append(signal)
        signal = leap[signal]
    taken = np.empty((16, len(landings)), np.int64)
    taken[0] = landings
    for step in range(1, 16):
        taken[step] = following[taken[step - 1]]
    in_order = taken.T.ravel()
    return in_order[: in_order.searchsorted(count)]
