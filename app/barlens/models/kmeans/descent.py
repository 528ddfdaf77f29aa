"""Improves a clustering: cheap iterations among nearby centres, and exact passes over all."""

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float32, Indices, blocks
from barlens.compute.clusters import LISTED, Partition, Rivals
from barlens.compute.distances import Points
from barlens.compute.dot_products import SCORE_BLOCK_VALUES, Floats, squared_norms
from barlens.models.kmeans.relocation import relocate
from barlens.models.kmeans.seeding import draw_seeds

# Centres drift one way for many iterations, so each goes this much beyond its rows' mean.
_OVERSHOOT = np.float32(0.6)
# Iterations from a relocation until its effect on the error can be judged.
_SETTLING_STEPS = 2
# An exact pass costs about as much as this many cheap iterations, and has to gain as much.
_STEPS_IN_EXACT_PASS = 6


class Descent:
    """`error` is the summed squared distance. Each step says whether another is worth taking."""

    def __init__(self, points: Points, centers: Float32, assignment: Indices, tol: float) -> None:
        self.centers = centers
        self.assignment = assignment
        self.error = np.inf
        self.steps = 0
        self._points = points
        self._tol = tol
        # Overshoot and Hartigan's rule can oscillate, so they end once the error has risen.
        self._is_bold = True
        self._is_drifting = False
        self._settled_at = 0
        self._relocation_due = 1
        self._error_before_relocation = np.inf

    def nearby_step(self) -> bool:
        """Moves the centres, then each row to the best of the centres near its own."""
        partition = Partition(self._points, self.assignment, len(self.centers))
        means = partition.means(self.centers)
        overshoot = (means - self.centers) * _OVERSHOOT * (self._is_bold and self._is_drifting)
        self.centers = means + overshoot
        lists = _neighbour_lists(self._points, self.centers)
        rivals = partition.rivals(self.centers, lists)
        self.assignment = _reassign(partition, rivals, self._is_bold)

        # About the means, the error would be less by the overshoot.
        excess = (squared_norms(self.centers - means) * partition.sizes).sum()
        gain = self._record(max(0.0, float(rivals.own_distance.sum(dtype=np.float64) - excess)))
        self._is_drifting = True
        if self.steps == self._relocation_due:
            self._relocate(partition, means, rivals, lists[:, 1].astype(np.int64))
        is_settling = self.steps < self._settled_at
        self._is_bold &= is_settling or gain > 0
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
        self._is_drifting = False
        self.steps += 1
        if np.array_equal(before, self.assignment):
            return False
        return gain < 0 or gain > _STEPS_IN_EXACT_PASS * self._tol * self.error

    def _record(self, error: float) -> float:
        gain, self.error = self.error - error, error
        return gain

    def _relocate(
        self, partition: Partition, means: Float32, rivals: Rivals, neighbour: Indices
    ) -> None:
        if self.error >= self._error_before_relocation:
            return
        self._error_before_relocation = self.error
        hope = relocate(partition, means, rivals, neighbour, self.assignment)
        if hope > 0:
            self._is_drifting = False
            self._settled_at = self.steps + _SETTLING_STEPS
        if hope > self._tol * self.error:
            self._relocation_due = self._settled_at


def _neighbour_lists(points: Points, centers: Float32) -> NDArray[np.int32]:
    """(k, LISTED): each centre, then the others from the nearest on, filled up with -1."""
    count = len(centers)
    listed = min(count, LISTED)
    lists = np.full((count, LISTED), -1, np.int32)
    numbers = np.arange(count, dtype=np.int32)
    number_bits = (1 << count.bit_length()) - 1
    for block in blocks(count, count, 8 * SCORE_BLOCK_VALUES):
        # Positive floats sort as their bits do. With the centre's number in the lowest bits, a
        # plain partition does the work of a far slower argpartition.
        keys = points.between(centers[block], centers).view(np.int32)
        keys &= ~number_bits
        keys |= numbers
        np.fill_diagonal(keys[:, block], -1)
        keys.partition(listed - 1, axis=1)
        lists[block, :listed] = np.sort(keys[:, :listed], axis=1) & number_bits
    lists[:, 0] = numbers
    return lists


def _reassign(partition: Partition, rivals: Rivals, by_hartigan: bool) -> Indices:
    """Hartigan's rule allows for a row's own pull on the centres that it leaves and joins."""
    staying: Floats = rivals.own_distance
    leaving: Floats = rivals.distance
    if by_hartigan:
        sizes = partition.sizes.astype(np.float32)
        staying = staying * (sizes / np.maximum(sizes - 1, 1)).take(partition.assignment)
        leaving = leaving * (sizes / (sizes + 1)).take(rivals.cluster)
    return np.where(leaving < staying, rivals.cluster, partition.assignment)
