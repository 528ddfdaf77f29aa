"""Made-up markets whose truth is known."""

import numpy as np

from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table

MOVE_LABELS = {
    "return": {"type": "return", "horizon": 4, "atr_multiple": 0},
    "barrier": {"type": "barrier", "horizon": 4, "atr_multiple": 1.5},
}


def drifting_walk(bars, seed):
    """Nothing to forecast, but it climbs or falls steadily, by up to 0.5 bps a bar."""
    return random_walk(bars, seed, np.random.default_rng([seed, 2]).uniform(-5e-5, 5e-5))


def dipping_walk(bars, seed, hour, **columns):
    """Its quotes drop by 20 bps into `hour`, and come back during it. It has an `hour` column."""
    hours = np.arange(bars) % 24
    walk = random_walk(bars, seed, 0.002 * (1.0 * (hours == hour) - (hours == (hour - 1) % 24)))
    return Table(walk.columns | {"hour": 1.0 * hours} | columns, walk.time)


def with_prices(bars, change):
    prices = {name: change(bars.columns[name], bars.columns["close"]) for name in PRICE_COLUMNS}
    return Table(bars.columns | prices, bars.time)


def flat_stretches(prices, close):
    """Half of every 600 bars stand still."""
    rows = np.arange(len(close))
    return np.where(rows % 600 < 300, prices, close[rows - rows % 600 + 299])


def turning_walk(bars, seed, strength=0.5, turns=()):
    """Each bar follows `strength` of the last four's mean move. At each turn it changes side."""
    shocks = np.diff(np.log(random_walk(bars, seed).columns["close"]), prepend=np.log(1.1))
    moves = [0.0] * 4
    for bar, shock in enumerate(shocks.tolist()):
        side = (-1) ** sum(bar >= turn for turn in turns)
        moves.append(shock + side * strength * sum(moves[-4:]) / 4)
    return random_walk(bars, seed, np.array(moves[4:]) - shocks)
