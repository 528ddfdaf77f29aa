"""Scores a stored model on other rows, or walks a training forward."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from barlens.arrays import concatenated
from barlens.compute.backend import Compute
from barlens.market.series import Series
from barlens.market.times import iso_times
from barlens.models.memo import NO_MEMO, Memo
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.report.build import Scored, build_report
from barlens.models.report.schema import Report
from barlens.models.report.signals import exits, signal_names
from barlens.models.report.trading import TradeList
from barlens.models.stages.fitting import StageProgress
from barlens.models.training.examples import NEVER, Material
from barlens.models.training.gathering import gather
from barlens.models.training.side_by_side import side_by_side
from barlens.models.training.train import baseline_of, fit, score
from barlens.research.request import EvaluationRequest
from barlens.writers import write_csv

Outputs = dict[str, bytes]
"""The CSV files that a job keeps, by name."""


def evaluate(
    model: Model, request: EvaluationRequest, data: Sequence[Series], compute: Compute
) -> tuple[Report, Outputs]:
    plan, table = request.on_its_terms(model.info), data[0].table
    material = gather(plan, data, request, request.outcomes_for(plan, table))
    assert model.baseline is not None
    scored = score(material, material.examples, model.pipeline, model.baseline, compute)
    scored = replace(scored, in_sample=material.seen_by(model, material.examples))
    report, trades = build_report(scored, material.setting)
    return report, trades_file(material, trades)


def walk_forward(
    request: EvaluationRequest,
    plan: Plan,
    data: Sequence[Series],
    compute: Compute,
    progress: StageProgress,
    memo: Memo = NO_MEMO,
) -> tuple[Report, Outputs]:
    """The report over all the folds, with their out-of-sample signals and trades."""
    assert request.train is not None
    material = gather(plan, data, request.train, request.train, request.train.target, memo)
    examples = material.examples
    # Rows of one time stay together, so a fold that lies within one time has none.
    moments = np.append(examples.moments, NEVER)
    edges = [(a, b) for a, b in request.fold_edges(len(examples)) if moments[a] < moments[b]]
    folds = walk_folds(material, edges, compute, progress)
    scored, setting = concatenated(folds), material.setting
    report, trades = build_report(scored, setting)
    report = report.model_copy(update={"folds": [build_report(f, setting)[0] for f in folds]})
    signals = _signals_file(material, scored, list(map(len, folds)), report.proven)
    return report, {"signals": signals, **trades_file(material, trades)}


def walk_folds(
    material: Material, edges: Sequence[tuple[int, int]], compute: Compute, progress: StageProgress
) -> list[Scored]:
    """Scores the examples from each start to its stop, with a fit to those before them."""

    def fold(number: int, material: Material, progress: StageProgress) -> Scored:
        earlier, later = material.examples.split(*edges[number - 1])
        fitting = fit(material, earlier, f"rows before fold {number}", compute, progress)
        return score(material, later, fitting.pipeline, baseline_of(earlier), compute)

    numbers = range(1, len(edges) + 1)
    folds = {f"fold {number} of {len(edges)}: ": partial(fold, number) for number in numbers}
    return side_by_side(material, folds, progress)


def trades_file(material: Material, trades: TradeList | None) -> Outputs:
    symbols = [market.symbol for market in material.markets]
    return {} if trades is None else {"trades": trades.as_csv(symbols)}


def _signals_file(
    material: Material, scored: Scored, fold_sizes: Sequence[int], proven: bool
) -> bytes:
    examples = material.examples.take(slice(-len(scored), None))
    columns = {
        "time": None if scored.time is None else iso_times(scored.time),
        **dict.fromkeys(("usable_from", "close")),
        "buy": scored.probabilities[:, 0],
        "sell": scored.probabilities[:, 1],
        "signal": signal_names(scored.sides),
        "unfamiliar": scored.unfamiliar,
        "fold": np.repeat(np.arange(1, len(fold_sizes) + 1), fold_sizes),
        "row": material.as_given(examples).numbers,
        "proven": proven,
        **dict.fromkeys(("stop", "target", "exit_after")),
        "dataset": np.array([source.dataset for _, source in material.data])[scored.series],
    }
    closed = [source.usable_from(table) for table, source in material.data]
    if usable_from := [times for times in closed if times is not None]:
        columns["usable_from"] = iso_times(examples.pick(usable_from))
        columns["close"] = close = material.column_of(examples, "close")
        reaches = [market.reach for market in material.markets if market.reach is not None]
        reach = examples.pick(reaches) if reaches else np.nan
        if not material.plan.trades:
            columns |= exits(scored.sides, close, reach, material.plan.horizon)
    return write_csv(columns)
