"""How far out a row must lie to be called unfamiliar."""

import numpy as np

from barlens.arrays import ChosenRows, spread_sample
from barlens.models.fitting.context import Fitting
from barlens.models.progress import Progress
from barlens.models.stages.familiarity import Familiarity, remoteness

_UNFAMILIAR_SHARE = 1 / 200
_SAMPLE = 10_000
# So that the row which sets a limit stays inside it, alone or in a batch.
_ROUNDING = 1 + 1e-6


def fit_familiarity(fitting: Fitting, progress: Progress) -> Familiarity:
    sample = ChosenRows(fitting.features, spread_sample(len(fitting.examples), _SAMPLE))
    pipeline = fitting.pipeline
    measures = np.hstack(
        [
            remoteness(pipeline.run("probability", sample[batch], fitting.compute))
            for batch in pipeline.batches(sample)
        ]
    )
    # One rank for all the measures, so that together they flag the stated share.
    worst_ranks = measures.argsort(axis=1).argsort(axis=1).max(axis=0)
    rank = int(np.quantile(worst_ranks, 1 - _UNFAMILIAR_SHARE, method="higher"))
    return Familiarity(np.sort(measures, axis=1)[:, rank] * _ROUNDING)
