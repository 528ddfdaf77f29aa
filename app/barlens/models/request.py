"""What a user asks for: a training, or an evaluation."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.labels import Label
from barlens.market.period import Period
from barlens.market.table import Table
from barlens.models.inputs import columns_as_table, rows_as_matrix
from barlens.models.kinds import KINDS, KindName, Params
from barlens.models.report.signals import DEFAULT_THRESHOLD
from barlens.models.stages.frel.params import FrelParams
from barlens.schema import ModelRef, Name, Schema, Symbol, ValueRows, Values

MAX_FOLDS = 100


def _each_once(names: list[str]) -> list[str]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name!r} is named twice")
        seen.add(name)
    return names


ColumnNames = Annotated[list[str], Field(min_length=1, fail_fast=True), AfterValidator(_each_once)]
Column = str | Values
"""A column's name, or a value for each row."""


class Select(FrelParams):
    """Runs FREL first, keeps its best features and weights them."""

    top: int = Field(ge=1)


class Outcomes(Schema):
    """What followed each row, as the user's own columns."""

    buy: Column | None = None
    """0 or 1."""
    sell: Column | None = None
    """0 or 1."""
    side: Column | None = None
    """-1, 0 or 1, in place of `buy` and `sell`."""
    returns: Column | None = None
    """The return after each row, as a fraction: 0.001 is 10 basis points."""

    @model_validator(mode="after")
    def _one_form_of_labels(self) -> Self:
        if self.side is not None and (self.buy is not None or self.sell is not None):
            raise ValueError("give `side`, or `buy` and `sell`, not both")
        return self

    @property
    def has_labels(self) -> bool:
        return not (self.buy is None and self.sell is None and self.side is None)

    def column_names(self) -> dict[str, str]:
        """The outcomes that are given by a column's name."""
        given = {role: getattr(self, role) for role in Outcomes.model_fields}
        return {role: column for role, column in given.items() if isinstance(column, str)}


class Training(Outcomes, Period):
    """How to fit a model."""

    name: Name | None = None
    kind: KindName
    dataset: Name | None = None
    rows: ValueRows | None = None
    """The data itself, in place of `dataset`."""
    symbol: Symbol | None = None
    columns: ColumnNames | None = None
    """With `rows`, their names. With a dataset, the feature columns."""
    exclude: list[str] = Field([], fail_fast=True)
    recipe: Recipe | None = None
    target: Column | None = None
    """What FREL ranks features by. Default: the labels."""
    horizon: int | None = Field(None, ge=1, le=1_000_000)
    """How many rows ahead the user's own labels look. Default: 1."""
    label: Label | None = None
    """How bars are labelled. Default: fractals."""
    scale: Literal["standard", "none"] | None = None
    select: Select | Literal["auto"] | None = "auto"
    holdout: float | None = Field(None, ge=0, lt=1)
    """The newest share of rows, kept out of a first fit and scored for the report."""
    refit: bool = True
    seed: int = Field(0, ge=0, lt=1 << 63)
    activate: bool | Literal["if_skill"] = True
    preset: Literal["article"] | None = None
    params: dict[str, Any] = Field(default_factory=dict)

    @field_validator("params", mode="before", json_schema_input_type=Params)
    @classmethod
    def _suit_the_kind(cls, params: object, info: ValidationInfo) -> object:
        # Kept as sent: the defaults depend on the data.
        if "kind" in info.data:
            KINDS[info.data["kind"]].params.model_validate(params)
        return params

    @model_validator(mode="before")
    @classmethod
    def _article_recipe_is_absolute(cls, fields: Any) -> Any:
        is_article = isinstance(fields, dict) and fields.get("preset") == "article"
        if is_article and isinstance(fields.get("recipe"), dict):
            return fields | {"recipe": {"relative": False} | fields["recipe"]}
        return fields

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.dataset is not None and self.rows is not None:
            raise ValueError("give `dataset` or `rows`, not both")
        return self

    def inline_table(self) -> Table:
        if self.rows is None:
            raise InvalidInputError("no_data", "Give the data as `dataset` or as `rows`.")
        names = self.columns or [f"f{number}" for number in range(len(self.rows[0]))]
        matrix = rows_as_matrix(self.rows, len(names))
        return columns_as_table(dict(zip(names, np.ascontiguousarray(matrix.T), strict=True)))

    def without_inline_data(self) -> Self:
        """The same request, for when `inline_table` travels beside it."""
        if self.rows is None:
            return self
        return self.model_copy(update={"rows": None, "columns": None})


class TrainingRequest(Training):
    name: Name


class EvaluationRequest(Outcomes, Period):
    """Scores a stored `model` on a `dataset`, or walks a `train` request forward over folds."""

    model: ModelRef | None = None
    dataset: Name | None = None
    train: Training | None = None
    folds: int | None = Field(None, ge=1, le=MAX_FOLDS)
    """Cuts the rows into one part more than this, and scores each part but the first."""
    step: int | None = Field(None, ge=1)
    """Scores the newer half of the rows, refitting after every so many."""
    threshold: float = Field(DEFAULT_THRESHOLD, ge=0, le=1)
    cost_bps: float = Field(0.0, ge=0, le=10_000)
    """The cost of a round trip, in basis points."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.model is None) == (self.train is None):
            raise ValueError("give `model` to score a stored model, or `train` to walk forward")
        if self.train is None:
            if self.dataset is None:
                raise ValueError("give the `dataset` to score the model on")
            if self.folds or self.step:
                raise ValueError("`folds` and `step` go with `train`, not with `model`")
        elif self.folds and self.step:
            raise ValueError("give `folds` or `step`, not both")
        elif self.dataset or self.start or self.end or self.has_labels or self.returns:
            raise ValueError("put the dataset, its period and its labels inside `train`")
        return self
