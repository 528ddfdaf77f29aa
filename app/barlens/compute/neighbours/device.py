"""The search on an OpenCL device. `kernels/neighbours.cl` gives the layouts."""

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.compute.neighbours.points import NO_NEIGHBOUR, LabelledPoints, Metric
from barlens.compute.pool import Argument, DevicePool, Output
from barlens.compute.program import Program

NEIGHBOURS = Program(
    "neighbours",
    {
        "avx512": {"LANES": 16, "VECTORS": 4, "ROWS": 2, "MIRROR": 1},
        "simd": {"LANES": 8, "VECTORS": 4, "ROWS": 2, "MIRROR": 1},
        "gpu": {"LANES": 4, "VECTORS": 1, "ROWS": 4, "MIRROR": 0},
    },
    headers=("tiles",),
)

_WORD_BYTES = 4
_NO_KEY = np.iinfo(np.int32).max << 32

# Several, so that a core that is slowed by other work leaves its share to the rest.
_SLOTS_PER_CORE = 4
_GPU_SLOTS = 32


class DeviceSearch:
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
        keys = np.full((self._slots, 2, self._padded_rows), _NO_KEY, np.int64)
        inputs: list[Argument] = [self._stored, metric.stored_weight, *self._per_row, self._gap]
        self._measure("nearest_hit_and_miss", metric, *inputs, Output(keys))
        least = keys.min(axis=0)[:, : self._rows]
        return np.where(least < _NO_KEY, least & 0xFFFFFFFF, NO_NEIGHBOUR)

    def _measure(self, kernel: str, metric: Metric, *arguments: Argument) -> None:
        chosen = metric.features.astype(np.int32)
        weighted = self._weighted, self._totals, self._rows, len(chosen)
        weighing = self._values, self._width, chosen, metric.weights
        self._pool.launch(NEIGHBOURS, "weigh_rows", self._panels, *weighing, *weighted)
        sharing = self._padded_rows, self._slots
        self._pool.launch(NEIGHBOURS, kernel, self._items, *weighted, *sharing, *arguments)
