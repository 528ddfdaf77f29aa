"""An error from the OpenCL driver, after a kernel has been launched."""

import pytest

from tests.faults import traps as at
from tests.faults.calls import finish, predict, submit, train
from tests.support.service import ok, refused

pytestmark = pytest.mark.parametrize("shared_site", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def served(shared_site, device_choice):
    return shared_site.serve(backend="opencl", pool_slots=2)


def test_a_device_error_fails_only_its_own_request(served, traps, name, in_background):
    train(served, name)
    answer = ok(predict(served, name))
    # More failures than slots, so a slot that each one lost would show.
    for _ in range(3):
        with traps.at(at.READING_THE_DEVICE):
            failing = in_background(predict, served, name)
            traps.caught()
            assert ok(predict(served, name)) == answer
        assert "INVALID_VALUE" in refused(failing.result(), 503, "device_error")
        assert ok(predict(served, name)) == answer
    assert ok(served.http.get("/health"))["pool"] == {"slots": 2, "busy": 0}


def test_a_device_error_fails_only_its_own_job(served, traps, name):
    train(served, name)
    with traps.at(at.READING_THE_DEVICE):
        failing, following = submit(served, name), submit(served, name)
        traps.caught()
    assert finish(served, failing, "failed")["error"]["code"] == "device_error"
    assert finish(served, following)["version"] == 2
    assert ok(predict(served, name))["softmax"] == ok(predict(served, f"{name}@1"))["softmax"]
