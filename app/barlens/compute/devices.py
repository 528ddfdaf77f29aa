"""Finds the best OpenCL device that really works, without opening one in this process."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Self

import pyopencl as cl

from barlens.errors import UnavailableError
from barlens.schema import Schema
from barlens.settings import Backend
from barlens.threads import usable_cores

LISTING_PREFIX = "devices: "

_SELF_TEST = (sys.executable, "-P", "-m", "barlens.compute.self_test")
_SELF_TEST_SECONDS = 120
_FAULT_CHARACTERS = 300
_ADVICE = (
    "Training is several times quicker with OpenCL. Install your GPU's driver or, for the CPU, "
    "your system's PoCL and a linker "
    "(Debian and Ubuntu: apt install pocl-opencl-icd binutils libc6-dev)."
)


class DeviceAddress(Schema):
    """What another process on this machine needs to open the same device."""

    name: str
    driver: str
    platform_number: int
    device_number: int

    @classmethod
    def of(cls, device: cl.Device, platform_number: int, device_number: int) -> Self:
        return cls(
            name=device.name.strip(),
            driver=f"{device.platform.name} {device.driver_version}".strip(),
            platform_number=platform_number,
            device_number=device_number,
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.driver})"


class DeviceTest(Schema):
    device: DeviceAddress
    fault: str | None
    """None if the device passed."""


class DeviceChoice(Schema):
    device: DeviceAddress | None
    """None means NumPy."""
    reason: str
    """For the operator: what was chosen, what failed, and what to install."""


def choose_device(backend: Backend, device: str | None = None) -> DeviceChoice:
    """The best working device whose name or driver holds `device`, else NumPy."""
    if backend == "numpy":
        return DeviceChoice(device=None, reason="BARLENS_BACKEND is numpy.")
    faults: list[str] = []
    try:
        for test in run_self_tests(device, until_one_passes=True):
            if test.fault is None:
                reason = " ".join([f"{test.device} passed its self-test.", *faults])
                return DeviceChoice(device=test.device, reason=reason)
            faults.append(f"{test.device} failed its self-test: {test.fault}.")
    except UnavailableError as error:
        faults.append(error.detail)
    if device and not faults:
        reason = f"No OpenCL device matches BARLENS_DEVICE={device}. See `barlens devices`."
    else:
        reason = " ".join([*(faults or ["No OpenCL device was found."]), _ADVICE])
    if backend == "opencl":
        raise UnavailableError("no_device", f"BARLENS_BACKEND is opencl. {reason}")
    return DeviceChoice(device=None, reason=reason)


def run_self_tests(name: str | None = None, *, until_one_passes: bool = False) -> list[DeviceTest]:
    """Tests the devices that match `name`, best first, each in a process of its own.

    Only a search for one that passes trusts the record of an earlier pass.
    """
    prepare_environment()
    tests: list[DeviceTest] = []
    while True:
        devices, fault = _test_in_child(len(tests), name or "", again=not until_one_passes)
        if len(tests) < len(devices):
            tests.append(DeviceTest(device=devices[len(tests)], fault=fault))
        if len(tests) >= len(devices) or (until_one_passes and fault is None):
            return tests


def _test_in_child(rank: int, name: str, again: bool) -> tuple[list[DeviceAddress], str | None]:
    try:
        child = subprocess.run(
            [*_SELF_TEST, str(rank), name, "again" if again else ""],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SELF_TEST_SECONDS,
        )
        output, fault = child.stdout, _fault_of(child)
    except subprocess.TimeoutExpired as error:
        output, fault = error.stdout or b"", f"no answer in {_SELF_TEST_SECONDS} s"
    for line in output.decode(errors="replace").splitlines():
        if line.startswith(LISTING_PREFIX):
            listing = json.loads(line.removeprefix(LISTING_PREFIX))
            return [DeviceAddress(**fields) for fields in listing], fault
    raise UnavailableError("no_device", f"The OpenCL devices could not be listed: {fault}.")


def _fault_of(child: subprocess.CompletedProcess[bytes]) -> str | None:
    if child.returncode == 0:
        return None
    lines = child.stderr.decode(errors="replace").strip().splitlines()
    words = [lines[-1][:_FAULT_CHARACTERS].rstrip(".")] if lines else []
    if child.returncode < 0 or not lines:
        words.append(f"the process ended with status {child.returncode}")
    return "; ".join(words)


def prepare_environment() -> None:
    """Call before the process lists a device. Variables that an operator has set stay."""
    # PoCL would start a thread for each of the host's cores. The name changed in version 4.
    names = ("POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT")
    threads = next(filter(None, map(os.environ.get, names)), str(usable_cores()))
    for name in names:
        os.environ.setdefault(name, threads)
    # It would otherwise compile a kernel again for each new size of grid or work-group.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    # It lists no device if it cannot write its cache.
    if "POCL_CACHE_DIR" not in os.environ and not _can_write_cache():
        folder = tempfile.mkdtemp(prefix="barlens-kernels-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["POCL_CACHE_DIR"] = folder


def _can_write_cache() -> bool:
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pocl"
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return False
    return True
