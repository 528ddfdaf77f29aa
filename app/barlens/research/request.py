"""What a user asks of an evaluation, and whether it can work."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

from pydantic import Field, model_validator

from barlens.errors import InvalidInputError, LimitError
from barlens.market.period import Period
from barlens.market.series import Series, naming, require_poolable
from barlens.market.table import Table
from barlens.models.checks import checked_rows, plan_and_rows, require_fit
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.request import DatasetNames, Outcomes, Terms, Training
from barlens.schema import ModelRef, Name

MAX_FOLDS = 100
DEFAULT_FOLDS = 5


class EvaluationRequest(Terms, Outcomes, Period):
    """Scores a stored `model` on a `dataset`, or walks a `train` request forward over folds."""

    model: ModelRef | None = None
    dataset: Name | None = None
    datasets: DatasetNames | None = None
    train: Training | None = None
    folds: int | None = Field(None, ge=1, le=MAX_FOLDS)
    """Cuts the rows into one part more than this, and scores each part but the first."""
    step: int | None = Field(None, ge=1)
    """Scores the newer half of the rows, refitting after every so many."""
    of: ModelRef | None = None
    """The stored version whose settings `train` repeats. The job is listed under it."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.model is None) == (self.train is None):
            raise ValueError("give `model` to score a stored model, or `train` to walk forward")
        if self.train is None:
            if (self.dataset is None) == (self.datasets is None):
                raise ValueError("give the `dataset` to score the model on, or `datasets`")
            if len(self.dataset_names) > 1 and self.has_lists:
                raise ValueError("with `datasets`, give outcomes by their columns' names")
            self.require_list_for_each(self.dataset_names)
            if self.of:
                raise ValueError("`of` goes with `train`, not with `model`")
            if self.folds or self.step:
                raise ValueError("`folds` and `step` go with `train`, not with `model`")
        elif self.folds and self.step:
            raise ValueError("give `folds` or `step`, not both")
        elif (
            self.dataset_names
            or self.start
            or self.end
            or self.has_labels
            or self.returns
            or self.trades
            or self.trades_shift_hours
        ):
            raise ValueError("put the dataset, its period and its labels inside `train`")
        if (self.train or self).trades:
            self.require_no_costs()
        return self

    @property
    def dataset_names(self) -> list[str]:
        return self.datasets or ([self.dataset] if self.dataset else [])

    def as_sent(self) -> dict[str, Any]:
        if self.train is None:
            return super().as_sent()
        sent = self.model_dump(mode="json", exclude_unset=True, exclude={"train"})
        return sent | {"train": self.train.as_sent()}

    def fold_edges(self, rows: int) -> list[tuple[int, int]]:
        """Where each fold starts and stops among so many examples."""
        if self.step:
            edges = [*range(rows // 2, rows, self.step)[: MAX_FOLDS + 1], rows]
        else:
            parts = (self.folds or DEFAULT_FOLDS) + 1
            edges = [rows * part // parts for part in range(1, parts + 1)]
        if len(edges) - 1 > MAX_FOLDS:
            raise LimitError(
                "too_many_folds", f"This `step` makes over {MAX_FOLDS} folds. Raise it."
            )
        if len(set(edges)) < len(edges):
            raise InvalidInputError("too_few_rows", f"{rows} rows are too few for so many `folds`.")
        return list(pairwise(edges))

    def on_its_terms(self, plan: Plan) -> Plan:
        return plan.model_copy(update=self.given_terms())

    def outcomes_for(self, plan: Plan, table: Table) -> Outcomes:
        """Those named here, or else the columns that the model was trained with."""
        given = self.model_dump(include=set(Outcomes.model_fields), exclude_none=True)
        remembered = {
            role: column
            for role, column in plan.outcome_columns.items()
            if (column in table.columns if role == "returns" else not self.has_labels)
        }
        outcomes = Outcomes(**remembered | given)
        if (outcomes.trades is None) != (plan.trades is None):
            raise InvalidInputError(
                "no_trades", "A trade filter, and no other model, is scored on a list of `trades`."
            )
        if not (outcomes.has_labels or plan.label or plan.trades):
            raise InvalidInputError(
                "no_labels",
                "The model's labels were sent as lists. Name this dataset's in `buy` and `sell`, "
                "or `side`.",
            )
        return outcomes


def check_evaluation(
    request: EvaluationRequest, model: Model, data: Sequence[Series], max_values: int
) -> None:
    require_forecasts(model.info)
    request.require_two_sides()
    series, _ = request.apart(data)
    require_poolable(series)
    for table, source in series:
        with naming(source.dataset, series):
            model.info.data.require_symbol(source.symbol)
            model.require_spacing(table)
    outcomes = request.outcomes_for(model.info, data[0].table)
    checked_rows(request.on_its_terms(model.info), data, request, outcomes, max_values)


def plan_walk_forward(request: EvaluationRequest, data: Sequence[Series], max_values: int) -> Plan:
    assert request.train is not None
    plan, rows = plan_and_rows(request.train, data, max_values)
    plan = request.on_its_terms(plan)
    require_forecasts(plan)
    edges = request.fold_edges(rows)
    require_fit(plan, edges[0][0] - plan.gap, "rows before the first fold")
    require_fit(plan, edges[-1][0] - plan.gap, "rows before the last fold", fits=len(edges))
    return plan


def require_forecasts(plan: Plan) -> None:
    if not plan.forecasts:
        raise InvalidInputError(
            "not_served",
            f"This {plan.kind} model does not answer /probability, so there is nothing to score.",
        )
