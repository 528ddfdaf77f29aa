"""Readies a device: compiles every kernel ahead of the first job, and tests the driver.

`python -m barlens.compute.self_test RANK [NAME]` runs apart, as a bad driver may abort.
It prints the devices whose names hold NAME, best first, as one line of JSON. Then runs a kernel on
the one at RANK, and exits with 0 only if its results are right.
"""

import json
import sys

import numpy as np
import pyopencl as cl

from barlens.compute.backend import Compute
from barlens.compute.clusters import CLUSTERS
from barlens.compute.devices import LISTING_PREFIX, DeviceAddress
from barlens.compute.distances import DISTANCES
from barlens.compute.itemsets import ITEMSETS
from barlens.compute.neighbours import NEIGHBOURS
from barlens.compute.network import NETWORK
from barlens.compute.pool import DevicePool, Output, Program
from barlens.errors import UnavailableError

_PROGRAMS: tuple[Program, ...] = (DISTANCES, CLUSTERS, NEIGHBOURS, ITEMSETS, NETWORK)
_PROGRAM = Program("self_test")
# The only version in pocl-binary-distribution. Its compiler does not know recent CPUs.
_PIP_POCL = "PoCL 3.0-rc"


def warm_up(compute: Compute) -> None:
    """Takes seconds once on a machine, and little after the driver has cached the results."""
    if compute.pool:
        for program in _PROGRAMS:
            compute.pool.compile(program)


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


def _gives_right_results(device: cl.Device) -> bool:
    values = np.linspace(-1, 1, 93, dtype=np.float32)
    results = np.zeros_like(values)
    pool = DevicePool(device, slots=1)
    pool.launch(_PROGRAM, "self_test", len(values), values, len(values), Output(results))
    return np.allclose(results, np.exp(values) + np.arange(len(values)), rtol=1e-5, atol=0)


def _main(rank: str, name: str = "") -> None:
    devices = [entry for entry in _devices() if name.lower() in str(entry[0]).lower()]
    print(LISTING_PREFIX + json.dumps([entry[0].model_dump() for entry in devices]), flush=True)
    try:
        if devices and not _gives_right_results(devices[int(rank)][1]):
            sys.exit("a test kernel gave wrong results")
    except UnavailableError as error:
        # A build log is long, and its cause is on the line that says "error".
        lines = str(error.__cause__).splitlines()
        sys.exit(next((line for line in lines if "error" in line), lines[0]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
