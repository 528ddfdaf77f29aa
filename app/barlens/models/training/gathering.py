"""Finds the examples in each of a job's series, on its sound bars only."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.errors import InvalidInputError
from barlens.market.labels import forward_returns, label_bars
from barlens.market.period import Period
from barlens.market.quality import Doubts, Fault, Judgement, judge, looking_ahead, usual_pauses
from barlens.market.series import Series, Source, in_dataset, naming
from barlens.market.strategy import StrategyTrades, match_trades
from barlens.market.table import Table
from barlens.market.times import in_microseconds
from barlens.market.trades import Costs, spread_of
from barlens.models.checks import no_examples
from barlens.models.inputs import FeatureRows, complete_rows, feature_rows
from barlens.models.memo import NO_MEMO, Memo
from barlens.models.plan import Plan
from barlens.models.report.baseline import naive_cues
from barlens.models.report.trading import Market
from barlens.models.request import Column, Outcomes, values_in
from barlens.models.training.examples import NEVER, Examples, Material
from barlens.threads import usable_cores


class _Found(NamedTuple):
    """In one series. `Material` explains the fields."""

    series: Series
    market: Market
    features: FeatureRows
    features_key: Hashable
    examples: Examples
    incomplete_rows: int
    faults: list[Fault]
    kept: Indices


def gather(
    plan: Plan,
    data: Sequence[Series],
    period: Period,
    outcomes: Outcomes,
    target: Column | None = None,
    memo: Memo = NO_MEMO,
) -> Material:
    """Nothing after the period is seen, not even by a label. Bars before it warm indicators up."""
    data, lists = outcomes.apart(data)

    def find(number: int) -> _Found:
        with naming(data[number].source.dataset, data):
            found = _find(number, plan, data[number], period, outcomes, target, memo)
            if not lists:
                return found
            # Entry prices are those of their day, whatever split came later.
            unadjusted = found.series._replace(table=data[number].table.take(found.kept))
            trades = match_trades(lists[number], unadjusted, outcomes.trades_shift_hours)
            examples = _at_trades(found.examples, trades, period)
            return found._replace(examples=examples, market=found.market._replace(moves=None))

    if len(data) == 1:
        found = [find(0)]
    else:
        with ThreadPoolExecutor(usable_cores()) as threads:
            found = list(threads.map(find, range(len(data))))
    return Material(
        plan=plan,
        data=[each.series for each in found],
        markets=[each.market for each in found],
        features=[each.features for each in found],
        examples=Examples.join([each.examples for each in found]),
        incomplete_rows=sum(each.incomplete_rows for each in found),
        faults=[
            fault._replace(detail=in_dataset(each.series.source.dataset, data, fault.detail))
            for each in found
            for fault in each.faults
        ],
        kept=[each.kept for each in found],
        memo=memo,
        features_key=tuple(each.features_key for each in found),
    )


def _find(
    number: int,
    plan: Plan,
    given: Series,
    period: Period,
    outcomes: Outcomes,
    target: Column | None,
    memo: Memo,
) -> _Found:
    table, window = given.table, plan.bars_needed or 1
    rows, returns = period.rows_of(table), values_in(table, "returns", outcomes.returns)
    judged, source = _judge(table.take(slice(rows.stop)), given.source, memo)
    sound, wanted = Series(judged.sound, source), judged.sound_rows(rows)
    kept = np.arange(len(judged.sound)) if judged.kept is None else judged.kept
    faults = judged.bearing_on(rows, window)
    market = _with_faults(
        _market(plan, sound, judged.of_sound(returns)), faults, judged.doubts(kept, window)
    )
    faults += _looking_ahead(plan, table, rows, returns)

    labels = judged.of_sound(outcomes.labels_in(table) if outcomes.has_labels else None)
    targets = judged.of_sound(values_in(table, "target", target))
    examples, left_out = _examples_of(number, plan, sound, wanted, labels, targets, memo)
    if not len(examples):
        raise no_examples(plan, sound)
    key = _features_key(plan, source.sha256, rows)
    features = _shared_features(plan, sound.table, wanted, key, memo)
    if not (defined := features.defined(examples.numbers)).all():
        examples, left_out = examples.take(defined), left_out + int((~defined).sum())
    return _Found(sound, market, features, key, examples, left_out, faults, kept)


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
    return market._replace(is_untradable=doubts.astype(np.bool_))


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
    distinct = np.append(moments[is_new], NEVER)
    later: Indices = distinct.take(is_new.cumsum()[numbers] - 1 + gap, mode="clip")
    return later
