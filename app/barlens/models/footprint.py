"""Recognises the rows that a model was fitted on, when they come back under another name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from barlens.arrays import Flags, Float64, Indices, require_array, spread_sample
from barlens.market.spacing import HOUR
from barlens.market.table import Table
from barlens.market.times import MICROSECONDS, in_microseconds, iso_times
from barlens.models.plan import Plan

_LANDMARKS = 512
# Two brokers' quotes of one market move more alike than this, and two related markets less.
_SAME_MOVES = 0.95
_FEWEST_MOVES = 8
_CLOCK_SHIFTS = [hours * HOUR * MICROSECONDS for hours in sorted(range(-14, 15), key=abs)]


class _Likeness(NamedTuple):
    tolerance: float
    least_share: float
    fewest_landmarks: int = 0
    """At 0, rows that meet no landmark are taken to be the same."""

    def passes(self, landmarks: Indices, found: Float64, expected: Float64) -> bool:
        """Rows of one time meet the same landmark, and any of them may agree with it."""
        agreeing = np.unique(landmarks[np.isclose(found, expected, rtol=self.tolerance, atol=0)])
        met = len(np.unique(landmarks))
        return met >= self.fewest_landmarks and len(agreeing) >= self.least_share * met


# Values may have been rounded on their way through another program.
_SAME_TABLE = _Likeness(1e-4, 0.5)
# It may come back as one symbol of many.
_SAME_TIMED_TABLE = _Likeness(1e-4, 0.05)
# Strict, or the hours just after the training period would pass for its last hours.
_SAME_BUT_MOVED = _Likeness(1e-6, 0.9, fewest_landmarks=8)


@dataclass(frozen=True)
class Footprint:
    """Landmarks spread from the first row seen in fitting to the last."""

    rows: Indices
    times: Indices
    """In microseconds. Empty if the rows had none."""
    values: Float64

    @property
    def period(self) -> Sequence[str | None]:
        """The first and the last time."""
        return (
            iso_times(self.times[[0, -1]].view("datetime64[us]")) if self.times.size else [None] * 2
        )

    def covers(self, table: Table, plan: Plan, first_row: int = 0) -> Flags:
        """Which rows were seen in fitting. `first_row` is the table's place in its dataset."""
        is_timed = table.time is not None and self.times.size > 0
        landmarks = self.times if is_timed else self.rows
        keys = _times(table) if is_timed else first_row + np.arange(len(table))
        shift = None
        if not is_timed or keys[0] - max(_CLOCK_SHIFTS) <= landmarks[-1]:
            values = _values(table, plan)
            if not plan.recipe:
                shift = self._shift_by_values(landmarks, keys, values, is_timed)
            if shift is None and is_timed:
                shift = self._shift_by_moves(keys, values)
        if shift is None:
            return np.zeros(len(table), np.bool_)
        # Labels looked ahead to the last bar, but nothing of its own outcome was seen.
        last = landmarks[-1] - (plan.label is not None)
        inside: Flags = (keys >= landmarks[0] - shift) & (keys <= last - shift)
        return inside

    def could_be_market(self, times: Indices, prices: Float64) -> bool:
        """False only if these prices, at their times in microseconds, clearly move otherwise."""
        return self._shift_by_moves(times, prices) is not None

    def _shift_by_values(
        self, landmarks: Indices, keys: Indices, values: Float64, is_timed: bool
    ) -> int | None:
        """How far the same rows have moved in time, or down their file, if they are the same."""
        in_place = _SAME_TIMED_TABLE if is_timed else _SAME_TABLE
        for shift in _CLOCK_SHIFTS if is_timed else self._row_shifts(keys, values):
            shifted = keys + shift
            inside = (shifted >= landmarks[0]) & (shifted <= landmarks[-1])
            nearest = landmarks.searchsorted(shifted[inside])
            is_met = landmarks[nearest] == shifted[inside]
            met, test = nearest[is_met], _SAME_BUT_MOVED if shift else in_place
            if inside.any() and test.passes(met, values[inside][is_met], self.values[met]):
                return shift
        return None

    def _shift_by_moves(self, times: Indices, values: Float64) -> int | None:
        """The same for a market at any price level. None only if it clearly moves otherwise."""
        likeness, moves = self._likeness_of_moves(times, values)
        best, unexplained = 0, (1 - likeness) / 2 if moves >= _FEWEST_MOVES else 1.0
        for shift in _CLOCK_SHIFTS[1:] if unexplained > 1e-3 else ():
            other, other_moves = self._likeness_of_moves(times + shift, values)
            if other_moves >= _FEWEST_MOVES and 1 - other < min(unexplained, 1 - _SAME_MOVES):
                best, unexplained = shift, 1 - other
        if best or moves < _FEWEST_MOVES:
            return best
        # Two standard errors above the correlation found, by Fisher's transformation.
        highest = np.tanh(np.arctanh(np.clip(likeness, -0.999, 0.999)) + 2 / np.sqrt(moves - 3))
        return 0 if highest >= _SAME_MOVES else None

    def _likeness_of_moves(self, times: Indices, values: Float64) -> tuple[float, int]:
        """The rank correlation of the moves from landmark to landmark, and how many there are."""
        rows = times.searchsorted(self.times).clip(max=len(times) - 1)
        is_met = times[rows] == self.times
        both = np.array([values[rows[is_met]], self.values[is_met]])
        moves = np.diff(np.log(np.maximum(both, np.finfo(np.float64).tiny)))
        if moves.shape[1] < 2:
            return 0.0, 0
        ranks = moves.argsort(kind="stable").argsort()
        return float(np.corrcoef(ranks)[0, 1]), moves.shape[1]

    def _row_shifts(self, keys: Indices, values: Float64) -> Iterator[int]:
        """By how much rows without times may have moved up or down their file."""
        yield 0
        order = np.argsort(values)
        between = (values[order[1:]] + values[order[:-1]]) / 2
        most_alike = order[between.searchsorted(self.values)]
        shifts, votes = np.unique(self.rows - keys[most_alike], return_counts=True)
        yield int(shifts[votes.argmax()])

    def check(self) -> None:
        count = max(1, self.rows.size)
        require_array(self.rows, np.int64, count)
        require_array(self.times, np.int64, count if self.times.size else 0)
        require_array(self.values, np.float64, count)
        if (np.diff(self.rows) < 0).any() or (np.diff(self.times) < 0).any():
            raise ValueError("the landmarks are out of order")


def take_footprint(tables: Sequence[Table], plan: Plan, seen: Sequence[range]) -> Footprint:
    """Of several series only the period is kept, which is then in sample for any market."""
    if len(tables) > 1:
        spans = zip(tables, seen, strict=True)
        ends = np.concatenate([_times(table)[[own[0], own[-1]]] for table, own in spans if own])
        return Footprint(np.arange(2), np.array([ends.min(), ends.max()]), np.zeros(2))
    rows = seen[0].start + spread_sample(len(seen[0]), _LANDMARKS)
    landmarks = tables[0].take(rows)
    return Footprint(rows, _times(landmarks), _values(landmarks, plan))


def _times(table: Table) -> Indices:
    return np.empty(0, np.int64) if table.time is None else in_microseconds(table.time)


def _values(table: Table, plan: Plan) -> Float64:
    values = np.zeros(len(table))
    for name in ["close"] if plan.recipe else plan.features:
        values += np.fmax(np.abs(table.columns[name]), 0)
    return values
