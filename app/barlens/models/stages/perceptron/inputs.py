"""Learns how to standardise the network's inputs, and builds its training matrix."""

from dataclasses import replace

import numpy as np

from barlens.arrays import Float64, Rows, blocks
from barlens.compute.network import Codes, to_codes
from barlens.models.stages.perceptron.stage import Inputs, PerceptronParams

_SAMPLE_VALUES = 1 << 22
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 256, 4096
_TAIL_SHARE = 0.001
# The softmax is a smooth function of the few features that were clustered, so a few principal
# components say what its hundreds of values do, for a fraction of the work.
_MOST_COMPONENTS = {"both": 16, "softmax": 64}
# Standardising a component much weaker than the first would magnify float32 rounding.
_WEAKEST_COMPONENT = 0.01
_SPARE_DIRECTIONS = 10
_ITERATIONS = 2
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


def encode_all(inputs: Inputs, scaled: Rows, softmax: Rows) -> Codes:
    """Never holds all the features or all the softmax rows."""
    # The softmax is float32, and the codes are coarser than its rounding.
    means, axes = inputs.softmax_means.astype(np.float32), inputs.softmax_axes.astype(np.float32)
    quick = replace(inputs, softmax_means=means, softmax_axes=axes)
    codes = np.empty((scaled.shape[0], inputs.count), np.int16)
    for rows in blocks(len(codes), scaled.shape[1] + softmax.shape[1], _BLOCK_VALUES):
        to_codes(quick.encode(scaled[rows], softmax[rows]), codes[rows])
    return codes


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
    """By subspace iteration from random directions (Halko, Martinsson and Tropp, 2011)."""
    means = softmax.mean(axis=0, dtype=np.float64)
    centred = softmax - means.astype(softmax.dtype)
    basis = rng.standard_normal((len(means), min(most + _SPARE_DIRECTIONS, len(means))))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis.astype(centred.dtype))).Q
    within = (centred @ basis).astype(np.float64)
    variances, turns = np.linalg.eigh(within.T @ within / len(softmax))
    deviations, axes = np.sqrt(variances[::-1][:most].clip(min=0)), basis @ turns[:, ::-1]
    # The first always stays, even if it is all zero, so that the network has an input.
    kept = deviations[: max(1, np.count_nonzero(deviations > deviations[0] * _WEAKEST_COMPONENT))]
    return means, axes[:, : len(kept)] / np.where(kept > 0, kept, 1)
