"""A column's cells as times."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from barlens.arrays import Times
from barlens.errors import InvalidInputError
from barlens.market.epochs import NOT_A_TIME, is_recent, times_from_numbers
from barlens.market.files.cells import cell_kind
from barlens.market.files.date_formats import date_format, is_clock, is_date, possible_orders
from barlens.market.files.options import DateOrder
from barlens.market.files.sheet import Column
from barlens.market.times import in_microseconds, is_plausible

# A file may leave the clock off at midnight, or be joined from several exports.
_MOST_FORMATS = 12
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_SPREADSHEET_DAYS = (20_000, 80_000)
_SMALLEST_EPOCH = 1e7
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def holds_dates(column: Column) -> bool:
    """Whether its cells say so by themselves, which bare numbers do not."""
    cells = column.sample
    return _mostly([cell_kind(cell) == "time" and is_date(cell) for cell in cells])


def holds_epochs(column: Column) -> bool:
    """Whether its numbers are large enough to be times, and not row numbers or hours."""
    return _mostly([abs(number) >= _SMALLEST_EPOCH for number in column.sample_numbers])


def holds_recent_epochs(column: Column) -> bool:
    """A stricter test, for a column that may as well be a feature."""
    if not holds_epochs(column):
        return False
    return _mostly(is_recent(times_from_numbers(np.array(column.sample_numbers))).tolist())


def holds_whole_days(column: Column) -> bool:
    """Dates to which a time of day can be added."""
    days = (_MIDNIGHT.sub("", cell) for cell in column.sample)
    return _mostly([is_date(day) and ":" not in day for day in days])


def holds_spreadsheet_days(column: Column) -> bool:
    low, high = _SPREADSHEET_DAYS
    return _mostly([low <= number <= high for number in column.sample_numbers])


def holds_clocks(column: Column, packed: bool) -> bool:
    """Times of day. With `packed`, also bare digits: 930 or 093000."""
    cells = column.sample
    return _mostly(
        [is_clock(cell) or (packed and cell.isdigit() and len(cell) <= 6) for cell in cells]
    )


def read_times(parts: list[Column], order: DateOrder | None) -> Times:
    """From one column, or a date and a clock. In UTC where the cells give a zone."""
    column = parts[0] if len(parts) == 1 else _joined(*parts)
    if column.cells.dtype == pl.Datetime:
        times = _to_numpy(column.cells)
    elif _mostly([np.isfinite(number) for number in column.sample_numbers]):
        times = _from_numbers(column)
    else:
        times = _from_text(column, order)
    advice = "that is not a time. Correct it, or pass time=none to read the file without times."
    column.refuse(~is_plausible(times), "bad_time", advice)
    return times


def _joined(date: Column, clock: Column) -> Column:
    days, clocks = _as_text(date.cells), _as_text(clock.cells)
    if any(":" in cell for cell in date.sample):
        days = days.str.replace(_MIDNIGHT.pattern, "")
    if not holds_clocks(clock, packed=False):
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
    if not holds_spreadsheet_days(column):
        return times_from_numbers(numbers)
    low, high = _SPREADSHEET_DAYS
    seconds = np.where((numbers >= low) & (numbers <= high), numbers * 86_400, np.nan)
    times: Times = _SPREADSHEET_EPOCH + np.rint(seconds).astype("timedelta64[s]")
    return times


def _from_text(column: Column, order: DateOrder | None) -> Times:
    # Stripping copies every cell, so unless the first shows a need it is left to `_parse`.
    first_cell = column.cells[0]
    is_bare = isinstance(first_cell, str) and first_cell == first_cell.strip()
    text = column.cells if is_bare else _as_text(column.cells)
    shapes = max(map(possible_orders, column.sample), key=len, default=("ymd",))
    readings = {each: _parse(text, each) for each in ((order,) if order else shapes)}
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


def _parse(text: pl.Series, order: DateOrder, formats_left: int = _MOST_FORMATS) -> Times:
    """Takes a format from the first cell, reads all that it fits, and repeats on the rest."""
    pattern = date_format(text[0] or "", order)
    if pattern is None or not formats_left:
        return np.full(len(text), NOT_A_TIME)
    parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    times = _to_numpy(parsed)
    if "%y" in pattern:
        # Polars reads 68 as 2068, but no bar is from the future.
        is_future = times > np.datetime64("now") + np.timedelta64(366, "D")
        times = np.where(is_future, _to_numpy(parsed.dt.offset_by("-100y")), times)
    unread = ~is_plausible(times)
    if unread.any():
        times = times.copy()
        times[unread] = (
            NOT_A_TIME
            if unread[0]
            else _parse(_as_text(text.filter(unread)), order, formats_left - 1)
        )
    return times


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Float64:
        cells = cells.cast(pl.Int64, strict=False)
    return cells.cast(pl.String).str.strip_chars()


def _to_numpy(cells: pl.Series) -> Times:
    return cells.to_numpy().astype("datetime64[us]", copy=False)


def _span(times: Times) -> float:
    return float(np.ptp(in_microseconds(times)))


def _mostly(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)
