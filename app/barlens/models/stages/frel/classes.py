"""Turns a numeric target into the classes that FREL separates."""

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.errors import InvalidInputError


def bin_target(target: Float64, bins: int) -> Indices:
    """Each row's class, 0 to `bins` - 1 in rising order of the (rows,) `target`.

    The classes have nearly equal counts, and equal targets always share a class.
    """
    _, value_of_row, counts = np.unique(target, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        raise InvalidInputError(
            "one_class", "target is the same in every row. FREL needs a target that varies."
        )
    if len(counts) < bins:
        raise InvalidInputError(
            "too_few_bins",
            f"target has {len(counts)} distinct values and ties are never split, so it cannot "
            f"fill target_bins = {bins}. Set target_bins to {len(counts)} or fewer.",
        )
    cuts = _even_cuts(counts, bins)
    return np.searchsorted(cuts, value_of_row, side="left").astype(np.int64)


def _even_cuts(counts: Indices, bins: int) -> list[int]:
    """The last distinct value of each bin but the top one, given each value's count of rows."""
    rows_up_to = np.cumsum(counts)
    commonest = np.argsort(-counts, kind="stable")[:bins]
    cuts: list[int] = []
    first, taken = 0, 0
    for bins_left in range(bins, 1, -1):
        ties_ahead = counts[commonest[commonest >= first]]
        ideal = taken + _fair_count(rows_up_to[-1] - taken, bins_left, ties_ahead)
        above = int(np.searchsorted(rows_up_to, ideal))
        choices = np.clip([above - 1, above], first, len(counts) - bins_left)
        cuts.append(int(choices[np.argmin(np.abs(rows_up_to[choices] - ideal))]))
        first, taken = cuts[-1] + 1, int(rows_up_to[cuts[-1]])
    return cuts


def _fair_count(rows: int, bins: int, ties: Indices) -> float:
    """Rows to a bin, once each tie too long for that has a bin of its own. Longest ties first."""
    set_aside = np.cumsum([0, *ties[: bins - 1]])
    return float(np.min((rows - set_aside) / (bins - np.arange(len(set_aside)))))
