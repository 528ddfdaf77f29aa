"""Improves a clustering: cheap iterations among nearby centres, and exact passes over all."""

import numpy as np

from barlens.arrays import Float32, Floats, Indices
from barlens.compute.clusters import Partition, Rivals
from barlens.compute.distances import Points
from barlens.compute.dot_products import squared_norms
from barlens.models.stages.kmeans.nearby import neighbour_lists
from barlens.models.stages.kmeans.relocation import relocate
from barlens.models.stages.kmeans.seeding import draw_seeds

# A mean drifts one way for many iterations, so its centre runs ahead by this much of its last
# move. The move of a small cluster's mean is mostly noise: at _NOISY_SIZE it counts for half.
_MOMENTUM = 0.9
_NOISY_SIZE = 10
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
        # Momentum and Hartigan's rule can oscillate, so they end once the error has risen.
        self._is_bold = True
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
        self.assignment = _reassign(partition, rivals, self._is_bold)

        # About the means, the error would be less by what running ahead adds.
        excess = (squared_norms(self.centers - means) * partition.sizes).sum()
        gain = self._record(max(0.0, float(rivals.own_distance.sum(dtype=np.float64) - excess)))
        self._last = partition, means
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
        self._is_bold &= gain >= 0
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
        momentum = self._is_bold * _MOMENTUM * partition.sizes / (partition.sizes + _NOISY_SIZE)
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
        hope = relocate(partition, means, rivals, neighbour, self.assignment)
        if hope > 0:
            self._last = None
            self._settled_at = self.steps + _SETTLING_STEPS
        if hope > self._tol * self.error:
            self._relocation_due = self._settled_at


def _reassign(partition: Partition, rivals: Rivals, by_hartigan: bool) -> Indices:
    """Hartigan's rule allows for a row's own pull on the centres that it leaves and joins."""
    staying: Floats = rivals.own_distance
    leaving: Floats = rivals.distance
    if by_hartigan:
        sizes = partition.sizes.astype(np.float32)
        staying = staying * (sizes / np.maximum(sizes - 1, 1)).take(partition.assignment)
        leaving = leaving * (sizes / (sizes + 1)).take(rivals.cluster)
    return np.where(leaving < staying, rivals.cluster, partition.assignment)
