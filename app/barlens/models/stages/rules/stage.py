"""The `fptree` kind: rules on sections of the features, the first of which to match decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from barlens.arrays import Float64
from barlens.models.stages.fitting import Defaults, Kind, Params
from barlens.models.stages.pipeline import Flow, OnnxFlow, Stage, Widths
from barlens.models.stages.rules.ruleset import MAX_LENGTH, RuleSet
from barlens.models.stages.rules.sections import MAX_SECTIONS, Binning


class RuleParams(Params):
    sections: int = Field(default=10, ge=2, le=MAX_SECTIONS)
    """How many ranges each feature is cut into, at most."""

    binning: Binning = "uniform"
    """`uniform`: equal widths. `quantile`: nearly equal counts, never splitting a tie."""

    min_support: float = Field(default=0.03, gt=0, le=1)
    """The least share of training rows that meet a rule's conditions and have its label."""

    min_confidence: float = Field(default=0.3, ge=0, le=1)
    """Of the rows that meet a rule's conditions, the least share that have its label."""

    max_length: int = Field(default=3, ge=1, le=MAX_LENGTH)
    """The most conditions in a rule."""

    prune: bool = True
    """Keep only rules that clearly beat the base rate and their shorter rules, and decide a row."""

    max_rules: int = Field(default=5000, ge=1, le=1_000_000)
    """For each side. With `prune`, the best are kept; without it, finding more is an error."""


@dataclass(frozen=True)
class Rules(Stage):
    ruleset: RuleSet

    name = "rules"
    reads = ("kept",)
    gives = ("probabilities", "deciding_rules", "confidences")
    fitter = f"{__package__}.fit:fit_rule_stage"
    effort = 5

    @cached_property
    def _confidence_or_nan(self) -> Float64:
        """By rule number, with NaN at -1: where no rule matched."""
        return np.append(self.ruleset.confidence, np.nan)

    def apply(self, flow: Flow) -> None:
        # Unscaled, so that a rule's bounds read in the features' own units.
        flow.probabilities, flow.deciding_rules = self.ruleset.predict(flow.raw[:, flow.kept])
        flow.confidences = self._confidence_or_nan[flow.deciding_rules]

    def onnx(self, flow: OnnxFlow) -> None:
        values = flow["raw"].take(flow["kept"], axis=1) if "kept" in flow else flow["raw"]
        flow["probabilities"] = self.ruleset.onnx(values)

    def check(self, widths: Widths) -> None:
        self.ruleset.check(widths.selected)

    def explain(self, flow: Flow, features: Sequence[str]) -> list[dict[str, Any]]:
        used = np.unique(flow.deciding_rules[flow.deciding_rules >= 0])
        rules = self.ruleset.describe(np.array(features, object)[flow.kept].tolist(), used)
        by_number = dict(zip(used.tolist(), (rule.model_dump() for rule in rules), strict=True))
        return [
            {"rules": [by_number[number] for number in sides if number >= 0]}
            for sides in flow.deciding_rules.tolist()
        ]


_ON_BARS = {"sections": 5, "binning": "quantile", "min_support": 0.002}

KIND = Kind(
    RuleParams,
    (Rules,),
    on_bars=Defaults(top=8, params=_ON_BARS),
    on_moves=Defaults(top=16, params=_ON_BARS | {"sections": 8, "min_confidence": 0}),
)
