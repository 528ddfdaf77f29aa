"""Recognises the rows that a model was fitted on, under whatever name they come back."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, require_array, spread_sample
from barlens.market.table import Table
from barlens.models.plan import Plan

_LANDMARKS = 512
# Two brokers' quotes of one market differ by less than this, even some hours apart.
_SAME_MARKET = 0.005
_SAME_TABLE = 1e-9


@dataclass(frozen=True)
class Footprint:
    """Landmarks spread from the first row seen in fitting to the last."""

    timed: Flags
    """One flag: whether `keys` are microseconds, or else row numbers."""
    keys: Indices
    values: Float64

    def covers(self, table: Table, plan: Plan, first_row: int = 0) -> Flags:
        """Which rows were seen in fitting. `first_row` is the table's place in its dataset."""
        if self.timed[0] != (table.time is not None):
            return np.zeros(len(table), np.bool_)
        keys = _keys(table) + (0 if self.timed[0] else first_row)
        inside: Flags = (keys >= self.keys[0]) & (keys <= self.keys[-1])
        rows = keys.searchsorted(self.keys).clip(max=len(keys) - 1)
        shared = keys[rows] == self.keys
        if not shared.any():
            return inside
        tolerance = _SAME_MARKET if plan.recipe else _SAME_TABLE
        found = _values(table.take(rows[shared]), plan)
        agreeing = np.isclose(found, self.values[shared], rtol=tolerance, atol=0)
        return inside if agreeing.mean() >= 0.5 else np.zeros_like(inside)

    def check(self) -> None:
        require_array(self.timed, np.bool_, 1)
        require_array(self.keys, np.int64, max(1, self.keys.size))
        require_array(self.values, np.float64, self.keys.size)


def take_footprint(table: Table, plan: Plan, seen: range) -> Footprint:
    keys = _keys(table)
    # Where times repeat, a landmark is the first row at its time.
    rows = keys.searchsorted(keys[seen.start + spread_sample(len(seen), _LANDMARKS)])
    timed = np.array([table.time is not None])
    return Footprint(timed, keys[rows], _values(table.take(rows), plan))


def _keys(table: Table) -> Indices:
    return np.arange(len(table)) if table.time is None else table.time.view(np.int64)


def _values(table: Table, plan: Plan) -> Float64:
    names = ["close"] if plan.recipe else plan.features
    values: Float64 = np.nansum([table.columns[name] for name in names], axis=0)
    return values
