"""The two ready-made sets of features: the articles' `window`, and `market`."""

import math
from functools import lru_cache

from barlens.market.features.formulas import Reader
from barlens.market.features.graph import Node
from barlens.market.spacing import DAY, HOUR, WEEK

MOST_MARKET_BARS = 700
"""What the example Expert Advisor sends."""

LOG_ADDEND = 0.1
"""Keeps the logarithm of a flat bar's size defined, and near the others."""

_WARM_UP = 200
_SHAPE = {"lower": "open - low", "upper": "high - open", "body": "close - open"}
_FLAGS = {"lower_low": "low < lag(low)", "higher_high": "high > lag(high)"}
_CANDLES = range(2)
_NEAR, _FAR = 4, 12
# Rules and clusters cannot add features up, so one feature does it for them. The shares are
# rounded from regressions of the next bars' size on hourly EURUSD and BTC.
_OUTLOOK = {
    "day_surge_4": 0.45,
    "week_surge_4": 0.2,
    "week_surge_12": 0.1,
    "week_range_4": 0.15,
    "range_120": 0.3,
    "range_3": 0.15,
    "range_1": 0.1,
}


def window_warm_up(rsi: int, cci: int, atr: int, macd: tuple[int, int, int]) -> int:
    """Bars before the first window, in which RSI and the EMAs forget how they started."""
    _, slow, signal = macd
    for_macd = math.ceil(_WARM_UP * slow / 26) + signal - 9
    return max(_WARM_UP, math.ceil(_WARM_UP * rsi / 14), for_macd, cci, atr)


def window_formulas(rsi: int, cci: int, atr: int, macd: tuple[int, int, int]) -> dict[str, str]:
    """The eight values of each bar."""
    fast, slow, signal = macd
    return _SHAPE | {
        "rsi": f"rsi(close, {rsi})",
        "cci": f"cci(typical, {cci})",
        "atr": f"atr({atr})",
        "macd": f"macd(close, {fast}, {slow})",
        "macd_signal": f"macd_signal(close, {fast}, {slow}, {signal})",
    }


def window_size(window: int) -> int:
    return window * len(window_formulas(1, 1, 1, (1, 2, 1))) + len(_FLAGS)


def window_features(
    reader: Reader, formulas: dict[str, str], window: int, relative: bool
) -> dict[str, Node]:
    """Each of `formulas` for each bar, newest bar first."""
    graph = reader.graph
    values = {name: reader.read(name, formula) for name, formula in formulas.items()}
    newest = {"atr_0": f"ratio({formulas['atr']}, close)"} | _FLAGS
    others = {name: reader.read(name, formula) for name, formula in newest.items()}
    # In units of the newest ATR, prices stay in range as they drift.
    per_atr = graph.node("ratio", graph.number(1), values["atr"])
    features = {}
    for lag in range(window):
        for name, series in values.items():
            value = graph.node("lag", series, settings=(lag,))
            is_scaled = relative and name not in ("rsi", "cci")
            features[f"{name}_{lag}"] = (
                graph.node("multiply", value, per_atr) if is_scaled else value
            )
    return features | others if relative else features


def market_formulas(spacing: int | None, atr: int, most_bars: int) -> dict[str, str]:
    """Those that need at most `most_bars` bars. A name's formula does not depend on that."""
    formulas = _all_formulas(atr, spacing)
    _, nodes = read_base(formulas, spacing)
    most_bars = max(min(most_bars, MOST_MARKET_BARS), atr + 1)
    return {name: text for name, text in formulas.items() if nodes[name].lookback < most_bars}


def read_base(formulas: dict[str, str], spacing: int | None) -> tuple[Reader, dict[str, Node]]:
    """A reader to go on with, and the features so far. A search reads one base for every trial."""
    reader, nodes = _read_once(tuple(formulas.items()), spacing)
    return Reader(spacing, reader.graph.copy(), {**reader.columns}, {**reader.timed}), {**nodes}


@lru_cache(maxsize=32)
def _read_once(
    formulas: tuple[tuple[str, str], ...], spacing: int | None
) -> tuple[Reader, dict[str, Node]]:
    reader = Reader(spacing)
    return reader, {name: reader.read(name, formula) for name, formula in formulas}


def market_names() -> list[str]:
    """Of every feature that the base can have."""
    return list(_all_formulas(1, HOUR))


def _all_formulas(atr: int, spacing: int | None) -> dict[str, str]:
    formulas = _moves(atr) | (_usual_ranges(atr, spacing) if spacing else {})
    terms = (f"{share} * {formulas[name]}" for name, share in _OUTLOOK.items() if name in formulas)
    return formulas | {"outlook": " + ".join(terms)}


def _log_size(size: str, unit: str) -> str:
    return f"log(ratio({size}, {unit}) + {LOG_ADDEND})"


def _moves(atr: int) -> dict[str, str]:
    """What the price has lately done."""
    unit, formulas = f"atr({atr})", {}
    for lag in _CANDLES:
        for name, size in _SHAPE.items():
            formulas[f"{name}_{lag}"] = f"ratio(lag({size}, {lag}), {unit})"
    formulas |= _FLAGS
    formulas["above_low"] = f"ratio(close - low, {unit})"
    formulas["below_high"] = f"ratio(high - close, {unit})"
    for bars in (1, 3, 6, 12, 24, 120):
        formulas[f"move_{bars}"] = f"ratio(change(close, {bars}), {unit})"
    for bars in (6, 24, 120):
        low, high = f"lowest(low, {bars})", f"highest(high, {bars})"
        formulas[f"place_{bars}"] = f"ratio(close - {low}, {high} - {low})"
        formulas[f"stretch_{bars}"] = f"ratio(close - sma(close, {bars}), {unit})"
        formulas[f"span_{bars}"] = _log_size(f"abs({high} - {low})", unit)
    for bars in (1, 3, 6, 24, 48, 120, 480):
        formulas[f"range_{bars}"] = _log_size(f"atr({bars})", unit)
    return formulas


def _usual_ranges(atr: int, spacing: int) -> dict[str, str]:
    """How far the next bars went at this time on earlier days, and in earlier weeks.

    That tells the busy hours from the quiet ones without reading the clock, whose zone may change.
    """
    unit, formulas = f"atr({atr})", {}
    seconds = min(8 * WEEK, (MOST_MARKET_BARS - 2 - atr - _FAR) * spacing)

    def usual_range(function: str, count: int, bars: int, ahead: int) -> str:
        return _log_size(f"fill({function}(atr({bars}), {count}, {ahead}), atr(120))", unit)

    def usual_surge(function: str, count: int, bars: int) -> str:
        surge = _log_size(f"atr({bars})", f"lag({unit}, {bars})")
        return f"fill({function}({surge}, {count}, {bars}), 0)"

    if (days := seconds // DAY) > 0 and spacing < DAY:
        for bars in (1, _NEAR, _FAR):
            formulas[f"day_range_{bars}"] = usual_range("same_time", days, bars, bars)
        formulas["day_atr"] = usual_range("same_time", days, atr, 0)
        formulas[f"day_surge_{_NEAR}"] = usual_surge("same_time", days, _NEAR)
    if (weeks := seconds // WEEK) > 0 and spacing <= DAY:
        formulas[f"week_range_{_NEAR}"] = usual_range("same_weekday", weeks, _NEAR, _NEAR)
        for bars in (_NEAR, _FAR):
            formulas[f"week_surge_{bars}"] = usual_surge("same_weekday", weeks, bars)
    return formulas
