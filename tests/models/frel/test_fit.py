import numpy as np
import pytest

from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.files import ReadOptions, read_table
from barlens.market.labels import FractalLabel, label_bars
from tests.support.frel import fit_weights, heaviest, noise, slow_noise

PLANTED = {
    "sum": lambda rows: rows[:, 2] + rows[:, 7] > 0,
    "interaction": lambda rows: rows[:, 2] * rows[:, 7] > 0,
}


@pytest.mark.parametrize("rule", PLANTED)
@pytest.mark.parametrize("seed", range(3))
def test_finds_planted_features_among_noise(compute, rule, seed):
    rows = noise(500, 20, seed)
    fitted = fit_weights(rows, PLANTED[rule](rows), compute)
    assert heaviest(fitted, 2) == {2, 7}
    assert fitted.weights[[2, 7]].sum() > 60


def test_a_stronger_feature_weighs_more(compute):
    rows = noise(600, 6)
    weights = fit_weights(rows, rows[:, :3] @ [4, 2, 1] > 0, compute).weights
    assert weights[0] > weights[1] > weights[2] > weights[3:].max()


def test_units_change_nothing(compute):
    rows = noise(200, 8)
    classes = PLANTED["sum"](rows)
    rescaled = fit_weights(rows * np.logspace(-9, 9, 8), classes, compute)
    np.testing.assert_allclose(rescaled.weights, fit_weights(rows, classes, compute).weights)


def test_doubling_every_row_changes_nothing(compute):
    rows = noise(200, 8)
    classes = PLANTED["interaction"](rows)
    doubled = fit_weights(rows.repeat(2, axis=0), classes.repeat(2), compute)
    np.testing.assert_allclose(doubled.weights, fit_weights(rows, classes, compute).weights)


def test_overlapping_rows_do_not_pass_for_skill(compute):
    series = slow_noise(600, 7, window=20)
    rows, classes = series[:, 1:], series[:, 0] > 0
    assert fit_weights(rows, classes, compute, gap=0).loss < 0.5
    assert fit_weights(rows, classes, compute, gap=20).loss > 0.6


def test_constant_columns_weigh_nothing_and_change_nothing(compute):
    rows = noise(200, 4)
    padded = np.insert(rows, [0, 2], 5.0, axis=1)
    fitted = fit_weights(padded, rows[:, 0] > 0, compute, regularization=0.01)
    plain = fit_weights(rows, rows[:, 0] > 0, compute, regularization=0.01)
    np.testing.assert_allclose(fitted.weights, np.insert(plain.weights, [0, 2], 0))


def test_flags_that_are_noise_do_not_keep_their_starting_weight(compute):
    rows = noise(400, 5)
    rows[:, 2:] = rows[:, 2:] > [0, 0, 2.5]
    fitted = fit_weights(rows, rows[:, 2], compute, bootstrap_size=100)
    assert fitted.weights[2] > 90


def test_one_feature_takes_all_the_weight(compute):
    rows = noise(4, 1)
    assert fit_weights(rows, [0, 1, 0, 1], compute).weights.tolist() == [100]


def test_regularization_evens_the_weights(compute):
    rows = noise(200, 8)
    fits = [fit_weights(rows, rows[:, 0] > 0, compute, regularization=r) for r in (0, 0.1, 1e6)]
    assert fits[0].weights[0] > fits[1].weights[0] > fits[2].weights[0] == pytest.approx(100 / 8)


def test_subsamples_pool_their_log_weights_and_give_the_spread(compute):
    rows = noise(1000, 8)
    classes = PLANTED["sum"](rows)
    rng = np.random.default_rng(5)
    drawn = [np.sort(rng.choice(1000, 150, replace=False)) for _ in range(3)]
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    alone = [fit_weights(rows[part], classes[part], compute, scale=False) for part in drawn]
    each = np.array([fitted.weights for fitted in alone])
    geometric = np.exp(np.log(each).mean(axis=0))

    pooled = fit_weights(rows, classes, compute, seed=5, bootstraps=3, bootstrap_size=150)

    np.testing.assert_allclose(pooled.weights, 100 * geometric / geometric.sum())
    np.testing.assert_allclose(pooled.spread, each.std(axis=0))
    assert not alone[0].spread.any()


def test_the_seed_decides_the_result_and_the_back_end_does_not(opencl, numpy_compute):
    rows = noise(900, 30)
    first, again, other = (
        fit_weights(rows, PLANTED["sum"](rows), on, seed=seed, bootstraps=3, bootstrap_size=200)
        for on, seed in [(opencl, 0), (numpy_compute, 0), (opencl, 1)]
    )
    np.testing.assert_array_equal(first.weights, again.weights)
    assert not np.array_equal(first.weights, other.weights)


def test_subsamples_that_miss_a_rare_class_are_passed_over(compute):
    rows = noise(400, 3)
    classes = rows[:, 1] > np.sort(rows[:, 1])[-5]
    fitted = fit_weights(rows, classes, compute, bootstraps=20, bootstrap_size=50)
    assert heaviest(fitted, 1) == {1}


@pytest.mark.parametrize(
    ("rows", "classes", "gap", "code"),
    [
        (noise(9, 2), [1] * 9, 0, "one_class"),
        (noise(3, 2), [0, 1, 0], 0, "too_few_rows"),
        (np.ones((8, 2)), [0, 1] * 4, 0, "constant_features"),
        (noise(20, 2), [0, 1] * 10, 21, "no_neighbours"),
        (noise(5, 2), range(5), 0, "no_neighbours"),
    ],
)
def test_data_with_nothing_to_learn_is_refused(compute, rows, classes, gap, code):
    with pytest.raises(InvalidInputError) as refusal:
        fit_weights(rows, classes, compute, gap)
    assert refusal.value.code == code


def test_progress_counts_the_subsamples(numpy_compute):
    rows, shares = noise(100, 2), []
    settings = {"bootstraps": 4, "bootstrap_size": 20, "progress": shares.append}
    fit_weights(rows, rows[:, 0] > 0, numpy_compute, **settings)
    assert shares == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("market", ["eurusd_h1", "xauusd_h1", "btcusdt_h1"])
def test_on_real_bars_the_known_half_of_a_fractal_weighs_most(opencl, market_data, market):
    body = (market_data / "bars" / f"{market}.csv.gz").read_bytes()
    bars = read_table(body, ReadOptions(), 1 << 30).table.take(slice(-20_000, None))
    recipe = Recipe()
    labels = label_bars(bars, FractalLabel(), recipe.atr)[recipe.bars_needed - 1 : -1]
    rows = bar_features(bars, recipe)[: len(labels)]
    fitted = fit_weights(rows, labels @ [1, 2], opencl, gap=21, bootstraps=3)
    names = {recipe.names[feature] for feature in heaviest(fitted, 3)}
    assert names == {"lower_low", "higher_high", "body_0"}
