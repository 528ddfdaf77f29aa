"""Moves centres from where they do least to where a second centre would do most.

Lloyd's iterations cannot: they leave two centres in one blob, and one between two others.
"""

from collections.abc import Iterator

import numpy as np

from barlens.arrays import Float32, Float64, Indices
from barlens.compute.clusters import Partition, Rivals
from barlens.compute.dot_products import squared_norms

# Both sides of a move settle afterwards, so it does better than its estimate.
_OPTIMISM = 1.3


def relocate(
    partition: Partition, means: Float32, rivals: Rivals, neighbour: Indices, assignment: Indices
) -> float:
    """Dissolves cheap clusters, and splits wide ones under the freed numbers, in `assignment`.

    `neighbour` (k,) is each centre's nearest other. Returns the expected fall in the summed
    squared distance.
    """
    costs = _dissolving_costs(partition, means, rivals, neighbour)
    errors = np.bincount(partition.assignment, rivals.own_distance, len(means))
    # A split cannot gain more than the cluster's whole error.
    wide = np.argsort(-errors, kind="stable")[: len(means) // 2 + 1]
    wide = wide[errors[wide] * _OPTIMISM > costs.min()]
    leaves, gains = partition.splits(means, wide, _farthest_members(partition, rivals)[wide])
    gains_by_cluster = np.zeros(len(means))
    gains_by_cluster[wide] = gains * _OPTIMISM
    pairs = list(_pair_up(costs, gains_by_cluster, neighbour))
    if not pairs:
        return 0.0

    dissolved, split = np.array(pairs).T
    is_dissolved = np.zeros(len(means), np.bool_)
    is_dissolved[dissolved] = True
    homeless = np.flatnonzero(is_dissolved[assignment])
    own, rival = partition.assignment[homeless], rivals.cluster[homeless]
    refuge = np.where(is_dissolved[rival], neighbour[own], rival)
    assignment[homeless] = np.where(is_dissolved[own], refuge, own)
    for freed, cluster in pairs:
        members = partition.members(cluster)
        assignment[members[leaves[members]]] = freed
    return float((gains_by_cluster[split] - costs[dissolved]).sum())


def _dissolving_costs(
    partition: Partition, means: Float32, rivals: Rivals, neighbour: Indices
) -> Float64:
    """The cheaper of handing each row to its rival, and merging with the nearest cluster."""
    sizes = partition.sizes
    rises = np.maximum(rivals.distance - rivals.own_distance, 0)
    handing_over = np.bincount(partition.assignment, rises, len(means))
    weights = sizes * sizes[neighbour] / np.maximum(sizes + sizes[neighbour], 1)
    costs: Float64 = np.minimum(handing_over, weights * squared_norms(means - means[neighbour]))
    return costs


def _farthest_members(partition: Partition, rivals: Rivals) -> Indices:
    farthest = np.zeros(len(partition.sizes), np.float32)
    np.maximum.at(farthest, partition.assignment, rivals.own_distance)
    rows = np.flatnonzero(rivals.own_distance == farthest[partition.assignment])
    members = np.zeros(len(farthest), np.int64)
    members[partition.assignment[rows]] = rows
    return members


def _pair_up(costs: Float64, gains: Float64, neighbour: Indices) -> Iterator[tuple[int, int]]:
    """(cluster to dissolve, cluster to split), best first, for as long as they pay."""
    taken: set[int] = set()
    dissolved: set[int] = set()
    cheapest = iter(np.argsort(costs, kind="stable").tolist())
    for split in np.argsort(-gains, kind="stable").tolist():
        if split in taken:
            continue
        # A cost holds only while the cluster's neighbour stays.
        for freed in cheapest:
            heir = int(neighbour[freed])
            if freed not in taken and heir not in dissolved and split not in (freed, heir):
                break
        else:
            return
        if gains[split] <= costs[freed]:
            return
        taken |= {split, freed, heir}
        dissolved.add(freed)
        yield freed, split
