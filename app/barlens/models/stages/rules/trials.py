"""Chooses the rows that trial searches mine, and the rows that they hold out for calibration."""

import math

import numpy as np

from barlens.arrays import Indices
from barlens.models.stages.validation import spread_split

_HELD_SHARE = 0.3
# A small table holds out less at a time, or its trials would miss the rules that it has.
_SMALL_TABLE_ROWS = 300
_SMALL_HELD_SHARE = 0.1
# The held blocks move along for a further trial, until one of these is reached.
_ENOUGH_HELD_ROWS = 5000
_MOST_CANDIDATES = 100_000_000


def trial_splits(rows: int, gap: int, candidates: int) -> list[tuple[Indices, Indices]]:
    """Pairs of rows to mine and rows to hold out, for trials of about `candidates` itemsets each.

    No row is held out twice. The list is empty if there are too few rows to split.
    """
    affordable = max(1, _MOST_CANDIDATES // max(1, candidates))
    is_small = rows <= _SMALL_TABLE_ROWS and affordable * _SMALL_HELD_SHARE >= 1
    share = _SMALL_HELD_SHARE if is_small else _HELD_SHARE
    mined, held = spread_split(rows, share, gap)
    if not len(mined) or not len(held):
        return []
    period = rows / (np.count_nonzero(np.diff(held) > 1) + 1)
    splits = []
    fresh = np.ones(rows, np.bool_)
    for trial in range(min(affordable, round(1 / share), math.ceil(_ENOUGH_HELD_ROWS / len(held)))):
        shift = round(trial * period * share)
        moved = (held + shift) % rows
        if fresh[moved].any():
            splits.append(((mined + shift) % rows, moved[fresh[moved]]))
        fresh[moved] = False
    return splits
