"""The replies that are written without pydantic, described for the OpenAPI schema."""

from typing import Any

from pydantic import ConfigDict, create_model

from barlens.models.report.signals import Signal
from barlens.schema import Schema
from barlens.serving.learned import Explanation


class _Version(Schema):
    model: str
    version: int


class _Forecaster(_Version):
    proven: bool
    """Whether its held-out trades clearly made money. False at any threshold but its own."""


class _Row(Schema):
    dataset: str | None = None
    """Which of `datasets` the row is from."""
    row: int | None = None
    """The dataset's row, counted from 0, for a model of a table's own columns."""
    time: str | None = None
    usable_from: str | None = None
    """When the row's bar closed. Acting on the answer earlier is looking ahead."""
    close: float | None = None
    in_sample: bool | None = None
    """Whether the model was fitted on this row of the dataset."""


class _Judged(_Row):
    unfamiliar: bool
    """Further from the training data than about 199 in 200 training rows."""
    explanation: Explanation | None = None


class _Softmax(_Judged):
    cluster: int
    distance: float
    """The squared distance to that cluster's centre, in the model's scaled space."""
    softmax: list[float]
    """An input for a next model. It is not a confidence."""


class _Probability(_Judged):
    buy: float
    sell: float
    signal: Signal
    buy_confidence: float | None = None
    """From an fptree: the deciding rule's plain confidence."""
    sell_confidence: float | None = None
    stop: float | None
    """For a signal on bars with a `barrier` label, the price at which its trade gives up."""
    target: float | None
    exit_after: int | None
    """For a signal on bars, how many bars its trade lasts at most."""
    doubt: str | None
    """Why this row was denied a signal, whatever its probabilities."""
    keep_buy: bool | None = None
    """From a trade filter: whether to let the strategy's long go ahead."""
    keep_sell: bool | None = None


class _Weighted(_Row):
    weighted: list[float]
    """The input, scaled and multiplied by its weights, in the input's order."""


class Weights(_Version):
    """Each list runs from the heaviest feature down."""

    names: list[str]
    index: list[int]
    weights: list[float]
    spread: list[float]
    p_values: list[float] | None = None


class FeatureRows(Schema):
    names: list[str]
    time: list[str]
    rows: list[list[float]]


def _one_or_many(name: str, fixed: type[Schema], row: type[Schema]) -> Any:
    lists: dict[str, Any] = {
        field_name: (list[field.annotation], ... if field.is_required() else None)  # type: ignore[name-defined]
        for field_name, field in row.model_fields.items()
    }
    # These classes have no source to read docstrings from.
    config = ConfigDict(use_attribute_docstrings=False)
    one = create_model(name, __base__=(row, fixed), __config__=config)
    return one | create_model(f"{name}Batch", __base__=fixed, __config__=config, **lists)


REPLIES = {
    "softmax": _one_or_many("Softmax", _Version, _Softmax),
    "weights": _one_or_many("Weighted", Weights, _Weighted) | Weights,
    "probability": _one_or_many("Probability", _Forecaster, _Probability),
}
