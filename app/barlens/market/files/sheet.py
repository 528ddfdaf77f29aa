"""A file's cells in rows and columns, before anything is known of their meaning."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from barlens.arrays import Flags, Indices
from barlens.errors import InvalidInputError, LimitError
from barlens.market.column_names import list_names
from barlens.market.files.cells import EMPTY_WORDS

MOST_COLUMNS = 10_000
_SAMPLE_CELLS = 24


@dataclass(frozen=True)
class Column:
    name: str
    cells: pl.Series
    """String, Float64 or Datetime."""
    rows: Indices
    """Each cell's row in the file, from 1."""

    @cached_property
    def sample(self) -> list[str]:
        """Some cells that are not empty, from all through the column, as text."""
        cells = self.cells.drop_nulls() if self.cells.has_nulls() else self.cells
        if cells.dtype.is_temporal():
            cells = cells.head(_SAMPLE_CELLS).cast(pl.String)
        places = range(0, len(cells), len(cells) // _SAMPLE_CELLS + 1)
        texts = (_as_text(cells[place]) for place in places)
        return [text for text in texts if text.lower() not in EMPTY_WORDS]

    @cached_property
    def sample_numbers(self) -> list[float]:
        """NaN for a cell that is no plain number."""
        return [_plain_number(cell) for cell in self.sample]

    @property
    def typical_number(self) -> float:
        numbers = [number for number in self.sample_numbers if math.isfinite(number)]
        return statistics.median(numbers) if numbers else math.nan

    def quote(self, index: int) -> str:
        cell = self.cells.slice(index, 1).cast(pl.String).item()
        shown = "empty" if cell is None else repr(cell[:60])
        return f"Row {self.rows[index]}, column {self.name!r} is {shown}"

    def refuse(self, faulty: Flags, code: str, advice: str) -> None:
        """Raises for the first faulty cell, if there is one."""
        if faulty.any():
            raise InvalidInputError(code, f"{self.quote(int(faulty.argmax()))}: {advice}")


@dataclass(frozen=True)
class Sheet:
    names: list[str] | None
    """None for a file without a header."""
    cells: list[pl.Series]
    rows: Indices
    warnings: list[str] = field(default_factory=list)
    footer_lines: int = 0
    has_semicolons: bool = False
    """Spreadsheets use them in countries where 1.234 is over a thousand."""
    shows_decimal_point: bool = False
    """Whether columns that are already numbers were written with one."""


def _as_text(cell: str | float) -> str:
    return cell.strip() if isinstance(cell, str) else str(cell).removesuffix(".0")


def _plain_number(cell: str) -> float:
    try:
        return math.nan if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def row_numbers(count: int, first: int = 1) -> Indices:
    return np.arange(first, first + count)


def require_shape(rows: int, columns: int, file_bytes: int) -> None:
    """Keeps a small file from standing for a huge grid of cells that it does not hold."""
    if columns > MOST_COLUMNS:
        raise LimitError(
            "too_many_columns", f"The file has {columns:,} columns. The most is {MOST_COLUMNS:,}."
        )
    if rows * columns > 2 * file_bytes + 1_000_000:
        raise InvalidInputError(
            "ragged_rows", f"Most rows hold few of the {columns:,} columns. Give each row them all."
        )


def no_rows() -> InvalidInputError:
    return InvalidInputError("no_rows", "The file has no rows of numbers. Check the export.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """Each is cut short, since a misread file can have a whole line for a name."""
    return list_names((name[:60] for name in names), most=12)
