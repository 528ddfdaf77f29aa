from dataclasses import replace

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from barlens.models.stages.perceptron.stage import Inputs, Layer, Network

WIDTH, CLUSTERS = 7, 93


@pytest.fixture(scope="module")
def case():
    """Rows, and a network that holds the weights of a scikit-learn classifier of them."""
    rng = np.random.default_rng(0)
    scaled = rng.standard_t(2, (4000, WIDTH))
    softmax = rng.dirichlet(np.ones(CLUSTERS), 4000).astype(np.float32)
    inputs = Inputs(
        rng.normal(size=WIDTH),
        rng.random(WIDTH),
        np.full(CLUSTERS, 1 / CLUSTERS),
        rng.normal(0, 10, (CLUSTERS, 3)),
    )
    features = (scaled - inputs.feature_means) * inputs.feature_gains
    encoded = np.hstack([features, (softmax - inputs.softmax_means) @ inputs.softmax_axes])
    encoded = encoded.clip(-5, 5).astype(np.float32)
    outcomes = (scaled[:, 0] > 0) + 2 * (scaled[:, 1] > 0)
    classifier = MLPClassifier((9, 8, 5), learning_rate_init=0.03, random_state=0)
    classifier.partial_fit(encoded, outcomes, classes=range(4))
    layers = map(Layer, classifier.coefs_, classifier.intercepts_)
    network = Network(inputs, *layers, loss_curve=np.ones((3, 2)))
    return network, scaled, softmax, classifier.predict_proba(encoded)


def test_it_answers_as_scikit_learn_does(case):
    network, scaled, softmax, shares = case
    network.check(WIDTH, CLUSTERS)
    _, buy, sell, both = shares.T
    expected = np.column_stack([buy + both, sell + both])
    np.testing.assert_allclose(network.predict(scaled, softmax), expected, atol=1e-5)


def test_a_row_alone_gets_the_answer_it_gets_in_a_batch(case):
    network, scaled, softmax, _ = case
    alone = [network.predict(scaled[[row]], softmax[[row]])[0] for row in range(0, 4000, 97)]
    np.testing.assert_allclose(alone, network.predict(scaled, softmax)[::97], atol=1e-12)


def test_huge_weights_and_features_still_give_probabilities(case):
    network, scaled, softmax, _ = case
    huge = replace(network, second=Layer(network.second.weights * 1e30, network.second.biases))
    probabilities = huge.predict(scaled * 1e100, softmax)
    assert ((probabilities >= 0) & (probabilities <= 1)).all()


def ones(*shape):
    return np.ones(shape, dtype=np.float32)


@pytest.mark.parametrize(
    "damage",
    [
        {"first": Layer(ones(11, 9), ones(9))},
        {"second": Layer(ones(9, 8), ones(8, 1))},
        {"second": Layer(ones(9, 8) * np.nan, ones(8))},
        {"third": Layer(np.ones((8, 5)), ones(5))},
        {"output": Layer(ones(5, 3), ones(3))},
        {"loss_curve": np.ones(4)},
    ],
)
def test_check_refuses_damaged_layers(case, damage):
    with pytest.raises(ValueError, match="array"):
        replace(case[0], **damage).check(WIDTH, CLUSTERS)


@pytest.mark.parametrize(
    "damage",
    [
        {"feature_gains": np.empty(0)},
        {"softmax_means": np.ones(CLUSTERS + 1)},
        {"softmax_axes": np.ones(CLUSTERS)},
        {"softmax_axes": np.full((CLUSTERS, 3), 1e308)},
    ],
)
def test_check_refuses_damaged_inputs(case, damage):
    with pytest.raises(ValueError, match="array"):
        replace(case[0].inputs, **damage).check(WIDTH, CLUSTERS)
