"""Scores models on rows that they have not seen."""

import polars as pl

from barlens.compute.backend import Compute
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.models.info import Source
from barlens.models.model import Model
from barlens.models.progress import StageProgress, part_of_job
from barlens.models.report.report import Report
from barlens.models.report.scored import Scored
from barlens.models.report.signals import signal_names
from barlens.models.request import EvaluationRequest
from barlens.models.training.splits import evaluation_material, fold_splits, training_material
from barlens.models.training.train import fit_and_score, report_on, scored_on


def evaluate(
    model: Model, request: EvaluationRequest, table: Table, source: Source, compute: Compute
) -> Report:
    material = evaluation_material(model, request, table, source)
    examples = material.examples
    probabilities, _ = model.pipeline.forecast(material.features().of(examples), compute)
    in_sample = model.footprint.covers(table, model.info)[examples.numbers]
    assert model.baseline is not None
    scored = scored_on(probabilities, examples, model.baseline, in_sample)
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
