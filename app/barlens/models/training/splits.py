"""Readies a request's data: its examples, and which of them to fit on and which to score."""

from dataclasses import replace
from itertools import pairwise

from barlens.errors import InvalidInputError, LimitError
from barlens.market.table import Table
from barlens.models.info import Source
from barlens.models.inputs import column_of
from barlens.models.model import Model
from barlens.models.plan import Plan, plan_training
from barlens.models.request import MAX_FOLDS, EvaluationRequest, Outcomes, Training
from barlens.models.training.examples import Examples, Material, gather

_DEFAULT_HOLDOUT = 0.2
_ROWS_FOR_HOLDOUT = 200
_DEFAULT_FOLDS = 5

Split = tuple[Examples, Examples]
"""Rows to fit on, and later rows to score."""


def training_material(request: Training, table: Table, source: Source) -> Material:
    source.require_symbol(request.symbol)
    # A misspelt name would leave in the very column that was meant to go.
    for name in request.exclude:
        if name not in source.set_aside:
            column_of(table, name)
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
    if len(edges) - 1 > MAX_FOLDS:
        raise LimitError(
            "too_many_folds",
            f"This `step` makes {len(edges) - 1} folds, and the limit is {MAX_FOLDS}. Raise it.",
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
