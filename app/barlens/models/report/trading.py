"""The trades that a report's signals make in their markets, and what those add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Times, require_array
from barlens.market.series import by_series
from barlens.market.spacing import hours_of
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.market.trades import REASONS, Costs, Int8, Trades, simulate, simulate_returns
from barlens.models.report.figures import Blocks, Estimate
from barlens.models.report.schema import (
    FilterReport,
    HourTrades,
    ProfitGroup,
    SymbolTrades,
    ThresholdTrades,
    TradeFigures,
    TradeReport,
    YearTrades,
)
from barlens.models.report.signals import signal_names
from barlens.writers import write_csv

BPS = 10_000
FEWEST_TRADES = 30
_DAYS_A_YEAR = 365
_NO_TIME = np.iinfo(np.int64).min


class Market(NamedTuple):
    """Where one series' signals are traded. Each array has an entry for each row of the table."""

    symbol: str | None
    table: Table
    moves: Float64 | None
    """What holding from each row over the horizon made, as a fraction. NaN where unknown."""
    has_prices: bool
    """Otherwise a trade makes its row's move."""
    reach: Float64 | None
    """How far the stop and the target lie from the close."""
    horizon: int
    costs: Costs
    is_untradable: Flags | None = None
    """Rows on which a bot would get no signal, as for a fault in their bars."""

    def without_signals(self, rows: Indices) -> Self:
        """The same market, in which these rows cannot be traded either."""
        known = self.is_untradable
        is_untradable = np.zeros(len(self.table), np.bool_) if known is None else known.copy()
        is_untradable[rows] = True
        return self._replace(is_untradable=is_untradable)

    def trade(self, numbers: Indices, sides: Int8) -> Trades:
        signals = np.zeros(len(self.table), np.int8)
        signals[numbers] = sides
        if self.is_untradable is not None:
            signals[self.is_untradable] = 0
        if self.has_prices:
            return simulate(self.table, signals, self.horizon, self.reach, self.costs)
        assert self.moves is not None
        return simulate_returns(self.moves, signals, self.horizon, self.costs, self.table.time)


@dataclass(frozen=True)
class TradeList:
    """An entry for each trade, in the order of the signals. Times are in microseconds."""

    series: Indices
    side: Int8
    time: Indices
    entry_time: Indices
    exit_time: Indices
    entry: Float64
    exit: Float64
    reason: Int8
    gross_bps: Float64
    net_bps: Float64

    def __len__(self) -> int:
        return len(self.side)

    @property
    def is_timed(self) -> bool:
        return bool(len(self) and self.time[0] != _NO_TIME)

    def as_csv(self, symbols: Sequence[str | None]) -> bytes:
        def written(time: Indices) -> list[str] | None:
            return iso_times(_as_times(time)) if self.is_timed else None

        return write_csv(
            {
                "symbol": np.array(symbols, object)[self.series],
                "side": signal_names(self.side),
                "time": written(self.time),
                "entry_time": written(self.entry_time),
                "entry": self.entry,
                "exit_time": written(self.exit_time),
                "exit": self.exit,
                "reason": np.array(REASONS, object)[self.reason],
                "gross_bps": self.gross_bps,
                "net_bps": self.net_bps,
            }
        )

    def check(self, symbols: int) -> None:
        count = self.side.size
        for whole in (self.series, self.time, self.entry_time, self.exit_time):
            require_array(whole, np.int64, count)
        for code in (self.side, self.reason):
            require_array(code, np.int8, count)
        for number in (self.entry, self.exit, self.gross_bps, self.net_bps):
            require_array(np.nan_to_num(number), np.float64, count)
        codes = (self.series, range(symbols)), (self.side, (1, -1)), (self.reason, range(3))
        if not all(np.isin(found, allowed).all() for found, allowed in codes):
            raise ValueError("a trade has no such symbol, side or reason")


@dataclass(frozen=True)
class Traded:
    """The trades, with what their figures need besides."""

    trades: TradeList
    rows: Indices
    """Each one's signal, as a position among the scored rows."""
    bars_held: Indices
    excess_bps: Float64
    """Its net result, less what its market's drift gave or took while it lasted."""
    drift_bps: float | None
    """The mean move of the scored rows over the horizon."""

    @classmethod
    def of(
        cls, markets: Sequence[Market], series: Indices, numbers: Indices, sides: Int8
    ) -> Self | None:
        """From each scored row's series, row number and signal. None without prices or returns."""
        parts, moves = [], []
        for number, rows in enumerate(by_series(series, len(markets))):
            market = markets[number]
            if market.moves is None:
                return None
            known = market.moves[numbers[rows]]
            moves.append(known[~np.isnan(known)] * BPS)
            drift = moves[-1].mean() if len(moves[-1]) else 0.0
            part = _columns(market, market.trade(numbers[rows], sides[rows]), drift)
            part["series"] = np.full(len(part["side"]), number)
            parts.append(part | {"rows": rows[numbers[rows].searchsorted(part["row"])]})
        order = np.concatenate([part["rows"] for part in parts]).argsort()

        def joined(name: str) -> Any:
            return np.concatenate([part[name] for part in parts])[order]

        trades = TradeList(*(joined(field.name) for field in fields(TradeList)))
        all_moves = np.concatenate(moves)
        mean_move = float(all_moves.mean()) if len(all_moves) else None
        return cls(trades, joined("rows"), joined("bars_held"), joined("excess_bps"), mean_move)

    def mean(self, values: Float64, blocks: Blocks, chosen: Flags | None = None) -> Estimate:
        """Of a value for each trade, with an interval over the blocks that all symbols share."""
        rows, values = (
            (self.rows, values) if chosen is None else (self.rows[chosen], values[chosen])
        )
        sums, counts = np.zeros((2, blocks.rows))
        sums[rows], counts[rows] = values, 1
        mean = blocks.ratio(sums, counts)
        return mean if len(rows) >= FEWEST_TRADES else Estimate(mean.value)


def trade_figures(
    traded: Traded, markets: Sequence[Market], blocks: Blocks, time: Times | None
) -> TradeFigures:
    """`time` is that of the scored rows."""
    trades, net = traded.trades, traded.trades.net_bps
    mean, losses = traded.mean(net, blocks), -net[net < 0].sum()
    totals = np.append(0, net[np.argsort(trades.exit_time, kind="stable")].cumsum())
    return TradeFigures(
        **_group(net),
        mean_bps_interval=mean.interval,
        gross_bps=float(trades.gross_bps.mean()) if len(net) else None,
        break_even_bps=None if mean.value is None else mean.value + markets[0].costs.cost_bps,
        profit_factor=float(net[net > 0].sum() / losses) if losses else None,
        sharpe=_sharpe(daily_totals(trades, net, time)) if time is not None and len(net) else None,
        max_drawdown=float((np.maximum.accumulate(totals) - totals).max() / BPS),
        exposure=min(1.0, float(traded.bars_held.sum() / max(1, blocks.rows))),
    )


def trade_report(
    traded: Traded,
    markets: Sequence[Market],
    blocks: Blocks,
    time: Times | None,
    net_by_threshold: dict[float, Float64],
) -> TradeReport:
    trades, net = traded.trades, traded.trades.net_bps
    entered = _as_times(trades.entry_time) if trades.is_timed else np.empty(0, "datetime64[us]")
    hours, years = hours_of(entered), entered.astype("datetime64[Y]").astype(np.int64) + 1970
    return TradeReport(
        **dict(trade_figures(traded, markets, blocks, time)),
        by_hour=[HourTrades(hour=hour, **_group(net[hours == hour])) for hour in np.unique(hours)],
        by_year=[YearTrades(year=year, **_group(net[years == year])) for year in np.unique(years)],
        by_symbol=[
            SymbolTrades(symbol=market.symbol, **_group(net[trades.series == number]))
            for number, market in enumerate(markets)
        ],
        by_threshold=[
            ThresholdTrades(threshold=threshold, **_group(results))
            for threshold, results in net_by_threshold.items()
        ],
    )


def filter_report(profits: Float64, kept: Flags, blocks: Blocks) -> FilterReport:
    """From each of a strategy's trades: its profit, and whether the filter keeps it."""

    def group(own: Float64) -> ProfitGroup:
        figures = _group(own)
        return ProfitGroup(
            count=len(own), win_rate=figures["win_rate"], mean_profit=figures["mean_bps"]
        )

    # With nothing skipped there is no gain, but rounding could make one.
    can_tell = FEWEST_TRADES <= np.count_nonzero(kept) < len(kept)
    return FilterReport(
        all=group(profits),
        kept=group(profits[kept]),
        skipped=group(profits[~kept]),
        kept_profit_interval=blocks.ratio(profits * kept, kept).interval if can_tell else None,
        gain_interval=blocks.difference(profits, kept) if can_tell else None,
    )


def daily_totals(trades: TradeList, values: Float64, time: Times) -> Float64:
    """By the day of the exit, for each calendar day from the first of `time` to its last."""
    first, last = time[[0, -1]].astype("datetime64[D]")
    days = (_as_times(trades.exit_time).astype("datetime64[D]") - first).astype(np.int64)
    return np.bincount(days, values, (last - first).astype(np.int64) + 1).astype(np.float64)


def _columns(market: Market, trades: Trades, drift_bps: float) -> dict[str, Any]:
    def time_at(rows: Indices) -> Indices:
        time = market.table.time
        return np.full(len(rows), _NO_TIME) if time is None else time[rows].view(np.int64)

    held = trades.exit_row - trades.row if market.has_prices else market.horizon
    return vars(trades) | {
        "time": time_at(trades.row),
        "entry_time": time_at(trades.row + market.has_prices),
        "exit_time": time_at(trades.exit_row),
        "bars_held": np.broadcast_to(held, len(trades)),
        "excess_bps": trades.net_bps - trades.side * drift_bps * held / market.horizon,
    }


def _group(net_bps: Float64) -> dict[str, Any]:
    count, total = len(net_bps), float(net_bps.sum())
    return {
        "count": count,
        "win_rate": np.count_nonzero(net_bps > 0) / count if count else None,
        "mean_bps": total / count if count else None,
        "total_bps": total,
    }


def _sharpe(daily: Float64) -> float | None:
    if len(daily) < 2 or not np.ptp(daily):
        return None
    return float(daily.mean() / daily.std(ddof=1) * np.sqrt(_DAYS_A_YEAR))


def _as_times(microseconds: Indices) -> Times:
    return microseconds.view("datetime64[us]")
