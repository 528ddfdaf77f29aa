"""Clusters that keep their numbers, and what is said of each."""

from itertools import groupby

import numpy as np
import pytest

from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS
from tests.support.service import ok, refused

BARS = random_walk(3500, seed=4)
MONTH_BEFORE = str(BARS.time[-500])
FIVE = {"dataset": "regimes", "params": {"clusters": 5}}
AFTER = {"dataset": "regimes", "params": {"start_from": "regimes"}}


@pytest.fixture(scope="module", autouse=True)
def _bars(service):
    service.upload("regimes", BARS)


def clusters_of(service, model):
    ref = f"{model['name']}@{model['version']}"
    return np.array(service.ask("softmax", ref, dataset="regimes")["cluster"])


@pytest.mark.parametrize("fields", [{}, {"label": {"type": "barrier"}}], ids=["window", "market"])
def test_bars_keep_their_regime_after_another_month(service, fields):
    before = service.train("regimes", "kmeans", **FIVE, **fields, to=MONTH_BEFORE)
    after = service.train("regimes", "kmeans", **AFTER, **fields, seed=1)
    afresh = service.train("afresh", "kmeans", **FIVE, **fields, seed=1)
    old, new, unrelated = (clusters_of(service, model) for model in (before, after, afresh))
    assert np.mean(old == new) >= 0.9
    assert np.mean(old[-2000:] == unrelated[-2000:]) < 0.8
    assert (after["params"]["clusters"], after["params"]["start_from"]) == (5, "regimes")
    assert after["training"]["rows"] > before["training"]["rows"]


def test_a_start_that_saw_the_holdout_cannot_flatter_the_report(service):
    service.train("regimes", "kmeans", **FIVE)
    refitted, scored = (service.train("next", "kmeans", **AFTER, refit=r) for r in (True, False))
    assert refitted["report"] == ok(service.http.get("/models/regimes"))["report"]
    assert scored["report"]["in_sample_rows"] == scored["report"]["rows"]
    walk = service.http.post("/evaluations", json={"train": {"kind": "kmeans", **AFTER}})
    assert "`start_from`" in refused(walk, 422, "conflicting_fields")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"params": {"start_from": "regimes", "clusters": 6}}, "`clusters`"),
        ({"recipe": {"rsi": 10}}, "features"),
        ({"select": {"top": 3}}, "`select`"),
        ({"params": {"start_from": "frel"}}, "no clusters"),
    ],
)
def test_a_start_in_another_space_is_refused(service, fields, named):
    service.train("regimes", "kmeans", **FIVE, holdout=0)
    body = {"name": "bad", "kind": "kmeans", **AFTER, **fields}
    assert named in refused(service.http.post("/models", json=body), 422, "bad_start")


def test_each_regime_is_described_by_the_bars_that_it_held(service):
    model = service.train("regimes", "kmeans", **FIVE, holdout=0)
    table, cluster = (
        ok(service.http.get("/models/regimes/clusters")),
        clusters_of(service, model)[:-1],
    )
    open_, high, low, close = (BARS.columns[name][-len(cluster) :] for name in PRICE_COLUMNS)
    before = BARS.columns["close"][-len(cluster) - 1 : -1]
    for number in range(5):
        own = cluster == number
        runs = [len(list(run)) for is_own, run in groupby(own) if is_own]
        following = np.bincount(cluster[1:][own[:-1]], minlength=5)
        assert table["next_return_bps"][number] == pytest.approx(
            1e4 * (close / open_ - 1)[own].mean()
        )
        assert table["next_range_bps"][number] == pytest.approx(
            1e4 * ((high - low) / before)[own].mean()
        )
        assert table["mean_run"][number] == pytest.approx(np.mean(runs))
        assert table["transitions"][number] == pytest.approx(following / following.sum())
    page = ok(service.http.get("/models/regimes/clusters?limit=2&offset=3"))
    assert page["transitions"] == table["transitions"][3:]
