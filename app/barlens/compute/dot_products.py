"""Distances on the host, by |x|² − 2x·c + |c|², which BLAS does quickly but which cancels."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from barlens.arrays import Flags, Float64, Floats, Indices, blocks

# Large enough for BLAS to reach its speed, and small enough to stay in cache.
SCORE_BLOCK_VALUES = 1 << 19

# A distance is kept from the shortcut if it is this many times the doubt about it.
_TRUSTED_DOUBTS = 1000


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms


def rounding_share(width: int, dtype: type[np.floating[Any]]) -> float:
    """Times |x|² + the least distance, this bounds the error in a gap between two distances.

    A centre in contention has |c| ≤ |x| + √distance, so far-off centres do not widen the bound.
    Rounding errors over `width` terms add as a random walk does.
    """
    return 5 * (math.sqrt(width) + 4) * float(np.finfo(dtype).eps)


class DotProducts:
    """Centres (k, d), ready for rows of the same precision."""

    def __init__(self, centers: Floats) -> None:
        self._centers = centers
        self._weights = np.ascontiguousarray(-2 * centers.T)
        self._norms = squared_norms(centers)
        self.rounding = rounding_share(centers.shape[1], centers.dtype.type)

    def scores(self, rows: Floats, out: Floats | None = None) -> Floats:
        """Squared distances less the row's own squared norm: (n, k), or (k,) for one vector."""
        scores: Floats = rows.dot(self._weights, out)
        scores += self._norms
        return scores

    def nearest(self, rows: Floats, norms: Floats) -> tuple[Indices, Floats]:
        """Each row's truly nearest centre, the lower of a tie, and its distance to 1 in 1,000."""
        nearest = np.empty(len(rows), np.int64)
        distance = np.empty(len(rows), rows.dtype)
        for block in blocks(len(rows), len(self._centers), SCORE_BLOCK_VALUES):
            nearest[block], distance[block] = self._nearest_in_block(rows[block], norms[block])
        return nearest, distance

    def _nearest_in_block(self, rows: Floats, norms: Floats) -> tuple[Indices, Floats]:
        scores = self.scores(rows)
        nearest, least, second = two_least(scores)
        distance = least + norms
        doubt = self.rounding * (norms + np.abs(distance))
        unsure = np.flatnonzero(second - least <= doubt)
        if len(unsure) and rows.dtype == np.float32:
            doubles = rows[unsure].astype(np.float64)
            nearest[unsure] = self._in_doubles.nearest(doubles, squared_norms(doubles))[0]
        elif len(unsure):
            contending = scores[unsure] <= (least + doubt)[unsure, None]
            nearest[unsure] = self._settle(rows[unsure], contending)
        rough = np.flatnonzero(distance <= _TRUSTED_DOUBTS * doubt)
        distance[rough] = squared_norms(rows[rough] - self._centers[nearest[rough]])
        return nearest, distance

    @cached_property
    def _in_doubles(self) -> "DotProducts":
        return DotProducts(self._centers.astype(np.float64))

    def _settle(self, rows: Floats, contending: Flags) -> Indices:
        row_of, center_of = np.nonzero(contending)
        distances: Float64 = np.full(contending.shape, np.inf)
        for block in blocks(len(row_of), rows.shape[1]):
            differences = rows[row_of[block]] - self._centers[center_of[block]]
            distances[row_of[block], center_of[block]] = squared_norms(differences)
        nearest: Indices = distances.argmin(axis=1)
        return nearest


def two_least(scores: Floats) -> tuple[Indices, Floats, Floats]:
    """For each row: the column of its least value, that value, and the next least."""
    flat, starts = scores.reshape(-1), np.arange(0, scores.size, scores.shape[1])
    column = scores.argmin(axis=1)
    places = starts + column
    least = flat[places]
    flat[places] = np.inf
    second = flat[starts + scores.argmin(axis=1)]
    flat[places] = least
    return column, least, second
