"""Fits a plan's stages in order. Refits and walk-forward folds call it again."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from barlens.arrays import Rows
from barlens.compute.backend import Compute
from barlens.models.fitting.clusters import fit_cluster_rates, fit_clusters
from barlens.models.fitting.context import Fitting
from barlens.models.fitting.familiarity import fit_familiarity
from barlens.models.fitting.forecasters import fit_perceptron, fit_rule_stage
from barlens.models.fitting.scale import fit_scale
from barlens.models.fitting.selection import fit_selection
from barlens.models.pipeline import Pipeline
from barlens.models.plan import Plan
from barlens.models.progress import Progress, StageProgress
from barlens.models.stages.base import Stage
from barlens.models.stages.clusters import ClusterRates, Clusters
from barlens.models.stages.familiarity import Familiarity
from barlens.models.stages.forecasters import Perceptron, Rules
from barlens.models.stages.scale import Scale
from barlens.models.stages.selection import Selection
from barlens.models.training.examples import Examples


class _Fitter(NamedTuple):
    name: str
    fit: Callable[[Fitting, Progress], Stage]
    effort: int
    """Its rough share of the time, for the progress bar."""


_FITTERS: dict[type[Stage], _Fitter] = {
    Scale: _Fitter("scale", fit_scale, 1),
    Selection: _Fitter("frel", fit_selection, 10),
    Clusters: _Fitter("kmeans", fit_clusters, 5),
    ClusterRates: _Fitter("cluster rates", fit_cluster_rates, 0),
    Rules: _Fitter("rules", fit_rule_stage, 5),
    Perceptron: _Fitter("network", fit_perceptron, 40),
    Familiarity: _Fitter("familiarity", fit_familiarity, 1),
}


def fit(
    plan: Plan, examples: Examples, features: Rows, compute: Compute, progress: StageProgress
) -> Fitting:
    """A pure function of its arguments: the same plan and rows give the same arrays."""
    fitting = Fitting(plan, examples, features, compute, np.random.default_rng(plan.seed))
    fitters = [_FITTERS[stage_type] for stage_type in plan.stage_types]
    total, done = sum(fitter.effort for fitter in fitters), 0

    def report(fitter: _Fitter, effort_before: int, share: float) -> None:
        progress(fitter.name, (effort_before + share * fitter.effort) / total)

    for fitter in fitters:
        own_progress = partial(report, fitter, done)
        own_progress(0)
        fitting.pipeline = Pipeline((*fitting.pipeline.stages, fitter.fit(fitting, own_progress)))
        done += fitter.effort
    return fitting
