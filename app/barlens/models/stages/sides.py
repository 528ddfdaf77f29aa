"""A trade filter's forecast: a model for the strategy's longs, and another for its shorts.

Each learns from its own side's trades only. One that took "no trade" for a loss would score well
for merely recognising the strategy's entries.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from barlens.arrays import ChosenRows, Float64, require_array
from barlens.models.memo import NO_MEMO
from barlens.models.stages.fitting import Fitting, Progress, part_of_step
from barlens.models.stages.pipeline import Flow, OnnxFlow, Pipeline, Stage, Widths, routes_of

_FEWEST_TRADES = 20


@dataclass(frozen=True)
class Sides(Stage):
    buy: Pipeline
    sell: Pipeline
    """Each is empty where its side had too few wins and losses, and then gives its win rate."""
    win_rates: Float64
    break_even: Float64
    """(2,): the win rate at which each side's usual win and usual loss cancel out."""

    name = "sides"
    reads = ()
    gives = ("probabilities",)
    fitter = f"{__name__}:fit_sides"
    effort = 50

    @property
    def width(self) -> int:
        return max((stage.width for stage in self.buy.stages + self.sell.stages), default=0)

    def apply(self, flow: Flow) -> None:
        flow.probabilities = np.tile(self.win_rates, (len(flow.raw), 1))
        for side, own in self._own_flows(flow):
            flow.probabilities[:, side] = own.probabilities[:, side]

    def onnx(self, flow: OnnxFlow) -> None:
        raw, sides = flow["raw"], []
        for side, pipeline in enumerate((self.buy, self.sell)):
            if pipeline.stages:
                own = pipeline.onnx(("probabilities",), raw)["probabilities"]
            else:
                own = raw.take(np.zeros(2, np.int64), axis=1) * 0.0 + self.win_rates
            sides.append(own.take(np.array([side]), axis=1))
        flow["probabilities"] = sides[0].join(sides[1], axis=1)

    def check(self, widths: Widths) -> None:
        for shares in (self.win_rates, self.break_even):
            require_array(shares, np.float64, 2)
            if ((shares < 0) | (shares > 1)).any():
                raise ValueError("a win rate is not between 0 and 1")
        for pipeline in (self.buy, self.sell):
            pipeline.check(widths.features)
            if pipeline.stages and "probability" not in routes_of(pipeline.stages):
                raise ValueError("a side's stages give no forecast")

    def explain(self, flow: Flow, features: Sequence[str]) -> list[dict[str, Any]]:
        """Only rules can be told side by side."""
        rules: list[list[Any]] = [[] for _ in flow.raw]
        for side, own in self._own_flows(flow):
            for row, why in zip(
                rules, (self.buy, self.sell)[side].explain(own, features), strict=True
            ):
                row += why.get("rules", ())
        return [{"rules": row} for row in rules]

    def _own_flows(self, flow: Flow) -> list[tuple[int, Flow]]:
        return [
            (side, pipeline.produce(("probabilities",), flow.raw, flow.compute))
            for side, pipeline in enumerate((self.buy, self.sell))
            if pipeline.stages
        ]


def fit_sides(fitting: Fitting, progress: Progress) -> Sides:
    assert fitting.profits is not None
    buy, sell = (_fit_side(fitting, side, part_of_step(progress, side, 2)) for side in range(2))
    break_even = np.array([_break_even(profits) for profits in fitting.profits.T])
    return Sides(buy, sell, win_rates(fitting.profits), break_even)


def win_rates(profits: Float64) -> Float64:
    """(2,) from (trades, 2). 0 for a side that never traded."""
    rates: Float64 = (profits > 0).sum(axis=0) / (~np.isnan(profits)).sum(axis=0).clip(min=1)
    return rates


def _fit_side(fitting: Fitting, side: int, progress: Progress) -> Pipeline:
    assert fitting.profits is not None
    rows = np.flatnonzero(~np.isnan(fitting.profits[:, side]))
    wins = np.count_nonzero(fitting.labels[rows, side])
    if len(rows) < _FEWEST_TRADES or min(wins, len(rows) - wins) < 2:
        return Pipeline()
    own = replace(
        fitting,
        features=ChosenRows(fitting.features, rows),
        known_labels=fitting.labels[rows],
        positions=fitting.positions[rows],
        settings=deepcopy(fitting.settings),
        pipeline=Pipeline(),
        facts={},
        memo=NO_MEMO,
    )
    own.fit(fitting.side_stages, lambda _, share: progress(share))
    return own.pipeline


def _break_even(profits: Float64) -> float:
    wins, losses = profits[profits > 0], -profits[profits <= 0]
    if not (len(wins) and len(losses)):
        return 0.0 if len(wins) else 1.0
    return float(losses.mean() / (wins.mean() + losses.mean()))
