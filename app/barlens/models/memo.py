"""Results that one fit leaves for the next, such as features, labels and selections."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

Value = TypeVar("Value")


def _pickled_size(value: object) -> int:
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(array.raw().nbytes for array in arrays)


class Memo:
    """Keeps the latest results that fit in so many bytes. Whoever gets one must not change it.

    A key must name all that its result depends on. Then a hit changes nothing but the time.
    """

    def __init__(self, most_bytes: int) -> None:
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(most_bytes, lambda each: each[1])
        self._lock = threading.Lock()

    def get(
        self,
        key: Callable[[], Hashable],
        make: Callable[[], Value],
        size: Callable[[Value], int] = _pickled_size,
    ) -> Value:
        """The key is worked out only if the memo has any room."""
        if not self._kept.maxsize:
            return make()
        name = key()
        with self._lock:
            found = self._kept.get(name)
        if found:
            value: Value = found[0]
            return value
        value = make()
        if (weight := size(value)) <= self._kept.maxsize:
            with self._lock:
                self._kept[name] = value, weight
        return value


NO_MEMO = Memo(0)


def digest(*arrays: NDArray[Any] | None) -> bytes:
    """Stands for these arrays in a key."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(b"none" if array is None else f"{array.dtype}{array.shape}".encode())
        if array is not None:
            total.update(np.ascontiguousarray(array).view(np.uint8).data)
    return total.digest()
