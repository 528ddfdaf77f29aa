"""Challengers: when they are trained, and which of them are promoted."""

import csv
from pathlib import Path

import numpy as np
import pytest

from barlens.market.table import Table
from tests.faults.calls import metric
from tests.support.market_data import real_bars
from tests.support.markets import turning_walk
from tests.support.service import ok, refused
from tests.support.watches import CHEAP_MODEL, Live

BARS = turning_walk(4000, seed=3, strength=0.7)
RELEASED = Path(__file__).parents[1] / "frozen" / "schema-0001-format-1"


def rounds(live, count, bars=40):
    for _ in range(count):
        live.send(bars)
        watch = live.trained()
    return watch


def model_of(live, version):
    return ok(live.http.get(f"/models/{live.name}@{version}"))


def test_a_challenger_is_the_request_trained_again_and_waits_for_the_next_retraining(service, name):
    request = CHEAP_MODEL | {"to": "2020-04-20", "seed": 5, "select": "auto"}
    live = Live(service, name, BARS, 2000, request, retrain_every=10)
    assert live.model["request"].items() >= {"seed": 5, "params": {"clusters": 6}}.items()

    live.feed(9)
    assert live.get()["history"] == []
    live.send()
    watch, challenger = live.trained(), model_of(live, 2)
    assert (watch["version"], watch["challenger"], challenger["active"]) == (1, 2, False)
    assert (challenger["trained_until"], challenger["seed"]) == (live.times[2009], 5)
    assert challenger["params"]["start_from"] == f"{name}@1"
    assert name in refused(service.http.delete(f"/models/{name}@2"), 409, "watched")

    # No look at the watch comes between the bar that is due and the next.
    assert [signal["version"] for signal in live.feed(11)] == [1] * 10 + [2]
    assert service.ask("probability", name, dataset=name, latest=True)["version"] == 2
    assert live.trained()["challenger"] == 3
    assert live.steps() == [("retraining", None), ("promoted", 2), ("retraining", None)]
    assert service.http.delete(f"/watches/{name}").status_code == 204
    assert live.versions() == [1, 2]


def test_defaults_are_resolved_afresh(service, name):
    live = Live(service, name, BARS, 400, {"kind": "fptree"}, retrain_every=50)
    rounds(live, 1, bars=1500)

    assert (live.model["holdout"], model_of(live, 2)["holdout"]) == (0, 0.2)
    assert live.steps() == [("retraining", None)]


def test_challengers_do_not_pile_up(service, name):
    live = Live(service, name, BARS, retrain_every=40, promote="never")
    watch = rounds(live, 4)

    assert (watch["version"], live.versions()) == (1, [1, 5])
    assert [version for event, version in live.steps() if event == "turned_down"] == [2, 3, 4]


def test_only_the_newest_retired_versions_are_kept(service, name):
    live = Live(service, name, BARS, 300, retrain_every=1, promote="always")
    watch = rounds(live, 24, bars=1)

    assert (watch["version"], live.versions()) == (24, [1, *range(4, 26)])


def test_a_challenger_that_is_clearly_worse_is_turned_down(service, name):
    # It learns from a long spell in which moves reverse. Then they follow through again.
    bars = turning_walk(5300, seed=1, strength=0.8, turns=[400, 5000])
    live = Live(service, name, bars, 400, CHEAP_MODEL | {"holdout": 0}, retrain_every=250)
    rounds(live, 1, bars=4600)
    watch = rounds(live, 1, bars=250)

    (step,) = (step for step in watch["history"] if step["version"] == 2)
    assert (watch["version"], step["event"]) == (1, "turned_down")
    assert "was clearly worse" in step["reason"]


def test_an_unproven_challenger_does_not_replace_a_proven_model(service, name):
    bars = turning_walk(4000, seed=3, strength=0.7, turns=[2400])
    live = Live(service, name, bars, 2400, retrain_every=5)
    rounds(live, 1, bars=600)
    watch = rounds(live, 1, bars=5)

    assert (live.model["report"]["proven"], watch["version"]) == (True, 1)
    assert "a proven model with an unproven one" in watch["history"][1]["reason"]


def test_a_challenger_with_a_doubt_about_its_data_is_turned_down(service, name):
    columns = {column: values.copy() for column, values in BARS.columns.items()}
    for price in ("open", "high", "low", "close"):
        columns[price][1020] *= 100
    live = Live(service, name, Table(columns, BARS.time), retrain_every=100)
    watch = rounds(live, 2, bars=100)

    assert watch["version"] == 1
    assert "doubt about its data (wrong_price)" in watch["history"][1]["reason"]


def test_a_version_that_is_activated_by_hand_is_not_replaced_by_an_older_challenger(service, name):
    live = Live(service, name, BARS, retrain_every=40, promote="always")
    rounds(live, 1)
    service.train(name, dataset=name, **CHEAP_MODEL | {"seed": 9})
    watch = rounds(live, 1)

    assert live.steps()[1:3] == [("activated", 3), ("turned_down", 2)]
    assert (watch["version"], model_of(live, watch["challenger"])["seed"]) == (3, 9)

    ok(service.http.post(f"/models/{name}/activate", json={"version": 4}))
    assert (live.get()["challenger"], live.send()["version"]) == (None, 4)


def test_a_failed_retraining_is_an_alarm_until_one_succeeds(service, name):
    service.upload(f"{name}-other", turning_walk(1000, seed=4))
    service.upload(name, BARS.take(slice(1000)))
    live = Live(service, name, BARS)
    service.train(name, datasets=[name, f"{name}-other"], **CHEAP_MODEL)
    ok(live.put(retrain_every=40))
    assert service.http.delete(f"/datasets/{name}-other").status_code == 204

    (alarm,) = rounds(live, 1)["alarms"]
    assert alarm["code"] == "retraining_failed"
    assert f"{name}-other" in alarm["detail"]
    assert live.send()["alarms"] == ["retraining_failed"]
    assert metric(service, "barlens_watch_alarm", watch=name, code="retraining_failed") == 1

    service.upload(f"{name}-other", turning_walk(1000, seed=4))
    watch = rounds(live, 1)
    assert (watch["alarms"], metric(service, "barlens_watch_alarm", watch=name)) == ([], 0)
    assert len(model_of(live, watch["challenger"])["data"]["datasets"]) == 2


def test_one_model_is_not_retrained_on_two_markets(service, name):
    Live(service, name, BARS, retrain_every=40)
    other = {"model": name, "dataset": "walk"}

    path = f"/watches/{name}-other"
    refused(service.http.put(path, json=other | {"retrain_every": 40}), 409, "already_retrained")
    ok(service.http.put(path, json=other), 201)
    service.http.delete(path)


def test_labels_that_came_as_lists_can_be_watched_but_not_retrained(service, name):
    side = np.sign(np.diff(BARS.columns["close"][:1001])).tolist()
    live = Live(service, name, BARS, train={"kind": "fptree", "side": side})

    assert live.model["request"]["side"] == []
    assert "`side`" in refused(live.put(retrain_every=5), 422, "cannot_retrain")
    assert live.feed(5)[-1]["buy"] > 0
    assert (live.get()["report"], live.journal()[0]["buy_label"]) == (None, None)


def test_labels_in_the_datasets_own_columns_settle_once_they_are_sent(service, name):
    side = np.append(np.sign(np.diff(BARS.columns["close"])), 0)
    labelled = Table(BARS.columns | {"next": side}, BARS.time)
    live = Live(service, name, labelled, train={"kind": "fptree", "side": "next"}, retrain_every=40)
    ok(live.post(BARS.take(slice(1000, 1010))))
    assert live.get()["report"] is None

    rounds(live, 1)
    assert [entry["buy_label"] for entry in live.journal()] == (side[1000:1040] > 0).tolist()
    assert (live.get()["report"]["rows"], live.get()["challenger"]) == (40, 2)


def test_a_trade_filter_is_journalled_and_retrained_but_not_settled(service, name):
    close, rows = BARS.columns["close"], range(300, 990, 2)
    times = np.datetime_as_string(BARS.time, "s")
    lines = [
        f"{times[row + 1]},{side},{(close[row + 1] - close[row]) * sign * 1e4:.1f}"
        for row in rows
        for side, sign in [(("buy", 1), ("sell", -1))[row % 4 // 2]]
    ]
    listed = "\n".join(["time,side,profit", *lines])
    ok(service.http.put(f"/datasets/{name}-trades", content=listed))
    request = {"kind": "kmeans", "trades": f"{name}-trades", "recipe": CHEAP_MODEL["recipe"]}
    live = Live(service, name, BARS, train=request, retrain_every=40, promote="always")
    watch = rounds(live, 2)

    assert (watch["version"], watch["report"], watch["alarms"]) == (2, None, [])
    signal = live.send()
    again = live.post(BARS.take(slice(live.sent - 1, live.sent)), params={"format": "csv"})
    (row,) = csv.DictReader(again.text.splitlines())
    assert row["keep_buy"] == str(signal["keep_buy"]).lower()


@pytest.mark.parametrize("kind", ["kmeans", "fptree", "perceptron"])
def test_a_model_from_release_0_1_is_retrained_from_its_description(service, name, kind):
    content = (RELEASED / f"{kind}.barlens").read_bytes()
    live = Live(service, name, BARS)
    old = ok(service.http.post(f"/models/{name}/import", content=content))
    ok(live.put(retrain_every=200))
    watch = rounds(live, 1, bars=200)

    new = model_of(live, watch["challenger"])
    assert (old["request"], watch["alarms"], watch["report"]["rows"] > 100) == (None, [], True)
    for field in ("kind", "features", "label", "select", "scale", "seed"):
        assert new[field] == old[field]


def test_a_replay_of_real_bars_gives_what_its_versions_give_in_a_batch(service, name, market_data):
    bars = real_bars(market_data, "eurusd_h1").take(slice(-3600, None))
    request = {"kind": "kmeans", "label": CHEAP_MODEL["label"], "params": {"clusters": 20}}
    request["threshold"] = 0.2
    live = Live(service, name, bars, 3000, request, retrain_every=150, promote="always")
    for _ in range(4):
        live.feed(150)
        live.trained()

    journal = live.journal()
    assert [entry["version"] for entry in journal] == [1] * 300 + [2] * 150 + [3] * 150
    assert not any(entry["late"] for entry in journal)
    for version in (1, 2, 3):
        own = [entry for entry in journal if entry["version"] == version]
        for entry, row in zip(
            own, live.batch(version, own[0]["time"], own[-1]["time"]), strict=True
        ):
            fields = ("time", "buy", "sell", "signal", "unfamiliar", "doubt")
            assert [entry[f] for f in fields] == pytest.approx([row[f] for f in fields], abs=1e-6)
    asked = {
        "model": f"{name}@1",
        "dataset": name,
        "from": live.times[3000],
        "to": live.times[3299],
    }
    job = ok(service.http.post("/evaluations?wait=300", json=asked))
    trades = csv.DictReader(service.http.get(f"/jobs/{job['id']}/trades").text.splitlines())
    made = {e["time"]: e["net_bps"] for e in journal[:296] if e["net_bps"] is not None}
    assert made == pytest.approx({trade["time"]: float(trade["net_bps"]) for trade in trades})
    assert len(made) > 10
