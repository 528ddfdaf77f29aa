"""95% intervals for rows that are not independent.

Labels overlap, and forecasts change slowly. So the rows are cut into a few long blocks, and the
blocks are the observations: a figure's error comes from leaving out one block at a time (the
grouped jackknife), with Student's t on as many blocks as effectively bear on that figure.
"""

from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from barlens.arrays import Flags, Float64
from barlens.models.report.report import Interval

_UPPER_QUANTILE = 0.975
_MOST_BLOCKS = 30
_HORIZONS_PER_BLOCK = 6
# With fewer, the blocks can agree by chance and give a narrow interval that means nothing.
_FEWEST_BLOCKS = 4


class Estimate(NamedTuple):
    value: float | None = None
    interval: Interval | None = None


class _Spread(NamedTuple):
    variance: float
    blocks: float
    """How many equal blocks would weigh as the real, unequal ones do."""

    @property
    def student_t(self) -> float:
        return float(stdtrit(self.blocks - 1, _UPPER_QUANTILE))


@dataclass(frozen=True)
class Blocks:
    """`rows` consecutive rows, whose labels each look `horizon` rows ahead."""

    rows: int
    horizon: int

    def ratio(self, numerators: Float64, denominators: Float64 | Flags) -> Estimate:
        """Σ numerators ÷ Σ denominators, both (rows,). No denominator is negative."""
        if not denominators.any():
            return Estimate()
        value = float(numerators.sum() / denominators.sum())
        spread = self._spread([(numerators, denominators)])
        if spread is None:
            return Estimate(value)
        margin = spread.student_t * sqrt(spread.variance)
        return Estimate(value, (value - margin, value + margin))

    def share(self, values: Float64 | Flags, *groups: Flags) -> Estimate:
        """The mean of `values` (rows,), each from 0 to 1, over the rows of a group.

        Several groups each give that same mean, and all add to its error, as in an AUC.
        The interval is Wilson's, on the number of independent rows that would be as precise
        (Korn and Graubard's effective sample size), so five hits in five do not read as certain.
        """
        smallest = min(int(group.sum()) for group in groups)
        if not smallest:
            return Estimate()
        value = float(values[groups[0]].mean())
        spread = self._spread([(values * group, group) for group in groups])
        if spread is None:
            return Estimate(value)
        if 0 < value < 1:
            size = value * (1 - value) / spread.variance if spread.variance else inf
        else:
            size = max(spread.blocks, smallest / self.horizon)
        return Estimate(value, _wilson(value, min(size, smallest), spread.student_t))

    def _spread(self, ratios: list[tuple[Float64 | Flags, Float64 | Flags]]) -> _Spread | None:
        """Of the sum of these (numerators, denominators), or None on too few blocks."""
        count = min(_MOST_BLOCKS, self.rows // (_HORIZONS_PER_BLOCK * self.horizon))
        if count < _FEWEST_BLOCKS:
            return None
        starts = np.arange(count) * self.rows // count
        shifts, effective = np.zeros(count), float(count)
        for terms in ratios:
            above, below = (np.add.reduceat(term, starts, dtype=np.float64) for term in terms)
            weights = below / below.sum()
            effective = min(effective, 1 / float(weights @ weights))
            if round(effective) < _FEWEST_BLOCKS:
                return None
            shifts += (above.sum() - above) / (below.sum() - below) - above.sum() / below.sum()
        return _Spread(float(shifts @ shifts) * (count - 1) / count, effective)


def _wilson(share: float, size: float, critical: float) -> Interval:
    pull = critical**2 / size
    middle = (share + pull / 2) / (1 + pull)
    margin = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    # Rounding must not push an end past the share itself, or out of 0 to 1.
    return min(share, max(0.0, middle - margin)), max(share, min(1.0, middle + margin))
