"""FREL's loss on one subsample: Li, Si, Zhou, Huang and Chen (2015), with the log loss."""

import numpy as np
from scipy.special import expit

from barlens.arrays import Flags, Float64, blocks
from barlens.compute.backend import Compute
from barlens.compute.neighbours.points import NO_NEIGHBOUR, LabelledPoints
from barlens.compute.neighbours.search import NeighbourSearch


class NoNeighboursError(Exception):
    """No row has both a hit and a miss, whatever the weights."""


class Energy:
    """The mean over rows of log(1 + exp(distance to nearest hit - distance to nearest miss)).

    Rows that lack a hit or a miss are skipped. For one thread at a time.
    """

    def __init__(self, points: LabelledPoints, compute: Compute) -> None:
        self._rows = points.rows
        self._search = NeighbourSearch(points, compute)
        self._neighbours = np.full((2, len(points.rows)), NO_NEIGHBOUR)
        self._excess = np.zeros(points.rows.shape)
        """(n, d): by how much each row is further from its hit than from its miss."""

    def __call__(self, weights: Float64) -> tuple[float, Float64]:
        """The loss and its (d,) gradient, which is exact wherever no two neighbours tie."""
        margins, scored = self._margins(weights)
        gradient = np.einsum("ij,i->j", self._excess, expit(margins)) / np.count_nonzero(scored)
        return float(np.logaddexp(0, margins[scored]).mean()), gradient

    def row_losses(self, weights: Float64) -> Float64:
        """Of the rows that have both neighbours, which are the same rows for any weights."""
        margins, scored = self._margins(weights)
        losses: Float64 = np.logaddexp(0, margins[scored])
        return losses

    def _margins(self, weights: Float64) -> tuple[Float64, Flags]:
        neighbours = self._search.nearest(weights)
        scored = (neighbours != NO_NEIGHBOUR).all(axis=0)
        if not scored.any():
            raise NoNeighboursError
        changed = np.flatnonzero(scored & (neighbours != self._neighbours).any(axis=0))
        for block in blocks(len(changed), 4 * len(weights)):
            numbers = changed[block]
            differences = self._rows[neighbours[:, numbers]]
            differences -= self._rows[numbers]
            to_hit, to_miss = np.abs(differences, out=differences)
            self._excess[numbers] = to_hit - to_miss
        self._neighbours = neighbours

        # Not BLAS: its threads would spin on the cores that the next search needs.
        return np.einsum("ij,j->i", self._excess, weights), scored
