"""Times written as numbers: epochs in any unit, and dates such as 20240102."""

import numpy as np

from barlens.arrays import Flags, Float64, Times

NOT_A_TIME = np.datetime64("NaT", "us")
# An epoch below the first is in seconds (to the year 5138), then in ms (from 1973), µs and ns.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_MICROSECONDS_PER_UNIT = np.array([1e6, 1e3, 1, 1e-3])
_RECENT = np.datetime64("1990", "us"), np.datetime64("2100", "us")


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


def is_recent(times: Times) -> Flags:
    return (times >= _RECENT[0]) & (times < _RECENT[1])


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
