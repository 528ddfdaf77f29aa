"""Scores models on rows that they have not seen."""

import numpy as np
import polars as pl

from barlens.arrays import Flags, Float64
from barlens.compute.backend import Compute
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.models.examples import ExampleFeatures, Examples
from barlens.models.fitting.context import Fitting
from barlens.models.fitting.fit import fit
from barlens.models.info import Source
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.preparation import evaluation_material, fold_splits, training_material
from barlens.models.progress import StageProgress, part_of_job
from barlens.models.request import EvaluationRequest
from barlens.models.scoring.baseline import Baseline, fit_baseline
from barlens.models.scoring.build import build_report
from barlens.models.scoring.report import Report
from barlens.models.scoring.scored import Scored
from barlens.models.scoring.signals import signal_names


def evaluate(
    model: Model, request: EvaluationRequest, table: Table, source: Source, compute: Compute
) -> Report:
    material = evaluation_material(model, request, table, source)
    examples = material.examples
    probabilities, _ = model.pipeline.forecast(material.features().of(examples), compute)
    in_sample = model.footprint.covers(table, model.info)[examples.numbers]
    assert model.baseline is not None
    scored = _scored(probabilities, examples, model.baseline, in_sample)
    return report_on(scored, model.info, examples, request.threshold, request.cost_bps)


def walk_forward(
    request: EvaluationRequest,
    table: Table,
    source: Source,
    compute: Compute,
    progress: StageProgress,
) -> tuple[Report, bytes]:
    """The report over all the folds, and their out-of-sample signals as CSV."""
    assert request.train is not None
    material = training_material(request.train, table, source)
    plan, features, splits = material.plan, material.features(), fold_splits(material, request)
    usable_from = source.usable_from(table)
    folds, signals = [], []
    for number, (earlier, later) in enumerate(splits):
        part = part_of_job(progress, f"fold {number + 1} of {len(splits)}: ", number, len(splits))
        _, scored, unfamiliar = fit_and_score(plan, earlier, later, features, compute, part)
        folds.append(scored)
        columns = {
            "time": None if later.time is None else iso_times(later.time),
            "usable_from": None if usable_from is None else iso_times(usable_from[later.numbers]),
            "close": table.columns["close"][later.numbers] if table.kind == "bars" else None,
            "buy": scored.probabilities[:, 0],
            "sell": scored.probabilities[:, 1],
            "signal": signal_names(scored.probabilities, request.threshold),
            "unfamiliar": unfamiliar,
            "fold": number + 1,
            "row": later.numbers,
        }
        signals.append(pl.DataFrame(columns))
    total, *each = (
        report_on(scored, plan, material.examples, request.threshold, request.cost_bps)
        for scored in (Scored.join(folds), *folds)
    )
    return total.model_copy(update={"folds": each}), pl.concat(signals).write_csv().encode()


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
    return fitting, _scored(probabilities, later, baseline, in_sample), unfamiliar


def report_on(
    scored: Scored, plan: Plan, examples: Examples, threshold: float, cost_bps: float
) -> Report:
    return build_report(scored, plan.horizon * examples.rows_per_time, threshold, cost_bps)


def _scored(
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
