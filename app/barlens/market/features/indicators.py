"""The functions of a formula. Indicators are MetaTrader's, which are not TA-Lib's.

Stored models name these functions, so a definition's values must never change.
"""

import ast
from functools import cached_property

from barlens.schema import Schema


class Function(Schema):
    name: str
    call: str
    """With its arguments, and the defaults of those that may be left out."""
    meaning: str
    definition: str | None = None
    """In terms of other functions. Null for a primitive."""

    @cached_property
    def arguments(self) -> dict[str, ast.expr | None]:
        """Each with its default."""
        call = ast.parse(self.call, mode="eval").body
        if not isinstance(call, ast.Call):
            return {}
        required = dict.fromkeys(map(ast.unparse, call.args))
        return required | {str(keyword.arg): keyword.value for keyword in call.keywords}

    @cached_property
    def body(self) -> ast.expr | None:
        return ast.parse(self.definition, mode="eval").body if self.definition else None


_PRIMITIVES = {
    "lag(x, n=1)": "x, n bars ago.",
    "sum(x, n)": "The sum of the last n values.",
    "ema(x, n)": "The exponential moving average, with the weight 2 / (n + 1).",
    "wilder(x, n)": "Wilder's smoothed average, with the weight 1 / n.",
    "std(x, n)": "The standard deviation of the last n values, dividing by n.",
    "mad(x, n)": "The mean distance of the last n values from their mean.",
    "highest(x, n)": "The largest of the last n values.",
    "lowest(x, n)": "The smallest of the last n values.",
    "abs(x)": "x without its sign.",
    "log(x)": "The natural logarithm. Undefined unless x is above 0.",
    "sqrt(x)": "The square root. Undefined below 0.",
    "sign(x)": "-1, 0 or 1.",
    "min(a, b)": "The smaller of the two.",
    "max(a, b)": "The larger of the two.",
    "where(condition, a, b)": "a where the condition holds, and otherwise b.",
    "ratio(a, b)": "a / b, but 0 where b is 0.",
    "fill(x, other)": "x, or `other` where x is undefined.",
    "same_time(x, days, ahead=0)": "The mean of x at this time of day over the last `days` "
    "calendar days. With `ahead`, of x that many bars after this time.",
    "same_weekday(x, weeks, ahead=0)": "As same_time, but on this day of the week only.",
    "on(timeframe, x)": "x on longer bars, such as '15m', '4h', '1d' or '1w', as of the newest "
    "one that has closed.",
    "column(name)": "A column whose name is not one plain word, as in column('Open Interest').",
    "minute": "0 to 59, of the bar's open time as it is written.",
    "hour": "0 to 23, of the bar's open time as it is written.",
    "weekday": "0 for Sunday to 6 for Saturday, as in MetaTrader.",
}

_DEFINITIONS = {
    "sma(x, n)": ("sum(x, n) / n", "The mean of the last n values."),
    "change(x, n=1)": ("x - lag(x, n)", "The change over n bars."),
    "roc(x, n)": ("100 * change(x, n) / lag(x, n)", "The change over n bars, in percent."),
    "momentum(x, n=14)": ("100 * x / lag(x, n)", "x as a percentage of x n bars ago."),
    "zscore(x, n)": ("ratio(x - sma(x, n), std(x, n))", "Deviations from the mean. 0 if flat."),
    "clip(x, least, most)": ("min(max(x, least), most)", "x, kept between two bounds."),
    "crossed(a, b)": ("sign(change(a > b))", "1 where a passes above b, -1 where it falls back."),
    "typical": ("(high + low + close) / 3", "The typical price."),
    "true_range(x=close)": (
        "max(high, lag(x)) - min(low, lag(x))",
        "The bar's range, with any gap before it.",
    ),
    "atr(n=14)": ("sma(true_range, n)", "The average true range: a simple mean."),
    "rsi(x, n=14)": (
        "where(wilder(abs(change(x)), n),"
        " 100 * (wilder(max(change(x), 0), n) / wilder(abs(change(x)), n)), 50)",
        "The relative strength index. 50 if flat.",
    ),
    "cci(x, n=14)": (
        "ratio(x - sma(x, n), 0.015 * mad(x, n))",
        "The commodity channel index, usually of `typical`. 0 if flat.",
    ),
    "macd(x, fast=12, slow=26)": ("ema(x, fast) - ema(x, slow)", "MACD's main line."),
    "macd_signal(x, fast=12, slow=26, n=9)": (
        "sma(macd(x, fast, slow), n)",
        "MACD's signal line: a simple mean.",
    ),
    "plus_di(n=14, x=close)": (
        "ema(100 * ratio(max(change(high), 0) * (change(high) > -change(low)), true_range(x)), n)",
        "ADX's +DI line.",
    ),
    "minus_di(n=14, x=close)": (
        "ema(100 * ratio(max(-change(low), 0) * (-change(low) > change(high)), true_range(x)), n)",
        "ADX's -DI line.",
    ),
    "adx(n=14, x=close)": (
        "ema(100 * ratio(abs(plus_di(n, x) - minus_di(n, x)), plus_di(n, x) + minus_di(n, x)), n)",
        "The average directional index.",
    ),
    "stochastic(n=5, slowing=3)": (
        "100 - 100 * ratio(sum(highest(high, n) - close, slowing),"
        " sum(highest(high, n) - lowest(low, n), slowing))",
        "The stochastic oscillator's main line. 100 if flat.",
    ),
    "stochastic_signal(n=5, slowing=3, signal=3)": (
        "sma(stochastic(n, slowing), signal)",
        "The stochastic oscillator's signal line.",
    ),
    "wpr(n=14)": ("stochastic(n, 1) - 100", "Williams' percent range, from -100 to 0."),
    "upper_band(x, n=20, width=2)": ("sma(x, n) + width * std(x, n)", "Bollinger's upper band."),
    "lower_band(x, n=20, width=2)": ("sma(x, n) - width * std(x, n)", "Bollinger's lower band."),
    "vwap(n)": (
        "sum(typical * volume, n) / sum(volume, n)",
        "The mean typical price of n bars, weighted by volume.",
    ),
    "mfi(n=14)": (
        "100 - 100 * ratio(sum(typical * volume * (change(typical) < 0), n),"
        " sum(typical * volume * (change(typical) != 0), n))",
        "The money flow index. 100 with no falls.",
    ),
}


def _function(call: str, definition: str | None, meaning: str) -> tuple[str, Function]:
    name = call.partition("(")[0]
    return name, Function(name=name, call=call, meaning=meaning, definition=definition)


FUNCTIONS = dict(
    [_function(call, None, meaning) for call, meaning in _PRIMITIVES.items()]
    + [_function(call, *rest) for call, rest in _DEFINITIONS.items()]
)
