"""Refuses a request that cannot work. Quick, so that it can run before the job is queued."""

import numpy as np

from barlens.errors import InvalidInputError, LimitError
from barlens.market.table import Table
from barlens.models.info import Source
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.request import EvaluationRequest, Training
from barlens.models.stages.frel.classes import bin_target
from barlens.models.stages.frel.params import FrelParams
from barlens.models.training.examples import Examples, Material
from barlens.models.training.splits import (
    evaluation_material,
    fold_splits,
    holdout_split,
    training_material,
)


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
