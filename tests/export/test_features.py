"""Each primitive's ONNX form against its NumPy one."""

import numpy as np
import pytest

from barlens.errors import InvalidInputError
from barlens.export.onnx_file import bar_columns, serialise
from barlens.market.features.indicators import FUNCTIONS
from barlens.market.features.primitives import PRIMITIVES
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features, onnx_features
from barlens.market.table import Table
from barlens.tensors import Recording, Tensor
from tests.support.features import SHAPES, gappy_bars, random_recipe, recipe_of
from tests.support.markets import flat_stretches, with_prices
from tests.support.runtimes import windows

BARS = gappy_bars(3000, seed=3)
EXPORTABLE = [shape for shape in SHAPES if not shape.startswith("on(")]
ARGUMENTS = {"x": "rate", "a": "rate", "b": "lag(rate)", "condition": "lag(rate, 2) > 0"}
ARGUMENTS |= {"n": "23", "days": "5", "weeks": "2", "other": "open", "least": "-1", "most": "1"}
EVERY_FUNCTION = [
    f"{name}({', '.join(ARGUMENTS[each] for each, given in known.arguments.items() if not given)})"
    for name, known in FUNCTIONS.items()
    if name not in ("on", "column")
] + ["rate ** 2", "2 ** rate", "rate ** 0", "1 / (close - open)", "log(abs(close - open))"]


def features_file(recipe):
    columns, bars = bar_columns(recipe), Tensor(Recording(), "bars", recipe.bars_needed)
    outputs = {"row": (onnx_features(bars, columns, recipe), (1, len(recipe.names)))}
    return serialise(bars, (len(bars), len(columns)), outputs, {})


def assert_same_features(runtime, recipe, bars, count=40):
    needed = recipe.bars_needed
    newest = np.linspace(needed - 1, len(bars) - 1, count).astype(int)
    parts = (bars.take(slice(row + 1 - needed, row + 1)) for row in newest)
    expected = np.vstack([bar_features(part, recipe)[:] for part in parts])
    inputs = windows(bars, bar_columns(recipe), needed, newest)
    found = runtime(features_file(recipe), inputs)["row"]
    for name, ours, theirs in zip(recipe.names, found.T, expected.T, strict=True):
        size = np.abs(np.nan_to_num(theirs)).max()
        message = recipe.add.get(name, name)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8 * size + 1e-13, err_msg=message)
    return expected


@pytest.mark.parametrize("wrapper", ["{}", "sum({}, 13)", "ema({}, 3)"])
def test_every_function_has_the_same_values_and_the_same_undefined_ones(runtime, wrapper):
    recipe = recipe_of(*map(wrapper.format, EVERY_FUNCTION))
    used = {node.operation for node in recipe.program.nodes}
    assert PRIMITIVES.keys() - used == {"resample", "last_closed"}
    empty = np.where(np.arange(len(BARS)) % 211 == 0, np.nan, BARS.columns["rate"])
    bars = Table(BARS.columns | {"rate": empty}, BARS.time)
    assert 0.02 < np.isnan(assert_same_features(runtime, recipe, bars, 60)).mean() < 0.5


@pytest.mark.parametrize("seed", range(30))
def test_random_formulas(runtime, seed):
    assert_same_features(runtime, random_recipe(seed, EXPORTABLE), BARS, 15)


@pytest.mark.parametrize(
    "change", [lambda prices, _: prices * 1e-8, flat_stretches], ids=["tiny", "flat"]
)
@pytest.mark.parametrize("base", ["window", "market"])
def test_both_bases_on_tiny_prices_and_flat_bars(runtime, base, change):
    bars = with_prices(BARS.take(slice(2400)), change)
    expected = assert_same_features(runtime, Recipe(base=base).settled(3600, 700), bars)
    assert np.isfinite(expected).all()


@pytest.mark.parametrize(
    "formula",
    [
        "2 + 3",
        "close",
        "ema(close, 1) + wilder(open, 1) + sum(low, 1) + std(high, 1) + highest(low, 1)",
        "where(1, 2, close) + fill(3, close) + sum(where(0, close, 1), 3)",
        "same_time(close, 1, 24)",
    ],
)
def test_the_smallest_formulas(runtime, formula):
    assert_same_features(runtime, recipe_of(formula), BARS)


def test_a_tie_with_a_short_average_falls_as_in_the_service(runtime):
    coarse = with_prices(BARS, lambda prices, _: prices.round(3))
    recipe = recipe_of(*(f"close > sma(close, {period})" for period in range(2, 12)))
    assert_same_features(runtime, recipe, coarse, 500)


def test_a_file_grows_with_its_bars_and_not_their_square():
    assert len(features_file(recipe_of("ema(ema(close, 5000), 5000)"))) < 100_000


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("1 + on('4h', rsi(close))", "`on` has no ONNX form"),
        ("sma(std(close, 5000), 5000)", "5,000"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(formula, words):
    with pytest.raises(InvalidInputError, match=f"The formula 'f1' cannot be exported.*{words}"):
        features_file(recipe_of("close", formula))
