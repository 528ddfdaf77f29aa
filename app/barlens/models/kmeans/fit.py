"""Lloyd's k-means."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Float32, Indices
from barlens.compute.backend import Compute
from barlens.models.kmeans.params import KMeansParams
from barlens.models.progress import Progress


@dataclass(frozen=True)
class Clustering:
    centers: Float32
    assignment: Indices
    mean_squared_distance: float
    iterations: int


def fit_kmeans(
    rows: Float32,
    params: KMeansParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> Clustering:
    from scipy.sparse import csr_array

    clusters = params.resolved(len(rows)).clusters or 2
    centers = rows[rng.choice(len(rows), clusters, replace=False)]
    for iteration in range(10):
        assignment = ((centers**2).sum(1) - 2 * rows @ centers.T).argmin(1)
        if iteration < 9:
            members = csr_array(
                (np.ones(len(rows), np.float32), (assignment, range(len(rows)))),
                (clusters, len(rows)),
            )
            sizes = members.sum(1)[:, None]
            centers = np.where(sizes > 0, members @ rows / np.maximum(sizes, 1), centers)
        progress(iteration / 9)
    error = float(((rows - centers[assignment]) ** 2).sum(1).mean())
    return Clustering(centers, assignment, error, 9)
