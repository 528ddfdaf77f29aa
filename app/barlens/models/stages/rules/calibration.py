"""Turns a rule's score into a probability, by trial searches on some rows scored on others."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import betaln, expit, xlogy

from barlens.arrays import Flags, Float64, Indices
from barlens.models.stages.fitting import Validated
from barlens.models.statistics import spread_split

UNMATCHED = -1.0
"""The score of a row that meets no rule."""

# Each frequency is shrunk as if this many more rows had come in at the base rate.
_PRIOR_ROWS = 2.0
# The log odds against there being a pattern at all. On small tables of noise, the evidence for
# one passes this about once in a hundred fits.
_LOG_ODDS_AGAINST = 4.0
_VALIDATION_PARTS = 10

_HELD_SHARE = 0.3
# A small table holds out less at a time, or its trials would miss the rules that it has.
_SMALL_TABLE_ROWS = 300
_SMALL_HELD_SHARE = 0.1
# The held blocks move along for a further trial, until one of these is reached.
_ENOUGH_HELD_ROWS = 5000
_MOST_CANDIDATES = 100_000_000


@dataclass(frozen=True)
class Calibration:
    scores: Float64
    probabilities: Float64
    unmatched: float

    def apply(self, scores: Float64) -> Float64:
        return np.interp(scores, self.scores, self.probabilities)


@dataclass(frozen=True)
class Trials:
    """What the trial searches made of the rows that they held out."""

    rows: Indices
    scores: Float64
    """(all rows, 2): the deciding rule's score for each of `rows`."""
    labels: Flags
    gap: int

    def calibrations(self, rows: Indices) -> list[Calibration]:
        return [
            fit_calibration(
                side[rows], label[rows], label.mean(), rows_per_observation(label, self.gap)
            )
            for side, label in zip(self.scores.T, self.labels.T, strict=True)
        ]

    def validated(self) -> Validated:
        """Each part by the others' calibration, since its own would fit its noise."""
        forecasts = np.empty((len(self.rows), 2))
        for part in np.array_split(np.arange(len(self.rows)), _VALIDATION_PARTS):
            for side, calibration in enumerate(self.calibrations(np.delete(self.rows, part))):
                scores = self.scores[self.rows[part], side]
                calibrated = calibration.apply(scores)
                forecasts[part, side] = np.where(
                    scores == UNMATCHED, calibration.unmatched, calibrated
                )
        return self.rows, forecasts


def fit_calibration(scores: Float64, label: Flags, base_rate: float, overlap: float) -> Calibration:
    """From held-out rows' deciding scores and labels. `overlap` rows count as one observation."""
    levels, level = np.unique(np.append(scores, UNMATCHED), return_inverse=True)
    rows = np.bincount(level[:-1], minlength=len(levels)) / overlap
    hits = np.bincount(level[:-1], label, len(levels)) / overlap
    if len(levels) == 1 or base_rate in (0, 1):
        return Calibration(np.zeros(1), np.array([base_rate]), base_rate)

    # Level 0, the unmatched rows, is a step of its own.
    starts = np.append(0, isotonic_regression(hits[1:] / rows[1:], weights=rows[1:]).blocks + 1)
    rows, hits = np.add.reduceat(rows, starts[:-1]), np.add.reduceat(hits, starts[:-1])
    rates = (hits + _PRIOR_ROWS * base_rate) / (rows + _PRIOR_ROWS)
    # Shrinking a small step more than its neighbours can put it out of order.
    rates[1:] = isotonic_regression(rates[1:], weights=rows[1:]).x
    rates = base_rate + _chance_of_a_pattern(hits, rows, base_rate) * (rates - base_rate)
    return Calibration(levels[1:], np.repeat(rates, np.diff(starts))[1:], float(rates[0]))


def rows_per_observation(label: Flags, gap: int) -> float:
    """How many rows it takes to tell as much as an independent one, when labels overlap."""
    centred = label - label.mean()
    if gap < 2 or not centred.any():
        return 1.0
    # The variance of a moving sum, against what independent rows would give.
    span = min(gap, max(1, len(label) // 10))
    totals = np.append(0, np.cumsum(centred))
    return max(1.0, float(np.mean((totals[span:] - totals[:-span]) ** 2) / (span * centred.var())))


def _chance_of_a_pattern(hits: Float64, rows: Float64, base_rate: float) -> float:
    """The probability that the steps have rates of their own, and not all the base rate."""
    misses = rows - hits
    prior_hits, prior_misses = _PRIOR_ROWS * base_rate, _PRIOR_ROWS * (1 - base_rate)
    own = betaln(hits + prior_hits, misses + prior_misses) - betaln(prior_hits, prior_misses)
    shared = xlogy(hits, base_rate) + xlogy(misses, 1 - base_rate)
    return float(expit(np.sum(own - shared) - _LOG_ODDS_AGAINST))


def trial_splits(rows: int, gap: int, candidates: int) -> list[tuple[Indices, Indices]]:
    """Pairs of rows to mine and rows to hold out, for trials of about `candidates` itemsets each.

    No row is held out twice. The list is empty if there are too few rows to split.
    """
    affordable = max(1, _MOST_CANDIDATES // max(1, candidates))
    is_small = rows <= _SMALL_TABLE_ROWS and affordable * _SMALL_HELD_SHARE >= 1
    share = _SMALL_HELD_SHARE if is_small else _HELD_SHARE
    mined, held = spread_split(rows, share, gap)
    if not len(mined) or not len(held):
        return []
    period = rows / (np.count_nonzero(np.diff(held) > 1) + 1)
    splits = []
    fresh = np.ones(rows, np.bool_)
    for trial in range(min(affordable, round(1 / share), math.ceil(_ENOUGH_HELD_ROWS / len(held)))):
        shift = round(trial * period * share)
        moved = (held + shift) % rows
        if fresh[moved].any():
            splits.append(((mined + shift) % rows, moved[fresh[moved]]))
        fresh[moved] = False
    return splits
