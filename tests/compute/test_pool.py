from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from prometheus_client import REGISTRY

from barlens.compute.backend import Compute, open_compute
from barlens.compute.pool import Output, PoolStatus, Program
from barlens.compute.self_test import warm_up
from barlens.errors import UnavailableError
from barlens.resources import resource_folder

EXP_PLUS_INDEX = Program("self_test")


def is_right(pool, seed):
    values = np.random.default_rng(seed).random(1 + seed % 200, np.float32)
    results = np.empty_like(values)
    pool.launch(EXP_PLUS_INDEX, "self_test", len(values), values, len(values), Output(results))
    return np.allclose(results, np.exp(values) + np.arange(len(values)), rtol=1e-5)


def test_many_threads_get_their_own_answers(opencl):
    with ThreadPoolExecutor(32) as threads:
        assert all(threads.map(lambda seed: is_right(opencl.pool, seed), range(2000)))
    assert opencl.pool_status() == PoolStatus(slots=4, busy=0)


def test_an_opencl_error_affects_only_its_own_call(opencl):
    def fails_or_is_right(seed):
        if seed % 3:
            return is_right(opencl.pool, seed)
        # The driver refuses a count of the wrong size.
        values = np.zeros(1, np.float32)
        with pytest.raises(UnavailableError) as raised:
            opencl.pool.launch(EXP_PLUS_INDEX, "self_test", 1, values, np.int64(1), Output(values))
        return raised.value.code == "device_error"

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(fails_or_is_right, range(90)))
    assert opencl.pool_status().busy == 0


def test_a_failed_build_or_allocation_is_a_device_error(opencl):
    broken = Program("self_test", {opencl.pool.family: {"index": 1}})
    with pytest.raises(UnavailableError):
        opencl.pool.compile(broken)
    with pytest.raises(UnavailableError):
        opencl.pool.allocate(1 << 60)
    assert is_right(opencl.pool, 7)


def test_launches_and_waits_are_counted(opencl):
    def counts():
        launches = REGISTRY.get_sample_value(
            "barlens_kernel_launches_total", {"kernel": "self_test"}
        )
        return np.array([launches, REGISTRY.get_sample_value("barlens_pool_wait_seconds_count")])

    assert is_right(opencl.pool, 1)
    before = counts()
    assert is_right(opencl.pool, 2)
    assert (counts() - before).tolist() == [1, 1]


def test_each_back_end_places_work_by_its_own_rule(opencl):
    auto = Compute("auto", opencl.pool)
    assert auto.device_for(1e-6) is None
    assert auto.device_for(1.0) is opencl.pool
    assert auto.device_for(1.0, largest_bytes=1 << 60) is None
    assert opencl.device_for(0.0) is opencl.pool
    assert Compute().device_for(1.0) is None


def test_warm_up_builds_every_kernel_file(device_choice, monkeypatch):
    compute = open_compute(device_choice, "auto", 1)
    built = {"self_test"}
    monkeypatch.setattr(compute.pool, "compile", lambda it: built.update((it.name, *it.headers)))
    warm_up(compute)
    assert built == {file.stem for file in resource_folder("kernels").glob("*.cl")}
