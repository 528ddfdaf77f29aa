"""The forecasts that a model has to beat: base rates, and for labels made from bars a table."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, require_array
from barlens.market.labels import Label, fractal_cues, move_cues
from barlens.market.table import Table
from barlens.models.statistics import Rates, shrunk_rates

_DECILES, _QUINTILES, _HOURS = 10, 5, 24
_CELLS = 2 * _DECILES
_MOVE_CELLS = _HOURS * _QUINTILES
# Each cell counts this many extra rows at its flag's overall rate, which steadies thin cells.
_PRIOR_ROWS = 4.0
_LONG_RANGE_BARS = 120
# The share of its squared error that the table must save to be read on another clock.
_OTHER_CLOCK_GAIN = 0.005


@dataclass(frozen=True)
class Baseline:
    """For fractals, a table for each side. For moves, one of how often there is any, either way."""

    base_rates: Float64
    """(2,): the share of training rows labelled buy, and sell."""
    edges: Float64
    """(tables, 9 or 4): the deciles or quintiles of the second cue."""
    table: Float64
    """(tables, 20 or 120): the frequencies by the first cue, then by those bins."""

    def naive(self, cues: Float64 | None, labels: Flags) -> Float64:
        """(rows, 2) probabilities for `naive_cues`, or without any, the base rates."""
        if cues is None:
            return np.tile(self.base_rates, (len(labels), 1))
        if cues.shape[1] == 1:
            moves = self._moves(cues[:, 0], labels[:, 0] | labels[:, 1])
            return moves[:, None] * self.base_rates / (self.base_rates.sum() or 1)
        if len(self.table) < 2:
            return self.naive(None, labels)
        return np.column_stack(
            [self.table[side, _cells(cues[:, side], self.edges[side])] for side in range(2)]
        )

    def check(self) -> None:
        tables = self.table.size and self.table.shape[0]
        bins, cells = (_QUINTILES, _MOVE_CELLS) if tables == 1 else (_DECILES, _CELLS)
        require_array(self.base_rates, np.float64, 2)
        require_array(self.edges, np.float64, min(tables, 2), bins - 1)
        require_array(self.table, np.float64, min(tables, 2), cells)
        if any(((rates < 0) | (rates > 1)).any() for rates in (self.base_rates, self.table)):
            raise ValueError("the baseline's rates must lie between 0 and 1")

    def _moves(self, cues: Float64, moved: Flags) -> Float64:
        if len(self.table) != 1:
            # A model from release 0.1 has no such table, so each run gets that of the other runs.
            return _fit_moves(moved, cues)[1].left_out
        # Read on the wrong clock, the table would be easy to beat.
        cells = _cells(cues, self.edges[0])
        shifted = np.array([np.roll(self.table[0], hours * _QUINTILES) for hours in range(_HOURS)])
        rows, hits = (np.bincount(cells, each, _MOVE_CELLS) for each in (None, moved))
        errors = shifted**2 @ rows - 2 * shifted @ hits + hits.sum()
        errors[0] *= 1 - _OTHER_CLOCK_GAIN
        rates: Float64 = shifted[errors.argmin(), cells]
        return rates


def naive_cues(bars: Table, label: Label, atr_period: int) -> Float64:
    """(bars, tables, 2): what the naive forecast knows of each bar, as a group and a number."""
    if label.type == "fractal":
        return fractal_cues(bars, atr_period)
    return move_cues(bars, atr_period, _LONG_RANGE_BARS)


def fit_baseline(labels: Flags, cues: Float64 | None) -> Baseline:
    """From training rows only: `labels` (n, 2), and their `naive_cues`."""
    base_rates = labels.mean(axis=0, dtype=np.float64)
    if cues is None:
        return Baseline(base_rates, np.empty((0, _DECILES - 1)), np.empty((0, _CELLS)))
    if cues.shape[1] == 1:
        quintiles, rates = _fit_moves(labels[:, 0] | labels[:, 1], cues[:, 0])
        return Baseline(base_rates, quintiles[None], rates.by_group[None])
    edges, table = zip(*(_fit_side(labels[:, s], cues[:, s]) for s in range(2)), strict=True)
    return Baseline(base_rates, np.stack(edges), np.stack(table))


def _fit_moves(moved: Flags, cues: Float64) -> tuple[Float64, Rates]:
    edges = np.quantile(cues[:, 1], np.arange(1, _QUINTILES) / _QUINTILES)
    return edges, shrunk_rates(_cells(cues, edges), moved, _MOVE_CELLS)


def _fit_side(labels: Flags, cues: Float64) -> tuple[Float64, Float64]:
    flagged = cues[:, 0] > 0
    # Only a flagged row can become a fractal, so the deciles are spent on those.
    distances = cues[flagged, 1] if flagged.any() else cues[:, 1]
    edges = np.quantile(distances, np.arange(1, _DECILES) / _DECILES)
    cells = _cells(cues, edges)
    counts = np.bincount(cells, minlength=_CELLS)
    hits = np.bincount(cells, labels, minlength=_CELLS)
    flag_rates = [labels[rows].mean() if rows.any() else 0.0 for rows in (~flagged, flagged)]
    prior = np.repeat(flag_rates, _DECILES)
    return edges, (hits + _PRIOR_ROWS * prior) / (counts + _PRIOR_ROWS)


def _cells(cues: Float64, edges: Float64) -> Indices:
    return np.searchsorted(edges, cues[:, 1]) + (len(edges) + 1) * cues[:, 0].astype(np.int64)
