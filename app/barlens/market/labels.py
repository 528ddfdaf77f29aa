"""What happened after each bar: the outcomes that models learn to forecast."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from barlens.arrays import Flags, Float64, Indices
from barlens.market.features.primitives.arithmetic import ratio
from barlens.market.features.rows import series_of
from barlens.market.spacing import hours_of
from barlens.market.table import Table
from barlens.schema import Schema

_SEARCHED_AT_ONCE = 1 << 14


class FractalLabel(Schema):
    """Buy where a bar's low is a local bottom, and sell where its high is a local top."""

    type: Literal["fractal"] = "fractal"
    horizon: Literal[1] = 1


class _MoveLabel(Schema):
    horizon: int = Field(default=12, ge=1, le=10_000)
    """How many bars ahead to look."""
    atr_multiple: float = Field(default=1.0, ge=0, le=1000)
    """How far the price must move, in ATRs."""


class ReturnLabel(_MoveLabel):
    """Buy or sell where the close has moved far enough after `horizon` bars."""

    type: Literal["return"] = "return"


class BarrierLabel(_MoveLabel):
    """Buy or sell by which barrier is touched first within `horizon` bars."""

    type: Literal["barrier"] = "barrier"


Label = Annotated[FractalLabel | ReturnLabel | BarrierLabel, Field(discriminator="type")]


def label_bars(bars: Table, label: Label, atr_period: int) -> Float64:
    """(bars, 2): buy and sell as 0 or 1. NaN in the last `horizon` bars, and the first few."""
    labels = np.full((len(bars), 2), np.nan)
    first = 1 if isinstance(label, FractalLabel) else atr_period
    known = slice(first, len(bars) - label.horizon)
    if known.stop <= known.start:
        return labels
    if isinstance(label, FractalLabel):
        sides = _fractals(bars)
    else:
        distance = label.atr_multiple * _atr_by_bar(bars, atr_period)[known]
        outcome = _returns_past if isinstance(label, ReturnLabel) else _barriers
        sides = outcome(bars.take(slice(first, None)), distance, label.horizon)
    labels[known] = np.column_stack(sides)
    return labels


def forward_returns(bars: Table, horizon: int) -> Float64:
    """(bars,): the move from open[t + 1] to close[t + horizon], as a fraction. NaN if unknown."""
    close = bars.columns["close"]
    end = close[horizon:]
    start = bars.columns["open"][1:][: len(end)]
    returns = np.full(len(close), np.nan)
    returns[:-horizon] = np.where(start == 0, np.nan, ratio(end - start, np.abs(start)))
    return returns


def fractal_cues(bars: Table, atr_period: int) -> Float64:
    """(bars, 2, 2): the half of a fractal that is known at its own bar, for the naive forecast.

    Buy has [lower low, (close - low) / ATR], and sell has [higher high, (high - close) / ATR].
    """
    high, low, close = (bars.columns[name] for name in ("high", "low", "close"))
    atr = _atr_by_bar(bars, atr_period)
    cues = np.zeros((len(bars), 2, 2))
    cues[1:, 0, 0] = low[1:] < low[:-1]
    cues[1:, 1, 0] = high[1:] > high[:-1]
    cues[:, 0, 1] = ratio(close - low, atr)
    cues[:, 1, 1] = ratio(high - close, atr)
    return cues


def move_cues(bars: Table, atr_period: int, long_period: int) -> Float64:
    """(bars, 1, 2): the hour, and the long mean true range over the ATR. Neither has a side."""
    true_ranges, count = _atr_by_bar(bars, 1).cumsum(), np.arange(len(bars))
    true_ranges[long_period:] -= true_ranges[:-long_period].copy()
    long_range = true_ranges / count.clip(1, long_period)
    calm = ratio(long_range, _atr_by_bar(bars, atr_period))
    return np.column_stack([hours_of(bars.times), calm])[:, None]


def barrier_distance(bars: Table, label: Label, atr_period: int) -> Float64 | None:
    """(bars,): how far a barrier label's levels lie from each close. NaN until there is an ATR."""
    if not isinstance(label, BarrierLabel):
        return None
    distance = label.atr_multiple * _atr_by_bar(bars, atr_period)
    distance[:atr_period] = np.nan
    return distance


def first_touches(
    high: Float64, low: Float64, rows: Indices, upper: Float64, lower: Float64, horizon: int
) -> Indices:
    """For each of the rising `rows`, the first later bar that reaches its upper or lower level.

    Where none does within `horizon`, the answer is past that, or is `len(high)` if bars run out.
    """
    leaps = horizon.bit_length()
    touches = np.empty_like(rows)
    done = 0
    while done < len(rows):
        first = rows[done]
        part = slice(done, int(rows.searchsorted(first + _SEARCHED_AT_ONCE)))
        length = rows[part.stop - 1] - first + (1 << leaps)
        ahead = np.full((2, length), np.inf)
        known = min(length, len(high) - first)
        ahead[0, :known], ahead[1, :known] = high[first:][:known], low[first:][:known]
        touches[part] = first + _leap_to_touches(
            ahead[0], ahead[1], rows[part] - (first - 1), upper[part], lower[part], leaps
        )
        done = part.stop
    return touches


def _atr_by_bar(bars: Table, atr_period: int) -> Float64:
    """(bars,): 0 until there are enough bars."""
    return series_of(bars, f"atr({atr_period})")


def _fractals(bars: Table) -> tuple[Flags, Flags]:
    high, low = bars.columns["high"], bars.columns["low"]
    bottoms = (low[1:-1] < low[:-2]) & (low[1:-1] <= low[2:])
    tops = (high[1:-1] > high[:-2]) & (high[1:-1] >= high[2:])
    return bottoms, tops


def _returns_past(bars: Table, distance: Float64, horizon: int) -> tuple[Flags, Flags]:
    close = bars.columns["close"]
    move = close[horizon:] - close[:-horizon]
    return move > distance, move < -distance


def _barriers(bars: Table, distance: Float64, horizon: int) -> tuple[Flags, Flags]:
    high, low, close = (bars.columns[name] for name in ("high", "low", "close"))
    rows = np.arange(len(distance))
    upper, lower = close[:-horizon] + distance, close[:-horizon] - distance
    ends = np.minimum(first_touches(high, low, rows, upper, lower, horizon), rows + horizon)
    up, down = high[ends] >= upper, low[ends] <= lower
    return up & ~down, down & ~up


def _leap_to_touches(
    high: Float64, low: Float64, starts: Indices, upper: Float64, lower: Float64, leaps: int
) -> Indices:
    """Moves each start past the bars that stay between its levels, by up to 2 ** leaps - 1."""
    # Entry k holds the extremes of the 2 ** k bars from each bar on.
    highs, lows = [high], [low]
    for k in range(leaps - 1):
        highs.append(np.maximum(highs[k][: -(1 << k)], highs[k][1 << k :]))
        lows.append(np.minimum(lows[k][: -(1 << k)], lows[k][1 << k :]))
    for k in reversed(range(leaps)):
        clear = (highs[k].take(starts) < upper) & (lows[k].take(starts) > lower)
        starts += clear * (1 << k)
    return starts
