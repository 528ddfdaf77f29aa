import os
import subprocess
import sys
from types import SimpleNamespace

import pyopencl as cl
import pytest

from barlens.compute import devices
from barlens.compute.backend import open_compute
from barlens.compute.devices import DeviceChoice, choose_device, prepare_environment
from barlens.compute.self_test import preference
from barlens.errors import UnavailableError
from barlens.threads import usable_cores

# A stand-in for the self-test, where each device's name says how its driver behaves.
DRIVERS = """
import json, os, sys, time
names, rank = sys.argv[1].split(), int(sys.argv[2])
if "unlistable" in names:
    sys.exit("libOpenCL is broken")
listing = [dict(name=name, driver="d", platform_number=0, device_number=0) for name in names]
print("a driver's chatter\\ndevices: " + json.dumps(listing), flush=True)
if names and names[rank] == "aborts":
    print("ld: not found", file=sys.stderr, flush=True)
    os.kill(os.getpid(), 9)
if names and names[rank] == "hangs":
    time.sleep(60)
"""


@pytest.fixture
def install(monkeypatch):
    return lambda names: monkeypatch.setattr(
        devices, "_SELF_TEST", (sys.executable, "-c", DRIVERS, names)
    )


def test_falls_to_the_next_device_and_says_why(install):
    install("aborts works spare")
    choice = choose_device("auto")
    assert choice.device.name == "works"
    assert "aborts (d) failed its self-test: ld: not found" in choice.reason


def test_gives_up_on_a_device_that_hangs(install, monkeypatch):
    install("hangs works")
    monkeypatch.setattr(devices, "_SELF_TEST_SECONDS", 1.5)
    choice = choose_device("auto")
    assert choice.device.name == "works"
    assert "no answer" in choice.reason


@pytest.mark.parametrize(
    ("names", "cause"),
    [("", "No OpenCL device"), ("aborts", "ld: not found"), ("unlistable", "libOpenCL is broken")],
)
def test_without_a_working_device_auto_uses_numpy_and_opencl_refuses(install, names, cause):
    install(names)
    choice = choose_device("auto")
    assert cause in choice.reason
    assert "apt install" in choice.reason
    assert open_compute(choice, "auto", 1).backend == "numpy"
    with pytest.raises(UnavailableError, match=cause):
        choose_device("opencl")


def test_numpy_tests_no_device(install):
    install("works")
    assert choose_device("numpy").device is None


def test_lists_every_device_with_its_fault(install):
    install("works aborts spare")
    assert [test.fault is None for test in devices.run_self_tests()] == [True, False, True]


def test_a_name_that_matches_no_device_is_reported():
    assert "BARLENS_DEVICE=no such card" in choose_device("auto", "no such card").reason


def test_prefers_a_gpu_then_the_systems_pocl():
    def device(kind, version="", units=1, shared=True):
        platform = SimpleNamespace(version=version)
        return SimpleNamespace(
            type=kind, platform=platform, max_compute_units=units, host_unified_memory=shared
        )

    best_first = [
        device(cl.device_type.GPU, shared=False),
        device(cl.device_type.GPU, units=96),
        device(cl.device_type.CPU, "OpenCL 3.0 PoCL 3.1+debian", units=128),
        device(cl.device_type.CPU, "OpenCL 3.0 PoCL 3.0-rc2", units=256),
    ]
    worst_first = best_first[::-1]
    assert sorted(worst_first, key=preference) == best_first


def test_a_device_that_has_gone_is_not_replaced_by_another(device_choice):
    gone = device_choice.device.model_copy(update={"name": "unplugged"})
    with pytest.raises(UnavailableError, match="unplugged"):
        open_compute(DeviceChoice(device=gone, reason=""), "opencl", 1)
    compute = open_compute(DeviceChoice(device=gone, reason=""), "auto", 1)
    assert (compute.backend, compute.pool) == ("numpy", None)
    assert "unplugged" in compute.fault


def test_a_choice_opens_in_a_process_whose_home_cannot_be_written(device_choice, tmp_path):
    # Under a file, not even root can make a folder.
    (tmp_path / "file").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("POCL_", "XDG_", "PYOPENCL_"))}
    script = """
import sys
from barlens.compute.backend import DeviceChoice, open_compute
print(open_compute(DeviceChoice.model_validate_json(sys.argv[1]), "opencl", 1).device_name)
"""
    child = subprocess.run(
        [sys.executable, "-c", script, device_choice.model_dump_json()],
        env=kept | {"HOME": str(tmp_path / "file")},
        capture_output=True,
        text=True,
    )
    assert child.stdout.strip() == device_choice.device.name, child.stderr


@pytest.mark.parametrize(
    ("given", "threads"), [({}, str(usable_cores())), ({"POCL_MAX_PTHREAD_COUNT": "77"}, "77")]
)
def test_every_version_of_pocl_gets_the_same_thread_count(given, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", {"POCL_CACHE_DIR": "kept", **given})
    prepare_environment()
    assert os.environ["POCL_MAX_PTHREAD_COUNT"] == os.environ["POCL_CPU_MAX_CU_COUNT"] == threads
    assert os.environ["POCL_CACHE_DIR"] == "kept"
