"""What a user can say about a file that could be read in two ways."""

from typing import Annotated, Literal

from pydantic import Field

from barlens.schema import Schema

DateOrder = Literal["dmy", "mdy", "ymd"]
ColumnName = Annotated[str, Field(min_length=1, max_length=200)]


class ReadOptions(Schema):
    """None is needed unless the reader asks for it."""

    date_order: DateOrder | None = None
    """Whether 01/02/2024 is day first or month first. `ymd` is for two-digit years."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark: whether 1,234 is over a thousand (`point`) or under two (`comma`)."""
    header: bool | None = None
    """Whether a CSV's first row is names, where they look like numbers."""
    columns: str | None = Field(default=None, min_length=1, max_length=5000)
    """Names for all columns, in order, separated by commas. They replace a header."""
    time: ColumnName | None = None
    """The column that holds the time, or `none` to read the file without one."""
    open: ColumnName | None = None
    """The column that holds the open."""
    high: ColumnName | None = None
    """The column that holds the high."""
    low: ColumnName | None = None
    """The column that holds the low."""
    close: ColumnName | None = None
    """The column that holds the close."""
    encoding: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{1,30}$")
    """Such as `cp1251`, where names come out garbled."""
