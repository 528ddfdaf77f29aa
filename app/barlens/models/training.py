"""From a request and its data to a model with a report."""

import time

from barlens.compute.backend import Compute
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.models.cautions import cautions
from barlens.models.evaluation import fit_and_score, report_on
from barlens.models.examples import Material
from barlens.models.fitting.context import Fitting
from barlens.models.fitting.fit import fit
from barlens.models.footprint import take_footprint
from barlens.models.holdout import HoldoutSample
from barlens.models.info import ModelInfo, Source, TrainingFacts
from barlens.models.model import Model
from barlens.models.preparation import holdout_split, training_material
from barlens.models.progress import StageProgress, part_of_job
from barlens.models.request import Training
from barlens.models.scoring.baseline import fit_baseline
from barlens.models.scoring.signals import DEFAULT_THRESHOLD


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
