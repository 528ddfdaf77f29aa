"""Array types, and matrices that are too large to hold whole."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Float32 = NDArray[np.float32]
Float64 = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Times = NDArray[np.datetime64]

# A block of this many float64 values stays in a core's cache.
BLOCK_VALUES = 1 << 16


class Rows(Protocol):
    """A (rows, columns) float64 matrix that may build its rows on demand. An ndarray is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice | Indices, /) -> Float64: ...


def blocks(rows: int, columns: int, values: int = BLOCK_VALUES) -> Iterator[slice]:
    """Consecutive slices that cover `rows`, each of about `values` cells."""
    step = max(1, values // max(1, columns))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
