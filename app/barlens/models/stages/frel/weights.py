"""What FREL learns."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Float64, Indices, require_array

TOTAL_WEIGHT = 100.0


@dataclass(frozen=True)
class FeatureWeights:
    weights: Float64
    """(features,), summing to 100. A constant feature has 0."""

    spread: Float64
    """(features,): each weight's standard deviation over the subsamples; 0 from only one."""

    p_values: Float64
    """(features,), corrected for testing them all; empty without permutations."""

    loss: Float64
    """(1,): the objective at its minimum, averaged over the subsamples."""

    def heaviest_first(self) -> Indices:
        return np.argsort(-self.weights, kind="stable")

    def check(self, width: int) -> None:
        """Raises ValueError unless these could be the weights of `width` features."""
        require_array(self.weights, np.float64, width)
        require_array(self.spread, np.float64, width)
        require_array(self.p_values, np.float64, width if self.p_values.size else 0)
        require_array(self.loss, np.float64, 1)
        if any((values < 0).any() for values in (self.weights, self.spread, self.loss)):
            raise ValueError("a weight, its spread or the loss is negative")
        if self.weights.max() > TOTAL_WEIGHT or not np.isclose(self.weights.sum(), TOTAL_WEIGHT):
            raise ValueError(f"the weights do not sum to {TOTAL_WEIGHT:g}")
        if ((self.p_values <= 0) | (self.p_values > 1)).any():
            raise ValueError("a p-value is not a probability")
