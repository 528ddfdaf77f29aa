"""Shares the work of NumPy and other libraries among the cores, a block to a thread.

BLAS would use its own threads for products alone. They also spin after each call, on the cores that
PoCL needs, and the order of its sums depends on how many there are. So it is held to one.
"""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")

CALL_VALUES = 1 << 18
"""What one NumPy call should cover. After smaller ones, threads queue for Python's lock."""

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process's affinity and its container's quota allow."""
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # The other version of cgroups, or a quota of "max".
            continue
        if quota > 0:
            cores = min(cores, math.ceil(quota / period))
    return cores


# More would mostly wait for that lock.
THREAD_COUNT = min(usable_cores(), 8)
_THREADS = ThreadPoolExecutor(THREAD_COUNT, "blocks")


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than a small fit."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For the whole process. While one thread holds this, it does nothing in any other."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def in_threads(work: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """Each block's result, in order, or the error of the first that has one.

    A block should be about a millisecond's work or more, and `work` must not call this again.
    """
    blocks = list(blocks)
    if len(blocks) < 2 or THREAD_COUNT < 2:
        return list(map(work, blocks))
    with one_blas_thread():
        futures = [_THREADS.submit(work, block) for block in blocks]
        try:
            return [future.result() for future in futures]
        finally:
            # After an error, a block that went on could write into the arrays of a second try.
            wait([future for future in futures if not future.cancel()])


@contextmanager
def mapped_ahead(
    work: Callable[[Block], Result], blocks: Sequence[Block], threads: int, most_ahead: int
) -> Iterator[Iterator[Result]]:
    """The results in order, each made a little before it is needed. Any left are dropped."""
    if len(blocks) < 2:
        yield map(work, blocks)
        return
    pool = ThreadPoolExecutor(threads, "ahead")

    def results() -> Iterator[Result]:
        for block in blocks[most_ahead:]:
            yield pending.popleft().result()
            pending.append(pool.submit(work, block))
        while pending:
            yield pending.popleft().result()

    try:
        pending = deque(pool.submit(work, block) for block in blocks[:most_ahead])
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
