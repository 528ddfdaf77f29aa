"""A sheet's columns: each with a name of its own, and perhaps a role."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles
from barlens.market.files.sheet import Column, ReadOptions, Sheet, listed


@dataclass(frozen=True)
class Columns:
    all: list[Column]
    written: list[str]
    """The names in the file, which may repeat or be empty."""
    named: bool

    @cached_property
    def _roles(self) -> dict[str, list[int]]:
        return find_roles(self.written)

    @property
    def names_prices(self) -> bool:
        return {"open", "high", "low"} <= self._roles.keys()

    def with_role(self, role: str) -> list[Column]:
        return [self.all[place] for place in self._roles.get(role, ())]

    def called(self, name: str, option: str) -> Column:
        """The column that a query option names."""
        exact = [column for column in self.all if column.name == name]
        similar = [column for column in self.all if column.name.lower() == name.strip().lower()]
        if not similar:
            raise InvalidInputError(
                "unknown_column",
                f"{option}={name} names no column. The file has "
                f"{listed(column.name for column in self.all)}.",
            )
        return (exact or similar)[0]


def name_columns(sheet: Sheet, options: ReadOptions, warnings: list[str]) -> Columns:
    """Leaves out what is no data: the gap after a trailing separator, and pandas' row numbers."""
    written = list(sheet.names or [""] * len(sheet.cells))
    cells = list(sheet.cells)
    given = [name.strip() for name in options.columns.split(",")] if options.columns else []
    while len(cells) > max(len(given), 1) and not written[-1] and _is_blank(cells[-1]):
        del written[-1], cells[-1]
    if given and len(given) != len(cells):
        raise InvalidInputError(
            "wrong_width", f"columns= gives {len(given)} names, but the file has {len(cells)}."
        )
    written = given or written
    named = bool(given) or sheet.names is not None
    while named and len(cells) > 1 and _is_unnamed(written[0]):
        written[0] = ""
        if _is_row_number(cells[0]):
            warnings.append("Set aside the first column, which has no name and numbers the rows.")
        elif not _is_blank(cells[0]):
            break
        del written[0], cells[0]
    names = distinct([name or f"f{place}" for place, name in enumerate(written)])
    if renamed := [new for old, new in zip(written, names, strict=True) if old and new != old]:
        warnings.append(f"Columns that repeat a name are now called {listed(renamed)}.")
    columns = [Column(name, each, sheet.rows) for name, each in zip(names, cells, strict=True)]
    return Columns(columns, written, named)


def distinct(names: list[str]) -> list[str]:
    """A repeated `Plot` becomes `Plot_2`."""
    taken, uses, result = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
        taken.add(result[-1])
    return result


def _is_unnamed(name: str) -> bool:
    return not name or name.startswith("Unnamed: ")


def _is_blank(cells: pl.Series) -> bool:
    return not cells.count() or (cells.dtype == pl.String and not cells.str.contains(r"\S").any())


def _is_row_number(cells: pl.Series) -> bool:
    """Rows may have been dropped or shuffled since. Epochs and packed dates are larger."""
    if cells.dtype.is_temporal():
        return False
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    return bool(np.all((numbers >= 0) & (numbers < 1e7) & (numbers == np.rint(numbers))))
