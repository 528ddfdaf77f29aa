"""A forecast's figures, each with a 95% interval for rows that are not independent.

Labels overlap, and forecasts change slowly. So the rows are cut into a few long blocks, and the
blocks are the observations: a figure's error comes from leaving out one block at a time (the
grouped jackknife), with Student's t on as many blocks as effectively bear on that figure.
"""

from dataclasses import dataclass
from math import ceil, floor, inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from barlens.arrays import Flags, Float64
from barlens.models.report.schema import CalibrationBin, Interval
from barlens.models.statistics import lower_bound

_UPPER_QUANTILE = 0.975
_MOST_BLOCKS = 30
_HORIZONS_PER_BLOCK = 6
# With fewer, the blocks can agree by chance and give a narrow interval that means nothing.
_FEWEST_BLOCKS = 4

_BINS = 10
# A base rate is itself an estimate, so a constant a hair nearer the truth beats it steadily. That
# is no forecast, and rounding a skill's interval outward keeps it from reading as one.
_SKILL_STEPS = 1000


class Estimate(NamedTuple):
    value: float | None = None
    interval: Interval | None = None


def is_positive(interval: Interval | None) -> bool:
    return interval is not None and interval[0] > 0


class _Spread(NamedTuple):
    variance: float
    blocks: float
    """How many equal blocks would weigh as the real, unequal ones do."""

    @property
    def student_t(self) -> float:
        return float(stdtrit(self.blocks - 1, _UPPER_QUANTILE))


@dataclass(frozen=True)
class Blocks:
    """`rows` consecutive rows, whose labels each look `horizon` rows ahead."""

    rows: int
    horizon: int

    def ratio(self, numerators: Float64, denominators: Float64 | Flags) -> Estimate:
        """Σ numerators ÷ Σ denominators, both (rows,). No denominator is negative."""
        if not denominators.any():
            return Estimate()
        value = float(numerators.sum() / denominators.sum())
        spread = self._spread([(numerators, denominators)])
        if spread is None:
            return Estimate(value)
        margin = spread.student_t * sqrt(spread.variance)
        return Estimate(value, (value - margin, value + margin))

    def difference(self, values: Float64, group: Flags) -> Interval | None:
        """Of the mean of `values` in a group, less their mean over all the rows."""
        if not group.any():
            return None
        spread = self._spread([(values * group, group), (-values, np.ones_like(group))])
        if spread is None:
            return None
        gain, margin = (
            values[group].mean() - values.mean(),
            spread.student_t * sqrt(spread.variance),
        )
        return float(gain - margin), float(gain + margin)

    def share(self, values: Float64 | Flags, *groups: Flags) -> Estimate:
        """The mean of `values` (rows,), each from 0 to 1, over the rows of a group.

        Several groups each give that same mean, and all add to its error, as in an AUC.
        The interval is Wilson's, on the number of independent rows that would be as precise
        (Korn and Graubard's effective sample size), so five hits in five do not read as certain.
        """
        smallest = min(int(group.sum()) for group in groups)
        if not smallest:
            return Estimate()
        value = float(values[groups[0]].mean())
        spread = self._spread([(values * group, group) for group in groups])
        if spread is None:
            return Estimate(value)
        if 0 < value < 1:
            size = value * (1 - value) / spread.variance if spread.variance else inf
        else:
            size = max(spread.blocks, smallest / self.horizon)
        return Estimate(value, _wilson(value, min(size, smallest), spread.student_t))

    def _spread(self, ratios: list[tuple[Float64 | Flags, Float64 | Flags]]) -> _Spread | None:
        """Of the sum of these (numerators, denominators), or None on too few blocks."""
        count = min(_MOST_BLOCKS, self.rows // (_HORIZONS_PER_BLOCK * self.horizon))
        if count < _FEWEST_BLOCKS:
            return None
        starts = np.arange(count) * self.rows // count
        shifts, effective = np.zeros(count), float(count)
        for terms in ratios:
            above, below = (np.add.reduceat(term, starts, dtype=np.float64) for term in terms)
            weights = below / below.sum()
            effective = min(effective, 1 / float(weights @ weights))
            if round(effective) < _FEWEST_BLOCKS:
                return None
            shifts += (above.sum() - above) / (below.sum() - below) - above.sum() / below.sum()
        return _Spread(float(shifts @ shifts) * (count - 1) / count, effective)


def _wilson(share: float, size: float, critical: float) -> Interval:
    low = float(lower_bound(share * size, size, critical))
    high = 1 - float(lower_bound((1 - share) * size, size, critical))
    # Rounding must not push an end past the share itself.
    return min(share, low), max(share, high)


def skill_gain(
    forecast: Float64, rival: Float64, base_rates: Float64, labels: Flags, blocks: Blocks
) -> Estimate:
    """The Brier skill of `forecast` less that of `rival`. Each array is (n, sides)."""

    def squared_errors(probabilities: Float64) -> Float64:
        errors: Float64 = np.square(probabilities - labels).sum(axis=1)
        return errors

    saved = squared_errors(rival) - squared_errors(forecast)
    gain = blocks.ratio(saved, squared_errors(base_rates))
    # Where the other outcome never came, nothing shows what it would have cost.
    if gain.interval is None or (labels == labels[0]).all():
        return Estimate(gain.value)
    low, high = (end * _SKILL_STEPS for end in gain.interval)
    return Estimate(gain.value, (floor(low) / _SKILL_STEPS, ceil(high) / _SKILL_STEPS))


def auc(probabilities: Float64, labels: Flags, blocks: Blocks) -> Estimate:
    """The mean of DeLong's placements: each row's share of rightly ranked pairs."""
    if labels.all() or not labels.any():
        return Estimate()
    _, level = np.unique(probabilities, return_inverse=True)
    positives, negatives = np.bincount(level, labels), np.bincount(level, ~labels)
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    placements = np.where(labels, negatives_below[level], positives_above[level])
    return blocks.share(placements, labels, ~labels)


def calibration_bins(probabilities: Float64, labels: Flags, blocks: Blocks) -> list[CalibrationBin]:
    """The bins that hold a row, lowest first."""
    tenth = np.minimum((probabilities * _BINS).astype(np.int8), _BINS - 1)
    bins = []
    for number in range(_BINS):
        inside = tenth == number
        observed = blocks.share(labels, inside)
        if observed.value is not None:
            bins.append(
                CalibrationBin(
                    predicted=float(probabilities[inside].mean()),
                    observed=observed.value,
                    observed_interval=observed.interval,
                    rows=int(inside.sum()),
                )
            )
    return bins


def calibration_error(bins: list[CalibrationBin]) -> Estimate:
    """The interval lets every bin be off by its whole margin at once, so it errs wide."""
    if not bins:
        return Estimate()
    rows = [each.rows for each in bins]
    observed = np.array([each.observed for each in bins])
    error = float(np.average(np.abs(observed - [each.predicted for each in bins]), weights=rows))
    if not any(each.observed_interval for each in bins):
        return Estimate(error)
    ends = np.array([each.observed_interval or (0.0, 1.0) for each in bins])
    margin = float(np.average(np.abs(ends - observed[:, None]).max(axis=1), weights=rows))
    return Estimate(error, (max(0.0, error - margin), min(1.0, error + margin)))
