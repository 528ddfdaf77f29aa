"""From a plan and its data to a model with a report."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from barlens.compute.backend import Compute
from barlens.errors import InvalidInputError
from barlens.market.series import Series, Source, by_series
from barlens.market.times import iso_times
from barlens.models.checks import require_fit
from barlens.models.footprint import take_footprint
from barlens.models.kinds import stage_named
from barlens.models.memo import digest
from barlens.models.model import HoldoutSample, Model, ModelInfo, TrainingFacts
from barlens.models.plan import Plan
from barlens.models.report.baseline import Baseline, fit_baseline
from barlens.models.report.build import Scored, build_report
from barlens.models.report.schema import Report
from barlens.models.report.signals import signal_names
from barlens.models.report.trading import TradeList
from barlens.models.request import Training
from barlens.models.stages.fitting import Fitting, StageProgress
from barlens.models.stages.pipeline import Pipeline, routes_of
from barlens.models.stages.sides import Sides, win_rates
from barlens.models.training.examples import Examples, Material
from barlens.models.training.gathering import gather
from barlens.models.training.side_by_side import side_by_side
from barlens.models.training.warnings import warnings_for

_SAMPLE_ROWS = 500


class _Fitted(NamedTuple):
    fitting: Fitting
    report: Report | None = None
    trades: TradeList | None = None
    sample: HoldoutSample | None = None


def train(
    request: Training,
    plan: Plan,
    data: Sequence[Series],
    compute: Compute,
    progress: StageProgress,
    start: Model | None = None,
) -> Model:
    started = time.perf_counter()
    material = gather(plan, data, request, request, request.target)
    earlier, held = material.holdout_split() if plan.holdout else (material.examples, None)
    served = material.examples if plan.refit else earlier

    fits: dict[str, Callable[[Material, StageProgress], _Fitted]] = {}
    if held is not None and plan.forecasts:
        # `start` may have seen the holdout, so only a fit that will serve goes on from it.
        fits[""] = partial(_fit_and_report, earlier, held, None if plan.refit else start, compute)
    if plan.refit or not fits:
        fits["refit: " if fits else ""] = lambda material, progress: _Fitted(
            fit(material, served, "rows", compute, progress, start)
        )
    fitted = side_by_side(material, fits, progress)
    (_, report, trades, sample), fitting = fitted[0], fitted[-1].fitting

    footprint = take_footprint(
        [table for table, _ in material.data], plan, _rows_seen(material, served)
    )
    trained_from, trained_until = footprint.period
    source = Source.pooled([source for _, source in material.data])
    info = ModelInfo(
        **dict(plan) | fitting.settings,
        serves=routes_of(fitting.pipeline.stages),
        trained_from=trained_from,
        trained_until=trained_until,
        data=source.model_copy(update={"symbol": source.symbol or request.symbol}),
        report=report,
        request=request.as_sent(),
        warnings=list(warnings_for(request, material, served, held, fitting)),
        training=TrainingFacts(
            rows=len(served),
            rows_left_out=material.incomplete_rows,
            seconds=round(time.perf_counter() - started, 3),
            backend=compute.backend,
            device=compute.device_name,
            **fitting.facts,
        ),
    )
    baseline = baseline_of(served) if plan.forecasts else None
    return Model(info, fitting.pipeline, footprint, baseline, sample, trades)


def _fit_and_report(
    earlier: Examples,
    held: Examples,
    start: Model | None,
    compute: Compute,
    material: Material,
    progress: StageProgress,
) -> _Fitted:
    fitting = fit(material, earlier, "rows before the `holdout`", compute, progress, start)
    progress("score", 1)
    scored = score(material, held, fitting.pipeline, baseline_of(earlier), compute)
    if start:
        scored = replace(scored, in_sample=material.seen_by(start, held))
    report, trades = build_report(scored, material.setting)
    return _Fitted(fitting, report, trades, _holdout_sample(material, held, scored))


def should_activate(request: Training, model: Model) -> bool:
    if isinstance(request.activate, bool):
        return request.activate
    if (report := model.info.report) is None:
        return False
    return report.proven if request.activate == "if_proven" else report.beats_naive


def fit(
    material: Material,
    examples: Examples,
    which: str,
    compute: Compute,
    progress: StageProgress,
    start: Model | None = None,
) -> Fitting:
    """The same plan and rows give the same arrays. `which` names the rows in an error."""
    plan = material.plan
    _require_learnable(plan, examples, which)
    is_series = examples.time is not None or plan.horizon > 1
    gap = material.overlap if plan.trades else plan.gap * examples.rows_per_time

    def attempt() -> Fitting:
        fitting = Fitting(
            features=material.rows_of(examples),
            names=plan.features,
            known_labels=examples.labels,
            target=examples.target,
            positions=examples.numbers
            if len(material.data) == 1 and not plan.trades
            else np.arange(len(examples)),
            gap=gap if is_series else 0,
            settings=plan.model_dump(include={"scale", "select", "params"}),
            compute=compute,
            rng=np.random.default_rng(plan.seed),
            memo=material.memo,
            features_key=lambda: (material.features_key, digest(examples.series, examples.numbers)),
            next_bars=partial(material.next_bars, examples),
            start=start.pipeline if start else None,
            profits=examples.profits,
            side_stages=[stage_named(name) for name in plan.side_stages],
        )
        fitting.fit(plan.stage_types, progress)
        return fitting

    return compute.with_fallback(attempt)


def baseline_of(examples: Examples) -> Baseline:
    assert examples.labels is not None
    baseline = fit_baseline(examples.labels, examples.cues)
    if examples.profits is None:
        return baseline
    return replace(baseline, base_rates=win_rates(examples.profits))


def score(
    material: Material, examples: Examples, pipeline: Pipeline, baseline: Baseline, compute: Compute
) -> Scored:
    assert examples.labels is not None
    probabilities, unfamiliar = pipeline.forecast(material.rows_of(examples), compute)
    rule = material.plan.signal_rule(baseline.base_rates, pipeline.find(Sides))
    sides = rule.sides(probabilities)
    if examples.profits is not None:
        kept = rule.passes(probabilities) & ~np.isnan(examples.profits)
        sides = kept.view(np.int8) @ np.array([1, -1], np.int8)
    return Scored(
        series=examples.series,
        numbers=examples.numbers,
        probabilities=probabilities,
        sides=material.signals(examples, sides),
        unfamiliar=unfamiliar,
        labels=examples.labels,
        base_rates=baseline.naive(None, examples.labels),
        naive=baseline.naive(examples.cues, examples.labels),
        time=examples.time,
        in_sample=np.zeros(len(examples), np.bool_),
        profits=examples.profits,
    )


def _require_learnable(plan: Plan, examples: Examples, which: str) -> None:
    require_fit(plan, len(examples), which)
    labels = examples.labels
    if plan.forecasts and labels is not None and np.all(labels == labels[0]):
        raise InvalidInputError(
            "one_class",
            f"All {len(examples)} {which} have the same label, so there is nothing to tell apart. "
            "Rows are taken as oldest first: if they are sorted by label, shuffle them or set "
            "`holdout` 0.",
        )


def _holdout_sample(material: Material, held: Examples, scored: Scored) -> HoldoutSample:
    """Of one series, since it is drawn as one chart."""
    rows = np.flatnonzero(held.series == held.series.min())[-_SAMPLE_ROWS:]
    held = held.take(rows)
    buy, sell = scored.probabilities[rows].round(4).T.tolist()
    is_bars = material.data[0].table.kind == "bars"
    return HoldoutSample(
        row=material.as_given(held).numbers.tolist(),
        time=None if held.time is None else iso_times(held.time),
        close=material.column_of(held, "close").tolist() if is_bars else None,
        buy=buy,
        sell=sell,
        signal=signal_names(scored.sides[rows]),
    )


def _rows_seen(material: Material, examples: Examples) -> list[range]:
    """Of each series, the rows that the fit learned from and those that its labels looked at."""
    ahead = material.plan.horizon if material.plan.label else 0
    each = (examples.numbers[own] for own in by_series(examples.series, len(material.data)))
    return [range(own[0], own[-1] + 1 + ahead) if len(own) else range(0) for own in each]
