"""Times as requests give them: ISO 8601, MetaTrader's dotted dates, or epoch numbers."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from barlens.arrays import Float64, Times
from barlens.errors import InvalidInputError

EARLIEST, LATEST = np.datetime64("1000-01-01", "us"), np.datetime64("9000-01-01", "us")

_YEAR_FIRST = re.compile(
    r"(?P<year>\d{4})(?P<mark>[-./])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
    r"(?:[T ](?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?)"
    r"(?P<zone> ?(?:Z|UTC|GMT|)(?P<offset>[+-]\d\d(?::?\d\d)?)?))?",
    re.ASCII,
)
_NUMBER = re.compile(r"-?\d{1,19}(?:\.\d*)?", re.ASCII)
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_time(value: str | int | float) -> np.datetime64:
    """One time, in microseconds. One with an offset, or an epoch, is converted to UTC."""
    if re.fullmatch(r"\d{4}", str(value)):
        raise InvalidInputError("bad_time", f"{value} is only a year. Write it as {value}-01-01.")
    time: np.datetime64 = parse_times([value], lambda _: "The time")[0]
    return time


def parse_times(values: Sequence[Any], place: Callable[[int], str]) -> Times:
    """Parsed JSON values as datetime64[us]. `place` names a position for an error."""
    with suppress(ValueError, OverflowError):
        return _parse_alike(values)
    times = np.empty(len(values), "datetime64[us]")
    for position, value in enumerate(values):
        try:
            times[position] = _parse_one(value)
        except (ValueError, OverflowError):
            raise InvalidInputError(
                "bad_time",
                f"{place(position)} is {value!r:.60}, which is not a time. Write it as "
                "2024-01-02T03:00:00 or 2024.01.02 03:00, or as an epoch in s, ms or µs.",
            ) from None
    return times


def times_from_numbers(numbers: Float64) -> Times:
    """Epochs in s, ms, µs or ns, told apart by size, or dates written as 20240102[0300[00]]."""
    low, high = numbers.min(), numbers.max()
    largest = max(-low, high)
    if not largest < 9e18:
        raise ValueError("not a time")
    for clock_digits in (0, 4, 6):
        if low >= 1800_00_00 * 10**clock_digits and high < 2200_00_00 * 10**clock_digits:
            with suppress(ValueError):
                return _from_packed_digits(numbers * 10 ** (6 - clock_digits))
    # 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973.
    microseconds = 1e6 if largest < 1e11 else 1e3 if largest < 1e14 else 1
    scaled = numbers * microseconds if largest < 1e17 else numbers / 1e3
    times: Times = np.rint(scaled).astype(np.int64).view("datetime64[us]")
    return times if low >= 0 else _in_range(times)


def _from_packed_digits(numbers: Float64) -> Times:
    """From YYYYMMDDHHMMSS."""
    digits = numbers.astype(np.int64)
    month, day, hour, minute, second = (digits // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_date = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    if not (is_date & (hour < 24) & (minute < 60) & (second < 60)).all():
        raise ValueError("not a date")
    times: Times = days + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")
    return times.astype("datetime64[us]")


def _parse_alike(values: Sequence[Any]) -> Times:
    """All at once, which needs numbers, or texts that differ only in their digits."""
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return times_from_numbers(np.fromiter(values, np.float64, len(values)))
    if kinds != {str}:
        raise ValueError("mixed types")
    lines = "\n".join(values) + "\n"
    shapes = lines.encode().translate(_DIGITS_TO_ZEROS)
    if shapes != shapes[: len(values[0]) + 1] * len(values):
        raise ValueError("mixed shapes")
    if _NUMBER.fullmatch(values[0]):
        return times_from_numbers(np.fromiter(values, np.float64, len(values)))
    first = _YEAR_FIRST.fullmatch(values[0])
    if first is None or lines.count(f"{first['zone'] or ''}\n") != len(values):
        raise ValueError("mixed offsets")
    if first["mark"] != "-" and values[0].count(first["mark"]) != 2:
        raise ValueError("dots in both the date and the seconds")
    if first["zone"] or first["mark"] != "-":
        lines = lines.replace(f"{first['zone'] or ''}\n", "\n").replace(first["mark"], "-")
        values = lines[:-1].split("\n")
    times: Times = np.array(values, "datetime64[us]")
    if first["offset"]:
        times += _parse_one(first.string) - times[0]
    return _in_range(times)


def _parse_one(value: object) -> np.datetime64:
    if isinstance(value, str):
        value = value.strip()
    time: np.datetime64
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        time = times_from_numbers(np.array([value], np.float64))[0]
        return time
    if not isinstance(value, str):
        raise ValueError("not text")
    if parts := _YEAR_FIRST.fullmatch(value):
        hour, _, rest = (parts["clock"] or "0:00").partition(":")
        date = f"{parts['year']}-{parts['month']:0>2}-{parts['day']:0>2}"
        value = f"{date}T{hour:0>2}:{rest}{parts['offset'] or ''}"
    moment = datetime.fromisoformat(value)
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    time = _in_range(np.array([since_epoch // timedelta(microseconds=1)], "datetime64[us]"))[0]
    return time


def _in_range(times: Times) -> Times:
    if times.min() < EARLIEST or times.max() > LATEST:
        raise ValueError("out of range")
    return times
