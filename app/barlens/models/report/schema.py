"""The report as users read it. An undefined figure is null, and every interval is 95%.

The intervals of skills are rounded outward to thousandths.
"""

from typing import Any

from pydantic import Field

from barlens.schema import Schema

Interval = tuple[float, float]


class CalibrationBin(Schema):
    """The rows whose probability lies in one tenth of 0 to 1, the lower edge included."""

    predicted: float
    """Their mean probability."""
    observed: float
    """The share of them that have the label."""
    observed_interval: Interval | None
    rows: int


class SideReport(Schema):
    base_rate: float | None
    """The share of the scored rows that have the label."""
    base_rate_interval: Interval | None
    training_base_rate: float | None
    """The same share of the training rows. Over folds, its mean by scored row."""
    brier_skill: float | None
    """1 − Σ(probability − label)² ÷ Σ(training base rate − label)²."""
    brier_skill_interval: Interval | None
    naive_skill: float | None
    """The same for the naive forecast: a small table, or for your own labels the base rate."""
    naive_skill_interval: Interval | None
    gain_over_naive: float | None
    """`brier_skill` − `naive_skill`. Its interval compares the two row by row."""
    gain_over_naive_interval: Interval | None
    auc: float | None
    """How often a row with the label has a higher probability than one without; a tie is half."""
    auc_interval: Interval | None
    calibration_error: float | None
    """The mean of |predicted − observed| over the bins, weighted by their rows."""
    calibration_error_interval: Interval | None
    calibration: list[CalibrationBin]
    signals: int
    """The rows where this side is the signal."""
    hit_rate: float | None
    """The share of those rows that have the label."""
    hit_rate_interval: Interval | None
    mean_return_bps: float | None
    """What this side's trades made on average, after costs."""
    mean_return_bps_interval: Interval | None


class OverallReport(Schema):
    """Both sides as one test each for skill and for return. The verdict rests on these."""

    gain_over_naive: float | None
    """As for one side, with each sum of squares taken over both."""
    gain_over_naive_interval: Interval | None
    direction_gain: float | None
    """The part of the skill that comes of telling buy from sell, and not a move from none."""
    direction_gain_interval: Interval | None
    signals: int
    mean_return_bps: float | None
    """What the trades made on average, after costs."""
    mean_return_bps_interval: Interval | None
    market_return_bps: float | None
    """The mean return over the horizon of every scored row: what drift alone gave a buyer."""
    excess_return_bps: float | None
    """As `mean_return_bps`, with that drift taken out of each trade for as long as it lasted."""
    excess_return_bps_interval: Interval | None


class TradeGroup(Schema):
    count: int
    win_rate: float | None
    """The share that made money after costs."""
    mean_bps: float | None
    """After costs."""
    total_bps: float


class HourTrades(TradeGroup):
    hour: int
    """Of the entry, on the data's own clock."""


class YearTrades(TradeGroup):
    year: int


class SymbolTrades(TradeGroup):
    symbol: str | None


class ThresholdTrades(TradeGroup):
    threshold: float


class TradeFigures(TradeGroup):
    """The trades that a bot would have made on the signals, one position a symbol at a time."""

    mean_bps_interval: Interval | None
    """Needs 30 trades."""
    gross_bps: float | None
    """The mean before every cost."""
    break_even_bps: float | None
    """The `cost_bps` at which they would make nothing, with the spread and daily cost paid."""
    profit_factor: float | None
    """What the winners made over what the losers lost."""
    sharpe: float | None
    """Of each calendar day's result, idle days included, for a year."""
    max_drawdown: float | None
    """The deepest fall of the running total, as a share of the sum staked on each trade."""
    exposure: float
    """The share of the scored bars that were spent in a position."""


class TradeReport(TradeFigures):
    """The same, and in groups."""

    by_hour: list[HourTrades]
    by_year: list[YearTrades]
    by_symbol: list[SymbolTrades]
    by_threshold: list[ThresholdTrades]
    """What other thresholds would have made. The best of them is partly luck."""


class ProfitGroup(Schema):
    count: int
    win_rate: float | None
    mean_profit: float | None
    """In the list's own units."""


class FilterReport(Schema):
    """A strategy's trades, and what became of those that the filter would keep and skip."""

    all: ProfitGroup
    kept: ProfitGroup
    skipped: ProfitGroup
    kept_profit_interval: Interval | None
    """Of the kept trades' mean profit. Needs 30 of them."""
    gain_interval: Interval | None
    """Of how far that lies above the mean of all."""


class Doubt(Schema):
    """A reason not to believe the figures."""

    code: str
    detail: str


class Report(Schema):
    verdict: str
    proven: bool
    """Whether the trades clearly made money, with and without drift, and no doubt stands."""
    beats_naive: bool
    """Whether it clearly beats the naive forecast and the base rate, with no doubt on the data."""
    doubts: list[Doubt]
    trades: TradeReport | None
    """Null for a trade filter, a table without `returns`, and a report from release 0.1."""
    filter: FilterReport | None = None
    rows: int
    start: str | None = Field(alias="from")
    end: str | None = Field(alias="to")
    horizon: int
    threshold: float | None
    """Null where the signals follow the default rule."""
    cost_bps: float
    daily_cost_bps: float
    in_sample_rows: int
    """How many of the scored rows the model trained on."""
    buy: SideReport
    sell: SideReport
    overall: OverallReport
    folds: "list[Report] | None" = None


def current_report(report: dict[str, Any]) -> dict[str, Any]:
    """A stored report in today's form. One from before there were trades has proven nothing."""
    if "proven" in report:
        return report
    folds = report["folds"] and [current_report(fold) for fold in report["folds"]]
    added = {"proven": False, "doubts": [], "trades": None, "daily_cost_bps": 0.0}
    return report | added | {"folds": folds}
