"""What a search is asked about, and the form in which both back ends take it."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Float32, Float64, Indices

NO_NEIGHBOUR = -1

# Sums of fixed-point values stay below this, which leaves the top bits of a word free.
LARGEST_DISTANCE = 2.0**29


@dataclass(frozen=True)
class LabelledPoints:
    """Rows (n, d), with each one's class and its position in its series, both (n,).

    Identical rows are never neighbours, nor are rows fewer than `gap` positions apart.
    """

    rows: Float64
    classes: Indices
    positions: Indices
    gap: int

    def twins(self) -> Indices:
        """(n,): a number that only identical rows share."""
        # Adding zero turns -0.0 into 0.0, so that equal values have equal bytes.
        rows = np.ascontiguousarray(self.rows + 0.0)
        as_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        return np.unique(as_bytes, return_inverse=True)[1]


@dataclass(frozen=True)
class Metric:
    """An integer distance between rows of values from -1 to 1.

    It is the L1 distance between the `features` times their `weights`, plus `stored_weight` times
    the distance that was stored earlier. Each product is truncated.
    """

    features: Indices
    weights: Float32
    stored_weight: float = 0.0
