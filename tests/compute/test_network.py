from itertools import pairwise

import numpy as np
import pytest
from scipy.special import log_softmax

from barlens.compute import network
from barlens.compute.backend import Compute
from barlens.compute.network import CODE_STEP, ROUND_STEPS, Lesson, start_training, to_codes

# Widths on both sides of a vector, a tile and the padding.
SHAPES = [(1, 1, 1, 1, 2), (5, 7, 3, 9, 4), (19, 33, 16, 17, 4), (56, 64, 32, 16, 4), (9, 50, 16)]


def problem(sizes, rows, seed=0):
    rng = np.random.default_rng([seed, *sizes])
    layers = [rng.normal(0, (1 + a) ** -0.5, (1 + a, b)).astype("f4") for a, b in pairwise(sizes)]
    codes = rng.normal(0, 1 / CODE_STEP, (rows, sizes[0])).astype(np.int16)
    return layers, codes, rng.integers(sizes[-1], size=rows)


def mean_loss(layers, codes, outcomes):
    signals = codes * CODE_STEP
    for depth, layer in enumerate(layers):
        signals = (signals.clip(min=0) if depth else signals) @ layer[1:] + layer[0]
    return -log_softmax(signals, axis=1)[np.arange(len(codes)), outcomes].mean()


def finite_differences(layers, codes, outcomes, step=1e-7):
    layers = [layer.astype(np.float64) for layer in layers]
    slopes = [np.empty_like(layer) for layer in layers]
    here = mean_loss(layers, codes, outcomes)
    for layer, slope in zip(layers, slopes, strict=True):
        for place, value in np.ndenumerate(layer.copy()):
            layer[place] = value + step
            slope[place] = (mean_loss(layers, codes, outcomes) - here) / step
            layer[place] = value
    return slopes


def flat(layers):
    return np.concatenate([layer.ravel() for layer in layers])


@pytest.mark.parametrize("sizes", [SHAPES[0], SHAPES[1], (17, 18, 5, 4)])
@pytest.mark.parametrize("batch", [1, 21])
def test_a_step_follows_the_gradient_of_the_loss(every_compute, sizes, batch, monkeypatch):
    # Adam's first step is then minus the gradient, which it would otherwise reduce to its sign.
    monkeypatch.setattr(network, "_EPSILON", 1e7)
    layers, codes, outcomes = problem(sizes, batch)
    trainer = start_training(layers, Lesson(codes, outcomes, batch, 1, 1e7, 0), every_compute)
    loss = trainer.learn(np.arange(batch))
    assert loss == pytest.approx(mean_loss(layers, codes, outcomes), rel=1e-5)
    moves = flat(layers) - flat(trainer.averaged_layers())
    np.testing.assert_allclose(moves, flat(finite_differences(layers, codes, outcomes)), atol=1e-5)


def test_rounds_follow_the_textbook(every_compute):
    layers, codes, outcomes = problem((3, 4, 3), 60)
    order = np.random.default_rng(1).integers(60, size=(ROUND_STEPS + 3, 2, 10))
    trainer = start_training(layers, Lesson(codes, outcomes, 10, 2, 0.01, 0.002), every_compute)
    trainer.learn(order.ravel())

    values, moments, ends = np.tile(flat(layers), (2, 1)).astype(float), np.zeros((2, 2, 31)), []
    for step, batches in enumerate(order, start=1):
        for own, (mean, square), rows in zip(values, moments, batches, strict=True):
            shaped = own[:16].reshape(4, 4), own[16:].reshape(5, 3)
            gradient = flat(finite_differences(shaped, codes[rows], outcomes[rows]))
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            own -= 0.01 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        if step in (ROUND_STEPS, len(order)):
            values[:] = values.mean(axis=0)
            pull = 0.002 * (step - ROUND_STEPS * len(ends))
            values[:, 4:16] = np.sign(values[:, 4:16]) * (np.abs(values[:, 4:16]) - pull).clip(0)
            ends.append(values[0].copy())
    expected = (ends[0] + 6 * ends[1]) / 7
    np.testing.assert_allclose(flat(trainer.averaged_layers()), expected, atol=1e-4)


def trained(sizes, batch, copies, compute):
    layers, codes, outcomes = problem(sizes, 500)
    trainer = start_training(layers, Lesson(codes, outcomes, batch, copies, 1e-3, 1e-4), compute)
    orders = np.random.default_rng(2).integers(500, size=(2, 18 * batch * copies))
    return [trainer.learn(order) for order in orders], flat(trainer.averaged_layers())


@pytest.mark.parametrize("sizes", SHAPES)
@pytest.mark.parametrize(("batch", "copies"), [(16, 1), (37, 2)])
def test_every_device_agrees_with_numpy_and_with_itself(every_compute, sizes, batch, copies):
    losses, values = trained(sizes, batch, copies, every_compute)
    expected_losses, expected = trained(sizes, batch, copies, Compute())
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    np.testing.assert_allclose(values, expected, atol=2e-4)
    np.testing.assert_array_equal(trained(sizes, batch, copies, every_compute)[1], values)


def test_the_length_of_a_launch_changes_nothing(opencl, monkeypatch):
    whole = trained(SHAPES[1], 16, 2, opencl)
    monkeypatch.setattr(network, "MOST_ITEM_WORK", 1)
    np.testing.assert_array_equal(trained(SHAPES[1], 16, 2, opencl)[1], whole[1])


def test_codes_are_the_nearest_multiples():
    values = np.random.default_rng(0).uniform(-7.9, 7.9, (50, 3))
    codes = np.empty(values.shape, np.int16)
    to_codes(values.copy(), codes)
    assert np.abs(codes * CODE_STEP - values).max() <= CODE_STEP / 2
