"""One model of several symbols."""

import io

import numpy as np
import polars as pl
import pytest

from barlens.market.synthetic import trending_walk
from barlens.market.table import Table
from tests.support.markets import MOVE_LABELS
from tests.support.service import ok, refused

NAMES = ["early", "late", "daytime"]
TRAIN = {
    "datasets": NAMES,
    "label": MOVE_LABELS["barrier"],
    "recipe": {"window": 2},
    "select": {"top": 6, "bootstraps": 1, "bootstrap_size": 400},
    "cost_bps": 1,
}


@pytest.fixture(scope="module")
def markets(service):
    """They begin and end at different times, at different prices, and one keeps short hours."""
    early, late, daytime = (trending_walk(3000, seed, size=0.001) for seed in range(3))
    late = Table({name: 100 * values for name, values in late.columns.items()}, late.time)
    markets = {
        "early": early.take(slice(2900)),
        "late": late.take(slice(700, None)),
        "daytime": daytime.take(np.arange(3000) % 24 < 7),
    }
    for name, bars in markets.items():
        service.upload(name, bars, symbol=name.upper())
    return markets


@pytest.fixture(scope="module")
def model(service, markets):
    return service.train("pooled", "kmeans", **TRAIN, refit=False)


def evaluated(service, **body):
    return ok(service.http.post("/evaluations?wait=300", json=body), 200)


def test_the_holdout_is_cut_by_time_and_no_label_reaches_into_it(service, markets, model):
    start = np.datetime64(model["report"]["from"])
    later = sum(int((bars.time[:-4] >= start).sum()) for bars in markets.values())
    assert model["report"]["rows"] == later
    assert np.datetime64(model["trained_until"]) < start
    assert [source["dataset"] for source in model["data"]["datasets"]] == NAMES


def test_each_symbol_is_traded_as_it_would_be_alone(service, model):
    together = pl.read_csv(io.BytesIO(service.http.get("/models/pooled/trades").content))
    assert together["time"].is_sorted()
    for name, group in zip(NAMES, model["report"]["trades"]["by_symbol"], strict=True):
        job = evaluated(service, model="pooled", dataset=name, **{"from": model["report"]["from"]})
        alone = pl.read_csv(io.BytesIO(service.http.get(f"/jobs/{job['id']}/trades").content))
        assert alone.equals(together.filter(symbol=name.upper()))
        assert (group["symbol"], group["count"]) == (name.upper(), len(alone))
        assert job["result"]["in_sample_rows"] == 0
    assert model["report"]["proven"]


def test_the_training_period_is_in_sample_for_every_symbol(service, model):
    report = evaluated(service, model="pooled", datasets=NAMES)["result"]
    assert report["in_sample_rows"] >= model["training"]["rows"]
    service.upload("stranger", trending_walk(1000, seed=9))
    unseen = service.ask("probability", "pooled", dataset="stranger")
    assert all(unseen["in_sample"][-5:])


def test_folds_are_cut_by_time(service, markets):
    job = evaluated(service, train={"kind": "kmeans", **TRAIN}, folds=3)
    signals = pl.read_csv(io.BytesIO(service.http.get(f"/jobs/{job['id']}/signals").content))
    assert signals.group_by("time").agg(pl.col("fold").n_unique())["fold"].max() == 1
    for name, bars in markets.items():
        own = signals.filter(dataset=name)
        assert own["close"].to_list() == bars.columns["close"][own["row"]].tolist()


@pytest.mark.parametrize("route", ["probability", "softmax"])
def test_one_call_scans_them_all(service, model, route):
    query = {"model": "pooled", "datasets": ",".join(NAMES), "latest": "true"}
    scan = ok(service.http.get(f"/{route}", params=query))
    assert scan["dataset"] == NAMES
    for place, name in enumerate(NAMES):
        alone = service.ask(route, "pooled", dataset=name, latest=True)
        for field in alone.keys() - {"model", "version", "proven"}:
            is_number = isinstance(alone[field], float | list)
            assert scan[field][place] == (
                pytest.approx(alone[field], 1e-5) if is_number else alone[field]
            )
    table = pl.read_csv(
        io.BytesIO(service.http.get(f"/{route}", params=query | {"format": "csv"}).content)
    )
    assert table[:, -1].to_list() == NAMES


def test_a_short_dataset_that_costs_the_others_features_is_named(service, markets):
    service.upload("brief", markets["late"].take(slice(60)))
    for other in ("brief", "late"):
        fields = TRAIN | {"datasets": ["early", other], "recipe": None, "refit": False}
        warnings = service.train("uneven", "kmeans", **fields)["warnings"]
        assert any(f"{other!r} is so short" in each for each in warnings) == (other == "brief")


def test_datasets_that_do_not_go_together_are_refused_by_name(service, markets, model):
    service.upload("four-hourly", markets["early"].take(slice(None, None, 4)))
    service.upload("twin", markets["early"])
    service.upload("stub", markets["late"].take(slice(50)), symbol="STUB")
    for other, code in [
        ("four-hourly", "datasets_mismatch"),
        ("twin", "datasets_mismatch"),
        ("stub", "too_few_bars"),
    ]:
        body = {"name": "bad", "kind": "kmeans", **TRAIN, "datasets": ["early", other]}
        assert repr(other) in refused(service.http.post("/models?wait=300", json=body), 422, code)
    scan = service.http.get("/probability?model=pooled&datasets=early,stub&latest=true")
    assert "'stub'" in refused(scan, 422, "wrong_symbol")
