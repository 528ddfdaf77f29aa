"""The forecasts that a model has to beat: base rates, and for fractals a small table."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, require_array

_DECILES = 10
_CELLS = 2 * _DECILES
# Each cell counts this many extra rows at its flag's overall rate, which steadies thin cells.
_PRIOR_ROWS = 4.0


@dataclass(frozen=True)
class Baseline:
    base_rates: Float64
    """(2,): the share of training rows labelled buy, and sell."""
    edges: Float64
    """(2, 9): each side's deciles of the close's distance from the extreme. Empty without cues."""
    table: Float64
    """(2, 20): each side's label frequency by flag, then decile. Empty without cues."""

    def naive(self, cues: Float64 | None, rows: int) -> Float64:
        """(rows, 2) probabilities: the table's for `cues` (rows, 2, 2), else the base rates."""
        if cues is None or not self.table.size:
            return np.tile(self.base_rates, (rows, 1))
        return np.column_stack(
            [self.table[side, _cells(cues[:, side], self.edges[side])] for side in range(2)]
        )

    def check(self) -> None:
        sides = 2 if self.table.size else 0
        require_array(self.base_rates, np.float64, 2)
        require_array(self.edges, np.float64, sides, _DECILES - 1)
        require_array(self.table, np.float64, sides, _CELLS)
        if any(((rates < 0) | (rates > 1)).any() for rates in (self.base_rates, self.table)):
            raise ValueError("the baseline's rates must lie between 0 and 1")


def fit_baseline(labels: Flags, cues: Float64 | None) -> Baseline:
    """From training rows only: `labels` (n, 2), and `market.labels.fractal_cues` (n, 2, 2)."""
    base_rates = labels.mean(axis=0, dtype=np.float64)
    if cues is None:
        return Baseline(base_rates, np.empty((0, _DECILES - 1)), np.empty((0, _CELLS)))
    edges, table = zip(*(_fit_side(labels[:, s], cues[:, s]) for s in range(2)), strict=True)
    return Baseline(base_rates, np.stack(edges), np.stack(table))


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
    return np.searchsorted(edges, cues[:, 1]) + _DECILES * (cues[:, 0] > 0)
