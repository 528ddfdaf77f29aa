"""Whether new rows belong with a dataset's. `stored` always holds the rows around the new ones."""

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Times
from barlens.errors import ConflictError, InvalidInputError
from barlens.market.quality.judgement import all_warnings
from barlens.market.spacing import (
    DAY,
    HOUR,
    bar_spacing,
    describe_spacing,
    require_spacing,
    wrong_spacing,
)
from barlens.market.table import Table
from barlens.market.times import in_seconds, iso_times

_BARS_THAT_SETTLE_SPACING = 32
_TIMEFRAMES = (300, 900, 1800, HOUR, 4 * HOUR, DAY)
_NEARBY_BARS = 250
_LARGEST_CHANCE = 0.001
_OVERWRITE = "If the new bars are right, pass overwrite=true."


def spacing_after_append(spacing: int | None, stored: Table, new: Table) -> int | None:
    """Refuses bars of another timeframe, or off the grid. A few bars with others missing pass."""
    stored = _around(stored, new)
    old, seconds = in_seconds(stored.times), in_seconds(new.times)
    steps = old[1:] - old[:-1]
    # A dataset's first two bars may lie either side of a weekend.
    if len(stored) < _BARS_THAT_SETTLE_SPACING and np.count_nonzero(steps == spacing) < 2:
        return bar_spacing(np.union1d(stored.times, new.times))
    # The usual append: the very next bars.
    if not spacing or (np.diff(seconds, prepend=old[-1]) == spacing).all():
        return spacing
    places, is_stored = _matches(stored, new)
    _require_no_shorter(old, seconds, ~is_stored, new.times, spacing)
    is_resent = is_stored & (
        np.abs(new.columns["close"] - stored.columns["close"][places]) <= _usual_range(stored) / 50
    )
    if 2 * np.count_nonzero(is_resent) <= len(new):
        _require_no_longer(old, seconds, is_stored, new.times, spacing)
    return spacing


def _around(stored: Table, new: Table) -> Table:
    first, last = stored.times.searchsorted(new.times[[0, -1]])
    return stored.take(slice(max(0, first - _NEARBY_BARS), last + _NEARBY_BARS))


def _matches(stored: Table, new: Table) -> tuple[Indices, Flags]:
    """For each new bar, the first stored one that is no older, and whether it has its time."""
    places = np.minimum(stored.times.searchsorted(new.times), len(stored) - 1)
    return places, stored.times[places] == new.times


def _usual_range(bars: Table) -> float:
    _, high, low, close = bars.prices
    ranges = np.abs(high - low)[1:] + np.abs(bars.columns["open"][1:] - close[:-1])
    ranges = np.sort(ranges[ranges > 0])
    return float(ranges[len(ranges) // 2]) if len(ranges) else float(np.abs(high - low).max())


def _require_no_shorter(
    old: Indices, seconds: Indices, is_added: Flags, time: Times, spacing: int
) -> None:
    if len(time) > 1 and 2 * np.diff(seconds).min() <= spacing:
        steps, counts = np.unique(np.diff(seconds), return_counts=True)
        if (step := int(steps[counts.argmax()])) < spacing and step not in np.diff(old):
            raise wrong_spacing(step, spacing)
    # np.union1d hashes, which takes 30 times as long on rising times.
    merged = np.sort(np.concatenate([old, seconds]), kind="stable")
    merged = merged[np.append(True, merged[1:] != merged[:-1])]
    steps = np.diff(merged, prepend=merged[0] - spacing, append=merged[-1] + spacing)
    places = merged.searchsorted(seconds)
    nearest = np.minimum(steps[places], steps[places + 1])
    period = min(spacing, DAY)
    offsets = np.unique(old % period)
    # A pause may end off the grid, and after an outage some exchanges start a new one.
    has_grid = len(offsets) <= 4 and len(old) >= _BARS_THAT_SETTLE_SPACING
    is_strange = is_added & ~np.isin(seconds % period, offsets)
    is_off = (2 * nearest <= spacing) & ~np.isin(nearest, np.diff(old))
    is_off &= is_added if spacing > DAY else is_strange
    if has_grid:
        # Clock changes move long bars by an hour, and a daily bar's time may be an early close.
        hours = 0 if spacing <= HOUR else 1 if spacing < DAY else 4
        shifts = np.arange(-hours * HOUR, hours * HOUR + 1, HOUR if spacing < DAY else HOUR // 2)
        is_off |= is_strange & ~np.isin(seconds % period, (offsets[:, None] + shifts) % period)
    if is_off.any():
        row = int(is_off.argmax())
        raise InvalidInputError(
            "wrong_spacing",
            f"The bar at {iso_times(time[[row]])[0]} falls between the dataset's, which are "
            f"{describe_spacing(spacing)} apart: it and the nearest are "
            f"{describe_spacing(max(1, int(nearest[row])))} apart. Send closed bars of that "
            "timeframe, each with its open time.",
        )


def _require_no_longer(
    old: Indices, seconds: Indices, is_stored: Flags, time: Times, spacing: int
) -> None:
    steps = np.diff(seconds)
    if not len(steps) or (step := int(steps.min())) < 1.5 * spacing:
        return
    is_aligned = not (seconds % min(step, DAY)).any() or len(steps) > 1
    if ((old > seconds[0]) & (old < seconds[-1])).any() and not is_stored.any():
        return  # They fill gaps.
    in_step = np.count_nonzero(steps == step)
    if is_stored.all():
        # A longer bar has the open of the stored bar, but another close.
        is_longer = step in _TIMEFRAMES or in_step >= 5
    elif np.count_nonzero(np.diff(old) > spacing) > len(old) // 3:
        is_longer = in_step >= 10 and 2 * in_step > len(steps)  # The market is thin.
    else:
        is_timeframe = step in _TIMEFRAMES and (in_step > 1 or step > HOUR)
        is_longer = is_timeframe or (in_step >= 5 and 2 * in_step > len(steps))
    if is_longer and is_aligned:
        raise wrong_spacing(step, spacing)
    if len(steps) >= 10 and step > DAY:
        require_spacing(time, spacing)


def require_same_history(stored: Table, new: Table, spacing: int | None) -> None:
    """Refuses bars at another level than the stored ones. Small corrections pass."""
    stored = _around(stored, new)
    places, is_stored = _matches(stored, new)
    if is_stored.any():
        _require_small_changes(stored, new.take(is_stored), places[is_stored])
    elif row := int(stored.times.searchsorted(new.times[0])):
        _require_no_step(stored, row - 1, new, 0, spacing)
    else:
        _require_no_step(stored, 0, new, len(new) - 1, spacing)


def _require_small_changes(stored: Table, new: Table, places: Indices) -> None:
    old = stored.take(places)
    changes: Float64 = np.abs(np.array(new.prices) - old.prices)
    if not changes.any():
        return
    usual, level = _usual_range(stored), np.abs(old.columns["close"])

    def limit(ranges: float, least: float, most: float) -> Float64:
        """Some usual ranges, but within these shares of the price, unless that is near 0."""
        within: Float64 = np.clip(ranges * usual, least * level, most * level)
        return within.clip(min=ranges * usual / 20)

    # The newest bar may have been stored while it was forming, so only its open is compared.
    is_closed = places < len(stored) - 1
    is_moved = np.minimum(changes[0], changes[3]) > limit(3, 0.003, 0.01)
    is_moved |= is_closed & (changes.max(axis=0) > limit(10, 0.1, 0.5))
    # A dividend moves many bars by less than one of them may be corrected by.
    is_shifted = is_closed & (changes[3] > limit(1, 0.0002, 0.0025))
    if np.count_nonzero(is_shifted) >= 5:
        is_moved |= is_shifted
    if is_moved.any():
        row = int(is_moved.argmax())
        name = ("open", "high", "low", "close")[changes[:, row].argmax()]
        raise ConflictError(
            "rewrites_history",
            f"This would move {np.count_nonzero(is_moved):,} of the stored bars to another level: "
            f"the {name} at {iso_times(new.times[[row]])[0]} would go from "
            f"{old.columns[name][row]:g} to {new.columns[name][row]:g}. After a split or a "
            f"dividend, upload the whole history again with PUT. Check the instrument too. "
            f"{_OVERWRITE}",
        )


def _require_no_step(
    stored: Table, row: int, new: Table, new_row: int, spacing: int | None
) -> None:
    """Less than a doubling or halving may be real, so it is stored, and gives no signal."""
    old, price = stored.columns["close"][row], new.columns["open"][new_row]
    if max(old, price) < 1.9 * min(old, price) or old <= 0 or len(stored) < 3:
        return
    apart = abs(new.times[new_row] - stored.times[row]) / np.timedelta64(spacing or DAY, "s")
    if abs(price - old) > 8 * _usual_range(stored) * np.sqrt(max(1, apart / 4)):
        raise ConflictError(
            "rewrites_history",
            f"The bar at {iso_times(new.times[[new_row]])[0]} opens at {price:g}, but the stored "
            f"bar next to it closed at {old:g}. After a split, upload the whole history again "
            f"with PUT. Check the instrument too. {_OVERWRITE}",
        )


def repairs(stored: Table, new: Table, merged: Table, spacing: int | None) -> bool:
    """Whether a warning about the stored bars no longer holds once the new ones are merged in."""
    before = _around(stored, new)
    first, last = merged.times.searchsorted(before.times[[0, -1]])
    after = merged.take(slice(first, last + 1))
    return not set(all_warnings(before, spacing)) <= set(all_warnings(after, spacing))


def without_copies(stored: Table, new: Table) -> tuple[Table, list[str]]:
    """A table's new rows less those that it holds, and the warnings about them.

    Without times, equal rows may be two events. There only a whole run counts as copied: the start
    of the new rows, where it repeats the stored ones to their end, or all of them. And the run
    must be too long or too rare to match by chance.
    """
    both = stored.join(new)
    times = [] if both.time is None else [both.time.view(np.int64)]
    cells = [np.nan_to_num(values, nan=np.inf).view(np.int64) for values in both.columns.values()]
    rows = np.column_stack([*times, *cells])
    numbers = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]
    old, added = np.split(numbers, [len(stored)])
    run, warnings = 0 if times else _overlap(old, added), []
    if run and _may_be_chance(old, added[:run], is_anywhere=run == len(added)):
        warnings.append(
            f"The first {run:,} of the rows equal stored ones, but rows often repeat in this "
            "table, so all were added. If they were copies, upload the whole table again."
        )
        run = 0
    is_copy = np.isin(added, old) if times else np.arange(len(new)) < run
    kept = new.take(~is_copy)
    if copies := np.count_nonzero(is_copy):
        warnings.append(f"Left out {copies:,} of the rows, which the dataset already holds.")
    if times and (clashes := np.count_nonzero(np.isin(kept.times, stored.times))):
        warnings.append(
            f"{clashes:,} of the rows have a stored row's time but other values, and both are "
            "kept. If they are corrections, upload the whole table again."
        )
    return kept, warnings


def _may_be_chance(old: Indices, run: Indices, is_anywhere: bool) -> bool:
    """Whether new rows, drawn as often as each is among the `old`, might well make this run."""
    counts = np.bincount(old)
    # A row that is there only once may still come again, if others do.
    repeated_share = 1 - np.count_nonzero(counts) / len(old)
    if not repeated_share or len(run) == len(old):
        return False
    chances = np.maximum(counts[run] - 1, repeated_share) / len(old)
    places = len(old) - len(run) + 1 if is_anywhere else 1
    return bool(np.log(chances).sum() > np.log(_LARGEST_CHANCE / places))


def _overlap(old: Indices, new: Indices) -> int:
    """The most of `new`'s first entries that `old` ends with, or all if it holds them in a run."""
    starts = np.flatnonzero(old == new[0])
    # Doubling drops nearly all the wrong starts before any long comparison.
    for step in 2 ** np.arange(len(new).bit_length()) - 1:
        starts = starts[
            (starts + step >= len(old)) | (old.take(starts + step, mode="clip") == new[step])
        ]
    runs = (old[start : start + len(new)] for start in starts)
    return next((len(run) for run in runs if np.array_equal(run, new[: len(run)])), 0)
