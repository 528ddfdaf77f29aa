"""Learns how to standardise the network's inputs, and builds its training matrix."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from barlens.arrays import Float64, Rows, blocks
from barlens.models.stages.perceptron.stage import Inputs, PerceptronParams

Encoded = NDArray[np.float16]
"""(n, inputs). Half precision is ample for clipped, standardised values, and halves the memory."""

_SAMPLE_VALUES = 1 << 22
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 256, 4096
_TAIL_SHARE = 0.001
# The softmax is a smooth function of the few features that were clustered, so a few principal
# components say what its hundreds of values do, for a fraction of the work.
_MOST_COMPONENTS = {"both": 16, "softmax": 64}
# Standardising a component much weaker than the first would magnify float32 rounding.
_WEAKEST_COMPONENT = 0.01
_BLOCK_VALUES = 1 << 20


def fit_inputs(
    scaled: Rows, softmax: Rows, params: PerceptronParams, rng: np.random.Generator
) -> Inputs:
    rows, affordable = scaled.shape[0], _SAMPLE_VALUES // (scaled.shape[1] + softmax.shape[1])
    size = min(rows, _MOST_SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, affordable))
    sample = np.sort(rng.choice(rows, size, replace=False))
    features = scaled[sample] if params.inputs == "both" else np.empty((size, 0))
    components = _principal_axes(softmax[sample], _MOST_COMPONENTS[params.inputs], rng)
    return Inputs(*_standardisation(features), *components)


def encode_all(inputs: Inputs, scaled: Rows, softmax: Rows) -> Encoded:
    """Never holds all the features or all the softmax rows."""
    encoded = np.empty((scaled.shape[0], inputs.count), dtype=np.float16)
    for rows in blocks(len(encoded), scaled.shape[1] + softmax.shape[1], _BLOCK_VALUES):
        encoded[rows] = inputs.encode(scaled[rows], softmax[rows])
    return encoded


def _standardisation(columns: Float64) -> tuple[Float64, Float64]:
    """Means and 1 ÷ deviations, with the tails pulled in so that an outlier flattens no column.

    A column that varies too rarely for that, such as a flag, keeps the scale that it came with.
    """
    ordered = np.sort(columns, axis=0)
    tail = min(int(len(ordered) * _TAIL_SHARE) + 1, (len(ordered) - 1) // 2)
    low, high = ordered[tail], ordered[-1 - tail]
    trimmed = ordered.clip(low, high)
    return trimmed.mean(axis=0), 1 / np.where(low < high, trimmed.std(axis=0), 1)


def _principal_axes(
    softmax: Float64, most: int, rng: np.random.Generator
) -> tuple[Float64, Float64]:
    means = softmax.mean(axis=0, dtype=np.float64)
    _, strengths, axes = randomized_svd(
        softmax - means, most, n_iter=2, random_state=int(rng.integers(1 << 32))
    )
    # The first always stays, even if it is all zero, so that the network has an input.
    kept = max(1, np.count_nonzero(strengths > strengths[0] * _WEAKEST_COMPONENT))
    deviations = strengths[:kept] / np.sqrt(len(softmax))
    return means, np.ascontiguousarray(axes[:kept].T / np.where(deviations > 0, deviations, 1))
