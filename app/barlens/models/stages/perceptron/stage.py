"""The `perceptron` kind: a trained network, applied in plain NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from barlens.arrays import Float32, Float64, Floats, blocks, require_array
from barlens.models.stages.fitting import Defaults, Kind, Params, Workload
from barlens.models.stages.kmeans.stage import MAX_CLUSTERS, Clusters, KMeansParams
from barlens.models.stages.pipeline import Flow, OnnxFlow, Stage, Widths
from barlens.tensors import Tensor

Units = Annotated[int, Field(ge=1, le=1024)]

OUTCOME_SIDES = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], dtype=np.float64)
"""Whether buy and sell hold in each outcome. An outcome's number is buy + 2 × sell."""

# Inputs are clipped at this many deviations, so that one wild bar cannot swing the answer.
_INPUT_LIMIT = 5.0
_BLOCK_VALUES = 1 << 17


class PerceptronParams(Params):
    clusters: int | None = Field(default=None, ge=2, le=MAX_CLUSTERS)
    """How many centres the softmax has. The default is that of `kmeans`."""
    hidden: tuple[Units, ...] = Field(default=(64, 32, 16), min_length=3, max_length=3)
    """The units in each hidden layer."""
    epochs: int = Field(default=60, ge=1, le=1000)
    """The most passes over the rows. Training stops sooner once held-back rows stop improving."""
    inputs: Literal["both", "softmax"] = "both"
    """The softmax beside all the features, or alone."""

    def require_fit(self, workload: Workload) -> None:
        KMeansParams(clusters=self.clusters).require_fit(workload)


@dataclass(frozen=True)
class Inputs:
    """How the features and the softmax become the first layer's inputs."""

    feature_means: Float64
    """(width,), or empty when the network reads the softmax alone."""
    feature_gains: Float64
    """Of the same shape: 1 ÷ deviation."""
    softmax_means: Floats
    """(clusters,)"""
    softmax_axes: Floats
    """(clusters, components): from the centred softmax to its standardised leading components."""

    @property
    def count(self) -> int:
        return len(self.feature_means) + len(self.softmax_axes.T)

    def encode(self, scaled: Float64, softmax: Floats) -> Float64:
        """(n, count) from (n, width) and (n, clusters)."""
        features = scaled[:, : len(self.feature_means)] - self.feature_means
        features *= self.feature_gains
        components = (softmax - self.softmax_means) @ self.softmax_axes
        inputs = np.concatenate((features, components), axis=1)
        return inputs.clip(-_INPUT_LIMIT, _INPUT_LIMIT, out=inputs)

    def onnx(self, scaled: Tensor, softmax: Tensor) -> Tensor:
        inputs = (softmax - self.softmax_means) @ self.softmax_axes
        if self.feature_means.size:
            inputs = ((scaled - self.feature_means) * self.feature_gains).join(inputs, axis=1)
        return inputs.clip(-_INPUT_LIMIT, _INPUT_LIMIT)

    def check(self, width: int, clusters: int) -> None:
        features = width if self.feature_means.size else 0
        require_array(self.feature_means, np.float64, features)
        require_array(self.feature_gains, np.float64, features)
        require_array(self.softmax_means, np.float64, clusters)
        require_array(self.softmax_axes, np.float64, clusters, self.softmax_axes.size // clusters)
        largest = max(np.abs(array).max(initial=0) for array in vars(self).values())
        if largest > np.sqrt(np.finfo(np.float64).max) / clusters:
            raise ValueError("an array of the network's inputs would overflow")


@dataclass(frozen=True)
class Layer:
    weights: Floats
    """(inputs, units)"""
    biases: Floats
    """(units,)"""

    def copy_as(self, dtype: type[np.floating[Any]]) -> Self:
        return type(self)(self.weights.astype(dtype), self.biases.astype(dtype))


def logits(layers: Sequence[Layer], inputs: Floats) -> Floats:
    """(n, outcomes) from (n, inputs), with a ReLU between each layer and the next."""
    signal = inputs
    for depth, layer in enumerate(layers):
        if depth:
            np.maximum(signal, 0, out=signal)
        signal = signal @ layer.weights
        signal += layer.biases
    return signal


@dataclass(frozen=True)
class Network:
    inputs: Inputs
    first: Layer
    second: Layer
    third: Layer
    output: Layer
    loss_curve: Float64
    """(epochs, 2): cross-entropy on the training rows, and on those held back for validation."""

    def predict(self, scaled: Float64, softmax: Float32) -> Float64:
        """(n, 2) probabilities of buy and sell, from (n, width) and (n, clusters)."""
        probabilities = np.empty((len(softmax), 2))
        for rows in blocks(len(softmax), self._widest, _BLOCK_VALUES):
            scores = logits(self._layers, self.inputs.encode(scaled[rows], softmax[rows]))
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            probabilities[rows] = odds @ OUTCOME_SIDES / odds.sum(axis=1, keepdims=True)
        return probabilities

    def onnx(self, scaled: Tensor, softmax: Tensor) -> Tensor:
        signal = self.inputs.onnx(scaled, softmax)
        for depth, layer in enumerate(self._layers):
            signal = (signal.apply("Relu") if depth else signal) @ layer.weights + layer.biases
        return signal.apply("Softmax") @ OUTCOME_SIDES

    def check(self, width: int, clusters: int) -> None:
        self.inputs.check(width, clusters)
        inputs = self.inputs.count
        for layer in (self.first, self.second, self.third, self.output):
            units = len(OUTCOME_SIDES) if layer is self.output else layer.biases.size
            require_array(layer.weights, np.float32, inputs, units)
            require_array(layer.biases, np.float32, units)
            inputs = units
        require_array(self.loss_curve, np.float64, self.loss_curve.size // 2, 2)

    @cached_property
    def _layers(self) -> list[Layer]:
        # In float32, BLAS's order of summing would make a row's answer depend on its batch.
        stored = (self.first, self.second, self.third, self.output)
        return [layer.copy_as(np.float64) for layer in stored]

    @cached_property
    def _widest(self) -> int:
        units = (layer.biases.size for layer in self._layers)
        return max(len(self.inputs.softmax_means), self.inputs.count, *units)


@dataclass(frozen=True)
class Perceptron(Stage):
    network: Network

    name = "network"
    reads = ("standardised", "softmax")
    gives = ("probabilities",)
    fitter = f"{__package__}.fit:fit_perceptron"
    effort = 40

    def apply(self, flow: Flow) -> None:
        flow.probabilities = self.network.predict(flow.standardised, flow.softmax)

    def onnx(self, flow: OnnxFlow) -> None:
        flow["probabilities"] = self.network.onnx(flow["standardised"], flow["softmax"])

    def check(self, widths: Widths) -> None:
        self.network.check(widths.features, widths.clusters)


KIND = Kind(
    PerceptronParams,
    (Clusters, Perceptron),
    on_bars=Defaults(top=16),
    on_moves=Defaults(top=16),
    in_article=Defaults(params={"inputs": "softmax", "hidden": [300, 300, 300]}),
)
