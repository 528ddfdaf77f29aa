"""Refuses a request that cannot work, from counts alone, before its job is queued."""

from collections.abc import Sequence

from barlens.errors import InvalidInputError, LimitError
from barlens.market.period import Period
from barlens.market.series import Series, naming, require_poolable
from barlens.market.trades import times_for_daily_cost
from barlens.models.inputs import column_of, emptiest_columns, require_bars
from barlens.models.kinds import KINDS
from barlens.models.plan import Plan, plan_training
from barlens.models.request import Outcomes, Training, values_in
from barlens.models.stages.fitting import Workload


def checked_plan(request: Training, data: Sequence[Series], max_values: int) -> Plan:
    """For a training that ends in a stored model."""
    plan, rows = plan_and_rows(request, data, max_values)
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
    require_poolable(data)
    for table, source in data:
        with naming(source.dataset, data):
            source.require_symbol(request.symbol)
            request.rows_of(table)
            values_in(table, "target", request.target)
    plan = plan_training(request, data)
    features_left_out = plan.recipe.exclude if plan.recipe else []
    for table, source in data:
        with naming(source.dataset, data):
            # A misspelt name would leave in the very column that was meant to go.
            for name in request.exclude:
                if name not in source.set_aside and name not in features_left_out:
                    column_of(table, name)
    return plan, checked_rows(plan, data, request, request, max_values)


def checked_rows(
    plan: Plan, data: Sequence[Series], period: Period, outcomes: Outcomes, max_values: int
) -> int:
    """How many examples there can be, if that is some and not too many."""
    for table, source in data:
        with naming(source.dataset, data):
            if plan.recipe or plan.label:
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
    if rows * features > max_values:
        raise LimitError(
            "matrix_too_large",
            f"{rows:,} rows of {features:,} features pass BARLENS_MAX_MATRIX_VALUES "
            f"({max_values:,}). Use a shorter period or fewer features.",
        )
    return rows


def require_fit(plan: Plan, rows: int, which: str, fits: int = 1) -> None:
    if rows < 2:
        raise InvalidInputError(
            "too_few_rows", f"There are {max(0, rows)} usable {which}, and training needs 2."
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
