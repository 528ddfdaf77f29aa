"""Each feature's mean and deviation."""

import numpy as np

from barlens.arrays import blocks
from barlens.errors import InvalidInputError
from barlens.models.fitting.context import Fitting
from barlens.models.progress import Progress
from barlens.models.stages.scale import Scale


def fit_scale(fitting: Fitting, progress: Progress) -> Scale:
    rows, width = fitting.features.shape
    # Measured from a real row, one pass keeps its precision and a constant sums to exactly 0.
    first = fitting.features[:1][0]
    sums, squares = np.zeros(width), np.zeros(width)
    for block in blocks(rows, width):
        offsets = fitting.features[block] - first
        sums += offsets.sum(axis=0)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    deviation = np.sqrt(np.maximum(squares / rows - (sums / rows) ** 2, 0))
    if not deviation.any():
        raise InvalidInputError(
            "constant_features",
            f"Every feature is constant over the {rows} training rows, so nothing can be learned.",
        )
    return Scale(first + sums / rows, deviation, np.array([fitting.plan.scale == "standard"]))
