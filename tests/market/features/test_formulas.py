import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from barlens.arrays import BLOCK_VALUES
from barlens.errors import InvalidInputError
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.table import Table
from tests.support.features import (
    gappy_bars,
    looks_ahead,
    random_recipe,
    recipe_of,
    values_of,
    worst_warm_up_error,
)

BARS = gappy_bars(4000, seed=3)
FRAME = pd.DataFrame(BARS.columns, BARS.time)
OPEN, HIGH, LOW, CLOSE, VOLUME, RATE = BARS.columns.values()


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_see_no_later_bar_and_need_no_more_than_they_say(seed):
    recipe = random_recipe(seed)
    assert not looks_ahead(bar_features, BARS, recipe), recipe.add
    assert worst_warm_up_error(BARS, recipe, np.arange(0, 1500, 53)) < 1e-4, recipe.add


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-close ** 2 + +open / 4 * 3", -(CLOSE**2) + OPEN / 4 * 3),
        (" close\n- open ", CLOSE - OPEN),
        ("low < open <= close", (LOW < OPEN) & (OPEN <= CLOSE)),
        ("close == high or not open != low", (CLOSE == HIGH) | (OPEN == LOW)),
        ("close > open and volume - 1000", (CLOSE > OPEN) & (VOLUME != 1000)),
        ("high if close >= open else -1", np.where(CLOSE >= OPEN, HIGH, -1)),
        ("sign(close - open) * sqrt(column('volume'))", np.sign(CLOSE - OPEN) * np.sqrt(VOLUME)),
        ("lag(lag(close, 2 * 2), 1) - lag(close, 0)", FRAME.close.shift(5) - CLOSE),
        ("2 + 3", np.full(len(BARS), 5)),
        ("hour", FRAME.index.hour),
        ("minute", FRAME.index.minute),
        ("weekday", (FRAME.index.day_of_week + 1) % 7),
    ],
)
def test_operators_and_the_clock(formula, expected):
    values = values_of(formula, BARS)
    assert_allclose(values, np.asarray(expected, float)[-len(values) :], rtol=1e-15)


@pytest.mark.parametrize(("timeframe", "hours"), [("4h", 4), ("H2", 2), ("1d", 24), ("1w", 168)])
def test_longer_bars_show_once_they_have_closed(timeframe, hours):
    summaries = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    sunday = pd.Timestamp("2020-01-05")
    longer = FRAME.resample(f"{hours}h", origin=sunday).agg(summaries).dropna()
    values = (longer.close - longer.open + longer.high / longer.low).rolling(3).mean()
    closed = (values + longer.volume).shift(freq=f"{hours}h")
    expected = closed.reindex(FRAME.index + pd.Timedelta("1h"), method="ffill")
    ours = values_of(f"on('{timeframe}', sma(close - open + high / low, 3) + volume)", BARS)
    assert_allclose(ours, expected[-len(ours) :], rtol=1e-13)


def test_a_bar_off_the_grid_does_not_join_a_longer_bar_that_was_shown():
    time = BARS.time.copy()
    late = np.flatnonzero(FRAME.index.hour == 4)[20]
    time[late] -= np.timedelta64(30, "m")
    bars, formula = Table(BARS.columns, time), "on('4h', close)"
    assert values_of(formula, bars.take(slice(late)))[-1] == CLOSE[late - 1]
    assert values_of(formula, bars)[late - 1 - len(bars)] == CLOSE[late - 1]


@pytest.mark.parametrize(
    ("function", "days", "ahead"),
    [("same_time", 1, 0), ("same_time", 1, 4), ("same_time", 1, 30), ("same_weekday", 7, 4)],
)
def test_earlier_days_match_a_plain_loop(function, days, ahead):
    ours = values_of(f"{function}(volume, 3, {ahead})", BARS)
    place_of = {time: place for place, time in enumerate(BARS.time)}
    for now in range(len(BARS) - 300, len(BARS)):
        then = (place_of.get(BARS.time[now] - np.timedelta64(days * k, "D")) for k in (1, 2, 3))
        seen = [VOLUME[each + ahead] for each in then if each and each + ahead <= now]
        assert_allclose(ours[now - len(BARS)], np.mean(seen) if seen else np.nan)


def test_many_earlier_days_add_up_alike_in_any_block_and_for_a_live_signal():
    recipe, block = recipe_of("same_time(close, 100)"), BLOCK_VALUES // 100
    whole = bar_features(BARS, recipe)[:]
    for row in (0, 1, block - 1, block, block + 1):
        rows = bar_features(BARS.take(slice(recipe.bars_needed + row)), recipe)
        assert rows[:][-1] == rows[-1:][0] == whole[row]


@pytest.mark.parametrize(
    "formula",
    [
        "1 / (1 / X)",
        "1 / X > 5",
        "not log(X)",
        "log(X - 0.5) ** 0",
        "max(sqrt(X - 0.5), 3)",
        "where(1 / X, 1, 2)",
        "sign(1 / X) or 1",
        "ratio(1 / X, 0)",
        "1e99 / (X + 1e-9)",
    ],
)
def test_whatever_reads_an_undefined_value_is_undefined(formula):
    rows = bar_features(BARS, recipe_of(formula.replace("X", "hour")))
    assert_array_equal(rows.defined(), FRAME.index.hour > 0)


@pytest.mark.parametrize("formula", ["fill(1 / hour, 7)", "where(hour, 1 / hour, 7)"])
def test_a_formula_can_say_what_holds_instead(formula):
    assert_array_equal(values_of(formula, BARS) == 7, FRAME.index.hour == 0)


@pytest.mark.parametrize("function", ["sma", "highest", "std", "ema", "wilder"])
def test_an_empty_cell_spoils_as_many_bars_as_the_formula_needs(function):
    recipe = recipe_of(f"{function}(rate, 3)")
    empty = FRAME.rate.isna().rolling(recipe.bars_needed).max().dropna()
    assert 0 < empty.mean() < 0.5
    assert_array_equal(bar_features(BARS, recipe).defined(), empty == 0)


def test_metatraders_empty_value_is_an_empty_cell():
    bars = Table(BARS.columns | {"rate": np.nan_to_num(RATE, nan=np.finfo(float).max)}, BARS.time)
    assert_array_equal(bar_features(bars, recipe_of("rate > 0")).defined(), ~np.isnan(RATE))


def test_an_undefined_row_is_refused_by_its_feature_and_time():
    rows = bar_features(BARS, recipe_of("close", "1 / hour"))
    row = int(np.flatnonzero(FRAME.index.hour == 0)[5])
    with pytest.raises(InvalidInputError, match=f"'f1'.*{FRAME.index[row].isoformat()}"):
        rows.require_defined(row)
    assert rows.require_defined(row + 1).tolist() == [[CLOSE[row + 1], 1]]


def test_what_formulas_share_is_one_node():
    nodes = recipe_of("atr(14) / sma(true_range, 14)", "close - atr()").program.nodes
    assert [node.operation for node in nodes].count("sum") == 1


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("close - smaa(close, 5)", r"character 9 .*Did you mean sma\(x, n\)"),
        ("1 + shift(close, 1)", r"character 5 .*Did you mean lag"),
        ("'é' and clsoe", "character 1 .*not allowed"),
        ("column('é') + Close", "character 1 .*no column 'é'"),
        ("open + Close", r"character 8 .*Did you mean close\?"),
        ("close / atr", r"written atr\(n=14\)"),
        ("(close - open", "character 1 .*never closed"),
        ("close -", "at its end"),
        ("", "at its end"),
        ("close\0", "character 1|at its end"),
        ("close ^ 2", r"x \*\* 2"),
        ("close > 1 & open > 1", "`and`"),
        ("close[1]", r"lag\(close, 1\)"),
        ("close(1)", r"lag\(close, 1\)"),
        ("close.shift(1)", "plain names"),
        ("__import__('os').system('true')", "not allowed"),
        ("close in open", "compare with"),
        ("lag(close, -1)", "cannot see later bars"),
        ("sma(close, 2.5)", "whole number"),
        ("sma(close, volume)", "whole number"),
        ("sma(close, 10 ** 9)", "from 1 to 5000"),
        ("sma(close)", r"written sma\(x, n\)"),
        ("sma(close, 1, 2)", r"written sma\(x, n\)"),
        ("sma(close, 2, n=3)", r"written sma\(x, n\)"),
        ("sma(close, m=3)", r"written sma\(x, n\)"),
        ("2 * rsi(14)", "character 5 .*where a series is needed"),
        ("max(high, 20)", r"highest\(x, n\)"),
        ("close / (1 - 1)", "divides by 0"),
        ("close + 9 ** 9 ** 9", "character 9 .*beyond"),
        ("close * 1e999", "beyond"),
        ("close * " + "9" * 400, "beyond"),
        ("close + log(-1)", "undefined"),
        ("on(4, close)", "in quotes"),
        ("on('7h', close)", "not a timeframe"),
        ("on('1M', close)", "not a timeframe"),
        ("on('15m', close)", "1 hour apart"),
        ("on('4h', on('1d', close))", "inside another"),
        ("on('1w', same_time(close, 2))", "no longer than 1 day"),
        ("on('1w', ema(close, 200))", "more than 100,000 bars"),
        ("close + " * 200 + "close", "limit is 1000"),
        ("-" * 900 + "close", "nested|cannot be read"),
        ("(" * 300 + "close" + ")" * 300, "nested"),
        ("+".join(f"mad(close, {4000 + n})" for n in range(9)), "too costly"),
    ],
    ids=lambda value: value[:25].replace("\0", ""),
)
def test_a_bad_formula_is_told_the_place_and_what_to_do(formula, words):
    with pytest.raises(InvalidInputError, match=f"The formula 'f0'.*({words})"):
        values_of(formula, BARS)


WORDS = ("close", "sma", "on", "lag", "hour", "'4h'", "3", "0", "1e99", " if ", " else ", "x=")


@given(st.lists(st.sampled_from([*WORDS, *"(),*/-<.é"]), max_size=12).map("".join) | st.text())
def test_any_text_is_computed_or_refused(text):
    try:
        outcome = values_of(text, BARS).ndim
    except InvalidInputError as error:
        outcome = error.code
    assert outcome in (1, "bad_formula", "unknown_column")


def test_days_cannot_be_counted_on_bars_without_a_timeframe():
    with pytest.raises(InvalidInputError, match="evenly spaced"):
        Recipe(add={"h4": "on('4h', close)"}).settled(None, 700)
