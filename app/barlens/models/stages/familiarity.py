"""Flags rows that lie further from the training data than nearly all training rows do."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import ChosenRows, Float64, require_array, spread_sample
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.pipeline import Flow, Stage, Widths

_UNFAMILIAR_SHARE = 1 / 200
_SAMPLE = 10_000
# So that the row which sets a limit stays inside it, alone or in a batch.
_ROUNDING = 1 + 1e-6


def remoteness(flow: Flow) -> list[Float64]:
    """Each row's squared distance from the mean row and, with clusters, from the nearest centre.

    The second finds rows in the holes between clusters, which the first cannot see.
    """
    from_mean = np.vecdot(flow.standardised, flow.standardised)
    return [from_mean] if flow.distance is None else [from_mean, flow.distance]


@dataclass(frozen=True)
class Familiarity(Stage):
    limits: Float64
    """One for each measure of `remoteness`."""

    name = "familiarity"
    reads = ("standardised", "distance")
    gives = ("unfamiliar",)
    fitter = f"{__name__}:fit_familiarity"

    def apply(self, flow: Flow) -> None:
        measures = remoteness(flow)
        flow.unfamiliar = measures[0] > self.limits[0]
        if len(measures) > 1:
            flow.unfamiliar |= measures[1] > self.limits[1]

    def check(self, widths: Widths) -> None:
        require_array(self.limits, np.float64, 2 if widths.clusters else 1)
        if (self.limits < 0).any():
            raise ValueError("a limit of distance is negative")


def fit_familiarity(fitting: Fitting, progress: Progress) -> Familiarity:
    sample = ChosenRows(fitting.features, spread_sample(fitting.features.shape[0], _SAMPLE))
    pipeline = fitting.pipeline
    flows = (
        pipeline.produce(Familiarity.reads, sample[batch], fitting.compute)
        for batch in pipeline.batches(sample)
    )
    measures = np.hstack([_as_if_new(flow, fitting) for flow in flows])
    # One rank for all the measures, so that together they flag the stated share.
    worst_ranks = measures.argsort(axis=1).argsort(axis=1).max(axis=0)
    rank = int(np.quantile(worst_ranks, 1 - _UNFAMILIAR_SHARE, method="higher"))
    return Familiarity(np.sort(measures, axis=1)[:, rank] * _ROUNDING)


def _as_if_new(flow: Flow, fitting: Fitting) -> list[Float64]:
    """A training row has pulled its own centre toward it, which a new row cannot do."""
    measures = remoteness(flow)
    if flow.distance is not None:
        sizes = np.bincount(fitting.assignment)[flow.cluster]
        measures[1] = measures[1] * (sizes / np.maximum(sizes - 1, 1)) ** 2
    return measures
