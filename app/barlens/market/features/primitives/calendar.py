"""The primitives that read the time: the clock, the same time on earlier days, and longer bars."""

import math
from typing import Any, Literal

import numpy as np

from barlens.arrays import Flags, Float64, Int32, blocks
from barlens.market.features.primitives.primitive import Primitive
from barlens.market.spacing import DAY, WEEK
from barlens.tensors import Tensor, refuse_export

# Epoch time starts on a Thursday, and MetaTrader's week on a Sunday.
SUNDAY_TO_EPOCH = 4 * DAY

Summary = Literal["first", "last", "highest", "lowest", "sum", "start"]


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
    earliest = _earliest(step, count, spacing)[:, None]
    # With a line for each earlier day, what is searched for rises, and is found twice as fast.
    ago = np.empty((count, len(time) - reach), np.int32)
    for rows in blocks(ago.shape[1], count):
        # One more bar than `reach`, so that a match further back shows as too far.
        first = max(0, rows.start - 1)
        near = time[first : rows.stop + reach]
        after = time[reach:][rows] - earliest
        found = near.searchsorted(after, "right")
        distance = np.arange(rows.start, rows.stop) + (reach - first) - found
        ago[:, rows] = distance * ((near[found] - after < spacing) & (distance <= reach))
    return ago.T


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
    for block in blocks(*ago.shape):
        # At least two bars, since NumPy would add a lone bar's days in another order.
        rows = slice(min(block.start, len(ago) - 2), block.stop)
        by_day = np.ascontiguousarray(ago[rows].T)
        usable = by_day >= max(ahead, 1)
        places = np.arange(rows.start, rows.stop) + (reach + ahead) - by_day
        then = np.where(usable, values.take(places, mode="clip"), 0)
        means[rows] = then.sum(axis=0) / usable.sum(axis=0, dtype=np.int16)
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


PRIMITIVES: dict[str, Primitive] = {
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
