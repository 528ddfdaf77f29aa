"""Formulas' values, and the two checks that every recipe must pass."""

import random
from contextlib import suppress

import numpy as np

from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.synthetic import random_walk
from barlens.market.table import Table

LEAVES = ("close", "high - low", "close - open", "volume", "rate", "hour", "weekday", "atr(5)")
SHAPES = (
    *(f"{name}(X, N)" for name in ("lag", "sma", "ema", "wilder", "sum", "std", "mad")),
    "highest(X, N) - lowest(Y, N)",
    # The RSI of a series that stands still is a ratio of two faded averages, which never settles.
    "rsi(close + (X), N)",
    *(f"(X) {operator} (Y)" for operator in ("+", "-", "*", "<", ">=")),
    "(X) / (abs(Y) + 0.001)",
    "log(abs(X) + 0.01)",
    "sqrt(abs(X) + 1)",
    "max(1 * (X), Y)",
    "where(close > open, X, Y)",
    "fill(X, 0)",
    "same_time(X, N, 2)",
    "same_weekday(X, 2, N)",
    "on('4h', X)",
    "on('1d', X)",
)


def recipe_of(*formulas, spacing=3600):
    add = {f"f{number}": formula for number, formula in enumerate(formulas)}
    return Recipe(base="none", add=add).settled(spacing, 700)


def values_of(formula, bars, spacing=3600):
    """For the newest bars: as many as have a value."""
    return bar_features(bars, recipe_of(formula, spacing=spacing))[:][:, 0]


def gappy_bars(count, seed):
    """Hourly, without weekends, a few whole days and one bar in twenty. `rate` has empty cells."""
    bars, rng = random_walk(count, seed), np.random.default_rng(seed)
    rate = np.where(rng.random(count) < 0.002, np.nan, rng.normal(size=count))
    is_holiday = np.repeat(rng.random(count) < 0.05, 24)[:count]
    whole = Table(bars.columns | {"rate": rate}, bars.time)
    return whole.take((rng.random(count) > 0.05) & ~is_holiday)


def looks_ahead(features, bars, recipe):
    whole = features(bars, recipe)[:]
    ends = [recipe.bars_needed + extra for extra in (0, 1, 2, 7, 93, 1001)]
    earlier = (features(bars.take(slice(end)), recipe)[:] for end in ends)
    return not all(np.array_equal(rows, whole[: len(rows)], equal_nan=True) for rows in earlier)


def worst_warm_up_error(bars, recipe, rows):
    """In deviations, between rows from just `bars_needed` bars and from all. NaN must meet NaN."""
    whole = np.ma.masked_invalid(bar_features(bars, recipe)[:])
    parts = (bars.take(slice(row, row + recipe.bars_needed)) for row in rows)
    alone = np.ma.masked_invalid(np.vstack([bar_features(part, recipe)[:] for part in parts]))
    if (alone.mask != whole.mask[rows]).any():
        return np.inf
    errors = np.abs(alone - whole[rows]).filled(0)
    return (errors / np.maximum(whole.std(axis=0).filled(0), np.finfo(float).tiny)).max()


def random_formula(rng, depth, shapes):
    if depth == 0:
        return rng.choice(LEAVES)
    parts = {
        "X": random_formula(rng, depth - 1, shapes),
        "Y": random_formula(rng, rng.randrange(depth), shapes),
    }
    return rng.choice(shapes).translate(str.maketrans(parts | {"N": str(rng.randint(2, 9))}))


def random_recipe(seed, shapes=SHAPES):
    rng, formulas = random.Random(seed), []
    while len(formulas) < 4:
        formula = random_formula(rng, rng.randint(1, 4), shapes)
        # One `on` inside another is refused.
        with suppress(InvalidInputError):
            formulas += [formula] if recipe_of(formula).bars_needed < 2000 else []
    return recipe_of(*formulas)
