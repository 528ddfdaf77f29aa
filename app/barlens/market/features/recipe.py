"""How bars become features: a base, and the user's own formulas."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    model_serializer,
    model_validator,
)

from barlens.errors import InvalidInputError
from barlens.market.features import bases
from barlens.market.features.evaluation import Evaluation
from barlens.market.features.formulas import Place, Reader, refuse_unknown_column
from barlens.market.features.graph import Node
from barlens.market.features.primitives import PRIMITIVES
from barlens.market.table import PRICE_COLUMNS
from barlens.schema import Schema

MAX_FORMULAS = 200

Base = Literal["window", "market", "none"]
Period = Annotated[int, Field(ge=1, le=1000)]
FeatureName = Annotated[str, StringConstraints(pattern=r"^\w([\w .%/-]{0,62}[\w%])?$")]
Formulas = Annotated[dict[FeatureName, str], Field(max_length=MAX_FORMULAS)]

_FILLED_IN: dict[str, Any] = {"readOnly": True}
_WINDOW_ONLY = ("window", "relative", "rsi", "cci", "macd")


class Recipe(Schema):
    """A base of ready-made features, and formulas of your own."""

    base: Base | None = None
    """Default: `market` for a `return` or `barrier` label with no window setting, else `window`."""
    add: Formulas = Field({}, examples=[{"stretch": "(close - sma(close, 50)) / atr(14)"}])
    """Formulas by name, whose features follow the base's."""
    exclude: list[str] = Field([], max_length=10_000, fail_fast=True, examples=[["body_0"]])
    """Features to leave out."""
    window: Period = 20
    """Bars in a row of the `window` base."""
    relative: bool = True
    """Divide price-unit values by the newest ATR, and add `lower_low` and `higher_high`."""
    rsi: Period = 14
    cci: Period = 14
    atr: Period = 14
    """For the labels too."""
    macd: tuple[Period, Period, Period] = (12, 26, 9)
    """The fast, slow and signal periods."""
    base_formulas: Formulas = Field({}, json_schema_extra=_FILLED_IN)
    """The `market` base as it fitted the training data. Training fills this in."""
    spacing_seconds: int | None = Field(None, ge=1, json_schema_extra=_FILLED_IN)
    """The timeframe that the formulas count days by. Training fills this in."""
    settled_bars: int | None = Field(None, ge=1, le=10_000_000, json_schema_extra=_FILLED_IN)
    """`bars_needed`, kept so that no later release asks a model's clients for more."""

    @model_validator(mode="before")
    @classmethod
    def _a_window_setting_names_the_base(cls, fields: Any) -> Any:
        is_open = isinstance(fields, dict) and fields.get("base") is None
        if is_open and fields.keys() & {*_WINDOW_ONLY, "atr"}:
            return fields | {"base": "window"}
        return fields

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.macd[0] >= self.macd[1]:
            raise ValueError("macd is [fast, slow, signal], and fast must be less than slow")
        for name in () if self._is_window else _WINDOW_ONLY:
            if getattr(self, name) != Recipe.model_fields[name].default:
                raise ValueError(f"`{name}` is a setting of the `window` base, not of {self.base}")
        if self.base_formulas and self.base != "market":
            raise ValueError("`base_formulas` belongs to the `market` base. Use `add`")
        if self.base == "none" and not self.add:
            raise ValueError("the base `none` has no features, so give some in `add`")
        _require_readable(self)
        return self

    @model_serializer(mode="wrap")
    def _only_what_applies(self, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A window setting that was written out would choose the base when it is read again.
        # With a return type, the schema would describe that type instead of the fields.
        idle = {"window": (), None: (*_WINDOW_ONLY, "atr")}.get(self.base, _WINDOW_ONLY)
        fields = write(self).items()
        return {k: v for k, v in fields if k not in idle and v not in (None, {}, [])}

    def __hash__(self) -> int:
        # Equality ignores the formulas' order, which the compiled features must not.
        return hash((self.base, self.window, self.rsi, *self.base_formulas, *self.add.items()))

    @property
    def _is_window(self) -> bool:
        return self.base in ("window", None)

    @property
    def program(self) -> "Program":
        return _compile(self)

    @property
    def names(self) -> list[str]:
        return list(self.program.names)

    @property
    def most_features(self) -> int:
        """Known before it is settled, which `names` are not."""
        if self._is_window:
            base = bases.window_size(self.window)
        else:
            base = len(self.base_formulas or bases.market_names()) if self.base == "market" else 0
        return base + len(self.add)

    @property
    def bars_needed(self) -> int:
        return self.program.bars_needed

    @property
    def history(self) -> int:
        """After this many bars, features equal those from the whole history to the last digits."""
        return (self.bars_needed - 1) * (3 if self.program.remembers else 1)

    @property
    def extra_columns(self) -> list[str]:
        """Those that it reads beside the prices."""
        names = (node.settings[0] for node in self.program.columns)
        return [name for name in names if name not in PRICE_COLUMNS]

    def settled(
        self,
        spacing: int | None,
        most_bars: int,
        default_base: Base = "window",
        exclude: Iterable[str] = (),
    ) -> "Recipe":
        """With all that depends on the data filled in, so that its features can never change.

        The `market` base does without what needs more than `most_bars`. Of `exclude`, the recipe
        takes the names of its own features.
        """
        base, formulas = self.base or default_base, self.base_formulas
        if base == "market" and not (formulas and spacing == self.spacing_seconds):
            formulas = bases.market_formulas(spacing, self.atr, most_bars)
        timed = spacing if formulas or self.add else None
        fields = {
            "base": base,
            "base_formulas": formulas,
            "spacing_seconds": timed,
            "settled_bars": None,
        }
        whole = self.model_copy(update={**fields, "exclude": []})
        # A name stays known even where this history is too short for its feature.
        known = {*whole.names, *(bases.market_names() if base == "market" else ())}
        if unknown := [name for name in self.exclude if name not in known]:
            similar = get_close_matches(unknown[0], known, n=1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise InvalidInputError(
                "unknown_column", f"`exclude` names {unknown[0]!r:.80}, which is no feature.{hint}"
            )
        left_out = [name for name in dict.fromkeys([*self.exclude, *exclude]) if name in known]
        chosen = whole.model_copy(update={"exclude": left_out})
        return chosen.model_copy(update={"settled_bars": chosen.bars_needed})


def warm_up_allowance(bars: int) -> int:
    """The most bars that the `market` base may need, to leave enough of a history to learn from."""
    return bars // 2


@dataclass(frozen=True)
class Program:
    """A recipe as a graph of primitives."""

    names: tuple[str, ...]
    outputs: list[Node]
    """One for each name."""
    nodes: list[Node]
    """All that the outputs need, each after its inputs."""
    bars_needed: int
    columns: dict[Node, Place]
    time: Node | None
    always_defined: bool

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(self.nodes, self.outputs)

    @cached_property
    def remembers(self) -> bool:
        """Whether bars before `bars_needed` still count, if only slightly."""
        return any(node.inputs and PRIMITIVES[node.operation].reads_all for node in self.nodes)

    def first_reader(self, read: Node) -> str:
        """The name of the first feature that needs this node."""
        readers = {read}
        for node in self.nodes:
            if not readers.isdisjoint(node.inputs):
                readers.add(node)
        return next(n for n, node in zip(self.names, self.outputs, strict=True) if node in readers)

    def require_columns(self, known: Collection[str]) -> None:
        for node, place in self.columns.items():
            if node.settings[0] not in known:
                refuse_unknown_column(node.settings[0], place, known)


@lru_cache(maxsize=256)
def _require_readable(recipe: Recipe) -> None:
    """Cached, since a client sends the same formulas again and again."""
    _read(bases.read_base(recipe.base_formulas, recipe.spacing_seconds)[0], recipe.add)


@lru_cache(maxsize=256)
def _compile(recipe: Recipe) -> Program:
    if recipe.base == "market" and not recipe.base_formulas:
        raise ValueError("a recipe with the `market` base must be settled before it is used")
    reader, features = bases.read_base(recipe.base_formulas, recipe.spacing_seconds)
    added = _read(reader, recipe.add)
    least_bars = 1
    if recipe.base in ("window", None):
        periods = recipe.rsi, recipe.cci, recipe.atr, recipe.macd
        formulas = bases.window_formulas(*periods)
        features = bases.window_features(reader, formulas, recipe.window, recipe.relative)
        least_bars = bases.window_warm_up(*periods) + recipe.window
    if taken := [name for name in added if name in features or name == "time"]:
        raise InvalidInputError(
            "bad_formula", f"The name {taken[0]!r} is taken. Give the formula another."
        )
    left_out = set(recipe.exclude)
    kept = {name: node for name, node in (features | added).items() if name not in left_out}
    if not kept:
        raise InvalidInputError("no_features", "No feature is left once `exclude` is set aside.")
    written = [node for name, node in kept.items() if name in added or recipe.base_formulas]
    outputs = list(kept.values())
    nodes = reader.graph.needed_for(outputs)
    for node in () if recipe.spacing_seconds else reader.timed.keys() & nodes:
        reader.timed[node].refuse("this needs evenly spaced bars, and these keep to no timeframe.")
    return Program(
        names=tuple(kept),
        outputs=outputs,
        nodes=nodes,
        bars_needed=recipe.settled_bars
        or max([least_bars, *(node.lookback + 1 for node in written)]),
        columns={node: reader.columns[node] for node in nodes if node in reader.columns},
        time=next((node for node in nodes if node.operation == "time"), None),
        always_defined=not written,
    )


def _read(reader: Reader, formulas: dict[str, str]) -> dict[str, Node]:
    return {name: reader.read(name, formula) for name, formula in formulas.items()}
