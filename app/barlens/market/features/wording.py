"""A range of a feature's values, in the words and units that a trader would use."""

import math
import re
from typing import NamedTuple

import numpy as np

from barlens.market.features.bases import LOG_ADDEND
from barlens.market.features.recipe import Recipe


class _Meaning(NamedTuple):
    words: str
    unit: str = ""
    is_log: bool = False


_FLAGS = {
    "lower_low": "the low is {}below the previous low",
    "higher_high": "the high is {}above the previous high",
}
_OF_A_BAR = {
    "lower": "open − low",
    "upper": "high − open",
    "body": "close − open",
    "rsi": "RSI",
    "cci": "CCI",
    "atr": "ATR",
    "macd": "MACD",
    "macd_signal": "MACD's signal line",
}
_ATR = " ATR"
# By name, without the number of bars at its end.
_MARKET = {
    "above_low": _Meaning("close − low", _ATR),
    "below_high": _Meaning("high − close", _ATR),
    "move": _Meaning("the move over the last {}", _ATR),
    "place": _Meaning("the close's place in the range of the last {}", " of the way up"),
    "stretch": _Meaning("the close less its mean over {}", _ATR),
    "span": _Meaning("the whole range of the last {}", _ATR, is_log=True),
    "range": _Meaning("the mean true range of the last {}", _ATR, is_log=True),
    "day_range": _Meaning("the usual range of the next {} at this time of day", _ATR, is_log=True),
    "week_range": _Meaning(
        "the usual range of the next {} at this time of week", _ATR, is_log=True
    ),
    "day_atr": _Meaning("the usual ATR at this time of day", " times today's", is_log=True),
    "day_surge": _Meaning("the usual growth in range over the next {} of the day", " times", True),
    "week_surge": _Meaning(
        "the usual growth in range over the next {} of the week", " times", True
    ),
    "outlook": _Meaning("the outlook for the size of the next bars (above 0 is livelier)"),
}


def describe_range(name: str, low: float | None, high: float | None, recipe: Recipe | None) -> str:
    """Such as "close − open is at least 0.455 ATR". The user's own features go by their names."""
    is_ours = recipe is not None and name not in recipe.add
    if is_ours and name in _FLAGS and (low is None) != (high is None):
        return _FLAGS[name].format("not " if low is None else "")
    meaning = _meaning(name, recipe) if recipe and is_ours else _Meaning(name)
    ends = [end for end in (low, high) if end is not None]
    first, *second = _written(
        [math.exp(min(end, 700)) - LOG_ADDEND if meaning.is_log else end for end in ends]
    )
    relation = (
        f"between {first} and {second[0]}"
        if second
        else f"{'below' if low is None else 'at least'} {first}"
    )
    return f"{meaning.words} is {relation}{meaning.unit}"


def _meaning(name: str, recipe: Recipe) -> _Meaning:
    stem, digits = re.split(r"_?(\d*)$", name, maxsplit=1)[:2]
    bars = f"{digits} bars" if digits != "1" else "bar"
    if stem not in _OF_A_BAR:
        known = _MARKET.get(stem, _Meaning(name))
        return known._replace(words=known.words.format(bars))
    if name == "atr_0" and recipe.relative:
        return _Meaning("ATR", " of the price")
    when = {"0": "", "1": " 1 bar ago"}.get(digits, f" {bars} ago")
    unit = "" if stem in ("rsi", "cci") else _ATR if recipe.relative else " in price"
    return _Meaning(_OF_A_BAR[stem] + when, unit)


def _written(values: list[float]) -> list[str]:
    """To three digits, or as many more as whole units or telling them apart need. No exponent."""
    whole_digits = max(len(f"{abs(value):.0f}") for value in values)
    for digits in range(min(max(3, whole_digits), 17), 18):
        texts = [np.format_float_positional(v, digits, fractional=False, trim="-") for v in values]
        if len(set(texts)) == len(texts):
            break
    return texts
