"""The kinds of model: each is a list of stages, and the parameters that they take."""

from dataclasses import dataclass, field
from typing import Any, Literal

from barlens.models.stages.base import Stage
from barlens.models.stages.clusters import ClusterRates, Clusters
from barlens.models.stages.familiarity import Familiarity
from barlens.models.stages.forecasters import Perceptron, Rules
from barlens.models.stages.frel.params import FrelParams
from barlens.models.stages.kmeans.params import KMeansParams
from barlens.models.stages.perceptron.params import PerceptronParams
from barlens.models.stages.rules.params import RuleParams
from barlens.models.stages.scale import Scale
from barlens.models.stages.selection import Selection

KindName = Literal["kmeans", "frel", "fptree", "perceptron"]
Params = KMeansParams | FrelParams | RuleParams | PerceptronParams


@dataclass(frozen=True)
class Kind:
    params: type[Params]
    stages: tuple[type[Stage], ...]
    """Those between scaling and selection, which come first, and familiarity, which comes last."""
    stages_with_labels: tuple[type[Stage], ...] = ()
    top_on_bars: int | None = None
    """The default `select` on features built from bars."""
    params_on_bars: dict[str, Any] = field(default_factory=dict)
    params_in_article: dict[str, Any] = field(default_factory=dict)

    @property
    def needs_labels(self) -> bool:
        return any(stage.serves == "probability" for stage in self.stages)

    def stage_types(self, selects: bool, has_labels: bool) -> list[type[Stage]]:
        stages: list[type[Stage]] = [Scale, Selection] if selects else [Scale]
        stages += self.stages + (self.stages_with_labels if has_labels else ())
        return [*stages, Familiarity]


KINDS: dict[KindName, Kind] = {
    "kmeans": Kind(KMeansParams, (Clusters,), stages_with_labels=(ClusterRates,)),
    "frel": Kind(FrelParams, (Selection,)),
    "fptree": Kind(
        RuleParams,
        (Rules,),
        top_on_bars=8,
        params_on_bars={"sections": 5, "binning": "quantile", "min_support": 0.002},
    ),
    "perceptron": Kind(
        PerceptronParams,
        (Clusters, Perceptron),
        top_on_bars=16,
        params_in_article={"inputs": "softmax", "hidden": [300, 300, 300]},
    ),
}
