from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from prometheus_client import REGISTRY

from barlens import resource_folder
from barlens.compute.backend import Compute, open_compute
from barlens.compute.distances import Points
from barlens.compute.pool import Output, PoolStatus, Program
from barlens.compute.self_test import warm_up, wrong_program
from barlens.errors import UnavailableError

EXP_PLUS_INDEX = Program("self_test")


def is_right(pool, seed):
    values = np.random.default_rng(seed).random(1 + seed % 200, np.float32)
    results = np.empty_like(values)
    pool.launch(
        EXP_PLUS_INDEX, "self_test", len(values), values, len(values), Output(results), item_work=1
    )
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
            opencl.pool.launch(
                EXP_PLUS_INDEX, "self_test", 1, values, np.int64(1), Output(values), item_work=1
            )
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


def test_a_gpu_gets_long_work_in_slices_that_give_the_same_results(device_choice, monkeypatch):
    def launches():
        labels = {"kernel": "nearest_hit_and_miss"}
        return REGISTRY.get_sample_value("barlens_kernel_launches_total", labels) or 0

    monkeypatch.setattr("barlens.compute.pool._MOST_LAUNCH_WORK", 1)
    pool, before = open_compute(device_choice, "opencl", 1, "gpu").pool, launches()
    assert wrong_program(pool) is None
    assert launches() - before > 10


def test_a_gpu_is_spared_a_work_item_that_could_outlast_its_watchdog(device_choice, opencl):
    gpu = open_compute(device_choice, "opencl", 1, "gpu")
    wide = np.zeros((1, 1000), np.float32)
    assert Points(wide, 500, gpu).pool is gpu.pool
    assert Points(wide, 20_000, gpu).pool is None
    assert Points(wide, 20_000, opencl).pool is opencl.pool


def test_auto_gives_up_a_device_only_for_the_devices_own_errors(opencl, caplog):
    def work():
        return compute.pool.allocate(1 << 60) if compute.pool else "on NumPy"

    def loses_the_database():
        raise UnavailableError("database_unavailable", "It is away.")

    compute = Compute("auto", opencl.pool, "A card")
    with pytest.raises(UnavailableError, match="away"):
        compute.with_fallback(loses_the_database)
    assert compute.backend == "auto"
    assert compute.with_fallback(work) == "on NumPy"
    assert (compute.backend, compute.device_name) == ("numpy", None)
    assert "A card failed, so NumPy is used" in caplog.text
