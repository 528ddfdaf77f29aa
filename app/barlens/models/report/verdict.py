"""A report in a trader's words: first what its trades made, then what its forecasts are worth.

It makes two claims, each on both sides pooled and each wrong in the model's favour at most one
time in 40. So a worthless model is praised for anything at most one time in 20.
"""

import numpy as np

from barlens.arrays import Float64
from barlens.models.report.doubts import FewHours, is_about_data
from barlens.models.report.figures import is_positive
from barlens.models.report.schema import FilterReport, Report, TradeReport

UNLABELLED = (
    "This model was given no label, so it only groups similar bars, and is not judged as a "
    "forecast. To test it for money, train it with a `return` or `barrier` label and your "
    "`cost_bps`."
)
_SHARE_THAT_SIGNALS = 0.1


def verdict(report: Report, probabilities: Float64, few_hours: FewHours | None) -> str:
    """`probabilities` are those of the rows that could be traded."""
    if faults := [doubt.detail for doubt in report.doubts if is_about_data(doubt)]:
        return " ".join(["Not proven, and its figures cannot be believed.", *faults])
    if report.filter:
        sentences = [_on_filter(report.filter, report.proven)]
    elif report.trades is None:
        sentences = ["Not proven: without `returns`, what its signals would make is unknown."]
    elif not report.overall.signals:
        sentences = [f"Not proven: it gave no signals. {_on_thresholds(probabilities)}"]
    else:
        sentences = [*_on_money(report, report.trades), *(doubt.detail for doubt in report.doubts)]
    if few_hours and str(few_hours) not in " ".join(sentences):
        sentences.append(f"{few_hours}.")
    return " ".join([*sentences, _on_skill(report)])


def _on_money(report: Report, trades: TradeReport) -> list[str]:
    mean, interval, break_even = trades.mean_bps, trades.mean_bps_interval, trades.break_even_bps
    if mean is None or break_even is None:
        return ["Not proven: none of its signals became a finished trade."]
    has_costs = all(doubt.code != "no_costs" for doubt in report.doubts)
    result = (
        f"{'Proven' if report.proven else 'Not proven'}: its {trades.count:,} "
        f"{'trade' if trades.count == 1 else 'trades'} {'made' if mean > 0 else 'lost'} "
        f"{in_bps(mean)} each {'after' if has_costs else 'before'} costs"
    )
    if interval:
        result += f", give or take {in_bps(interval[1] - mean)}"
    if break_even > 0:
        sentences = [f"{result}.", f"They break even at a cost of {in_bps(break_even)} a trade."]
    else:
        sentences = [f"{result}.", "They would not break even at a `cost_bps` of 0."]
    if interval is None:
        sentences.append("That is too few separate trades to tell skill from luck.")
    elif mean > 0 and not is_positive(interval):
        sentences.append("Luck could explain that gain.")
    elif mean > 0 and not is_positive(report.overall.excess_return_bps_interval):
        sentences.append("The market's drift could explain that gain.")
    return sentences


def _on_filter(filtered: FilterReport, proven: bool) -> str:
    everything, kept = filtered.all, filtered.kept
    if kept.count in (0, everything.count):
        verb = "keep" if kept.count else "skip"
        return f"Not proven: it would {verb} all {everything.count:,} trades."
    result = (
        f"it would keep {kept.count:,} of {everything.count:,} trades, whose mean profit was "
        f"{kept.mean_profit:,.4g} against {everything.mean_profit:,.4g} for all of them."
    )
    if proven:
        return f"Proven: {result}"
    if filtered.gain_interval is None:
        return f"Not proven: {result} That is too few trades to tell skill from luck."
    if is_positive(filtered.gain_interval):
        return f"Not proven: {result} They are clearly better, but do not clearly make money."
    return f"Not proven: {result} They are not clearly better."


def _on_thresholds(probabilities: Float64) -> str:
    if not len(probabilities):
        return "Each of its bars had a doubt, or came too late to trade."
    larger = probabilities.max(axis=1)[probabilities[:, 0] != probabilities[:, 1]]
    if not len(larger):
        return "Buy and sell are always equal, so no `threshold` would give any."
    threshold = np.floor(100 * np.quantile(larger, 1 - _SHARE_THAT_SIGNALS)) / 100
    return f"A `threshold` of {threshold:g} would give some."


def _on_skill(report: Report) -> str:
    gain, interval = report.overall.gain_over_naive, report.overall.gain_over_naive_interval
    if gain is None or interval is None:
        return "There are too few rows of each outcome to tell if it beats the naive forecast."
    if report.beats_naive:
        direction = report.overall.direction_gain_interval
        only_size = direction is not None and not is_positive(direction)
        but = ", but not clearly at telling buy from sell" if only_size else ""
        return f"The model beats the naive forecast by {gain:.3f} of skill{but}."
    if interval[1] < 0:
        return f"The model is worse than the naive forecast by {-gain:.3f} of skill."
    return "The model does not clearly beat the naive forecast."


def in_bps(value: float) -> str:
    return f"{np.format_float_positional(abs(value), precision=3, fractional=False, trim='-')} bps"
