"""The closed set of operations that every feature is made of, each with how far back it looks.

A series is oldest first. An operation leaves out the first bars, for which it has no value, so
series line up at their ends. A value comes from its own and earlier bars only, in an order that
later bars cannot change. NaN is an undefined value, and whatever reads one is undefined too.

Each has a second form, for an ONNX graph. It gets and gives series of the same lengths.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import add, mul, sub
from typing import Any, Literal

import numpy as np
from scipy.linalg.blas import dtbsv

from barlens.arrays import Flags, Float64, Int32, blocks
from barlens.market.spacing import DAY, WEEK
from barlens.market.table import LARGEST_VALUE
from barlens.tensors import Tensor, refuse_export

# Equal typical prices, summed from different highs and lows, differ by this share of themselves.
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# Epoch time starts on a Thursday, and MetaTrader's week on a Sunday.
SUNDAY_TO_EPOCH = 4 * DAY
# NumPy adds up to this many values from left to right. ONNX does too, so that ties fall alike.
_SUMMED_IN_ORDER = 11
_MOST_ONNX_WINDOW_VALUES = 1 << 24

Summary = Literal["first", "last", "highest", "lowest", "sum", "start"]


@dataclass(frozen=True)
class Primitive:
    """Each function takes the node's settings, which for `compute` follow the series."""

    compute: Callable[..., Any]
    onnx: Callable[..., Tensor]
    reach: Callable[..., int] | None = None
    """How many earlier values of its first series one value needs. None if it goes bar by bar."""
    cost: Callable[..., float] = lambda *_: 2
    """Roughly, in nanoseconds a bar."""
    reads_all: bool = False
    """It is given all the history that there is, of which `reach` is enough."""
    stride: Callable[..., int] = lambda *_: 1
    """The most bars in one value of its first series."""


def ratio(numerator: Float64 | float, denominator: Float64 | float) -> Float64:
    """The quotient, or 0 where the denominator is 0 or so near it that a price would overflow."""
    quotient: Float64 = numerator / np.where(
        np.abs(denominator) <= 1 / LARGEST_VALUE, np.inf, denominator
    )
    return quotient


def _ratio_onnx(numerator: Tensor, denominator: Tensor) -> Tensor:
    return numerator / (abs(denominator) <= 1 / LARGEST_VALUE).choose(np.inf, denominator)


def sliding_windows(values: Float64, width: int) -> Float64:
    """A (windows, width) view. NumPy's `sliding_window_view` takes ten times as long to make."""
    values = np.ascontiguousarray(values, np.float64)
    shape = (values.size - width + 1, width)
    return np.ndarray(shape, np.float64, values, strides=(values.itemsize, values.itemsize))


def _finite(function: Callable[..., Float64]) -> Callable[..., Float64]:
    """An infinity would pass for a number in the next comparison or division."""

    def compute(*series: Float64) -> Float64:
        result = function(*series)
        return np.where(np.isinf(result), np.nan, result)

    return compute


def _finite_onnx(result: Tensor) -> Tensor:
    return result.apply("IsInf").choose(np.nan, result)


def _if_defined(read: Tensor, result: Tensor) -> Tensor:
    return read.is_nan().choose(np.nan, result)


def _power(base: Float64, exponent: Float64) -> Float64:
    # NumPy takes NaN ** 0 and 1 ** NaN for 1.
    return np.where(np.isnan(base + exponent), np.nan, np.power(base, exponent))


def _power_onnx(base: Tensor, exponent: Tensor) -> Tensor:
    return _finite_onnx(_if_defined(base + exponent, base.apply("Pow", exponent)))


def _where(condition: Float64, then: Float64, otherwise: Float64) -> Float64:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, then, otherwise))


def _where_onnx(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    return _if_defined(condition, (abs(condition) > 0.0).choose(then, otherwise))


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
    return lambda x, n: _if_defined(_rolling_onnx(x, n, "Sum"), _rolling_onnx(x, n, how))


def _deviation(values: Float64, period: int, power: Literal[1, 2]) -> Float64:
    """From the window's mean: the mean absolute one, or the standard one. 0 for a flat window."""
    windows = sliding_windows(values, period)
    newest, deviation = windows[:, -1], np.empty(len(windows))
    size = np.abs if power == 1 else np.square
    for rows in blocks(*windows.shape):
        # Measured from the newest price, small moves in a large price keep all their digits.
        below = newest[rows, None] - windows[rows]
        below -= np.einsum("ij->i", below)[:, None] / period
        deviation[rows] = np.einsum("ij->i", size(below, out=below)) / period
    if power == 2:
        np.sqrt(deviation, out=deviation)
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


def _deviation_of(power: Literal[1, 2]) -> Primitive:
    return Primitive(
        lambda values, period: _deviation(values, period, power),
        lambda values, period: _deviation_onnx(values, period, power),
        lambda n: n - 1,
        lambda n: 20 + 2 * n,
    )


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


def _clock_onnx(time: Tensor, unit: int, cycle: int) -> Tensor:
    into_cycle = (time.astype(np.int64) + SUNDAY_TO_EPOCH).apply("Mod", unit * cycle)
    return (into_cycle / unit).astype(np.float64)


def _days_reach(step: int, count: int, spacing: int) -> int:
    return math.ceil(step * count / spacing)


def _earliest(step: int, count: int, spacing: int) -> Float64:
    return step * np.arange(1.0, count + 1) + spacing / 2


def _bars_ago(time: Float64, step: int, count: int, spacing: int) -> Int32:
    """(bars, count): how many bars ago it was `step`, 2 × `step`… seconds earlier, or else 0.

    A bar counts if it opened within half a bar of then, since clocks change.
    """
    reach = _days_reach(step, count, spacing)
    earliest = _earliest(step, count, spacing)
    ago = np.empty((len(time) - reach, count), np.int32)
    for rows in blocks(*ago.shape):
        own = np.arange(rows.start + reach, rows.stop + reach)[:, None]
        after = time[reach:][rows, None] - earliest
        found = time.searchsorted(after, "right")
        distance = own - found
        ago[rows] = distance * ((time[found] - after < spacing) & (distance <= reach))
    return ago


def _bars_ago_onnx(time: Tensor, step: int, count: int, spacing: int) -> Tensor:
    """ONNX has no sorted search, so this leaps back by ever shorter leaps while it can."""
    reach = _days_reach(step, count, spacing)
    after = time[reach:].reshape(-1, 1) - _earliest(step, count, spacing)[None]
    bits = (reach + 1).bit_length()
    padded = time.constant(np.full(1 << bits, -np.inf)).join(time)
    found = own = time.constant(np.arange(len(padded) - len(after), len(padded))[:, None])
    for bit in reversed(range(bits)):
        earlier = found - (1 << bit)
        found = (padded.take(earlier) > after).choose(earlier, found)
    distance = own - found
    return ((padded.take(found) - after < float(spacing)) & (distance <= reach)).choose(distance, 0)


def _mean_then(values: Float64, ago: Int32, reach: int, ahead: int) -> Float64:
    """The mean over the bars `ahead` after those of `ago`, as far as they have closed."""
    if len(ago) == 1:
        # For a live signal, a loop is four times as quick. Both add in the same order.
        total, least = 0.0, max(ahead, 1)
        found = [values.item(reach + ahead - bars) for bars in ago[0].tolist() if bars >= least]
        for value in found:
            total += value
        return np.array([total / len(found) if found else math.nan])
    means = np.empty(len(ago))
    for rows in blocks(*ago.shape):
        usable = ago[rows] >= max(ahead, 1)
        places = np.arange(rows.start + reach + ahead, rows.stop + reach + ahead)[:, None]
        then = np.where(usable, values.take(places - ago[rows], mode="clip"), 0)
        means[rows] = then.cumsum(axis=1)[:, -1] / np.add.reduce(usable, axis=1)
    return means


def _mean_then_onnx(values: Tensor, ago: Tensor, reach: int, ahead: int) -> Tensor:
    usable = ago >= max(ahead, 1)
    places = ago.constant(np.arange(len(ago))[:, None] + reach + ahead) - ago
    then = usable.choose(values.take(usable.choose(places, 0)), 0.0)
    return then.reduce("Sum") / usable.astype(np.float64).reduce("Sum")


def _periods(time: Float64, seconds: int, spacing: int) -> tuple[Float64, Flags, Flags]:
    """For each bar: when its longer bar starts, whether it opens that, and whether it closes it."""
    start = time - (time + (SUNDAY_TO_EPOCH if seconds == WEEK else 0)) % seconds
    closes = time + spacing >= start + seconds
    return start, np.append(True, (start[1:] != start[:-1]) | closes[:-1]), closes


def _resample(values: Float64, time: Float64, how: Summary, seconds: int, spacing: int) -> Any:
    """A value for each longer bar. The last may be unfinished."""
    start, opens, _ = _periods(time, seconds, spacing)
    firsts = np.flatnonzero(opens)
    if how in ("start", "first"):
        return (start if how == "start" else values)[firsts]
    if how == "last":
        return values[np.append(firsts[1:], len(values)) - 1]
    combine: np.ufunc = {"highest": np.maximum, "lowest": np.minimum, "sum": np.add}[how]
    return combine.reduceat(values, firsts)


def _last_closed(values: Float64, time: Float64, seconds: int, spacing: int) -> Float64:
    """For each bar, the value of the newest longer bar that has closed."""
    _, opens, closes = _periods(time, seconds, spacing)
    begun = np.cumsum(opens)
    places = begun - begun[-1] + len(values) - 2 + closes
    return np.where(places >= 0, values.take(places, mode="clip"), np.nan)


def _longer_bars_onnx(*_: object) -> Tensor:
    # How many longer bars a window holds depends on its times, and a graph's lengths are fixed.
    refuse_export("`on` has no ONNX form. Train on bars of that timeframe, or use longer periods.")


MAX_PERIOD = 5000
_ONES = np.ones(MAX_PERIOD)

PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(np.add, add),
    "subtract": Primitive(np.subtract, sub),
    "multiply": Primitive(np.multiply, mul),
    "divide": Primitive(_finite(np.divide), lambda left, right: _finite_onnx(left / right)),
    "ratio": Primitive(ratio, _ratio_onnx),
    "power": Primitive(_finite(_power), _power_onnx, cost=lambda: 20),
    "abs": Primitive(np.abs, abs),
    "log": Primitive(_finite(np.log), lambda x: _finite_onnx(x.apply("Log")), cost=lambda: 8),
    "sqrt": Primitive(np.sqrt, lambda x: x.apply("Sqrt")),
    "sign": Primitive(np.sign, lambda x: _if_defined(x, x.apply("Sign"))),
    "min": Primitive(np.minimum, lambda a, b: ((a < b) | a.is_nan()).choose(a, b)),
    "max": Primitive(np.maximum, lambda a, b: ((a > b) | a.is_nan()).choose(a, b)),
    "less": Primitive(
        lambda left, right: np.heaviside(right - left, 0.0),
        lambda left, right: _if_defined(right - left, (left < right).astype(np.float64)),
    ),
    "where": Primitive(_where, _where_onnx),
    "fill": Primitive(
        lambda values, other: np.where(np.isnan(values), other, values),
        lambda values, other: values.is_nan().choose(other, values),
    ),
    "lag": Primitive(_lag, _lag, lambda bars: bars),
    "sum": Primitive(_sum, _sum_onnx, lambda n: n - 1, lambda n: 20 + n / 6),
    "highest": Primitive(_extreme(np.maximum), _extreme_onnx("Max"), lambda n: n - 1, lambda _: 20),
    "lowest": Primitive(_extreme(np.minimum), _extreme_onnx("Min"), lambda n: n - 1, lambda _: 20),
    "std": _deviation_of(power=2),
    "mad": _deviation_of(power=1),
    # An EMA starts from one value, which may be far out. Wilder's starts from a mean.
    "ema": _average(_ema, _ema_onnx, lambda n: _fading(1 - 2 / (n + 1), 1e-7)),
    "wilder": _average(_wilder, _wilder_onnx, lambda n: n - 1 + _fading(1 - 1 / n, 1e-6)),
    "clock": Primitive(
        lambda time, unit, cycle: (time + SUNDAY_TO_EPOCH) // unit % cycle,
        _clock_onnx,
        lambda *_: 0,
        lambda *_: 30,
    ),
    "bars_ago": Primitive(_bars_ago, _bars_ago_onnx, _days_reach, lambda _, count, __: 60 * count),
    "mean_then": Primitive(_mean_then, _mean_then_onnx, lambda reach, _: reach, lambda *_: 300),
    "resample": Primitive(
        _resample, _longer_bars_onnx, lambda *_: 0, lambda *_: 30, reads_all=True
    ),
    "last_closed": Primitive(
        _last_closed,
        _longer_bars_onnx,
        # The rest of the longer bar that is shown, and an unfinished one after it.
        lambda seconds, spacing: 2 * (seconds // spacing - 1),
        lambda *_: 40,
        reads_all=True,
        stride=lambda seconds, spacing: seconds // spacing,
    ),
}
