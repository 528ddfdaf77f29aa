"""How far out a row must lie to be called unfamiliar."""

import numpy as np

from barlens.arrays import ChosenRows, Float64, spread_sample
from barlens.models.fitting.context import Fitting
from barlens.models.progress import Progress
from barlens.models.stages.base import Flow
from barlens.models.stages.clusters import Clusters
from barlens.models.stages.familiarity import Familiarity, remoteness

_UNFAMILIAR_SHARE = 1 / 200
_SAMPLE = 10_000
# So that the row which sets a limit stays inside it, alone or in a batch.
_ROUNDING = 1 + 1e-6


def fit_familiarity(fitting: Fitting, progress: Progress) -> Familiarity:
    sample = ChosenRows(fitting.features, spread_sample(len(fitting.examples), _SAMPLE))
    pipeline = fitting.pipeline
    flows = (
        pipeline.run("probability", sample[batch], fitting.compute)
        for batch in pipeline.batches(sample)
    )
    measures = np.hstack([_as_if_new(flow, pipeline.find(Clusters)) for flow in flows])
    # One rank for all the measures, so that together they flag the stated share.
    worst_ranks = measures.argsort(axis=1).argsort(axis=1).max(axis=0)
    rank = int(np.quantile(worst_ranks, 1 - _UNFAMILIAR_SHARE, method="higher"))
    return Familiarity(np.sort(measures, axis=1)[:, rank] * _ROUNDING)


def _as_if_new(flow: Flow, clusters: Clusters | None) -> list[Float64]:
    """A training row has pulled its own centre toward it, which a new row cannot do."""
    measures = remoteness(flow)
    if clusters:
        sizes = clusters.sizes[flow.cluster]
        measures[1] = measures[1] * (sizes / np.maximum(sizes - 1, 1)) ** 2
    return measures
