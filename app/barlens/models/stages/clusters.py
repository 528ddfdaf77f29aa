"""The nearest k-means centre, the softmax over all centres, and each cluster's label rates."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from barlens.arrays import Float32, Float64, Indices, require_array
from barlens.compute.softmax import Centers
from barlens.models.stages.base import Flow, Route, Widths


@dataclass(frozen=True)
class Clusters:
    origin: Float64
    """Taken from each row first, so that float32 keeps the digits that tell rows apart."""
    centers: Float32
    sizes: Indices

    serves: ClassVar[Route | None] = "softmax"
    runs_for: ClassVar[tuple[Route, ...]] = ("softmax", "probability")

    @cached_property
    def _centers(self) -> Centers:
        return Centers(self.centers)

    def apply(self, flow: Flow) -> None:
        rows = flow.selected - self.origin
        if flow.needs_softmax:
            flow.cluster, flow.distance, flow.softmax = self._centers.softmax(rows, flow.compute)
        else:
            flow.cluster, flow.distance = self._centers.nearest(rows, flow.compute)

    def check(self, widths: Widths) -> None:
        widths.clusters = max(1, self.sizes.size)
        require_array(self.origin, np.float64, widths.selected)
        require_array(self.centers, np.float32, widths.clusters, widths.selected)
        require_array(self.sizes, np.int64, widths.clusters)


@dataclass(frozen=True)
class ClusterRates:
    rates: Float64
    """(clusters, 2): buy and sell frequencies, shrunk toward the base rates."""

    serves: ClassVar[Route | None] = "probability"
    runs_for: ClassVar[tuple[Route, ...]] = ("probability",)

    def apply(self, flow: Flow) -> None:
        flow.probabilities = self.rates[flow.cluster]

    def check(self, widths: Widths) -> None:
        require_array(self.rates, np.float64, widths.clusters, 2)
        if ((self.rates < 0) | (self.rates > 1)).any():
            raise ValueError("a cluster's rate is not a probability")
