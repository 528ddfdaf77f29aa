"""The one function from bars to feature rows, for training and for serving."""

import numpy as np

from barlens.arrays import Float64, Indices, Rows, blocks
from barlens.errors import InvalidInputError
from barlens.market.features import indicators
from barlens.market.features.recipe import BAR_VALUES, FLAG_NAMES, Recipe
from barlens.market.table import PRICE_COLUMNS, Table

_PER_BAR = len(BAR_VALUES)
_RSI, _CCI, _ATR = (BAR_VALUES.index(name) for name in ("rsi", "cci", "atr"))


def bar_features(bars: Table, recipe: Recipe) -> Rows:
    """(len(bars) - bars_needed + 1, features). Row i ends at bar i + bars_needed - 1.

    Rows are built when asked for: held whole, they would be `window` times the size of the bars.
    """
    needed = recipe.bars_needed
    if len(bars) < needed:
        raise InvalidInputError(
            "too_few_bars",
            f"{needed} closed bars are needed ({needed - recipe.window} to warm the indicators up "
            f"and {recipe.window} for the window), but there are {len(bars)}.",
        )
    # With the newest bar stored first, each row is one run of memory.
    values = _bar_values(bars, recipe)
    windows = indicators.sliding_windows(values, recipe.window * _PER_BAR, _PER_BAR)[::-1]
    if not recipe.relative:
        return _PlainRows(windows)
    return _RelativeRows(windows, bars)


def _bar_values(bars: Table, recipe: Recipe) -> Float64:
    """(bars after the warm-up, 8), newest bar first, in the order of BAR_VALUES."""
    open_, high, low, close = (bars.columns[name] for name in PRICE_COLUMNS)
    first = recipe.warm_up
    for_cci = slice(first - recipe.cci + 1, None)
    for_atr = slice(first - recipe.atr, None)
    series = (
        open_[first:] - low[first:],
        high[first:] - open_[first:],
        close[first:] - open_[first:],
        indicators.rsi(close, recipe.rsi),
        indicators.cci((high[for_cci] + low[for_cci] + close[for_cci]) / 3, recipe.cci),
        indicators.atr(high[for_atr], low[for_atr], close[for_atr], recipe.atr),
        *indicators.macd(close, *recipe.macd),
    )
    count = len(close) - first
    return np.array([values[: -count - 1 : -1] for values in series]).T


class _PlainRows:
    def __init__(self, windows: Float64) -> None:
        self._windows = windows
        self.shape = windows.shape

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        # A slice's rows share memory, which a caller who scales them in place would not expect.
        return self._windows[rows].copy() if isinstance(rows, slice) else self._windows[rows]


class _RelativeRows:
    """Price-unit values in units of the newest ATR, which stay in range as prices drift."""

    def __init__(self, windows: Float64, bars: Table) -> None:
        count, width = windows.shape
        high, low, close = (bars.columns[name][-count - 1 :] for name in ("high", "low", "close"))
        self._windows = windows
        self._per_atr = indicators.ratio(1.0, windows[:, _ATR])
        self._atr_per_close = indicators.ratio(windows[:, _ATR], close[1:])
        self._lower_low = low[1:] < low[:-1]
        self._higher_high = high[1:] > high[:-1]
        self.shape = (count, width + len(FLAG_NAMES))

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        per_atr = self._per_atr[rows]
        result = np.empty((len(per_atr), self.shape[1]))
        for block in blocks(*result.shape):
            if isinstance(rows, slice):
                windows = self._windows[rows][block]
            else:
                windows = self._windows[rows[block]]
            scaled = result[block, : -len(FLAG_NAMES)]
            np.multiply(windows, per_atr[block, None], out=scaled)
            for unitless in (_RSI, _CCI):
                scaled[:, unitless::_PER_BAR] = windows[:, unitless::_PER_BAR]
        result[:, _ATR] = self._atr_per_close[rows]
        result[:, -2] = self._lower_low[rows]
        result[:, -1] = self._higher_high[rows]
        return result
