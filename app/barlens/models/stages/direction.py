"""Keeps only as much of a forecast's lead, of buy over sell, as left-out rows bear out.

Most of the skill on `return` and `barrier` labels is in the size of moves. That skill vouches for
the sum of buy and sell, and would carry a lead that is noise along with it.
"""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Float64, require_array
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.pipeline import Flow, OnnxFlow, Stage, Widths

_STRETCHES = 20
# A lead that is fewer standard errors from none than this is dropped.
_LEAST_ERRORS = 2.0
_HALF_EACH_WAY = np.array([0.5, -0.5])


@dataclass(frozen=True)
class Direction(Stage):
    base_rates: Float64
    trust: Float64
    """(1,): the share of the lead that stays."""

    name = "direction"
    reads = ("probabilities",)
    gives = ("probabilities",)
    fitter = f"{__name__}:fit_direction"
    effort = 0

    def apply(self, flow: Flow) -> None:
        doubted = (1 - self.trust) * _own_lead(flow.probabilities, self.base_rates)
        flow.probabilities = (flow.probabilities - doubted[:, None] * _HALF_EACH_WAY).clip(0, 1)

    def onnx(self, flow: OnnxFlow) -> None:
        probabilities = flow["probabilities"]
        buy, sell = (probabilities.take(np.array([side]), axis=1) for side in range(2))
        base_sum, tilt = _sum_and_tilt(self.base_rates)
        own_lead = buy - sell - (buy + sell).apply("Min", base_sum) * tilt
        doubted = own_lead * ((1 - self.trust) * _HALF_EACH_WAY)
        flow["probabilities"] = (probabilities - doubted).clip(0, 1)

    def check(self, widths: Widths) -> None:
        require_array(self.base_rates, np.float64, 2)
        require_array(self.trust, np.float64, 1)
        if any(((shares < 0) | (shares > 1)).any() for shares in (self.base_rates, self.trust)):
            raise ValueError("a base rate or the trust in the lead is not between 0 and 1")


def fit_direction(fitting: Fitting, progress: Progress) -> Direction:
    rows, forecasts = fitting.validate()
    base_rates = fitting.labels.mean(axis=0, dtype=np.float64)
    claimed = _own_lead(forecasts, base_rates)
    errors = (fitting.labels[rows] - forecasts) @ [1, -1]
    trust = _supported_slope(claimed, claimed + errors)
    fitting.facts["direction_trust"] = trust
    return Direction(base_rates, np.array([trust]))


def _own_lead(probabilities: Float64, base_rates: Float64) -> Float64:
    """Beyond that of the base rates, which fades where the forecast expects no move at all."""
    buy, sell = probabilities[:, 0], probabilities[:, 1]
    base_sum, tilt = _sum_and_tilt(base_rates)
    lead: Float64 = buy - sell - np.minimum(buy + sell, base_sum) * tilt
    return lead


def _sum_and_tilt(base_rates: Float64) -> tuple[float, float]:
    buy, sell = base_rates.tolist()
    return buy + sell, (buy - sell) / (buy + sell or 1)


def _supported_slope(claimed: Float64, observed: Float64) -> float:
    """Of observed on claimed, shrunk by its error. Rows are alike, so that counts stretches."""
    if len(claimed) < _STRETCHES or claimed @ observed <= 0:
        return 0.0
    slope = claimed @ observed / (claimed @ claimed)
    starts = np.arange(_STRETCHES) * len(claimed) // _STRETCHES
    misses = np.add.reduceat(claimed * (observed - slope * claimed), starts)
    variance = misses @ misses * _STRETCHES / (_STRETCHES - 1) / (claimed @ claimed) ** 2
    return float(np.clip(slope - _LEAST_ERRORS**2 * variance / slope, 0, 1))
