"""The report as users read it. An undefined figure is null, and every interval is 95%.

The intervals of skills are rounded outward to thousandths.
"""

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
    """The same for the naive forecast: a small table for fractals, otherwise the base rate."""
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
    """The rows where this side is the larger and reaches the threshold."""
    hit_rate: float | None
    """The share of those rows that have the label."""
    hit_rate_interval: Interval | None
    mean_return_bps: float | None
    """Their mean return over the horizon in the signal's direction, less `cost_bps`."""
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
    """Over the buy and the sell signals together."""
    mean_return_bps_interval: Interval | None
    market_return_bps: float | None
    """The mean return over the horizon of every scored row: what drift alone gave a buyer."""
    excess_return_bps: float | None
    """As `mean_return_bps`, before costs, with that drift taken out of every row's return."""
    excess_return_bps_interval: Interval | None


class Report(Schema):
    verdict: str
    beats_naive: bool
    """Whether `overall.gain_over_naive_interval` starts above 0, with no row in sample."""
    rows: int
    start: str | None = Field(alias="from")
    end: str | None = Field(alias="to")
    horizon: int
    threshold: float
    cost_bps: float
    in_sample_rows: int
    """How many of the scored rows the model trained on."""
    buy: SideReport
    sell: SideReport
    overall: OverallReport
    folds: "list[Report] | None" = None
