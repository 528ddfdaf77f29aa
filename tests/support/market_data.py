"""Real market files, which the project may not ship. Benchmarks read them too."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from barlens.arrays import blocks
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.table import PRICE_COLUMNS, Table


@pytest.fixture(scope="session")
def market_data():
    """The folder that holds bars/, formats/ and indicators/."""
    folder = os.environ.get("MARKET_DATA")
    if not folder:
        pytest.skip("set MARKET_DATA to run on real files")
    return Path(folder)


def bars_file(folder, market):
    return folder / "bars" / f"{market}.csv.gz"


def real_bars(folder, market):
    frame = pl.read_csv(bars_file(folder, market), try_parse_dates=True)
    prices = {name: frame[name].cast(pl.Float64).to_numpy() for name in PRICE_COLUMNS}
    return Table(prices, frame["time"].to_numpy().astype("datetime64[us]"))


def standardised_windows(bars, rows, window=20):
    """The newest `rows` windows of the articles' features, (rows, 8 × window), or fewer."""
    features = bar_features(bars, Recipe(window=window, relative=False))
    available, width = features.shape
    first = max(0, available - rows)
    matrix = np.empty((available - first, width), np.float32)
    for block in blocks(*matrix.shape):
        matrix[block] = features[first + block.start : first + block.stop]
    matrix -= matrix.mean(axis=0, dtype=np.float64)
    squares = np.einsum("ij,ij->j", matrix, matrix, dtype=np.float64)
    matrix /= np.sqrt(squares / len(matrix))
    return matrix
