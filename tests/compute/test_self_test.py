"""The self-test and the GPU tiles on Oclgrind, which simulates a GPU's work-groups."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from prometheus_client import REGISTRY

from barlens import resource_folder
from barlens.compute.self_test import wrong_program
from tests.support.needs import missing

# Oclgrind has miscompiled optimised kernels.
SOUND = "-O0 -DINLINE=static"
CHOOSE = """
from barlens.compute.devices import choose_device, run_self_tests
{before}
choice = choose_device("auto")
print("device" if choice.device else "numpy", choice.reason)
"""


@pytest.fixture
def simulated(tmp_path):
    """Runs Python with Oclgrind as its only driver, and a cache folder of the test's own."""
    if not shutil.which("oclgrind"):
        missing("Oclgrind")

    def run(build_options, *arguments, checks=()):
        command = ["oclgrind", *checks, "--build-options", build_options, sys.executable]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run(
            [*command, *arguments], env=environment, capture_output=True, text=True
        )

    return run


def self_test(simulated, build_options):
    arguments = "-m", "barlens.compute.self_test", "0", "Oclgrind"
    return simulated(build_options, *arguments, checks=["--data-races"])


def choice(simulated, build_options, before=""):
    return simulated(build_options, "-c", CHOOSE.format(before=before)).stdout


def test_the_self_test_launches_every_kernel(opencl):
    def launches(kernel):
        return REGISTRY.get_sample_value("barlens_kernel_launches_total", {"kernel": kernel}) or 0

    source = "".join(file.read_text() for file in resource_folder("kernels").glob("*.cl"))
    before = {kernel: launches(kernel) for kernel in re.findall(r"__kernel void (\w+)", source)}
    assert wrong_program(opencl.pool) is None
    assert [kernel for kernel in before if launches(kernel) == before[kernel]] == ["self_test"]


def test_the_gpu_tiles_match_numpy_with_no_race_or_stray_access(simulated):
    test = self_test(simulated, SOUND)
    assert "Oclgrind Simulator" in test.stdout
    assert (test.returncode, test.stderr) == (0, "")


def test_the_race_check_notices_missing_barriers(simulated):
    assert "data race" in self_test(simulated, f"{SOUND} -Dbarrier=mem_fence").stderr


@pytest.mark.parametrize(
    ("fault", "program"),
    [
        ("-Dpopcount=clz", "itemsets"),
        ("-Dsqrt=cbrt", "network"),
    ],
)
def test_a_driver_that_miscompiles_one_program_is_passed_over(simulated, fault, program):
    chosen = choice(simulated, f"{SOUND} {fault}")
    assert chosen.startswith("numpy")
    assert f"its {program} kernels gave other results than NumPy" in chosen


def test_a_pass_is_trusted_until_the_devices_are_listed_again(simulated):
    faulty = f"{SOUND} -Dconvert_int4=as_int4"
    assert choice(simulated, SOUND).startswith("device")
    assert choice(simulated, faulty).startswith("device")
    assert choice(simulated, faulty, before="run_self_tests()").startswith("numpy")
