"""Which column, or pair of columns, holds the time."""

from collections.abc import Iterator

import numpy as np

from barlens.errors import InvalidInputError
from barlens.market.column_names import plain_name
from barlens.market.files import time_cells
from barlens.market.files.cells import is_value
from barlens.market.files.columns import Columns
from barlens.market.files.options import ReadOptions
from barlens.market.files.sheet import Column


def find_time(columns: Columns, options: ReadOptions) -> list[Column]:
    """No column, one, or a date and a time of day."""
    if options.time is not None and options.time.lower() == "none":
        return []
    date = columns.called(options.time, "time") if options.time else next(_dates(columns), None)
    if date is None:
        return []
    clock = next(_clocks(columns, date), None)
    return [date] if clock is None else [date, clock]


def _dates(columns: Columns) -> Iterator[Column]:
    """Likeliest first. In a table, `t` or `day` may as well be a feature, so cells must agree."""
    named = columns.with_role("time") + columns.with_role("date")
    for column in named:
        is_expected = columns.names_prices or plain_name(column.name) in ("date", "timestamp")
        holds_numbers = time_cells.holds_epochs if is_expected else time_cells.holds_recent_epochs
        if time_cells.holds_dates(column) or holds_numbers(column):
            yield column
    first = columns.all[0]
    may_be_time = not columns.written[0] if columns.named else _prices_follow(columns.all[1:])
    if may_be_time and time_cells.holds_recent_epochs(first) and _runs_one_way(first):
        yield first
    yield from filter(time_cells.holds_dates, columns.all)
    for column in named if columns.names_prices else columns.with_role("date"):
        if time_cells.holds_spreadsheet_days(column):
            yield column
    if columns.names_prices and (unknown := [each for each in named if _holds_words(each)]):
        raise InvalidInputError(
            "bad_time",
            f"{unknown[0].quote(0)}, which is no date that is known here. Write it as "
            "2024-01-02 03:00, or pass time=none to read the file without times.",
        )


def _runs_one_way(column: Column) -> bool:
    steps = np.sign(np.diff(column.sample_numbers))
    return bool(2 * abs(np.nansum(steps)) >= len(steps))


def _prices_follow(columns: list[Column]) -> bool:
    """Without a header, numbers are features unless four of one size follow them."""
    for start in (0, 1):
        sizes = [column.typical_number for column in columns[start : start + 4]]
        if len(sizes) == 4 and all(max(sizes) / 1.5 < size for size in sizes):
            return True
    return False


def _clocks(columns: Columns, date: Column) -> Iterator[Column]:
    if not time_cells.holds_whole_days(date):
        return
    for column in columns.with_role("time"):
        if column is not date and time_cells.holds_clocks(column, packed=columns.names_prices):
            yield column
    after = [column.name for column in columns.all].index(date.name) + 1
    for column in columns.all[after : after + 1]:
        if time_cells.holds_clocks(column, packed=not columns.named and _is_padded(column)):
            yield column


def _is_padded(column: Column) -> bool:
    """Without a header, only its leading zeros tell 093000 from a price."""
    cells = column.sample
    return set(map(len, cells)) in ({4}, {6}) and any(cell.startswith("0") for cell in cells)


def _holds_words(column: Column) -> bool:
    return not all(map(is_value, column.sample))
