"""Float32 rows against all of a set of centres: the nearest one, or every distance."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from barlens.arrays import Flags, Float32, Float64, Floats, Indices, Int32, blocks
from barlens.compute.backend import Compute
from barlens.compute.pool import Argument, Buffer, DevicePool, Family, Output, Program
from barlens.threads import in_threads

TILES: Mapping[Family, Mapping[str, int]] = {
    "avx512": {"LANES": 16, "VECTORS": 2, "ROWS": 8},
    "simd": {"LANES": 8, "VECTORS": 2, "ROWS": 4},
    "gpu": {"LANES": 4, "VECTORS": 4, "ROWS": 4},
}
DISTANCES = Program("distances", TILES, headers=("vectors", "tiles"))

MOST_ROW_VISITS = 6 * 4096
"""How often one work-item of `clusters.cl` may read a row."""

LARGEST_NORM = float(np.finfo(np.float32).max) / 64
"""Of a row, squared. Past this, its distances could leave float32."""

# Large enough for BLAS to reach its speed, and small enough to stay in cache.
SCORE_BLOCK_VALUES = 1 << 19
_THREAD_VALUES = 1 << 21

# A distance is kept from the shortcut if it is this many times its possible rounding.
_TRUSTED_ROUNDINGS = 1000


def numpy_seconds(rows: int, centers: int, width: int) -> float:
    """A guess at NumPy's time to rank the centres for each row."""
    return 20e-6 + rows * (50e-9 + centers * (0.5e-9 + width * 10e-12))


def tile_work(centers: int, width: int) -> int:
    """The work of one of a GPU's work-items."""
    return TILES["gpu"]["ROWS"] * centers * width


class Panels:
    """Centres on a device, in the layout of `tiles.cl`."""

    def __init__(self, pool: DevicePool, centers: Float32) -> None:
        self.pool = pool
        self._count, self._width = centers.shape
        chosen = np.arange(self._count + -self._count % panel_size(pool), dtype=np.int32)
        chosen[self._count :] = -1
        self._buffer = pool.allocate(4 * len(chosen) * self._width)
        pack_panels(pool, centers, self._width, chosen, self._buffer)

    def launch(
        self, kernel: str, rows: Floats | Buffer, count: int, *more: Argument, run: int = 1
    ) -> None:
        """For the kernels that take `count` rows to these centres, `run` tiles to a work-item."""
        items = -(-count // (run * self.pool.tiles(DISTANCES)["ROWS"]))
        work = run * tile_work(self._count, self._width)
        inputs = rows, count, self._width, self._buffer, self._count
        self.pool.launch(DISTANCES, kernel, items, *inputs, *more, item_work=work)


def panel_size(pool: DevicePool) -> int:
    tiles = pool.tiles(DISTANCES)
    return tiles["LANES"] * tiles["VECTORS"]


def pack_panels(
    pool: DevicePool, centers: Float32, width: int, chosen: Int32, panels: Buffer
) -> None:
    """`chosen` holds centre numbers, or -1 for none, and fills whole panels."""
    count = chosen.size // panel_size(pool)
    arguments = centers, width, chosen, count, panels
    pool.launch(DISTANCES, "pack_panels", count, *arguments, item_work=panel_size(pool) * width)


class Points:
    """Rows (n, d) that many passes will read, kept wherever those run quickest.

    All passes run in one place: BLAS threads spin after a call, on the cores that PoCL needs.
    """

    def __init__(self, rows: Float32, clusters: int, compute: Compute) -> None:
        self.rows = rows
        self.count, self.width = rows.shape
        # An iteration costs NumPy a few calls for each cluster, and a device several launches.
        seconds = numpy_seconds(self.count, clusters, self.width) + clusters * 10e-6
        work = max(tile_work(clusters, self.width), MOST_ROW_VISITS * self.width)
        self.pool = compute.device_for(seconds / 2, rows.nbytes, work)

    @cached_property
    def buffer(self) -> Buffer:
        assert self.pool
        return self.pool.upload(self.rows)

    @cached_property
    def norms(self) -> Floats:
        """Each row's squared norm, which may be infinite."""
        if self.pool:
            return self.nearest(np.zeros((1, self.width), np.float32))[1]
        with np.errstate(over="ignore"):
            return squared_norms(self.rows)

    def nearest(self, centers: Float32) -> tuple[Indices, Floats]:
        """Each row's nearest centre, the lower of a tie, and its squared distance."""
        if self.pool is None:
            return self._nearest_on_host(DotProducts(centers), len(centers))
        nearest, least = np.empty(self.count, np.int32), np.empty(self.count, np.float32)
        panels = Panels(self.pool, centers)
        panels.launch("nearest_centers", self.buffer, self.count, Output(nearest), Output(least))
        return nearest.astype(np.int64), least

    def between(self, these: Float32, those: Float32) -> Float32:
        """Squared distances (len(these), len(those)) between centres, or between a few rows."""
        if self.pool:
            matrix = np.empty((len(these), len(those)), np.float32)
            Panels(self.pool, those).launch("all_distances", these, len(these), Output(matrix))
            return matrix
        doubles = these.astype(np.float64)
        distances = DotProducts(those.astype(np.float64)).scores(doubles)
        distances += squared_norms(doubles)[:, None]
        return np.maximum(distances, 0, dtype=np.float32)

    def _nearest_on_host(self, products: "DotProducts", centers: int) -> tuple[Indices, Floats]:
        rows, norms = self.rows, self.norms
        parts = blocks(self.count, centers + self.width, _THREAD_VALUES)
        found = in_threads(lambda part: products.nearest(rows[part], norms[part]), parts)
        nearest, distance = map(np.concatenate, zip(*found, strict=True))
        return nearest, distance


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.vecdot(rows, rows)
    return norms


def rounding_share(width: int, dtype: type[np.floating[Any]]) -> float:
    """Times |x|² + the least distance, this bounds the error in a gap between two distances.

    A centre in contention has |c| ≤ |x| + √distance, so far-off centres do not widen the bound.
    Rounding errors over `width` terms add as a random walk does.
    """
    return 5 * (math.sqrt(width) + 4) * float(np.finfo(dtype).eps)


class DotProducts:
    """Distances on the host, by |x|² − 2x·c + |c|², which BLAS does quickly but which cancels.

    It holds centres (k, d), ready for rows of the same precision.
    """

    def __init__(self, centers: Floats) -> None:
        self._centers = centers
        self._weights = np.multiply(centers.T, -2, order="C")
        self._norms = squared_norms(centers)
        self.rounding = rounding_share(centers.shape[1], centers.dtype.type)

    def scores(self, rows: Floats, out: Floats | None = None) -> Floats:
        """Squared distances less the row's own squared norm: (n, k), or (k,) for one vector."""
        scores: Floats = rows.dot(self._weights, out)
        scores += self._norms
        return scores

    def nearest(self, rows: Floats, norms: Floats) -> tuple[Indices, Floats]:
        """Each row's truly nearest centre, the lower of a tie, and its distance to 1 in 1,000."""
        nearest = np.empty(len(rows), np.int64)
        distance = np.empty(len(rows), rows.dtype)
        for block in blocks(len(rows), len(self._centers), SCORE_BLOCK_VALUES):
            nearest[block], distance[block] = self._nearest_in_block(rows[block], norms[block])
        return nearest, distance

    def _nearest_in_block(self, rows: Floats, norms: Floats) -> tuple[Indices, Floats]:
        scores = self.scores(rows)
        nearest, least, second = two_least(scores)
        distance = least + norms
        rounding = self.rounding * (norms + np.abs(distance))
        unsure = np.flatnonzero(second - least <= rounding)
        if len(unsure) and rows.dtype == np.float32:
            doubles = rows[unsure].astype(np.float64)
            nearest[unsure] = self._in_doubles.nearest(doubles, squared_norms(doubles))[0]
        elif len(unsure):
            contending = scores[unsure] <= (least + rounding)[unsure, None]
            nearest[unsure] = self._settle(rows[unsure], contending)
        rough = np.flatnonzero(distance <= _TRUSTED_ROUNDINGS * rounding)
        distance[rough] = squared_norms(rows[rough] - self._centers[nearest[rough]])
        return nearest, distance

    @cached_property
    def _in_doubles(self) -> "DotProducts":
        return DotProducts(self._centers.astype(np.float64))

    def _settle(self, rows: Floats, contending: Flags) -> Indices:
        row_of, center_of = np.nonzero(contending)
        distances: Float64 = np.full(contending.shape, np.inf)
        for block in blocks(len(row_of), rows.shape[1]):
            differences = rows[row_of[block]] - self._centers[center_of[block]]
            distances[row_of[block], center_of[block]] = squared_norms(differences)
        nearest: Indices = distances.argmin(axis=1)
        return nearest


def two_least(scores: Floats) -> tuple[Indices, Floats, Floats]:
    """For each row: the column of its least value, that value, and the next least."""
    flat, starts = scores.reshape(-1), np.arange(0, scores.size, scores.shape[1])
    column = scores.argmin(axis=1)
    places = starts + column
    least = flat[places]
    flat[places] = np.inf
    second = flat[starts + scores.argmin(axis=1)]
    flat[places] = least
    return column, least, second
