"""Readies a request's data and refuses what cannot work. Quick, so it also runs on acceptance."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from barlens.errors import InvalidInputError, LimitError
from barlens.market.table import Table
from barlens.models.examples import Examples, Material, gather
from barlens.models.frel.classes import bin_target
from barlens.models.frel.params import FrelParams
from barlens.models.info import Source
from barlens.models.model import Model
from barlens.models.plan import Plan, plan_training
from barlens.models.request import EvaluationRequest, Outcomes, Training

_DEFAULT_HOLDOUT = 0.2
_ROWS_FOR_HOLDOUT = 200
_DEFAULT_FOLDS = 5
_MAX_FOLDS = 100

Split = tuple[Examples, Examples]
"""Rows to fit on, and later rows to score."""


def check_training(request: Training, table: Table, source: Source, max_matrix_values: int) -> None:
    material = training_material(request, table, source)
    _require_size(material, max_matrix_values)
    if request.activate == "if_skill" and not (material.plan.forecasts and material.plan.holdout):
        raise InvalidInputError(
            "no_holdout",
            '"activate": "if_skill" needs a report, so a model that answers /probability and a '
            "`holdout` above 0.",
        )
    _require_learnable(material.plan, material.examples, "rows")
    if split := holdout_split(material):
        _require_learnable(material.plan, split[0], "rows before the `holdout`")


def check_evaluation(
    request: EvaluationRequest,
    model: Model | None,
    table: Table,
    source: Source,
    max_matrix_values: int,
) -> None:
    if request.train is None:
        assert model is not None
        _require_size(evaluation_material(model, request, table, source), max_matrix_values)
        return
    material = training_material(request.train, table, source)
    _require_size(material, max_matrix_values)
    first_training, _ = fold_splits(material, request)[0]
    _require_learnable(material.plan, first_training, "rows before the first fold")


def training_material(request: Training, table: Table, source: Source) -> Material:
    source.require_symbol(request.symbol)
    material = gather(plan_training(request, table), table, request, request, request.target)
    plan = material.plan
    if plan.holdout is None:
        is_scored = plan.forecasts and len(material.examples) >= _ROWS_FOR_HOLDOUT
        plan = plan.model_copy(update={"holdout": _DEFAULT_HOLDOUT if is_scored else 0.0})
    return replace(material, plan=plan)


def evaluation_material(
    model: Model, request: EvaluationRequest, table: Table, source: Source
) -> Material:
    _require_forecasts(model.info)
    model.require_spacing(table)
    given = request.model_dump(include=set(Outcomes.model_fields), exclude_none=True)
    remembered = {
        role: column
        for role, column in model.info.outcome_columns.items()
        if (column in table.columns if role == "returns" else not request.has_labels)
    }
    outcomes = Outcomes(**remembered | given)
    if not outcomes.has_labels and model.info.label is None:
        raise InvalidInputError(
            "no_labels",
            "The model's labels were sent as lists. Name this dataset's in `buy` and `sell`, or "
            "`side`.",
        )
    return gather(model.info, table, request, outcomes)


def holdout_split(material: Material) -> Split | None:
    examples, share = material.examples, material.plan.holdout
    if not share:
        return None
    held = examples.take(slice(-max(1, round(share * len(examples))), None))
    return examples.before(held, material.plan.gap), held


def fold_splits(material: Material, request: EvaluationRequest) -> list[Split]:
    """Each fold trains on everything before it."""
    _require_forecasts(material.plan)
    examples, rows = material.examples, len(material.examples)
    if request.step:
        edges = [*range(rows // 2, rows, request.step), rows]
    else:
        parts = (request.folds or _DEFAULT_FOLDS) + 1
        edges = [rows * part // parts for part in range(1, parts + 1)]
    if len(edges) - 1 > _MAX_FOLDS:
        raise LimitError(
            "too_many_folds",
            f"This `step` makes {len(edges) - 1} folds, and the limit is {_MAX_FOLDS}. Raise it.",
        )
    if len(set(edges)) < len(edges):
        raise InvalidInputError("too_few_rows", f"{rows} rows are too few for so many `folds`.")
    scored = [examples.take(slice(*edge)) for edge in pairwise(edges)]
    return [(examples.before(later, material.plan.gap), later) for later in scored]


def _require_forecasts(plan: Plan) -> None:
    if not plan.forecasts:
        raise InvalidInputError(
            "not_served",
            f"This {plan.kind} model does not answer /probability, so there is nothing to score.",
        )


def _require_size(material: Material, max_matrix_values: int) -> None:
    rows, features = len(material.examples), len(material.plan.features)
    if rows * features > max_matrix_values:
        raise LimitError(
            "matrix_too_large",
            f"{rows:,} rows of {features:,} features pass BARLENS_MAX_MATRIX_VALUES "
            f"({max_matrix_values:,}). Use a shorter period or fewer features.",
        )


def _require_learnable(plan: Plan, examples: Examples, which: str) -> None:
    rows, clusters = len(examples), plan.params.get("clusters") or 0
    if rows < max(2, clusters):
        need = f"{clusters} `clusters` need as many" if clusters > 2 else "training needs 2"
        raise InvalidInputError("too_few_rows", f"There are {rows} usable {which}, and {need}.")
    frel = FrelParams(**plan.params) if plan.kind == "frel" else plan.select
    if frel:
        frel.resolved(rows, len(plan.features))
        if examples.target is not None:
            bin_target(examples.target, frel.target_bins)
    uses_labels = plan.forecasts or (frel and examples.target is None)
    if (
        uses_labels
        and examples.labels is not None
        and np.all(examples.labels == examples.labels[0])
    ):
        raise InvalidInputError(
            "one_class",
            f"All {rows} {which} have the same label, so there is nothing to tell apart. Rows are "
            "taken as oldest first: if they are sorted by label, shuffle them or set `holdout` 0.",
        )
