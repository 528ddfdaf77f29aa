"""The base of everything that is read from or written as JSON."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"

Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]
"""Of a dataset or a model: safe in a path, a header and a file name."""

ModelRef = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}(@[1-9][0-9]{{0,8}})?$")]
"""`name` for the active version, or `name@3`."""

Symbol = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]{1,64}$")]

# One error is enough, and a million of them would cost gigabytes.
Values = Annotated[list[float], Field(min_length=1, fail_fast=True)]
ValueRows = Annotated[list[Values], Field(min_length=1, fail_fast=True)]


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
