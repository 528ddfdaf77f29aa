"""Dense ReLU layers with a softmax over the outcomes: the arithmetic, forward and back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Indices

OUTCOMES = 4
"""Neither, buy, sell, both."""

Floats = NDArray[np.floating[Any]]
Layers = list[tuple[Floats, Floats]]
"""Each layer's weights (inputs, units) and biases (units,)."""


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def unpack(parameters: Floats, sizes: Sequence[int]) -> Layers:
    """Views into one flat array, which lets an optimiser update every layer in one step."""
    layers, start = [], 0
    for inputs, units in pairwise(sizes):
        layer = parameters[start : start + (inputs + 1) * units].reshape(inputs + 1, units)
        layers.append((layer[:-1], layer[-1]))
        start += layer.size
    return layers


def forward(layers: Layers, inputs: Floats) -> list[Floats]:
    """The inputs (n, d), each hidden layer's output, and last the logits (n, outcomes)."""
    signals = [inputs]
    for weights, biases in layers:
        output = signals[-1] @ weights
        output += biases
        if len(signals) < len(layers):
            np.maximum(output, 0, out=output)
        signals.append(output)
    return signals


def outcome_shares(logits: Floats) -> Floats:
    shares: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def cross_entropy(shares: Floats, outcomes: Indices) -> float:
    chosen = shares[np.arange(len(outcomes)), outcomes]
    return -float(np.log(np.maximum(chosen, np.finfo(shares.dtype).tiny)).mean())


def backpropagate(layers: Layers, inputs: Floats, outcomes: Indices, gradients: Layers) -> float:
    """Writes the gradient of the mean cross-entropy into `gradients`, and returns that loss."""
    *signals, logits = forward(layers, inputs)
    error = outcome_shares(logits)
    loss = cross_entropy(error, outcomes)
    error[np.arange(len(outcomes)), outcomes] -= 1
    error /= len(outcomes)
    for depth in reversed(range(len(layers))):
        np.matmul(signals[depth].T, error, out=gradients[depth][0])
        error.sum(axis=0, out=gradients[depth][1])
        if depth:
            error = error @ layers[depth][0].T
            error *= signals[depth] > 0
    return loss
