"""The `frel` kind, and `select`: keeps the features that FREL ranks highest, and weights them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, field_validator

from barlens.arrays import Float64, Indices, require_array
from barlens.errors import InvalidInputError, LimitError
from barlens.models.stages.fitting import Kind, Params, Workload
from barlens.models.stages.pipeline import Flow, OnnxFlow, Stage, Widths

# Two classes of two rows: the least that gives every row a neighbour of each sort.
MIN_ROWS = 4
MIN_PERMUTATIONS = 20

_DEFAULT_BOOTSTRAP_SIZE = 2000
_DEFAULT_BOOTSTRAPS = 10

# Work is counted in differences a pass: pairs of rows times features, plus these overheads for
# each pair and each fit. The limit is some tens of minutes on two cores with OpenCL.
_PAIR_WORK = 20
_FIT_WORK = 10**8
_MOST_WORK = 10**13

TOTAL_WEIGHT = 100.0


class FrelParams(Params):
    target_bins: int = Field(2, ge=2, le=1000)
    """How many classes of nearly equal count `target` is cut into."""

    regularization: float = Field(0.0, ge=0, le=1e6)
    """The factor on the sum of squared weights. More makes the weights more even."""

    bootstraps: int | None = Field(None, ge=1, le=1000)
    """How many subsamples are fitted. Default: 10, or 1 if a subsample holds every row."""

    bootstrap_size: int | None = Field(None, ge=MIN_ROWS, le=1_000_000)
    """Rows in each subsample, drawn without replacement. Default: all, up to 2,000."""

    permutations: int = Field(0, ge=0, le=10_000)
    """Reruns on a shuffled target, which give p-values: 0, or at least 20."""

    @field_validator("permutations")
    @classmethod
    def _can_reach_significance(cls, permutations: int) -> int:
        if 0 < permutations < MIN_PERMUTATIONS:
            raise ValueError(
                f"use 0 or at least {MIN_PERMUTATIONS}: with fewer, no p-value can be below 0.05"
            )
        return permutations

    def require_fit(self, workload: Workload) -> None:
        self.resolved(workload.rows, workload.features, workload.fits)

    def resolved(self, rows: int, features: int = 1, repeats: int = 1) -> Self:
        """A copy with its defaults filled in, if it suits a training matrix of this shape."""
        if rows < MIN_ROWS:
            raise InvalidInputError(
                "too_few_rows", f"FREL needs at least {MIN_ROWS} rows and has {rows}. Send more."
            )
        size = self.bootstrap_size or min(rows, _DEFAULT_BOOTSTRAP_SIZE)
        if size > rows:
            raise InvalidInputError(
                "bootstrap_size_too_large",
                f"bootstrap_size is {size}, but there are {rows} training rows and subsamples are "
                f"drawn without replacement. Use at most {rows}, or leave it out.",
            )
        bootstraps = self.bootstraps or (1 if size == rows else _DEFAULT_BOOTSTRAPS)
        self._require_affordable(1 if size == rows else bootstraps, size, features, repeats)
        return self.model_copy(update={"bootstraps": bootstraps, "bootstrap_size": size})

    def _require_affordable(self, bootstraps: int, size: int, features: int, repeats: int) -> None:
        fits = repeats * bootstraps * (1 + self.permutations)
        work = fits * (size**2 * (features + _PAIR_WORK) + _FIT_WORK)
        if work > _MOST_WORK:
            raise LimitError(
                "frel_too_costly",
                f"bootstrap_size {size}, bootstraps {bootstraps} and permutations "
                f"{self.permutations} ask for {work / _MOST_WORK:,.1f} times the most work that "
                "FREL takes on. Lower one of them: the work grows with the square of "
                "bootstrap_size, and in proportion to the other two, the features and the folds.",
            )


class Select(FrelParams):
    """Runs FREL first, keeps its best features and weights them."""

    top: int = Field(ge=1)


@dataclass(frozen=True)
class FeatureWeights:
    weights: Float64
    """(features,), summing to 100. A constant feature has 0."""

    spread: Float64
    """(features,): each weight's standard deviation over the subsamples; 0 from only one."""

    p_values: Float64
    """(features,), corrected for testing them all; empty without permutations."""

    loss: Float64
    """(1,): the objective at its minimum, averaged over the subsamples."""

    def heaviest_first(self) -> Indices:
        return np.argsort(-self.weights, kind="stable")

    def check(self, width: int) -> None:
        """Raises ValueError unless these could be the weights of `width` features."""
        require_array(self.weights, np.float64, width)
        require_array(self.spread, np.float64, width)
        require_array(self.p_values, np.float64, width if self.p_values.size else 0)
        require_array(self.loss, np.float64, 1)
        if any((values < 0).any() for values in (self.weights, self.spread, self.loss)):
            raise ValueError("a weight, its spread or the loss is negative")
        if self.weights.max() > TOTAL_WEIGHT or not np.isclose(self.weights.sum(), TOTAL_WEIGHT):
            raise ValueError(f"the weights do not sum to {TOTAL_WEIGHT:g}")
        if ((self.p_values <= 0) | (self.p_values > 1)).any():
            raise ValueError("a p-value is not a probability")


@dataclass(frozen=True)
class Selection(Stage):
    frel: FeatureWeights
    kept: Indices

    name = "frel"
    reads = ("scaled",)
    gives = ("kept", "selected", "weighted")
    fitter = f"{__package__}.fit:fit_selection"
    effort = 10

    @cached_property
    def kept_weights(self) -> Float64:
        return self.frel.weights[self.kept]

    def apply(self, flow: Flow) -> None:
        flow.kept = self.kept
        flow.selected = flow.scaled.take(self.kept, axis=1) * self.kept_weights
        if "weighted" in flow.wanted:
            flow.weighted = flow.scaled * self.frel.weights

    def onnx(self, flow: OnnxFlow) -> None:
        flow["kept"] = flow["raw"].constant(self.kept)
        flow["selected"] = flow["scaled"].take(self.kept, axis=1) * self.kept_weights

    def check(self, widths: Widths) -> None:
        self.frel.check(widths.features)
        require_array(self.kept, np.int64, self.kept.size)
        usable = np.flatnonzero(self.frel.weights > 0)
        if not self.kept.size or not np.isin(self.kept, usable).all():
            raise ValueError("the selection names a feature that has no weight")
        widths.selected = self.kept.size


KIND = Kind(FrelParams, (Selection,))
