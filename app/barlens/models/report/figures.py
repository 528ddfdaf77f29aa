"""Each figure of a report, with its interval."""

from math import ceil, floor

import numpy as np

from barlens.arrays import Flags, Float64
from barlens.models.report.intervals import Blocks, Estimate
from barlens.models.report.report import CalibrationBin

_BINS = 10
BPS = 10_000
# A base rate is itself an estimate, so a constant a hair nearer the truth beats it steadily. That
# is no forecast, and rounding a skill's interval outward keeps it from reading as one.
_SKILL_STEPS = 1000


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


def mean_return_bps(
    returns: Float64 | None, positions: Float64, cost_bps: float, blocks: Blocks
) -> Estimate:
    """Over the rows with a known return whose position (n,) is 1 or -1 rather than 0."""
    if returns is None:
        return Estimate()
    traded = (positions != 0) & ~np.isnan(returns)
    return blocks.ratio(np.where(traded, positions * returns * BPS - cost_bps, 0.0), traded)
