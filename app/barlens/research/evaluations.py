"""Scores a stored model on other rows, or walks a training forward."""

from collections.abc import Sequence
from dataclasses import replace

from barlens.compute.backend import Compute
from barlens.market.series import Series
from barlens.market.times import iso_times
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.report.build import Scored, build_report
from barlens.models.report.schema import Report
from barlens.models.report.signals import signal_names
from barlens.models.stages.fitting import StageProgress, part_of_job
from barlens.models.training.examples import gather
from barlens.models.training.train import baseline_of, fit, score
from barlens.research.request import EvaluationRequest
from barlens.writers import csv_rows, write_csv


def evaluate(
    model: Model, request: EvaluationRequest, data: Sequence[Series], compute: Compute
) -> Report:
    table = data[0].table
    material = gather(model.info, data, request, request.outcomes_for(model.info, table))
    examples = material.examples
    assert model.baseline is not None
    scored = score(material, examples, model.pipeline, model.baseline, compute)
    scored = replace(scored, in_sample=model.footprint.covers(table, model.info)[examples.numbers])
    horizon = model.info.horizon * examples.rows_per_time
    return build_report(scored, horizon, request.threshold, request.cost_bps)


def walk_forward(
    request: EvaluationRequest,
    plan: Plan,
    data: Sequence[Series],
    compute: Compute,
    progress: StageProgress,
) -> tuple[Report, bytes]:
    """The report over all the folds, and their out-of-sample signals as CSV."""
    assert request.train is not None
    material = gather(plan, data, request.train, request.train, request.train.target)
    table, source = data[0]
    edges, usable_from = request.fold_edges(len(material.examples)), source.usable_from(table)
    folds, signals = [], []
    for number, (start, stop) in enumerate(edges):
        part = part_of_job(progress, f"fold {number + 1} of {len(edges)}: ", number, len(edges))
        earlier, later = material.examples.split(start, stop)
        fitting = fit(material, earlier, f"rows before fold {number + 1}", compute, part)
        scored = score(material, later, fitting.pipeline, baseline_of(earlier), compute)
        folds.append(scored)
        columns = {
            "time": None if later.time is None else iso_times(later.time),
            "usable_from": None if usable_from is None else iso_times(usable_from[later.numbers]),
            "close": table.columns["close"][later.numbers] if table.kind == "bars" else None,
            "buy": scored.probabilities[:, 0],
            "sell": scored.probabilities[:, 1],
            "signal": signal_names(scored.probabilities, request.threshold),
            "unfamiliar": scored.unfamiliar,
            "fold": number + 1,
            "row": later.numbers,
        }
        signals.append(csv_rows(columns.values()) if number else write_csv(columns))
    horizon = plan.horizon * material.examples.rows_per_time
    total, *each = (
        build_report(scored, horizon, request.threshold, request.cost_bps)
        for scored in (Scored.join(folds), *folds)
    )
    return total.model_copy(update={"folds": each}), b"".join(signals)
