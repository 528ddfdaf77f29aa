"""Made-up bars, for the demo and for tests."""

from itertools import accumulate

import numpy as np

from barlens.arrays import Float64
from barlens.market.table import Table

_STEPS_PER_BAR = 24
_FIRST_MONDAY = np.datetime64("2020-01-06", "us")
_WEEKDAY_HOURS, _WEEK_HOURS = 120, 168
_MOST_WEEKS = 310


def random_walk(bars: int, seed: int, drift: Float64 | float = 0) -> Table:
    """Hourly weekday bars near 1.1, with busy and quiet hours, and random moves of about 0.001.

    Each bar also moves by its `drift`. A longer walk starts with a shorter one of the same seed.
    It starts in 2020, or earlier if it would otherwise run past 2025.
    """
    step_rng, volume_rng = np.random.default_rng(seed).spawn(2)
    weeks, hours = np.divmod(np.arange(bars), _WEEKDAY_HOURS)
    activity = 1 - 0.4 * np.cos(2 * np.pi * (hours - 2) / 24)
    steps = step_rng.standard_normal((bars, _STEPS_PER_BAR))
    steps *= (0.001 / np.sqrt(_STEPS_PER_BAR) * activity)[:, None]
    steps += np.reshape(drift, (-1, 1)) / _STEPS_PER_BAR
    path = (1.1 * np.cumprod(1 + steps)).reshape(steps.shape).round(5)
    close = path[:, -1].copy()
    open_ = np.concatenate([[1.1], close])[:-1]
    columns = {
        "open": open_,
        "high": np.maximum(open_, path.max(axis=1)),
        "low": np.minimum(open_, path.min(axis=1)),
        "close": close,
        "volume": np.rint(1000 * activity * volume_rng.lognormal(0, 0.3, bars)),
    }
    weeks -= max(0, bars // _WEEKDAY_HOURS - _MOST_WEEKS)
    return Table(columns, _FIRST_MONDAY + (weeks * _WEEK_HOURS + hours).astype("timedelta64[h]"))


def trending_walk(bars: int, seed: int, size: float = 0.0005, memory: float = 0.9) -> Table:
    """Its drift changes slowly, so that recent moves foretell the next."""
    shocks = np.random.default_rng([seed, 1]).normal(size=bars)
    drifts = accumulate(size * np.sqrt(1 - memory**2) * shocks, lambda old, new: memory * old + new)
    return random_walk(bars, seed, np.fromiter(drifts, np.float64))
