"""Fits FREL on subsamples, and averages them."""

import numpy as np

from barlens.arrays import Indices, Rows
from barlens.compute.backend import Compute
from barlens.compute.neighbours import Points
from barlens.models.frel.objective import Objective
from barlens.models.frel.params import FrelParams
from barlens.models.frel.weights import TOTAL_WEIGHT, FeatureWeights
from barlens.models.progress import Progress


def fit_frel(
    rows: Rows,
    classes: Indices,
    positions: Indices,
    gap: int,
    params: FrelParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> FeatureWeights:
    params = params.resolved(rows.shape[0])
    assert params.bootstraps and params.bootstrap_size
    losses, logs, varies = [], [], np.zeros(rows.shape[1], bool)
    for done in range(params.bootstraps):
        chosen = np.sort(rng.choice(rows.shape[0], params.bootstrap_size, replace=False))
        points = Points(rows[chosen], classes[chosen], positions[chosen], gap)
        varies |= np.ptp(points.rows, axis=0) > 0
        loss, log_weights = Objective(points, params.regularization, compute).minimise()
        losses.append(loss)
        logs.append(log_weights)
        progress((done + 1) / params.bootstraps)
    weights = np.exp(np.mean(logs, axis=0)) * varies
    each = np.exp(logs) * varies
    spread = (TOTAL_WEIGHT * each / each.sum(axis=1, keepdims=True)).std(axis=0)
    return FeatureWeights(
        TOTAL_WEIGHT * (weights / weights.sum()), spread, np.empty(0), np.array([np.mean(losses)])
    )
