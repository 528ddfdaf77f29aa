"""Prices that nobody could trade at, and moves that never happened."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from barlens.arrays import Flags, Float64, Indices, blocks
from barlens.market.quality.fault import Fault, Span, spans_of, when
from barlens.market.table import Table


class _Pattern(NamedTuple):
    code: str
    least: int
    """Of `_STRETCH` bars in a row. Real bars, even on a coarse tick, stay far below it."""
    detail: str


_STRETCH = 40
_PATTERNS = (
    _Pattern(
        "heikin_ashi",
        24,
        "The bars {} are Heikin-Ashi candles: each opens at the middle of the one before. Their "
        "prices are averages, which nobody could trade at. Export ordinary candles.",
    ),
    _Pattern(
        "close_is_open",
        26,
        "In the bars {} the close is a copy of the open, so the high and low give the next price "
        "away. Get bars with their real close.",
    ),
    _Pattern(
        "renko",
        35,
        "The bars {} all move by one step, like Renko bricks, whose opens and closes are levels "
        "and not trades. Export ordinary candles.",
    ),
    _Pattern(
        "adjusted_close",
        10,
        "In many bars {} the close lies outside the high and low, as when only the close is "
        "adjusted for dividends. Adjust all four prices, or none.",
    ),
)
_LEAST = np.array([[pattern.least] for pattern in _PATTERNS])


def made_up_prices(bars: Table) -> Iterator[Fault]:
    """Stretches of bars that were derived from a market's, and are easier to forecast than it."""
    first = 1 + (len(bars) - 1) % 8
    if len(bars) - first < _STRETCH:
        return
    prices = [values[first - 1 :] for values in bars.prices]
    flags = np.empty((len(_PATTERNS), len(bars) - first), np.bool_)
    for block in blocks(flags.shape[1], 8):
        _mark_patterns(flags[:, block], *(each[block.start : block.stop + 1] for each in prices))
    # Counted eight bars at a time, which is several times quicker than one by one.
    totals = np.zeros((len(_PATTERNS), flags.shape[1] // 8 + 1), np.int32)
    np.add.accumulate(np.bitwise_count(flags.view(np.uint64)), 1, np.int32, totals[:, 1:])
    is_stretch = totals[:, _STRETCH // 8 :] - totals[:, : -_STRETCH // 8] >= _LEAST
    if not np.count_nonzero(is_stretch):
        return
    for pattern, starts, marked in zip(_PATTERNS, is_stretch, flags, strict=True):
        covered = np.convolve(starts, np.ones(_STRETCH // 8, np.bool_)).repeat(8)
        spans = []
        for start, stop, _ in spans_of(covered):
            rows = first + start + np.flatnonzero(marked[start:stop])
            spans.append(Span(int(rows[0]), int(rows[-1]) + 1))
        if spans:
            yield Fault(
                pattern.code, pattern.detail.format(when(bars.times, spans)), spans, "doubt"
            )


def _mark_patterns(out: Flags, open_: Float64, high: Float64, low: Float64, close: Float64) -> None:
    """For each bar but the first, whether it looks like each of `_PATTERNS`."""
    body = close - open_
    size, gap = np.abs(body), close[:-1] - open_[1:]
    margin = size[:-1] * 0.2
    np.less(np.abs(gap - body[:-1] * 0.5), margin, out[0])
    np.less(margin * 25, np.minimum(np.abs(gap), high[:-1] - low[:-1]), out[1])
    np.logical_or(close[1:] < low[1:], close[1:] > high[1:], out[3])
    np.greater(np.abs(size[1:] - size[:-1]) < margin * 0.5, out[3], out[2])


def missing_prices(bars: Table) -> Indices:
    """Bars with a 0 far from their other prices. A spread passes through 0 by small steps."""
    if sum(map(np.count_nonzero, bars.prices)) == 4 * len(bars):
        return np.empty(0, np.int64)
    _, high, low, _ = prices = np.array(bars.prices)
    has_zero = (prices == 0).any(axis=0)
    rows = np.flatnonzero(has_zero)
    others = np.where(prices[:, rows] == 0, np.nan, prices[:, rows])
    usual = 0 if has_zero.all() else np.median((high - low)[~has_zero])
    step = np.fmax(np.fmax.reduce(others) - np.fmin.reduce(others), usual)
    is_far = np.fmin.reduce(np.abs(others)) > 5 * step
    return rows.compress(is_far | bars.unfilled_bars()[rows])


_NEARBY_BARS = 100
_LONG_RUN_BARS, _LONG_RUN_SECONDS = 3, 3600


def filler(bars: Table, spacing: int | None) -> Flags | None:
    """Bars that a vendor or a resampling put where nothing traded. None if there are none."""
    open_, high, low, close = bars.prices
    is_flat = high == low
    is_suspect = is_flat.copy()
    is_suspect[1:] |= (high[1:] == high[:-1]) & (close[1:] == close[:-1])
    if not np.count_nonzero(is_suspect):
        return None
    (rows,) = is_suspect.nonzero()
    rows = rows[is_flat[rows] | ((open_[rows] == open_[rows - 1]) & (low[rows] == low[rows - 1]))]
    repeats = (close[rows] == close[rows - 1]) & (rows > 0)
    run = np.cumsum((np.diff(rows, prepend=-2) > 1) | ~repeats)
    length = np.bincount(run)[run]
    is_filler = length >= max(_LONG_RUN_BARS, _LONG_RUN_SECONDS / (spacing or 1))
    volume = bars.columns.get("volume")
    is_unexplained = repeats
    if volume is not None and (volume > 0).any():
        is_filler |= volume[rows] == 0
        is_unexplained = repeats & (~(volume[rows] > 0) | (volume[rows] == volume[rows - 1]))
    if (is_unexplained & ~is_filler).any():
        moved = rows[~repeats & ~is_filler]
        is_filler |= is_unexplained & ~_may_be_chance(bars, spacing, rows, moved)
    if not 0 < np.count_nonzero(is_filler) < len(bars):
        return None
    flags = np.zeros(len(bars), np.bool_)
    flags[rows[is_filler]] = True
    return flags


def _may_be_chance(bars: Table, spacing: int | None, rows: Indices, moved: Indices) -> Flags:
    """A quiet market repeats a price now and then. `moved` are flat bars at a new price."""

    def nearby(others: Indices) -> Indices:
        return others.searchsorted(rows + _NEARBY_BARS) - others.searchsorted(rows - _NEARBY_BARS)

    _, high, low, close = bars.take(slice(-1000, None)).prices
    ranges, ticks = (high - low)[high > low], np.diff(np.unique(close))
    is_coarse = not (len(ranges) and len(ticks)) or np.median(ranges) < 8 * ticks.min()
    # Among short bars, one repeat proves nothing.
    is_rare = nearby(rows) <= (5 if (spacing or 0) < _LONG_RUN_SECONDS else 0)
    may_be: Flags = (nearby(moved) > 0) | is_rare | is_coarse
    return may_be


# Sizes of moves, as logarithms.
_LEAST_JUMP, _LEAST_JUMP_AFTER_PAUSE = math.log(1.03), math.log(1.17)
_LEAST_SLIP, _LEAST_SPLIT, _TWOFOLD = math.log(1.09), math.log(1.4), math.log(1.9)
_USUAL_BARS, _CALM_BARS = 30, 5


class Breaks(NamedTuple):
    wrong: list[Span]
    """Bars off by a factor, after which the price is back where it was."""
    splits: dict[int, float]
    """The first bar at each new level, and the factor."""
    jumps: list[int]
    """Bars that moved too far to be trusted at once, but that may be a real crash."""


def breaks(bars: Table, spacing: int | None) -> Breaks:
    found = Breaks([], {}, [])
    rows = far_moves(bars, spacing) if len(bars) else np.empty(0, np.int64)
    if not len(rows) or np.count_nonzero(bars.columns["low"] <= 0) > max(2, len(bars) // 50):
        return found
    moves = _Moves(bars)
    rows = rows[moves.reach[rows] >= 8 * moves.usual[rows]]
    settled = 0
    for row in rows.tolist():
        if row < settled:
            continue
        if back := moves.comes_back(row):
            found.wrong.append(Span(row, back))
            settled = back + 1
        elif factor := moves.split_factor(row):
            found.splits[row] = factor
        elif moves.is_jump(row, _follows_pause(bars, np.array([row]), spacing)[0]):
            found.jumps.append(row)
    return found


def far_moves(bars: Table, spacing: int | None) -> Indices:
    """The few bars that are worth a closer look. Every price that is not above 0 gives one."""
    open_, high, low, close = bars.prices
    is_far = high < low
    is_far[0] |= not low[0] <= open_[0] <= high[0]
    for block in blocks(len(bars), 4):
        is_far[block] |= _is_twofold(high[block], low[block], close[block])
        before, after = close[:-1][block], open_[1:][block]
        is_far[1:][block] |= np.abs(after - before) > 0.029 * before
    (rows,) = is_far.nonzero()
    if len(rows):
        is_small = np.abs(open_[rows] - close[rows - 1]) < 0.08 * close[rows - 1]
        is_narrow = ~_is_twofold(high[rows], low[rows], close[rows])
        is_narrow &= (high[rows] >= low[rows]) & (rows > 0)
        rows = rows[~(is_small & is_narrow & _follows_pause(bars, rows, spacing))]
    # A wrong close shows as a gap before the next bar.
    return np.union1d(rows, rows[rows > 0] - 1) if len(rows) else rows


def _is_twofold(high: Float64, low: Float64, close: Float64) -> Flags:
    return np.maximum(high, close) >= 1.9 * np.minimum(low, close)


def _follows_pause(bars: Table, rows: Indices, spacing: int | None) -> Flags:
    """Half a day always holds a night."""
    unbroken = np.timedelta64(min(spacing or 3600, 12 * 3600), "s")
    follows: Flags = bars.times[rows] - bars.times[rows - 1] > unbroken
    return follows


class _Moves:
    """Logarithms of prices, to compare each bar with those around it."""

    def __init__(self, bars: Table) -> None:
        logs = np.log(np.maximum(bars.prices, 1e-300))
        self._open, self._high, self._low, self._close = logs
        self._top, self._bottom = logs.max(axis=0), logs.min(axis=0)
        self._before = np.append(np.median(self._close[:_CALM_BARS]), self._close[:-1])
        self._gap = self._open - self._before
        self.reach = np.maximum(self._top, self._before) - np.minimum(self._bottom, self._before)
        # Capped so that one break does not hide the next, and never below about one tick.
        moved = self.reach[self.reach > 0]
        least, most = np.quantile(moved, [0.1, 0.75]) if len(moved) else (1, 1)
        totals = np.append(0, np.minimum(self.reach, 5 * most).cumsum())
        count = min(_USUAL_BARS, len(bars))
        means = (totals[count:] - totals[:-count]) / count
        self.usual = np.maximum(np.append(np.full(count, means[0]), means[:-1]), least)

    def comes_back(self, row: int) -> int | None:
        """The next sound bar, if the bars from `row` to it are wrong."""
        gap, usual, before = self._gap[row], self.usual[row], self._before[row]
        if abs(gap) >= max(_LEAST_SLIP, 8 * usual):
            later = self._gap[row + 1 : row + 1 + (100 if abs(gap) >= _LEAST_SPLIT else 5)]
            undone = np.flatnonzero(np.abs(later + gap) < abs(gap) / 4)
            if len(undone) and self._is_calm(row + 1 + undone[0], usual):
                return int(row + 1 + undone[0])
        outside = max(self._top[row] - self._high[row], self._low[row] - self._bottom[row])
        if self.reach[row] < _TWOFOLD and outside < _LEAST_SLIP:
            return None
        # A wrong close may have become the next bar's open.
        for back in range(row + 1, min(row + 3, len(self.reach))):
            away = max(self._top[back] - before, before - self._bottom[back])
            if away < min(self.reach[row] / 4, 8 * usual) and self._is_calm(back, usual):
                return back
        return None

    def split_factor(self, row: int) -> float | None:
        """A split falls between two bars, is a simple ratio, and leaves the market as calm."""
        gap, usual = self._gap[row], self.usual[row]
        if not row or abs(gap) < max(_LEAST_SPLIT, 8 * usual) or not self._is_calm(row, usual):
            return None
        ratio = math.exp(min(abs(gap), 600))
        simple = 1.5 if ratio < 1.75 else round(ratio, 0 if ratio < 35 else -int(math.log10(ratio)))
        noise = usual + 2 * np.abs(self._gap[max(0, row - _USUAL_BARS) : row]).max()
        if abs(math.log(ratio / simple)) <= np.clip(noise, 0.01, 0.06):
            return simple if gap > 0 else 1 / simple
        # No calm market trebles at a stroke, or loses nine tenths.
        return math.exp(gap) if ratio >= (3 if gap > 0 else 9.5) else None

    def is_jump(self, row: int, follows_pause: bool) -> bool:
        least = _LEAST_JUMP_AFTER_PAUSE if follows_pause else _LEAST_JUMP
        if row and abs(self._gap[row]) >= max(least, 10 * self.usual[row]):
            return True
        # Only the next bars can show whether the newest is wrong.
        return bool(row >= len(self.reach) - 2 and self.reach[row] >= _TWOFOLD)

    def _is_calm(self, row: int, usual: float) -> bool:
        rows = slice(row, row + _CALM_BARS)
        return bool(np.median(self._top[rows] - self._bottom[rows]) <= 3 * usual)
