"""A model's stages in order. Serving, scoring and fitting all apply them through here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, get_args

import numpy as np

from barlens.arrays import Flags, Float64, Rows, blocks
from barlens.compute.backend import Compute
from barlens.models.stages.base import Flow, Route, Stage, Widths
from barlens.models.stages.clusters import Clusters
from barlens.models.stages.forecasters import Perceptron

StageType = TypeVar("StageType")

# Large enough to repay a kernel launch, small enough to keep a batch's memory flat.
_BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Pipeline:
    stages: tuple[Stage, ...] = ()

    def find(self, stage_type: type[StageType]) -> StageType | None:
        return next((stage for stage in self.stages if isinstance(stage, stage_type)), None)

    def get(self, stage_type: type[StageType]) -> StageType:
        stage = self.find(stage_type)
        assert stage is not None, f"no {stage_type.__name__} stage"
        return stage

    @property
    def serves(self) -> list[Route]:
        served = {stage.serves for stage in self.stages}
        return [route for route in get_args(Route) if route in served]

    @cached_property
    def _by_route(self) -> dict[Route, tuple[list[Stage], bool]]:
        """For each route, the stages to run and whether they need the whole softmax."""
        return {
            route: (
                [stage for stage in self.stages if route in stage.runs_for],
                route == "softmax" or self.find(Perceptron) is not None,
            )
            for route in get_args(Route)
        }

    def run(self, route: Route, raw: Float64, compute: Compute) -> Flow:
        """Applies the stages that `route` needs to (rows, features) unscaled values."""
        stages, needs_softmax = self._by_route[route]
        flow = Flow(raw, compute, needs_softmax)
        for stage in stages:
            stage.apply(flow)
        return flow

    def batches(self, rows: Rows) -> Iterator[slice]:
        """Cuts a long input so that no stage's result grows with it."""
        clusters = self.find(Clusters)
        widest = max(rows.shape[1], len(clusters.sizes) if clusters else 0)
        return blocks(rows.shape[0], widest, _BATCH_VALUES)

    def forecast(self, rows: Rows, compute: Compute) -> tuple[Float64, Flags]:
        """(rows, 2) buy and sell probabilities, and which rows are unfamiliar."""
        probabilities = np.empty((rows.shape[0], 2))
        unfamiliar = np.empty(rows.shape[0], np.bool_)
        for batch in self.batches(rows):
            flow = self.run("probability", rows[batch], compute)
            probabilities[batch], unfamiliar[batch] = flow.probabilities, flow.unfamiliar
        return probabilities, unfamiliar

    def check(self, features: int) -> None:
        """Raises ValueError unless each stage's arrays fit those before it."""
        widths = Widths(features, selected=features)
        for stage in self.stages:
            stage.check(widths)
