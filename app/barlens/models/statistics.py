"""Estimates and splits that several stages, or the report too, rest on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from barlens.arrays import Flags, Float64, Indices

_BLOCKS = 20
_PRIOR_ROWS = 0.5 * 2.0 ** np.arange(18)


def spread_split(rows: int, held_share: float, gap: int) -> tuple[Indices, Indices]:
    """Row numbers to fit on, and row numbers held back in blocks spread through all the rows.

    Shuffled windows would leak, and the last rows of a sorted table hold one class. Up to `gap`
    rows on each side of a held block go to neither part.
    """
    # Few, long blocks when the gaps would otherwise eat over a tenth of the rows.
    count = int(np.clip(rows // (20 * gap), 2, _BLOCKS)) if gap else _BLOCKS
    count = max(1, min(count, int(rows * held_share)))
    period = rows / count
    from_middle = np.abs((np.arange(rows) + 0.5) % period - period / 2)
    reach = max(0.5, period * held_share / 2)
    margin = min(gap, period / 10)
    return np.flatnonzero(from_middle > reach + margin), np.flatnonzero(from_middle <= reach)


class Rates(NamedTuple):
    by_group: Float64
    left_out: Float64
    """Each row's rate, as it comes out of the other runs of rows."""


def shrunk_rates(
    assignment: Indices, labels: Flags, groups: int, circles: Sequence[Indices] = ()
) -> Rates:
    """Each group gets some extra rows at the base rate: as many as best forecast left-out rows.

    Where it forecasts better, they come at the rate of one of `circles` instead, which gives for
    each group some others like it. Rows are left out in runs. Neighbours share a group and often
    a label, so leaving out one at a time would take noise for signal.
    """
    cells = np.arange(len(labels)) * _BLOCKS // len(labels) * groups + assignment
    rows = np.bincount(cells, minlength=_BLOCKS * groups).reshape(_BLOCKS, groups)
    hits = np.bincount(cells, labels, _BLOCKS * groups).reshape(_BLOCKS, groups)
    # Without each run in turn, and lastly with them all.
    seen_rows, seen_hits = (
        np.vstack([counts.sum(axis=0) - counts, counts.sum(axis=0)]) for counts in (rows, hits)
    )
    base_rate = float(labels.mean())
    priors = [base_rate] + [
        (seen_hits[:, near].sum(axis=2) + base_rate) / (seen_rows[:, near].sum(axis=2) + 1)
        for near in circles
    ]

    def left_out_error(rates: Float64) -> float:
        return float((rows * rates[:-1] ** 2 - 2 * hits * rates[:-1]).sum())

    options = (
        (seen_hits + extra * prior) / (seen_rows + extra)
        for prior in priors
        for extra in _PRIOR_ROWS
    )
    best = min(options, key=left_out_error)
    return Rates(best[-1], best.ravel()[cells])


def even_steps(steps: Indices, rows: int, bins: int) -> Indices:
    """Of the places where sorted values rise, those that share out the rows most evenly.

    A value that fills a bin by itself is always cut off on both sides. The other cuts go, one
    at a time, to the stretch between such values whose bins are then the largest.
    """
    bounds = np.concatenate([[0], steps, [rows]])
    ties = np.diff(bounds)
    heavy = np.flatnonzero(ties * bins > rows)
    heavy = heavy[np.argsort(-ties[heavy], kind="stable")]
    ends = np.array([0, len(ties)])
    for value in heavy:
        if len(wider := np.union1d(ends, [value, value + 1])) <= bins + 1:
            ends = wider
    sizes, distinct = np.diff(bounds[ends]), np.diff(ends)
    parts = np.ones(len(sizes), np.int64)
    for _ in range(bins - len(parts)):
        parts[np.argmax(np.where(parts < distinct, sizes / parts, 0))] += 1
    targets = [
        start + size * np.arange(count) / count
        for start, size, count in zip(bounds[ends[:-1]], sizes, parts, strict=True)
    ]
    nearest = np.searchsorted((bounds[:-1] + bounds[1:]) / 2, np.concatenate(targets))
    return np.setdiff1d(bounds[nearest], [0, rows])


def lower_bound(hits: Any, trials: Any, z: float) -> Float64:
    """The lower end of Wilson's interval for hits / trials."""
    spread = z * np.sqrt(hits * (1 - hits / trials) + z * z / 4)
    # This form has no subtraction, so no hits give exactly 0.
    bound: Float64 = hits * (hits / trials) / (hits + z * z / 2 + spread)
    return bound
