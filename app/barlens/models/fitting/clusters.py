"""k-means on the selected features, and each cluster's label rates."""

import numpy as np

from barlens.arrays import Flags, Float32, Float64, Indices, Rows, blocks, spread_sample
from barlens.errors import InvalidInputError
from barlens.models.fitting.context import Fitting
from barlens.models.progress import Progress
from barlens.models.stages.clusters import ClusterRates, Clusters
from barlens.models.stages.kmeans.fit import fit_kmeans
from barlens.models.stages.kmeans.params import KMeansParams

_ORIGIN_SAMPLE = 255
_FOLDS = 20
_PRIOR_ROWS = 0.5 * 2.0 ** np.arange(18)


def fit_clusters(fitting: Fitting, progress: Progress) -> Clusters:
    selected = fitting.view(lambda flow: flow.selected)
    # The median, since one outlier would drag a mean away from all the other rows.
    origin = np.median(selected[spread_sample(selected.shape[0], _ORIGIN_SAMPLE)], axis=0)
    rows = _centred(selected, origin)
    given = {k: v for k, v in fitting.plan.params.items() if k in KMeansParams.model_fields}
    params = KMeansParams(**given)
    if params.clusters is None:
        default = params.cluster_count(len(rows))
        params = params.model_copy(update={"clusters": _distinct_rows(rows, default)})
    clustering = fit_kmeans(rows, params, fitting.rng, fitting.compute, progress)
    fitting.assignment = clustering.assignment
    fitting.resolve(clusters=params.clusters)
    fitting.facts["mean_squared_distance"] = clustering.mean_squared_distance
    fitting.facts["iterations"] = clustering.iterations
    sizes = np.bincount(clustering.assignment, minlength=len(clustering.centers))
    return Clusters(origin, clustering.centers.astype(np.float32), sizes)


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


def fit_cluster_rates(fitting: Fitting, progress: Progress) -> ClusterRates:
    clusters = len(fitting.pipeline.get(Clusters).sizes)
    sides = [_shrunk_rates(fitting.assignment, side, clusters) for side in fitting.labels.T]
    return ClusterRates(np.column_stack(sides))


def _shrunk_rates(assignment: Indices, labels: Flags, clusters: int) -> Float64:
    """Each cluster gets some extra rows at the base rate: as many as best forecast left-out rows.

    Rows are left out in runs. Neighbours share a cluster and often a label, so leaving out one
    at a time would take noise for signal.
    """
    cells = np.arange(len(labels)) * _FOLDS // len(labels) * clusters + assignment
    rows = np.bincount(cells, minlength=_FOLDS * clusters).reshape(_FOLDS, clusters)
    hits = np.bincount(cells, labels, _FOLDS * clusters).reshape(_FOLDS, clusters)

    def shrink(hits: Float64, rows: Float64, prior_rows: float) -> Float64:
        return (hits + prior_rows * float(labels.mean())) / (rows + prior_rows)

    def left_out_error(prior_rows: float) -> float:
        rates = shrink(hits.sum(axis=0) - hits, rows.sum(axis=0) - rows, prior_rows)
        return float((rows * rates**2 - 2 * hits * rates).sum())

    return shrink(hits.sum(axis=0), rows.sum(axis=0), min(_PRIOR_ROWS, key=left_out_error))
