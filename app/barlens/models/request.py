"""What a user asks of a training."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.labels import Label
from barlens.market.period import Period
from barlens.market.series import Series
from barlens.market.table import Table
from barlens.models.inputs import column_of, columns_as_table, require_usable, rows_as_matrix
from barlens.models.kinds import ANY_PARAMS, KINDS, KindName
from barlens.models.stages.frel.stage import Select
from barlens.schema import Name, Schema, Symbol, ValueRows, Values


def _each_once(names: list[str]) -> list[str]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name!r} is named twice")
        seen.add(name)
    return names


ColumnNames = Annotated[list[str], Field(min_length=1, fail_fast=True), AfterValidator(_each_once)]
DatasetNames = Annotated[
    list[Name], Field(min_length=1, max_length=200, fail_fast=True), AfterValidator(_each_once)
]
_NameOrNames = Annotated[
    Annotated[Name, Tag("str")] | Annotated[DatasetNames, Tag("list[str]")],
    # Without it, a fault in a list would be told as "should be a string".
    Discriminator(lambda sent: "list[str]" if isinstance(sent, list) else "str"),
]
Column = str | Values
"""A column's name, or a value for each row."""


_ROLES = ("buy", "sell", "side", "returns")
INLINE_FIELDS = ("rows", "target", *_ROLES)
"""Those of a training that can hold data."""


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
    trades: _NameOrNames | None = None
    """A dataset that lists a strategy's trades, or one for each of `datasets`, in their order.

    The model then tells which of the trades to take.
    """
    trades_shift_hours: float = Field(0, ge=-24, le=24)
    """Added to the trades' times, to put them on the bars' clock."""

    @model_validator(mode="after")
    def _one_form_of_labels(self) -> Self:
        if self.side is not None and (self.buy is not None or self.sell is not None):
            raise ValueError("give `side`, or `buy` and `sell`, not both")
        if self.trades and (self.has_labels or self.returns is not None):
            raise ValueError("`trades` gives the outcomes, so leave out labels and `returns`")
        return self

    def require_two_sides(self) -> None:
        """Not a validator, since a stored model that has one column for both must still open."""
        if isinstance(self.buy, str) and self.buy == self.sell:
            raise InvalidInputError(
                "conflicting_fields",
                f"{self.buy!r} is both `buy` and `sell`, so neither could ever lead. Give each "
                "its own column, or give only one of them.",
            )

    def as_sent(self) -> dict[str, Any]:
        """To send it again from. An empty list stands for data that came in the request."""
        inline = {name for name in INLINE_FIELDS if isinstance(getattr(self, name, None), list)}
        sent = self.model_dump(mode="json", exclude_unset=True, exclude=inline)
        return sent | {name: [] for name in sorted(inline)}

    @property
    def trade_lists(self) -> list[str]:
        return [self.trades] if isinstance(self.trades, str) else self.trades or []

    def require_list_for_each(self, datasets: Sequence[str]) -> None:
        if self.trades and not datasets:
            raise ValueError("`trades` needs the `dataset` whose bars they were made on")
        if self.trades and len(self.trade_lists) != len(datasets):
            raise ValueError(
                "a list of trades holds one symbol, so `trades` must name one list for each "
                f"dataset, in the same order, but it names {len(self.trade_lists)} for "
                f"{len(datasets)}. To upload one symbol of a file that has several, use ?symbol="
            )

    def apart(self, data: Sequence[Series]) -> tuple[Sequence[Series], Sequence[Series]]:
        """A job's series, and the lists of `trades` that follow them: one for each, or none."""
        series = len(data) - len(self.trade_lists)
        return data[:series], data[series:]

    @property
    def has_labels(self) -> bool:
        return not (self.buy is None and self.sell is None and self.side is None)

    @property
    def has_lists(self) -> bool:
        return any(isinstance(getattr(self, role), list) for role in _ROLES)

    def column_names(self) -> dict[str, str]:
        """The outcomes that are given by a column's name."""
        given = {role: getattr(self, role) for role in _ROLES}
        return {role: column for role, column in given.items() if isinstance(column, str)}

    def labels_in(self, table: Table) -> Float64:
        """(rows, 2) as 0, 1 or NaN. A side that is not given never holds."""
        if self.side is not None:
            side = _label_values(table, "side", self.side, (-1, 0, 1))
            return np.maximum(np.column_stack([side, -side]), 0)
        buy = _label_values(table, "buy", self.buy, (0, 1))
        return np.column_stack([buy, _label_values(table, "sell", self.sell, (0, 1))])


class Terms(Schema):
    """How signals are made and what trading them costs. A model keeps these as its defaults."""

    threshold: float | None = Field(None, ge=0, le=1)
    """The probability that a side needs to become the signal. Without it, the default rule."""
    cost_bps: float | None = Field(None, ge=0, le=10_000)
    """The cost of a round trip, in basis points: hundredths of a percent."""
    daily_cost_bps: float | None = Field(None, ge=0, le=10_000)
    """Swap or funding, for each day in a position."""
    spread: bool | None = None
    """False leaves a dataset's `spread` column uncharged."""
    point: float | None = Field(None, gt=0, le=1e9)
    """The price of one point of that column. Default: the prices' last decimal."""

    def require_no_costs(self) -> None:
        """For a trade filter, where they would be stated and never charged."""
        if self.cost_bps or self.daily_cost_bps:
            raise ValueError("the profits in `trades` are taken as after costs, so give none")

    def given_terms(self) -> dict[str, Any]:
        return self.model_dump(include=set(Terms.model_fields), exclude_none=True)


class Training(Terms, Outcomes, Period):
    """How to fit a model."""

    name: Name | None = None
    kind: KindName
    dataset: Name | None = None
    datasets: DatasetNames | None = None
    """Several symbols of one timeframe for one model, in place of `dataset`."""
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
    """After scoring, fit again on every row."""
    seed: int = Field(0, ge=0, lt=1 << 63)
    activate: bool | Literal["if_skill", "if_proven"] = True
    """Whether the new version answers the clients that give only the name."""
    preset: Literal["article"] | None = None
    """The articles' settings, in place of the defaults. They forecast poorly."""
    params: dict[str, Any] = Field(default_factory=dict)

    @field_validator("params", mode="before", json_schema_input_type=ANY_PARAMS)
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
        recipe = fields.get("recipe") if is_article else None
        if isinstance(recipe, dict) and recipe.get("base") in (None, "window"):
            return fields | {"recipe": {"relative": False} | recipe}
        return fields

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(data is not None for data in (self.dataset, self.datasets, self.rows)) > 1:
            raise ValueError("give `dataset`, `datasets` or `rows`, and only one")
        if len(self.dataset_names) > 1 and (self.has_lists or isinstance(self.target, list)):
            raise ValueError("with `datasets`, give outcomes by their columns' names, not as lists")
        if self.trades and (self.label or self.target is not None or self.start_from):
            raise ValueError("`trades` does not go with `label`, `target` or `start_from`")
        self.require_list_for_each(self.dataset_names)
        if self.trades:
            self.require_no_costs()
        return self

    @property
    def start_from(self) -> str | None:
        return self.params.get("start_from")

    @property
    def dataset_names(self) -> list[str]:
        return self.datasets or ([self.dataset] if self.dataset else [])

    def inline_table(self) -> Table:
        if self.rows is None:
            raise InvalidInputError("no_data", "Give the data as `dataset` or as `rows`.")
        names = self.columns or [f"f{number}" for number in range(len(self.rows[0]))]
        matrix = rows_as_matrix(self.rows, len(names))
        return columns_as_table(dict(zip(names, np.ascontiguousarray(matrix.T), strict=True)))

    def as_sent(self) -> dict[str, Any]:
        return super().as_sent() | ({} if self.dataset_names else {"rows": []})

    def without_inline_data(self) -> Self:
        """The same request, for when `inline_table` travels beside it."""
        if self.rows is None:
            return self
        return self.model_copy(update={"rows": None, "columns": None})


class TrainingRequest(Training):
    name: Name


def values_in(table: Table, field: str, column: Column | None) -> Float64 | None:
    if column is None:
        return None
    if isinstance(column, str):
        return column_of(table, column)
    if len(column) != len(table):
        raise InvalidInputError(
            "wrong_length",
            f"`{field}` has {len(column)} values, and the data has {len(table)} rows.",
        )
    values = np.array(column, np.float64)
    require_usable(values, f"{field}[{{}}]".format)
    return values


def _label_values(
    table: Table, field: str, column: Column | None, allowed: tuple[int, ...]
) -> Float64:
    values = values_in(table, field, column)
    if values is None:
        return np.zeros(len(table))
    wrong = np.flatnonzero(~np.isin(values, allowed) & ~np.isnan(values))
    if len(wrong):
        row = wrong[0]
        place = f"Row {row + 1} of {column!r}" if isinstance(column, str) else f"{field}[{row}]"
        raise InvalidInputError(
            "bad_label", f"{place} is {values[row]:g}, and `{field}` takes only {list(allowed)}."
        )
    return values
