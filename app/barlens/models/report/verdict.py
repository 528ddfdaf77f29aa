"""One sentence on whether a forecast beats the naive one, and whether its signals earned.

It makes two claims, each on both sides pooled and each wrong in the model's favour at most one
time in 40. So a worthless model is praised for anything at most one time in 20.
"""

import numpy as np

from barlens.models.report.schema import Interval, OverallReport


def beats_naive(overall: OverallReport, in_sample_rows: int) -> bool:
    interval = overall.gain_over_naive_interval
    return not in_sample_rows and interval is not None and interval[0] > 0


def verdict(overall: OverallReport, rows: int, in_sample_rows: int, cost_bps: float) -> str:
    if in_sample_rows:
        return (
            f"The model trained on {in_sample_rows:,} of these {rows:,} rows, so these in-sample "
            "scores cannot show that it beats the naive forecast or that its signals earn anything."
        )
    return f"{_on_skill(overall)}; {_on_return(overall, cost_bps)}."


def _may_be_0(interval: Interval | None) -> bool:
    return interval is not None and interval[0] <= 0


def _on_skill(overall: OverallReport) -> str:
    gain, interval = overall.gain_over_naive, overall.gain_over_naive_interval
    if gain is None or interval is None:
        return (
            "There are too few rows of each outcome to tell if the model beats the naive forecast"
        )
    if beats_naive(overall, in_sample_rows=0):
        direction = overall.direction_gain_interval
        only_size = ", but not clearly at telling buy from sell" if _may_be_0(direction) else ""
        return f"The model beats the naive forecast by {gain:.3f} of skill{only_size}"
    if interval[1] < 0:
        return f"The model is worse than the naive forecast by {-gain:.3f} of skill"
    return "The model does not clearly beat the naive forecast"


def _on_return(overall: OverallReport, cost_bps: float) -> str:
    mean, interval = overall.mean_return_bps, overall.mean_return_bps_interval
    if not overall.signals:
        return "it gave no signals, so it earned nothing"
    if mean is None:
        return "without returns, what its signals earned is unknown"
    if interval is None:
        return "it gave too few separate signals to tell if they earn anything"
    size = np.format_float_positional(abs(mean), precision=3, fractional=False, trim="-")
    costs = f"after a cost of {cost_bps:g} bps" if cost_bps else "before costs"
    if interval[0] > 0 and _may_be_0(overall.excess_return_bps_interval):
        return f"its signals made {size} bps each {costs}, which the market's drift could explain"
    if interval[0] > 0:
        return f"its signals earned {size} bps each {costs}"
    if interval[1] < 0:
        return f"its signals lost {size} bps each {costs}"
    return "its signals earned nothing that chance would not explain"
