"""k-means++ (Arthur and Vassilvitskii, 2007), many seeds to a pass over the rows."""

import numpy as np

from barlens.arrays import Float32, Floats, Indices
from barlens.compute.distances import Points
from barlens.errors import InvalidInputError
from barlens.models.stages.fitting import Progress

# A pass with fewer centres than this is no quicker.
_BATCH_STEP = 32
_MOST_IN_BATCH = 256
_PROPOSALS_A_SEED = 2


def spread_seeds(
    points: Points, clusters: int, rng: np.random.Generator, progress: Progress
) -> tuple[Float32, Indices]:
    """Distinct rows as seeds (clusters, d), and each row's nearest seed (n,)."""
    # The rows are centred, so the origin stands in for a first seed, which saves a pass.
    from_origin = points.norms if points.norms.any() else np.ones(points.count)
    seeds = draw_seeds(points, from_origin, 0, clusters, rng, _BATCH_STEP)
    assignment, distance = points.nearest(points.rows[seeds])
    while len(seeds) < clusters:
        size = min(_MOST_IN_BATCH, max(1, len(seeds) // _BATCH_STEP) * _BATCH_STEP)
        batch = draw_seeds(points, distance, len(seeds), clusters, rng, size)
        nearest, new_distance = points.nearest(points.rows[batch])
        closer = np.flatnonzero(new_distance < distance)
        assignment[closer] = nearest[closer] + len(seeds)
        distance = np.minimum(distance, new_distance)
        seeds += batch
        progress(len(seeds) / clusters)
    return points.rows[seeds], assignment


def draw_seeds(
    points: Points,
    distance: Floats,
    found: int,
    clusters: int,
    rng: np.random.Generator,
    most: int = _MOST_IN_BATCH,
) -> list[int]:
    """Rows to add to `found` centres, each drawn as if `distance` knew of those before it.

    That is rejection sampling: a proposal stands in proportion to how much of its distance the
    batch so far has left. At least one row is returned.
    """
    cumulative = distance.cumsum(dtype=np.float64)
    if cumulative[-1] == 0:
        raise too_few_rows(found, clusters)
    most = min(most, clusters - found)
    draws = rng.random(max(_BATCH_STEP, most * _PROPOSALS_A_SEED)) * cumulative[-1]
    proposals = np.searchsorted(cumulative, draws, side="right")
    apart = points.between(points.rows[proposals], points.rows[proposals])
    needed = distance[proposals] * rng.random(len(proposals))
    standing = np.ones(len(proposals), np.bool_)
    batch: list[int] = []
    while len(batch) < most and standing[first := standing.argmax()]:
        batch.append(int(proposals[first]))
        standing &= apart[first] > needed
        standing[first] = False
    return batch


def too_few_rows(distinct: int, clusters: int) -> InvalidInputError:
    return InvalidInputError(
        "too_few_rows",
        f"params.clusters is {clusters}, but there are at most {distinct} distinct rows to fit "
        "on. Lower params.clusters, or send more data.",
    )
