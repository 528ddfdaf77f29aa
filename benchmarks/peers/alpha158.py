"""A quant's notebook: LightGBM on the 158 features of Qlib's Alpha158, written from their meanings.

Bars have no VWAP, so the typical price stands in for it.
"""

from collections.abc import Iterator

import lightgbm
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from barlens.arrays import Flags, Float32, Float64
from barlens.market.table import PRICE_COLUMNS, Table

WINDOWS = (5, 10, 20, 30, 60)

_TINY = 1e-12
_VALIDATION_SHARE = 0.15
_SHARED = {
    "objective": "binary",
    "learning_rate": 0.05,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "max_bin": 63,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_CANDIDATES = (
    {"num_leaves": 7, "min_data_in_leaf": 200, "lambda_l2": 10},
    {"num_leaves": 31, "min_data_in_leaf": 100, "lambda_l2": 100},
    {"num_leaves": 127, "min_data_in_leaf": 20, "lambda_l1": 10, "lambda_l2": 500},
)


def alpha158(bars: Table) -> Float32:
    """(bars, 158), with NaN where a window is not yet full."""
    open_, high, low, close = (bars.columns[name] for name in PRICE_COLUMNS)
    top, bottom, span = np.maximum(open_, close), np.minimum(open_, close), high - low
    parts = (close - open_, high - top, bottom - low, 2 * close - high - low)
    columns = [span / open_, *(part / unit for part in parts for unit in (open_, span + _TINY))]
    columns += [price / close for price in (open_, high, low, (high + low + close) / 3)]
    with np.errstate(all="ignore"):
        for window in WINDOWS:
            columns += [*_of_prices(bars, window), *_of_changes(bars, window)]
    return np.array(columns, np.float32).T


def lightgbm_forecast(seen: Float32, labels: Flags, unseen: Float32, gap: int) -> Float64:
    """(unseen, 2). The newest seen rows choose the settings and the rounds; then all are used."""
    cut = int(len(seen) * (1 - _VALIDATION_SHARE))
    sides = []
    for label in labels.T:
        learning = lightgbm.Dataset(seen[: cut - gap], label[: cut - gap], params=_SHARED)
        checking = [learning.create_valid(seen[cut:], label[cut:])]
        trials = []
        for candidate in _CANDIDATES:
            stop = [lightgbm.early_stopping(30, verbose=False)]
            trial = lightgbm.train(_SHARED | candidate, learning, 1000, checking, callbacks=stop)
            loss = trial.best_score["valid_0"]["binary_logloss"]
            trials.append((loss, trial.best_iteration, candidate))
        _, rounds, best = min(trials, key=lambda trial: trial[0])
        forest = lightgbm.train(_SHARED | best, lightgbm.Dataset(seen, label), rounds)
        sides.append(forest.predict(unseen))
    return np.column_stack(sides)


def _of_prices(bars: Table, window: int) -> Iterator[Float64]:
    close = bars.columns["close"]
    closes, highs, lows = (_last(bars.columns[name], window) for name in ("close", "high", "low"))
    steps = np.arange(window) - (window - 1) / 2
    mean, slope = closes.mean(axis=1), closes @ steps / (steps @ steps)
    highest, lowest = highs.max(axis=1), lows.min(axis=1)
    in_price_units = (
        _earlier(close, window),
        mean,
        closes.std(axis=1, ddof=1),
        slope,
        close - mean - slope * steps[-1],
        highest,
        lowest,
        *np.quantile(closes, (0.8, 0.2), axis=1),
    )
    yield from (values / close for values in in_price_units)
    yield _correlation(closes, steps[None]) ** 2
    yield (np.sign(close[:, None] - closes).sum(axis=1) + window + 1) / (2 * window)
    yield (close - lowest) / (highest - lowest + _TINY)
    peak, trough = (highs.argmax(axis=1) + 1) / window, (lows.argmin(axis=1) + 1) / window
    yield from (peak, trough, peak - trough)


def _of_changes(bars: Table, window: int) -> Iterator[Float64]:
    close, volume = bars.columns["close"], bars.columns["volume"]
    growth, volumes = close / _earlier(close, 1), _last(volume, window)
    yield _correlation(_last(close, window), np.log1p(volumes))
    yield _correlation(_last(growth, window), _last(np.log1p(volume / _earlier(volume, 1)), window))
    rises, falls = (_last(moved, window).mean(axis=1) for moved in (growth > 1, growth < 1))
    yield from (rises, falls, rises - falls)
    for values in (close, volume):
        changes = _last(values - _earlier(values, 1), window)
        total = np.abs(changes).sum(axis=1) + _TINY
        up, down = (np.maximum(sign * changes, 0).sum(axis=1) / total for sign in (1, -1))
        yield from (up, down, up - down)
    yield volumes.mean(axis=1) / (volume + _TINY)
    yield volumes.std(axis=1, ddof=1) / (volume + _TINY)
    weighted = _last(np.abs(growth - 1) * volume, window)
    yield weighted.std(axis=1, ddof=1) / (weighted.mean(axis=1) + _TINY)


def _last(values: Float64 | Flags, window: int) -> Float64:
    """(bars, window), oldest first."""
    return sliding_window_view(np.concatenate([np.full(window - 1, np.nan), values]), window)


def _earlier(values: Float64, bars: int) -> Float64:
    return _last(values, bars + 1)[:, 0]


def _correlation(first: Float64, second: Float64) -> Float64:
    first, second = (each - each.mean(axis=1, keepdims=True) for each in (first, second))
    spreads = np.square(first).sum(axis=1) * np.square(second).sum(axis=1)
    return (first * second).sum(axis=1) / np.sqrt(spreads)
