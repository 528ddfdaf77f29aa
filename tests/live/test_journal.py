"""The journal is what /probability said, settled as a backtest is."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from barlens.market.synthetic import trending_walk
from barlens.market.table import Table
from tests.support.bars import as_csv
from tests.support.markets import MOVE_LABELS
from tests.support.processes import wait_for
from tests.support.service import ok, refused
from tests.support.watches import CHEAP_MODEL, Live

BARS = trending_walk(4000, seed=3, size=0.001)
FORECAST = ("time", "buy", "sell", "signal", "unfamiliar", "doubt")


@pytest.fixture
def live(service, name):
    return Live(service, name, BARS)


def only(entries, *fields):
    return [{field: entry[field] for field in fields} for entry in entries]


def assert_same_forecasts(entries, others):
    assert len(entries) == len(others) > 0
    for entry, other in zip(only(entries, *FORECAST), only(others, *FORECAST), strict=True):
        assert entry == pytest.approx(other, abs=1e-6)


def flattened(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in flattened(part, f"{path}.{key}").items()}


def assert_trades_are_the_journals(live, entries):
    period = {"from": entries[0]["time"], "to": entries[-1]["time"]}
    made = [entry["net_bps"] for entry in entries if entry["net_bps"] is not None]
    trades = live.get(**period)["report"]["trades"]
    assert (trades["count"], trades["total_bps"]) == (len(made), pytest.approx(sum(made)))


def with_close(bars, row, change):
    bar = bars.take(slice(row, row + 1))
    close = bar.columns["close"] + change
    high, low = np.maximum(bar.columns["high"], close), np.minimum(bar.columns["low"], close)
    return replace(bar, columns=bar.columns | {"close": close, "high": high, "low": low})


@pytest.mark.parametrize("kind", ["kmeans", "fptree", "perceptron"])
def test_an_append_answers_as_latest_does(service, name, kind):
    live = Live(service, name, BARS, train={"kind": kind, "label": MOVE_LABELS["barrier"]})
    for _ in range(3):
        signal = live.send()
        latest = service.ask("probability", name, dataset=name, latest=True)
        assert signal == {"watch": name, **latest, "alarms": []}
        assert only(live.journal()[-1:], *FORECAST) == only([latest], *FORECAST)


@pytest.mark.parametrize("label", MOVE_LABELS)
def test_the_journal_is_settled_as_an_evaluation_is(service, name, label):
    spread = {"spread": 5.0 + np.arange(len(BARS)) % 3}
    bars = Table(BARS.columns | spread, BARS.time)
    terms = {"label": MOVE_LABELS[label], "daily_cost_bps": 1}
    live = Live(service, name, bars, train=CHEAP_MODEL | terms)
    live.feed(150)

    journal, asked = live.journal(), {"model": name, "dataset": name, "from": live.times[1000]}
    job = ok(service.http.post("/evaluations?wait=300", json=asked))
    assert flattened(live.get()["report"]) == pytest.approx(flattened(job["result"]), abs=1e-6)
    assert_same_forecasts(journal, live.batch(1, live.times[1000], live.times[1149]))
    assert [entry["buy_label"] is None for entry in journal] == [False] * 146 + [True] * 4
    assert np.mean([entry["sell_label"] for entry in journal[:146]]) == pytest.approx(
        job["result"]["sell"]["base_rate"]
    )
    trades = csv.DictReader(service.http.get(f"/jobs/{job['id']}/trades").text.splitlines())
    made = {each["time"]: each["net_bps"] for each in journal[:146] if each["net_bps"] is not None}
    assert made == pytest.approx({trade["time"]: float(trade["net_bps"]) for trade in trades})
    assert len(made) > 10

    for limit in (1, 30, 97):
        assert live.journal(limit=limit) == journal[-limit:]
    period = {"from": live.times[1031], "to": live.times[1090]}
    assert live.journal(**period) == journal[31:91]
    assert live.get(**period)["report"]["rows"] == 60
    for first in range(30, 36):
        assert_trades_are_the_journals(live, journal[first:91])
    text = service.http.get(f"/watches/{name}/signals?format=csv").text
    assert text.startswith("time,version,buy,sell,signal,late,buy_label,sell_label,net_bps,")
    assert [float(row["buy"]) for row in csv.DictReader(text.splitlines())] == [
        entry["buy"] for entry in journal
    ]


def test_a_repeat_or_a_correction_changes_no_forecast(live, service, name):
    signal = live.feed(40)[-1]
    journal = live.journal()

    for again in (
        BARS.take(slice(1039, 1040)),
        BARS.take(slice(900, 1040)),
        with_close(BARS, 1039, 0.002),
    ):
        assert ok(live.post(again))["signals"] == [signal]
    ok(live.post(with_close(BARS, 1010, -0.002)))

    assert service.ask("probability", name, dataset=name, latest=True)["close"] != signal["close"]
    assert only(live.journal(), *FORECAST, "late") == only(journal, *FORECAST, "late")


def test_an_append_that_is_repeated_under_its_key_gets_the_newest_answer(live):
    request = {"headers": {"Idempotency-Key": "one"}}
    first = ok(live.post(BARS.take(slice(1000, 1001)), **request))
    assert ok(live.post(BARS.take(slice(1000, 1001)), **request)) == first
    assert live.get()["bars"] == 1


def test_a_journal_of_late_bars_does_not_blame_the_threshold(live):
    live.send(200)
    assert "came too late to trade" in live.get()["report"]["verdict"]


def test_bars_behind_a_newer_one_are_scored_and_never_traded(live):
    live.send(2500)
    ok(live.post(BARS.take(slice(3503, 3504))))
    ok(live.post(BARS.take(slice(3400, 3502))))
    ok(live.post(BARS.take(slice(3502, 3520))))

    journal, report = live.journal(), live.get()["report"]
    assert [entry["time"] for entry in journal] == live.times[1000:3520]
    on_time = [live.times[row] for row in (3499, 3503, 3519)]
    assert [entry["time"] for entry in journal if not entry["late"]] == on_time
    assert_same_forecasts(journal[:2500], live.batch(1, live.times[1000], live.times[3499]))
    assert sum(entry["signal"] != "none" for entry in journal) > 500
    assert all(entry["net_bps"] is None for entry in journal if entry["late"])
    assert (report["rows"], report["beats_naive"]) == (2516, True)
    trades = report["trades"]
    assert max(each["count"] for each in [trades, *trades["by_threshold"]]) <= 2
    assert live.journal(limit=25) == journal[-25:]


def test_history_from_before_the_watch_is_not_journalled(live, service, name):
    (signal,) = ok(live.post(BARS.take(slice(1000))))["signals"]

    assert signal["time"] == live.times[999]
    assert (live.journal(), live.get()["report"]) == ([], None)
    assert service.http.get(f"/watches/{name}/signals?format=csv").text.count("\n") == 1


def test_a_forming_bar_is_journalled_only_once_it_has_closed(service, name):
    now = np.datetime64("now", "m").astype("datetime64[us]")
    # The last bar opened at least a minute ago, and closes in minutes.
    times = now - np.timedelta64(1, "m") + (np.arange(1001) - 1000) * np.timedelta64(5, "m")
    live = Live(service, name, Table(BARS.take(slice(1001)).columns, times))

    assert (live.send()["doubt"], live.journal()) == ("forming_bar", [])


def test_a_bar_that_cannot_be_forecast_is_stored_and_gives_no_signal(service, name):
    recipe = {"base": "none", "add": {"busy": "volume / sma(volume, 3)"}}
    live = Live(service, name, BARS, train=CHEAP_MODEL | {"recipe": recipe})
    bars = BARS.take(slice(1000, 1002))
    prices = Table({k: v for k, v in bars.columns.items() if k != "volume"}, bars.time)

    reply = ok(live.post(prices))

    assert (reply["rows"], reply["signals"][0]["signal"]) == (1002, "none")
    assert [(entry["buy"], bool(entry["doubt"])) for entry in live.journal()] == [(None, True)] * 2


def test_replacing_or_trimming_the_dataset_keeps_the_forecasts(live, service, name):
    live.feed(30)
    journal = live.journal()
    halved = {k: v / 2 for k, v in BARS.columns.items()}

    service.upload(name, Table(halved, BARS.time).take(slice(1033)))
    replaced = live.journal()
    assert only(replaced[:26], *FORECAST, "buy_label") == only(journal[:26], *FORECAST, "buy_label")
    assert [entry["late"] for entry in replaced[30:]] == [True, True, False]

    ok(service.http.delete(f"/datasets/{name}/rows", params={"from": live.times[1020]}))
    assert only(live.journal(), *FORECAST) == only(replaced, *FORECAST)
    assert live.get()["report"]["rows"] == 16

    slower = as_csv(BARS.take(slice(None, None, 4)))
    assert name in refused(service.http.put(f"/datasets/{name}", content=slower), 409, "watched")
    assert ok(service.http.get(f"/datasets/{name}"))["rows"] == 1020


def test_each_entry_is_settled_by_its_own_versions_label(live, service, name):
    live.feed(20)
    before = live.journal()
    longer = {"type": "return", "horizon": 9, "atr_multiple": 0}
    service.train(name, dataset=name, **CHEAP_MODEL | {"label": longer})
    live.feed(20)
    assert service.http.delete(f"/models/{name}@1").status_code == 204

    journal, watch = live.journal(), live.get()
    assert [entry["version"] for entry in journal] == [1] * 20 + [2] * 20
    assert journal[:16] == before[:16]
    assert (watch["report"]["horizon"], watch["report"]["rows"]) == (9, 11)
    assert live.steps() == [("activated", 2)]


def test_each_watch_of_a_dataset_answers_and_a_pinned_one_stays(live, service, name):
    pinned = {"model": f"{name}@1", "dataset": name}
    ok(service.http.put(f"/watches/{name}-pinned", json=pinned), 201)
    service.train(name, dataset=name, **CHEAP_MODEL)

    text = live.post(BARS.take(slice(1000, 1001)), params={"format": "csv"}).text

    rows = list(csv.DictReader(text.splitlines()))
    assert [(row["watch"], row["version"]) for row in rows] == [
        (name, "2"),
        (f"{name}-pinned", "1"),
    ]
    assert f"{name}-pinned" in refused(service.http.delete(f"/models/{name}@1"), 409, "watched")


def test_what_is_watched_cannot_be_deleted(live, service, name):
    live.feed(30)
    paths = (f"/models/{name}", f"/models/{name}@1", f"/datasets/{name}")
    for path in paths:
        assert f"watch '{name}'" in refused(service.http.delete(path), 409, "watched")
    assert ok(live.put(promote="never"), 200)["bars"] == 30
    refused(live.put(model="perceptron"), 409, "watch_exists")
    assert name in [watch["name"] for watch in ok(service.http.get("/watches"))]

    assert service.http.delete(f"/watches/{name}").status_code == 204
    refused(service.http.get(f"/watches/{name}"), 404, "watch_not_found")
    assert ok(live.post(BARS.take(slice(1030, 1031))))["signals"] == []
    assert ok(live.put(), 201)["bars"] == 0
    assert live.journal() == []
    for path in (f"/watches/{name}", paths[0], paths[2]):
        assert service.http.delete(path).status_code == 204


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"model": "absent"}, 404, "model_not_found"),
        ({"dataset": "absent"}, 404, "dataset_not_found"),
        ({"model": "frel"}, 422, "not_served"),
        ({"model": "perceptron@1", "retrain_every": 5}, 422, "invalid_request"),
        ({"retrain_every": 0}, 422, "invalid_request"),
        ({"webhook": "file:///tmp/hook"}, 422, "invalid_request"),
        ({"webhook": "http://127.0.0.1:99999/"}, 422, "invalid_request"),
        ({"webhook": "http://127.0.0.1/", "webhook_secret": "short"}, 422, "invalid_request"),
    ],
)
def test_a_watch_that_cannot_work_is_refused(service, name, fields, status, code):
    body = {"model": "perceptron", "dataset": "walk"} | fields
    refused(service.http.put(f"/watches/{name}", json=body), status, code)
    refused(service.http.get(f"/watches/{name}/signals"), 404, "watch_not_found")


def test_max_age_goes_by_the_arrival_of_a_new_bar(live, service, name):
    def ask(max_age, **query):
        query |= {"model": name, "dataset": name, "max_age": max_age}
        return service.http.get("/probability", params={"latest": True} | query)

    ok(ask(600))
    wait_for(lambda: not ask(2).is_success, "the bar to age")
    ok(live.post(with_close(BARS, 999, 0.0001)))
    assert live.times[999] in refused(ask(2), 409, "stale_data")
    live.send()
    ok(ask(2))
    refused(ask(2, latest=False), 422, "conflicting_fields")
