"""The trade simulation against backtesting.py, then on a million bars and on a search's 8,000."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from barlens.market.labels import BarrierLabel, barrier_distance, label_bars
from barlens.market.synthetic import random_walk
from barlens.market.table import Table
from barlens.market.trades import Costs, simulate
from benchmarks.harness import Bench, Result, timed
from tests.support.backtest import backtest

_ATR_PERIOD = 14
_LIMIT_SECONDS = 0.2
# Horizon, and ATRs to each level. The narrowest levels at the longest horizon are the most work.
_EXITS = [(1, None), (12, 1), (48, 2), (10_000, 0.1), (10_000, 100)]


def run(bench: Bench) -> Iterator[Result]:
    million = random_walk(1_000_000, seed=1)
    yield _against_backtesting(bench.bars("eurusd_h1"), 0.05)
    yield _against_backtesting(million, 0.05)
    for density in (0.05, 1):
        for horizon, multiple in _EXITS:
            yield _with_every_cost(million, density, horizon, multiple)
    for density in (0.05, 1):
        yield _with_every_cost(million.take(slice(8000)), density, 12, 1)
    for horizon in (12, 10_000):
        own = timed(partial(label_bars, million, BarrierLabel(horizon=horizon), _ATR_PERIOD))
        yield Result(f"Barrier labels, 1,000,000 bars, horizon {horizon:,}", own.seconds)


def _signals(count: int, density: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    signals = (rng.choice([-1, 1], count) * (rng.random(count) < density)).astype(np.int8)
    signals[:_ATR_PERIOD] = 0
    return signals


def _job(bars: Table, density: float, horizon: int, multiple: float | None) -> str:
    levels = "no levels" if multiple is None else f"{multiple} ATR"
    return f"Trades, {len(bars):,} bars, {density:.0%} signals, horizon {horizon:,}, {levels}"


def _against_backtesting(bars: Table, density: float) -> Result:
    """Its time includes its statistics, which cannot be turned off."""
    label, close = BarrierLabel(horizon=48, atr_multiple=2), bars.columns["close"]
    signals, distance = _signals(len(bars), density), barrier_distance(bars, label, _ATR_PERIOD)
    own = timed(partial(simulate, bars, signals, label.horizon, distance, Costs()))
    levels = (close - distance, close + distance)
    peer = timed(partial(backtest, bars, signals, label.horizon, levels), repeats=3)
    if own.value.row.tolist() != peer.value["Tag"].tolist():
        raise AssertionError("barlens and backtesting.py made different trades")
    job = _job(bars, density, label.horizon, label.atr_multiple)
    note = f"the same {len(own.value):,} trades"
    return Result(job, own.seconds, "backtesting.py", peer.seconds, 20, note)


def _with_every_cost(bars: Table, density: float, horizon: int, multiple: float | None) -> Result:
    distance = None
    if multiple is not None:
        distance = barrier_distance(bars, BarrierLabel(atr_multiple=multiple), _ATR_PERIOD)
    costs = Costs(1, 1, np.full(len(bars), 1e-5))
    own = timed(partial(simulate, bars, _signals(len(bars), density), horizon, distance, costs))
    verdict = "under" if own.seconds < _LIMIT_SECONDS else "MISSED"
    note = f"{len(own.value):,} trades with every cost; {verdict} {_LIMIT_SECONDS} s"
    return Result(_job(bars, density, horizon, multiple), own.seconds, note=note)
