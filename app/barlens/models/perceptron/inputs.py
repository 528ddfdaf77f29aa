"""Learns how to standardise the network's inputs, and builds its training matrix."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from barlens.arrays import Float32, Float64, Rows, blocks
from barlens.models.perceptron.network import Inputs
from barlens.models.perceptron.params import PerceptronParams

_SAMPLE_ROWS = 4096
_TAIL_SHARE = 0.001
_MOST_COMPONENTS = {"both": 16, "softmax": 64}
# Standardising a component much weaker than the first would magnify float32 rounding.
_WEAKEST_COMPONENT = 0.01
_BLOCK_VALUES = 1 << 20


def fit_inputs(
    scaled: Rows, softmax: Rows, params: PerceptronParams, rng: np.random.Generator
) -> Inputs:
    rows = scaled.shape[0]
    sample = np.sort(rng.choice(rows, min(rows, _SAMPLE_ROWS), replace=False))
    features = scaled[sample] if params.inputs == "both" else np.empty((len(sample), 0))
    components = _principal_axes(softmax[sample], _MOST_COMPONENTS[params.inputs], rng)
    return Inputs(*_standardisation(features), *components)


def encode_all(inputs: Inputs, scaled: Rows, softmax: Rows) -> Float32:
    """(n, inputs.count), built without ever holding all the features or softmax rows."""
    matrix = np.empty((scaled.shape[0], inputs.count), dtype=np.float32)
    for rows in blocks(len(matrix), scaled.shape[1] + softmax.shape[1], _BLOCK_VALUES):
        matrix[rows] = inputs.encode(scaled[rows], softmax[rows])
    return matrix


def _standardisation(columns: Float64) -> tuple[Float64, Float64]:
    """Means and 1 ÷ deviations, with the tails pulled in so that an outlier flattens no column."""
    ordered = np.sort(columns, axis=0)
    tail = min(int(len(ordered) * _TAIL_SHARE) + 1, (len(ordered) - 1) // 2)
    low, high = ordered[tail], ordered[-1 - tail]
    trimmed = np.where(low < high, ordered.clip(low, high), ordered)
    deviations = trimmed.std(axis=0)
    varies = (ordered[0] < ordered[-1]) & (deviations > 0)
    return trimmed.mean(axis=0), np.divide(1, deviations, out=np.zeros(len(low)), where=varies)


def _principal_axes(
    softmax: Float64, most: int, rng: np.random.Generator
) -> tuple[Float64, Float64]:
    softmax = softmax.astype(np.float64)
    means = softmax.mean(axis=0)
    _, strengths, axes = randomized_svd(
        softmax - means, most, n_iter=2, random_state=int(rng.integers(1 << 32))
    )
    kept = strengths > strengths[0] * _WEAKEST_COMPONENT
    return means, np.ascontiguousarray(axes[kept].T * np.sqrt(len(softmax)) / strengths[kept])
