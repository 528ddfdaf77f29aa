"""How far apart bars are, through weekends, sessions, quiet minutes and clock changes."""

import numpy as np

from barlens.arrays import Indices, Times
from barlens.errors import InvalidInputError
from barlens.market.table import Table
from barlens.market.times import MICROSECONDS, in_microseconds

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 30 * DAY
"""Stands for a calendar month, as it does in MetaTrader."""

_UNITS = {"month": MONTH, "week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}


def bar_spacing(time: Times) -> int | None:
    """Seconds a bar, or None where times keep to no grid (tick bars) or there is only one."""
    return _spacing(_gaps(time))


def table_spacing(table: Table) -> int | None:
    """Only bars have one."""
    return bar_spacing(table.time) if table.time is not None and table.kind == "bars" else None


def require_spacing(time: Times, expected_seconds: int | None) -> None:
    """Refuses times that show another spacing. A few bars across a pause show none, and pass."""
    if expected_seconds is None:
        return
    ticks = in_microseconds(time)
    if 2 * np.count_nonzero(ticks[1:] - ticks[:-1] == expected_seconds * MICROSECONDS) > len(time):
        return
    gaps = _gaps(time)
    found = _spacing(gaps)
    if found is None and len(gaps) and np.median(gaps) < expected_seconds:
        found = int(np.median(gaps))
    if found is not None and _contradicts(gaps, found, expected_seconds):
        raise wrong_spacing(found, expected_seconds)


def wrong_spacing(found_seconds: int, expected_seconds: int) -> InvalidInputError:
    return InvalidInputError(
        "wrong_spacing",
        f"These bars are {describe_spacing(found_seconds)} apart, but bars "
        f"{describe_spacing(expected_seconds)} apart are expected. Send that timeframe.",
    )


def closing_times(time: Times, spacing_seconds: int | None) -> Times:
    """When each bar had closed.

    Without a spacing that is when the next one opened, and the last lasts as long as the longest.
    """
    if spacing_seconds is None:
        longest = np.diff(time, prepend=time[:1]).max(keepdims=True)
        return np.concatenate([time[1:], time[-1:] + longest])
    if spacing_seconds % MONTH:
        closes = time + np.timedelta64(spacing_seconds, "s")
    else:
        # East of Greenwich a month opens on the last evening of the month before.
        month = (time + np.timedelta64(1, "D")).astype("datetime64[M]")
        closes = time + (month + spacing_seconds // MONTH - month.astype("datetime64[D]"))
    if spacing_seconds <= HOUR:
        return closes
    # The bar in which clocks go back lasts an hour longer.
    following = np.concatenate([time[1:], time[-1:]])
    stretched = (following > closes) & (following <= closes + np.timedelta64(HOUR, "s"))
    return np.where(stretched, following, closes)


def hours_of(time: Times | Indices) -> Indices:
    """The hour of the day of each time, which may be a count of microseconds."""
    return time.view(np.int64) // (HOUR * MICROSECONDS) % 24


def describe_spacing(seconds: int) -> str:
    """Such as "4 hours"."""
    name, size = next(unit for unit in _UNITS.items() if seconds % unit[1] == 0)
    return f"1 {name}" if seconds == size else f"{seconds // size} {name}s"


def _gaps(time: Times) -> Indices:
    """Whole seconds between distinct times, evened out for clock changes and months' lengths."""
    gaps: Indices = np.diff(in_microseconds(time))
    gaps += MICROSECONDS // 2
    gaps //= MICROSECONDS
    gaps = gaps[gaps > 0]
    is_long = gaps >= DAY - HOUR
    long = gaps[is_long]
    whole_days = (long + HOUR) // DAY * DAY
    whole_months = np.rint(long / (365.25 * DAY / 12)).astype(np.int64) * MONTH
    gaps[is_long] = np.where(
        long >= 25 * DAY, whole_months, np.where(long - whole_days <= HOUR, whole_days, long)
    )
    return gaps


def _spacing(gaps: Indices) -> int | None:
    if not len(gaps):
        return None
    lengths, counts = np.unique(gaps, return_counts=True)
    if 3 * counts.max() > len(gaps):
        return int(lengths[counts.argmax()])
    # No gap stands out where most bars are missing, but the gaps are still multiples of one.
    for length in lengths[50 * counts >= len(gaps)][::-1]:
        if counts[lengths % length == 0].sum() >= 0.9 * len(gaps):
            return int(length)
    return None


def _contradicts(gaps: Indices, found: int, expected: int) -> bool:
    if 2 * found <= expected:
        return True
    against, in_favour = np.count_nonzero(gaps == found), np.count_nonzero(gaps == expected)
    is_pattern = against >= 10 or (against >= 2 and 2 * against > len(gaps))
    return bool(is_pattern and against > (4 if found > expected else 1) * in_favour)
