"""How long a feed may be silent after its newest bar, going by the pauses that it has had.

The bars' zone is unknown, so only their own clock is used, and never compared with ours.
"""

from datetime import date

import numpy as np
from dateutil.easter import easter

from barlens.arrays import Flags, Float64, Times
from barlens.market.spacing import DAY, HOUR, WEEK
from barlens.market.times import MICROSECONDS, in_microseconds

_LATE_BARS, _LATE_SECONDS = 2, 5
_WEEKS_OF_HISTORY, _FEWEST_BARS, _MOST_BARS = 3, 100, 15_000
# A clock change moves a market's close by an hour, and on the eve of a holiday it comes early.
_CLOCK_CHANGE, _EARLY_CLOSE = HOUR, 7 * HOUR
_LONGEST_FEAST = 5.5 * DAY
# An exchange that closes for the night also closes for national holidays.
_WHOLE_NIGHT = 6 * HOUR


def history_bars(spacing: int | None) -> int:
    """How many of the newest bars `longest_silence` needs."""
    return int(np.clip(_WEEKS_OF_HISTORY * WEEK // (spacing or 1), _FEWEST_BARS, _MOST_BARS))


def longest_silence(time: Times, spacing: int | None) -> float:
    """In seconds, from the arrival of the newest bar."""
    seconds = in_microseconds(time) / MICROSECONDS
    gaps = np.diff(seconds)
    if not spacing or not len(gaps):
        return float(2 * gaps.max(initial=0) + _LATE_SECONDS)
    # A thin market has no bar where it had no trade. The longest such gap may be an outage.
    short = np.sort(np.append(gaps[gaps < HOUR], [spacing, spacing]))
    usual = max(spacing, 3 * short[-2] - 2 * spacing)
    pause = _closure(seconds[:-1] - seconds[-1], gaps - spacing, time[-1].item().date(), spacing)
    return float(usual + pause + _LATE_BARS * spacing + _LATE_SECONDS)


def _closure(starts: Float64, pauses: Float64, today: date, spacing: int) -> float:
    """How long the market may now stay closed. `starts` count from the newest bar's close."""
    weeks = -starts[0] / WEEK
    is_weekend = pauses >= DAY - HOUR
    has_weekends = spacing < WEEK and is_weekend.sum() >= max(1, weeks / 2)
    if has_weekends and _is_feast(today):
        return _LONGEST_FEAST
    if spacing >= DAY:
        return float(np.median(pauses[is_weekend]) + DAY) if has_weekends else 0
    if not has_weekends and weeks < 1 and today.weekday() >= 4 and spacing >= 60:
        # The bars are too few to have met a weekend.
        return 3 * DAY

    def until_reopening(chosen: Flags, period: int, within: float) -> float:
        """If one of these pauses would soon come round again. A bot may be a bar behind."""
        ahead = (starts[chosen] + _CLOCK_CHANGE) % period - _CLOCK_CHANGE
        near = ahead <= within + spacing
        return float((ahead + pauses[chosen])[near].max() + _CLOCK_CHANGE) if near.any() else 0

    is_night = (pauses >= HOUR / 4) & ~is_weekend
    has_nights = is_night.sum() >= max(2, 2 * weeks)
    holiday = DAY if has_nights and np.median(pauses[is_night]) >= _WHOLE_NIGHT else 0
    if has_weekends and (weekend := until_reopening(is_weekend, WEEK, _EARLY_CLOSE + holiday)):
        return weekend + holiday
    if not (has_nights and (night := until_reopening(is_night, DAY, _EARLY_CLOSE))):
        return 0
    return night + (DAY if holiday or until_reopening(is_night, DAY, _CLOCK_CHANGE) else 0)


def _is_feast(day: date) -> bool:
    """Around Christmas and Easter, markets keep no hours that could be learned."""
    is_new_year = (day.month, day.day) >= (12, 21) or (day.month, day.day) <= (1, 2)
    return is_new_year or -3 <= (day - easter(day.year)).days <= 0
