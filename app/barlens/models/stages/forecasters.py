"""The rule set and the network, as stages."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from barlens.arrays import Float64
from barlens.models.stages.base import Flow, Route, Widths
from barlens.models.stages.perceptron.network import Network
from barlens.models.stages.rules.ruleset import RuleSet


@dataclass(frozen=True)
class Rules:
    ruleset: RuleSet

    serves: ClassVar[Route | None] = "probability"
    runs_for: ClassVar[tuple[Route, ...]] = ("probability",)

    @cached_property
    def confidence_or_nan(self) -> Float64:
        """By rule number, with NaN at -1: where no rule matched."""
        return np.append(self.ruleset.confidence, np.nan)

    def apply(self, flow: Flow) -> None:
        # Unscaled, so that a rule's bounds read in the features' own units.
        flow.probabilities, flow.deciding_rules = self.ruleset.predict(flow.raw[:, flow.kept])

    def check(self, widths: Widths) -> None:
        self.ruleset.check(widths.selected)


@dataclass(frozen=True)
class Perceptron:
    network: Network

    serves: ClassVar[Route | None] = "probability"
    runs_for: ClassVar[tuple[Route, ...]] = ("probability",)

    def apply(self, flow: Flow) -> None:
        flow.probabilities = self.network.predict(flow.standardised, flow.softmax)

    def check(self, widths: Widths) -> None:
        self.network.check(widths.features, widths.clusters)
