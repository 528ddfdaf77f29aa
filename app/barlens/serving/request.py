"""What a prediction, or a look at features, can be asked with."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from barlens.market.features.recipe import Recipe
from barlens.market.period import Period
from barlens.models.request import ColumnNames, DatasetNames
from barlens.schema import ModelRef, Name, Symbol, ValueRows, Values

Format = Literal["json", "csv"]

# Checked by `bars_from_json`, which is quicker at it and knows the likely causes.
Bars = Annotated[
    list[Any],
    Field(
        description="Closed bars: [time, open, high, low, close, volume] or an object by name.",
        json_schema_extra={"items": {"type": ["array", "object"]}},
    ),
]


def _split_at_commas(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class DatasetPart(Period):
    dataset: Name | None = None
    latest: bool = False
    """Only the dataset's newest row."""


class PredictionOptions(DatasetPart):
    """Each may be sent in the query or in the body."""

    model: ModelRef | None = None
    datasets: Annotated[DatasetNames | None, BeforeValidator(_split_at_commas)] = None
    """With `latest`, the newest row of each. In a query, with commas between them."""
    symbol: Symbol | None = None
    """Refused unless it is the model's, if the model has one."""
    threshold: float | None = Field(None, ge=0, le=1)
    """The probability that a side needs to become the `signal`. Default: the model's own rule."""
    max_age: float | None = Field(None, ge=0)
    """With `latest`: refused as `stale_data` if no new row has arrived for so many seconds."""
    explain: bool = False
    format: Format = "json"


class PredictionRequest(PredictionOptions):
    """Takes one input: `features`, `bars`, `rows` or `dataset`."""

    features: Values | dict[str, float] | None = Field(None, union_mode="left_to_right")
    """Every one of the model's features, unscaled: in its order, or by name."""
    bars: Bars | None = None
    rows: ValueRows | None = None
    columns: ColumnNames | None = None
    """Names for the values in `rows`, if they are not in the model's order, or in `bars`."""


class FeaturesRequest(DatasetPart):
    """Takes `dataset` or `bars`."""

    bars: Bars | None = None
    columns: ColumnNames | None = None
    """Names for the values in `bars`."""
    recipe: Recipe = Field(default_factory=Recipe)
