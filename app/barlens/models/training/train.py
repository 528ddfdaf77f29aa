"""From a request and its data to a model with a report."""

import time

import numpy as np

from barlens.arrays import Flags, Float64
from barlens.compute.backend import Compute
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.models.fitting.context import Fitting
from barlens.models.fitting.fit import fit
from barlens.models.footprint import take_footprint
from barlens.models.holdout import HoldoutSample
from barlens.models.info import ModelInfo, Source, TrainingFacts
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.progress import StageProgress, part_of_job
from barlens.models.report.baseline import Baseline, fit_baseline
from barlens.models.report.build import build_report
from barlens.models.report.report import Report
from barlens.models.report.scored import Scored
from barlens.models.report.signals import DEFAULT_THRESHOLD
from barlens.models.request import Training
from barlens.models.training.examples import ExampleFeatures, Examples, Material
from barlens.models.training.splits import (
    holdout_split,
    training_material,
)
from barlens.models.training.warnings import cautions


def train(
    request: Training, table: Table, source: Source, compute: Compute, progress: StageProgress
) -> Model:
    started = time.perf_counter()
    material = training_material(request, table, source)
    plan, features = material.plan, material.features()
    earlier, held = holdout_split(material) or (material.examples, None)
    served = material.examples if plan.refit else earlier

    fitting, report, sample = None, None, None
    if held is not None and plan.forecasts:
        first_fit = part_of_job(progress, "", 0, 2 if plan.refit else 1)
        fitting, scored, _ = fit_and_score(plan, earlier, held, features, compute, first_fit)
        report = report_on(scored, plan, held, DEFAULT_THRESHOLD, cost_bps=0)
        sample = HoldoutSample.of(material.table, held, scored.probabilities)
        progress = part_of_job(progress, "refit: ", 1, 2)
    if fitting is None or plan.refit:
        fitting = fit(plan, served, features.of(served), compute, progress)

    seen = _rows_seen(material, fitting)
    info = ModelInfo(
        **dict(fitting.plan),
        serves=fitting.pipeline.serves,
        bars_needed=plan.recipe.bars_needed if plan.recipe else None,
        trained_from=_time_of(material.table, seen[0]),
        trained_until=_time_of(material.table, seen[-1]),
        data=source.model_copy(update={"symbol": source.symbol or request.symbol}),
        report=report,
        warnings=list(cautions(request, material, held, fitting)),
        training=TrainingFacts(
            rows=len(served),
            rows_left_out=material.incomplete_rows,
            seconds=round(time.perf_counter() - started, 3),
            backend=compute.backend,
            device=compute.device_name,
            **fitting.facts,
        ),
    )
    baseline = fit_baseline(fitting.labels, served.cues) if plan.forecasts else None
    footprint = take_footprint(material.table, plan, seen)
    return Model(info, fitting.pipeline, footprint, baseline, sample)


def should_activate(request: Training, model: Model) -> bool:
    if request.activate == "if_skill":
        return model.info.report is not None and model.info.report.beats_naive
    return request.activate


def _rows_seen(material: Material, fitting: Fitting) -> range:
    """The table's rows that the fit learned from, with the bars that its labels looked ahead to."""
    numbers, plan = fitting.examples.numbers, material.plan
    return range(numbers[0], numbers[-1] + 1 + (plan.horizon if plan.label else 0))


def _time_of(table: Table, row: int) -> str | None:
    return None if table.time is None else iso_times(table.time[[row]])[0]


def fit_and_score(
    plan: Plan,
    earlier: Examples,
    later: Examples,
    features: ExampleFeatures,
    compute: Compute,
    progress: StageProgress,
) -> tuple[Fitting, Scored, Flags]:
    """The fit on `earlier`, its forecasts of `later`, and which of those rows are unfamiliar."""
    fitting = fit(plan, earlier, features.of(earlier), compute, progress)
    progress("score", 1)
    probabilities, unfamiliar = fitting.pipeline.forecast(features.of(later), compute)
    baseline = fit_baseline(fitting.labels, earlier.cues)
    in_sample = np.zeros(len(later), np.bool_)
    return fitting, scored_on(probabilities, later, baseline, in_sample), unfamiliar


def report_on(
    scored: Scored, plan: Plan, examples: Examples, threshold: float, cost_bps: float
) -> Report:
    return build_report(scored, plan.horizon * examples.rows_per_time, threshold, cost_bps)


def scored_on(
    probabilities: Float64, examples: Examples, baseline: Baseline, in_sample: Flags
) -> Scored:
    assert examples.labels is not None
    return Scored(
        probabilities=probabilities,
        labels=examples.labels,
        base_rates=baseline.naive(None, len(examples)),
        naive=baseline.naive(examples.cues, len(examples)),
        returns=examples.returns,
        time=examples.time,
        in_sample=in_sample,
    )
