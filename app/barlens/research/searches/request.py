"""What a user asks of a search, and the trials that it stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import prod
from typing import Annotated, Any, NamedTuple, Self

import orjson
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from barlens.errors import BarlensError, InvalidInputError, LimitError, invalid_request
from barlens.models.request import Training
from barlens.research.request import DEFAULT_FOLDS, MAX_FOLDS
from barlens.schema import PackedRows, Schema

MAX_TRIALS = 1000

Choices = dict[str, Any]
"""A value for each field in `vary`."""

# A plan repeats much of its request, and there can be a thousand of them.
_MOST_BYTES = 1 << 20
# Room for each of a recipe's formulas. Every trial has its own copy of them all.
_MOST_FIELDS = 300
_FORMULAS = "recipe.add."
_SOURCES = ("dataset", "datasets")
_FIXED = {
    **dict.fromkeys(("from", "to", "start", "end"), "all trials are scored on the same dates"),
    **dict.fromkeys(
        ("cost_bps", "daily_cost_bps", "spread", "point"), "the cheapest trial would always win"
    ),
    **dict.fromkeys(("holdout", "refit", "name", "activate"), "it has no effect on a trial"),
    "seed": "the best seed is only the luckiest",
}


def _as_sent(fields: object) -> object:
    return fields


class SearchRequest(Schema):
    """Walks every combination of some values forward, and tests the best on rows that none saw."""

    train: Annotated[dict[str, Any], BeforeValidator(_as_sent, json_schema_input_type=Training)]
    """What the trials have in common. It may leave out a field that varies."""
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {},
        max_length=_MOST_FIELDS,
        examples=[{"label.horizon": [4, 12, 48], "threshold": [0.5, 0.55]}],
    )
    """Fields of `train`, with dots between the levels, and the values to try for each."""
    folds: int = Field(DEFAULT_FOLDS, ge=1, le=MAX_FOLDS)
    """Cuts the unlocked rows into one part more than this, and scores each part but the first."""

    @model_validator(mode="after")
    def _can_vary(self) -> Self:
        for path in self.vary:
            if reason := _FIXED.get(_steps(path)[0]):
                raise ValueError(f"`{path:.80}` cannot vary, since {reason}. Set it in `train`")
        if self.vary.keys() >= set(_SOURCES):
            raise ValueError("vary `dataset` or `datasets`, not both")
        return self

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        """Its values are checked only as trials, and it is written as JSON before that."""
        is_packed = isinstance(self.train.get("rows"), PackedRows)
        try:
            is_too_large = is_packed or len(orjson.dumps(dict(self))) > _MOST_BYTES
        except orjson.JSONEncodeError:
            raise ValueError("its lists or objects are nested too deeply") from None
        if is_too_large:
            raise LimitError(
                "search_too_large",
                f"A search's request may have {_MOST_BYTES:,} bytes. Upload its data as a dataset.",
            )
        return self

    def as_sent(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    def trials(self) -> list["Trial"]:
        """Every combination. The last field in `vary` changes fastest."""
        if (count := prod(map(len, self.vary.values()))) > MAX_TRIALS:
            raise LimitError(
                "too_many_trials",
                f"`vary` makes {min(count, 10**18):,} trials, and the most is {MAX_TRIALS:,}. "
                "Try fewer values: each one also raises the bar that the best must pass.",
            )
        combinations = enumerate(product(*self.vary.values()), start=1)
        return [Trial(n, dict(zip(self.vary, each, strict=True))) for n, each in combinations]

    def fields_with(self, values: Choices) -> dict[str, Any]:
        """A trial as the body of a training request, without a name."""
        is_moved = not values.keys().isdisjoint(_SOURCES)
        left_out = ("name", *(_SOURCES if is_moved else ()))
        fields = {name: value for name, value in self.train.items() if name not in left_out}
        # A whole field first, so that `label.horizon` goes into the trial's own `label`.
        for path in sorted(values, key=lambda path: len(_steps(path))):
            is_removed = path.startswith(_FORMULAS) and values[path] is None
            fields = _replaced(fields, _steps(path), values[path], is_removed)
        return fields

    def training_with(self, values: Choices) -> Training:
        fields = self.fields_with(values)
        if fields.get("trades") is not None:
            raise InvalidInputError(
                "not_searchable",
                "A search scores the trades that its own signals make, so it takes no `trades`. "
                "Train the filter with POST /models.",
            )
        try:
            training = Training.model_validate(fields)
        except ValidationError as error:
            raise invalid_request(error.errors(include_url=False)) from None
        if training.rows is not None or training.has_lists or isinstance(training.target, list):
            raise InvalidInputError(
                "not_searchable",
                "A search takes no `rows`, and no outcomes as lists. Upload the data as a dataset, "
                "and name its columns.",
            )
        return training


class Trial(NamedTuple):
    number: int
    """From 1."""
    values: Choices

    def __str__(self) -> str:
        chosen = ", ".join(
            f"{path:.80} = {orjson.dumps(value).decode():.80}"
            for path, value in self.values.items()
        )
        return f"trial {self.number} ({chosen})" if chosen else "`train`"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Puts its name on any refusal."""
        try:
            yield
        except BarlensError as error:
            raise type(error)(error.code, f"In {self}: {error.detail}") from None


def _steps(path: str) -> list[str]:
    """A formula's name may itself hold dots, and no field lies deeper."""
    return path.split(".", _FORMULAS.count("."))


def _replaced(fields: Any, steps: list[str], value: Any, is_removed: bool) -> dict[str, Any]:
    copy, (name, *deeper) = dict(fields) if isinstance(fields, dict) else {}, steps
    copy[name] = _replaced(copy.get(name), deeper, value, is_removed) if deeper else value
    if is_removed and not deeper:
        del copy[name]
    return copy
