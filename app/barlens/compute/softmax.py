"""A model's centres: each row's nearest one, and the softmax of its distances to them all.

With d the squared distances and m the largest, softmax = exp(1 − d/m) ÷ its sum.
"""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float32, Float64, Floats, Indices, blocks
from barlens.compute.backend import Compute
from barlens.compute.distances import (
    DISTANCES,
    LARGEST_NORM,
    SCORE_BLOCK_VALUES,
    DotProducts,
    Panels,
    numpy_seconds,
    squared_norms,
    tile_work,
    two_least,
)
from barlens.compute.pool import Buffer, DevicePool, Output
from barlens.errors import InvalidInputError
from barlens.tensors import Tensor
from barlens.threads import CALL_VALUES, in_threads

_DEVICE_BLOCK_VALUES = 1 << 22
# They take turns in one tile of scratch memory, which so stays in cache.
_TILES_TO_A_CPU_ITEM = 8
# Unlike training rows, these go up to the device, and their results come back.
_TRIPS_TO_THE_DEVICE = 2
_SECONDS_TO_SCALE_A_VALUE = 2e-9
# In the units used here a row's largest distance is at least 1/16, unless all centres coincide.
_LEAST_DIVISOR = 1 / 64


class _Measures(NamedTuple):
    """For each row. The last two are in the scaled units, and say whether the first is sure."""

    nearest: NDArray[np.integer]
    distance: Floats
    norm: Floats
    lead: Floats
    """How much further the second nearest centre is."""


class Centers:
    """Thread-safe. The nearest centre and its distance are those of float64 direct differences.

    The bulk of the work is in float32, about the centres' mean and in units of their spread.
    There a distance's error is a tiny share of the largest, which is all that softmax needs.
    """

    def __init__(self, centers: Float32) -> None:
        """`centers` is (k, d)."""
        self._centers = centers
        self._origin = centers.mean(axis=0, dtype=np.float64)
        reach = np.maximum(centers.max(axis=0) - self._origin, self._origin - centers.min(axis=0))
        self._scale = math.ldexp(1, -math.frexp(reach.max())[1])
        self._scaled = self._scaled_rows(centers)
        self._products = DotProducts(self._scaled)
        self._ones = np.ones(len(centers), np.float32)
        self._uploads: dict[DevicePool, tuple[Panels, tuple[Buffer, Buffer, np.float64]]] = {}

    def nearest(self, rows: Float64, compute: Compute) -> tuple[Indices, Float64]:
        """For rows (n, d): the nearest centre, the lower of a tie, and its squared distance."""
        if len(rows) == 1 and compute.backend != "opencl":
            return self._one_row(rows[0])[:2]
        return compute.with_fallback(lambda: self._many_rows(rows, compute, None))

    def softmax(self, rows: Float64, compute: Compute) -> tuple[Indices, Float64, Float32]:
        """As `nearest`, and the softmax (n, k)."""
        if len(rows) == 1 and compute.backend != "opencl":
            cluster, distance, scores, norm = self._one_row(rows[0])
            scores *= -1 / max(scores.item(scores.argmax()) + norm, _LEAST_DIVISOR)
            np.exp(scores, scores)
            scores /= scores.dot(self._ones)
            return cluster, distance, scores[None]
        softmax = np.empty((len(rows), len(self._centers)), np.float32)
        return *compute.with_fallback(lambda: self._many_rows(rows, compute, softmax)), softmax

    def onnx(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest centre (n,) and the softmax (n, k), in doubles throughout."""
        offsets, centers = rows - self._origin, self._centers - self._origin
        scores = offsets @ (-2 * centers.T) + np.vecdot(centers, centers)
        largest = scores.reduce("Max", keep=True) + (offsets * offsets).reduce("Sum", keep=True)
        divisor = largest.apply("Max", _LEAST_DIVISOR / self._scale**2).apply("Neg")
        return scores.apply("ArgMin", axis=1, keepdims=0), (scores / divisor).apply("Softmax")

    def _one_row(self, row: Float64) -> tuple[Indices, Float64, Floats, float]:
        """Each NumPy call costs more here than its arithmetic, so this makes the fewest.

        Also returns the scaled distances less the row's squared norm, and that norm.
        """
        offset = row - self._origin
        norm = float(np.vdot(offset, offset)) * self._scale**2
        if not norm <= LARGEST_NORM:
            raise _overflow(0)
        offset *= self._scale
        scores = self._products.scores(offset.astype(np.float32))
        cluster = int(scores.argmin())
        least = scores.item(cluster)
        scores[cluster] = np.inf
        gap = scores.item(scores.argmin()) - least
        scores[cluster] = least
        if gap <= self._products.rounding * (2 * norm + least):
            cluster = self._settle(row[None]).item()
        difference = row - self._centers[cluster].astype(np.float64)
        return np.array([cluster]), np.array([difference.dot(difference)]), scores, norm

    def _many_rows(
        self, rows: Float64, compute: Compute, softmax: Float32 | None
    ) -> tuple[Indices, Float64]:
        cluster, distance = np.empty(len(rows), np.int64), np.empty(len(rows))
        shape = self._centers.shape
        seconds = numpy_seconds(len(rows), *shape) + rows.size * _SECONDS_TO_SCALE_A_VALUE
        pool = compute.device_for(
            seconds / _TRIPS_TO_THE_DEVICE, self._scaled.nbytes, tile_work(*shape)
        )
        measure, block_values = partial(self._on_host), SCORE_BLOCK_VALUES
        if pool and pool.has_doubles:
            measure, block_values = partial(self._on_device, pool), _DEVICE_BLOCK_VALUES

        def answer(block: slice) -> None:
            found = measure(rows[block], None if softmax is None else softmax[block])
            if not found.norm.max() <= LARGEST_NORM:
                raise _overflow(block.start + int((found.norm <= LARGEST_NORM).argmin()))
            cluster[block], distance[block] = found.nearest, found.distance
            rounding = self._products.rounding * (found.norm + found.distance * self._scale**2)
            if len(unsure := block.start + np.flatnonzero(found.lead <= rounding)):
                cluster[unsure] = self._settle(rows[unsure])
                distance[unsure] = self._distances(rows[unsure], cluster[unsure])

        in_threads(answer, blocks(len(rows), sum(shape), block_values))
        return cluster, distance

    def _on_device(self, pool: DevicePool, rows: Float64, softmax: Float32 | None) -> _Measures:
        if pool not in self._uploads:
            exact = pool.upload(self._centers), pool.upload(self._origin), np.float64(self._scale)
            self._uploads[pool] = Panels(pool, self._scaled), exact
        (panels, exact), count = self._uploads[pool], len(rows)
        found = _Measures(*(np.empty(count, dtype) for dtype in ("i4", "f8", "f4", "f4")))
        outputs = *map(Output, found), None if softmax is None else Output(softmax)
        run = 1 if pool.family == "gpu" else _TILES_TO_A_CPU_ITEM
        scratch = pool.allocate(4 * (count // run + pool.tiles(DISTANCES)["ROWS"]) * rows.shape[1])
        doubles = np.asarray(rows, np.float64)
        panels.launch("measure_rows", doubles, count, *exact, run, scratch, *outputs, run=run)
        return found

    @np.errstate(over="ignore", invalid="ignore")
    def _on_host(self, rows: Float64, softmax: Float32 | None) -> _Measures:
        scaled = self._scaled_rows(rows)
        norms, scores = squared_norms(scaled), self._products.scores(scaled, softmax)
        nearest, least, second = two_least(scores)
        if softmax is not None:
            scores *= -1 / np.maximum(scores.max(axis=1) + norms, _LEAST_DIVISOR)[:, None]
            np.exp(scores, scores)
            scores *= 1 / scores.dot(self._ones)[:, None]
        return _Measures(nearest, self._distances(rows, nearest), norms, second - least)

    def _scaled_rows(self, rows: Floats) -> Float32:
        scaled = np.empty(rows.shape, np.float32)
        for block in blocks(len(rows), rows.shape[1], CALL_VALUES):
            np.multiply(rows[block] - self._origin, self._scale, out=scaled[block])
        return scaled

    def _distances(self, rows: Float64, cluster: NDArray[np.integer]) -> Floats:
        differences = self._centers.take(cluster, axis=0).astype(np.float64)
        differences -= rows
        return squared_norms(differences)

    def _settle(self, rows: Float64) -> Indices:
        return self._in_doubles.nearest(rows, squared_norms(rows))[0]

    @cached_property
    def _in_doubles(self) -> DotProducts:
        return DotProducts(self._centers.astype(np.float64))


def _overflow(row: int) -> InvalidInputError:
    return InvalidInputError(
        "overflow",
        f"Row {row} lies so far from the training data that its distances would overflow. "
        "Check its values and their units.",
    )
