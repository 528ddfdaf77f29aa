import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from barlens.market.features import indicators
from barlens.market.synthetic import random_walk

BARS = random_walk(400, seed=1).columns
HIGH, LOW, CLOSE = BARS["high"], BARS["low"], BARS["close"]
PERIODS = pytest.mark.parametrize("period", [1, 2, 14, 93])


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
    for value in price[1:]:
        averages.append(averages[-1] + (value - averages[-1]) * 2 / (period + 1))
    return np.array(averages)


@PERIODS
def test_rsi_matches_a_plain_loop(period):
    assert_allclose(indicators.rsi(CLOSE, period), looped_rsi(CLOSE, period), atol=1e-9)


@PERIODS
def test_cci_matches_a_plain_loop(period):
    expected = [
        (window[-1] - window.mean()) / (0.015 * np.abs(window - window.mean()).mean())
        if np.ptp(window)
        else 0
        for window in windows(CLOSE, period)
    ]
    assert_allclose(indicators.cci(CLOSE, period), expected, atol=1e-6)


@PERIODS
def test_atr_matches_a_plain_loop(period):
    high, low = HIGH - 0.0002, LOW + 0.0001
    high = np.maximum(high, low)
    ranges = [
        max(high[t] - low[t], abs(high[t] - CLOSE[t - 1]), abs(low[t] - CLOSE[t - 1]))
        for t in range(1, len(CLOSE))
    ]
    expected = [np.mean(window) for window in windows(ranges, period)]
    assert_allclose(indicators.atr(high, low, CLOSE, period), expected, atol=1e-15)


@pytest.mark.parametrize("periods", [(12, 26, 9), (1, 2, 1), (5, 93, 31)])
def test_macd_matches_a_plain_loop(periods):
    fast, slow, signal = periods
    expected = looped_ema(CLOSE, fast) - looped_ema(CLOSE, slow)
    main, signal_line = indicators.macd(CLOSE, *periods)
    assert_allclose(main, expected, atol=1e-13)
    assert_allclose(signal_line, [each.mean() for each in windows(expected, signal)], atol=1e-13)


def test_rsi_is_100_without_losses_and_50_without_movement():
    assert (indicators.rsi(np.arange(30) * 0.1, 14) == 100).all()
    assert (indicators.rsi(np.full(30, 0.1), 14) == 50).all()


def test_cci_is_zero_where_typical_prices_differ_only_by_rounding():
    reach = np.arange(40) * 0.01
    typical = ((1.1 + reach) + (1.1 - reach) + 1.1) / 3
    typical[::3] = np.nextafter(typical[::3], 2)
    assert not indicators.cci(typical, 14).any()


def test_metatrader_4_values(market_data):
    path = market_data / "indicators/mt4_h1_rsi_macd_adx_cci_atr_stoch.csv"
    written = pl.read_csv(path, has_header=False).to_numpy()
    high, low, close = written[:, :3].T
    weighted = (high + low + 2 * close) / 4
    ours_by_column = {
        10: indicators.rsi(weighted, 14),
        11: indicators.macd(weighted, 14, 28, 8)[1],
        13: indicators.cci(weighted, 14),
        14: indicators.atr(high, low, close, 14),
    }
    settled = len(written) - 500
    for column, ours in ours_by_column.items():
        assert_allclose(ours[-settled:], written[-settled:, column], rtol=0, atol=1e-8)


def test_metatrader_5_rsi(market_data):
    written = pl.read_csv(market_data / "indicators/mt5_eurusd_m1_rsi14.csv")
    settled = len(written) - 250
    ours = indicators.rsi(written["close"].to_numpy(), 14)
    assert_allclose(ours[-settled:], written["RSI_14"][-settled:], rtol=0, atol=0.00501)
