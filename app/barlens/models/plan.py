"""A training request with every default filled in from the data. Quick, and final once made."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe, warm_up_allowance
from barlens.market.labels import BarrierLabel, FractalLabel, Label, barrier_distance
from barlens.market.period import Period
from barlens.market.series import Series, naming
from barlens.market.table import Table
from barlens.models.inputs import complete_rows, require_bars
from barlens.models.kinds import FILTER_STAGES, KINDS, KindName, stage_named, stages_of
from barlens.models.report.signals import SignalRule
from barlens.models.request import Terms, Training
from barlens.models.stages.direction import Direction
from barlens.models.stages.familiarity import Familiarity
from barlens.models.stages.fitting import Defaults, Kind
from barlens.models.stages.frel.stage import Select
from barlens.models.stages.pipeline import Stage, routes_of
from barlens.models.stages.sides import Sides

_DEFAULT_HOLDOUT = 0.2
_ROWS_FOR_HOLDOUT = 200


class Plan(Terms):
    kind: KindName
    stages: list[str]
    side_stages: list[str] = Field([])
    """For a trade filter, the stages of each side's own model."""
    features: list[str]
    recipe: Recipe | None
    """How the features are built from bars; null where they are the data's own columns."""
    bars_needed: int | None
    label: Label | None
    outcome_columns: dict[str, str]
    """The columns that held the user's own labels and returns."""
    trades: str | None = None
    """For a trade filter, the list that it learned from. Commas separate several."""
    has_labels: bool
    is_judged: bool = True
    """False where a kind that needs no label was given none, and has only the default."""
    horizon: int = Field(ge=1, le=1_000_000)
    scale: Literal["standard", "none"]
    select: Select | None
    params: dict[str, Any]
    holdout: float = Field(ge=0, lt=1)
    refit: bool
    seed: int

    @property
    def stage_types(self) -> list[type[Stage]]:
        return [stage_named(name) for name in self.stages]

    @property
    def forecasts(self) -> bool:
        return "probability" in routes_of(self.stage_types)

    @property
    def gap(self) -> int:
        """How far apart two rows must be for their windows and labels not to overlap."""
        return (self.recipe.window if self.recipe else 0) + self.horizon

    @property
    def atr_period(self) -> int:
        """Of the ATR that labels and their trades go by."""
        return (self.recipe or Recipe()).atr

    @property
    def barrier(self) -> BarrierLabel | None:
        """The label that gives its trades a stop and a target, if they have any."""
        return self.label if isinstance(self.label, BarrierLabel) else None

    def signal_rule(self, base_rates: Float64, sides: Sides | None = None) -> SignalRule:
        if self.threshold is not None:
            return SignalRule.at(self.threshold)
        if sides:
            return SignalRule.above(sides.break_even)
        return SignalRule.default(base_rates, by_lead=Direction.name in self.stages)

    def reach(self, bars: Table) -> Float64 | None:
        """How far from each bar's close a signal's stop and target lie, if it has any."""
        return barrier_distance(bars, self.barrier, self.atr_period) if self.barrier else None

    def count_rows(self, data: Sequence[Series], period: Period) -> int:
        """The most examples that the data can give, found without labelling any."""
        rows = 0
        for table, source in data:
            with naming(source.dataset, data):
                wanted = period.rows_of(table)
                labelled = wanted[: -self.horizon] if self.label else wanted
                rows += len(complete_rows(table, self.features, self.recipe, labelled))
        return rows


def plan_training(request: Training, data: Sequence[Series]) -> Plan:
    request.require_two_sides()
    data, lists = request.apart(data)
    is_filter = bool(lists)
    table = data[0].table
    kind, is_article = KINDS[request.kind], request.preset == "article"
    own_routes = routes_of(kind.stages)
    if request.recipe or request.label or is_filter:
        require_bars(table)
    label = _label(request, table, own_routes == ["weights"])
    on_moves = is_filter or (label is not None and label.type != "fractal")
    recipe = _recipe(request, data, on_moves)
    has_labels = request.has_labels or label is not None or is_filter
    if "probability" in own_routes and not has_labels:
        raise InvalidInputError(
            "no_labels", f"A {request.kind} model needs labels. Give `buy` and `sell`, or `side`."
        )
    features = recipe.names if recipe else _feature_columns(request, table)
    defaults = kind.in_article if is_article else _defaults(kind, recipe, on_moves, len(features))
    select = _select(request, defaults.top, len(features))
    if select and "weights" in own_routes:
        raise InvalidInputError(
            "conflicting_fields",
            f"A {request.kind} model weights every feature. Leave `select` out.",
        )
    if (select or "weights" in own_routes) and not has_labels and request.target is None:
        raise InvalidInputError(
            "no_target", "FREL needs something to rank by. Give `target`, or labels."
        )
    stages = stages_of(
        request.kind,
        selects=select is not None,
        has_labels=has_labels,
        on_bars=table.kind == "bars" and not is_filter,
        on_moves=on_moves and not is_filter,
    )
    if is_filter and "probability" not in routes_of(stages):
        raise InvalidInputError(
            "not_served", f"A {request.kind} model gives no forecast, so it cannot filter `trades`."
        )
    plan = Plan(
        **request.given_terms(),
        kind=request.kind,
        stages=[stage.name for stage in (FILTER_STAGES if is_filter else stages)],
        side_stages=[stage.name for stage in stages if is_filter and stage is not Familiarity],
        trades=",".join(request.trade_lists) or None,
        features=features,
        recipe=recipe,
        bars_needed=recipe.bars_needed if recipe else None,
        label=label,
        outcome_columns=request.column_names(),
        has_labels=has_labels,
        is_judged="probability" in own_routes
        or request.has_labels
        or bool(request.label or is_filter),
        horizon=label.horizon if label else request.horizon or 1,
        scale=request.scale or ("none" if is_article else "standard"),
        select=select,
        params=kind.params(**defaults.params | request.params).model_dump(mode="json"),
        holdout=request.holdout or 0,
        refit=request.refit,
        seed=request.seed,
    )
    if request.holdout is None and plan.forecasts:
        rows = sum(len(table) for table, _ in lists) or plan.count_rows(data, request)
        if rows >= _ROWS_FOR_HOLDOUT:
            return plan.model_copy(update={"holdout": _DEFAULT_HOLDOUT})
    return plan


def outcome_and_target_columns(request: Training) -> set[str]:
    target = {request.target} if isinstance(request.target, str) else set()
    return target | set(request.column_names().values())


def most_warm_up(period: Period, table: Table) -> int:
    """How many bars the `market` base may need. Those before the period are free."""
    rows = period.rows_of(table)
    return max(rows.start + 1, warm_up_allowance(rows.stop))


def _recipe(request: Training, data: Sequence[Series], on_moves: bool) -> Recipe | None:
    if request.columns and request.recipe:
        raise InvalidInputError(
            "conflicting_fields", "Features come from `columns` or from `recipe`. Give one."
        )
    if request.columns or data[0].table.kind != "bars":
        return None
    most_bars = min(most_warm_up(request, table) for table, _ in data)
    recipe = request.recipe or (Recipe(relative=False) if request.preset == "article" else Recipe())
    recipe = recipe.settled(
        data[0].source.spacing_seconds,
        most_bars,
        "market" if on_moves else "window",
        request.exclude,
    )
    if both := outcome_and_target_columns(request).intersection(recipe.extra_columns):
        raise InvalidInputError(
            "label_among_features",
            f"A formula reads {min(both)!r}, which is an outcome to predict. Take it out.",
        )
    return recipe


def _label(request: Training, table: Table, only_ranks: bool) -> Label | None:
    if request.label and request.has_labels:
        raise InvalidInputError(
            "conflicting_fields", "Labels come from `label` or from your own columns. Give one."
        )
    ranks_by_target = only_ranks and request.target is not None
    if table.kind != "bars" or request.has_labels or request.trades or ranks_by_target:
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


def _defaults(kind: Kind, recipe: Recipe | None, on_moves: bool, features: int) -> Defaults:
    if recipe:
        return kind.on_moves if on_moves else kind.on_bars
    if not on_moves:
        return Defaults()
    # The user chose these columns, so they are only ranked if there are too many to keep.
    top = kind.on_moves.top
    return Defaults(top if top and features > top else None, kind.on_moves.params)


def _select(request: Training, default_top: int | None, features: int) -> Select | None:
    select = request.select
    if select == "auto":
        select = Select(top=default_top) if default_top else None
    return select and select.model_copy(update={"top": min(select.top, features)})
