"""Formulas against TA-Lib and pandas, and through the routes that compute them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import talib

from barlens.arrays import Float64
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.table import Table
from benchmarks.harness import Bench, Result, timed
from benchmarks.served import newest_windows, served, upload_market
from tests.support.bars import as_csv
from tests.support.service import ok

_FORMULAS = {
    "stretch": "(close - sma(close, 50)) / atr(14)",
    "trend": "ema(close, 20) - ema(close, 50)",
    "rsi": "rsi(close, 14)",
    "band": "upper_band(close, 200)",
    "breakout": "close - highest(high, 100)",
    "macd": "macd_signal(close)",
}
_SYMBOLS = 50


def run(bench: Bench) -> Iterator[Result]:
    bars, recipe = bench.bars("eurusd_m1"), Recipe(base="none", add=_FORMULAS)
    ours = timed(lambda: bar_features(bars, recipe)[:])
    for name, compute in (("TA-Lib", _with_talib), ("pandas", _with_pandas)):
        peer = timed(partial(compute, bars))
        np.testing.assert_allclose(ours.value[-1000:], peer.value[-1000:], atol=1e-6)
        yield Result(f"6 formulas on {len(bars):,} bars", ours.seconds, name, peer.seconds, 2)
    yield from _through_routes(bench)


@np.errstate(divide="ignore", invalid="ignore")
def _with_talib(bars: Table) -> Float64:
    _, high, low, close = bars.prices
    columns = (
        (close - talib.SMA(close, 50)) / talib.SMA(talib.TRANGE(high, low, close), 14),
        talib.EMA(close, 20) - talib.EMA(close, 50),
        talib.RSI(close, 14),
        talib.BBANDS(close, 200)[0],
        close - talib.MAX(high, 100),
        talib.SMA(talib.EMA(close, 12) - talib.EMA(close, 26), 9),
    )
    return np.column_stack(columns)


def _with_pandas(bars: Table) -> Float64:
    _, high, low, close = map(pd.Series, bars.prices)
    true_range = np.maximum(high, close.shift()) - np.minimum(low, close.shift())
    change = close.diff()
    gain, move = (each.ewm(alpha=1 / 14).mean() for each in (change.clip(0), change.abs()))
    columns = (
        (close - close.rolling(50).mean()) / true_range.rolling(14).mean(),
        close.ewm(span=20).mean() - close.ewm(span=50).mean(),
        100 * gain / move,
        close.rolling(200).mean() + 2 * close.rolling(200).std(ddof=0),
        close - high.rolling(100).max(),
        (close.ewm(span=12).mean() - close.ewm(span=26).mean()).rolling(9).mean(),
    )
    return np.column_stack(columns)


def _through_routes(bench: Bench) -> Iterator[Result]:
    hourly, symbols = bench.bars(), [f"symbol-{number}" for number in range(_SYMBOLS)]
    with served() as service:
        upload_market(service, bench, "eurusd_h1")
        upload_market(service, bench, "eurusd_m1")
        for number, name in enumerate(symbols, start=1):
            part = hourly.take(slice(1000 * number, 1000 * number + 2000))
            ok(service.http.put(f"/datasets/{name}", content=as_csv(part)))
        idea = {"label": {"type": "barrier"}, "recipe": {"add": _FORMULAS}}
        service.train("idea", "perceptron", **newest_windows(bench, rows=20_000), **idea)
        features = {"recipe": {"base": "none", "add": _FORMULAS}, "dataset": "eurusd_m1"}
        ask, newest = {"model": "idea", "dataset": "eurusd_h1"}, {"latest": True}
        each = {"model": "idea", "datasets": symbols}
        for job, path, body in [
            ("/features, the newest bar", "/features", features | newest),
            ("/features, 745,000 bars, CSV", "/features?format=csv", features),
            ("/probability, the newest bar", "/probability", ask | newest),
            (f"the same for {_SYMBOLS} symbols", "/probability", each | newest),
            ("/probability, 100 bars", "/probability", ask | newest_windows(bench, rows=100)),
            ("/probability, 136,000 bars", "/probability", ask),
        ]:
            timing = timed(partial(service.http.post, path, json=body))
            timing.value.raise_for_status()
            yield Result(job, timing.seconds)
