"""Work that other threads do ahead of the one that needs it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


@contextmanager
def mapped_ahead(
    function: Callable[[Item], Value], items: Sequence[Item], threads: int, most_ahead: int
) -> Iterator[Iterator[Value]]:
    """The results in order. Work begins at once, and what is left of it is dropped at the end."""
    if len(items) < 2:
        yield map(function, items)
        return
    pool = ThreadPoolExecutor(threads, "ahead")

    def results() -> Iterator[Value]:
        for item in items[most_ahead:]:
            yield pending.popleft().result()
            pending.append(pool.submit(function, item))
        while pending:
            yield pending.popleft().result()

    try:
        pending = deque(pool.submit(function, item) for item in items[:most_ahead])
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
