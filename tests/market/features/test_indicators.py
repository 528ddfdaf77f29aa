import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from barlens.market.features.indicators import FUNCTIONS
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from tests.support.features import values_of

BARS = random_walk(1500, seed=1)
OPEN, HIGH, LOW, CLOSE, VOLUME = map(pd.Series, BARS.columns.values())
TYPICAL = (HIGH + LOW + CLOSE) / 3
PERIODS = pytest.mark.parametrize("period", [1, 2, 14, 93])


def assert_ends_match(ours, expected, atol):
    assert len(ours) > 100
    assert_allclose(ours, np.asarray(expected, float)[-len(ours) :], rtol=0, atol=atol)


def bars_of(close, **others):
    columns = dict.fromkeys(PRICE_COLUMNS, close) | others
    return Table(columns, random_walk(len(close), seed=0).time)


def windows(values, period):
    return [values[end - period : end] for end in range(period, len(values) + 1)]


def looped_rsi(price, period):
    changes = np.diff(price)
    gain = sum(max(change, 0) for change in changes[:period]) / period
    loss = sum(max(-change, 0) for change in changes[:period]) / period
    averages = [(gain, loss)]
    for change in changes[period:]:
        gain = (gain * (period - 1) + max(change, 0)) / period
        loss = (loss * (period - 1) + max(-change, 0)) / period
        averages.append((gain, loss))
    return [
        100 - 100 / (1 + gain / loss) if loss else 100 if gain else 50 for gain, loss in averages
    ]


def looped_ema(price, period):
    averages = [price[0]]
    for value in list(price)[1:]:
        averages.append(averages[-1] + (value - averages[-1]) * 2 / (period + 1))
    return np.array(averages)


def looped_adx(period):
    plus, minus = [], []
    for t in range(1, len(CLOSE)):
        up, down = max(HIGH[t] - HIGH[t - 1], 0), max(LOW[t - 1] - LOW[t], 0)
        size = max(HIGH[t] - LOW[t], abs(HIGH[t] - CLOSE[t - 1]), abs(LOW[t] - CLOSE[t - 1]))
        plus.append(100 * up / size if up > down else 0)
        minus.append(100 * down / size if down > up else 0)
    plus, minus = looped_ema(plus, period), looped_ema(minus, period)
    spreads = [100 * abs(p - m) / (p + m) if p + m else 0 for p, m in zip(plus, minus, strict=True)]
    return plus, minus, looped_ema(spreads, period)


def stochastic(period, slowing):
    low, high = LOW.rolling(period).min(), HIGH.rolling(period).max()
    return 100 * (CLOSE - low).rolling(slowing).sum() / (high - low).rolling(slowing).sum()


def money_flow(moved):
    return (TYPICAL * VOLUME).where(moved, 0).rolling(14).sum()


@PERIODS
def test_rsi_matches_a_plain_loop(period):
    assert_ends_match(values_of(f"rsi(close, {period})", BARS), looped_rsi(CLOSE, period), 1e-9)


@PERIODS
def test_cci_matches_a_plain_loop(period):
    expected = [
        (window[-1] - window.mean()) / (0.015 * np.abs(window - window.mean()).mean())
        if np.ptp(window)
        else 0
        for window in windows(CLOSE.to_numpy(), period)
    ]
    assert_ends_match(values_of(f"cci(close, {period})", BARS), expected, 1e-6)


@PERIODS
def test_atr_matches_a_plain_loop(period):
    high, low = HIGH.to_numpy() - 0.0002, LOW.to_numpy() + 0.0001
    high = np.maximum(high, low)
    ranges = [
        max(high[t] - low[t], abs(high[t] - CLOSE[t - 1]), abs(low[t] - CLOSE[t - 1]))
        for t in range(1, len(CLOSE))
    ]
    ours = values_of(f"atr({period})", bars_of(CLOSE.to_numpy(), high=high, low=low))
    assert_ends_match(ours, [np.mean(window) for window in windows(ranges, period)], 1e-15)


@pytest.mark.parametrize("periods", [(12, 26, 9), (1, 2, 1), (5, 93, 31)])
def test_macd_matches_a_plain_loop(periods):
    fast, slow, signal = periods
    expected = looped_ema(CLOSE, fast) - looped_ema(CLOSE, slow)
    assert_ends_match(values_of(f"macd(close, {fast}, {slow})", BARS), expected, 1e-13)
    ours = values_of(f"macd_signal(close, {fast}, {slow}, {signal})", BARS)
    assert_ends_match(ours, [each.mean() for each in windows(expected, signal)], 1e-13)


MEAN, DEVIATION = CLOSE.rolling(20).mean(), CLOSE.rolling(20).std(ddof=0)
RISES, FALLS = money_flow(TYPICAL.diff() > 0), money_flow(TYPICAL.diff() < 0)
REFERENCES = {
    "lag(close, 3)": CLOSE.shift(3),
    "sum(volume, 7)": VOLUME.rolling(7).sum(),
    "sma(close, 20)": MEAN,
    "ema(close, 10)": CLOSE.ewm(span=10, adjust=False).mean(),
    "wilder(close, 10)": CLOSE.ewm(alpha=0.1, adjust=False).mean(),
    "std(close, 20)": DEVIATION,
    "mad(close, 9)": CLOSE.rolling(9).apply(lambda x: abs(x - x.mean()).mean(), raw=True),
    "highest(high, 23)": HIGH.rolling(23).max(),
    "lowest(low, 16)": LOW.rolling(16).min(),
    "change(close, 5)": CLOSE.diff(5),
    "roc(close, 5)": 100 * CLOSE.pct_change(5),
    "momentum(close)": 100 + 100 * CLOSE.pct_change(14),
    "zscore(close, 20)": (CLOSE - MEAN) / DEVIATION,
    "clip(close, 1.09, 1.1)": CLOSE.clip(1.09, 1.1),
    "crossed(close, sma(close, 20))": (CLOSE > MEAN).astype(int).diff(),
    "typical": TYPICAL,
    "true_range": np.maximum(HIGH, CLOSE.shift()) - np.minimum(LOW, CLOSE.shift()),
    **dict(zip(("plus_di(9)", "minus_di(9)", "adx(9)"), looped_adx(9), strict=True)),
    "stochastic(14, 3)": stochastic(14, 3),
    "stochastic_signal()": stochastic(5, 3).rolling(3).mean(),
    "wpr(14)": stochastic(14, 1) - 100,
    "upper_band(close)": MEAN + 2 * DEVIATION,
    "lower_band(close, width=1.5)": MEAN - 1.5 * DEVIATION,
    "vwap(24)": (TYPICAL * VOLUME).rolling(24).sum() / VOLUME.rolling(24).sum(),
    "mfi()": 100 * RISES / (RISES + FALLS),
}


@pytest.mark.parametrize("formula", REFERENCES)
def test_functions_match_pandas(formula):
    assert_ends_match(values_of(formula, BARS), REFERENCES[formula], 1e-6)


def test_every_definition_has_a_reference():
    checked = {formula.partition("(")[0] for formula in REFERENCES}
    checked |= {"rsi", "cci", "atr", "macd", "macd_signal"}
    assert {name for name, function in FUNCTIONS.items() if function.definition} <= checked


def test_rsi_is_100_without_losses_and_50_without_movement():
    assert (values_of("rsi(close, 14)", bars_of(np.arange(300) * 0.1)) == 100).all()
    assert (values_of("rsi(close, 14)", bars_of(np.full(300, 0.1))) == 50).all()


def test_cci_is_zero_where_typical_prices_differ_only_by_rounding():
    reach = np.arange(40) * 0.01
    typical = ((1.1 + reach) + (1.1 - reach) + 1.1) / 3
    typical[::3] = np.nextafter(typical[::3], 2)
    assert not values_of("cci(close, 14)", bars_of(typical)).any()


def test_metatrader_4_values(market_data):
    path = market_data / "indicators/mt4_h1_rsi_macd_adx_cci_atr_stoch.csv"
    written = pl.read_csv(path, has_header=False).to_numpy()
    high, low, close = written[:, :3].T
    bars, weighted = bars_of(close, high=high, low=low), "(high + low + 2 * close) / 4"
    formulas = (
        f"rsi({weighted}, 14)",
        f"macd_signal({weighted}, 14, 28, 8)",
        f"adx(14, {weighted})",
        f"cci({weighted}, 14)",
        "atr(14)",
        "ema(stochastic(14, 8), 8)",
    )
    settled = len(written) - 500
    for formula, expected in zip(formulas, written[:, 10:].T, strict=True):
        assert_ends_match(values_of(formula, bars)[-settled:], expected, 1e-8)


def test_metatrader_5_rsi(market_data):
    written = pl.read_csv(market_data / "indicators/mt5_eurusd_m1_rsi14.csv")
    ours = values_of("rsi(close, 14)", bars_of(written["close"].to_numpy()))
    assert_ends_match(ours[50:], written["RSI_14"], 0.00501)


@pytest.mark.parametrize("period", [2, 3, 20, 255, 256])
def test_a_deviation_keeps_the_digits_of_small_moves_in_a_large_price(period):
    close = 1e9 + np.random.default_rng(period).normal(size=9000).cumsum()
    close[5000:5300] = close[5000]
    windows = np.lib.stride_tricks.sliding_window_view(close - 1e9, period)
    ours = values_of(f"std(close, {period})", bars_of(close))
    assert_allclose(ours, windows.std(axis=1), rtol=1e-12, atol=1e-12)
    assert not ours[5000 : 5301 - period].any()
