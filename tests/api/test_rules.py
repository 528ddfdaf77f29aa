"""Rules that a person can use."""

import numpy as np
import pytest

from barlens.market.features.bases import market_names
from barlens.market.features.recipe import Recipe
from barlens.market.features.wording import describe_range
from tests.support.service import ok, refused

MARKET = Recipe(base="market", add={"range_mine": "high - low"})
ENDS = [("low", -np.inf), ("high", np.inf)]


@pytest.mark.parametrize(
    ("name", "low", "high", "recipe", "text"),
    [
        ("body_0", None, -0.45521, Recipe(), "close − open is below -0.455 ATR"),
        ("body_0", 1e-5, None, Recipe(relative=False), "close − open is at least 0.00001 in price"),
        ("rsi_3", 30.04, 31.01, Recipe(), "RSI 3 bars ago is between 30 and 31"),
        ("lower_low", None, 0.5, Recipe(), "the low is not below the previous low"),
        (
            "range_6",
            np.log(2.1),
            None,
            MARKET,
            "the mean true range of the last 6 bars is at least 2 ATR",
        ),
        ("range_mine", 1.0001, 1.0002, MARKET, "range_mine is between 1.0001 and 1.0002"),
        ("body_0", 5, None, None, "body_0 is at least 5"),
        ("volume", 5084.2, None, None, "volume is at least 5084"),
    ],
)
def test_a_range_is_worded_in_its_units(name, low, high, recipe, text):
    assert describe_range(name, low, high, recipe) == text


def test_every_feature_of_the_bases_has_words():
    for recipe, names in [(MARKET, market_names()), (Recipe(), Recipe().names)]:
        assert not [name for name in names if "_" in describe_range(name, 0.5, None, recipe)]


def test_a_short_list_has_the_best_rules_of_each_side(service):
    every, few = (
        ok(service.http.get(f"/models/fptree/rules{q}"))["rules"] for q in ("", "?limit=4")
    )
    best = [[rule for rule in every if rule["side"] == side][:2] for side in ("buy", "sell")]
    assert few == best[0] + best[1]
    assert few[0]["text"].startswith("Buy when ")
    assert few[0]["scored"] is None


def test_each_rule_is_scored_on_the_rows_that_meet_it(service, walk):
    start = ok(service.http.get("/models/fptree"))["report"]["from"]
    table = ok(service.http.get("/models/fptree/rules", params={"dataset": "walk", "from": start}))
    features = ok(service.http.post("/features", json={"dataset": "walk", "from": start}))
    values = dict(zip(features["names"], np.array(features["rows"])[:-1].T, strict=True))
    rows = np.arange(len(walk) - len(features["rows"]), len(walk) - 1)
    assert table["in_sample_rows"] == 0
    for rule in table["rules"]:
        meets = rows >= 0
        for each in rule["conditions"]:
            low, high = (each[end] if each[end] is not None else far for end, far in ENDS)
            meets &= (low <= values[each["feature"]]) & (values[each["feature"]] < high)
        sign = 1 if rule["side"] == "buy" else -1
        extreme, at = sign * walk.columns["low" if sign > 0 else "high"], rows[meets]
        hits = (extreme[at] < extreme[at - 1]) & (extreme[at] <= extreme[at + 1])
        bps = sign * 1e4 * (walk.columns["close"] / walk.columns["open"] - 1)[at + 1]
        means = [each.mean() if len(at) else None for each in (hits, bps)]
        assert list(rule["scored"].values()) == pytest.approx([len(at), *means])
    assert sum(rule["scored"]["rows"] for rule in table["rules"]) > 100
    refused(service.http.get("/models/fptree/rules?from=2020-01-01"), 422, "invalid_request")
