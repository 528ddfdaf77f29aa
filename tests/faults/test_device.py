"""An error from the OpenCL driver, after a kernel has been launched."""

import numpy as np
import pytest

from tests.faults import traps as at
from tests.faults.calls import finish, predict, submit, train
from tests.support.service import ok, refused

on_sqlite = pytest.mark.parametrize("shared_site", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def served(shared_site, device_choice):
    return shared_site.serve(backend="opencl", pool_slots=2)


@on_sqlite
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


@on_sqlite
def test_a_device_error_fails_only_its_own_job(served, traps, name):
    train(served, name)
    with traps.at(at.READING_THE_DEVICE):
        failing, following = submit(served, name), submit(served, name)
        traps.caught()
    assert finish(served, failing, "failed")["error"]["code"] == "device_error"
    assert finish(served, following)["version"] == 2
    assert ok(predict(served, name))["softmax"] == ok(predict(served, f"{name}@1"))["softmax"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_under_auto_a_device_that_fails_gives_way_to_numpy(site, device_choice, in_background):
    served = site.serve(backend="auto")
    # Enough work for `auto` to choose the device.
    rows = np.random.default_rng(0).normal(size=(4000, 20)).round(3).tolist()
    request, batch = {"rows": rows, "params": {"clusters": 200}}, {"model": "m", "rows": rows}
    assert train(served, "m", **request)["training"]["backend"] == "auto"
    on_device = ok(served.http.post("/softmax", json=batch))

    with site.traps.at(at.READING_THE_DEVICE):
        failing = in_background(served.http.post, "/softmax", json=batch)
        site.traps.caught()
    assert ok(failing.result())["cluster"] == on_device["cluster"]
    assert "INVALID_VALUE" in served.log

    with site.traps.at(at.READING_THE_DEVICE):
        job = submit(served, "m", **request)
        site.traps.caught()
    finish(served, job)
    assert ok(served.http.get("/models/m"))["training"]["backend"] == "numpy"
    assert served.log.count("so NumPy is used until a restart") == 2
