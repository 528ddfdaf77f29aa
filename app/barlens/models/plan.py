"""A training request with every default filled in from the data."""

from typing import Any, Literal

from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.labels import FractalLabel, Label
from barlens.market.table import Table
from barlens.models.inputs import require_bars
from barlens.models.kinds import KINDS, KindName
from barlens.models.request import Select, Training
from barlens.models.stages.base import Stage
from barlens.schema import Schema


class Plan(Schema):
    kind: KindName
    features: list[str]
    recipe: Recipe | None
    """How the features are built from bars; null where they are the data's own columns."""
    label: Label | None
    outcome_columns: dict[str, str]
    """The columns that held the user's own labels and returns."""
    has_labels: bool
    horizon: int
    scale: Literal["standard", "none"]
    select: Select | None
    params: dict[str, Any]
    holdout: float | None
    """Null until the usable rows are counted."""
    refit: bool
    seed: int

    @property
    def stage_types(self) -> list[type[Stage]]:
        return KINDS[self.kind].stage_types(self.select is not None, self.has_labels)

    @property
    def forecasts(self) -> bool:
        return any(stage.serves == "probability" for stage in self.stage_types)

    @property
    def gap(self) -> int:
        """How far apart two rows must be for their windows and labels not to overlap."""
        return (self.recipe.window if self.recipe else 0) + self.horizon


def plan_training(request: Training, table: Table) -> Plan:
    kind, is_article = KINDS[request.kind], request.preset == "article"
    if request.recipe or request.label:
        require_bars(table)
    recipe, label = _recipe(request, table), _label(request, table)
    has_labels = request.has_labels or label is not None
    if kind.needs_labels and not has_labels:
        raise InvalidInputError(
            "no_labels", f"A {request.kind} model needs labels. Give `buy` and `sell`, or `side`."
        )
    features = recipe.names if recipe else _feature_columns(request, table)
    tuned_for_bars = recipe is not None and not is_article
    select = _select(request, kind.top_on_bars if tuned_for_bars else None, len(features))
    if (select or request.kind == "frel") and not has_labels and request.target is None:
        raise InvalidInputError(
            "no_target", "FREL needs something to rank by. Give `target`, or labels."
        )
    defaults = kind.params_on_bars if tuned_for_bars else {}
    defaults = kind.params_in_article if is_article else defaults
    return Plan(
        kind=request.kind,
        features=features,
        recipe=recipe,
        label=label,
        outcome_columns=request.column_names(),
        has_labels=has_labels,
        horizon=label.horizon if label else request.horizon or 1,
        scale=request.scale or ("none" if is_article else "standard"),
        select=select,
        params=kind.params.model_validate(defaults | request.params).model_dump(mode="json"),
        holdout=request.holdout,
        refit=request.refit,
        seed=request.seed,
    )


def outcome_and_target_columns(request: Training) -> set[str]:
    target = {request.target} if isinstance(request.target, str) else set()
    return target | set(request.column_names().values())


def _recipe(request: Training, table: Table) -> Recipe | None:
    if request.columns and request.recipe:
        raise InvalidInputError(
            "conflicting_fields", "Features come from `columns` or from `recipe`. Give one."
        )
    if request.columns or table.kind != "bars":
        return None
    return request.recipe or Recipe(relative=request.preset != "article")


def _label(request: Training, table: Table) -> Label | None:
    if request.label and request.has_labels:
        raise InvalidInputError(
            "conflicting_fields", "Labels come from `label` or from your own columns. Give one."
        )
    ranks_by_target = request.kind == "frel" and request.target is not None
    if table.kind != "bars" or request.has_labels or ranks_by_target:
        return None
    if request.horizon is not None:
        raise InvalidInputError(
            "conflicting_fields",
            '`horizon` is for your own labels. On bars, give it in `label`: {"type": "return", '
            f'"horizon": {request.horizon}}}.',
        )
    return request.label or FractalLabel()


def _feature_columns(request: Training, table: Table) -> list[str]:
    answers = outcome_and_target_columns(request)
    if both := [name for name in request.columns or () if name in answers]:
        raise InvalidInputError(
            "label_among_features",
            f"{both[0]!r} is both a feature and an outcome to predict. Take it out of `columns`.",
        )
    left_out = answers.union(request.exclude)
    features = [name for name in request.columns or table.columns if name not in left_out]
    if not features:
        raise InvalidInputError(
            "no_features", "No feature is left once the labels and `exclude` are set aside."
        )
    return features


def _select(request: Training, default_top: int | None, features: int) -> Select | None:
    select = request.select
    if select == "auto":
        select = Select(top=default_top) if default_top else None
    if select is None:
        return None
    if request.kind == "frel":
        raise InvalidInputError(
            "conflicting_fields", "A frel model weights every feature. Leave `select` out."
        )
    return select.model_copy(update={"top": min(select.top, features)})
