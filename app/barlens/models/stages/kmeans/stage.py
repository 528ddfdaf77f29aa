"""The `kmeans` kind: the nearest centre, the softmax over all, and each cluster's label rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from barlens.arrays import Float32, Float64, Indices, require_array
from barlens.compute.softmax import Centers
from barlens.errors import InvalidInputError
from barlens.models.stages.fitting import Defaults, Kind, Params, Workload
from barlens.models.stages.kmeans.regimes import Regimes
from barlens.models.stages.pipeline import Flow, OnnxFlow, Stage, Widths
from barlens.schema import ModelRef

MAX_CLUSTERS = 20_000

_DEFAULT_CLUSTERS = 500
_ROWS_PER_CLUSTER = 20


class KMeansParams(Params):
    clusters: int | None = Field(None, ge=1, le=MAX_CLUSTERS)
    """By default 500, or one for each 20 rows if that is fewer, and at least 2."""
    max_iter: int = Field(100, ge=1, le=10_000)
    """The most times that the centres are moved."""
    tol: float = Field(1.5e-3, ge=0, le=1)
    """Stop once an iteration lowers the mean squared distance by no more than this share."""
    start_from: ModelRef | None = None
    """A model whose clusters to go on from, so that each keeps its number."""

    def cluster_count(self, rows: int) -> int:
        return self.clusters or max(2, min(_DEFAULT_CLUSTERS, rows // _ROWS_PER_CLUSTER))

    def require_fit(self, workload: Workload) -> None:
        if self.clusters and workload.rows < self.clusters:
            raise InvalidInputError(
                "too_few_rows",
                f"There are {workload.rows} usable {workload.which}, and {self.clusters} "
                "`clusters` need as many.",
            )


@dataclass(frozen=True)
class Clusters(Stage):
    origin: Float64
    """Taken from each row first, so that float32 keeps the digits that tell rows apart."""
    centers: Float32
    sizes: Indices

    name = "kmeans"
    reads = ("selected",)
    gives = ("cluster", "distance", "softmax")
    fitter = f"{__package__}.fit:fit_clusters"
    effort = 5

    @property
    def width(self) -> int:
        return len(self.sizes)

    @cached_property
    def _centers(self) -> Centers:
        return Centers(self.centers)

    def apply(self, flow: Flow) -> None:
        rows = flow.selected - self.origin[None]
        if "softmax" in flow.wanted:
            flow.cluster, flow.distance, flow.softmax = self._centers.softmax(rows, flow.compute)
        else:
            flow.cluster, flow.distance = self._centers.nearest(rows, flow.compute)

    def onnx(self, flow: OnnxFlow) -> None:
        flow["cluster"], flow["softmax"] = self._centers.onnx(flow["selected"] - self.origin)

    def check(self, widths: Widths) -> None:
        widths.clusters = max(1, self.sizes.size)
        require_array(self.origin, np.float64, widths.selected)
        require_array(self.centers, np.float32, widths.clusters, widths.selected)
        require_array(self.sizes, np.int64, widths.clusters)
        if (self.sizes < 0).any():
            raise ValueError("a cluster's size is negative")

    def explain(self, flow: Flow, features: Sequence[str]) -> list[dict[str, Any]]:
        assert flow.distance is not None
        return [
            {"cluster": cluster, "size": self.sizes[cluster], "distance": distance}
            for cluster, distance in zip(flow.cluster, flow.distance, strict=True)
        ]


@dataclass(frozen=True)
class ClusterRates(Stage):
    rates: Float64
    """(clusters, 2): buy and sell frequencies, shrunk toward the base rates."""

    name = "cluster_rates"
    reads = ("cluster",)
    gives = ("probabilities",)
    fitter = f"{__package__}.rates:fit_cluster_rates"
    effort = 0

    def apply(self, flow: Flow) -> None:
        flow.probabilities = self.rates[flow.cluster]

    def onnx(self, flow: OnnxFlow) -> None:
        flow["probabilities"] = flow["raw"].constant(self.rates).take(flow["cluster"])

    def check(self, widths: Widths) -> None:
        require_array(self.rates, np.float64, widths.clusters, 2)
        if ((self.rates < 0) | (self.rates > 1)).any():
            raise ValueError("a cluster's rate is not a probability")


KIND = Kind(
    KMeansParams,
    (Clusters,),
    stages_with_labels=(ClusterRates,),
    stages_on_bars=(Regimes,),
    on_moves=Defaults(top=12),
)
