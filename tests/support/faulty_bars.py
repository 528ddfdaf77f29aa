"""Sound bars of several markets, and the ways in which files and feeds spoil them."""

import numpy as np

from barlens.market.table import PRICE_COLUMNS, Table

MONDAY = np.datetime64("2021-02-01", "us")
MINUTE = np.timedelta64(1, "m")


def calendar(count, minutes, market="crypto"):
    """The open times of a market that never closes, one that has weekends, or a stock's."""
    time = MONDAY + np.arange(6 * count + 10_080 // minutes) * minutes * MINUTE
    days = time.astype("datetime64[D]")
    if market != "crypto":
        is_open = np.is_busday(days)
        if market == "stock" and minutes < 1440:
            is_open &= (time - days >= 600 * MINUTE) & (time - days < 960 * MINUTE)
        time = time[is_open]
    return time[:count]


def walk(count=900, minutes=60, market="crypto", seed=0, move=0.005, digits=3, gaps=0.0):
    """Near 100. `move` is a bar's standard deviation, and `gaps` that between two bars."""
    rng = np.random.default_rng(seed)
    steps = rng.standard_normal((count, 13)) * [gaps, *[move / np.sqrt(12)] * 12]
    path = (100 * np.exp(steps.cumsum())).reshape(steps.shape).round(digits)
    prices = (path[:, 0], path.max(axis=1), path.min(axis=1), path[:, -1])
    columns = dict(zip(PRICE_COLUMNS, prices, strict=True))
    volume = rng.integers(100, 1000, count).astype(float)
    return Table(columns | {"volume": volume}, calendar(count, minutes, market))


def changed(bars, rows, digits=None, **prices):
    """With these columns' values in `rows`."""
    columns = {name: values.copy() for name, values in bars.columns.items()}
    for name, values in prices.items():
        values = np.broadcast_to(values, len(bars))[rows]
        columns[name][rows] = values if digits is None else values.round(digits)
    return Table(columns, bars.time)


def scaled(bars, rows, factor, names=PRICE_COLUMNS, digits=None):
    return changed(bars, rows, digits, **{name: bars.columns[name] * factor for name in names})


def without(bars, rows):
    return bars.take(np.delete(np.arange(len(bars)), rows))


def heikin_ashi(bars, rows, digits):
    close, open_ = np.mean(bars.prices, axis=0), bars.columns["open"].copy()
    for row in range(1, len(bars)):
        open_[row] = (open_[row - 1] + close[row - 1]) / 2
    high = np.max([bars.columns["high"], open_, close], axis=0)
    low = np.min([bars.columns["low"], open_, close], axis=0)
    return changed(bars, rows, digits, open=open_, high=high, low=low, close=close)


def renko(bars, rows, digits):
    """Bricks of 0.4%, with wicks."""
    side = np.sign(bars.columns["close"] - bars.columns["open"] + 1e-9)
    is_turn = np.append(False, side[1:] != side[:-1])
    close = 100 * 1.004 ** np.cumsum(side * (1 + is_turn))
    open_ = close / 1.004**side
    wick = bars.columns["high"] - np.maximum(bars.columns["open"], bars.columns["close"])
    high, low = np.maximum(open_, close) + wick, np.minimum(open_, close)
    return changed(bars, rows, digits, open=open_, high=high, low=low, close=close)


def close_is_open(bars, rows, digits):
    return changed(bars, rows, digits, close=bars.columns["open"])


def adjusted_close(bars, rows, digits):
    return scaled(bars, rows, 0.99, ["close"], digits)


def filled(bars, minutes, how="flat"):
    """With a bar in every pause: flat at the last close, or a copy of the last bar."""
    time = np.arange(bars.time[0], bars.time[-1] + MINUTE, minutes * MINUTE)
    last = bars.time.searchsorted(time, "right") - 1
    whole, is_filler = Table(bars.take(last).columns, time), bars.time[last] != time
    if how == "copy":
        return whole
    flat = dict.fromkeys(PRICE_COLUMNS, whole.columns["close"])
    return changed(whole, is_filler, **flat, volume=0)


def prices_only(bars):
    return Table({name: bars.columns[name] for name in PRICE_COLUMNS}, bars.time)
