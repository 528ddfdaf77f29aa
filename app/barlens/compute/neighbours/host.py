"""The search in NumPy. A block of rows meets itself and the later rows, so each pair only once."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float32, Float64, Indices, Int32
from barlens.compute.neighbours.points import NO_NEIGHBOUR, LabelledPoints, Metric

Words = NDArray[np.uint32]

# Set above a distance, these put it behind every distance without them.
_OTHER_CLASS = np.uint32(1 << 30)
_NOT_NEIGHBOURS = np.uint32(1 << 31)

_BLOCK_PAIRS = 100_000


class HostSearch:
    def __init__(self, values: Float64, points: LabelledPoints, keep_masks: bool) -> None:
        self._columns = np.ascontiguousarray(values.T, np.float32)
        self._points = points
        self._twins = points.twins()
        self._blocks = list(_triangle_blocks(len(values)))
        self._masks = list(map(self._mask, self._blocks)) if keep_masks else None
        self._stored: list[Float32] = []

    def store(self, metric: Metric) -> None:
        self._stored = [distances.astype(np.float32) for distances in self._distances(metric)]

    def nearest(self, metric: Metric) -> Indices:
        found = np.full((2, len(self._twins)), NO_NEIGHBOUR)
        least = np.full(found.shape, _OTHER_CLASS)
        masks = self._masks or map(self._mask, self._blocks)
        for block, mask, keys in zip(self._blocks, masks, self._distances(metric), strict=True):
            keys |= mask
            for side in range(2):
                later = slice(block.start, None)
                _keep_nearer(least[side, later], found[side, later], keys, block.start)
                _keep_nearer(least[side, block], found[side, block], keys.T, block.start)
                keys ^= _OTHER_CLASS
        return found

    def _distances(self, metric: Metric) -> Iterator[Words]:
        weighted = (self._columns[metric.features] * metric.weights[:, None]).astype(np.int32)
        for number, block in enumerate(self._blocks):
            distances = _manhattan(weighted[:, block], weighted[:, block.start :])
            if metric.stored_weight:
                distances += (self._stored[number] * metric.stored_weight).astype(np.int32)
            yield distances.view(np.uint32)

    def _mask(self, block: slice) -> Words:
        classes, positions, gap = self._points.classes, self._points.positions, self._points.gap
        later = slice(block.start, None)
        barred = self._twins[block, None] == self._twins[later]
        barred |= np.abs(positions[block, None] - positions[later]) < gap
        other_class = classes[block, None] != classes[later]
        mask: Words = other_class * _OTHER_CLASS | barred * _NOT_NEIGHBOURS
        return mask


def _triangle_blocks(rows: int) -> Iterator[slice]:
    start = 0
    while start < rows:
        stop = min(rows, start + max(1, _BLOCK_PAIRS // (rows - start)))
        yield slice(start, stop)
        start = stop


def _manhattan(left: Int32, right: Int32) -> Int32:
    """(m, n) distances between the columns of (d, m) and (d, n)."""
    total = np.zeros((left.shape[1], right.shape[1]), np.int32)
    difference = np.empty_like(total)
    with np.errstate():  # It restores the buffer size.
        # With room to, NumPy copies a broadcast operand into its buffer, which is far slower.
        np.setbufsize(256)
        for own, others in zip(left[:, :, None], right, strict=True):
            np.subtract(own, others, out=difference)
            total += np.abs(difference, out=difference)
    return total


def _keep_nearer(least: Words, found: Indices, keys: Words, first_peer: int) -> None:
    """Updates each row's best so far from its column of `keys`, which is (peers, rows)."""
    offered = keys.min(axis=0)
    nearer = np.flatnonzero(offered < least)
    least[nearer] = offered[nearer]
    found[nearer] = first_peer + keys.T[nearer].argmin(axis=1)
