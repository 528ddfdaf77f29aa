"""Minimises FREL's objective by resilient propagation (Riedmiller and Braun, 1993).

The objective has a kink wherever a row changes neighbour, and line searches stall on them. Steps
that follow only the gradient's signs cross them, and reach Powell's loss in a few dozen passes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from barlens.arrays import Float64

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
