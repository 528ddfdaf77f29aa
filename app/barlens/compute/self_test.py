"""Readies a device: compiles every kernel ahead of the first job, and tests the driver.

`python -m barlens.compute.self_test RANK NAME [again]` runs apart, as a bad driver may abort. It
prints the devices whose names hold NAME, best first, as one line of JSON. Then it tests the one at
RANK, and exits with 0 only if its results are right.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from platformdirs import user_cache_path

from barlens.compute.backend import Compute
from barlens.compute.clusters import CLUSTERS, LISTED, Partition
from barlens.compute.devices import LISTING_PREFIX, DeviceAddress
from barlens.compute.distances import DISTANCES, Points
from barlens.compute.itemsets import ITEMSETS, ItemsetCounter, Itemsets, pack_rows
from barlens.compute.neighbours import NEIGHBOURS, LabelledPoints, NeighbourSearch
from barlens.compute.network import NETWORK, Lesson, start_training
from barlens.compute.pool import DevicePool, Output, Program
from barlens.compute.softmax import Centers
from barlens.errors import UnavailableError

Results = Iterator[NDArray[Any]]

_PROBE = Program("self_test")
# The only version in pocl-binary-distribution. Its compiler refuses a CPU that it does not know,
# such as a Zen 5, and no setting or build option can name another.
_PIP_POCL = "PoCL 3.0-rc"
_UNKNOWN_CPU = "this driver is too old to know this processor"
_TOLERANCE = 1e-4


# Each trial's sizes pass the end of a tile on every family of device, and fill none exactly.


def _distances(compute: Compute, rng: np.random.Generator) -> Results:
    rows, centers = rng.standard_normal((19, 9), "f4"), rng.standard_normal((37, 9), "f4")
    points = Points(rows, len(centers), compute)
    yield from points.nearest(centers)
    yield points.between(rows, centers)
    for measure in Centers(centers).softmax, Centers(centers).nearest:
        yield from measure(rows.astype(np.float64), compute)


def _clusters(compute: Compute, rng: np.random.Generator) -> Results:
    clusters, assignment = 3, np.arange(41) % 3
    points = Points(rng.standard_normal((len(assignment), 19), "f4"), clusters, compute)
    partition = Partition(points, assignment, clusters)
    yield (means := partition.means(points.rows[:clusters]))
    lists = np.full((clusters, LISTED), -1, np.int32)
    lists[:, :clusters] = (np.arange(clusters)[:, None] + np.arange(clusters)) % clusters
    yield from partition.rivals(means, lists)
    yield from partition.splits(means, np.arange(clusters), np.arange(clusters))


def _neighbours(compute: Compute, rng: np.random.Generator) -> Results:
    # Few levels give ties, and the weights' shared floor brings in the stored distances.
    rows = rng.integers(3, size=(75, 12)).astype(np.float64)
    rows[-1] = rows[0]
    points = LabelledPoints(rows, rng.integers(3, size=len(rows)), np.arange(len(rows)), gap=3)
    search = NeighbourSearch(points, compute)
    yield search.nearest(np.linspace(1, 2, 12))
    yield search.nearest(np.array([3, 2] + [1] * 10, np.float64))


def _itemsets(compute: Compute, rng: np.random.Generator) -> Results:
    counter = ItemsetCounter(pack_rows(rng.random((7, 9000)) < 0.7), compute)
    prefixes, items = rng.integers(7, size=(3, 2), dtype="i4"), rng.integers(7, size=9, dtype="i4")
    yield counter.count(Itemsets.from_pairs(prefixes, np.arange(9) // 3, items))


def _network(compute: Compute, rng: np.random.Generator) -> Results:
    layers = [rng.normal(0, 0.25, (1 + a, b)).astype("f4") for a, b in pairwise((19, 35, 5, 4))]
    codes = rng.integers(-8000, 8000, (44, 19), np.int16)
    lesson = Lesson(codes, rng.integers(4, size=44), batch=11, copies=2, rate=0.01, pull=0.01)
    trainer = start_training(layers, lesson, compute)
    yield np.array(trainer.learn(np.arange(44)))
    yield from trainer.averaged_layers()


_TRIALS: dict[Program, Callable[[Compute, np.random.Generator], Results]] = {
    DISTANCES: _distances,
    CLUSTERS: _clusters,
    NEIGHBOURS: _neighbours,
    ITEMSETS: _itemsets,
    NETWORK: _network,
}


def warm_up(compute: Compute) -> None:
    """Takes seconds once on a machine, and little after the driver has cached the results."""

    def compile_all() -> None:
        if compute.pool:
            for program in _TRIALS:
                compute.pool.compile(program)

    compute.with_fallback(compile_all)


def wrong_program(pool: DevicePool) -> str | None:
    """The name of the first program whose results are not NumPy's."""
    for program, trial in _TRIALS.items():
        computes = Compute("opencl", pool), Compute()
        results = [trial(compute, np.random.default_rng(0)) for compute in computes]
        for found, expected in zip(*results, strict=True):
            tolerance = _TOLERANCE if expected.dtype.kind == "f" else 0
            if not np.allclose(found, expected, rtol=tolerance, atol=tolerance):
                return program.name
    return None


def _fault(device: cl.Device, again: bool) -> str | None:
    """The real kernels take seconds to build, so a pass is recorded. The probe always runs."""
    pool = DevicePool(device, slots=1)
    record = _record_of(device, pool)
    values, results = np.linspace(-1, 1, 93, dtype=np.float32), np.zeros(93, np.float32)
    pool.launch(_PROBE, "self_test", 93, values, 93, Output(results), item_work=1)
    if not np.allclose(results, np.exp(values) + np.arange(93), rtol=1e-5, atol=0):
        return "a test kernel gave wrong results"
    # Where the cache cannot be written, every start tests the kernels.
    with suppress(OSError):
        if record.exists() and not again:
            return None
        record.unlink(missing_ok=True)
    if name := wrong_program(pool):
        return f"its {name} kernels gave other results than NumPy"
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
    return None


def _record_of(device: cl.Device, pool: DevicePool) -> Path:
    """The file that says that this driver has passed with this release."""
    driver = device.name, device.version, device.driver_version, device.platform.version
    release = version("barlens"), *(program.source(pool.family) for program in _TRIALS)
    digest = hashlib.sha256(json.dumps([driver, release]).encode()).hexdigest()
    return user_cache_path("barlens", appauthor=False) / "devices-passed" / digest


def _devices() -> list[tuple[DeviceAddress, cl.Device]]:
    found = []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    for platform_number, platform in enumerate(platforms):
        try:
            found += [
                (DeviceAddress.of(device, platform_number, device_number), device)
                for device_number, device in enumerate(platform.get_devices())
            ]
        except cl.Error:
            continue
    return sorted(found, key=lambda entry: preference(entry[1]))


def preference(device: cl.Device) -> tuple[bool, bool, bool, int]:
    """Lowest is best: a GPU with its own memory, any GPU, a system driver, most compute units."""
    is_gpu = bool(device.type & cl.device_type.GPU)
    is_discrete = is_gpu and not device.host_unified_memory
    is_from_pip = _PIP_POCL in device.platform.version
    return not is_discrete, not is_gpu, is_from_pip, -device.max_compute_units


def _main(rank: str, name: str, again: str = "") -> None:
    devices = [entry for entry in _devices() if name.lower() in str(entry[0]).lower()]
    print(LISTING_PREFIX + json.dumps([entry[0].model_dump() for entry in devices]), flush=True)
    try:
        if devices and (fault := _fault(devices[int(rank)][1], bool(again))):
            sys.exit(fault)
    except UnavailableError as error:
        # A build log is long, and its cause is on the line that says "error".
        lines = str(error.__cause__).splitlines()
        cause = next((line for line in lines if "error" in line), lines[0])
        sys.exit(_UNKNOWN_CPU if "unknown target CPU" in cause else cause)


if __name__ == "__main__":
    _main(*sys.argv[1:])
