"""Bars at the wrong time, and bars that are missing. Times here are epoch seconds.

The bars' zone is unknown, so nothing may depend on the hour that a market opens at.
"""

import time as system_time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import sub

import numpy as np

from barlens.arrays import Flags, Indices, Times
from barlens.market.quality.fault import Fault, Span, newest_of, spans_of, when
from barlens.market.spacing import DAY, HOUR, WEEK, closing_times
from barlens.market.times import in_seconds, iso_times

_MINUTE = 60
# The zone furthest ahead, and a few minutes for a clock that is off.
_MOST_AHEAD = 14 * HOUR + 5 * _MINUTE


def first_future_bar(time: Times) -> int:
    """The first that has not opened yet in any zone, or the number of bars."""
    return int(
        time.searchsorted(np.datetime64(int(system_time.time()) + _MOST_AHEAD, "s"), "right")
    )


def unfinished(time: Times, seconds: Indices, spacing: int | None) -> Iterator[Fault]:
    now, newest = system_time.time(), len(time) - 1
    if seconds[newest] + 2 * (spacing or 0) < now:
        return
    if (future := first_future_bar(time)) <= newest:
        spans = [Span(future, newest + 1)]
        detail = f"The bars {when(time, spans)} are dated in the future. Delete those rows."
        yield Fault("future_bar", detail, spans)
    elif spacing:
        close = in_seconds(closing_times(time[newest:], spacing))[0]
        # An hourly bar that is forming in UTC has just closed an hour east. A short bar cannot
        # have, since no zone is so near. The margin is for a clock that is off.
        is_open_in_utc = spacing <= 15 * _MINUTE and seconds[newest] <= now < close - _MINUTE / 2
        if is_open_in_utc or close > now + _MOST_AHEAD:
            detail = still_forming(iso_times(time[newest:])[0])
            yield Fault("forming_bar", detail, [Span(newest, newest + 1)])


def still_forming(time: str) -> str:
    return f"The bar at {time} is still forming. Send it again once it closes."


def irregular(
    time: Times, seconds: Indices, spacing: int | None, pauses: Sequence[int] | None
) -> Iterator[Fault]:
    """Bars off the grid, and holes. `pauses` is `usual_pauses` of a longer history, if known."""
    if not spacing:
        return
    steps = seconds[1:] - seconds[:-1]
    (before,) = (steps != spacing).nonzero()
    if not len(before):
        return
    steps = steps[before]
    is_uneven = spacing <= DAY and np.count_nonzero(steps % spacing)
    if is_uneven and (spans := spans_of(_off_grid(seconds, spacing))):
        detail = (
            f"The bars {when(time, spans)} fall between the others' times, like a bar that was "
            "still forming. Delete those rows."
        )
        yield Fault("off_grid", detail, spans)
    if holes := _holes(seconds, before, steps, spacing, pauses):
        # Feeds miss some bars now and then, up to a day's, and indicators soon get over that.
        least = 12 if pauses == [] or spacing >= DAY else 26
        large = {row: count for row, count in holes.items() if count >= least}
        if large:
            spans = [Span(row, row, max(220, 4 * count)) for row, count in large.items()]
            yield Fault("missing_bars", _describe_holes(time, large), spans)
        if small := {row: count for row, count in holes.items() if count < least}:
            spans = [Span(row, row, 1 + count // 2) for row, count in small.items()]
            yield Fault("missing_bars", _describe_holes(time, small), spans, "minor")


def _describe_holes(time: Times, holes: dict[int, int]) -> str:
    named = [
        "{:,} between {} and {}".format(holes[row], *iso_times(time[row - 1 : row + 1]))
        for row in list(holes)[-3:]
    ]
    return (
        f"Bars are missing: about {newest_of(named, len(holes))}. The bars after such a hole give "
        "no signal for a while, or until it is filled."
    )


def _off_grid(seconds: Indices, spacing: int) -> Flags:
    """A session may have a grid of its own, and clock changes move long bars by an hour."""
    offsets, of_day = seconds % min(spacing, HOUR), seconds % DAY
    steps = np.diff(seconds, prepend=seconds[0] - 3 * spacing)
    values, counts = np.unique(offsets, return_counts=True)
    if 2 * counts.max() <= len(seconds) and len(values) > 4:
        return np.zeros(len(seconds), np.bool_)
    is_off: Flags = offsets != values[counts.argmax()]
    if spacing > HOUR:
        _, places, repeats = np.unique(of_day, return_inverse=True, return_counts=True)
        is_off |= (steps < spacing - HOUR) & (repeats[places] == 1)
    runs = spans_of(is_off)
    starts = Counter(of_day[[run.start for run in runs]].tolist())
    for start, stop, _ in runs:
        opens_session = steps[start] > 2 * spacing and stop < len(seconds)
        if opens_session or starts[of_day[start]] > max(1, len(runs) // 10):
            is_off[start:stop] = False
    return is_off


def usual_pauses(time: Times, spacing: int | None) -> list[int] | None:
    """How long this market is often closed for, in seconds. None if the bars are too few to say."""
    seconds = in_seconds(time)
    days = (seconds[-1] - seconds[0]) / DAY
    if not spacing or spacing >= DAY or days < 1:
        return None
    lengths = np.diff(seconds) - spacing
    lengths, counts = np.unique(lengths[lengths >= 5 * _MINUTE], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:8]
    usual: list[int] = sorted(lengths[commonest[counts[commonest] >= days / 30]].tolist())
    # Less than a week of bars may not have met the weekend yet.
    return usual or ([2 * DAY] if days < 7 else [])


def _holes(
    seconds: Indices, before: Indices, steps: Indices, spacing: int, pauses: Sequence[int] | None
) -> dict[int, int]:
    """For each bar that follows a hole, about how many bars are missing."""
    is_gap = steps >= spacing + _least_hole(steps, spacing, len(seconds))
    rows, lengths = before[is_gap] + 1, steps[is_gap] - spacing
    if spacing >= DAY:
        return dict(
            zip(rows.tolist(), (lengths / spacing).round().astype(int).tolist(), strict=True)
        )
    gaps = _Gaps(rows, lengths, seconds, pauses)
    missing = {gaps.rows[place]: gaps.missing_time(place) for place in gaps.unusual}
    return {row: max(1, round(time / spacing)) for row, time in missing.items() if time}


def _least_hole(steps: Indices, spacing: int, bars: int) -> float:
    """The shortest time without bars that is worth a look."""
    if spacing > DAY:
        return 1.5 * spacing
    if spacing == DAY:
        has_weekends = np.count_nonzero(steps > DAY + HOUR) >= bars // 10
        return _LONGEST_HOLIDAY if has_weekends else DAY - HOUR
    if spacing >= HOUR:
        return spacing if spacing == HOUR else HOUR + 1
    short = steps[steps < HOUR]
    # A thin market has no bar where it had no trade.
    is_thin = len(short) >= max(4, bars // 50)
    return max(spacing, 2 * _MINUTE, 4 * float(np.quantile(short, 0.9)) if is_thin else 0)


# Exchanges in Asia close for this long at the lunar new year.
_LONGEST_HOLIDAY = 12 * DAY
_NEARBY_BARS = 700
# From Saturday 15:00 to Sunday 04:00, a market that has weekends is closed in every zone.
_SATURDAY_NIGHT, _NIGHT = 2 * DAY + 15 * HOUR, 13 * HOUR


class _Gaps:
    """The times without bars, each from a bar's close to the next one's open."""

    def __init__(
        self, rows: Indices, lengths: Indices, seconds: Indices, pauses: Sequence[int] | None
    ) -> None:
        self._seconds, self._pauses = seconds, pauses
        self.rows: list[int] = rows.tolist()
        self._ends: list[int] = seconds[rows].tolist()
        self._lengths: list[int] = lengths.tolist()
        # A gap of the same length that ends at the same time of day is the market's habit.
        self._habits = [
            (end % DAY, length) for end, length in zip(self._ends, self._lengths, strict=True)
        ]
        self._counts = Counter(self._habits)
        self.unusual = [place for place, each in enumerate(self._habits) if self._counts[each] == 1]

    def missing_time(self, place: int) -> float:
        """The trading time that a gap lacks: 0 in a weekend, a holiday or a clock change."""
        row, end, length = self.rows[place], self._ends[place], self._lengths[place]
        start = end - length
        first, last = max(0, row - _NEARBY_BARS), min(row + _NEARBY_BARS, len(self._seconds) - 1)
        nearby = slice(bisect_right(self.rows, first), bisect_right(self.rows, last))
        ends, lengths = self._ends[nearby], self._lengths[nearby]
        opens = [int(self._seconds[first]), *ends]
        closes = [*map(sub, ends, lengths), int(self._seconds[last])]
        long_sessions = [(a, b) for a, b in zip(opens, closes, strict=True) if b - a > DAY]
        if _is_clock_change(end, length):
            return 0
        if any(_holds_weekend(*session) for session in long_sessions):
            return length
        if _holds_weekend(start, end) and length <= 2 * DAY + 3 * HOUR:
            return 0
        habits = {each for each in set(self._habits[nearby]) if self._counts[each] > 1} or {
            (other % DAY, span)
            for other, span in zip(ends, lengths, strict=True)
            if other != end and _holds_weekend(other - span, other)
        }
        if habits:
            usual: Sequence[int] = [span for _, span in habits]
            # The clocks change at weekends, but not everywhere at the same one.
            hours = 2 if _holds_weekend(start, end) else 0 if long_sessions else 1
            leeway = hours * HOUR + 10 * _MINUTE
            is_on_time = any((end - opening + leeway) % DAY <= 2 * leeway for opening, _ in habits)
        else:
            unknown = [2 * DAY] if long_sessions else [HOUR, 17 * HOUR]
            usual = unknown if self._pauses is None else self._pauses
            # Sessions end and begin within five minutes of a quarter of an hour.
            is_on_time = max(-start % 900, end % 900) <= 5 * _MINUTE
        return _beyond_pauses(start, end, usual, is_on_time) if usual else length


def _beyond_pauses(start: int, end: int, usual: Sequence[int], is_on_time: bool) -> float:
    """A holiday is at least as long as a usual pause, and ends when the market usually opens."""
    length, is_weekend = end - start, _holds_weekend(start, end)
    night = max((pause for pause in usual if pause < DAY), default=0)
    shortest = min(20 * HOUR, max(min(usual) - HOUR, 0.8 * min(*usual, HOUR)))
    # Where trading goes on through the night, a holiday is a day, or a long weekend.
    longest = _LONGEST_HOLIDAY if night >= 12 * HOUR else (4.6 if is_weekend else 1.5) * DAY
    if (is_on_time and shortest <= length <= longest) or _is_at_new_year(start, end):
        return 0
    weekends = (length // WEEK + _holds_weekend(start, start + length % WEEK)) * 2 * DAY
    return length if length <= night else max(1, (length - weekends) * (1 - night / DAY))


def _holds_weekend(start: int, end: int) -> bool:
    return (_SATURDAY_NIGHT - start) % WEEK + _NIGHT <= end - start


def _is_clock_change(end: int, length: int) -> bool:
    if length != HOUR or end % HOUR:
        return False
    date = np.datetime64(end, "s").item()
    return bool(date.weekday() == 6 and date.hour <= 4 and date.month in (3, 9, 10))


def _is_at_new_year(start: int, end: int) -> bool:
    """Markets keep odd hours from Christmas Eve to the second of January."""
    first, last = (np.datetime64(moment, "s").item().timetuple()[:3] for moment in (start, end))
    days = [(first[0], 12, day) for day in (24, 25, 26, 31)] + [(last[0], 1, 1)]
    return end - start <= 6 * DAY and any(first <= day <= last for day in days)
