import numpy as np
import pytest
from scipy.stats import binom

from barlens.models.stages.frel.significance import null_labellings, p_values
from tests.support.frel import fit_weights, noise, slow_noise


def test_each_rise_is_ranked_among_the_largest_of_every_run():
    found = p_values(np.array([5.0, 3, 2, 0]), [1.6, 2, 4])
    assert found.tolist() == [1 / 4, 2 / 4, 3 / 4, 1]


def test_a_series_is_rotated_in_even_turns():
    classes = np.array([0, 0, 1, 2, 2, 0, 1, 1])
    labellings = null_labellings(classes, 5, 3, np.random.default_rng(0))
    found = [labelling(np.arange(8)).tolist() for labelling in labellings]
    assert found == [np.roll(classes, -shift).tolist() for shift in (2, 4, 6)]


@pytest.mark.parametrize("gap", [0, 5])
def test_planted_features_are_significant_and_the_rest_are_not(numpy_compute, gap):
    rows = noise(300, 6)
    rows[:, 5] = 0
    classes = rows[:, 0] * rows[:, 1] + rows[:, 2] / 2 > 0
    fitted = fit_weights(rows, classes, numpy_compute, gap, permutations=20)
    assert (fitted.p_values < 0.05).tolist() == [True] * 3 + [False] * 3
    assert fitted.p_values[5] == 1


@pytest.mark.parametrize("classes", [np.arange(88) // 44, np.arange(88) % 2])
def test_a_table_arranged_by_class_still_shows_its_feature(numpy_compute, classes):
    rows = noise(88, 3) + np.outer(classes, [0, 3, 0])
    fitted = fit_weights(rows, classes, numpy_compute, gap=1, permutations=21)
    assert (fitted.p_values < 0.05).tolist() == [False, True, False]


def test_noise_beside_real_features_and_rare_classes_is_not_significant(numpy_compute):
    rng, false_alarms = np.random.default_rng(0), 0
    for _ in range(6):
        rows = rng.normal(size=(300, 6))
        buy = rows[:, 0] + rows[:, 1] + rng.normal(size=300) / 2 > 1
        fitted = fit_weights(rows, buy + 2 * (rows[:, 2] < -0.8), numpy_compute, permutations=20)
        assert (fitted.p_values[:3] < 0.05).all()
        false_alarms += (fitted.p_values[3:] < 0.05).any()
    assert false_alarms <= 1


def test_permutations_leave_the_weights_alone(compute):
    rows = noise(100, 3)
    plain, tested = (
        fit_weights(rows, rows[:, 0] > 0, compute, bootstraps=2, bootstrap_size=40, permutations=n)
        for n in (0, 20)
    )
    np.testing.assert_array_equal(plain.weights, tested.weights)
    assert plain.p_values.size == 0
    assert tested.p_values[0] == 1 / 21


def false_alarms(compute, window, gap, trials):
    series = (slow_noise(100, 4, window, seed) for seed in range(trials))
    fits = (
        fit_weights(data[:, 1:], data[:, 0] > np.median(data[:, 0]), compute, gap, permutations=20)
        for data in series
    )
    return sum(fitted.p_values.min() < 0.05 for fitted in fits)


def test_slow_noise_fools_a_shuffle_but_not_a_rotation(numpy_compute):
    trials = 20
    by_chance = binom.ppf(0.99, trials, 0.05)
    assert false_alarms(numpy_compute, window=15, gap=0, trials=trials) > by_chance
    assert false_alarms(numpy_compute, window=15, gap=1, trials=trials) <= by_chance
