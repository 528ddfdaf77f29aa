"""The base of everything that is read from or written as JSON."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, WrapSerializer, WrapValidator

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"

Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]
"""Of a dataset or a model: safe in a path, a header and a file name."""

ModelRef = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}(@[1-9][0-9]{{0,8}})?$")]
"""`name` for the active version, or `name@3`."""

Symbol = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]{1,64}$")]


@dataclass(frozen=True)
class PackedRows:
    """A large body's `rows`, already checked. It reads as the lists, in a quarter of the memory."""

    matrix: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.matrix)

    def __iter__(self) -> Iterator[NDArray[np.float64]]:
        return iter(self.matrix)

    def __getitem__(self, number: int) -> Any:
        return self.matrix[number]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype, copy=copy)


def _checked_rows(rows: Any, check: Callable[[Any], Any]) -> Any:
    return rows if isinstance(rows, PackedRows) else check(rows)


def _dumped_rows(rows: Any, dump: Callable[[Any], Any]) -> Any:
    """Rows are dumped only to tell requests apart, and a hash does that."""
    if isinstance(rows, PackedRows):
        return f"{rows.matrix.shape} {hashlib.sha256(rows.matrix.data).hexdigest()}"
    return dump(rows)


# One error is enough, and a million of them would cost gigabytes.
Values = Annotated[list[float], Field(min_length=1, fail_fast=True)]
ValueRows = Annotated[
    list[Values],
    Field(min_length=1, fail_fast=True),
    WrapValidator(_checked_rows),
    WrapSerializer(_dumped_rows),
]


class Schema(BaseModel):
    """Immutable, with unknown fields and non-finite numbers refused."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )


def split_ref(ref: str) -> tuple[str, int | None]:
    name, _, version = ref.partition("@")
    return name, int(version) if version else None
