"""The primitives that read the last so many bars: lags, sums, extremes and averages."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.linalg.blas import dtbsv

from barlens.arrays import Float64, blocks
from barlens.market.features.primitives.primitive import Primitive, if_defined
from barlens.tensors import Tensor, refuse_export

MAX_PERIOD = 5000

_ONES = np.ones(MAX_PERIOD)
# Equal typical prices, summed from different highs and lows, differ by this share of themselves.
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# NumPy adds up to this many values from left to right. ONNX does too, so that ties fall alike.
_SUMMED_IN_ORDER = 11
_CACHED_VALUES = 1 << 13
_MOST_ONNX_WINDOW_VALUES = 1 << 24


def sliding_windows(values: Float64, width: int) -> Float64:
    """A (windows, width) view. NumPy's `sliding_window_view` takes ten times as long to make."""
    values = np.ascontiguousarray(values, np.float64)
    shape = (values.size - width + 1, width)
    return np.ndarray(shape, np.float64, values, strides=(values.itemsize, values.itemsize))


def _lag(values: Any, bars: int) -> Any:
    return values[:-bars]


def _sum(values: Float64, period: int) -> Float64:
    # Each window is summed afresh: a running sum would carry old, large prices' rounding along.
    sums: Float64 = np.correlate(values, _ONES[:period])
    return sums


def _sum_onnx(values: Tensor, period: int) -> Tensor:
    if period > _SUMMED_IN_ORDER:
        return _rolling_onnx(values, period, "Sum")
    size = len(values) - period + 1
    return values.recording.apply("Sum", *(values[at : at + size] for at in range(period)))


def _rolling_onnx(values: Tensor, period: int, how: Literal["Sum", "Min", "Max"]) -> Tensor:
    """Each window is put together from runs of 1, 2, 4… values."""
    size = len(values) - period + 1
    if size == 1:
        return values.reduce(how, keep=True).of_length(1)
    parts = []
    for run in (1 << bit for bit in range(period.bit_length())):
        if period & run:
            parts.append(values[period % run :][:size])
        values = values[:-run].apply(how, values[run:])
    return values.recording.apply(how, *parts)


def _extreme(pick: np.ufunc) -> Callable[[Float64, int], Float64]:
    def compute(values: Float64, period: int) -> Any:
        if len(values) == period:
            return pick.reduce(values, keepdims=True)
        covered = 1
        while covered < period:
            step = min(covered, period - covered)
            values, covered = pick(values[step:], values[:-step]), covered + step
        return values

    return compute


def _extreme_onnx(how: Literal["Min", "Max"]) -> Callable[[Tensor, int], Tensor]:
    return lambda x, n: if_defined(_rolling_onnx(x, n, "Sum"), _rolling_onnx(x, n, how))


def _mean_deviation(values: Float64, period: int) -> Float64:
    windows = sliding_windows(values, period)
    newest, deviation = windows[:, -1], np.empty(len(windows))
    for rows in blocks(*windows.shape):
        # Measured from the newest price, small moves in a large price keep all their digits.
        below = newest[rows, None] - windows[rows]
        below -= np.einsum("ij->i", below)[:, None] / period
        deviation[rows] = np.einsum("ij->i", np.abs(below, out=below)) / period
    return _zero_if_flat(deviation, newest)


def _standard_deviation(values: Float64, period: int) -> Float64:
    variance = np.empty(len(values) - period + 1)
    for rows in blocks(len(variance), 1, max(_CACHED_VALUES, 4 * period)):
        variance[rows] = _variance(values[rows.start : rows.stop + period - 1], period)
    return _zero_if_flat(np.sqrt(variance, out=variance), values[period - 1 :])


def _variance(values: Float64, period: int) -> Float64:
    """Windows double in length, and gain one more value for each 1 among the period's bits.

    They are joined by Chan's formula, which does not cancel as a sum of squares does.
    """
    # A window's mean is kept as its distance from the newest value, for the sake of its digits.
    length, mean, variance = 1, values - values, values - values
    for bit in f"{period:b}"[1:]:
        step = values[2 * length - 1 :] - values[length - 1 : -length]
        half_gap = (step + (mean[length:] - mean[:-length])) / 2
        variance = (variance[length:] + variance[:-length]) / 2 + half_gap * half_gap
        mean, length = mean[length:] - half_gap, 2 * length
        if bit == "1":
            gap, share = values[length - 1 : -1] - values[length:] + mean[:-1], 1 / (length + 1)
            variance = (variance[:-1] + share * gap * gap) * (1 - share)
            mean, length = gap * (1 - share), length + 1
    return variance


def _zero_if_flat(deviation: Float64, newest: Float64) -> Float64:
    deviation[deviation <= _ROUNDING * np.abs(newest)] = 0
    return deviation


def _deviation_onnx(values: Tensor, period: int, power: Literal[1, 2]) -> Tensor:
    size = len(values) - period + 1
    if size * period > _MOST_ONNX_WINDOW_VALUES:
        refuse_export(f"it needs {size:,} deviations of {period:,} bars each. Shorten its periods.")
    places = values.constant(np.arange(size)[:, None]) + np.arange(period)[None]
    newest = values[period - 1 :]
    below = newest.reshape(-1, 1) - values.take(places)
    below -= below.reduce("Mean", keep=True)
    deviation = (abs(below) if power == 1 else below * below).reduce("Mean")
    if power == 2:
        deviation = deviation.apply("Sqrt")
    return (deviation <= abs(newest) * _ROUNDING).choose(0.0, deviation)


def _ema(values: Float64, period: int) -> Float64:
    """Started at the first value. It is built from the changes, so a flat series stays exact."""
    decay = 1 - 2 / (period + 1)
    change = np.zeros(len(values))
    np.subtract(values[1:], values[:-1], out=change[1:])
    change *= decay
    return values - _decaying_sums(change, decay)


def _ema_onnx(values: Tensor, period: int) -> Tensor:
    decay = 1 - 2 / (period + 1)
    change = values - values[:1].join(values[:-1])
    return values - _decaying_sums_onnx(change * decay, decay)


def _wilder(values: Float64, period: int) -> Float64:
    """Started from the plain mean of the first values."""
    terms = values[period - 1 :].copy()
    terms[0] = values[:period].sum()
    return _decaying_sums(terms, 1 - 1 / period) / period


def _wilder_onnx(values: Tensor, period: int) -> Tensor:
    terms = _rolling_onnx(values[:period], period, "Sum").join(values[period:])
    return _decaying_sums_onnx(terms, 1 - 1 / period) / float(period)


def _decaying_sums(values: Float64, decay: float) -> Float64:
    """sums[t] = values[t] + decay * sums[t - 1]. Overwrites `values`.

    That is a bidiagonal system. `scipy.signal.lfilter` would add a second to every start.
    """
    band = np.full((len(values), 2), -decay).T
    sums: Float64 = dtbsv(1, band, values, lower=1, diag=1, overwrite_x=1)
    return sums


def _decaying_sums_onnx(sums: Tensor, decay: float) -> Tensor:
    """Each pass doubles the values that a sum covers. One matrix would grow with their square."""
    covered = 1
    while covered < len(sums) and decay**covered:
        sums += _delayed(sums, covered) * decay**covered
        covered *= 2
    return sums


def _delayed(values: Tensor, bars: int) -> Tensor:
    """As long as `values`, with zeros first."""
    return values.apply("Pad", np.array([bars, 0])).of_length(bars + len(values))[:-bars]


def _fading(decay: float, share: float) -> int:
    """The bars after which an average's start counts for under `share`."""
    return math.ceil(math.log(share) / math.log(decay)) if decay else 0


def _average(
    smooth: Callable[[Float64, int], Float64],
    smooth_onnx: Callable[[Tensor, int], Tensor],
    reach: Callable[[int], int],
) -> Primitive:
    """One that never forgets entirely. An undefined value spoils it for `reach` bars only."""

    def compute(values: Float64, period: int) -> Float64:
        averages = smooth(values, period)
        if math.isfinite(averages[-1]):
            return averages
        undefined, places = ~np.isfinite(values), np.arange(len(values))
        next_defined = np.minimum.accumulate(np.where(undefined, places[-1], places)[::-1])[::-1]
        averages = smooth(values[next_defined], period)
        since = places - np.maximum.accumulate(np.where(undefined, places, -np.inf))
        averages[since[-len(averages) :] <= reach(period)] = np.nan
        return averages

    def onnx(values: Tensor, period: int) -> Tensor:
        is_defined = abs(values) < np.inf
        defined_before = is_defined.astype(np.int64).apply("CumSum", 0, exclusive=1)
        filled = values.apply("Compress", is_defined).join(np.zeros(1)).take(defined_before)
        averages = smooth_onnx(filled, period)
        undefined = is_defined.choose(0.0, 1.0).apply("CumSum", 0)
        is_spoilt = undefined > _delayed(undefined, reach(period) + 1)
        return is_spoilt[-len(averages) :].choose(np.nan, averages)

    return Primitive(compute, onnx, reach, lambda _: 15, reads_all=True)


PRIMITIVES: dict[str, Primitive] = {
    "lag": Primitive(_lag, _lag, lambda bars: bars),
    "sum": Primitive(_sum, _sum_onnx, lambda n: n - 1, lambda n: 20 + n / 6),
    "highest": Primitive(_extreme(np.maximum), _extreme_onnx("Max"), lambda n: n - 1, lambda _: 20),
    "lowest": Primitive(_extreme(np.minimum), _extreme_onnx("Min"), lambda n: n - 1, lambda _: 20),
    "std": Primitive(
        _standard_deviation,
        partial(_deviation_onnx, power=2),
        lambda n: n - 1,
        lambda n: 8 * n.bit_length(),
    ),
    "mad": Primitive(
        _mean_deviation, partial(_deviation_onnx, power=1), lambda n: n - 1, lambda n: 20 + 2 * n
    ),
    # An EMA starts from one value, which may be far out. Wilder's starts from a mean.
    "ema": _average(_ema, _ema_onnx, lambda n: _fading(1 - 2 / (n + 1), 1e-7)),
    "wilder": _average(_wilder, _wilder_onnx, lambda n: n - 1 + _fading(1 - 1 / n, 1e-6)),
}
