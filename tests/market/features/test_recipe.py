import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from barlens.errors import InvalidInputError
from barlens.market.features import bases
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.spacing import DAY, HOUR, MONTH, WEEK
from barlens.market.table import PRICE_COLUMNS, Table
from tests.support.features import gappy_bars, looks_ahead, worst_warm_up_error

BARS = gappy_bars(3000, seed=4)
MARKET = Recipe(base="market").settled(HOUR, 700)
ROWS = bar_features(BARS, MARKET)[:]


def with_prices(change):
    return Table({name: change(BARS.columns[name]) for name in PRICE_COLUMNS}, BARS.time)


def test_the_market_base_sees_no_later_bar_and_no_more_than_it_needs():
    assert not looks_ahead(bar_features, BARS, MARKET)
    assert worst_warm_up_error(BARS, MARKET, np.arange(0, 1900, 31)) == 0


@pytest.mark.parametrize("hours", [-5, 2, 13])
def test_the_market_base_reads_no_clock_and_no_volume(hours):
    prices = {name: BARS.columns[name] for name in PRICE_COLUMNS}
    shifted = Table(prices, BARS.time + np.timedelta64(hours, "h"))
    assert_array_equal(bar_features(shifted, MARKET)[:], ROWS)


@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_the_market_base_is_free_of_units(scale):
    assert_allclose(bar_features(with_prices(lambda x: x * scale), MARKET)[:], ROWS, atol=1e-7)


@pytest.mark.parametrize(
    "change",
    [
        np.zeros_like,
        np.ones_like,
        np.negative,
        lambda price: price - BARS.columns["close"][1000],
        lambda price: np.where(np.arange(len(price)) > 1500, 1, price),
        lambda price: price * 1e-310,
    ],
)
def test_the_market_base_is_defined_on_flat_negative_and_broken_bars(change):
    assert bar_features(with_prices(change), MARKET).defined().all()


def test_the_usual_range_tells_busy_hours_from_quiet_ones():
    hours = BARS.time[-len(ROWS) :].astype("datetime64[h]").astype(int) % 24
    usual = ROWS[:, MARKET.names.index("day_range_1")]
    assert usual[hours == 12].mean() > usual[hours == 0].mean() + 0.5


@pytest.mark.parametrize(
    ("spacing", "periods"),
    [
        (None, set()),
        (60, set()),
        (300, {"day"}),
        (900, {"day", "week"}),
        (4 * HOUR, {"day", "week"}),
        (DAY, {"week"}),
        (WEEK, set()),
        (MONTH, set()),
    ],
)
def test_the_market_base_does_without_what_the_timeframe_does_not_allow(spacing, periods):
    recipe = Recipe(base="market").settled(spacing, 10**6)
    assert recipe.bars_needed <= 700
    assert {name.split("_")[0] for name in recipe.names} & {"day", "week"} == periods


@pytest.mark.parametrize("most_bars", [0, 30, 200, 600])
def test_a_short_history_gets_some_of_the_same_features(most_bars):
    recipe = Recipe(base="market", exclude=["range_480"]).settled(HOUR, most_bars)
    assert recipe.bars_needed <= max(most_bars, 17)
    columns = [MARKET.names.index(name) for name in recipe.names]
    assert_array_equal(bar_features(BARS, recipe)[-len(ROWS) :], ROWS[:, columns])


def test_a_stored_recipe_outlives_a_change_to_the_base(monkeypatch):
    stored = MARKET.model_dump_json()
    monkeypatch.setattr(bases, "market_formulas", lambda *_: {"other": "close"})
    recipe = Recipe.model_validate_json(stored).settled(HOUR, 100)
    assert_array_equal(bar_features(BARS, recipe)[:], ROWS)


@pytest.mark.parametrize(
    ("fields", "base"),
    [
        ({}, "market"),
        ({"add": {"x": "hour"}, "exclude": ["body_0"]}, "market"),
        ({"base": "market", "atr": 20}, "market"),
        ({"window": 20}, "window"),
        ({"atr": 14}, "window"),
        ({"base": "window"}, "window"),
    ],
)
def test_a_window_setting_chooses_the_base_even_after_a_round_trip(fields, base):
    recipe = Recipe.model_validate_json(Recipe(**fields).model_dump_json())
    assert recipe == Recipe(**fields)
    assert recipe.settled(HOUR, 700, default_base="market").base == base


@pytest.mark.parametrize("base", ["window", "market"])
def test_formulas_follow_the_base_and_either_can_be_excluded(base):
    plain = Recipe(base=base).settled(HOUR, 700)
    add = {"b": "volume", "long": "sma(rate, 2000)", "a": "hour"}
    recipe = Recipe(base=base, add=add, exclude=["lower_0"]).settled(HOUR, 700, exclude=["long"])
    assert recipe.names == [*plain.names[1:], "b", "a"]
    assert (recipe.bars_needed, recipe.extra_columns) == (plain.bars_needed, ["volume"])
    rows = bar_features(BARS, recipe)[:]
    assert_array_equal(rows[:, :-2], bar_features(BARS, plain)[:][:, 1:])
    assert_array_equal(rows[:, -2], BARS.columns["volume"][-len(rows) :])


def test_formulas_keep_their_order():
    first, second = (dict.fromkeys(names, "close") for names in ("ab", "ba"))
    assert Recipe(base="none", add=first).names == Recipe(base="none", add=second).names[::-1]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"base": "market", "window": 5}, "setting of the `window` base"),
        ({"base": "none"}, "give some in `add`"),
        ({"base_formulas": {"x": "close"}}, "belongs to the `market` base"),
        ({"add": {"=1+1": "close"}}, "pattern"),
        ({"add": {"rsi_0": "close"}}, "'rsi_0' is taken"),
        ({"exclude": ["rsi0"]}, "Did you mean 'rsi_0'"),
        ({"base": "none", "add": {"x": "close"}, "exclude": ["x"]}, "No feature is left"),
    ],
)
def test_refusals(fields, words):
    with pytest.raises((ValidationError, InvalidInputError), match=words):
        bar_features(BARS, Recipe(**fields).settled(HOUR, 700))
