import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from barlens import threads
from barlens.threads import in_threads, mapped_ahead, usable_cores


def fewest_blas_threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(threads, "THREAD_COUNT", 2)
    with threadpool_limits(2):
        yield


def test_results_keep_their_order_and_blas_its_threads_afterwards():
    found = in_threads(lambda block: (block, fewest_blas_threads()), range(5))
    assert found == [(block, 1) for block in range(5)]
    assert fewest_blas_threads() == 2


def test_the_first_blocks_error_is_raised():
    with pytest.raises(KeyError, match="b"):
        in_threads({"a": 1}.__getitem__, "abc")
    assert fewest_blas_threads() == 2


def test_no_block_still_runs_once_an_error_is_raised(monkeypatch):
    both, ended = threading.Barrier(2, timeout=30), []

    def work(block):
        both.wait()
        time.sleep(0.05 / block)
        ended.append(block)

    with ThreadPoolExecutor(2) as two:
        monkeypatch.setattr(threads, "_THREADS", two)
        with pytest.raises(ZeroDivisionError):
            in_threads(work, [0, 1])
        assert ended == [1]


def test_work_runs_only_a_little_ahead_and_its_rest_is_dropped():
    begun = []
    with mapped_ahead(lambda block: begun.append(block) or -block, range(100), 2, 3) as results:
        assert [next(results) for _ in range(5)] == [0, -1, -2, -3, -4]
    assert 5 <= len(begun) <= 5 + 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_cores_follow_affinity_and_quota(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
