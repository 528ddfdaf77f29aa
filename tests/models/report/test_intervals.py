"""Coverage: how often a 95% interval holds the truth, over seeded simulations."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from barlens.models.report import figures
from barlens.models.report.figures import Blocks

RUNS = 400
# 95% less about three standard errors of RUNS runs.
LEAST_COVERAGE = 0.92


def overlapping_moves(rng, rows, horizon):
    walk = rng.standard_t(5, rows + horizon).cumsum()
    return walk[horizon:] - walk[:-horizon]


def slow_wave(rng, rows, memory=0.98):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=rows))


def coverage(estimate, truth):
    intervals = [estimate(np.random.default_rng(seed)).interval for seed in range(RUNS)]
    return np.mean([ends is None or ends[0] <= truth <= ends[1] for ends in intervals])


def test_equal_blocks_give_students_interval_on_their_means():
    values = np.random.default_rng(0).normal(size=3000)
    expected = stats.ttest_1samp(values.reshape(30, 100).mean(axis=1), 0).confidence_interval()
    assert Blocks(3000, 1).ratio(values, np.ones(3000)).interval == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("rows", "horizon"), [(300, 12), (3000, 12), (3000, 100), (60, 1)])
def test_a_mean_return_is_covered_despite_overlap_and_slow_signals(rows, horizon):
    def mean_return(rng):
        moves, positions = overlapping_moves(rng, rows, horizon), np.sign(slow_wave(rng, rows))
        return Blocks(rows, horizon).ratio(moves * positions, positions != 0)

    assert LEAST_COVERAGE <= coverage(mean_return, 0) < 0.99


def test_the_simulation_catches_an_interval_that_ignores_overlap():
    def mean_return(rng):
        moves = rng.permutation(overlapping_moves(rng, 3000, 12))
        return Blocks(3000, 1).ratio(moves, np.ones(3000))

    assert coverage(mean_return, 0) < 0.6


@pytest.mark.parametrize("rarity", [1.0, 1.7, 2.2])
def test_a_hit_rate_is_covered_when_signals_come_in_a_few_bursts(rarity):
    def hit_rate(rng):
        hits, signalled = overlapping_moves(rng, 3000, 12) > 0, slow_wave(rng, 3000, 0.9) > rarity
        return Blocks(3000, 12).share(hits, signalled)

    assert coverage(hit_rate, 0.5) >= LEAST_COVERAGE


def test_an_auc_is_covered():
    def auc(rng):
        labels = overlapping_moves(rng, 2000, 12) > 0
        return figures.auc(slow_wave(rng, 2000), labels, Blocks(2000, 12))

    assert LEAST_COVERAGE <= coverage(auc, 0.5) < 0.99


def test_a_calibrated_forecast_is_not_called_miscalibrated():
    def error(rng):
        truth = rng.random(600)
        bins = figures.calibration_bins(truth, rng.random(600) < truth, Blocks(600, 1))
        return figures.calibration_error(bins)

    assert coverage(error, 0) >= LEAST_COVERAGE


def test_five_hits_in_five_are_not_certainty():
    signalled = np.arange(1000) % 200 == 0
    value, (low, high) = Blocks(1000, 1).share(np.ones(1000, dtype=bool), signalled)
    assert value == high == 1
    assert low <= stats.binomtest(5, 5).proportion_ci().low


def test_one_burst_of_signals_gets_no_interval():
    burst = (np.arange(3000) > 80) & (np.arange(3000) < 130)
    returns = np.random.default_rng(0).normal(5, 1, 3000)
    value, interval = Blocks(3000, 12).ratio(returns * burst, burst)
    assert value == pytest.approx(returns[burst].mean())
    assert interval is None
