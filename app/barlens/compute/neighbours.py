"""Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance.

Distances are in fixed point. Integer sums do not depend on their order, so NumPy and every device
find exactly the same neighbours. Rounding moves a distance by about 1e-7 of the largest possible.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float32, Float64, Indices, Int32
from barlens.compute.backend import Compute
from barlens.compute.pool import Argument, DevicePool, Launch, Output, Program
from barlens.threads import CALL_VALUES, THREAD_COUNT, in_threads

NEIGHBOURS = Program(
    "neighbours",
    {
        "avx512": {"LANES": 16, "VECTORS": 4, "ROWS": 2, "MIRROR": 1},
        "simd": {"LANES": 8, "VECTORS": 4, "ROWS": 2, "MIRROR": 1},
        "gpu": {"LANES": 4, "VECTORS": 1, "ROWS": 4, "MIRROR": 0},
    },
    headers=("vectors",),
)

_WORD_BYTES = 4
_NO_KEY = np.iinfo(np.int32).max << 32

# Several, so that a core that is slowed by other work leaves its share to the rest.
_SLOTS_PER_CORE = 4
_GPU_SLOTS = 32

NO_NEIGHBOUR = -1

# Sums of fixed-point values stay below this, which leaves the top bits of a word free.
LARGEST_DISTANCE = 2.0**29

# A mark is a distance with these bits set. Read without a sign, the least mark is the nearest hit.
# Read with one, it is the nearest miss.
_OTHER_CLASS = np.int32(-(1 << 31))
_BARRED = np.int32((1 << 31) - 1)

# All their distances take 64 MiB.
_MOST_STORED_ROWS = 4096
# Reading a stored distance costs about as much as measuring this many features.
_FEWEST_STORED_FEATURES = 10


@dataclass(frozen=True)
class LabelledPoints:
    """Rows (n, d), with each one's class and its position in its series, both (n,).

    Identical rows are never neighbours, nor are rows fewer than `gap` positions apart.
    """

    rows: Float64
    classes: Indices
    positions: Indices
    gap: int

    def numbers(self) -> Int32:
        """(3, n): the classes, a number that only identical rows share, and the positions."""
        # Adding zero turns -0.0 into 0.0, so that equal values have equal bytes.
        rows = np.ascontiguousarray(self.rows + 0.0)
        as_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        twins = np.unique(as_bytes, return_inverse=True)[1]
        return np.array([self.classes, twins, self.positions], np.int32)


@dataclass(frozen=True)
class Metric:
    """An integer distance between rows of values from -1 to 1.

    It is the L1 distance between the `features` times their `weights`, plus `stored_weight` times
    the distance that was stored earlier. Each product is truncated.
    """

    features: Indices
    weights: Float32
    stored_weight: float = 0.0


class NeighbourSearch:
    """Searches the same points again and again, with different weights. For one thread at a time.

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
        self._with_equal_weights: Indices | None = None

        numpy_seconds = features * 3e-6 + rows**2 * (features + 5) * 1e-10
        largest_bytes = 8 * rows * max(features, rows if self._may_store else 0)
        pool = compute.device_for(numpy_seconds, largest_bytes, _item_work(rows, features))
        self._search = (
            DeviceSearch(values, points, pool)
            if pool
            else HostSearch(values, points, keep_masks=self._may_store)
        )

    def nearest(self, weights: Float64) -> Indices:
        """(2, n): each row's hit, then its miss, or NO_NEIGHBOUR. Ties go to the lowest row.

        `weights` is (d,), and none is negative.
        """
        # FREL's first steps often move all the weights together, which changes no neighbour.
        if 0 < weights.min() == weights.max():
            if self._with_equal_weights is None:
                self._with_equal_weights = self._nearest(np.ones_like(weights))
            return self._with_equal_weights
        return self._nearest(weights)

    def _nearest(self, weights: Float64) -> Indices:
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


class HostSearch:
    """In NumPy. A block of rows meets itself and the later rows, so each pair only once."""

    def __init__(self, values: Float64, points: LabelledPoints, keep_masks: bool) -> None:
        self._columns = np.ascontiguousarray(values.T, np.float32)
        self._classes, self._twins, self._positions = points.numbers()
        self._gap = points.gap
        self._blocks = list(_triangle_blocks(len(values)))
        self._masks = list(map(self._mask, self._blocks)) if keep_masks else None
        self._stored: list[Float32] = []

    def store(self, metric: Metric) -> None:
        measure = partial(self._distances, self._weighted(metric), 0.0)
        numbers = range(len(self._blocks))
        self._stored = in_threads(lambda number: measure(number).astype(np.float32), numbers)

    def nearest(self, metric: Metric) -> Indices:
        weighted, numbers = self._weighted(metric), range(len(self._blocks))
        shares = [numbers[first::THREAD_COUNT] for first in numbers[:THREAD_COUNT]]
        keys = in_threads(partial(self._keys, weighted, metric.stored_weight), shares)
        return _nearest_of(np.array(keys))

    def _keys(self, weighted: Int32, stored_weight: float, numbers: range) -> Indices:
        """(2, n): each row's nearest hit and miss in these blocks."""
        found = np.full((2, len(self._twins)), NO_NEIGHBOUR)
        hits, misses = np.full(len(self._twins), _BARRED, np.uint32), np.zeros_like(self._twins)
        for number in numbers:
            block, marks = self._blocks[number], self._distances(weighted, stored_weight, number)
            marks |= self._masks[number] if self._masks else self._mask(block)
            _keep_nearer(hits, found[0], marks.view(np.uint32), block)
            _keep_nearer(misses, found[1], marks, block)
        distances = np.array([hits, misses & _BARRED], np.int64)
        return np.where(found == NO_NEIGHBOUR, _NO_KEY, distances << 32 | found)

    def _weighted(self, metric: Metric) -> Int32:
        return (self._columns[metric.features] * metric.weights[:, None]).astype(np.int32)

    def _distances(self, weighted: Int32, stored_weight: float, number: int) -> Int32:
        block = self._blocks[number]
        own, later = weighted[:, block], weighted[:, block.start :]
        if stored_weight:
            distances = (self._stored[number] * stored_weight).astype(np.int32)
        else:
            distances = np.zeros((own.shape[1], later.shape[1]), np.int32)
        _add_manhattan(own, later, distances)
        return distances

    def _mask(self, block: slice) -> Int32:
        later = slice(block.start, None)
        barred = self._twins[block, None] == self._twins[later]
        barred |= np.abs(self._positions[block, None] - self._positions[later]) < self._gap
        mask: Int32 = (self._classes[block, None] != self._classes[later]) * _OTHER_CLASS
        mask[barred] = _BARRED
        return mask


def _triangle_blocks(rows: int) -> Iterator[slice]:
    start = 0
    while start < rows:
        stop = min(rows, start + max(1, CALL_VALUES // (rows - start)))
        yield slice(start, stop)
        start = stop


def _add_manhattan(left: Int32, right: Int32, total: Int32) -> None:
    """Adds the (m, n) distances between the columns of (d, m) and (d, n)."""
    difference = np.empty_like(total)
    with np.errstate():  # It restores the buffer size.
        # With room to, NumPy copies a broadcast operand into its buffer, which is far slower.
        np.setbufsize(256)
        for own, others in zip(left[:, :, None], right, strict=True):
            np.subtract(own, others, out=difference)
            total += np.abs(difference, out=difference)


def _keep_nearer(least: NDArray[Any], found: Indices, marks: NDArray[Any], block: slice) -> None:
    """Updates every row's best so far from `marks`, which is (the block, it and later rows)."""
    offered = marks.min(axis=0)[len(marks) :]
    nearer = np.flatnonzero(offered < least[block.stop :])
    least[block.stop + nearer] = offered[nearer]
    found[block.stop + nearer] = block.start + marks.T[len(marks) + nearer].argmin(axis=1)

    peers = marks.argmin(axis=1)
    offered = marks[np.arange(len(marks)), peers]
    is_nearer = offered < least[block]
    least[block][is_nearer] = offered[is_nearer]
    found[block][is_nearer] = block.start + peers[is_nearer]


def _nearest_of(keys: Indices) -> Indices:
    """From several lists (lists, 2, n) of distance << 32 | row. Ties go to the lowest row."""
    least = keys.min(axis=0)
    return np.where(least < _NO_KEY, least & 0xFFFFFFFF, NO_NEIGHBOUR)


class DeviceSearch:
    """On an OpenCL device. `kernels/neighbours.cl` gives the layouts."""

    def __init__(self, values: Float64, points: LabelledPoints, pool: DevicePool) -> None:
        tiles = pool.tiles(NEIGHBOURS)
        panel = tiles["LANES"] * tiles["VECTORS"]
        self._rows, self._width = values.shape
        self._panels = -(-self._rows // panel)
        self._padded_rows = self._panels * panel
        slots = _SLOTS_PER_CORE * pool.compute_units if tiles["MIRROR"] else _GPU_SLOTS
        self._slots = min(slots, self._panels)
        self._items = self._slots if tiles["MIRROR"] else self._slots * self._panels
        self._pool = pool

        padded = np.minimum(np.arange(self._padded_rows), self._rows - 1)
        panels = values.astype(np.float32)[padded].reshape(self._panels, panel, self._width)
        self._values = pool.upload(panels.swapaxes(1, 2))
        self._per_row = [pool.upload(numbers[padded]) for numbers in points.numbers()]
        self._gap = points.gap
        self._weighted = pool.allocate(_WORD_BYTES * panels.size)
        self._totals = pool.allocate(_WORD_BYTES * self._padded_rows)
        self._stored = pool.allocate(_WORD_BYTES)

    def store(self, metric: Metric) -> None:
        self._stored = self._pool.allocate(_WORD_BYTES * self._padded_rows**2)
        self._measure("store_distances", metric, self._stored)

    def nearest(self, metric: Metric) -> Indices:
        keys = np.full((self._slots, 2, self._padded_rows), _NO_KEY, np.int64)
        inputs: list[Argument] = [self._stored, metric.stored_weight, *self._per_row, self._gap]
        self._measure("nearest_hit_and_miss", metric, *inputs, Output(keys))
        return _nearest_of(keys)[:, : self._rows]

    def _measure(self, kernel: str, metric: Metric, *arguments: Argument) -> None:
        chosen = metric.features.astype(np.int32)
        weighted = self._weighted, self._totals, self._rows, len(chosen)
        weighing = self._values, self._width, chosen, metric.weights
        measuring = *weighted, self._padded_rows, self._slots, *arguments
        weighing_work = self._padded_rows // self._panels * len(chosen)
        launches = (
            Launch("weigh_rows", self._panels, weighing_work, (*weighing, *weighted)),
            Launch(kernel, self._items, _item_work(self._rows, len(chosen)), measuring),
        )
        self._pool.launch_each(NEIGHBOURS, launches)


def _item_work(rows: int, features: int) -> int:
    """On a GPU."""
    tiles = NEIGHBOURS.tiles["gpu"]
    pairs = tiles["LANES"] * tiles["VECTORS"] * -(-rows // _GPU_SLOTS)
    return pairs * (features + _FEWEST_STORED_FEATURES)
