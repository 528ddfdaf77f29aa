"""Fits a plan's stages in order. Refits and walk-forward folds call it again."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from barlens.arrays import MappedRows, Rows
from barlens.compute.backend import Compute
from barlens.models.examples import Examples
from barlens.models.fitting.clusters import fit_cluster_rates, fit_clusters
from barlens.models.fitting.context import Fitting
from barlens.models.fitting.familiarity import fit_familiarity
from barlens.models.fitting.scale import fit_scale
from barlens.models.frel.classes import bin_target
from barlens.models.frel.fit import fit_frel
from barlens.models.frel.params import FrelParams
from barlens.models.perceptron.fit import fit_network
from barlens.models.perceptron.params import PerceptronParams
from barlens.models.pipeline import Pipeline
from barlens.models.plan import Plan
from barlens.models.progress import Progress, StageProgress
from barlens.models.rules.fit import fit_rules
from barlens.models.rules.params import RuleParams
from barlens.models.stages.base import Stage
from barlens.models.stages.clusters import ClusterRates, Clusters
from barlens.models.stages.familiarity import Familiarity
from barlens.models.stages.forecasters import Perceptron, Rules
from barlens.models.stages.scale import Scale
from barlens.models.stages.selection import Selection, heaviest_first


def _fit_selection(fitting: Fitting, progress: Progress) -> Selection:
    plan, examples = fitting.plan, fitting.examples
    params = (plan.select or FrelParams(**plan.params)).resolved(len(examples))
    if examples.target is None:
        classes = fitting.labels @ np.array([1, 2])
    else:
        classes = bin_target(examples.target, params.target_bins)
    scale = fitting.pipeline.get(Scale)
    rows = MappedRows(fitting.features, scale.standardise, len(plan.features))
    frel = fit_frel(
        rows, classes, examples.numbers, fitting.gap, params, fitting.rng, fitting.compute, progress
    )
    kept = heaviest_first(frel)[: np.count_nonzero(frel.weights)]
    fitting.facts["frel_loss"] = float(frel.loss[0])
    if plan.select is None:
        fitting.resolve(**params.model_dump())
    else:
        kept = kept[: plan.select.top]
        select = params.model_copy(update={"top": len(kept)})
        fitting.plan = plan.model_copy(update={"select": select})
        fitting.facts["selected"] = [plan.features[feature] for feature in kept]
    return Selection(frel, kept)


def _fit_rules(fitting: Fitting, progress: Progress) -> Rules:
    values = fitting.features
    if selection := fitting.pipeline.find(Selection):
        values = MappedRows(values, lambda raw: raw[:, selection.kept], len(selection.kept))
    params = RuleParams(**fitting.plan.params)
    ruleset = fit_rules(values, fitting.labels, fitting.gap, params, fitting.compute, progress)
    fitting.facts["rules"] = len(ruleset.confidence)
    return Rules(ruleset)


def _fit_perceptron(fitting: Fitting, progress: Progress) -> Perceptron:
    scale = fitting.pipeline.get(Scale)
    scaled = MappedRows(fitting.features, scale.standardise, len(fitting.plan.features))
    softmax = fitting.view(lambda flow: flow.softmax)
    params = PerceptronParams(**fitting.plan.params)
    return Perceptron(
        fit_network(scaled, softmax, fitting.labels, fitting.gap, params, fitting.rng, progress)
    )


class _Fitter(NamedTuple):
    name: str
    fit: Callable[[Fitting, Progress], Stage]
    effort: int
    """Its rough share of the time, for the progress bar."""


_FITTERS: dict[type[Stage], _Fitter] = {
    Scale: _Fitter("scale", fit_scale, 1),
    Selection: _Fitter("frel", _fit_selection, 10),
    Clusters: _Fitter("kmeans", fit_clusters, 5),
    ClusterRates: _Fitter("cluster rates", fit_cluster_rates, 0),
    Rules: _Fitter("rules", _fit_rules, 5),
    Perceptron: _Fitter("network", _fit_perceptron, 40),
    Familiarity: _Fitter("familiarity", fit_familiarity, 1),
}


def fit(
    plan: Plan, examples: Examples, features: Rows, compute: Compute, progress: StageProgress
) -> Fitting:
    """A pure function of its arguments: the same plan and rows give the same arrays."""
    fitting = Fitting(plan, examples, features, compute, np.random.default_rng(plan.seed))
    fitters = [_FITTERS[stage_type] for stage_type in plan.stage_types]
    total, done = sum(fitter.effort for fitter in fitters), 0
    for fitter in fitters:

        def report(share: float, fitter: _Fitter = fitter, done: int = done) -> None:
            progress(fitter.name, (done + share * fitter.effort) / total)

        report(0)
        fitting.pipeline = Pipeline((*fitting.pipeline.stages, fitter.fit(fitting, report)))
        done += fitter.effort
    return fitting
