"""Drops rows that hold nothing, and puts the rest in order of time."""

from dataclasses import replace

import numpy as np
import polars as pl

from barlens.arrays import Flags, Indices
from barlens.errors import InvalidInputError
from barlens.market.files.cells import EMPTY_WORDS
from barlens.market.files.sheet import Sheet, counted, no_rows
from barlens.market.table import Table
from barlens.market.times import iso_times


def without_empty_rows(sheet: Sheet, warnings: list[str]) -> Sheet:
    empty = np.ones(len(sheet.rows), bool)
    # Numbers are the quickest to check, and one full column settles it.
    for cells in sorted(sheet.cells, key=lambda cells: cells.dtype == pl.String):
        if not empty.any():
            break
        empty[empty] = _is_empty(cells if empty.all() else cells.filter(empty))
    if empty.all():
        raise no_rows()
    if not empty.any():
        return sheet
    warnings.append(skipped(sheet.rows[empty], "empty row"))
    return replace(
        sheet, cells=[each.filter(~empty) for each in sheet.cells], rows=sheet.rows[~empty]
    )


def skipped(rows: Indices, noun: str) -> str:
    return f"Skipped {counted(len(rows), noun)}, {'from' if len(rows) > 1 else 'at'} row {rows[0]}."


def time_order(table: Table, rows: Indices, warnings: list[str]) -> Indices | slice:
    """Rows of one time keep their order in a table. In bars, the last of them wins."""
    time = table.time
    if time is None or (time[1:] > time[:-1]).all():
        return slice(None)
    order = np.argsort(time, kind="stable")
    if (time[1:] < time[:-1]).any():
        was = "newest first" if (time[1:] <= time[:-1]).all() else "out of order"
        warnings.append(f"The rows were {was}, and have been sorted by time.")
    replaced = np.flatnonzero(time[order[1:]] == time[order[:-1]])
    if table.kind == "table" or not len(replaced):
        return order
    pair = order[replaced[0] :][:2]
    example = f"rows {rows[pair[0]]} and {rows[pair[1]]} are both at {iso_times(time[pair])[0]}"
    if _are_many(len(replaced), len(table)):
        raise InvalidInputError(
            "repeated_time",
            f"{len(replaced):,} of {len(table):,} bars repeat a time: {example}. The file may mix "
            "symbols, or lack the time of day. Send one symbol, or pass time=none for a table.",
        )
    warnings.append(f"Kept the last bar for {counted(len(replaced), 'repeated time')}: {example}.")
    return np.delete(order, replaced)


def _are_many(repeats: int, rows: int) -> bool:
    """Joined exports and clock changes repeat a few. A second symbol repeats half."""
    return repeats > max(5, rows / 20) or repeats > max(1, rows / 3)


def _is_empty(cells: pl.Series) -> Flags:
    if cells.dtype.is_float():
        empty: Flags = np.isnan(cells.to_numpy())
        return empty
    if cells.dtype != pl.String:
        return cells.is_null().to_numpy()
    words = cells.str.strip_chars().str.to_lowercase()
    return words.is_in(EMPTY_WORDS).fill_null(True).to_numpy()
