"""Searches the same points again and again, with different weights.

Distances are in fixed point. Integer sums do not depend on their order, so NumPy and every device
find exactly the same neighbours. Rounding moves a distance by about 1e-7 of the largest possible.
"""

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.compute.backend import Compute
from barlens.compute.neighbours.device import DeviceSearch
from barlens.compute.neighbours.host import HostSearch
from barlens.compute.neighbours.points import LARGEST_DISTANCE, LabelledPoints, Metric

# All their distances take 64 MiB.
_MOST_STORED_ROWS = 4096
# Reading a stored distance costs about as much as measuring this many features.
_FEWEST_STORED_FEATURES = 10


class NeighbourSearch:
    """For one thread at a time.

    FREL soon pushes most weights to their lower bound. A distance is then that weight times the
    unweighted distance, which is stored once, plus the excess of the few heavier features.
    """

    def __init__(self, points: LabelledPoints, compute: Compute) -> None:
        rows, features = points.rows.shape
        self._ranges = np.ptp(points.rows, axis=0)
        # Centred, so that float32 is finest where most rows lie.
        values = points.rows - points.rows.mean(axis=0)
        values /= np.where(self._ranges > 0, self._ranges, np.inf)
        self._may_store = rows <= _MOST_STORED_ROWS
        self._has_stored = False

        numpy_seconds = features * 3e-6 + rows**2 * (features + 5) * 1e-10
        largest_bytes = 8 * rows * max(features, rows if self._may_store else 0)
        pool = compute.device_for(numpy_seconds, largest_bytes)
        self._search = (
            DeviceSearch(values, points, pool)
            if pool
            else HostSearch(values, points, keep_masks=self._may_store)
        )

    def nearest(self, weights: Float64) -> Indices:
        """(2, n): each row's hit, then its miss, or NO_NEIGHBOUR. Ties go to the lowest row.

        `weights` is (d,), and none is negative.
        """
        lightest = weights.min()
        sharing = np.count_nonzero(weights == lightest)
        worth_storing = self._may_store and lightest > 0 and sharing >= _FEWEST_STORED_FEATURES
        if worth_storing and not self._has_stored:
            self._search.store(self._metric(np.ones_like(weights), 0.0))
            self._has_stored = True
        return self._search.nearest(self._metric(weights, lightest if worth_storing else 0.0))

    def _metric(self, weights: Float64, shared_weight: float) -> Metric:
        # Zero only if all distances are, and then any scale will do.
        largest = float((weights * self._ranges).sum()) or 1.0
        excess = (weights - shared_weight) * self._ranges / largest
        features = np.flatnonzero(excess)
        return Metric(
            features,
            (excess[features] * LARGEST_DISTANCE).astype(np.float32),
            float(shared_weight * self._ranges.sum() / largest),
        )
