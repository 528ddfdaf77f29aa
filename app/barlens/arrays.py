"""Array types, and matrices that are too large to hold whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Float32 = NDArray[np.float32]
Float64 = NDArray[np.float64]
Floats: TypeAlias = NDArray[np.floating[Any]]
Int32 = NDArray[np.int32]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Times = NDArray[np.datetime64]

Record = TypeVar("Record")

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


@dataclass(frozen=True)
class ChosenRows:
    """Some rows of another matrix, by number."""

    source: Rows
    numbers: Indices

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.numbers), self.source.shape[1]

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        numbers = self.numbers[rows]
        # A slice of the source is quicker than a gather.
        if len(numbers) and (np.diff(numbers) == 1).all():
            return self.source[numbers[0] : numbers[-1] + 1]
        return self.source[numbers]


@dataclass(frozen=True)
class MappedRows:
    """Another matrix, seen through a function of its rows."""

    source: Rows
    convert: Callable[[Float64], Float64]
    columns: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.columns

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        return self.convert(self.source[rows])


def concatenated(parts: Sequence[Record]) -> Record:
    """Dataclasses whose fields are all arrays or None, end to end as one."""
    joined = {
        name: None if first is None else np.concatenate([getattr(part, name) for part in parts])
        for name, first in vars(parts[0]).items()
    }
    return type(parts[0])(**joined)


def spread_sample(rows: int, most: int) -> Indices:
    """Up to `most` row numbers, evenly spaced from the first row to the last."""
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(np.int64)


def require_array(array: NDArray[Any], dtype: type[np.generic], *shape: int) -> None:
    """Raises ValueError unless a stored array has this type and shape, and finite values."""
    if array.dtype != dtype or array.shape != shape:
        found = f"{array.dtype} {array.shape}"
        raise ValueError(f"expected an array of {np.dtype(dtype)} {shape}, found {found}")
    if not np.isfinite(array).all():
        raise ValueError("an array holds a value that is not finite")
