import pytest

from barlens.compute.backend import Compute, open_compute
from barlens.compute.devices import choose_device
from tests.support.needs import missing


@pytest.fixture(scope="session")
def device_choice():
    choice = choose_device("auto")
    if choice.device is None:
        missing(f"an OpenCL device. {choice.reason}")
    return choice


@pytest.fixture(scope="session")
def numpy_compute():
    return Compute()


@pytest.fixture(scope="session")
def opencl(device_choice):
    compute = open_compute(device_choice, "opencl", slots=4)
    yield compute
    compute.close()


@pytest.fixture(scope="session", params=["numpy_compute", "opencl"], ids=["numpy", "opencl"])
def compute(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session", params=["numpy", "avx512", "simd", "gpu"])
def every_compute(request):
    """NumPy, and the device with each family's tiles: for the tests of a kernel."""
    if request.param == "numpy":
        yield Compute()
        return
    compute = open_compute(request.getfixturevalue("device_choice"), "opencl", 4, request.param)
    yield compute
    compute.close()
