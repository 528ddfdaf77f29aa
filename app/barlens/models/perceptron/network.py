"""A trained perceptron, applied in plain NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from barlens.arrays import Float32, Float64, Indices, blocks, require_array
from barlens.models.perceptron.layers import (
    OUTCOMES,
    Layers,
    forward,
    outcome_shares,
    parameter_count,
    unpack,
)

INPUT_LIMIT = 5.0
"""Inputs are clipped at this many deviations, so that one wild bar cannot swing the answer."""

# Outcome number = buy + 2 × sell.
_OUTCOME_SIDES = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], dtype=np.float64)
_BLOCK_VALUES = 1 << 18


@dataclass(frozen=True)
class Inputs:
    """How features and softmax become the first layer's inputs."""

    feature_means: Float64
    """(width,), or empty when the network reads the softmax alone."""
    feature_gains: Float64
    """As `feature_means`: 1 ÷ deviation, or 0 for a constant feature."""
    softmax_means: Float64
    """(clusters,)"""
    softmax_axes: Float64
    """(clusters, components): from the centred softmax to its standardised leading components."""

    @property
    def count(self) -> int:
        return len(self.feature_means) + self.softmax_axes.shape[1]

    def encode(self, scaled: Float64, softmax: Float32 | Float64) -> Float64:
        """(n, count) from (n, width) and (n, clusters)."""
        features = (scaled[:, : len(self.feature_means)] - self.feature_means) * self.feature_gains
        components = (softmax - self.softmax_means) @ self.softmax_axes
        inputs = np.concatenate((features, components), axis=1)
        return inputs.clip(-INPUT_LIMIT, INPUT_LIMIT, out=inputs)


@dataclass(frozen=True)
class Network(Inputs):
    hidden: Indices
    """(3,): the units in each hidden layer."""
    parameters: Float32
    """Every layer's weights and biases, as `layers.unpack` reads them."""
    loss_curve: Float64
    """(epochs, 2): cross-entropy on the training rows, and on the held-back ones."""

    def predict(self, scaled: Float64, softmax: Float32) -> Float64:
        """(n, 2) probabilities of buy and sell, from (n, width) and (n, clusters)."""
        probabilities = np.empty((len(softmax), 2))
        for rows in blocks(len(softmax), self._widest, _BLOCK_VALUES):
            logits = forward(self._layers, self.encode(scaled[rows], softmax[rows]))[-1]
            probabilities[rows] = outcome_shares(logits) @ _OUTCOME_SIDES
        # Two rounded shares can add up to just over 1.
        return np.minimum(probabilities, 1.0, out=probabilities)

    def check(self, width: int, clusters: int) -> None:
        features = width if self.feature_means.size else 0
        require_array(self.feature_means, np.float64, features)
        require_array(self.feature_gains, np.float64, features)
        require_array(self.softmax_means, np.float64, clusters)
        require_array(self.softmax_axes, np.float64, clusters, self.softmax_axes.size // clusters)
        require_array(self.hidden, np.int64, 3)
        if self.hidden.min() < 1:
            raise ValueError("a hidden layer has no units")
        require_array(self.parameters, np.float32, parameter_count(self._sizes))
        require_array(self.loss_curve, np.float64, self.loss_curve.size // 2, 2)

    @cached_property
    def _sizes(self) -> tuple[int, ...]:
        return (self.count, *self.hidden.tolist(), OUTCOMES)

    @cached_property
    def _widest(self) -> int:
        return max(len(self.softmax_means), *self._sizes)

    @cached_property
    def _layers(self) -> Layers:
        # In float32, BLAS's order of summing would make a row's answer depend on its batch.
        return unpack(self.parameters.astype(np.float64), self._sizes)
