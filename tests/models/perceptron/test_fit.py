import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from barlens.compute.backend import Compute
from barlens.models.stages.perceptron.fit import fit_network
from barlens.models.stages.perceptron.inputs import fit_inputs
from barlens.models.stages.perceptron.stage import PerceptronParams
from barlens.models.statistics import spread_split

CENTERS = np.random.default_rng(99).normal(size=(30, 12))
NEW_ROWS = np.random.default_rng(98).normal(size=(3000, 12))


def cluster_softmax(rows):
    distances = np.square(rows[:, None] - CENTERS).sum(axis=2)
    return softmax(1 - distances / distances.max(axis=1, keepdims=True), axis=1).astype(np.float32)


def normal_rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 12))


def fit(rows, labels, seed=0, progress=lambda _: None, compute=None, **params):
    rng, params = np.random.default_rng(seed), PerceptronParams(**params)
    softmax, compute = cluster_softmax(rows), compute or Compute()
    network = fit_network(rows, softmax, labels, 0, params, rng, compute, progress)
    network.check(12, len(CENTERS))
    return network


def predict(network, rows=NEW_ROWS):
    return network.predict(rows, cluster_softmax(rows))


def accuracy(network, rule, rows=NEW_ROWS):
    """On the worse side."""
    return ((predict(network, rows) > 0.5) == rule(rows)).mean(axis=0).min()


def thresholds(rows):
    return np.column_stack([(rows[:, 0] > 0.3) & (rows[:, 1] < 0.5), rows[:, 2] > 0.5])


def interaction(rows):
    return np.column_stack([rows[:, 0] * rows[:, 1] > 0, rows[:, 0] * rows[:, 1] < 0])


@pytest.mark.parametrize("rule", [thresholds, interaction])
def test_it_learns_a_clean_rule(rule, compute):
    rows = normal_rows(1000)
    assert accuracy(fit(rows, rule(rows), compute=compute), rule) > 0.95


def test_it_learns_from_the_softmax_alone_and_then_ignores_the_features():
    rows = normal_rows(1000)
    network = fit(rows, thresholds(rows), inputs="softmax")
    assert accuracy(network, thresholds) > 0.85
    blind = network.predict(np.zeros_like(NEW_ROWS), cluster_softmax(NEW_ROWS))
    np.testing.assert_array_equal(blind, predict(network))


@pytest.mark.parametrize("count", [8000, 20_000], ids=["one copy", "two copies"])
def test_its_probabilities_are_near_the_true_ones(count, compute):
    rows = normal_rows(count)
    labels = np.random.default_rng(1).random((count, 2)) < expit(rows[:, :2] - 0.5)
    assert (
        np.abs(predict(fit(rows, labels, compute=compute)) - expit(NEW_ROWS[:, :2] - 0.5)).mean()
        < 0.035
    )


@pytest.mark.parametrize("count", [150, 1000])
def test_on_noise_it_stays_near_the_base_rates(count):
    strays = []
    for seed in range(10):
        labels = np.random.default_rng([1, seed]).random((count, 2)) < [0.3, 0.1]
        network = fit(normal_rows(count, seed), labels, seed)
        strays.append(np.abs(predict(network) - labels.mean(axis=0)).mean())
    assert np.mean(strays) < 0.01


def test_a_table_sorted_by_label_is_learned():
    rows = normal_rows(1000)
    rows = rows[np.lexsort(thresholds(rows).T)]
    assert accuracy(fit(rows, thresholds(rows)), thresholds) > 0.95


def test_a_side_that_never_holds_stays_near_zero():
    def buys_only(rows):
        return thresholds(rows) & [True, False]

    rows = normal_rows(600)
    network = fit(rows, buys_only(rows))
    assert accuracy(network, buys_only) > 0.95
    assert predict(network)[:, 1].max() < 0.005


def test_the_softmax_components_are_its_principal_ones_standardised():
    rows = normal_rows(2000)
    softmax = cluster_softmax(rows)
    inputs = fit_inputs(rows, softmax, PerceptronParams(), np.random.default_rng(0))
    components = inputs.encode(rows, softmax)[:, 12:]
    exact = PCA(10, whiten=True).fit_transform(softmax.astype(np.float64))
    assert np.abs((components[:, :10] * exact).mean(axis=0)) == pytest.approx(1, abs=0.01)


def test_an_outlier_does_not_hide_its_column():
    rows = normal_rows(1000)
    rows[7, 2] = 1e6
    mean, deviation = rows.mean(axis=0), rows.std(axis=0)
    network = fit((rows - mean) / deviation, thresholds(rows))
    calls = predict(network, (NEW_ROWS - mean) / deviation) > 0.5
    assert (calls == thresholds(NEW_ROWS)).mean(axis=0).min() > 0.95


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 12])
def test_a_handful_of_rows_give_the_base_rates(count, compute):
    labels = np.arange(2 * count).reshape(count, 2) % 3 == 0
    probabilities = predict(fit(normal_rows(count), labels, compute=compute))
    assert np.abs(probabilities - labels.mean(axis=0)).max() < 0.03


@pytest.mark.parametrize("inputs", ["both", "softmax"])
def test_identical_rows_give_the_base_rates(inputs):
    labels = np.random.default_rng(0).random((300, 2)) < 0.3
    probabilities = predict(fit(np.zeros((300, 12)), labels, inputs=inputs))
    assert np.abs(probabilities - labels.mean(axis=0)).max() < 0.03


def test_the_seed_alone_decides_the_network(compute):
    rows = normal_rows(5000)
    answers = []
    for seed, threads in [(0, 1), (0, 2), (1, 1)]:
        with threadpool_limits(threads):
            network = fit(
                rows, thresholds(rows), seed, compute=compute, hidden=(300, 300, 8), epochs=2
            )
        answers.append(predict(network))
    np.testing.assert_array_equal(answers[0], answers[1])
    assert not np.array_equal(answers[0], answers[2])


def test_it_stops_early_and_keeps_the_best_epoch():
    rows, shares = normal_rows(2000), []
    labels = np.random.default_rng(1).random((2000, 2)) < expit(3 * rows[:, :2]) * [1, 0]
    network = fit(rows, labels, progress=shares.append, epochs=500)
    training, validation = network.loss_curve.T
    _, held = spread_split(2000, 0.15, 0)
    assert validation.argmin() < len(validation) - 1 < 100
    assert training[-1] < training[0]
    served = log_loss(labels[held, 0], predict(network, rows[held])[:, 0])
    assert served == pytest.approx(validation.min(), rel=0.01)
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize(
    "params",
    [{"hidden": [8, 8]}, {"hidden": [8, 0, 8]}, {"hidden": [8, 10**6, 8]}, {"epochs": 10**6}],
)
def test_absurd_parameters_are_refused(params):
    with pytest.raises(ValidationError, match=next(iter(params))):
        PerceptronParams(**params)
