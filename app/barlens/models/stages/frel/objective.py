"""FREL's loss on one subsample (Li, Si, Zhou, Huang and Chen, 2015), and its minimum.

The loss has a kink wherever a row changes neighbour, and line searches stall on them. Resilient
propagation (Riedmiller and Braun, 1993) follows only the gradient's signs, so it crosses them, and
reaches Powell's loss in a few dozen passes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from barlens.arrays import Flags, Float64, blocks
from barlens.compute.backend import Compute
from barlens.compute.neighbours import NO_NEIGHBOUR, LabelledPoints, NeighbourSearch

LOWEST_LOG_WEIGHT = -3.0
HIGHEST_LOG_WEIGHT = 4.0

_FIRST_STEP = 0.5
_LONGEST_STEP = 1.0
_GROWTH = 1.2
_SHRINKAGE = 0.7

_MOST_PASSES = 60
# The search ends once this many passes in a row have together gained less than this share.
_PATIENCE = 8
_TOLERANCE = 1e-3

# Once every row shares a 0/1 feature with both its neighbours, the loss is flat in that weight.
# This slight tilt picks the lightest of the equally good weights, not wherever the search stopped.
_TILT = 1e-6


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


@dataclass(frozen=True)
class Minimum:
    log_weights: Float64
    loss: float
    """With the penalty."""


def minimise(
    energy: Callable[[Float64], tuple[float, Float64]], features: int, regularization: float
) -> Minimum:
    """Minimises energy(w) + regularization * sum(w²) over w = exp(p), from p = 0."""
    log_weights, last_signs = np.zeros((2, features))
    steps = np.full(features, _FIRST_STEP)
    visited: list[Minimum] = []
    scores: list[float] = []
    while not _has_settled(scores):
        weights = np.exp(log_weights)
        loss, gradient = energy(weights)
        loss += regularization * float(np.square(weights).sum())
        visited.append(Minimum(log_weights, loss))
        scores.append(loss + _TILT * weights.sum())

        signs = np.sign(gradient + 2 * regularization * weights + _TILT)
        agreement = signs * last_signs
        steps = np.minimum(steps * _GROWTH ** (agreement > 0), _LONGEST_STEP)
        steps *= _SHRINKAGE ** (agreement < 0)
        log_weights = np.clip(log_weights - signs * steps, LOWEST_LOG_WEIGHT, HIGHEST_LOG_WEIGHT)
        last_signs = signs
    return visited[np.argmin(scores)]


def _has_settled(scores: list[float]) -> bool:
    if len(scores) <= _PATIENCE:
        return False
    return len(scores) >= _MOST_PASSES or min(scores) > min(scores[:-_PATIENCE]) * (1 - _TOLERANCE)
