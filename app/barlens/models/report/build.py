"""Puts a report together from forecasts and what happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Times
from barlens.market.series import by_series
from barlens.market.times import iso_times
from barlens.market.trades import Int8
from barlens.models.report import doubts, figures
from barlens.models.report.figures import Blocks, Estimate, is_positive
from barlens.models.report.schema import Doubt, OverallReport, Report, SideReport
from barlens.models.report.signals import SignalRule
from barlens.models.report.trading import Market, Traded, TradeList, filter_report, trade_report
from barlens.models.report.verdict import UNLABELLED, verdict

_THRESHOLDS = [twentieths / 20 for twentieths in range(4, 19)]


class Setting(NamedTuple):
    """What a report goes by, besides its rows."""

    markets: Sequence[Market]
    horizon: int
    """How many scored rows ahead the labels look."""
    threshold: float | None = None
    has_costs: bool = True
    is_judged: bool = True
    doubts: Sequence[Doubt] = ()
    """About the data."""


@dataclass(frozen=True)
class Scored:
    """Rows in time order. Each (n, 2) array holds buy, then sell."""

    series: Indices
    numbers: Indices
    """(n,) each: the row's market, and its place there."""
    probabilities: Float64
    """(n, 2)"""
    sides: Int8
    """(n,): the signals."""
    unfamiliar: Flags
    """(n,)"""
    labels: Flags
    """(n, 2)"""
    base_rates: Float64
    """(n, 2): those of the rows that trained the model which made each forecast."""
    naive: Float64
    """(n, 2)"""
    time: Times | None
    """(n,)"""
    in_sample: Flags
    """(n,): whether the model trained on the row."""
    profits: Float64 | None = None
    """(n, 2) for a trade filter, whose rows are trades: the profit under its side, else NaN."""

    def __len__(self) -> int:
        return len(self.labels)

    def where_known(self, side: int) -> Self:
        """The rows that have an outcome for this side."""
        if self.profits is None:
            return self
        known = ~np.isnan(self.profits[:, side])
        return replace(self, **{k: v[known] for k, v in vars(self).items() if v is not None})

    def without_unknown(self) -> Self:
        """With each forecast of a side that was not traded set to 0, as its label is."""
        if self.profits is None:
            return self
        known, forecasts = ~np.isnan(self.profits), ("probabilities", "base_rates", "naive")
        return replace(self, **{name: getattr(self, name) * known for name in forecasts})


def build_report(scored: Scored, setting: Setting) -> tuple[Report, TradeList | None]:
    markets, blocks = setting.markets, Blocks(len(scored), setting.horizon)
    traded = Traded.of(markets, scored.series, scored.numbers, scored.sides)
    scored = scored.without_unknown()
    overall = _overall(scored, traded, blocks)
    few_hours = doubts.profitable_hours(traded, blocks, scored.time) if traded else None
    standing = _doubts(scored, setting, traded is not None, few_hours)
    # The naive table can itself be worse than the base rate, and then a constant would beat it.
    skill = figures.skill_gain(
        scored.probabilities, scored.base_rates, scored.base_rates, scored.labels, blocks
    )
    has_skill = is_positive(overall.gain_over_naive_interval) and is_positive(skill.interval)
    gains, filtered = (overall.mean_return_bps_interval, overall.excess_return_bps_interval), None
    if scored.profits is not None:
        filtered = filter_report(np.nansum(scored.profits, axis=1), scored.sides != 0, blocks)
        gains = filtered.kept_profit_interval, filtered.gain_interval
    rows = len(scored)
    period = iso_times(scored.time[[0, -1]]) if scored.time is not None and rows else (None, None)
    report = Report(
        verdict="",
        proven=all(map(is_positive, gains)) and not standing,
        beats_naive=has_skill and not any(map(doubts.is_about_data, standing)),
        doubts=standing,
        trades=traded
        and trade_report(traded, markets, blocks, scored.time, _by_threshold(scored, markets)),
        filter=filtered,
        rows=rows,
        start=period[0],
        end=period[1],
        horizon=setting.horizon if len(markets) == 1 else markets[0].horizon,
        threshold=setting.threshold,
        cost_bps=markets[0].costs.cost_bps,
        daily_cost_bps=markets[0].costs.daily_cost_bps,
        in_sample_rows=int(scored.in_sample.sum()),
        buy=_side(scored, 0, traded, blocks),
        sell=_side(scored, 1, traded, blocks),
        overall=overall,
    )
    is_judged = setting.is_judged or report.proven or any(map(doubts.is_about_data, standing))
    tradable = scored.probabilities[_is_tradable(scored, markets)]
    words = verdict(report, tradable, few_hours) if is_judged else UNLABELLED
    return report.model_copy(update={"verdict": words}), None if traded is None else traded.trades


def _is_tradable(scored: Scored, markets: Sequence[Market]) -> Flags:
    is_tradable = np.ones(len(scored), np.bool_)
    for market, rows in zip(markets, by_series(scored.series, len(markets)), strict=True):
        if market.is_untradable is not None:
            is_tradable[rows] = ~market.is_untradable[scored.numbers[rows]]
    return is_tradable


def _doubts(
    scored: Scored, setting: Setting, is_traded: bool, few_hours: doubts.FewHours | None
) -> list[Doubt]:
    standing = list(setting.doubts)
    if in_sample_rows := int(scored.in_sample.sum()):
        standing.append(doubts.in_sample_doubt(in_sample_rows, len(scored)))
    if is_traded and not setting.has_costs:
        standing.append(doubts.NO_COSTS)
    if few_hours and (doubt := doubts.hours_doubt(few_hours, setting.markets)):
        standing.append(doubt)
    return standing


def _by_threshold(scored: Scored, markets: Sequence[Market]) -> dict[float, Float64]:
    """Each trade's net result, for each threshold that gives a signal."""
    own_rows = by_series(scored.series, len(markets))
    results = {}
    for threshold in _THRESHOLDS:
        if (sides := SignalRule.at(threshold).sides(scored.probabilities)).any():
            results[threshold] = np.concatenate(
                [
                    market.trade(scored.numbers[rows], sides[rows]).net_bps
                    for market, rows in zip(markets, own_rows, strict=True)
                ]
            )
    return results


def _overall(scored: Scored, traded: Traded | None, blocks: Blocks) -> OverallReport:
    return OverallReport(
        signals=int(np.count_nonzero(scored.sides)),
        market_return_bps=traded.drift_bps if traded else None,
        **_with_intervals(
            gain_over_naive=figures.skill_gain(
                scored.probabilities, scored.naive, scored.base_rates, scored.labels, blocks
            ),
            direction_gain=_direction_gain(scored, blocks),
            mean_return_bps=traded.mean(traded.trades.net_bps, blocks) if traded else Estimate(),
            excess_return_bps=traded.mean(traded.excess_bps, blocks) if traded else Estimate(),
        ),
    )


def without_direction(scored: Scored) -> Float64:
    """A rival that shares out the model's own buy + sell as the base rates do."""
    shares = scored.base_rates / scored.base_rates.sum(axis=1, keepdims=True)
    rival: Float64 = scored.probabilities.sum(axis=1, keepdims=True) * shares
    return rival


def _direction_gain(scored: Scored, blocks: Blocks) -> Estimate:
    if not scored.base_rates.all():
        return Estimate()
    rival = without_direction(scored)
    return figures.skill_gain(scored.probabilities, rival, scored.base_rates, scored.labels, blocks)


def _side(scored: Scored, side: int, traded: Traded | None, blocks: Blocks) -> SideReport:
    direction, scored = (1, -1)[side], scored.where_known(side)
    blocks = replace(blocks, rows=len(scored))
    probabilities, labels = scored.probabilities[:, side], scored.labels[:, side]
    naive, base_rates = scored.naive[:, side], scored.base_rates[:, side]

    def gain(forecast: Float64, rival: Float64) -> Estimate:
        return figures.skill_gain(
            forecast[:, None], rival[:, None], base_rates[:, None], labels[:, None], blocks
        )

    mean_return = Estimate()
    if traded:
        mean_return = traded.mean(traded.trades.net_bps, blocks, traded.trades.side == direction)
    bins = figures.calibration_bins(probabilities, labels, blocks)
    return SideReport(
        training_base_rate=float(base_rates.mean()) if len(scored) else None,
        calibration=bins,
        signals=int(np.count_nonzero(scored.sides == direction)),
        **_with_intervals(
            base_rate=blocks.share(labels, np.ones_like(labels)),
            brier_skill=gain(probabilities, base_rates),
            naive_skill=gain(naive, base_rates),
            gain_over_naive=gain(probabilities, naive),
            auc=figures.auc(probabilities, labels, blocks),
            calibration_error=figures.calibration_error(bins),
            hit_rate=blocks.share(labels, scored.sides == direction),
            mean_return_bps=mean_return,
        ),
    )


def _with_intervals(**estimates: Estimate) -> dict[str, Any]:
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {f"{name}_interval": estimate.interval for name, estimate in estimates.items()}
