"""Inner splits of the training rows, for early stopping and calibration."""

import numpy as np

from barlens.arrays import Indices

_BLOCKS = 20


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
