import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.files import ReadOptions, read_table
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from tests.support.features import looks_ahead, values_of, worst_warm_up_error

BARS = random_walk(3000, seed=2)
RECIPES = pytest.mark.parametrize(
    "recipe",
    [
        Recipe(),
        Recipe(relative=False),
        Recipe(window=1, rsi=1, cci=1, atr=1, macd=(1, 2, 1)),
        Recipe(window=3, rsi=50),
        Recipe(window=7, macd=(40, 120, 60)),
        Recipe(window=2, cci=333, atr=400),
        Recipe(window=2, macd=(2, 5, 300)),
    ],
)


def with_prices(change):
    return Table({name: change(BARS.columns[name]) for name in PRICE_COLUMNS}, BARS.time)


def test_defaults():
    recipe = Recipe()
    assert recipe.bars_needed == 220
    assert bar_features(BARS, recipe).shape == (3000 - 219, 162)
    assert recipe.names[6:9] == ["macd_0", "macd_signal_0", "lower_1"]
    assert recipe.names[-2:] == ["lower_low", "higher_high"]


@pytest.mark.parametrize("relative", [False, True])
def test_each_name_holds_its_value(relative):
    recipe = Recipe(relative=relative)
    open_, high, low, close = (BARS.columns[name] for name in PRICE_COLUMNS)
    main, signal, atr = (values_of(x, BARS) for x in ("macd(close)", "macd_signal(close)", "atr()"))
    priced = {"lower": open_ - low, "upper": high - open_, "body": close - open_, "atr": atr}
    priced |= {"macd": main, "macd_signal": signal}
    series = {name: values / (atr[-1] if relative else 1) for name, values in priced.items()}
    series["rsi"] = values_of("rsi(close, 14)", BARS)
    series["cci"] = values_of("cci((high + low + close) / 3, 14)", BARS)
    expected = {f"{name}_{lag}": series[name][-1 - lag] for name in series for lag in range(20)}
    if relative:
        expected["atr_0"] = atr[-1] / close[-1]
        expected |= {"lower_low": int(low[-1] < low[-2]), "higher_high": int(high[-1] > high[-2])}
    newest = bar_features(BARS, recipe)[-1:][0]
    assert dict(zip(recipe.names, newest, strict=True)) == pytest.approx(expected, rel=1e-12)


@RECIPES
def test_later_bars_change_no_earlier_row(recipe):
    assert not looks_ahead(bar_features, BARS, recipe)


def test_the_leak_check_catches_a_feature_that_sees_the_next_close():
    def leaky(bars, recipe):
        close = bars.columns["close"]
        smoothed = (close + np.append(close[1:], close[-1])) / 2
        return bar_features(Table({**bars.columns, "close": smoothed}, bars.time), recipe)

    assert looks_ahead(leaky, BARS, Recipe())


@RECIPES
def test_the_needed_bars_give_the_whole_historys_row(recipe):
    assert worst_warm_up_error(BARS, recipe, np.arange(500, 2000, 37)) < 1e-4


@pytest.mark.parametrize("name", ["eurusd_h1", "btcusdt_h1", "xauusd_h1"])
def test_the_needed_bars_suffice_in_real_markets(market_data, name):
    body = (market_data / f"bars/{name}.csv.gz").read_bytes()
    bars = read_table(body, ReadOptions(), 1 << 30).table.take(slice(-30_000, None))
    assert worst_warm_up_error(bars, Recipe(), np.arange(0, 29_000, 97)) < 1e-4


@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_the_price_unit_does_not_matter(scale):
    scaled = bar_features(with_prices(lambda price: price * scale), Recipe())[:]
    assert_allclose(scaled, bar_features(BARS, Recipe())[:], rtol=1e-7, atol=1e-7)


def test_flat_bars_give_zeros_and_an_rsi_of_50():
    recipe = Recipe()
    rows = bar_features(with_prices(lambda price: np.full_like(price, 0.1)), recipe)[:]
    assert (rows == [50 * name.startswith("rsi") for name in recipe.names]).all()


@pytest.mark.parametrize(
    "change",
    [
        np.zeros_like,
        lambda price: price - BARS.columns["close"][1000],
        lambda price: np.where(np.arange(len(price)) > 500, 0, price),
        lambda price: price * 1e-310,
    ],
)
def test_zero_and_negative_prices_give_finite_rows(change):
    assert np.isfinite(bar_features(with_prices(change), Recipe())[:]).all()


@RECIPES
def test_rows_are_the_same_however_they_are_asked_for(recipe):
    rows = bar_features(BARS, recipe)
    whole = rows[:]
    picks = np.random.default_rng(0).integers(0, len(whole), 1500)
    for index in (picks, picks[:0], slice(5, 1200, 3), slice(-1, None), slice(4, 4)):
        assert_array_equal(rows[index], whole[index])


@RECIPES
def test_a_block_may_be_changed_in_place(recipe):
    rows = bar_features(BARS, recipe)
    before = rows[:3].copy()
    rows[:1][:] = 7
    assert_array_equal(rows[:3], before)


def test_too_few_bars_are_told_the_number_needed():
    with pytest.raises(InvalidInputError, match=r"220 closed bars .* 219") as refusal:
        bar_features(BARS.take(slice(219)), Recipe())
    assert refusal.value.code == "too_few_bars"


@pytest.mark.parametrize("fields", [{"macd": (26, 12, 9)}, {"window": 0}, {"rsi": 10**6}])
def test_impossible_recipes_are_refused(fields):
    with pytest.raises(ValidationError):
        Recipe(**fields)
