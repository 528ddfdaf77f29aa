"""What is refused outright, and what is made of the bars that are let in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Flags, Float64, Indices
from barlens.errors import InvalidInputError
from barlens.market.feeds import fitting_order
from barlens.market.quality import clock, prices
from barlens.market.quality.fault import Fault, Span, newest_of, spans_of, when
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.times import in_seconds, iso_times

Doubts = NDArray[np.object_]
"""For each row, a fault's code or None."""

# Until a new level has lasted, it may yet turn out to be a run of wrong bars.
_BARS_THAT_SETTLE_A_SPLIT = 40
_USUAL_WINDOW = 700


def require_possible(bars: Table, place: Callable[[int], str]) -> None:
    """Refuses bars that no market gave. They may be in any order, and `place` names a row."""
    if len(missing := prices.missing_prices(bars)):
        row = int(missing[0])
        zeros = [name for name in PRICE_COLUMNS if bars.columns[name][row] == 0]
        what = (
            f"{zeros[0]} of {place(row)} is"
            if len(zeros) < 4
            else f"prices of {place(row)} are all"
        )
        raise InvalidInputError(
            "bad_value",
            f"The {what} 0, which stands for a missing price, as in an array that was not "
            "filled. Correct the bar, or leave it out.",
        )
    newest = int(bars.times.argmax())
    if not clock.first_future_bar(bars.times[newest : newest + 1]):
        raise InvalidInputError(
            "future_bar",
            f"The time of {place(newest)} is {iso_times(bars.times[[newest]])[0]}, which is in "
            "the future in every time zone. Correct it, or check the order of day and month.",
        )
    if (broken := bars.count_broken_bars()) > max(len(bars) // 2, 2):
        raise InvalidInputError(
            "bad_bar",
            f"In {broken:,} of these {len(bars):,} bars the high and low do not enclose the open "
            f"and close. {_why_broken(bars, broken)}",
        )


def _why_broken(bars: Table, broken: int) -> str:
    open_, high, low, _ = bars.prices
    if 10 * np.count_nonzero((open_ > high) | (open_ < low)) < broken:
        return "It seems that only the close is adjusted. Adjust all four prices, or none."
    if (order := fitting_order(bars.prices, bars.times)) and order != PRICE_COLUMNS:
        return f"They fit the order time, {', '.join(order)}, not time, open, high, low, close."
    return "Check that the columns are time, open, high, low and close."


@dataclass(frozen=True)
class Judgement:
    """Rows are numbered as in `table`, and places as in `sound`."""

    table: Table
    faults: Sequence[Fault] = ()
    left_out: Flags | None = None
    splits: Mapping[int, float] = field(default_factory=dict)
    """The first row at each new level, and the factor."""

    @cached_property
    def kept(self) -> Indices | None:
        """The row of each sound bar, unless every row is kept."""
        return None if self.left_out is None else np.flatnonzero(~self.left_out)

    @cached_property
    def sound(self) -> Table:
        """Without filler and wrong bars, and with earlier prices brought to the newest level."""
        bars = self.table
        if self.splits:
            steps = np.ones(len(bars))
            steps[[row - 1 for row in self.splits]] = list(self.splits.values())
            factors = steps[::-1].cumprod()[::-1]
            adjusted = {name: bars.columns[name] * factors for name in PRICE_COLUMNS}
            bars = Table(bars.columns | adjusted, bars.time)
        return bars if self.kept is None else bars.take(self.kept)

    def bearing_on(self, rows: range, window: int = _USUAL_WINDOW) -> list[Fault]:
        """The faults that are worth telling of to someone who uses these rows."""

        def matters(fault: Fault) -> bool:
            first = rows.stop - 1 if fault.weight == "minor" else rows.start
            return any(
                start < rows.stop and stop + min(reach, window - 1) > first
                for start, stop, reach in fault.spans
            )

        return list(filter(matters, self.faults))

    def places(self, rows: Indices) -> Indices:
        """Where rows are among the sound bars. One that is left out gets the bar before it."""
        return rows if self.kept is None else self.kept.searchsorted(rows, "right") - 1

    def sound_rows(self, rows: range) -> range:
        """The places of those of these rows that are kept."""
        return (
            rows if self.kept is None else range(*self.kept.searchsorted([rows.start, rows.stop]))
        )

    def of_sound(self, values: Float64 | None) -> Float64 | None:
        """From an entry for each row, and perhaps for later ones too."""
        if values is None:
            return None
        return values[: len(self.sound)] if self.kept is None else values[self.kept]

    def restored(self) -> "Judgement":
        """With no bar left out, for when too few are sound to make a window.

        A quiet bar or two do no harm there, but more filler spoils the window.
        """
        is_spoilt = 20 * len(self.sound) < 19 * len(self.table)
        faults = [
            fault._replace(spans=[Span(start, stop) for start, stop, _ in fault.spans])
            if is_spoilt and fault.code == "filler_bar"
            else fault
            for fault in self.faults
        ]
        return Judgement(self.table, faults, None, self.splits)

    def doubts(self, rows: Indices, window: int) -> Doubts:
        """For each of these rising rows, why it gives no signal from `window` bars, or None."""
        codes = np.full(len(rows), None)
        for fault in reversed(self.faults):
            starts, stops, reaches = np.array(fault.spans).T
            ends = stops + np.minimum(reaches, window - 1)
            if self.kept is not None:
                # Bars that are left out do not count in a window.
                last = self.places(stops - 1) + np.minimum(reaches, window - 1)
                following = np.append(self.kept, ends.max() + self.kept[-1])
                ends = np.where(reaches, following[np.minimum(last + 1, len(self.kept))], stops)
            changes = np.bincount(rows.searchsorted(starts), minlength=len(rows) + 1)
            changes -= np.bincount(rows.searchsorted(ends), minlength=len(rows) + 1)
            codes[changes.cumsum()[:-1] > 0] = fault.code
        return codes


def judge(table: Table, spacing: int | None, pauses: Sequence[int] | None = None) -> Judgement:
    """Finds nothing in a plain table. `pauses` is `usual_pauses` of a longer history."""
    if table.kind != "bars":
        return Judgement(table)
    time, seconds = table.times, in_seconds(table.times)
    timing = [
        *clock.unfinished(time, seconds, spacing),
        *clock.irregular(time, seconds, spacing, pauses),
    ]
    is_filler = prices.filler(table, spacing)
    # Much filler would thin out every pattern, and make real moves look large.
    is_thick = is_filler is not None and 50 * np.count_nonzero(is_filler) > len(table)
    rows = np.flatnonzero(~is_filler) if is_filler is not None and is_thick else None
    bars = table if rows is None else table.take(rows)
    faults = [_renumbered(fault, rows) for fault in prices.made_up_prices(bars)]
    left_out = is_filler
    splits: dict[int, float] = {}
    if len(prices.far_moves(bars, spacing)):
        holes = {span.start for fault in timing for span in fault.spans if span.reach >= 100}
        broken, is_wrong, splits = _broken_history(table, spacing, is_filler, holes)
        left_out = is_wrong if is_filler is None else is_wrong | is_filler
        faults += broken
    if is_filler is not None:
        faults.append(_filler(table, is_filler))
    has_both = left_out is not None and 0 < np.count_nonzero(left_out) < len(table)
    return Judgement(table, faults + timing, left_out if has_both else None, splits)


def fault_warnings(table: Table, spacing: int | None) -> list[str]:
    """What is worth telling of a whole table."""
    return [fault.detail for fault in judge(table, spacing).bearing_on(range(len(table)))]


def broken_bar_warnings(bars: Table) -> list[str]:
    """A few are no fault, since real feeds have them."""
    if not (count := bars.count_broken_bars()):
        return []
    counted = "1 bar" if count == 1 else f"{count:,} bars"
    return [f"Kept {counted} whose high and low do not enclose the open and close."]


def all_warnings(bars: Table, spacing: int | None) -> list[str]:
    return broken_bar_warnings(bars) + fault_warnings(bars, spacing)


def _broken_history(
    table: Table, spacing: int | None, is_filler: Flags | None, holes: set[int]
) -> tuple[list[Fault], Flags, dict[int, float]]:
    """The faults, the wrong bars and the splits. After `holes`, a jump needs no other cause."""
    is_wrong = np.zeros(len(table), np.bool_)
    is_wrong[prices.missing_prices(table)] = True
    rows = np.flatnonzero(~is_wrong if is_filler is None else ~is_wrong & ~is_filler)
    found = prices.breaks(table if len(rows) == len(table) else table.take(rows), spacing)
    for start, stop, _ in found.wrong:
        is_wrong[rows[start:stop]] = True
    faults = [_wrong_prices(table, is_wrong)] if is_wrong.any() else []
    if (is_below := (table.columns["low"] <= 0) & ~is_wrong).any():
        return [*faults, _cross_zero(table, is_below)], is_wrong, {}
    if splits := {int(rows[row]): factor for row, factor in found.splits.items()}:
        faults.append(_splits(table, splits))
    if jumps := [row for row in rows[found.jumps].tolist() if row not in holes]:
        faults.append(_jumps(table, jumps))
    return faults, is_wrong, splits


def _renumbered(fault: Fault, rows: Indices | None) -> Fault:
    if rows is None:
        return fault
    spans = [Span(int(rows[start]), int(rows[stop - 1]) + 1) for start, stop, _ in fault.spans]
    return fault._replace(spans=spans)


def _wrong_prices(bars: Table, is_wrong: Flags) -> Fault:
    spans = spans_of(is_wrong)
    detail = (
        f"The prices {when(bars.times, spans)} are 0, or off by a large factor from those on "
        "both sides. Those bars are left out. Correct or delete them."
    )
    return Fault("wrong_price", detail, spans, "doubt")


def _cross_zero(bars: Table, is_below: Flags) -> Fault:
    spans = spans_of(is_below)
    detail = (
        f"Prices reach or cross zero {when(bars.times, spans)}, so returns in bps mean nothing. "
        "For a spread or a back-adjusted future, add a constant to every price."
    )
    return Fault("prices_cross_zero", detail, spans, "doubt")


def _splits(bars: Table, splits: dict[int, float]) -> Fault:
    named = [
        f"{'×' if factor > 1 else '÷'}{max(factor, 1 / factor):.4g} at {time}"
        for factor, time in zip(splits.values(), iso_times(bars.times[list(splits)]), strict=True)
    ]
    detail = (
        f"Prices step by {newest_of(named)}, as at a split that was not adjusted for. The step "
        "is not counted as a return, though a crash could look the same. Upload adjusted prices."
    )
    spans = [Span(row, row + 1, _BARS_THAT_SETTLE_A_SPLIT - 1) for row in splits]
    return Fault("unadjusted_split", detail, spans, "doubt")


def _jumps(bars: Table, rows: list[int]) -> Fault:
    spans = [Span(row, row + 1) for row in rows]
    detail = (
        f"The price jumps {when(bars.times, spans)}, far further than it usually moves. That "
        "counts as a real move. If the bars are wrong, or another instrument's, delete them."
    )
    return Fault("price_jump", detail, spans)


def _filler(bars: Table, is_filler: Flags) -> Fault:
    spans = spans_of(is_filler, reach=0)
    detail = (
        "Filler bars, which only repeat a price while nothing traded, are not trained on, scored "
        f"or traded: {np.count_nonzero(is_filler):,} in all, {when(bars.times, spans)}."
    )
    return Fault("filler_bar", detail, spans)
