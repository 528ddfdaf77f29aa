"""The columns of a CSV that can become numbers or times as they are read, to spare their text."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from barlens.market.column_names import find_roles
from barlens.market.files.csv_outline import Outline
from barlens.market.files.sheet import clear_decimal_pattern
from barlens.market.times import date_format, parse_format

_PLAIN_NUMBER = {mark: re.compile(rf"-?[0-9]*[{mark}]?[0-9]*(?:e-[0-9]+)?") for mark in ".,"}
_CLEAR_DECIMAL = {mark: re.compile(clear_decimal_pattern(mark)) for mark in ".,"}
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")
_PLAIN_TIME = re.compile(r"%Y.?%m.?%d.%H(:%M(:%S(%.f|\.%\df)?)?|%M%S)(Z|%#z)?")


@dataclass(frozen=True)
class CellTypes:
    """By the place of the column. A block that holds any other cell keeps that column as text."""

    numbers: dict[int, pl.DataType] = field(default_factory=dict)
    mark: str = "."
    """The decimal mark of the columns of floats."""
    time_formats: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, outline: Outline, decimal: str | None, with_times: bool) -> Self:
        """From the sample, where it can be read in only one way."""
        rows = (row.cells[: outline.width] for row in outline.sample)
        columns = dict(enumerate(zip(*rows, strict=True)))
        numbers: dict[int, pl.DataType] = {
            place: pl.Int64()
            for place, cells in columns.items()
            if all(map(_WHOLE_NUMBER.fullmatch, cells)) and not _may_be_code(outline, place, cells)
        }
        mark, floats = ".", [] if decimal == "comma" else _float_columns(columns, ".")
        if not floats and decimal != "point" and outline.separator != ",":
            mark, floats = ",", _float_columns(columns, ",")
        numbers |= dict.fromkeys(floats, pl.Float64())
        return cls(numbers, mark if floats else ".", _time_formats(columns) if with_times else {})

    def loosened(self) -> Self:
        """For another try at a block. Whole numbers may go on to fractions, and any to words."""
        floats = {place: dtype for place, dtype in self.numbers.items() if dtype.is_float()}
        return replace(self, numbers=floats if len(floats) < len(self.numbers) else {})

    def convert(self, place: int, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return cells
        with suppress(pl.exceptions.InvalidOperationError):
            if place in self.numbers:
                return self._with_point(cells).cast(self.numbers[place])
        if place in self.time_formats:
            times = parse_format(cells, self.time_formats[place])
            if times.null_count() == cells.null_count():
                return times
        return cells

    def as_text(self, cells: pl.Series) -> pl.Series:
        """Undoes `convert`, for a column that has text in another block."""
        text = cells.cast(pl.String)
        is_changed = self.mark != "." and cells.dtype == pl.Float64
        return text.str.replace(".", self.mark, literal=True) if is_changed else text

    def _with_point(self, text: pl.Series) -> pl.Series:
        """The marks change places, so a point that groups thousands makes the cell no number."""
        return text if self.mark == "." else text.str.replace_many({",": ".", ".": ","})


def _float_columns(columns: dict[int, tuple[str, ...]], mark: str) -> list[int]:
    return [
        place
        for place, cells in columns.items()
        if any(_CLEAR_DECIMAL[mark].search(cell) for cell in cells if cell != mark)
        and all(map(_PLAIN_NUMBER[mark].fullmatch, cells))
    ]


def _may_be_code(outline: Outline, place: int, cells: tuple[str, ...]) -> bool:
    """A clock such as 093000, or a symbol such as 000001, needs its zeros."""
    is_symbol = "symbol" in find_roles((outline.names or [])[place : place + 1])
    return is_symbol or set(map(len, cells)) in ({4}, {6})


def _time_formats(columns: dict[int, tuple[str, ...]]) -> dict[int, str]:
    patterns = {place: date_format(cells[-1], order=None) for place, cells in columns.items()}
    return {place: each for place, each in patterns.items() if each and _PLAIN_TIME.fullmatch(each)}
