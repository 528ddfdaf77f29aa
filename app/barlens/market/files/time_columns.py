"""Which column, or pair of columns, holds the time, and what times its cells are."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from barlens.arrays import Times
from barlens.errors import InvalidInputError
from barlens.market.column_names import plain_name
from barlens.market.files.columns import Columns
from barlens.market.files.sheet import Column, ReadOptions
from barlens.market.times import (
    DateOrder,
    in_microseconds,
    is_clock,
    is_date,
    is_plausible,
    is_recent,
    possible_orders,
    times_from_numbers,
    times_from_text,
    times_if_alike,
)

_FEW_CELLS = 500
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_SPREADSHEET_DAYS = (20_000, 80_000)
_SMALLEST_EPOCH = 1e7
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")
_PLAIN_CLOCK = r"^\s*[0-9]+(:[0-9]+)*\s*$"
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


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
        holds_numbers = _holds_epochs if is_expected else _holds_recent_epochs
        if _holds_dates(column) or holds_numbers(column):
            yield column
    starts = columns.with_role("start") if columns.names_prices else []
    yield from (
        each for each in starts if not named and _holds_recent_epochs(each) and _is_round(each)
    )
    first = columns.all[0]
    may_be_time = not columns.written[0] if columns.named else _prices_follow(columns.all[1:])
    if may_be_time and _holds_recent_epochs(first) and _runs_one_way(first):
        yield first
    yield from filter(_holds_dates, columns.all)
    for column in named if columns.names_prices else columns.with_role("date"):
        if _holds_spreadsheet_days(column):
            yield column
    if columns.names_prices and (unknown := [each for each in named if each.holds_words]):
        raise InvalidInputError(
            "bad_time",
            f"{unknown[0].quote(0)}, which is no date that is known here. Write it as "
            "2024-01-02 03:00, or pass time=none to read the file without times.",
        )


def _is_round(column: Column) -> bool:
    """Bars start on the minute, and a row's serial number does not."""
    return all(number % 60 == 0 for number in column.sample_numbers)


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
    if not _holds_whole_days(date):
        return
    for column in columns.with_role("time"):
        if column is not date and _holds_clocks(column, packed=columns.names_prices):
            yield column
    after = [column.name for column in columns.all].index(date.name) + 1
    for column in columns.all[after : after + 1]:
        if _holds_clocks(column, packed=not columns.named and _is_padded(column)):
            yield column


def _is_padded(column: Column) -> bool:
    """Without a header, only its leading zeros tell 093000 from a price."""
    cells = column.sample
    return set(map(len, cells)) in ({4}, {6}) and any(cell.startswith("0") for cell in cells)


def _holds_dates(column: Column) -> bool:
    """Whether its cells say so by themselves, which bare numbers do not."""
    cells = column.sample
    return _mostly([is_date(cell) and not cell.isdigit() for cell in cells])


def _holds_epochs(column: Column) -> bool:
    """Whether its numbers are large enough to be times, and not row numbers or hours."""
    return _mostly([abs(number) >= _SMALLEST_EPOCH for number in column.sample_numbers])


def _holds_recent_epochs(column: Column) -> bool:
    """A stricter test, for a column that may as well be a feature."""
    if not _holds_epochs(column):
        return False
    return _mostly(is_recent(times_from_numbers(np.array(column.sample_numbers))).tolist())


def _holds_whole_days(column: Column) -> bool:
    """Dates to which a time of day can be added."""
    days = (_MIDNIGHT.sub("", cell) for cell in column.sample)
    return _mostly([is_date(day) and ":" not in day for day in days])


def _holds_spreadsheet_days(column: Column) -> bool:
    low, high = _SPREADSHEET_DAYS
    return _mostly([low <= number <= high for number in column.sample_numbers])


def _holds_clocks(column: Column, packed: bool) -> bool:
    """Times of day. With `packed`, also bare digits: 930 or 093000."""
    cells = column.sample
    return _mostly(
        [is_clock(cell) or (packed and cell.isdigit() and len(cell) <= 6) for cell in cells]
    )


def read_times(parts: list[Column], order: DateOrder | None) -> Times:
    """From one column, or a date and a clock. In UTC where the cells give a zone."""
    if len(parts) > 1 and len(parts[0].cells) > _FEW_CELLS:
        times = _days_plus_clocks(parts[0], parts[1], order)
        if times is not None and is_plausible(times).all():
            return times
    column = parts[0] if len(parts) == 1 else _joined(*parts)
    if column.cells.dtype == pl.Datetime:
        times = column.cells.to_numpy()
    elif _mostly([np.isfinite(number) for number in column.sample_numbers]):
        times = _from_numbers(column)
    else:
        times = _from_text(column, order)
    advice = "that is not a time. Correct it, or pass time=none to read the file without times."
    column.refuse(~is_plausible(times), "bad_time", advice)
    return times


def _days_plus_clocks(date: Column, clock: Column, order: DateOrder | None) -> Times | None:
    """Reads each day and each time of day once. None if a clock has more to it, such as a zone."""
    text = (clock.cells if clock.cells.dtype == pl.String else _as_text(clock.cells)).fill_null("")
    clocks = text.unique(maintain_order=True)
    if not clocks.str.contains(_PLAIN_CLOCK).all():
        return None
    is_new_day = date.cells.ne_missing(date.cells.shift()).scatter(0, True).to_numpy()
    days, clocks_alone = date.keep(is_new_day), replace(clock, cells=clocks)
    midnights = _from_text(_joined(days, _filled(clock, "00:00", len(days.cells))), order)
    offsets = _from_text(_joined(_filled(date, "1970-01-01", len(clocks)), clocks_alone), None)
    times: Times = midnights.repeat(np.diff(np.flatnonzero(is_new_day), append=len(text)))
    times += offsets.view("timedelta64[us]")[text.cast(pl.Enum(clocks)).to_physical().to_numpy()]
    return times


def _filled(column: Column, cell: str, count: int) -> Column:
    return replace(column, cells=pl.repeat(cell, count, eager=True))


def _joined(date: Column, clock: Column) -> Column:
    days, clocks = _as_text(date.cells), _as_text(clock.cells)
    if any(":" in cell for cell in date.sample):
        days = days.str.replace(_MIDNIGHT.pattern, "")
    if not _holds_clocks(clock, packed=False):
        clocks = clocks.str.zfill(6 if (clocks.str.len_bytes() > 4).any() else 4)
    return replace(date, name=f"{date.name} + {clock.name}", cells=days + " " + clocks)


def _from_numbers(column: Column) -> Times:
    cells = column.cells
    if cells.dtype == pl.String:
        # A spreadsheet saves 1704164400000 as 1.70416E+12, which is weeks away from it.
        rounded = cells.str.contains(r"^\s*[0-9][.,][0-9]{0,7}E\+").fill_null(False).to_numpy()
        column.refuse(rounded, "bad_time", "a spreadsheet has rounded it. Use the original export.")
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    if not _holds_spreadsheet_days(column):
        return times_from_numbers(numbers)
    low, high = _SPREADSHEET_DAYS
    seconds = np.where((numbers >= low) & (numbers <= high), numbers * 86_400, np.nan)
    times: Times = _SPREADSHEET_EPOCH + np.rint(seconds).astype("timedelta64[s]")
    return times


def _from_text(column: Column, order: DateOrder | None) -> Times:
    # Stripping copies every cell, so unless the first shows a need it is left for later.
    first_cell = column.cells[0]
    is_bare = isinstance(first_cell, str) and first_cell == first_cell.strip()
    text = column.cells if is_bare else _as_text(column.cells)
    if len(text) <= _FEW_CELLS and (alike := times_if_alike(text.to_list())) is not None:
        return alike
    orders = [order] if order else _likely_orders(column)
    readings = {each: times_from_text(text, each) for each in orders}
    whole = {each: times for each, times in readings.items() if not np.isnat(times).any()}
    if not whole:
        return min(readings.values(), key=lambda times: int(np.isnat(times).sum()))
    if "ymd" in whole and any(_span(times) < _span(whole["ymd"]) / 20 for times in whole.values()):
        # Nearly any 31/12/24 can be read year first, but its days then spread over decades.
        del whole["ymd"]
    first, *others = whole.values()
    differs = np.any([times != first for times in others], axis=0)
    if differs.any():
        choices = " or ".join(f"date_order={each} ({_ORDER_WORDS[each]})" for each in whole)
        raise InvalidInputError(
            "ambiguous_date",
            f"{column.quote(int(differs.argmax()))}, and no row shows which part is the day. "
            f"Pass {choices}.",
        )
    return first


def _likely_orders(column: Column) -> Sequence[DateOrder]:
    """Polars is slow to refuse a cell, so for a long column the sample rules orders out."""
    orders = max(map(possible_orders, column.sample), key=len, default=("ymd",))
    if len(orders) == 1 or len(column.cells) <= _FEW_CELLS:
        return orders
    sample = pl.Series(column.sample)
    return [each for each in orders if not np.isnat(times_from_text(sample, each)).any()] or orders


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Float64:
        cells = cells.cast(pl.Int64, strict=False)
    return cells.cast(pl.String).str.strip_chars()


def _span(times: Times) -> float:
    return float(np.ptp(in_microseconds(times)))


def _mostly(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)
