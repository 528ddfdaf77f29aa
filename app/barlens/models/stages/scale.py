"""Puts features of any units on one footing."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from barlens.arrays import Flags, Float64, require_array
from barlens.models.stages.base import Flow, Route, Widths


@dataclass(frozen=True)
class Scale:
    mean: Float64
    deviation: Float64
    """0 for a constant feature, which then counts for nothing."""
    standardises: Flags
    """One flag. Without it, `scaled` keeps the features' own units."""

    serves: ClassVar[Route | None] = None
    runs_for: ClassVar[tuple[Route, ...]] = ("softmax", "weights", "probability")

    @cached_property
    def varies(self) -> Flags:
        return self.deviation > 0

    @cached_property
    def _per_deviation(self) -> Float64:
        return np.divide(1, self.deviation, out=np.zeros_like(self.deviation), where=self.varies)

    def standardise(self, raw: Float64) -> Float64:
        standardised = raw - self.mean
        standardised *= self._per_deviation
        return standardised

    def apply(self, flow: Flow) -> None:
        flow.standardised = self.standardise(flow.raw)
        flow.scaled = flow.standardised if self.standardises[0] else flow.raw * self.varies
        flow.selected = flow.scaled

    def undo(self, scaled: Float64) -> Float64:
        if self.standardises[0]:
            return scaled * self.deviation + self.mean
        return np.where(self.varies, scaled, self.mean)

    def check(self, widths: Widths) -> None:
        require_array(self.mean, np.float64, widths.features)
        require_array(self.deviation, np.float64, widths.features)
        require_array(self.standardises, np.bool_, 1)
