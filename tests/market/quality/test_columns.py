import numpy as np
import pandas as pd
import pytest

from barlens.market.quality import looking_ahead
from barlens.market.table import Table
from tests.support.faulty_bars import walk

BARS = walk(3000, digits=5)
CLOSE = pd.Series(BARS.columns["close"], BARS.time)


def rsi(close):
    up, size = (
        each.ewm(alpha=1 / 14).mean() for each in (close.diff().clip(0), close.diff().abs())
    )
    return 100 * up / size


INDICATORS = {
    "rsi": rsi,
    "close": lambda close: close,
    "return": lambda close: close.pct_change(),
    "is up": lambda close: 1.0 * (close.diff() > 0),
    "ema": lambda close: close.ewm(span=20).mean(),
    "macd": lambda close: close.ewm(span=12).mean() - close.ewm(span=26).mean(),
    "stretch": lambda close: close / close.rolling(20).mean(),
}


def doubts(column, as_bars, horizon=1):
    returns = (CLOSE.shift(-horizon) / CLOSE - 1).to_numpy()
    columns = {"noise": np.random.default_rng(1).normal(size=3000), "mine": np.asarray(column)}
    table = Table(BARS.columns | columns if as_bars else columns, BARS.time)
    faults = looking_ahead(table, list(table.columns), range(3000), returns, horizon)
    return [fault.detail for fault in faults]


@pytest.mark.parametrize("as_bars", [True, False])
@pytest.mark.parametrize("timeframe", ["2h", "4h", "1D"])
@pytest.mark.parametrize("indicator", INDICATORS.values(), ids=INDICATORS)
def test_a_longer_timeframe_must_be_shifted(indicator, timeframe, as_bars):
    values = indicator(CLOSE.resample(timeframe).last())
    (detail,) = doubts(values.reindex(CLOSE.index, method="ffill"), as_bars)
    assert detail.startswith("'mine' foretells")
    assert doubts(values.shift().reindex(CLOSE.index, method="ffill"), as_bars) == []


@pytest.mark.parametrize("as_bars", [True, False])
@pytest.mark.parametrize("horizon", [1, 12])
@pytest.mark.parametrize("indicator", INDICATORS.values(), ids=INDICATORS)
def test_an_honest_indicator_passes(indicator, horizon, as_bars):
    assert doubts(indicator(CLOSE), as_bars, horizon) == []


@pytest.mark.parametrize("indicator", INDICATORS.values(), ids=INDICATORS)
def test_the_next_rows_value_is_found_though_no_cell_is_empty(indicator):
    assert len(doubts(indicator(CLOSE).shift(-1).ffill(), as_bars=True)) == 1


def test_a_longer_timeframe_is_found_in_sessions_with_gaps_between_them():
    bars = walk(3000, market="stock", digits=5)
    nights = np.random.default_rng(0).normal(0, 0.012, 500).cumsum().repeat(6)
    close = pd.Series(bars.columns["close"] * np.exp(nights), bars.time)
    values = rsi(close.resample("4h").last().dropna())
    columns = {"early": values, "shifted": values.shift()}
    table = Table(
        {k: v.reindex(close.index, method="ffill").to_numpy() for k, v in columns.items()}
    )
    returns = close.pct_change().shift(-1).to_numpy()
    (fault,) = looking_ahead(table, list(columns), range(3000), returns, 1)
    assert fault.detail.startswith("'early' foretells")


def test_a_strong_real_edge_passes():
    returns = CLOSE.pct_change().shift(-1).fillna(0)
    noise = np.random.default_rng(0).normal(0, 3 * returns.std(), 3000)
    assert doubts(returns + noise, as_bars=False) == []


@pytest.mark.parametrize("empty", [1, 11, 200])
def test_a_column_that_is_empty_in_just_the_newest_rows_is_named(empty):
    column = np.random.default_rng(0).normal(size=3000)
    column[:20] = column[-empty:] = np.nan
    (detail,) = doubts(column, as_bars=False)
    assert "newest rows lack 'mine'" in detail
    column[1000 : 1000 + empty] = np.nan
    assert doubts(column, as_bars=False) == []
