import numpy as np
import pytest

from barlens.market.synthetic import random_walk
from barlens.market.table import Table
from tests.support.bars import as_csv, as_json_bars, as_json_objects, names_and_rows
from tests.support.service import ok, refused

WALK = random_walk(2500, seed=5)
EMPTY_ROW = 2000
FUNDING = np.random.default_rng(0).normal(size=len(WALK))
FUNDING[EMPTY_ROW] = np.nan
BARS = Table(WALK.columns | {"funding": FUNDING}, WALK.time)
BARRIER = {"type": "barrier", "horizon": 4, "atr_multiple": 1.5}
ADD = {
    "h4": "on('4h', rsi(close, 7))",
    "busy": "volume / sma(volume, 24)",
    "carry": "sma(funding, 3)",
    "hour": "hour",
    "unwanted": "close",
}


@pytest.fixture(scope="module")
def model(service):
    service.upload("funded", BARS)
    fields = {"recipe": {"add": ADD}, "exclude": ["unwanted", "move_1"], "label": BARRIER}
    service.train("formulas", "kmeans", dataset="funded", select=None, **fields)
    return ok(service.http.get("/models/formulas"))


def test_a_barrier_model_has_the_market_base_and_then_its_formulas(model):
    assert model["recipe"]["base"] == "market"
    assert model["features"][-4:] == list(ADD)[:4]
    assert {"move_1", "day_range_4"} & set(model["features"]) == {"day_range_4"}
    assert model["bars_needed"] <= 700
    assert model["training"]["rows_left_out"] == 3
    assert not any("unused" in warning for warning in model["warnings"])


@pytest.mark.parametrize(
    ("fields", "base"),
    [
        ({"label": {"type": "return"}}, "market"),
        ({"label": BARRIER, "recipe": {"window": 20}}, "window"),
        ({"label": BARRIER, "preset": "article"}, "window"),
        ({"recipe": {"add": {"hour": "hour"}}}, "window"),
        ({"recipe": {"base": "market"}, "preset": "article"}, "market"),
    ],
)
def test_the_default_base(service, fields, base):
    service.train("based", "kmeans", dataset="walk", to="2020-01-24", refit=False, **fields)
    assert ok(service.http.get("/models/based"))["recipe"]["base"] == base


def test_every_input_gives_the_same_features_and_answer(service, model):
    bars = BARS.take(slice(-model["bars_needed"], None))
    names, lists = names_and_rows(bars)
    objects = as_json_objects(bars)
    for bar, values in zip(objects, lists, strict=True):
        bar["tick_volume"] = str(bar.pop("volume"))
        bar["funding"] = values[-1] = None if np.isnan(values[-1]) else values[-1]
    inputs = [
        {"dataset": "funded", "latest": True},
        {"bars": objects[::-1]},
        {"bars": lists, "columns": names},
    ]
    recipe = {"recipe": model["recipe"]}
    shown = [ok(service.http.post("/features", json=sent | recipe)) for sent in inputs]
    answers = [service.ask("softmax", "formulas", **sent) for sent in inputs]
    answers.append(ok(service.http.post("/softmax?model=formulas", content=as_csv(bars))))
    expected = service.ask("softmax", "formulas", features=shown[0]["rows"][0])["distance"]
    for features in shown:
        assert features["names"] == model["features"]
        np.testing.assert_allclose(features["rows"], shown[0]["rows"], atol=1e-5)
    assert [answer["distance"] for answer in answers] == pytest.approx([expected] * 4, rel=1e-5)


@pytest.mark.parametrize("base", ["market", "window", "none"])
def test_a_recipe_shows_the_features_that_a_training_gives_it(service, base):
    recipe = {"base": base, "add": {"h4": ADD["h4"], "usual": "same_time(close, 3)"}}
    service.train("shown", "kmeans", dataset="walk", recipe=recipe, holdout=0)
    names = ok(service.http.get("/models/shown"))["features"]
    for sent in ({"dataset": "walk"}, {"bars": as_json_bars(WALK.take(slice(700)))}):
        assert ok(service.http.post("/features", json=sent | {"recipe": recipe}))["names"] == names


def test_a_lists_sixth_value_is_the_volume_and_no_other_is_guessed(service, model):
    recipe = {"base": "none", "add": {"v": "volume"}}
    sent = {"bars": as_json_bars(BARS.take(slice(5))), "recipe": recipe}
    shown = ok(service.http.post("/features", json=sent))
    assert shown["rows"] == BARS.columns["volume"][:5, None].tolist()
    sent = {"model": "formulas", "bars": as_json_bars(BARS.take(slice(700)))}
    assert "'funding'" in refused(service.http.post("/softmax", json=sent), 422, "unknown_column")


def test_a_bar_with_an_undefined_feature_gets_no_answer(service, model):
    body = as_csv(BARS.take(slice(EMPTY_ROW + 2)))
    response = service.http.post("/probability?model=formulas", content=body)
    assert "'carry'" in refused(response, 422, "undefined_feature")
    times = service.ask("probability", "formulas", dataset="funded")["time"]
    assert len(times) == len(BARS) - model["bars_needed"] + 1 - 3
    assert str(BARS.time[EMPTY_ROW])[:19] not in times


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"recipe": {"add": {"x": "1 + smaa(close, 3)"}}}, "bad_formula", "character 5"),
        ({"recipe": {"add": {"x": "fundng"}}}, "unknown_column", "Did you mean funding?"),
        ({"recipe": {"add": {"x": "on('5m', close)"}}}, "bad_formula", "1 hour apart"),
        ({"recipe": {"add": {"x": "funding"}}, "target": "funding"}, "label_among_features", "fun"),
        ({"exclude": ["no_such"]}, "unknown_column", "no_such"),
    ],
)
def test_a_training_is_refused_before_it_is_queued(service, model, fields, code, words):
    body = {"name": "refused", "kind": "kmeans", "dataset": "funded", **fields}
    assert words in refused(service.http.post("/models", json=body), 422, code)


def test_shifting_the_clock_changes_no_default_answer(service):
    later = Table(WALK.columns, WALK.time + np.timedelta64(7, "h"))
    answers = []
    for name, bars in (("utc", WALK), ("broker", later)):
        service.upload(name, bars)
        service.train(name, "kmeans", dataset=name, label=BARRIER, refit=False)
        answers += [
            service.ask("probability", model, dataset=name)["buy"] for model in ("utc", name)
        ]
    assert len(set(answers[0])) > 1
    assert all(answer == answers[0] for answer in answers)


def test_the_functions_are_listed(service):
    functions = {each["name"]: each for each in ok(service.http.get("/features/functions"))}
    assert functions["atr"]["definition"] == "sma(true_range, n)"
    assert functions["on"]["call"] == "on(timeframe, x)"
