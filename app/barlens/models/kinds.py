"""The one list of the kinds of model, and through them of every stage."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Literal

from barlens.models.stages.direction import Direction
from barlens.models.stages.familiarity import Familiarity
from barlens.models.stages.frel import stage as frel
from barlens.models.stages.kmeans import stage as kmeans
from barlens.models.stages.perceptron import stage as perceptron
from barlens.models.stages.pipeline import Stage, routes_of
from barlens.models.stages.rules import stage as rules
from barlens.models.stages.scale import Scale
from barlens.models.stages.sides import Sides

KINDS = {
    "kmeans": kmeans.KIND,
    "frel": frel.KIND,
    "fptree": rules.KIND,
    "perceptron": perceptron.KIND,
}

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KINDS]

ANY_PARAMS = reduce(or_, (kind.params for kind in KINDS.values()))


FILTER_STAGES: list[type[Stage]] = [Scale, Familiarity, Sides]


def stages_of(
    kind: str, *, selects: bool, has_labels: bool, on_bars: bool, on_moves: bool
) -> list[type[Stage]]:
    """What a model is trained with today. A stored one has its own list."""
    stages: list[type[Stage]] = [Scale, frel.Selection] if selects else [Scale]
    stages += KINDS[kind].stages
    stages += KINDS[kind].stages_with_labels if has_labels else ()
    stages += KINDS[kind].stages_on_bars if on_bars else ()
    if on_moves and "probability" in routes_of(stages):
        stages.append(Direction)
    return [*stages, Familiarity]


def stage_named(name: str) -> type[Stage]:
    """Raises KeyError for a name that no kind uses."""
    every = dict.fromkeys(("selects", "has_labels", "on_bars", "on_moves"), True)
    stages = [*FILTER_STAGES, *(stage for kind in KINDS for stage in stages_of(kind, **every))]
    return {stage.name: stage for stage in stages}[name]
