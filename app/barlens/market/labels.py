"""What happened after each bar: the outcomes that models learn to forecast."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from barlens.arrays import Flags, Float64, blocks
from barlens.market.features import indicators
from barlens.market.features.recipe import Recipe
from barlens.market.table import Table
from barlens.schema import Schema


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


def label_bars(bars: Table, label: Label, recipe: Recipe) -> Float64:
    """(bars, 2): buy and sell as 0 or 1. NaN in the last `horizon` bars, and the first few."""
    labels = np.full((len(bars), 2), np.nan)
    first = 1 if isinstance(label, FractalLabel) else recipe.atr
    known = slice(first, len(bars) - label.horizon)
    if known.stop <= known.start:
        return labels
    if isinstance(label, FractalLabel):
        sides = _fractals(bars)
    else:
        distance = label.atr_multiple * _atr_by_bar(bars, recipe)[known]
        outcome = _returns_past if isinstance(label, ReturnLabel) else _first_touches
        sides = outcome(bars.take(slice(first, None)), distance, label.horizon)
    labels[known] = np.column_stack(sides)
    return labels


def forward_returns(bars: Table, horizon: int) -> Float64:
    """(bars,): the move to close[t + horizon], as a fraction of |close[t]|. NaN where unknown."""
    close = bars.columns["close"]
    start, end = close[:-horizon], close[horizon:]
    returns = np.full(len(close), np.nan)
    returns[:-horizon] = np.where(start == 0, np.nan, indicators.ratio(end - start, np.abs(start)))
    return returns


def fractal_cues(bars: Table, recipe: Recipe) -> Float64:
    """(bars, 2, 2): the half of a fractal that is known at its own bar, for the naive forecast.

    Buy has [lower low, (close - low) / ATR], and sell has [higher high, (high - close) / ATR].
    """
    high, low, close = (bars.columns[name] for name in ("high", "low", "close"))
    atr = _atr_by_bar(bars, recipe)
    cues = np.zeros((len(bars), 2, 2))
    cues[1:, 0, 0] = low[1:] < low[:-1]
    cues[1:, 1, 0] = high[1:] > high[:-1]
    cues[:, 0, 1] = indicators.ratio(close - low, atr)
    cues[:, 1, 1] = indicators.ratio(high - close, atr)
    return cues


def _atr_by_bar(bars: Table, recipe: Recipe) -> Float64:
    """(bars,): 0 until there are enough bars."""
    atr = np.zeros(len(bars))
    if len(bars) > recipe.atr:
        high, low, close = (bars.columns[name] for name in ("high", "low", "close"))
        atr[recipe.atr :] = indicators.atr(high, low, close, recipe.atr)
    return atr


def _fractals(bars: Table) -> tuple[Flags, Flags]:
    high, low = bars.columns["high"], bars.columns["low"]
    bottoms = (low[1:-1] < low[:-2]) & (low[1:-1] <= low[2:])
    tops = (high[1:-1] > high[:-2]) & (high[1:-1] >= high[2:])
    return bottoms, tops


def _returns_past(bars: Table, distance: Float64, horizon: int) -> tuple[Flags, Flags]:
    close = bars.columns["close"]
    move = close[horizon:] - close[:-horizon]
    return move > distance, move < -distance


def _first_touches(bars: Table, distance: Float64, horizon: int) -> tuple[Flags, Flags]:
    close = bars.columns["close"][:-horizon]
    up = _bars_until(bars.columns["high"], close + distance, horizon)
    down = _bars_until(-bars.columns["low"], distance - close, horizon)
    return up < down, down < up


def _bars_until(price: Float64, barrier: Float64, horizon: int) -> Float64:
    """How many bars after each one pass before `price` reaches its barrier; infinite if none do."""
    ahead = indicators.sliding_windows(price[1:], horizon)
    waits = np.empty(len(barrier))
    for rows in blocks(*ahead.shape):
        touched = ahead[rows] >= barrier[rows, None]
        waits[rows] = np.where(touched.any(axis=1), touched.argmax(axis=1), np.inf)
    return waits
