"""Recognises the rows that a model was fitted on, when they come back under another name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from barlens.arrays import Flags, Float64, Indices, require_array, spread_sample
from barlens.market.spacing import HOUR
from barlens.market.table import Table
from barlens.market.times import MICROSECONDS, in_microseconds
from barlens.models.plan import Plan

_LANDMARKS = 512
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


# Two brokers' quotes of one market differ by less than this.
_SAME_MARKET = _Likeness(0.005, 0.5)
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

    def covers(self, table: Table, plan: Plan, first_row: int = 0) -> Flags:
        """Which rows were seen in fitting. `first_row` is the table's place in its dataset."""
        is_timed = table.time is not None and self.times.size > 0
        landmarks = self.times if is_timed else self.rows
        keys = _times(table) if is_timed else first_row + np.arange(len(table))
        if is_timed and keys[0] - max(_CLOCK_SHIFTS) > landmarks[-1]:
            return np.zeros(len(table), np.bool_)
        values = _values(table, plan)
        in_place = _SAME_MARKET if plan.recipe else _SAME_TIMED_TABLE if is_timed else _SAME_TABLE
        for shift in _CLOCK_SHIFTS if is_timed else self._row_shifts(keys, values):
            shifted = keys + shift
            inside: Flags = (shifted >= landmarks[0]) & (shifted <= landmarks[-1])
            if not inside.any():
                continue
            nearest = landmarks.searchsorted(shifted[inside])
            is_met = landmarks[nearest] == shifted[inside]
            met = nearest[is_met]
            test = _SAME_BUT_MOVED if shift else in_place
            if test.passes(met, values[inside][is_met], self.values[met]):
                return inside
        return np.zeros(len(table), np.bool_)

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


def take_footprint(table: Table, plan: Plan, seen: range) -> Footprint:
    rows = seen.start + spread_sample(len(seen), _LANDMARKS)
    landmarks = table.take(rows)
    return Footprint(rows, _times(landmarks), _values(landmarks, plan))


def _times(table: Table) -> Indices:
    return np.empty(0, np.int64) if table.time is None else in_microseconds(table.time)


def _values(table: Table, plan: Plan) -> Float64:
    values = np.zeros(len(table))
    for name in ["close"] if plan.recipe else plan.features:
        values += np.fmax(np.abs(table.columns[name]), 0)
    return values
