"""Refuses a request that cannot work, from counts alone, before its job is queued."""

from collections.abc import Sequence
from typing import Any

from barlens.errors import InvalidInputError, LimitError
from barlens.market.period import Period
from barlens.market.series import Series, naming, require_poolable
from barlens.market.strategy import match_each
from barlens.market.trades import times_for_daily_cost
from barlens.models.inputs import column_of, emptiest_columns, require_bars
from barlens.models.kinds import KINDS
from barlens.models.model import Model
from barlens.models.plan import Plan, plan_training
from barlens.models.request import Outcomes, Training, values_in
from barlens.models.stages.fitting import Workload
from barlens.models.stages.frel.stage import Select
from barlens.models.stages.kmeans.stage import Clusters


def checked_plan(
    request: Training, data: Sequence[Series], max_values: int, start: Model | None = None
) -> Plan:
    """For a training that ends in a stored model. `start` is the one that `start_from` names."""
    plan, rows = (
        _continuing(start, request, data, max_values)
        if start
        else plan_and_rows(request, data, max_values)
    )
    if isinstance(request.activate, str) and not (plan.forecasts and plan.holdout):
        raise InvalidInputError(
            "no_holdout",
            f'"activate": "{request.activate}" needs a report, so a model that answers '
            "/probability and a `holdout` above 0.",
        )
    require_fit(plan, rows, "rows")
    if plan.holdout:
        require_fit(plan, rows - round(plan.holdout * rows), "rows before the `holdout`")
    return plan


def plan_and_rows(request: Training, data: Sequence[Series], max_values: int) -> tuple[Plan, int]:
    if request.start_from:
        raise InvalidInputError(
            "conflicting_fields",
            "`start_from` is for a training that is stored. That model may have seen the rows that "
            "are scored here, so leave it out.",
        )
    series, _ = request.apart(data)
    require_poolable(series)
    for table, source in series:
        with naming(source.dataset, series):
            source.require_symbol(request.symbol)
            request.rows_of(table)
            values_in(table, "target", request.target)
    plan = plan_training(request, data)
    features_left_out = plan.recipe.exclude if plan.recipe else []
    for table, source in series:
        with naming(source.dataset, series):
            # A misspelt name would leave in the very column that was meant to go.
            for name in request.exclude:
                if name not in source.set_aside and name not in features_left_out:
                    column_of(table, name)
    return plan, checked_rows(plan, data, request, request, max_values)


def _continuing(
    start: Model, request: Training, data: Sequence[Series], max_values: int
) -> tuple[Plan, int]:
    """Clusters can keep their numbers only in the same space, so the defaults are `start`'s."""
    earlier, clusters = start.info, start.pipeline.find(Clusters)
    if clusters is None:
        kind = "trade filter" if earlier.trades else earlier.kind
        raise InvalidInputError("bad_start", f"`start_from` is a {kind}, with no clusters.")
    params = {"clusters": clusters.width} | request.params | {"start_from": None}
    inherited: dict[str, Any] = {"params": params, "scale": request.scale or earlier.scale}
    if request.select == "auto":
        # Its other settings were resolved for another number of rows.
        inherited["select"] = earlier.select and Select(top=earlier.select.top)
    if earlier.recipe and not request.columns:
        own = request.recipe or earlier.recipe
        # The `market` base would otherwise grow with the history.
        kept = (
            {"base", "base_formulas", "spacing_seconds"}
            if own.base in (None, earlier.recipe.base)
            else ()
        )
        inherited["recipe"] = own.model_copy(update={k: getattr(earlier.recipe, k) for k in kept})
    plan, rows = plan_and_rows(request.model_copy(update=inherited), data, max_values)
    start.require_spacing(data[0].table)
    differences = {
        "features": (plan.features, plan.recipe) != (earlier.features, earlier.recipe),
        "`clusters`": plan.params["clusters"] != clusters.width,
        "`select`": (plan.select and plan.select.top) != (earlier.select and earlier.select.top),
    }
    if differing := [name for name, differs in differences.items() if differs]:
        raise InvalidInputError(
            "bad_start",
            f"The {differing[0]} must be the same as in the model that `start_from` names, or its "
            "clusters would mean nothing here. Leave out one or the other.",
        )
    params = plan.params | {"start_from": request.start_from}
    return plan.model_copy(update={"params": params}), rows


def checked_rows(
    plan: Plan, data: Sequence[Series], period: Period, outcomes: Outcomes, max_values: int
) -> int:
    """The most examples that the data can give. Refuses data that gives none, or too many."""
    data, lists = outcomes.apart(data)
    for table, source in data:
        with naming(source.dataset, data):
            if plan.recipe or plan.label or lists:
                require_bars(table)
            if plan.recipe:
                plan.recipe.program.require_columns(table.columns)
            outcomes.labels_in(table)
            values_in(table, "returns", outcomes.returns)
            if plan.daily_cost_bps:
                times_for_daily_cost(table.time)
    rows, features = plan.count_rows(data, period), len(plan.features)
    if not rows:
        raise no_examples(plan, data[0])
    if lists:
        rows = sum(len(each.rows) for each in match_each(lists, data, outcomes.trades_shift_hours))
    if rows * features > max_values:
        raise LimitError(
            "matrix_too_large",
            f"{rows:,} rows of {features:,} features pass BARLENS_MAX_MATRIX_VALUES "
            f"({max_values:,}). Use a shorter period or fewer features.",
        )
    return rows


def require_fit(plan: Plan, rows: int, which: str, fits: int = 1) -> None:
    if rows < 2:
        other_ways = {"fold": ", or fewer `folds`", "`holdout`": ", or a smaller `holdout`"}
        raise InvalidInputError(
            "too_few_rows",
            f"There are {max(0, rows)} usable {which}, and training needs 2. Give it more data"
            f"{other_ways.get(which.split()[-1], '')}.",
        )
    workload = Workload(rows, len(plan.features), which, fits)
    KINDS[plan.kind].params(**plan.params).require_fit(workload)
    if plan.select:
        plan.select.require_fit(workload)


def no_examples(plan: Plan, series: Series) -> InvalidInputError:
    if not (plan.recipe and plan.label) and (emptiest := emptiest_columns(series.table)):
        return InvalidInputError(
            "too_few_rows",
            f"Every row has an empty feature or label. The emptiest columns are {emptiest}: fill "
            "or `exclude` them.",
        )
    return InvalidInputError(
        "too_few_bars",
        f"The first example needs {plan.bars_needed or 1} bars for its features and {plan.horizon} "
        f"more for its label, and the period gives none out of {len(series.table)} bars.",
    )
