import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from barlens.errors import InvalidInputError
from barlens.market.sent_bars import bars_from_json
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS
from tests.support.bars import as_json_bars, as_json_objects

BARS = random_walk(30, seed=6)
LISTS, OBJECTS = as_json_bars(BARS), as_json_objects(BARS)
MILLISECONDS = BARS.time.astype("datetime64[ms]").astype(int).tolist()
FORMS = {
    "lists": LISTS,
    "newest first": LISTS[::-1],
    "objects": OBJECTS,
    "lists and objects": LISTS[:9] + OBJECTS[9:],
    "capitals": [{name.upper(): value for name, value in bar.items()} for bar in OBJECTS],
    "letters": [{name[0]: value for name, value in bar.items()} for bar in OBJECTS],
    "date as the name": [
        {"Date": bar[0], **dict(zip("OHLC", bar[1:5], strict=True))} for bar in LISTS
    ],
    "MetaTrader": [[bar[0][:16].replace("-", ".").replace("T", " "), *bar[1:]] for bar in LISTS],
    "Binance": [
        [time, *map(str, bar[1:]), time + 3599999, "0", None]
        for time, bar in zip(MILLISECONDS, LISTS, strict=True)
    ],
}


def with_bar(position, bar):
    return [*LISTS[:position], bar, *LISTS[position + 1 :]]


@pytest.mark.parametrize("sent", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_bars(sent):
    bars = bars_from_json(sent)
    assert_array_equal(bars.time, BARS.time, strict=True)
    for name in PRICE_COLUMNS:
        assert_array_equal(bars.columns[name], BARS.columns[name], strict=True)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (float("nan"), "division by zero"),
        ("-inf", "division by zero"),
        (None, "missing price"),
        (True, "true or false"),
        (1.7976931348623157e308, "EMPTY_VALUE"),
        ("1,1", "decimal point"),
        (10**400, "must be a number"),
        ([1.1], "must be a number"),
    ],
)
def test_a_bad_price_is_named_with_its_likely_cause(value, cause):
    time, open_, high, _, close, _ = LISTS[7]
    with pytest.raises(InvalidInputError, match=rf"low of bars\[7\].*{cause}"):
        bars_from_json(with_bar(7, [time, open_, high, value, close]))


@pytest.mark.parametrize(
    ("sent", "code", "words"),
    [
        ([], "too_few_bars", "empty"),
        (with_bar(3, LISTS[3][:4]), "bad_bar", r"bars\[3\]"),
        (with_bar(3, "12345"), "bad_bar", r"bars\[3\]"),
        ([OBJECTS[0], {"time": 1, "open": 1}], "bad_bar", r"bars\[1\] has no high"),
        (with_bar(4, ["soon", *LISTS[4][1:]]), "bad_time", r"time of bars\[4\]"),
        (with_bar(9, LISTS[2]), "repeated_time", r"bars\[2\] and bars\[9\]"),
        ([[bar[0], bar[1], bar[4], bar[2], bar[3]] for bar in LISTS], "bad_bar", "enclose"),
    ],
)
def test_refusals(sent, code, words):
    with pytest.raises(InvalidInputError, match=words) as refusal:
        bars_from_json(sent)
    assert refusal.value.code == code


ANY_VALUE = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9)


@given(st.integers(0, 29), st.integers(0, 4), ANY_VALUE | st.lists(ANY_VALUE, max_size=2))
def test_any_value_is_read_or_named(position, field, value):
    bar = [*LISTS[position][:field], value, *LISTS[position][field + 1 :]]
    try:
        outcome = len(bars_from_json(with_bar(position, bar)))
    except InvalidInputError as error:
        outcome = error.detail
    assert outcome == len(BARS) or f"bars[{position}]" in outcome


def test_an_extra_column_follows_its_bar_and_may_have_empty_cells():
    sent = [bar | {"rate": position or None} for position, bar in enumerate(OBJECTS)]
    del sent[1]["rate"]
    rate = bars_from_json(sent[::-1], extra=["rate"]).columns["rate"]
    assert_array_equal(rate, [np.nan, np.nan, *range(2, len(sent))])


def test_an_exchanges_list_gives_its_volume_and_not_its_sixth_value():
    seconds = BARS.time.astype("datetime64[s]").astype(int).tolist()
    kraken = [
        [t, *map(str, bar[1:5]), "1.1", "7.5", 3] for t, bar in zip(seconds, LISTS, strict=True)
    ]
    assert (bars_from_json(kraken, extra=["volume"]).columns["volume"] == 7.5).all()


@pytest.mark.parametrize("value", ["1,5", [1], 1.7e308, 10**400])
def test_a_bad_extra_value_is_named(value):
    with pytest.raises(InvalidInputError, match=r"volume of bars\[7\]"):
        bars_from_json(with_bar(7, [*LISTS[7][:5], value]), extra=["volume"])
