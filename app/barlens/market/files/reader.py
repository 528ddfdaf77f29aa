"""From bytes to a Table: unpack, find the cells, find their meaning, put the rows in order."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from barlens.arrays import Flags, Float64, Indices
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles
from barlens.market.feeds import FORMING_ROLES, choose_symbol, forming_bars, only_forming
from barlens.market.files.columns import Columns, distinct, name_columns
from barlens.market.files.containers import arrow_sheet, as_utf8, is_arrow, is_workbook, unpack
from barlens.market.files.csv_text import csv_sheet
from barlens.market.files.json_text import is_json, json_sheet
from barlens.market.files.numbers import past_largest, read_numbers
from barlens.market.files.prices import find_prices, require_prices, require_whole_last_row
from barlens.market.files.sheet import (
    EMPTY_WORDS,
    Column,
    Content,
    ReadOptions,
    Sheet,
    counted,
    listed,
    no_rows,
    skipped,
)
from barlens.market.files.symbols import pick_columns, pick_rows, symbols_in_rows
from barlens.market.files.time_columns import find_time, read_times
from barlens.market.files.trade_lists import read_trades, trades_in_report
from barlens.market.files.workbooks import is_page, page_text, workbook_text
from barlens.market.quality import broken_bar_warnings, require_possible
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.times import iso_times, order_and_repeats


@dataclass(frozen=True)
class Reading:
    table: Table
    warnings: list[str]
    named: bool = True
    """Whether the column names are the file's or the user's, and not f0, f1…"""
    set_aside: tuple[str, ...] = ()
    """The file's columns that are not among the table's: its time, and text."""
    file_rows: Indices | None = None
    """Each row's number in the file."""
    skipped_rows: int = 0
    """Below the header: empty rows, footers and repeats."""
    symbol: str | None = None
    """The one that the file names, or else the option's."""


def read_table(body: Content, options: ReadOptions, max_bytes: int) -> Reading:
    """Raises LimitError past `max_bytes` unpacked, and InvalidInputError rather than guess."""
    encoding_notes: list[str] = []
    try:
        sheet = _find_sheet(unpack(body, max_bytes), options, max_bytes, encoding_notes)
        # The text is as large as the table to come.
        del body
        return _read_sheet(sheet, options, [*encoding_notes])
    except InvalidInputError as error:
        if not encoding_notes:
            raise
        # A wrong guess at the encoding may be the cause.
        raise InvalidInputError(error.code, " ".join([error.detail, *encoding_notes])) from error


def _find_sheet(body: Content, options: ReadOptions, max_bytes: int, notes: list[str]) -> Sheet:
    if is_arrow(body):
        return arrow_sheet(bytes(body), max_bytes)
    text = _text(body, options, notes)
    if is_json(text):
        return json_sheet(bytes(text), options, max_bytes)
    may_be_report = options.trades is not False and not options.columns
    report = trades_in_report(text, max_bytes) if may_be_report else None
    return report or csv_sheet(text, options, max_bytes)


def _read_sheet(sheet: Sheet, options: ReadOptions, warnings: list[str]) -> Reading:
    warnings += sheet.warnings
    row_count = len(sheet.rows) + sheet.footer_lines
    sheet = _without_empty_rows(pick_columns(sheet, options), warnings)
    columns = name_columns(sheet, options, warnings)
    symbol_column, symbols = symbols_in_rows(columns)
    if symbol_column and symbols and options.symbol:
        sheet = pick_rows(sheet, symbol_column, symbols, choose_symbol(symbols, options.symbol))
        columns = name_columns(sheet, options, [])
    if trades := read_trades(columns, sheet, options, warnings):
        table, rows = trades
        set_aside = tuple(each.name for each in columns.all if each.name not in table.columns)
    else:
        table, rows, set_aside = _bars_or_table(columns, sheet, options, warnings)
    symbol = options.symbol or sheet.symbol
    # A table of features may pool symbols.
    if symbols and not options.symbol and (trades or table.kind == "bars" or len(symbols) == 1):
        symbol = choose_symbol(symbols, None)
    if table.kind == "bars":
        table, rows, flags = _without_forming_bars(table, rows, warnings)
        table, rows = _with_whole_bars(table, rows, warnings)
        set_aside += flags
    order = _time_order(table, rows, warnings)
    table, rows = table.take(order), rows[order]
    return Reading(table, warnings, columns.named, set_aside, rows, row_count - len(rows), symbol)


def _bars_or_table(
    columns: Columns, sheet: Sheet, options: ReadOptions, warnings: list[str]
) -> tuple[Table, Indices, tuple[str, ...]]:
    """With each row's number, and the columns that are set aside."""
    time_parts = find_time(columns, options)
    time = read_times(time_parts, options.date_order) if time_parts else None
    others = {column.name: column for column in columns.all}
    for part in time_parts:
        del others[part.name]
    numbers = read_numbers(list(others.values()), sheet, options, warnings)
    roles = (
        {}
        if time is None
        else find_prices(columns, Table(numbers, time), sheet.layout, options, warnings)
    )
    prices = [columns.called(roles[role], role) for role in PRICE_COLUMNS if role in roles]
    if prices:
        require_prices(prices, numbers)
        require_whole_last_row(prices, numbers, columns.all[-1], sheet.unended)
    if text := [name for name in others if name not in numbers]:
        warnings.append(f"Set aside columns that are not numbers: {listed(text)}.")
    if not numbers:
        raise no_rows()
    numbers = {name: _finite(others[name], values, warnings) for name, values in numbers.items()}
    table = Table(_renamed(numbers, roles, columns), time)
    if columns.names_prices and not time_parts and not options.time:
        warnings.append("No column is the time, so this is a table. For bars, pass time=NAME.")
    return table, sheet.rows, (*(part.name for part in time_parts), *text)


def _text(body: Content, options: ReadOptions, warnings: list[str]) -> Content:
    """In UTF-8: JSON, or rows of cells."""
    if is_workbook(body):
        return workbook_text(bytes(body), options.sheet)
    text = as_utf8(body, options.encoding, warnings)
    # MetaTrader ends a body with a NUL, which old bytes may follow.
    if (end := text.find(b"\0")) >= 0:
        text, leftover = text[:end], text[end:]
        # Cut-off JSON fails to parse, but a cut-off CSV would lose its other rows.
        if leftover.strip(b"\0") and not is_json(text):
            raise InvalidInputError(
                "bad_csv",
                f"Row {len(text.splitlines())} has a NUL byte, with more after it. The file is "
                "damaged, or of no known kind. From MetaTrader, send only the string's own bytes.",
            )
    if is_page(text):
        return page_text(bytes(text))
    # DOS ends a file with 0x1A.
    return text[:-1] if text[-1:] == b"\x1a" else text


def _without_forming_bars(
    bars: Table, rows: Indices, warnings: list[str]
) -> tuple[Table, Indices, tuple[str, ...]]:
    """Also gives the columns that only flag them."""
    names, flags = list(bars.columns), []
    for role, places in find_roles(names).items():
        if role not in FORMING_ROLES or bars.time is None:
            continue
        forming = forming_bars(role, bars.columns[name := names[places[0]]], bars.time)
        if forming is not None and role != "close_time":
            flags.append(name)
        if forming is not None and forming.any():
            if forming.all():
                raise only_forming()
            warnings.append(skipped(rows[forming], "forming bar"))
            bars, rows = bars.take(~forming), rows[~forming]
    kept = {name: values for name, values in bars.columns.items() if name not in flags}
    return Table(kept, bars.time), rows, tuple(flags)


def _finite(column: Column, values: Float64, warnings: list[str]) -> Float64:
    if not (too_large := past_largest(values)).any():
        return values
    advice = "that is not finite, as after a division by zero. Correct it, or leave it empty."
    column.refuse(np.isinf(values), "bad_cell", advice)
    warnings.append(
        f"Read MetaTrader's EMPTY_VALUE as empty in {counted(too_large.sum(), 'cell')} "
        f"of {column.name!r}."
    )
    return np.where(too_large, np.nan, values)


def _renamed(
    numbers: dict[str, Float64], roles: dict[str, str], columns: Columns
) -> dict[str, Float64]:
    """The columns that have a role come first, under its name."""
    rest = [name for name in numbers if name not in roles.values()]
    names = distinct([*roles, *rest])
    if not columns.named and not roles:
        names = [f"f{place}" for place in range(len(rest))]
    return {new: numbers[old] for new, old in zip(names, [*roles.values(), *rest], strict=True)}


def _with_whole_bars(bars: Table, rows: Indices, warnings: list[str]) -> tuple[Table, Indices]:
    """Skips rows with no price at all, or only zeros, which vendors write for holidays."""
    empty = np.isnan(bars.columns["close"]) | bars.unfilled_bars()
    if empty.all():
        raise no_rows()
    if empty.any():
        warnings.append(skipped(rows[empty], "empty row"))
        bars, rows = bars.take(~empty), rows[~empty]
    require_possible(bars, lambda row: f"row {rows[row]}")
    warnings += broken_bar_warnings(bars)
    return bars, rows


def _without_empty_rows(sheet: Sheet, warnings: list[str]) -> Sheet:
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
    return sheet.keep(~empty)


def _is_empty(cells: pl.Series) -> Flags:
    if cells.dtype.is_float():
        empty: Flags = np.isnan(cells.to_numpy())
        return empty
    if cells.dtype != pl.String:
        return cells.is_null().to_numpy()
    words = cells.str.strip_chars().str.to_lowercase()
    return words.is_in(EMPTY_WORDS).fill_null(True).to_numpy()


def _time_order(table: Table, rows: Indices, warnings: list[str]) -> Indices | slice:
    """Rows of one time keep their order in a table. In bars, the last of them wins."""
    time = table.time
    if time is None or (time[1:] > time[:-1]).all():
        return slice(None)
    order, replaced = order_and_repeats(time)
    if (time[1:] < time[:-1]).any():
        was = "newest first" if (time[1:] <= time[:-1]).all() else "out of order"
        warnings.append(f"The rows were {was}, and have been sorted by time.")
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
