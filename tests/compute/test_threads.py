import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from barlens.compute import threads
from barlens.compute.threads import in_threads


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
