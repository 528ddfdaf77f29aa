"""A file's cells in rows and columns, before anything is known of their meaning."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from mmap import mmap
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field

from barlens.arrays import Flags, Indices
from barlens.errors import InvalidInputError, LimitError
from barlens.market.column_names import list_names
from barlens.market.times import DateOrder, is_clock, is_date
from barlens.schema import Schema, Symbol

Content = bytes | mmap
"""A file's bytes. A large one is read where it lies, without a copy."""
ColumnName = Annotated[str, Field(min_length=1, max_length=200)]
CellKind = Literal["empty", "number", "time", "text"]

MOST_COLUMNS = 10_000
_ROW_BYTES = 32
_SAMPLE_CELLS = 24

_EMPTY_WORDS = r"- -- — – . ? \n null none nil nat nan -nan nan(ind) -nan(ind) na n/a #n/a <na>"
EMPTY_WORDS = frozenset(["", *_EMPTY_WORDS.split()])
TRUTH_WORDS = {"true": "1", "false": "0"}
CURRENCIES = "$€£¥₹₽₩₺"
SPACERS = " '’\u00a0\u202f\u2009"
MULTIPLIERS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "T": "e12", "万": "e4", "亿": "e8"}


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
    symbol: Symbol | None = None
    """Picks one of a file's symbols, or tags a file that names none. Another's data is refused."""
    sheet: ColumnName | None = None
    """Which of a workbook's sheets, or of the lists in a JSON file, to read."""
    trades: bool | None = None
    """Whether the file is a list of trades, where its columns do not settle that."""


def number_pattern(mark: str) -> str:
    """Numbers with this decimal mark, such as -$1,234.5, (12.5), 1.43B and 0.39%.

    It means the same to Python and to Polars.
    """
    group = f"[{',' if mark == '.' else '.'}{SPACERS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    power = f"(?:[eE][-+]?[0-9]+| ?[{''.join(MULTIPLIERS)}])?"
    amount = f"(?:[{CURRENCIES}][{SPACERS}]?)?{digits}{power}(?:[{SPACERS}]?[%{CURRENCIES}])?"
    return f"^(?:[{CURRENCIES}]?[-+−]?{amount}|\\({amount}\\))$"


def clear_decimal_pattern(mark: str) -> str:
    """In a plain number, this mark where it cannot be the thousands separator of 1.234."""
    return f"[{mark}]([0-9]{{0,2}}|[0-9]{{4,}})$|([0-9]{{4}}|^-?0?)[{mark}]"


_NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")
_LONGEST_VALUE = 400  # MetaTrader writes EMPTY_VALUE out in all its 309 digits.


def cell_kind(cell: str) -> CellKind:
    """Of a cell without spaces around it."""
    if len(cell) > _LONGEST_VALUE:
        return "text"
    word = cell.lower()
    if word in EMPTY_WORDS:
        return "empty"
    if cell.replace(".", "", 1).isdigit() and cell.isascii():
        return "number"
    if _NUMBER.match(cell) or word in TRUTH_WORDS or word.lstrip("+-") in ("inf", "infinity"):
        return "number"
    return "time" if is_date(cell) or is_clock(cell) else "text"


def is_value(cell: str) -> bool:
    return cell_kind(cell) in ("number", "time")


@dataclass(frozen=True)
class Column:
    name: str
    cells: pl.Series
    """String, Float64, Int64 or Datetime."""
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

    @property
    def holds_words(self) -> bool:
        return not all(map(is_value, self.sample))

    def keep(self, wanted: Flags | slice) -> "Column":
        cells = self.cells[wanted] if isinstance(wanted, slice) else self.cells.filter(wanted)
        return Column(self.name, cells, self.rows[wanted])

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
    decimal_mark: str | None = None
    """The one that was written in the columns that are already floats."""
    symbol: str | None = None
    """Where the file names it outside the rows."""
    column_symbols: list[str] = field(default_factory=list)
    """A header's row of symbols, empty above a column that is no one's."""
    layout: list[str] = field(default_factory=list)
    """What an exchange whose lists look like these calls the columns after the time."""
    unended: list[list[str]] = field(default_factory=list)
    """The last rows as they are written, if the text stops without a line end."""

    def keep(self, wanted: Flags) -> Self:
        cells = [each.filter(wanted) for each in self.cells]
        return replace(self, cells=cells, rows=self.rows[wanted])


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


def too_large(max_bytes: int) -> LimitError:
    return LimitError(
        "upload_too_large",
        f"Unpacked, or at 8 bytes a value and at least {_ROW_BYTES} a row, the file is larger than "
        f"{max_bytes:,} bytes (BARLENS_MAX_UPLOAD_BYTES). Send it in parts, or raise the setting.",
    )


def require_room(rows: int, columns: int, max_bytes: int) -> None:
    """A value such as `1` takes far more room as a number, and each row has its own costs."""
    if rows * max(8 * columns, _ROW_BYTES) > max_bytes:
        raise too_large(max_bytes)


def choose_part(names: Sequence[str], wanted: str | None, plural: str) -> str:
    """One of a workbook's sheets, or of the lists in a JSON file."""
    fitting = [name for name in names if wanted is None or name.lower() == wanted.lower()]
    if len(fitting) != 1:
        raise InvalidInputError(
            "ambiguous_sheet",
            f"The file has the {plural} {listed(names)}. Pick one with sheet=NAME.",
        )
    return fitting[0]


def no_rows() -> InvalidInputError:
    return InvalidInputError("no_rows", "The file has no rows of numbers. Check the export.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """Each is cut short, since a misread file can have a whole line for a name."""
    return list_names((name[:60] for name in names), most=12)


def skipped(rows: Indices, noun: str) -> str:
    return f"Skipped {counted(len(rows), noun)}, {'from' if len(rows) > 1 else 'at'} row {rows[0]}."
