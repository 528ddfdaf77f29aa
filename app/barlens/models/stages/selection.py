"""Keeps the features that FREL ranks highest, and weights them."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from barlens.arrays import Float64, Indices, require_array
from barlens.models.stages.base import Flow, Route, Widths
from barlens.models.stages.frel.weights import FeatureWeights


@dataclass(frozen=True)
class Selection:
    frel: FeatureWeights
    kept: Indices

    serves: ClassVar[Route | None] = "weights"
    runs_for: ClassVar[tuple[Route, ...]] = ("softmax", "probability")

    @cached_property
    def kept_weights(self) -> Float64:
        return self.frel.weights[self.kept]

    def apply(self, flow: Flow) -> None:
        flow.kept = self.kept
        flow.selected = flow.scaled.take(self.kept, axis=1) * self.kept_weights

    def check(self, widths: Widths) -> None:
        self.frel.check(widths.features)
        require_array(self.kept, np.int64, self.kept.size)
        usable = np.flatnonzero(self.frel.weights > 0)
        if not self.kept.size or not np.isin(self.kept, usable).all():
            raise ValueError("the selection names a feature that has no weight")
        widths.selected = self.kept.size
