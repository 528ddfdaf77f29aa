"""How far the best of many daily results can get by luck alone.

This is Romano and Wolf's step-down test (2005), on a circular block bootstrap that draws the same
days for every trial. Each draw is studentised by its own error, and trials that clearly lose do
not count as rivals (Hansen, 2005).
"""

from math import isqrt, log, sqrt
from typing import NamedTuple

import numpy as np

from barlens.arrays import Float64, Indices, blocks

# With this count the 95th percentile is one of the draws, so p < 0.05 means just "above it".
DRAWS = 2001

_FEWEST_DAYS = 3
# A variance below this share of the real days' is rounding: the draw missed every trade.
_NO_VARIANCE = 1e-12


class Luck(NamedTuple):
    p_values: Float64
    """(trials,): each allows for all the others. 1 for a trial without a score."""
    usual_best: float
    """The median of the highest score, if no trial had any edge or any loss."""
    rare_best: float
    """What it then passes one time in 20."""


def scores(daily: Float64) -> Float64:
    """Each trial's total over its standard error, from (trials, days). NaN if it never varies."""
    errors = standard_errors(daily)
    ratios: Float64 = daily.sum(axis=1) / np.where(errors > 0, errors, np.nan)
    return ratios


def standard_errors(daily: Float64) -> Float64:
    """Of each trial's total."""
    if daily.shape[1] < _FEWEST_DAYS:
        return np.zeros(len(daily))
    errors: Float64 = np.sqrt(_variances(daily)) * (np.ptp(daily, axis=1) > 0)
    return errors


def allow_for_luck(daily: Float64, seed: int) -> Luck:
    """`daily` is (trials, days)."""
    real, p_values = scores(daily), np.ones(len(daily))
    best_first = np.argsort(-real, kind="stable")[: np.count_nonzero(~np.isnan(real))]
    if not len(best_first):
        return Luck(p_values, 0, 0)
    daily, real = daily[best_first], real[best_first]
    totals, errors = _drawn(daily, seed)
    by_luck = (totals - daily.sum(axis=1)) / errors
    clearly_loses = real < -sqrt(2 * log(log(daily.shape[1])))
    rivals = np.where(clearly_loses, totals / errors, by_luck)
    # Each trial faces the luckiest of itself and those ranked below it.
    luckiest = np.maximum.accumulate(rivals[:, ::-1], axis=1)[:, ::-1]
    beaten = np.maximum(np.count_nonzero(luckiest >= real, axis=0), 1)
    p_values[best_first] = np.maximum.accumulate(beaten / DRAWS)
    return Luck(p_values, *np.quantile(by_luck.max(axis=1), (0.5, 0.95)).tolist())


def _drawn(daily: Float64, seed: int) -> tuple[Float64, Float64]:
    """(DRAWS, trials) each: the totals of days drawn again, and their standard errors."""
    trials, days = daily.shape
    rng, length = np.random.default_rng(seed), isqrt(days)
    totals, variances = np.empty((2, DRAWS, trials))
    for draws in blocks(DRAWS, days * trials):
        chosen = np.array([_draw(rng, days, length) for _ in range(draws.start, draws.stop)])
        for some in blocks(trials, days):
            drawn = daily[some].take(chosen, axis=1)
            totals[draws, some], variances[draws, some] = drawn.sum(axis=2).T, _variances(drawn).T
    real = _variances(daily)
    return totals, np.sqrt(np.where(variances > _NO_VARIANCE * real, variances, real))


def _draw(rng: np.random.Generator, days: int, length: int) -> Indices:
    starts = rng.integers(days, size=-(-days // length))
    return (starts[:, None] + np.arange(length)).ravel()[:days] % days


def _variances(daily: Float64) -> Float64:
    """Along the last axis: of the total of a draw, which is some whole blocks and part of one."""
    days = daily.shape[-1]
    length = isqrt(days)
    whole, rest = divmod(days, length)
    running = (daily - daily.mean(axis=-1, keepdims=True)).cumsum(axis=-1)
    # Deviations sum to 0, so the running total carries on round the circle.
    running = np.concatenate([running, running[..., :length]], axis=-1)

    def of_block(size: int) -> Float64:
        sums = running[..., size : days + size] - running[..., :days]
        variances: Float64 = np.vecdot(sums, sums) / days
        return variances

    total: Float64 = whole * of_block(length) + of_block(rest)
    return total
