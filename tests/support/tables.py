"""Small made-up tables, and a look at what a store holds."""

import numpy as np
import sqlalchemy as sa

from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.tables import chunks

OHLCV = ("open", "high", "low", "close", "volume")
ORIGIN = np.datetime64("2020-01-06T00:00", "us")


def at_minutes(minutes):
    return ORIGIN + np.asarray(minutes) * np.timedelta64(1, "m")


def random_rows(rows, columns, minutes=None, seed=0):
    rng = np.random.default_rng(seed)
    time = None if minutes is None else at_minutes(minutes)
    return Reading(Table({name: 1 + rng.random(rows) for name in columns}, time), [])


def bars_at(minutes, columns=OHLCV, seed=0):
    """Another seed moves a price by less than a bar's range, as a correction would."""
    reading = random_rows(len(minutes), columns, minutes, seed)
    for name, level in {"open": 1.5, "high": 1.502, "low": 1.498, "close": 1.5}.items():
        if name in columns:
            reading.table.columns[name] = level + reading.table.columns[name] / 500
    return reading


def hourly(first, stop, columns=OHLCV, seed=0):
    return bars_at(60 * np.arange(first, stop), columns, seed)


def stored_chunks(store):
    with store.engine.connect() as connection:
        return set(connection.scalars(sa.select(chunks.c.sha256)))
