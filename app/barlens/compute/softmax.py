"""A model's centres: each row's nearest one, and the softmax of its distances to them all.

With d the squared distances and m the largest, softmax = exp(1 − d/m) ÷ its sum.
"""

import math
from functools import cached_property

import numpy as np

from barlens.arrays import Float32, Float64, Floats, Indices, blocks
from barlens.compute.backend import Compute
from barlens.compute.distances import (
    LARGEST_NORM,
    SCORE_BLOCK_VALUES,
    DotProducts,
    Panels,
    Ranks,
    numpy_seconds,
    squared_norms,
    tile_work,
    two_least,
)
from barlens.compute.pool import DevicePool
from barlens.errors import InvalidInputError
from barlens.tensors import Tensor

_DEVICE_BLOCK_VALUES = 1 << 22
# Unlike training rows, these go up to the device, and their results come back.
_TRIPS_TO_THE_DEVICE = 3
# In the units used here a row's largest distance is at least 1/16, unless all centres coincide.
_LEAST_DIVISOR = 1 / 64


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
        self._scaled, _ = self._scaled_rows(centers, 0)
        self._products = DotProducts(self._scaled)
        self._ones = np.ones(len(centers), np.float32)
        self._uploads: dict[DevicePool, Panels] = {}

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
        difference = row - self._centers[cluster]
        return np.array([cluster]), np.array([difference.dot(difference)]), scores, norm

    def _many_rows(
        self, rows: Float64, compute: Compute, softmax: Float32 | None
    ) -> tuple[Indices, Float64]:
        count, width = len(rows), self._centers.shape[1]
        seconds = numpy_seconds(count, *self._centers.shape) / _TRIPS_TO_THE_DEVICE
        pool = compute.device_for(seconds, self._scaled.nbytes, tile_work(*self._centers.shape))
        cluster, distance = np.empty(count, np.int64), np.empty(count)
        is_unsure = np.empty(count, np.bool_)
        block_values = _DEVICE_BLOCK_VALUES if pool else SCORE_BLOCK_VALUES
        for block in blocks(count, len(self._centers) + 3 * width, block_values):
            scaled, norms = self._scaled_rows(rows[block], block.start)
            output = None if softmax is None else softmax[block]
            if pool:
                ranks = self._panels(pool).rank(scaled, len(scaled), output)
            else:
                ranks = self._rank_on_host(scaled, norms, output)
            cluster[block] = ranks.nearest
            doubt = self._products.rounding * (norms + ranks.least)
            is_unsure[block] = ranks.second - ranks.least <= doubt
            distance[block] = self._distances(rows[block], cluster[block])
        # Only now, because BLAS threads spin after a call, on the cores that PoCL needs.
        unsure = np.flatnonzero(is_unsure)
        for block in blocks(len(unsure), width, SCORE_BLOCK_VALUES):
            numbers = unsure[block]
            cluster[numbers] = self._settle(rows[numbers])
            distance[numbers] = self._distances(rows[numbers], cluster[numbers])
        return cluster, distance

    def _scaled_rows(self, rows: Floats, first_number: int) -> tuple[Float32, Floats]:
        scaled = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for block in blocks(*rows.shape):
                offsets = rows[block] - self._origin
                offsets *= self._scale
                scaled[block] = offsets
            norms = squared_norms(scaled)
        if not norms.max() <= LARGEST_NORM:
            raise _overflow(first_number + int((norms <= LARGEST_NORM).argmin()))
        return scaled, norms

    def _rank_on_host(self, scaled: Float32, norms: Floats, softmax: Float32 | None) -> Ranks:
        scores = self._products.scores(scaled, softmax)
        cluster, least, second = two_least(scores)
        if softmax is not None:
            scores *= -1 / np.maximum(scores.max(axis=1) + norms, _LEAST_DIVISOR)[:, None]
            np.exp(scores, scores)
            scores *= 1 / scores.dot(self._ones)[:, None]
        return Ranks(cluster, least + norms, second + norms)

    def _distances(self, rows: Float64, cluster: Indices) -> Float64:
        distances = np.empty(len(rows))
        for block in blocks(*rows.shape):
            differences = rows[block] - self._centers.take(cluster[block], axis=0)
            distances[block] = squared_norms(differences)
        return distances

    def _settle(self, rows: Float64) -> Indices:
        return self._in_doubles.nearest(rows, squared_norms(rows))[0]

    @cached_property
    def _in_doubles(self) -> DotProducts:
        return DotProducts(self._centers.astype(np.float64))

    def _panels(self, pool: DevicePool) -> Panels:
        if pool not in self._uploads:
            self._uploads[pool] = Panels(pool, self._scaled)
        return self._uploads[pool]


def _overflow(row: int) -> InvalidInputError:
    return InvalidInputError(
        "overflow",
        f"Row {row} lies so far from the training data that its distances would overflow. "
        "Check its values and their units.",
    )
