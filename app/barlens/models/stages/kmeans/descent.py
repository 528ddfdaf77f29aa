"""Improves a clustering: cheap iterations among nearby centres, and exact passes over all."""

from collections.abc import Iterator

import numpy as np

from barlens.arrays import Float32, Float64, Floats, Indices, Int32, blocks
from barlens.compute.clusters import LISTED, Partition, Rivals
from barlens.compute.distances import Points, squared_norms
from barlens.models.stages.kmeans.seeding import draw_seeds

# A mean drifts one way for many iterations, so its centre runs ahead by this much of its last
# move. The move of a small cluster's mean is mostly noise: at _NOISY_SIZE it counts for half.
_MOMENTUM = 0.9
_NOISY_SIZE = 10
# Iterations from a relocation until its effect on the error can be judged.
_SETTLING_STEPS = 2
# An exact pass costs about as much as this many cheap iterations, and has to gain as much.
_STEPS_IN_EXACT_PASS = 6

_BLOCK_VALUES = 1 << 22
# From this step on, half of a list takes turns among this many times as many centres. In many
# dimensions, rows would otherwise stay unaware of a better centre just outside the list.
_FIRST_ROTATING_STEP = 4
_TURNS = 3

# Both sides of a move settle afterwards, so it does better than its estimate.
_SPLIT_ALLOWANCE = 1.3


class Descent:
    """`error` is the summed squared distance. Each step says whether another is worth taking."""

    def __init__(
        self,
        points: Points,
        centers: Float32,
        assignment: Indices,
        tol: float,
        error: float = np.inf,
    ) -> None:
        self.centers = centers
        self.assignment = assignment
        self.error = error
        self.steps = 0
        self._points = points
        self._tol = tol
        # Momentum and Hartigan's rule can oscillate, so they end once the error has risen.
        self._accelerates = True
        # What the last step began with, unless centres have jumped since.
        self._last: tuple[Partition, Float32] | None = None
        self._settled_at = 0
        self._relocation_due = 1
        self._error_before_relocation = np.inf

    def nearby_step(self) -> bool:
        """Moves the centres, then each row to the best of the centres near its own."""
        partition = Partition(self._points, self.assignment, len(self.centers))
        means = self._move_centers(partition)
        lists = neighbour_lists(self._points, self.centers, self.steps)
        rivals = partition.rivals(self.centers, lists)
        self.assignment = _reassign(partition, rivals, self._accelerates)

        # About the means, the error would be less by what running ahead adds.
        excess = (squared_norms(self.centers - means) * partition.sizes).sum()
        gain = self._record(max(0.0, float(rivals.own_distance.sum(dtype=np.float64) - excess)))
        self._last = partition, means
        if self.steps == self._relocation_due:
            self._relocate(partition, means, rivals, lists[:, 1].astype(np.int64))
        is_settling = self.steps < self._settled_at
        self._accelerates &= is_settling or gain > 0
        self.steps += 1
        return is_settling or gain > self._tol * self.error

    def exact_step(self, rng: np.random.Generator) -> bool:
        """One of Lloyd's iterations. It leaves every row at its nearest centre, and none empty."""
        clusters = len(self.centers)
        before = self.assignment
        self.centers = Partition(self._points, before, clusters).means(self.centers)
        while True:
            self.assignment, distance = self._points.nearest(self.centers)
            empty = np.flatnonzero(np.bincount(self.assignment, minlength=clusters) == 0)
            if not len(empty):
                break
            seeds = draw_seeds(self._points, distance, clusters - len(empty), clusters, rng)
            self.centers[empty[: len(seeds)]] = self._points.rows[seeds]
        gain = self._record(float(distance.sum(dtype=np.float64)))
        self._accelerates &= gain >= 0
        self._last = None
        self.steps += 1
        if np.array_equal(before, self.assignment):
            return False
        return gain < 0 or gain > _STEPS_IN_EXACT_PASS * self._tol * self.error

    def _move_centers(self, partition: Partition) -> Float32:
        """Returns the clusters' means, which the centres may have run ahead of."""
        if self._last is None:
            self.centers = partition.means(self.centers)
            return self.centers
        means = partition.updated_means(*self._last)
        momentum = self._accelerates * _MOMENTUM * partition.sizes / (partition.sizes + _NOISY_SIZE)
        self.centers = means + (means - self._last[1]) * momentum.astype(np.float32)[:, None]
        return means

    def _record(self, error: float) -> float:
        gain, self.error = self.error - error, error
        return gain

    def _relocate(
        self, partition: Partition, means: Float32, rivals: Rivals, neighbour: Indices
    ) -> None:
        if self.error >= self._error_before_relocation:
            return
        self._error_before_relocation = self.error
        expected_gain = relocate(partition, means, rivals, neighbour, self.assignment)
        if expected_gain > 0:
            self._last = None
            self._settled_at = self.steps + _SETTLING_STEPS
        if expected_gain > self._tol * self.error:
            self._relocation_due = self._settled_at


def _reassign(partition: Partition, rivals: Rivals, by_hartigan: bool) -> Indices:
    """Hartigan's rule allows for a row's own pull on the centres that it leaves and joins."""
    staying: Floats = rivals.own_distance
    leaving: Floats = rivals.distance
    if by_hartigan:
        sizes = partition.sizes.astype(np.float32)
        staying = staying * (sizes / np.maximum(sizes - 1, 1)).repeat(partition.sizes)
        leaving = leaving * (sizes / (sizes + 1)).take(rivals.cluster)
    movers, assignment = np.flatnonzero(leaving < staying), partition.assignment.copy()
    assignment[partition.members[movers]] = rivals.cluster[movers]
    return assignment


def neighbour_lists(points: Points, centers: Float32, step: int) -> Int32:
    """(k, LISTED): each centre, then the nearest other, then more near ones, then -1s."""
    count = len(centers)
    ranks = _listed_ranks(count, step)
    lists = np.full((count, LISTED), -1, np.int32)
    numbers = np.arange(count, dtype=np.int32)
    number_bits = (1 << count.bit_length()) - 1
    for block in blocks(count, count, _BLOCK_VALUES):
        # Positive floats sort as their bits do. With the centre's number in the lowest bits, a
        # plain partition does the work of a far slower argpartition.
        keys = points.between(centers[block], centers).view(np.int32)
        keys &= ~number_bits
        keys |= numbers
        np.fill_diagonal(keys[:, block], -1)
        keys.partition(ranks[-1], axis=1)
        lists[block, : len(ranks)] = np.sort(keys[:, : ranks[-1] + 1])[:, ranks] & number_bits
    lists[:, 0] = numbers
    return lists


def _listed_ranks(count: int, step: int) -> Indices:
    half = LISTED // 2
    turns = min(_TURNS, count // half - 1)
    if step < _FIRST_ROTATING_STEP or turns < 2:
        return np.arange(min(count, LISTED))
    return np.concatenate((np.arange(half), half + np.arange(half) * turns + step % turns))


def relocate(
    partition: Partition, means: Float32, rivals: Rivals, neighbour: Indices, assignment: Indices
) -> float:
    """Dissolves cheap clusters, and splits wide ones under the freed numbers, in `assignment`.

    Lloyd's iterations cannot: they leave two centres in one blob, and one between two others.
    `neighbour` (k,) is each centre's nearest other. Returns the expected fall in the error.
    """
    costs = _dissolving_costs(partition, means, rivals, neighbour)
    errors = partition.by_cluster(np.add, rivals.own_distance)
    # A split cannot gain more than the cluster's whole error.
    wide = np.argsort(-errors, kind="stable")[: len(means) // 2 + 1]
    wide = wide[errors[wide] * _SPLIT_ALLOWANCE > costs.min()]
    leaves, gains = partition.splits(means, wide, _farthest_members(partition, rivals)[wide])
    gains_by_cluster = np.zeros(len(means))
    gains_by_cluster[wide] = gains * _SPLIT_ALLOWANCE
    pairs = list(_pair_up(costs, gains_by_cluster, neighbour))
    if not pairs:
        return 0.0

    dissolved, split = np.array(pairs).T
    is_dissolved = np.zeros(len(means), np.bool_)
    is_dissolved[dissolved] = True
    places = np.flatnonzero(is_dissolved.take(assignment).take(partition.members))
    displaced = partition.members[places]
    own, rival = partition.assignment[displaced], rivals.cluster[places]
    other = np.where(is_dissolved[rival], neighbour[own], rival)
    assignment[displaced] = np.where(is_dissolved[own], other, own)
    for freed, cluster in pairs:
        members = partition.members_of(cluster)
        assignment[members[leaves[members]]] = freed
    return float((gains_by_cluster[split] - costs[dissolved]).sum())


def _dissolving_costs(
    partition: Partition, means: Float32, rivals: Rivals, neighbour: Indices
) -> Float64:
    """The cheaper of handing each row to its rival, and merging with the nearest cluster."""
    sizes = partition.sizes
    rises = np.maximum(rivals.distance - rivals.own_distance, 0)
    handing_over = partition.by_cluster(np.add, rises)
    weights = sizes * sizes[neighbour] / np.maximum(sizes + sizes[neighbour], 1)
    costs: Float64 = np.minimum(handing_over, weights * squared_norms(means - means[neighbour]))
    return costs


def _farthest_members(partition: Partition, rivals: Rivals) -> Indices:
    farthest = partition.by_cluster(np.maximum, rivals.own_distance).astype(np.float32)
    rows = partition.members[rivals.own_distance == farthest.repeat(partition.sizes)]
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
        # A cluster's cost assumes that its neighbour takes its rows, so that one must stay.
        for freed in cheapest:
            receiver = int(neighbour[freed])
            if freed not in taken and receiver not in dissolved and split not in (freed, receiver):
                break
        else:
            return
        if gains[split] <= costs[freed]:
            return
        taken |= {split, freed, receiver}
        dissolved.add(freed)
        yield freed, split
