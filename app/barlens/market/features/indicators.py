"""RSI, CCI, ATR and MACD as MetaTrader defines them, which is not as TA-Lib does.

Each leaves out the first bars, for which it has no value, so results line up at their ends.
A value is computed from its own and earlier bars only, in an order that later bars cannot change.
"""

import numpy as np
from scipy.linalg.blas import dtbsv

from barlens.arrays import Float64, blocks
from barlens.market.table import LARGEST_VALUE

# Equal typical prices, summed from different highs and lows, differ by this share of themselves.
_ROUNDING = 4 * float(np.finfo(np.float64).eps)


def rsi(price: Float64, period: int) -> Float64:
    """(n - period,). Wilder's smoothing, started from the plain mean of the first changes."""
    change = price[1:] - price[:-1]
    gain = _wilder_sums(np.maximum(change, 0.0), period)
    movement = _wilder_sums(np.abs(change), period)
    share: Float64 = np.divide(gain, movement, out=np.full(len(gain), 0.5), where=movement > 0)
    return 100 * share


def cci(price: Float64, period: int) -> Float64:
    """(n - period + 1,). A window that is flat to within rounding gives 0."""
    windows = sliding_windows(price, period)
    newest = windows[:, -1]
    excess, deviation = np.empty((2, len(windows)))
    for rows in blocks(*windows.shape):
        # Measured from the newest price, small moves in a large price keep all their digits.
        below = newest[rows, None] - windows[rows]
        excess[rows] = np.einsum("ij->i", below) / period
        below -= excess[rows, None]
        deviation[rows] = np.einsum("ij->i", np.abs(below, out=below)) / period
    deviation[deviation <= _ROUNDING * np.abs(newest)] = 0
    return ratio(excess, 0.015 * deviation)


def atr(high: Float64, low: Float64, close: Float64, period: int) -> Float64:
    """(n - period,). The simple mean of the true range."""
    true_range = np.maximum(high[1:], close[:-1]) - np.minimum(low[1:], close[:-1])
    return _simple_mean(true_range, period)


def macd(price: Float64, fast: int, slow: int, signal: int) -> tuple[Float64, Float64]:
    """The main line, (n,), and its simple mean, (n - signal + 1,)."""
    change = np.zeros(len(price))
    np.subtract(price[1:], price[:-1], out=change[1:])
    main = _lead_over_ema(change, slow) - _lead_over_ema(change, fast)
    return main, _simple_mean(main, signal)


def ratio(numerator: Float64 | float, denominator: Float64) -> Float64:
    """The quotient, or 0 where the denominator is 0 or so near it that a price would overflow."""
    usable = np.abs(denominator) > 1 / LARGEST_VALUE
    quotient: Float64 = np.divide(numerator, denominator, out=np.zeros(len(usable)), where=usable)
    return quotient


def sliding_windows(values: Float64, width: int, step: int = 1) -> Float64:
    """A (windows, width) view. NumPy's `sliding_window_view` takes ten times as long to make."""
    values = np.ascontiguousarray(values, np.float64)
    shape = ((values.size - width) // step + 1, width)
    return np.ndarray(shape, np.float64, values, strides=(step * values.itemsize, values.itemsize))


def _simple_mean(values: Float64, period: int) -> Float64:
    # Each window is summed afresh: a running sum would carry old, large prices' rounding along.
    sums: Float64 = np.correlate(values, np.ones(period))
    return sums / period


def _wilder_sums(values: Float64, period: int) -> Float64:
    """`period` times Wilder's average. Overwrites `values`."""
    values[period - 1] = values[:period].sum()
    return _decaying_sums(values[period - 1 :], 1 - 1 / period)


def _lead_over_ema(change: Float64, period: int) -> Float64:
    """Price minus its EMA, from the price's changes, so that a flat price gives exactly 0."""
    decay = 1 - 2 / (period + 1)
    return _decaying_sums(decay * change, decay)


def _decaying_sums(values: Float64, decay: float) -> Float64:
    """sums[t] = values[t] + decay * sums[t - 1]. Overwrites `values`.

    That is a bidiagonal system. `scipy.signal.lfilter` would add a second to every start.
    """
    band = np.full((len(values), 2), -decay).T
    sums: Float64 = dtbsv(1, band, values, lower=1, diag=1, overwrite_x=1)
    return sums
