"""The usable rows of some series, each with what followed it, and their splits in time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import ChosenRows, Flags, Float64, Indices, Rows, Times, concatenated
from barlens.market.labels import forward_returns
from barlens.market.quality import Fault
from barlens.market.series import Series, by_series
from barlens.market.times import in_microseconds
from barlens.market.trades import Int8
from barlens.models.inputs import FeatureRows
from barlens.models.memo import NO_MEMO, Memo
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.report.build import Setting
from barlens.models.report.schema import Doubt
from barlens.models.report.trading import BPS, Market
from barlens.models.stages.fitting import NextBars

NEVER = np.iinfo(np.int64).max

# Up to this size, a job's feature rows are built once for all its fits. That is 128 MB.
_MOST_BUILT_VALUES = 1 << 24
# Asking a series for rows costs about as much as building so many of them.
_READ_AHEAD_ROWS = 256


@dataclass(frozen=True)
class Examples:
    """Every array has one entry an example, oldest first."""

    series: Indices
    """Which of the job's series it is from."""
    numbers: Indices
    """Its row in that series."""
    time: Times | None
    clear_at: Indices
    """Rows of a later moment than this overlap neither its label nor its window."""
    labels: Flags | None
    """(examples, 2): buy, sell."""
    target: Float64 | None
    cues: Float64 | None
    """What the naive forecast goes by."""
    profits: Float64 | None = None
    """(examples, 2) where each is a strategy's trade: its profit under its side, and else NaN."""

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def moments(self) -> Indices:
        """Their times in microseconds, or without times, their rows."""
        return self.numbers if self.time is None else in_microseconds(self.time)

    @property
    def rows_per_time(self) -> int:
        """Above 1 with several symbols, whose rows at one time move together."""
        return round(len(self) / (1 + np.count_nonzero(np.diff(self.moments))))

    def take(self, rows: slice | Flags | Indices) -> Self:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in arrays.items() if v is not None})

    def pick(self, by_series: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Each example's entry, from an array for each series with an entry for each row."""
        starts = np.cumsum([0, *map(len, by_series)])
        picked: NDArray[Any] = np.concatenate(by_series)[starts[self.series] + self.numbers]
        return picked

    def split(self, start: int, stop: int) -> tuple[Self, Self]:
        """What a model may learn from, and the examples from `start` to `stop` to score it on.

        Rows of one time stay together, so each cut moves back to the first of its time.
        """
        moments = np.append(self.moments, NEVER)
        first, end = moments.searchsorted(moments[[start, stop]])
        return self.take(self.clear_at < moments[start]), self.take(slice(first, end))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """In order of time."""
        if len(parts) == 1:
            return parts[0]
        examples = concatenated(parts)
        return examples.take(np.argsort(examples.moments, kind="stable"))


@dataclass(frozen=True)
class Material:
    """Some series' sound rows up to the end of the period, with the examples that a plan finds."""

    plan: Plan
    data: list[Series]
    markets: list[Market]
    features: list[FeatureRows]
    examples: Examples
    incomplete_rows: int
    """Left out for an empty feature or label."""
    faults: list[Fault]
    kept: list[Indices]
    """Of each series, its rows' numbers in the dataset. They differ where bars are left out."""
    memo: Memo = NO_MEMO
    features_key: Hashable = None
    """What the features go by in the memo."""
    built_rows: Float64 | None = None
    """The feature row of each example, where they are held whole."""

    @property
    def values(self) -> int:
        """The size of its feature matrix."""
        return len(self.examples) * len(self.plan.features)

    @property
    def setting(self) -> Setting:
        plan = self.plan
        has_spreads = all(market.costs.spread is not None for market in self.markets)
        return Setting(
            markets=self.markets,
            horizon=self.overlap,
            threshold=plan.threshold,
            has_costs=plan.cost_bps is not None or has_spreads,
            is_judged=plan.is_judged,
            doubts=[
                Doubt(code=fault.code, detail=fault.detail)
                for fault in self.faults
                if fault.weight == "doubt"
            ],
        )

    @property
    def overlap(self) -> int:
        """How many examples' outcomes are under way at once."""
        examples = self.examples
        if examples.profits is None:
            return self.plan.horizon * examples.rows_per_time
        later = examples.moments.searchsorted(examples.clear_at) - np.arange(len(examples))
        return max(1, round(float(later.mean())))

    def next_bars(self, examples: Examples) -> NextBars:
        returns, ranges = [], []
        for table, _ in self.data:
            high, low, close = (table.columns[name] for name in ("high", "low", "close"))
            returns.append(forward_returns(table, 1) * BPS)
            ranges.append(
                np.append((high - low)[1:], np.nan) * BPS / np.where(close, np.abs(close), np.nan)
            )
        successors = [places[1:] for places in self._places_among(examples)]
        return NextBars(*map(examples.pick, (returns, ranges, successors)))

    def as_given(self, examples: Examples) -> Examples:
        """Under the numbers that their rows have in the datasets."""
        return replace(examples, numbers=examples.pick(self.kept))

    def signals(self, examples: Examples, sides: Int8) -> Int8:
        """Without those that a prediction would keep back."""
        flags = [each.is_untradable for each in self.markets if each.is_untradable is not None]
        return np.where(examples.pick(flags), np.int8(0), sides)

    def holdout_split(self) -> tuple[Examples, Examples]:
        rows = len(self.examples)
        return self.examples.split(rows - max(1, round(self.plan.holdout * rows)), rows)

    def seen_by(self, model: Model, examples: Examples) -> Flags:
        """Which examples are in sample for a stored model."""
        seen: Flags = examples.pick(
            [model.footprint.covers(table, model.info) for table, _ in self.data]
        )
        return seen

    def with_rows_built(self) -> Self:
        """Each fit reads its rows several times, and would otherwise build them again each time."""
        if not self.plan.recipe or self.values > _MOST_BUILT_VALUES:
            return self
        rows = self.rows_of(self.examples)[:]
        rows.flags.writeable = False
        return replace(self, built_rows=rows)

    def rows_of(self, examples: Examples) -> Rows:
        if self.built_rows is not None:
            return ChosenRows(self.built_rows, examples.pick(self._places_among(self.examples)))
        if len(self.data) == 1:
            return self.features[0].at(examples.numbers)
        return _PooledRows(self.features, examples)

    def column_of(self, examples: Examples, name: str) -> Float64:
        values: Float64 = examples.pick([table.columns[name] for table, _ in self.data])
        return values

    def _places_among(self, examples: Examples) -> list[Indices]:
        """For each series: which of these examples each row is, or -1. One more -1 follows."""
        places = [np.full(len(table) + 1, -1) for table, _ in self.data]
        for own, of_rows in zip(by_series(examples.series, len(places)), places, strict=True):
            of_rows[examples.numbers[own]] = own
        return places


class _PooledRows:
    """Several series' rows in the examples' order, which takes turns among them."""

    def __init__(self, features: list[FeatureRows], examples: Examples) -> None:
        self._features, self._examples = features, examples
        self.shape = len(examples), features[0].rows.shape[1]
        self._read_ahead = 0, np.empty((0, self.shape[1]))

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        if not isinstance(rows, slice) or rows.step:
            return self._built(rows)
        start, stop, _ = rows.indices(self.shape[0])
        first, matrix = self._read_ahead
        if start < first or stop > first + len(matrix):
            end = max(stop, start + _READ_AHEAD_ROWS * len(self._features))
            first, matrix = self._read_ahead = start, self._built(slice(start, end))
        return matrix[start - first : stop - first]

    def _built(self, rows: slice | Indices) -> Float64:
        series, numbers = self._examples.series[rows], self._examples.numbers[rows]
        matrix = np.empty((len(numbers), self.shape[1]))
        for features, own in zip(
            self._features, by_series(series, len(self._features)), strict=True
        ):
            if len(own):
                matrix[own] = features.at(numbers[own])[:]
        return matrix
