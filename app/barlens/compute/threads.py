"""Shares NumPy's work among the cores, a block to a thread.

BLAS would use its own threads for products alone. They also spin after each call, on the cores that
PoCL needs, and the order of its sums depends on how many there are. So it is held to one.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from barlens.compute.devices import usable_cores

Block = TypeVar("Block")
Result = TypeVar("Result")

CALL_VALUES = 1 << 18
"""What one NumPy call should cover. After smaller ones, threads queue for Python's lock."""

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
