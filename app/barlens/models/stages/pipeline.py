"""What a stage is, and a model's stages in order, through which all of its answers pass."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from barlens.arrays import Flags, Float32, Float64, Indices, Rows, blocks
from barlens.compute.backend import Compute
from barlens.tensors import Tensor, refuse_export

Route = Literal["softmax", "weights", "probability"]
StageType = TypeVar("StageType")
OnnxFlow = dict[str, Tensor]
"""A `Flow`'s results by name, as the tensors of an ONNX graph. Rows are the first axis."""

# The results that each route answers with. A model serves it if some stage gives the first.
_ANSWERS: dict[Route, tuple[str, ...]] = {
    "softmax": ("softmax", "unfamiliar"),
    "weights": ("weighted",),
    "probability": ("probabilities", "unfamiliar"),
}
# Large enough to repay a kernel launch, small enough to keep a batch's memory flat.
_BATCH_VALUES = 1 << 20


class Flow:
    """A batch of rows on its way through the stages, each of which sets its own results."""

    standardised: Float64
    scaled: Float64
    weighted: Float64
    kept: Indices | slice = slice(None)
    """The features that selection kept."""
    selected: Float64
    """Those features, scaled and weighted: the space of the clusters."""
    cluster: Indices
    distance: Float64 | None = None
    softmax: Float32
    probabilities: Float64
    deciding_rules: Indices
    confidences: Float64 | None = None
    unfamiliar: Flags

    def __init__(self, raw: Float64, compute: Compute, wanted: Collection[str]) -> None:
        self.raw = raw
        self.compute = compute
        self.wanted = wanted
        """The results that the route or a later stage reads. A stage may skip its others."""


@dataclass
class Widths:
    """The sizes that earlier stages give to later ones."""

    features: int
    selected: int
    clusters: int = 0


class Stage(ABC):
    """A frozen dataclass of arrays, or of other such dataclasses."""

    name: ClassVar[str]
    """Model files know the stage by this, and its arrays by their fields, so neither may change."""
    reads: ClassVar[tuple[str, ...]]
    gives: ClassVar[tuple[str, ...]]
    """Both name results in a `Flow`."""
    fitter: ClassVar[str]
    """`module:function`, from a `Fitting` to the stage. Only a training process imports it."""
    effort: ClassVar[int] = 1
    """Its rough share of a fit's time, for the progress bar."""

    @property
    def width(self) -> int:
        """The values that it gives for each row, if those can outnumber the features."""
        return 0

    @abstractmethod
    def apply(self, flow: Flow) -> None: ...

    def onnx(self, flow: OnnxFlow) -> None:
        """`apply`, for an exported file. Results that no output reads may be left out."""
        refuse_export(f"The stage {self.name!r} has no ONNX form.")

    @abstractmethod
    def check(self, widths: Widths) -> None:
        """Raises ValueError unless the arrays fit `widths`, and sets the widths that it gives."""

    def explain(self, flow: Flow, features: Sequence[str]) -> list[dict[str, Any]] | None:
        """For each row, why it got its answer, if this stage can tell."""
        return None


def routes_of(stages: Sequence[Stage | type[Stage]]) -> list[Route]:
    given = {result for stage in stages for result in stage.gives}
    return [route for route, results in _ANSWERS.items() if results[0] in given]


@dataclass(frozen=True)
class Pipeline:
    stages: tuple[Stage, ...] = ()

    def find(self, stage_type: type[StageType]) -> StageType | None:
        return next((stage for stage in self.stages if isinstance(stage, stage_type)), None)

    def get(self, stage_type: type[StageType]) -> StageType:
        stage = self.find(stage_type)
        assert stage is not None, f"no {stage_type.__name__} stage"
        return stage

    def run(self, route: Route, raw: Float64, compute: Compute) -> Flow:
        return self.produce(_ANSWERS[route], raw, compute)

    def produce(self, results: tuple[str, ...], raw: Float64, compute: Compute) -> Flow:
        """Applies the stages that `results` need to (rows, features) unscaled values."""
        stages, wanted = self._needs.get(results) or self._trace(results)
        flow = Flow(raw, compute, wanted)
        for stage in stages:
            stage.apply(flow)
        return flow

    def onnx(self, results: tuple[str, ...], raw: Tensor) -> OnnxFlow:
        flow = {"raw": raw}
        for stage in self._trace(results)[0]:
            stage.onnx(flow)
        return flow

    def batches(self, rows: Rows) -> Iterator[slice]:
        """Cuts a long input so that no stage's result grows with it."""
        widest = max([rows.shape[1], *(stage.width for stage in self.stages)])
        return blocks(rows.shape[0], widest, _BATCH_VALUES)

    def forecast(self, rows: Rows, compute: Compute) -> tuple[Float64, Flags]:
        """(rows, 2) buy and sell probabilities, and which rows are unfamiliar."""
        probabilities = np.empty((rows.shape[0], 2))
        unfamiliar = np.empty(rows.shape[0], np.bool_)
        for batch in self.batches(rows):
            flow = self.run("probability", rows[batch], compute)
            probabilities[batch], unfamiliar[batch] = flow.probabilities, flow.unfamiliar
        return probabilities, unfamiliar

    def explain(self, flow: Flow, features: Sequence[str]) -> list[dict[str, Any]]:
        """In the words of the last stage that has any."""
        explanations = (stage.explain(flow, features) for stage in reversed(self.stages))
        return next(filter(None, explanations), [{}] * len(flow.raw))

    def check(self, features: int) -> None:
        """Raises ValueError unless each stage's inputs are given by those before it, and fit."""
        widths = Widths(features, selected=features)
        given = {result for result in Flow.__annotations__ if hasattr(Flow, result)}
        for stage in self.stages:
            if missing := set(stage.reads) - given:
                raise ValueError(f"no stage gives {stage.name} its {min(missing)}")
            stage.check(widths)
            given.update(stage.gives)

    @cached_property
    def _needs(self) -> dict[tuple[str, ...], tuple[list[Stage], set[str]]]:
        return {}

    def _trace(self, results: tuple[str, ...]) -> tuple[list[Stage], set[str]]:
        """The stages to run, and every result that they must give."""
        needed: list[Stage] = []
        wanted = set(results)
        for stage in reversed(self.stages):
            if not wanted.isdisjoint(stage.gives):
                needed.insert(0, stage)
                wanted.update(stage.reads)
        self._needs[results] = needed, wanted
        return needed, wanted
