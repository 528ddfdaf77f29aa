"""Permutation p-values: how often chance alone makes some feature matter this much."""

from collections.abc import Callable
from functools import partial

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.models.stages.frel.objective import LOWEST_LOG_WEIGHT, Energy

Labelling = Callable[[Indices], Indices]
"""Gives the classes of the rows with these numbers."""

# With rare classes, null runs leave every weight at its bound, and any rise at all would beat them.
_LEAST_RISE = 1.5


def null_labellings(
    classes: Indices, gap: int, count: int, rng: np.random.Generator
) -> list[Labelling]:
    """`count` ways of dealing the same classes to other rows.

    A series is rotated, since shuffling would break up its runs, and any slow feature would then
    seem to explain them. Evenly spaced turns form a group, which makes the test exact.
    """
    if gap == 0 or (gap == 1 and _is_arranged_by_class(classes)):
        return [partial(_shuffled, classes, seed) for seed in rng.integers(2**63, size=count)]
    # In whole gaps where there is room, which keeps rows of one time together.
    unit = gap if len(classes) >= 2 * gap * (count + 1) else 1
    shifts = (turn * len(classes) // (count + 1) // unit * unit for turn in range(1, count + 1))
    return [partial(_rotated, classes, shift) for shift in shifts]


def removal_rises(energy: Energy, log_weights: Float64) -> Float64:
    """(d,): how far the loss rises without each feature, in standard errors over the rows.

    Real features make every weight grow, so in plain units noise beside them would outdo the null
    runs. A feature at the lower bound is as good as removed already, and gets 0 without a search.
    """
    weights = np.exp(log_weights)
    losses = energy.row_losses(weights)
    rises = np.zeros(len(weights))
    for feature in np.flatnonzero(log_weights > LOWEST_LOG_WEIGHT):
        without = weights.copy()
        without[feature] = 0
        by_row = energy.row_losses(without) - losses
        if by_row.any():
            # About 0 and not about the mean, so that equal rises give a finite score.
            rises[feature] = by_row.sum() / np.sqrt(np.square(by_row).sum())
    return rises


def p_values(rises: Float64, largest_null_rises: list[float]) -> Float64:
    """(d,): the share of runs, the real one included, whose largest rise reaches each feature's."""
    largest = np.sort(np.maximum([rises.max(), *largest_null_rises], _LEAST_RISE))
    return (len(largest) - np.searchsorted(largest, rises)) / len(largest)


def _is_arranged_by_class(classes: Indices) -> bool:
    """Whether a table is sorted by class, or takes its classes in turn.

    Such an order is not time, and a rotation would leave the classes much as they were.
    """
    count = len(np.unique(classes))
    is_sorted = np.count_nonzero(np.diff(classes)) == count - 1
    return bool(is_sorted or np.array_equal(classes[count:], classes[:-count]))


def _shuffled(classes: Indices, seed: int, numbers: Indices) -> Indices:
    return np.random.default_rng(seed).permutation(classes)[numbers]


def _rotated(classes: Indices, shift: int, numbers: Indices) -> Indices:
    return classes[(numbers + shift) % len(classes)]
