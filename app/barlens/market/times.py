"""Times in requests (ISO 8601, MetaTrader's dotted dates, or epoch numbers) and in replies."""

import re
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from barlens.arrays import Flags, Indices, Times
from barlens.errors import InvalidInputError
from barlens.market.epochs import NOT_A_TIME, times_from_numbers

MICROSECONDS = 1_000_000
"""In a second."""

_EARLIEST, _LATEST = np.datetime64("1000-01-01", "us"), np.datetime64("9000-01-01", "us")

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
    try:
        times = _parse_alike(values)
    except (ValueError, OverflowError):
        times = np.array(list(map(_parse_one, values)), "datetime64[us]")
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
    has_fractions = (in_microseconds(time) % MICROSECONDS).any()
    texts: list[str] = np.datetime_as_string(time, "us" if has_fractions else "s").tolist()
    return texts


def in_microseconds(time: Times) -> Indices:
    return time.astype("datetime64[us]", copy=False).view(np.int64)


def _parse_alike(values: Sequence[Any]) -> Times:
    """All at once, which needs numbers, or texts that differ only in their digits."""
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return _from_numbers(values)
    if kinds != {str}:
        raise ValueError("mixed types")
    lines = "\n".join(values) + "\n"
    shapes = lines.encode().translate(_DIGITS_TO_ZEROS)
    if shapes != shapes[: len(values[0]) + 1] * len(values):
        raise ValueError("mixed shapes")
    if _NUMBER.fullmatch(values[0]):
        return _from_numbers(values)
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
        times += _from_text(first.string) - times[0]
    return times


def _parse_one(value: object) -> np.datetime64:
    time: np.datetime64 = NOT_A_TIME
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) and not _NUMBER.fullmatch(value.strip()):
            time = _from_text(value.strip())
        elif type(value) in (int, float, str):
            time = _from_numbers([value])[0]
    return time


def _from_text(text: str) -> np.datetime64:
    if parts := _YEAR_FIRST.fullmatch(text):
        hour, _, rest = (parts["clock"] or "0:00").partition(":")
        date = f"{parts['year']}-{parts['month']:0>2}-{parts['day']:0>2}"
        text = f"{date}T{hour:0>2}:{rest}{parts['offset'] or ''}"
    moment = datetime.fromisoformat(text)
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return np.datetime64(since_epoch // timedelta(microseconds=1), "us")


def _from_numbers(values: Sequence[Any]) -> Times:
    return times_from_numbers(np.fromiter(values, np.float64, len(values)))
