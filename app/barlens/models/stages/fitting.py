"""What a kind of model declares, and what its stages are fitted from."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from barlens.arrays import Flags, Float64, Indices, MappedRows, Rows
from barlens.compute.backend import Compute
from barlens.models.memo import NO_MEMO, Memo, Value
from barlens.models.stages.pipeline import Pipeline, Stage
from barlens.schema import Schema

Progress = Callable[[float], None]
"""Takes the share of one step that is done, from 0 to 1."""

StageProgress = Callable[[str, float], None]
"""Takes the running stage's name and the share of the whole job that is done."""

Validated = tuple[Indices, Float64]
"""Some training rows in time order, and their (rows, 2) forecasts by a fit that left them out."""


class Workload(NamedTuple):
    rows: int
    features: int
    which: str
    """The rows in words, such as "rows before the first fold"."""
    fits: int = 1
    """How many such fits the job makes."""


class NextBars(NamedTuple):
    """What came after each training row."""

    return_bps: Float64
    range_bps: Float64
    """Both are NaN where no bar followed."""
    successor: Indices
    """The training row of that bar, or -1."""


class Params(Schema):
    """What a user may set for a kind."""

    def require_fit(self, workload: Workload) -> None:
        """Refuses settings that need more rows than these, or that would take too long."""


@dataclass(frozen=True)
class Defaults:
    top: int | None = None
    """How many features `select` keeps."""
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Kind:
    params: type[Params]
    stages: tuple[type[Stage], ...]
    """Those between scaling and selection, which come first, and familiarity, which comes last."""
    stages_with_labels: tuple[type[Stage], ...] = ()
    stages_on_bars: tuple[type[Stage], ...] = ()
    on_bars: Defaults = field(default_factory=Defaults)
    """For features built from bars, with fractals or the user's own labels."""
    on_moves: Defaults = field(default_factory=Defaults)
    """With a `return` or `barrier` label, or a strategy's trades."""
    in_article: Defaults = field(default_factory=Defaults)


@dataclass
class Fitting:
    """One fit under way. Each stage sees the training rows through the stages before it."""

    features: Rows
    names: list[str]
    known_labels: Flags | None
    target: Float64 | None
    positions: Indices
    """Each row's place in its series."""
    gap: int
    """Rows nearer than this overlap. 0 where nothing says that they form a series."""
    settings: dict[str, Any]
    """The plan's `scale`, `select` and `params`. Stages put in the values that the data gave."""
    compute: Compute
    rng: np.random.Generator
    next_bars: Callable[[], NextBars]
    start: Pipeline | None = None
    """An earlier model of the same features, whose selection and cluster numbers are to stay."""
    profits: Float64 | None = None
    """For a trade filter, (rows, 2): what the trade made, under its side, and else NaN."""
    side_stages: Sequence[type[Stage]] = ()
    """For a trade filter, those that each side is fitted with."""
    memo: Memo = NO_MEMO
    features_key: Callable[[], Hashable] = object
    """What `features` go by in the memo."""
    pipeline: Pipeline = field(default_factory=Pipeline)
    facts: dict[str, Any] = field(default_factory=dict)
    """Fields of `TrainingFacts`."""
    assignment: Indices = field(init=False)
    """Each row's cluster, once there are clusters."""
    validate: Callable[[], Validated] = field(init=False)
    """Set by the stage that forecasts."""

    @property
    def labels(self) -> Flags:
        assert self.known_labels is not None
        return self.known_labels

    @property
    def params(self) -> dict[str, Any]:
        params: dict[str, Any] = self.settings["params"]
        return params

    def view(self, result: str) -> Rows:
        """One result of the stages fitted so far, for every row, computed on demand."""
        produce = partial(self.pipeline.produce, (result,), compute=self.compute)

        def convert(raw: Float64) -> Any:
            return getattr(produce(raw), result)

        return MappedRows(self.features, convert, convert(self.features[:1]).shape[1])

    def shared(self, inputs: Callable[[], Hashable], make: Callable[[], Value]) -> Value:
        """What `make` gives, or gave another fit with these inputs. `rng` moves on just as far."""
        bits = self.rng.bit_generator
        value, bits.state = self.memo.get(
            lambda: (inputs(), repr(bits.state)), lambda: (make(), bits.state)
        )
        return value

    def fit(self, stages: Sequence[type[Stage]], progress: StageProgress) -> None:
        total, done = sum(stage.effort for stage in stages), 0

        def report(stage: type[Stage], effort_before: int, share: float) -> None:
            progress(stage.name, (effort_before + share * stage.effort) / total)

        for stage in stages:
            own_progress = partial(report, stage, done)
            own_progress(0)
            fitted = resolve_name(stage.fitter)(self, own_progress)
            self.pipeline = Pipeline((*self.pipeline.stages, fitted))
            done += stage.effort


def part_of_step(progress: Progress, part: int, parts: int) -> Progress:
    """Reports one of several equal parts of a step."""
    return lambda share: progress((part + share) / parts)
