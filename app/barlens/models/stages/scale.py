"""Puts features of any units on one footing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from barlens.arrays import Flags, Float64, blocks, require_array
from barlens.errors import InvalidInputError
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.pipeline import Flow, OnnxFlow, Stage, Widths


@dataclass(frozen=True)
class Scale(Stage):
    mean: Float64
    deviation: Float64
    """0 for a constant feature, which then counts for nothing."""
    standardises: Flags
    """One flag. Without it, `scaled` keeps the features' own units."""

    name = "scale"
    reads = ()
    gives = ("standardised", "scaled", "selected")
    fitter = f"{__name__}:fit_scale"

    @cached_property
    def varies(self) -> Flags:
        return self.deviation > 0

    @cached_property
    def _per_deviation(self) -> Float64:
        return np.divide(1, self.deviation, out=np.zeros_like(self.deviation), where=self.varies)

    @cached_property
    def _as_rows(self) -> tuple[Float64, Float64]:
        """For a single row, broadcasting would take NumPy longer than the arithmetic."""
        return self.mean[None], self._per_deviation[None]

    def apply(self, flow: Flow) -> None:
        mean, per_deviation = self._as_rows
        flow.standardised = flow.raw - mean
        flow.standardised *= per_deviation
        flow.scaled = flow.standardised if self.standardises[0] else flow.raw * self.varies
        flow.selected = flow.scaled

    def undo(self, scaled: Float64) -> Float64:
        if self.standardises[0]:
            return scaled * self.deviation + self.mean
        return np.where(self.varies, scaled, self.mean)

    def onnx(self, flow: OnnxFlow) -> None:
        raw = flow["raw"]
        flow["standardised"] = (raw - self.mean) * self._per_deviation
        scaled = flow["standardised"] if self.standardises[0] else raw * (1.0 * self.varies)
        flow["scaled"] = flow["selected"] = scaled

    def check(self, widths: Widths) -> None:
        require_array(self.mean, np.float64, widths.features)
        require_array(self.deviation, np.float64, widths.features)
        require_array(self.standardises, np.bool_, 1)


def fit_scale(fitting: Fitting, progress: Progress) -> Scale:
    rows, width = fitting.features.shape
    # Measured from a real row, one pass keeps its precision and a constant sums to exactly 0.
    first = fitting.features[:1][0]
    sums, squares = np.zeros(width), np.zeros(width)
    for block in blocks(rows, width):
        offsets = fitting.features[block] - first
        sums += offsets.sum(axis=0)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    deviation = np.sqrt(np.maximum(squares / rows - (sums / rows) ** 2, 0))
    if not deviation.any():
        raise InvalidInputError(
            "constant_features",
            f"Every feature is constant over the {rows} training rows, so nothing can be learned.",
        )
    return Scale(
        first + sums / rows, deviation, np.array([fitting.settings["scale"] == "standard"])
    )
