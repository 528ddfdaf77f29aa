"""Flags rows that lie further from the training data than nearly all training rows do."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from barlens.arrays import Float64, require_array
from barlens.models.stages.base import Flow, Route, Widths


def remoteness(flow: Flow) -> list[Float64]:
    """Each row's squared distance from the mean row and, with clusters, from the nearest centre.

    The second finds rows in the holes between clusters, which the first cannot see.
    """
    from_mean = np.vecdot(flow.standardised, flow.standardised)
    return [from_mean] if flow.distance is None else [from_mean, flow.distance]


@dataclass(frozen=True)
class Familiarity:
    limits: Float64
    """One for each measure of `remoteness`."""

    serves: ClassVar[Route | None] = None
    runs_for: ClassVar[tuple[Route, ...]] = ("softmax", "probability")

    def apply(self, flow: Flow) -> None:
        measures = remoteness(flow)
        flow.unfamiliar = measures[0] > self.limits[0]
        if len(measures) > 1:
            flow.unfamiliar |= measures[1] > self.limits[1]

    def check(self, widths: Widths) -> None:
        require_array(self.limits, np.float64, 2 if widths.clusters else 1)
