"""k-means: Lloyd's objective, the summed squared distance from each row to its nearest centre."""

import math
from dataclasses import dataclass, replace

import numpy as np

from barlens.arrays import Float32, Indices
from barlens.compute.backend import Compute
from barlens.compute.distances import LARGEST_NORM, Points
from barlens.errors import InvalidInputError
from barlens.models.progress import Progress
from barlens.models.stages.kmeans.descent import Descent
from barlens.models.stages.kmeans.params import KMeansParams
from barlens.models.stages.kmeans.seeding import spread_seeds, too_few_rows

# Below this, the squares of the finest differences between float32 rows would underflow.
_SMALLEST_NORM = 2.0**-60
_SEEDING_SHARE = 0.25
_USUAL_STEPS = 6


@dataclass(frozen=True)
class Clustering:
    centers: Float32
    """(k, d). Each is the nearest to at least one row."""
    assignment: Indices
    """(n,): each row's nearest centre, the lower of a tie."""
    mean_squared_distance: float
    iterations: int


def fit_kmeans(
    rows: Float32,
    params: KMeansParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> Clustering:
    """`rows` (n, d) is C-contiguous and centred. It is read where it lies, and never changed."""
    clusters = params.cluster_count(len(rows))
    if len(rows) < clusters:
        raise too_few_rows(len(rows), clusters)
    points = Points(rows, clusters, compute)
    reach = points.norms.max()
    if not reach <= LARGEST_NORM:
        raise _overflow(rows)
    if reach < _SMALLEST_NORM and rows.any():
        return _fit_magnified(rows, params, rng, compute, progress)

    seeds = spread_seeds(points, clusters, rng, lambda done: progress(done * _SEEDING_SHARE))
    descent = Descent(points, *seeds, params.tol)
    is_worth_more = True
    while is_worth_more and descent.steps < params.max_iter:
        while clusters > 1 and descent.steps < params.max_iter - 1 and descent.nearby_step():
            progress(1 - (1 - _SEEDING_SHARE) * _USUAL_STEPS / (_USUAL_STEPS + descent.steps))
        is_worth_more = descent.exact_step(rng)
    progress(1.0)
    return Clustering(descent.centers, descent.assignment, descent.error / len(rows), descent.steps)


def _fit_magnified(
    rows: Float32,
    params: KMeansParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> Clustering:
    """Scaling by a power of two is exact."""
    exponent = math.frexp(max(rows.max(), -rows.min()))[1]
    found = fit_kmeans(np.ldexp(rows, -exponent), params, rng, compute, progress)
    return replace(
        found,
        centers=np.ldexp(found.centers, exponent),
        mean_squared_distance=math.ldexp(found.mean_squared_distance, 2 * exponent),
    )


def _overflow(rows: Float32) -> InvalidInputError:
    row, column = np.unravel_index(np.abs(rows).argmax(), rows.shape)
    return InvalidInputError(
        "overflow",
        f"Row {row} has the value {rows[row, column]:.3g} in column {column}, after centring: "
        'squared distances would overflow. Remove the row, or train with scale "standard".',
    )
