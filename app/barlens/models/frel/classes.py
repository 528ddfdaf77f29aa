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
    cuts = _even_cuts(np.cumsum(counts), bins)
    return np.searchsorted(cuts, value_of_row, side="left").astype(np.int64)


def _even_cuts(rows_up_to: Indices, bins: int) -> list[int]:
    """The last distinct value of each bin but the top one, given the running count of rows."""
    cuts: list[int] = []
    first, taken = 0, 0
    for bins_left in range(bins, 1, -1):
        # Sharing out only what remains keeps the later bins even after a long tie.
        ideal = taken + (rows_up_to[-1] - taken) / bins_left
        last = len(rows_up_to) - bins_left
        above = int(np.searchsorted(rows_up_to, ideal))
        choices = np.clip([above - 1, above], first, last)
        cuts.append(int(choices[np.argmin(np.abs(rows_up_to[choices] - ideal))]))
        first, taken = cuts[-1] + 1, int(rows_up_to[cuts[-1]])
    return cuts
