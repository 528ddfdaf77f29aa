"""The usable rows of some series, each with what followed it, and their splits in time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Flags, Float64, Indices, Rows, Times
from barlens.errors import InvalidInputError
from barlens.market.labels import forward_returns, label_bars
from barlens.market.period import Period
from barlens.market.quality import Doubts, Fault, Judgement, judge, looking_ahead, usual_pauses
from barlens.market.series import Series, Source, naming
from barlens.market.strategy import StrategyTrades, match_trades
from barlens.market.table import Table
from barlens.market.times import in_microseconds
from barlens.market.trades import Costs, Int8, spread_of
from barlens.models.checks import no_examples
from barlens.models.inputs import FeatureRows, complete_rows, feature_rows
from barlens.models.memo import NO_MEMO, Memo
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.report.baseline import naive_cues
from barlens.models.report.build import Setting
from barlens.models.report.schema import Doubt
from barlens.models.report.trading import BPS, Market
from barlens.models.request import Column, Outcomes, values_in
from barlens.models.stages.fitting import NextBars

_NEVER = np.iinfo(np.int64).max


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
        moments = np.append(self.moments, _NEVER)
        first, end = moments.searchsorted(moments[[start, stop]])
        return self.take(self.clear_at < moments[start]), self.take(slice(first, end))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """In order of time."""
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for field in fields(cls):
            arrays = [getattr(part, field.name) for part in parts]
            joined[field.name] = None if arrays[0] is None else np.concatenate(arrays)
        examples = cls(**joined)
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
        returns, ranges, successors = [], [], []
        for number, (table, _) in enumerate(self.data):
            high, low, close = (table.columns[name] for name in ("high", "low", "close"))
            returns.append(forward_returns(table, 1) * BPS)
            ranges.append(
                np.append((high - low)[1:], np.nan) * BPS / np.where(close, np.abs(close), np.nan)
            )
            own = np.flatnonzero(examples.series == number)
            places = np.full(len(table) + 1, -1)
            places[examples.numbers[own]] = own
            successors.append(places[1:])
        return NextBars(*map(examples.pick, (returns, ranges, successors)))

    def as_given(self, examples: Examples) -> Examples:
        """Under the numbers that their rows have in the datasets."""
        return replace(examples, numbers=examples.pick(self.kept))

    def signals(self, examples: Examples, sides: Int8) -> Int8:
        """Without those that a prediction would keep back."""
        doubted = [market.is_doubted for market in self.markets if market.is_doubted is not None]
        return np.where(examples.pick(doubted), np.int8(0), sides)

    def holdout_split(self) -> tuple[Examples, Examples]:
        rows = len(self.examples)
        return self.examples.split(rows - max(1, round(self.plan.holdout * rows)), rows)

    def seen_by(self, model: Model, examples: Examples) -> Flags:
        """Which examples are in sample for a stored model."""
        seen: Flags = examples.pick(
            [model.footprint.covers(table, model.info) for table, _ in self.data]
        )
        return seen

    def rows_of(self, examples: Examples) -> Rows:
        if len(self.data) == 1:
            return self.features[0].at(examples.numbers)
        return _PooledRows(self.features, examples)

    def column_of(self, examples: Examples, name: str) -> Float64:
        values: Float64 = examples.pick([table.columns[name] for table, _ in self.data])
        return values


@dataclass(frozen=True)
class _PooledRows:
    features: list[FeatureRows]
    examples: Examples

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.examples), self.features[0].rows.shape[1]

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        series, numbers = self.examples.series[rows], self.examples.numbers[rows]
        matrix = np.empty((len(numbers), self.shape[1]))
        for number in np.unique(series):
            own = series == number
            matrix[own] = self.features[number].at(numbers[own])[:]
        return matrix


def gather(
    plan: Plan,
    data: Sequence[Series],
    period: Period,
    outcomes: Outcomes,
    target: Column | None = None,
    memo: Memo = NO_MEMO,
) -> Material:
    """Nothing after the period is seen, not even by a label. Bars before it warm indicators up."""
    data, listed = outcomes.apart(data)
    seen, markets, features, keys, parts, incomplete = [], [], [], [], [], 0
    kept: list[Indices] = []
    faults: list[Fault] = []
    for number, (given, source) in enumerate(data):
        rows, returns = period.rows_of(given), values_in(given, "returns", outcomes.returns)
        judged, source = _judge(given.take(slice(rows.stop)), source, memo)
        table, wanted = judged.sound, judged.sound_rows(rows)
        seen.append(Series(table, source))
        labels = judged.of_sound(outcomes.labels_in(given) if outcomes.has_labels else None)
        targets = judged.of_sound(values_in(given, "target", target))
        examples, left_out = _examples_of(number, plan, seen[-1], wanted, labels, targets, memo)
        if not len(examples):
            with naming(source.dataset, data):
                raise no_examples(plan, seen[-1])
        kept.append(np.arange(len(table)) if judged.kept is None else judged.kept)
        found = judged.bearing_on(rows, plan.bars_needed or 1)
        market = _market(plan, seen[-1], judged.of_sound(returns))
        markets.append(_with_faults(market, found, judged.doubts(kept[-1], plan.bars_needed or 1)))
        found += _looking_ahead(plan, given, rows, returns)
        where = f"In dataset {source.dataset!r}: " if len(data) > 1 else ""
        faults += [fault._replace(detail=where + fault.detail) for fault in found]
        keys.append(_features_key(plan, source.sha256, rows))
        features.append(_shared_features(plan, table, wanted, keys[-1], memo))
        defined = features[-1].defined(examples.numbers)
        parts.append(examples if defined.all() else examples.take(defined))
        incomplete += left_out + len(examples) - len(parts[-1])
    if listed:
        # Entry prices are those of their day, whatever split came later.
        unadjusted = seen[0]._replace(table=data[0].table.take(kept[0]))
        trades = match_trades(listed, unadjusted, outcomes.trades_shift_hours)
        parts, markets = [_at_trades(parts[0], trades, period)], [markets[0]._replace(moves=None)]
    examples = Examples.join(parts)
    return Material(
        plan, seen, markets, features, examples, incomplete, faults, kept, memo, (*keys,)
    )


def _judge(table: Table, source: Source, memo: Memo) -> tuple[Judgement, Source]:
    """The source gains the market's usual pauses, which filler bars would hide."""
    if table.kind != "bars":
        return Judgement(table), source

    def make() -> tuple[Judgement, Any]:
        spacing = source.spacing_seconds
        pauses = usual_pauses(judge(table, spacing).sound.times, spacing)
        return judge(table, spacing, pauses), pauses

    size = 8 * len(table) * (len(table.columns) + 2)
    judged, pauses = memo.get(lambda: ("judged", source.sha256, len(table)), make, lambda _: size)
    return judged, source.model_copy(update={"pauses_seconds": pauses})


def _with_faults(market: Market, faults: Sequence[Fault], doubts: Doubts) -> Market:
    if market.has_prices and any(fault.code == "prices_cross_zero" for fault in faults):
        market = market._replace(moves=None)
    return market._replace(is_doubted=doubts.astype(np.bool_))


def _looking_ahead(plan: Plan, table: Table, rows: range, returns: Float64 | None) -> list[Fault]:
    names = plan.recipe.extra_columns if plan.recipe else plan.features
    if not (names and plan.forecasts):
        return []
    if returns is None and table.kind == "bars":
        returns = forward_returns(table, plan.horizon)
    return list(looking_ahead(table, names, rows, returns, plan.horizon))


def _features_key(plan: Plan, sha256: str, wanted: range) -> Hashable:
    return sha256, wanted, plan.recipe and plan.recipe.model_dump_json(), *plan.features


def _shared_features(
    plan: Plan, table: Table, wanted: range, key: Hashable, memo: Memo
) -> FeatureRows:
    # Rows that are built on demand keep the table, and at most about a series for each feature.
    size = 8 * len(table) * (len(plan.features) + len(table.columns))
    make = partial(feature_rows, table, plan.features, plan.recipe, wanted)
    return memo.get(lambda: key, make, lambda _: size)


def _examples_of(
    number: int,
    plan: Plan,
    series: Series,
    wanted: range,
    labels: Float64 | None,
    targets: Float64 | None,
    memo: Memo,
) -> tuple[Examples, int]:
    """One series' examples, and how many more it would have but for empty cells."""
    (table, source), cues = series, None
    if labels is None and (label := plan.label):
        how = label, plan.atr_period
        labels, cues = memo.get(
            lambda: (source.sha256, len(table), how),
            lambda: (label_bars(table, *how), naive_cues(table, *how)),
        )
        labelled = np.flatnonzero(~np.isnan(labels[wanted.start :, 0])) + wanted.start
        wanted = range(labelled[0], labelled[-1] + 1) if len(labelled) else range(0)

    numbers = complete_rows(table, plan.features, plan.recipe, wanted)
    possible = len(numbers if plan.recipe else wanted)
    for known in (targets, *(() if labels is None else labels.T)):
        if known is not None:
            numbers = numbers[~np.isnan(known[numbers])]
    examples = Examples(
        series=np.full(len(numbers), number),
        numbers=numbers,
        time=None if table.time is None else table.time[numbers],
        clear_at=_moments_after(table, numbers, plan.gap),
        labels=None if labels is None else labels[numbers] == 1,
        target=None if targets is None else targets[numbers],
        cues=None if cues is None else cues[numbers],
    )
    return examples, possible - len(numbers)


def _at_trades(bars: Examples, trades: StrategyTrades, period: Period) -> Examples:
    """An example for each trade that has one for its bar, and that ended within the period."""
    end = np.datetime64(period.end or datetime.max, "us").astype(np.int64)
    usable = np.isin(trades.rows, bars.numbers) & (trades.exits <= end)
    if not usable.any():
        raise InvalidInputError(
            "no_trades", "No trade lies in the period, after the bars that warm the features up."
        )
    examples, profits = (
        bars.take(bars.numbers.searchsorted(trades.rows[usable])),
        trades.profits[usable],
    )
    clear_at = np.maximum(examples.clear_at, trades.exits[usable])
    return replace(examples, labels=profits > 0, profits=profits, clear_at=clear_at)


def _market(plan: Plan, series: Series, returns: Float64 | None) -> Market:
    """The user's own `returns` stand in for the prices."""
    table, costs = series.table, Costs(plan.cost_bps or 0, plan.daily_cost_bps or 0)
    if returns is not None or table.kind != "bars":
        return Market(series.source.label, table, returns, False, None, plan.horizon, costs)
    if plan.spread is not False:
        costs = costs._replace(spread=spread_of(table, plan.point))
    moves = forward_returns(table, plan.horizon)
    return Market(series.source.label, table, moves, True, plan.reach(table), plan.horizon, costs)


def _moments_after(table: Table, numbers: Indices, gap: int) -> Indices:
    """Where several symbols share each time of a table, the gap counts times and not rows."""
    if table.time is None:
        return numbers + gap
    moments = in_microseconds(table.time)
    is_new = np.append(True, moments[1:] != moments[:-1])
    distinct = np.append(moments[is_new], _NEVER)
    later: Indices = distinct.take(is_new.cumsum()[numbers] - 1 + gap, mode="clip")
    return later
