"""The search on an OpenCL device. `kernels/neighbours.cl` gives the layouts."""

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.compute.neighbours.points import Metric, Points
from barlens.compute.pool import Argument, DevicePool, Output
from barlens.compute.program import Program

NEIGHBOURS = Program(
    "neighbours",
    {
        "avx512": {"LANES": 16, "VECTORS": 2, "PEERS": 8, "PARTS": 1},
        "simd": {"LANES": 8, "VECTORS": 2, "PEERS": 4, "PARTS": 1},
        "gpu": {"LANES": 4, "VECTORS": 1, "PEERS": 4, "PARTS": 32},
    },
)

_WORD_BYTES = 4


class DeviceSearch:
    def __init__(self, values: Float64, points: Points, pool: DevicePool) -> None:
        tiles = pool.tiles(NEIGHBOURS)
        panel, self._parts = tiles["LANES"] * tiles["VECTORS"], tiles["PARTS"]
        self._rows, self._width = values.shape
        self._panels = -(-self._rows // panel)
        self._padded_rows = self._panels * panel
        self._pool = pool

        padded = np.minimum(np.arange(self._padded_rows), self._rows - 1)
        panels = values.astype(np.float32)[padded].reshape(self._panels, panel, self._width)
        self._values = pool.upload(panels.swapaxes(1, 2))
        per_row = points.classes, points.twins(), points.positions
        self._per_row = [pool.upload(numbers[padded].astype(np.int32)) for numbers in per_row]
        self._gap = points.gap
        self._weighted = pool.allocate(_WORD_BYTES * panels.size)
        self._totals = pool.allocate(_WORD_BYTES * self._padded_rows)
        self._stored = pool.allocate(_WORD_BYTES)

    def store(self, metric: Metric) -> None:
        self._stored = self._pool.allocate(_WORD_BYTES * self._padded_rows**2)
        self._measure("store_distances", metric, self._stored)

    def nearest(self, metric: Metric) -> Indices:
        found = np.empty((self._parts, 2, self._padded_rows), np.int32)
        distances = np.empty_like(found)
        inputs: list[Argument] = [self._stored, metric.stored_weight, *self._per_row, self._gap]
        self._measure("nearest_hit_and_miss", metric, *inputs, Output(found), Output(distances))
        if self._parts > 1:
            found = np.take_along_axis(found, distances.argmin(axis=0, keepdims=True), axis=0)
        return found[0, :, : self._rows].astype(np.int64)

    def _measure(self, kernel: str, metric: Metric, *arguments: Argument) -> None:
        chosen = metric.features.astype(np.int32)
        weighted = self._weighted, self._totals, self._rows, len(chosen)
        weighing = self._values, self._width, chosen, metric.weights
        self._pool.launch(NEIGHBOURS, "weigh_rows", self._panels, *weighing, *weighted)
        items = self._panels * self._parts
        self._pool.launch(NEIGHBOURS, kernel, items, *weighted, self._padded_rows, *arguments)
