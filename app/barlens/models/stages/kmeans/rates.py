"""Fits how often each label holds in each cluster: the forecast of the `kmeans` kind."""

import numpy as np

from barlens.arrays import Float64, Indices, blocks
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.kmeans.stage import ClusterRates, Clusters
from barlens.models.statistics import shrunk_rates

_NEIGHBOURHOOD_SIZES = (4, 12, 36)


def fit_cluster_rates(fitting: Fitting, progress: Progress) -> ClusterRates:
    centers = fitting.pipeline.get(Clusters).centers
    near = _nearest_clusters(centers.astype(np.float64))
    sides = [
        shrunk_rates(fitting.assignment, side, len(centers), near) for side in fitting.labels.T
    ]
    left_out = np.column_stack([side.left_out for side in sides])
    fitting.validate = lambda: (np.arange(len(left_out)), left_out)
    return ClusterRates(np.column_stack([side.by_group for side in sides]))


def _nearest_clusters(centers: Float64) -> list[Indices]:
    """(clusters, n) for a few n: each cluster's n nearest others, whose rows it may borrow."""
    sizes = [size for size in _NEIGHBOURHOOD_SIZES if 4 * size <= len(centers)]
    if not sizes:
        return []
    nearest = np.empty((len(centers), sizes[-1] + 1), np.int64)
    half_norms = np.square(centers).sum(axis=1) / 2
    for block in blocks(len(centers), len(centers), 1 << 20):
        distances = half_norms - centers[block] @ centers.T
        nearest[block] = np.argpartition(distances, [0, *sizes])[:, : sizes[-1] + 1]
    return [nearest[:, 1 : size + 1] for size in sizes]
