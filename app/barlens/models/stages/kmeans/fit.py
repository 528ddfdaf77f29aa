"""k-means: Lloyd's objective, the summed squared distance from each row to its nearest centre."""

import math
from dataclasses import dataclass, replace

import numpy as np

from barlens.arrays import Float32, Float64, Indices, Rows, blocks, spread_sample
from barlens.compute.backend import Compute
from barlens.compute.distances import LARGEST_NORM, Points
from barlens.errors import InvalidInputError
from barlens.models.memo import digest
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.kmeans.descent import Descent
from barlens.models.stages.kmeans.seeding import spread_seeds, too_few_rows
from barlens.models.stages.kmeans.stage import Clusters, KMeansParams
from barlens.models.stages.pipeline import Pipeline

# Below this, the squares of the finest differences between float32 rows would underflow.
_SMALLEST_NORM = 2.0**-60
_SEEDING_SHARE = 0.25
_USUAL_STEPS = 6
_ORIGIN_SAMPLE = 255

# One row in this many is clustered first, if that leaves each cluster enough of them.
_SAMPLING = 8
_SAMPLE_ROWS_A_CLUSTER = 512
# The share of the error by which a sample may mislead.
_SAMPLE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Clustering:
    centers: Float32
    """(k, d). Each is the nearest to at least one row."""
    assignment: Indices
    """(n,): each row's nearest centre, the lower of a tie."""
    mean_squared_distance: float
    iterations: int


def fit_clusters(fitting: Fitting, progress: Progress) -> Clusters:
    selected = fitting.view("selected")
    # The median, since one outlier would drag a mean away from all the other rows.
    origin = np.median(selected[spread_sample(selected.shape[0], _ORIGIN_SAMPLE)], axis=0)
    rows = _centred(selected, origin)
    given = {k: v for k, v in fitting.params.items() if k in KMeansParams.model_fields}
    params = KMeansParams(**given)
    if params.clusters is None:
        default = params.cluster_count(len(rows))
        params = params.model_copy(update={"clusters": _distinct_rows(rows, default)})
    if fitting.start:
        clustering = _continued(fitting.start, fitting, rows, params)
    else:
        clustering = fitting.shared(
            lambda: (digest(rows), params),
            lambda: fit_kmeans(rows, params, fitting.rng, fitting.compute, progress),
        )
    fitting.assignment = clustering.assignment
    fitting.params["clusters"] = params.clusters
    fitting.facts["mean_squared_distance"] = clustering.mean_squared_distance
    fitting.facts["iterations"] = clustering.iterations
    sizes = np.bincount(clustering.assignment, minlength=len(clustering.centers))
    return Clusters(origin, clustering.centers.astype(np.float32), sizes)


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
    points = _checked_points(rows, clusters, compute)
    if points.norms.max() < _SMALLEST_NORM and rows.any():
        return _fit_magnified(rows, params, rng, compute, progress)

    if start := _from_sample(points, params, rng, compute, lambda done: progress(0)):
        descent, is_worth_more = start
    else:
        seeds = spread_seeds(points, clusters, rng, lambda done: progress(done * _SEEDING_SHARE))
        descent, is_worth_more = Descent(points, *seeds, params.tol), True
    while is_worth_more and descent.steps < params.max_iter:
        while clusters > 1 and descent.steps < params.max_iter - 1 and descent.nearby_step():
            progress(1 - (1 - _SEEDING_SHARE) * _USUAL_STEPS / (_USUAL_STEPS + descent.steps))
        is_worth_more = descent.exact_step(rng)
    progress(1.0)
    return Clustering(descent.centers, descent.assignment, descent.error / len(rows), descent.steps)


def _from_sample(
    points: Points,
    params: KMeansParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> tuple[Descent, bool] | None:
    """One exact step on from a sample's clustering, and whether more steps are worth taking.

    None if the rows are too few to sample, or the sample has missed some that need a centre.
    """
    size, clusters = points.count // _SAMPLING, params.cluster_count(points.count)
    if size < _SAMPLE_ROWS_A_CLUSTER * clusters:
        return None
    # A row from each run of them, since a fixed step could pick the same hour of every day.
    numbers = np.arange(size) * _SAMPLING + rng.integers(_SAMPLING, size=size)
    if _distinct_rows(sample := points.rows[numbers], clusters) < clusters:
        return None
    rough = fit_kmeans(sample, params, rng, compute, progress)
    assignment, distance = points.nearest(rough.centers)
    error = float(distance.sum(dtype=np.float64))
    if distance[distance > distance[numbers].max()].sum() > _SAMPLE_TOLERANCE * error:
        return None
    expected = rough.mean_squared_distance * points.count
    was_typical = math.isclose(error, expected, rel_tol=_SAMPLE_TOLERANCE)
    descent = Descent(points, rough.centers, assignment, params.tol, error)
    return descent, descent.exact_step(rng) or not was_typical


def _continued(
    start: Pipeline, fitting: Fitting, rows: Float32, params: KMeansParams
) -> Clustering:
    """From where `start` puts each row. Only Lloyd's steps follow, since relocating renumbers."""
    features, clusters = fitting.features, params.cluster_count(len(rows))
    flows = (
        start.produce(("cluster",), features[b], fitting.compute) for b in start.batches(features)
    )
    assignment = np.concatenate([flow.cluster for flow in flows])
    points = _checked_points(rows, clusters, fitting.compute)
    descent = Descent(
        points, np.zeros((clusters, rows.shape[1]), np.float32), assignment, params.tol
    )
    while descent.exact_step(fitting.rng) and descent.steps < params.max_iter:
        pass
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


def _checked_points(rows: Float32, clusters: int, compute: Compute) -> Points:
    points = Points(rows, clusters, compute)
    if points.norms.max() <= LARGEST_NORM:
        return points
    row, column = np.unravel_index(np.abs(rows).argmax(), rows.shape)
    raise InvalidInputError(
        "overflow",
        f"Row {row} has the value {rows[row, column]:.3g} in column {column}, after centring: "
        'squared distances would overflow. Remove the row, or train with scale "standard".',
    )


def _centred(selected: Rows, origin: Float64) -> Float32:
    rows = np.empty(selected.shape, np.float32)
    try:
        with np.errstate(over="raise"):
            for block in blocks(*rows.shape):
                np.subtract(selected[block], origin, out=rows[block])
    except FloatingPointError:
        raise InvalidInputError(
            "value_too_large",
            'A feature is too large to cluster unscaled. Use "scale": "standard".',
        ) from None
    return rows


def _distinct_rows(rows: Float32, most: int) -> int:
    """How many different rows there are, counting no further than `most`."""
    seen: set[bytes] = set()
    for row in rows:
        # Adding 0 makes -0.0 and 0.0 one value.
        seen.add((row + 0).tobytes())
        if len(seen) == most:
            break
    return len(seen)
