"""FREL's weights, and the features that are kept by them."""

import numpy as np

from barlens.models.fitting.context import Fitting
from barlens.models.progress import Progress
from barlens.models.stages.frel.classes import bin_target
from barlens.models.stages.frel.fit import fit_frel
from barlens.models.stages.frel.params import FrelParams
from barlens.models.stages.selection import Selection


def fit_selection(fitting: Fitting, progress: Progress) -> Selection:
    plan, examples = fitting.plan, fitting.examples
    params = (plan.select or FrelParams(**plan.params)).resolved(len(examples))
    if examples.target is None:
        classes = fitting.labels @ np.array([1, 2])
    else:
        classes = bin_target(examples.target, params.target_bins)
    # Rows without times may still be a series, and treating them as one costs FREL nothing.
    rows, gap = fitting.standardised, max(1, fitting.gap)
    frel = fit_frel(
        rows, classes, examples.numbers, gap, params, fitting.rng, fitting.compute, progress
    )
    kept = frel.heaviest_first()[: np.count_nonzero(frel.weights)]
    fitting.facts["frel_loss"] = float(frel.loss[0])
    if plan.select is None:
        fitting.resolve(**params.model_dump())
    else:
        kept = kept[: plan.select.top]
        select = params.model_copy(update={"top": len(kept)})
        fitting.plan = plan.model_copy(update={"select": select})
        fitting.facts["selected"] = [plan.features[feature] for feature in kept]
    return Selection(frel, kept)
