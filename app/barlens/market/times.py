"""Times as people and programs write them: as text, as epochs, or as digits such as 20240102."""

import re
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import numpy as np
import orjson
import polars as pl

from barlens.arrays import Flags, Float64, Indices, Times
from barlens.errors import InvalidInputError
from barlens.writers import write_json

DateOrder = Literal["dmy", "mdy", "ymd"]

MICROSECONDS = 1_000_000
"""In a second."""
NOT_A_TIME = np.datetime64("NaT", "us")

_EARLIEST, _LATEST = np.datetime64("1000-01-01", "us"), np.datetime64("9000-01-01", "us")
# An epoch below the first is in seconds (to the year 5138), then in ms (from 1973), µs and ns.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_MICROSECONDS_PER_UNIT = np.array([1e6, 1e3, 1, 1e-3])
_RECENT = np.datetime64("1990", "us"), np.datetime64("2100", "us")

_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?P<fraction>[.,]\d{1,9})?)?"
    r"(?:\s?(?P<half>[ap]m))?"
)
_PACKED_CLOCK = r"(?P<packed>\d{6}|\d{4})"
# A zone such as US/Eastern is one place's. An abbreviation such as IST or CST is not.
_ZONE = (
    r"(?:\s?(?:z|utc|gmt))?(?:\s?(?P<offset>[-+]\d\d(?::?\d\d)?))?"
    r"(?:[ \[](?P<zone>[a-z]+/[-+\w/]+|japan|hongkong|singapore|israel)]?)?"
)
_WEEKDAY = r"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}),? )?"
_DATES = (
    r"(?P<year>\d{4})[-./年] ?(?P<month>\d\d?)[-./月] ?(?P<day>\d\d?)[.日]?",
    r"(?P<year>(?:18|19|20|21)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
    r"(?P<first>\d\d?)[-./] ?(?P<middle>\d\d?)[-./] ?(?P<last>\d{4}|\d\d)",
    rf"(?P<day>\d\d?)[-./ ]?(?P<name>{_MONTH_NAME})[-./, ]{{0,2}}(?P<year>\d{{4}}|\d\d)",
    rf"(?P<name>{_MONTH_NAME})[-./ ]{{1,2}}(?P<day>\d\d?)[-./, ]{{1,2}}(?P<year>\d{{4}}|\d\d)",
    rf"(?P<year>\d{{4}})[-./ ](?P<name>{_MONTH_NAME})[-./ ](?P<day>\d\d?)",
    r"(?P<year>(?:18|19|20|21)\d\d)[-/](?P<month>[01]\d)",
)
_TIMES = [
    re.compile(
        rf"{_WEEKDAY}{date}(?:(?:[t_]|,?\s{{1,3}})(?:{_CLOCK}|{_PACKED_CLOCK}){_ZONE})?",
        re.IGNORECASE,
    )
    for date in _DATES
]
_CLOCK_ALONE = re.compile(_CLOCK + _ZONE, re.IGNORECASE)

# A part's directive, or one for each length that it may have.
_DIRECTIVES: dict[str, str | dict[int, str]] = {
    "weekday": "%A",
    "year": {2: "%y", 4: "%Y"},
    "month": "%m",
    "name": "%B",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "half": "%p",
    "packed": {4: "%H%M", 6: "%H%M%S"},
    "offset": "%#z",
}
_PARTS = {"d": "day", "m": "month", "y": "year"}
# A file may leave the clock off at midnight, or be joined from several exports.
_MOST_FORMATS = 12
_MANY_CELLS = 1000

_NEARLY_ISO = re.compile(
    r"\d{4}(?P<mark>[-./])\d\d(?P=mark)\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
    r"(?P<zone>Z|[+-]\d\d:\d\d)?)?",
    re.ASCII,
)
_NUMBER = re.compile(r"\s*-?\d{1,19}(?:\.\d*)?\s*", re.ASCII)
_HOUR_ALONE = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d)(?![:\d])")
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"000000000")


def parse_time(value: str | int | float) -> np.datetime64:
    """One time, in microseconds. One with an offset, or an epoch, is converted to UTC."""
    if re.fullmatch(r"\d{4}([-/]\d\d)?", str(value)):
        raise InvalidInputError("bad_time", f"{value} names no day. Write it as 2024-01-01.")
    time: np.datetime64 = parse_times([value], lambda _: "The time")[0]
    return time


def parse_times(values: Sequence[Any], place: Callable[[int], str]) -> Times:
    """Parsed JSON values as datetime64[us]. `place` names a position for an error."""
    times = times_if_alike(values)
    if times is None:
        times = _from_mixed(values)
    plausible = is_plausible(times)
    if not plausible.all():
        position = int(plausible.argmin())
        raise InvalidInputError(
            "bad_time",
            f"{place(position)} is {reprlib.repr(values[position])}, which is not a time. "
            "Write it as 2024-01-02T03:00:00 or 2024.01.02 03:00, or as an epoch in s, ms or µs.",
        )
    return times


def is_plausible(times: Times) -> Flags:
    """False for NaT, and for years that only a slip gives."""
    return (times >= _EARLIEST) & (times <= _LATEST)


def iso_times(time: Times) -> list[str]:
    """ISO 8601 without a zone, with fractions of a second only if some time has one."""
    if np.count_nonzero(in_microseconds(time) % MICROSECONDS):
        return list(np.datetime_as_string(time, "us").tolist())
    # Twice as quick as NumPy's own.
    texts: list[str] = orjson.loads(write_json(time))
    return texts


def in_seconds(time: Times) -> Indices:
    return in_microseconds(time) // MICROSECONDS


def in_microseconds(time: Times) -> Indices:
    return time.astype("datetime64[us]", copy=False).view(np.int64)


def order_and_repeats(time: Times) -> tuple[Indices, Indices]:
    """A stable order, and the places in it whose time the next place repeats."""
    order = np.argsort(time, kind="stable")
    return order, np.flatnonzero(time[order[1:]] == time[order[:-1]])


def is_recent(times: Times) -> Flags:
    return (times >= _RECENT[0]) & (times < _RECENT[1])


def times_if_alike(values: Sequence[Any]) -> Times | None:
    """For numbers, or near-ISO texts that differ only in digits, in less than Polars' set-up."""
    kinds = set(map(type, values))
    with suppress(ValueError, OverflowError):
        if kinds == {str}:
            lines = "\n".join(values) + "\n"
            shapes = lines.encode().translate(_DIGITS_TO_ZEROS)
            if shapes != shapes[: len(values[0]) + 1] * len(values):
                return None
            if not _NUMBER.fullmatch(values[0]):
                return _from_nearly_iso(values, lines)
        if kinds == {str} or kinds <= {int, float}:
            return times_from_numbers(np.fromiter(values, np.float64, len(values)))
    return None


def _from_nearly_iso(values: Sequence[str], lines: str) -> Times | None:
    first = _NEARLY_ISO.fullmatch(values[0])
    if first is None:
        return None
    mark, zone = first["mark"], first["zone"] or ""
    if lines.count(f"{zone}\n") != len(values) or (mark == "." and values[0].count(".") != 2):
        return None
    if zone or mark != "-":
        values = lines.replace(f"{zone}\n", "\n").replace(mark, "-")[:-1].split("\n")
    times: Times = np.array(values, "datetime64[us]")
    if len(zone) > 1:
        times -= np.timedelta64(datetime.strptime(zone, "%z").utcoffset())
    return times


def _from_mixed(values: Sequence[Any]) -> Times:
    texts = [str(value).strip() if type(value) in (int, float, str) else "" for value in values]
    is_number = np.array([bool(_NUMBER.fullmatch(text)) for text in texts])
    # Polars takes neither an hour without minutes, nor half of a surrogate pair.
    cells = pl.Series(
        [_HOUR_ALONE.sub(r"\1:00", each) if each.isprintable() else "" for each in texts]
    )
    times = np.full(len(values), NOT_A_TIME)
    if is_number.any():
        times[is_number] = times_from_numbers(cells.filter(is_number).cast(pl.Float64).to_numpy())
    if not is_number.all():
        times[~is_number] = times_from_text(cells.filter(~is_number), order=None)
    return times


def times_from_numbers(numbers: Float64) -> Times:
    """datetime64[us], with NaT for a number that is no time of the kind that most of them are."""
    typical = np.sort(np.abs(numbers[:: len(numbers) // 100 + 1]))
    middle = float(typical[len(typical) // 2])
    for clock_digits in (0, 4, 6):
        if 1800_00_00 <= middle / 10**clock_digits < 2200_00_00:
            times = _from_packed_digits(numbers, clock_digits)
            if 2 * np.isnat(times).sum() <= len(times) or (len(times) == 1 and not clock_digits):
                return times
    unit = _UNIT_BOUNDS.searchsorted(middle, "right")
    times = _from_epochs(numbers, _MICROSECONDS_PER_UNIT[unit])
    if is_recent(times).all():
        return times
    # Exchanges have changed their unit, and people join the old files to the new.
    units = _UNIT_BOUNDS.searchsorted(numbers, "right")
    mixed = _from_epochs(numbers, _MICROSECONDS_PER_UNIT[units])
    return mixed if is_recent(mixed).all() else _without_strays(times)


def _from_epochs(numbers: Float64, unit_microseconds: Float64) -> Times:
    usable = np.abs(numbers) < 9e18 / np.maximum(unit_microseconds, 1)
    ticks = np.rint(np.where(usable, numbers, 0) * unit_microseconds).astype(np.int64)
    return np.where(usable, ticks.view("datetime64[us]"), NOT_A_TIME)


def _without_strays(times: Times) -> Times:
    """Among recent times, a 0 or a cut-off number is a slip and not a bar from 1970."""
    recent = is_recent(times)
    too_small = (times >= np.datetime64("1970")) & (times < np.datetime64("1976"))
    strays = too_small | (times >= _RECENT[1]) | np.isnat(times)
    is_slip = (recent | strays).all() and recent.sum() >= strays.sum()
    return np.where(strays, NOT_A_TIME, times) if is_slip else times


def _from_packed_digits(numbers: Float64, clock_digits: int) -> Times:
    """From YYYYMMDD, followed by nothing, HHMM or HHMMSS."""
    whole = (numbers > 0) & (numbers < 10 ** (8 + clock_digits)) & (numbers == np.rint(numbers))
    digits = np.where(whole, numbers, 0).astype(np.int64) * 10 ** (6 - clock_digits)
    month, day, hour, minute, second = (digits // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_date = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_clock = (hour < 24) & (minute < 60) & (second < 60)
    times = days + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")
    return np.where(is_date & is_clock, times, NOT_A_TIME)


def times_from_text(
    text: pl.Series, order: DateOrder | None, formats_left: int = _MOST_FORMATS
) -> Times:
    """Takes a format from the first cell, reads all that it fits, and repeats on the rest."""
    pattern = date_format(text[0] or "", order)
    if pattern is None or not formats_left:
        return np.full(len(text), NOT_A_TIME)
    parsed = parse_format(text, pattern)
    if (zone := _zone_name(text[0])) is not None:
        parsed = _in_utc(parsed, zone)
    times: Times = parsed.to_numpy()
    if "%y" in pattern:
        # Polars reads 68 as 2068, but no bar is from the future.
        is_future = times > np.datetime64("now") + np.timedelta64(366, "D")
        times = np.where(is_future, parsed.dt.offset_by("-100y").to_numpy(), times)
    unread = ~is_plausible(times)
    if unread.any():
        times, rest = times.copy(), text.filter(unread).str.strip_chars()
        times[unread] = NOT_A_TIME if unread[0] else times_from_text(rest, order, formats_left - 1)
    return times


def parse_format(text: pl.Series, pattern: str) -> pl.Series:
    """Null where a cell does not fit. Times with an offset are converted to UTC."""
    match = _match(text[0] or "") if len(text) > _MANY_CELLS and pattern.endswith("%#z") else None
    if not (match and match["offset"]):
        times = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        return times.dt.replace_time_zone(None) if "%#z" in pattern else times
    # Polars is ten times slower with an offset, so each run of one offset is read only once.
    length = len(match["offset"])
    offsets, counts = text.str.tail(length).rle().struct.unnest().select("value", "len")
    at_epoch = ("1970-01-01 00:00" + offsets).str.to_datetime("%F %H:%M%#z", strict=False)
    shifts = at_epoch.dt.epoch("us").cast(pl.Duration("us"))
    local = parse_format(text.str.head(-length), pattern.removesuffix("%#z"))
    return local + shifts.gather(np.arange(len(shifts)).repeat(counts))


def _zone_name(cell: str) -> str | None:
    match = _match(cell)
    return match["zone"] if match and not match["offset"] else None


def _in_utc(local: pl.Series, zone: str) -> pl.Series:
    """The hour that comes twice each autumn is told apart by the order of the rows."""
    known = local.drop_nulls()
    is_falling = len(known) > 1 and known[0] > known[-1]
    rising = local.reverse() if is_falling else local
    is_second = (rising <= rising.cum_max().shift()).fill_null(False)
    first = "earliest" if len(known) > 1 else "null"
    which = is_second.replace_strict({True: "latest", False: first}, return_dtype=pl.String)
    try:
        aware = rising.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
    except pl.exceptions.ComputeError:
        return local.clear(len(local))
    return aware.reverse() if is_falling else aware


def is_date(cell: str) -> bool:
    """With or without a time of day."""
    return _match(cell) is not None


def is_whole_day(cell: str) -> bool:
    """A date without a time of day."""
    return (match := _match(cell)) is not None and not (match["hour"] or match["packed"])


def is_clock(cell: str) -> bool:
    return _CLOCK_ALONE.fullmatch(cell) is not None


def possible_orders(cell: str) -> tuple[DateOrder, ...]:
    """The orders that its shape allows. There is only one where the year is first, in full."""
    match = _match(cell)
    if match is None or "last" not in match.groupdict():
        return ("ymd",)
    return ("dmy", "mdy") if len(match["last"]) == 4 else ("dmy", "mdy", "ymd")


def date_format(cell: str, order: DateOrder | None) -> str | None:
    """`order` applies to shapes such as 01/02/2024, which do not show their own."""
    match = _match(cell)
    if match is None or (order is None and "last" in match.groupdict()):
        return None
    unordered = dict(zip(("first", "middle", "last"), map(_PARTS.get, order or ""), strict=False))
    written = [group for group, text in match.groupdict().items() if text and group != "zone"]
    pattern = cell
    for group in sorted(written, key=match.start, reverse=True):
        directive = _directive(unordered.get(group) or group, match[group])
        if group == "hour" and match["half"]:
            directive = "%I"
        pattern = pattern[: match.start(group)] + directive + pattern[match.end(group) :]
    return pattern


def _directive(part: str, text: str) -> str:
    if part == "fraction":
        digits = len(text) - 1
        # Polars is quicker with a fixed length, but has directives only for 3, 6 and 9.
        return f"{text[0]}%{digits}f" if digits % 3 == 0 else "%.f"
    directive = _DIRECTIVES[part]
    return directive if isinstance(directive, str) else directive.get(len(text), directive[4])


def _match(cell: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(cell) for pattern in _TIMES)), None)
