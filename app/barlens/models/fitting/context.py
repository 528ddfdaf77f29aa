"""What a stage is fitted from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from barlens.arrays import Flags, Indices, MappedRows, Rows
from barlens.compute.backend import Compute
from barlens.models.pipeline import Pipeline
from barlens.models.plan import Plan
from barlens.models.stages.base import Flow
from barlens.models.stages.scale import Scale
from barlens.models.training.examples import Examples


@dataclass
class Fitting:
    """One fit under way. Each stage sees the training rows through the stages before it."""

    plan: Plan
    examples: Examples
    features: Rows
    compute: Compute
    rng: np.random.Generator
    pipeline: Pipeline = field(default_factory=Pipeline)
    facts: dict[str, Any] = field(default_factory=dict)
    """Fields of `TrainingFacts`."""
    assignment: Indices = field(init=False)
    """Each row's cluster, once there are clusters."""

    @property
    def labels(self) -> Flags:
        assert self.examples.labels is not None
        return self.examples.labels

    @property
    def gap(self) -> int:
        """In rows. 0 where nothing says that they form a series."""
        is_series = self.examples.time is not None or self.plan.horizon > 1
        return self.plan.gap * self.examples.rows_per_time if is_series else 0

    @property
    def standardised(self) -> Rows:
        """Every feature of every row, computed on demand, and without running a later stage."""
        scale = self.pipeline.get(Scale)
        return MappedRows(self.features, scale.standardise, len(self.plan.features))

    def view(self, result: Callable[[Flow], Any]) -> Rows:
        """One result of the stages fitted so far, for every row, computed on demand."""
        pipeline = self.pipeline

        def convert(raw: Any) -> Any:
            return result(pipeline.run("softmax", raw, self.compute))

        return MappedRows(self.features, convert, convert(self.features[:1]).shape[1])

    def resolve(self, **params: Any) -> None:
        """Records the values that the data gave to parameters left at their defaults."""
        self.plan = self.plan.model_copy(update={"params": self.plan.params | params})
