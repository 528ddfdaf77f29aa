"""Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance.

Distances are in fixed point, to about 2^-24 of the largest possible. Integer sums do not depend on
their order, so NumPy and every device find exactly the same neighbours.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from barlens.arrays import Float32, Float64, Indices, blocks
from barlens.compute.backend import Compute
from barlens.compute.pool import DevicePool, Output
from barlens.compute.program import Program

NEIGHBOURS = Program(
    "neighbours",
    {
        "avx512": {"LANES": 16, "VECTORS": 2, "PEERS": 8},
        "simd": {"LANES": 8, "VECTORS": 2, "PEERS": 4},
        "gpu": {"LANES": 2, "VECTORS": 2, "PEERS": 4},
    },
)

NO_NEIGHBOUR = -1

_LARGEST_DISTANCE = 2.0**30
_NUMPY_SECONDS_PER_TERM = 1e-10


@dataclass(frozen=True)
class Points:
    """Rows (n, d), with each one's class and its position in its series, both (n,).

    Identical rows are never neighbours, nor are rows fewer than `gap` positions apart.
    """

    rows: Float64
    classes: Indices
    positions: Indices
    gap: int


class NeighbourSearch:
    """Prepares the points once, for many searches with different weights. Not thread-safe."""

    def __init__(self, points: Points, compute: Compute) -> None:
        values = (points.rows - points.rows.min(axis=0)).astype(np.float32)
        self._ranges = values.max(axis=0).astype(np.float64)
        seconds = values.size * len(values) * _NUMPY_SECONDS_PER_TERM
        pool = compute.device_for(seconds, 2 * values.nbytes)
        twins = _twin_numbers(points.rows)
        self._search = (
            _DeviceSearch(values, twins, points, pool)
            if pool
            else _HostSearch(values, twins, points)
        )

    def nearest(self, weights: Float64) -> Indices:
        """(2, n): each row's hit, then its miss, or NO_NEIGHBOUR. Ties go to the lowest row.

        `weights` is (d,), and none is negative.
        """
        spans = weights * self._ranges
        if not spans.any():
            return self._search(np.zeros(len(weights), np.float32))
        scaled = np.where(spans > 0, weights * (_LARGEST_DISTANCE / spans.sum()), 0)
        return self._search(scaled.astype(np.float32))


def _twin_numbers(rows: Float64) -> Indices:
    """(n,): equal for identical rows only."""
    # Adding zero turns -0.0 into 0.0, so that equal values have equal bytes.
    as_bytes = np.ascontiguousarray(rows + 0.0).view(np.dtype((np.void, rows[0].nbytes)))
    return np.unique(as_bytes.ravel(), return_inverse=True)[1]


@dataclass(frozen=True)
class _HostSearch:
    values: Float32
    twins: Indices
    points: Points

    def __call__(self, weights: Float32) -> Indices:
        weighted = np.trunc(self.values * weights).astype(np.float64)
        classes, positions = self.points.classes, self.points.positions
        found = np.empty((2, len(weighted)), np.int64)
        for block in blocks(len(weighted), len(weighted)):
            distances = cdist(weighted[block], weighted, "cityblock")
            distances[self.twins[block, None] == self.twins] = np.inf
            distances[np.abs(positions[block, None] - positions) < self.points.gap] = np.inf
            same = classes[block, None] == classes
            for side, wanted in enumerate((same, ~same)):
                masked = np.where(wanted, distances, np.inf)
                found[side, block] = np.where(masked.min(1) < np.inf, masked.argmin(1), -1)
        return found


class _DeviceSearch:
    def __init__(self, values: Float32, twins: Indices, points: Points, pool: DevicePool) -> None:
        tiles = pool.tiles(NEIGHBOURS)
        panel = tiles["LANES"] * tiles["VECTORS"]
        rows, features = self._shape = values.shape
        self._panels = -(-rows // panel)
        padded = np.minimum(np.arange(self._panels * panel), rows - 1)
        self._pool = pool
        self._values = pool.upload(values[padded].reshape(-1, panel, features).swapaxes(1, 2))
        self._weighted = pool.allocate(4 * len(padded) * features), pool.allocate(4 * len(padded))
        per_row = points.classes, twins, points.positions
        self._rules = *(pool.upload(tags[padded].astype(np.int32)) for tags in per_row), points.gap
        self._found: NDArray[np.int32] = np.empty((2, len(padded)), np.int32)

    def __call__(self, weights: Float32) -> Indices:
        weighing = self._values, weights, *self._shape, *self._weighted
        self._pool.launch(NEIGHBOURS, "weigh_rows", self._panels, *weighing)
        search = *self._weighted, *self._rules, *self._shape, Output(self._found)
        self._pool.launch(NEIGHBOURS, "nearest_hit_and_miss", self._panels, *search)
        return self._found[:, : self._shape[0]].astype(np.int64)
