import csv
import io

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.bars import as_csv, as_json_bars, as_json_objects
from tests.support.models import planted, with_columns
from tests.support.service import ok, refused

SERVED = [
    ("kmeans", "softmax", "softmax"),
    ("kmeans", "probability", "buy"),
    ("frel", "weights", "weighted"),
    ("fptree", "probability", "sell"),
    ("fptree", "weights", "weighted"),
    ("perceptron", "probability", "buy"),
    ("perceptron", "softmax", "softmax"),
]


@pytest.fixture(scope="module")
def features(service):
    return ok(service.http.post("/features", json={"dataset": "walk"}))


def read_csv(response):
    assert response.headers["content-type"].startswith("text/csv"), response.text
    return list(csv.DictReader(io.StringIO(response.text)))


@pytest.mark.parametrize(("model", "route", "field"), SERVED)
def test_every_input_gives_the_same_answer(service, walk, features, model, route, field):
    vector, names, bars = features["rows"][-1], features["names"], walk.take(slice(-220, None))

    def ask_csv(text):
        return ok(service.http.post(f"/{route}?model={model}", content=text))[field]

    expected = service.ask(route, model, features=vector)[field]
    for found in [
        service.ask(route, model, features=dict(zip(names[::-1], vector[::-1], strict=True)))[
            field
        ],
        service.ask(route, model, rows=features["rows"][-3:])[field][-1],
        service.ask(route, model, rows=[vector[::-1]], columns=names[::-1])[field][0],
        service.ask(route, model, dataset="walk")[field][-1],
        ok(service.http.get(f"/{route}?model={model}&dataset=walk&latest=true"))[field],
        ask_csv(",".join(map(repr, vector)))[0],
        ask_csv(",".join(names[::-1]) + "\n" + ",".join(map(repr, vector[::-1])))[0],
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    for found in [
        service.ask(route, model, bars=as_json_bars(bars))[field],
        service.ask(route, model, bars=as_json_objects(bars)[::-1])[field],
        ask_csv(as_csv(bars)),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_softmax_is_the_formula_over_the_published_centres(service, features):
    clusters, rows = ok(service.http.get("/models/kmeans/clusters")), features["rows"][:93]
    offsets = (np.array(rows)[:, None] - clusters["centers"]) / clusters["deviation"]
    distances = (offsets**2).sum(axis=2)
    exponentials = np.exp(1 - distances / distances.max(axis=1, keepdims=True))
    reply = service.ask("softmax", "kmeans", rows=rows)
    np.testing.assert_allclose(
        reply["softmax"], exponentials / exponentials.sum(axis=1, keepdims=True), rtol=1e-5
    )
    np.testing.assert_allclose(reply["distance"], distances.min(axis=1), rtol=1e-6)
    assert reply["cluster"] == distances.argmin(axis=1).tolist()


def test_weights_run_heaviest_first_and_weight_the_scaled_input(service, features):
    ranking, rows = ok(service.http.get("/weights?model=frel")), np.array(features["rows"][:-1])
    assert ranking["weights"] == sorted(ranking["weights"], reverse=True)
    assert [features["names"][index] for index in ranking["index"]] == ranking["names"]
    weights = np.array(ranking["weights"])[np.argsort(ranking["index"])]
    weighted = service.ask("weights", "frel", features=rows[0].tolist())["weighted"]
    np.testing.assert_allclose(weighted, (rows[0] - rows.mean(0)) / rows.std(0) * weights)


@pytest.mark.parametrize("model", ["kmeans", "fptree", "perceptron"])
def test_a_report_can_be_recomputed_from_replies(service, walk, model):
    report = ok(service.http.get(f"/models/{model}"))["report"]
    reply = service.ask(
        "probability", model, dataset="walk", **{k: report[k] for k in ("from", "to")}
    )
    bar = walk.time.searchsorted(np.array(reply["time"], "datetime64[us]"))
    low, close, buy = walk.columns["low"], walk.columns["close"], np.array(reply["buy"])
    label = (low[bar] < low[bar - 1]) & (low[bar] <= low[bar + 1])
    signal, figures = np.array(reply["signal"]) == "buy", report["buy"]
    chance = np.mean((figures["training_base_rate"] - label) ** 2)
    assert (len(bar), signal.sum()) == (report["rows"], figures["signals"])
    assert figures["brier_skill"] == pytest.approx(
        1 - np.mean((buy - label) ** 2) / chance, abs=1e-6
    )
    assert figures["auc"] == pytest.approx(roc_auc_score(label, buy), abs=1e-6)
    if signal.any():
        gain = (close[bar + 1] / close[bar] - 1)[signal].mean()
        assert figures["mean_return_bps"] == pytest.approx(1e4 * gain)
    assert not any(reply["in_sample"])


def test_dataset_rows_say_when_they_are_usable_and_whether_they_were_learned(service):
    reply = service.ask("probability", "fptree", dataset="walk")
    time, usable = (np.array(reply[field], "datetime64[s]") for field in ("time", "usable_from"))
    until = np.datetime64(ok(service.http.get("/models/fptree"))["trained_until"])
    assert len(time) == 1500 - 219
    assert set(usable - time) == {np.timedelta64(3600, "s")}
    assert reply["in_sample"] == (time < until).tolist()


def test_the_signal_is_the_larger_side_at_the_threshold(service):
    reply = service.ask("probability", "perceptron", dataset="walk", threshold=0.3)
    expected = [
        "none" if max(buy, sell) < 0.3 else "buy" if buy > sell else "sell"
        for buy, sell in zip(reply["buy"], reply["sell"], strict=True)
    ]
    assert reply["signal"] == expected
    assert set(expected) == {"buy", "sell", "none"}


def test_an_explanation_holds_rules_that_the_row_meets(service, features):
    reply = service.ask("probability", "fptree", rows=features["rows"][:200], explain=True)
    explained = 0
    for number, explanation in enumerate(reply["explanation"]):
        row = dict(zip(features["names"], features["rows"][number], strict=True))
        by_side = {rule["side"]: rule for rule in explanation["rules"]}
        for side in ("buy", "sell"):
            assert reply[f"{side}_confidence"][number] == by_side.get(side, {}).get("confidence")
        for condition in (c for rule in by_side.values() for c in rule["conditions"]):
            value = row[condition["feature"]]
            assert condition["low"] is None or condition["low"] <= value
            assert condition["high"] is None or value <= condition["high"]
            explained += 1
    assert explained > 20
    nearest = service.ask("softmax", "kmeans", features=features["rows"][0], explain=True)
    assert nearest["explanation"]["cluster"] == nearest["cluster"]


@pytest.mark.parametrize(("model", "route", "field"), SERVED)
def test_csv_holds_the_same_numbers_under_the_same_header(service, features, model, route, field):
    url = f"/{route}?model={model}&format=csv"
    many = read_csv(service.http.post(url, json={"dataset": "walk"}))
    (one,) = read_csv(service.http.post(url, json={"features": features["rows"][0]}))
    reply = service.ask(route, model, dataset="walk")
    assert list(one) == list(many[0])
    assert [row["time"] for row in many] == reply["time"]
    expected = np.array(reply[field]).reshape(len(many), -1)
    names = [field] if field in one else list(one)[-expected.shape[1] :]
    assert [[float(row[name]) for name in names] for row in many] == expected.tolist()


def test_a_column_name_cannot_become_a_formula(service):
    names, table = ["=cmd|x", '@a,"b', " +1", "a;-2"], planted()
    rows = np.column_stack(list(table.columns.values())[:4]).tolist()
    service.train("formulas", "frel", rows=rows, columns=names, target=table.columns["x0"].tolist())
    safe = ["'=cmd|x", "'@a,\"b", "' +1", "a;'-2"]
    ranking = read_csv(service.http.get("/weights?model=formulas&format=csv"))
    assert {row["name"] for row in ranking} == set(safe)
    body = {"model": "formulas", "features": rows[0], "format": "csv"}
    assert list(read_csv(service.http.post("/weights", json=body))[0])[-4:] == safe


def test_a_tables_incomplete_rows_are_left_out_by_number(service):
    table = planted()
    table.columns["x2"][[0, 5]] = np.nan
    service.upload("holes", table)
    service.train("holes", "fptree", dataset="holes", buy="buy", sell="sell")
    reply = service.ask("probability", "holes", dataset="holes")
    assert reply["row"][:5] == [1, 2, 3, 4, 6]
    service.upload("holes", with_columns(table, x0=np.append(table.columns["x0"][:-1], np.nan)))
    latest = service.http.get("/probability?model=holes&dataset=holes&latest=true")
    assert "newest row" in refused(latest, 422, "empty_cell")


@pytest.mark.parametrize(
    ("body", "status", "code", "named"),
    [
        ({"features": [1.0] * 161}, 422, "wrong_width", "162"),
        ({"rows": [[1.0] * 162, [1.0]]}, 422, "wrong_width", "rows[1]"),
        ({"features": {"rsi_0": 1, "rsi": 2}}, 422, "wrong_features", "unknown 'rsi'"),
        ({"features": [1e99] * 162}, 422, "overflow", "units"),
        ({"features": [0] * 162, "rows": [[0]]}, 422, "conflicting_fields", "only one"),
        ({"features": [0] * 162, "symbol": "GOLD"}, 422, "wrong_symbol", "'WALK'"),
        ({"dataset": "walk", "from": "2999-01-01"}, 422, "empty_period", "from"),
        ({"dataset": "nothing"}, 404, "dataset_not_found", "'nothing'"),
        ({"model": "kmeans@9", "dataset": "walk"}, 404, "model_not_found", "version 9"),
        ({"model": "fptree", "dataset": "walk"}, 422, "not_served", "/weights and /probability"),
        ({"feature": [1]}, 422, "invalid_request", "`feature`"),
        ({}, 422, "no_input", "`bars`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(service, body, status, code, named):
    response = service.http.post("/softmax", json={"model": "kmeans"} | body)
    assert named in refused(response, status, code)


def test_an_empty_csv_row_cannot_shift_the_answers(service):
    rows = "\n".join([",".join(["0.5"] * 162), "," * 161, ",".join(["1.5"] * 162)])
    refused(service.http.post("/softmax?model=kmeans", content=rows), 422, "skipped_rows")


def test_too_few_bars_and_other_bars_are_refused(service, walk):
    def send(**fields):
        return service.http.post("/probability", json={"model": "fptree", **fields})

    assert "220" in refused(send(bars=as_json_bars(walk)[:219]), 422, "too_few_bars")
    assert "4 hours" in refused(send(bars=as_json_bars(walk)[::4]), 422, "wrong_spacing")
    unfilled = [*as_json_bars(walk)[:219], [str(walk.time[219]), 0, 0, 0, 0]]
    assert "bars[219] are all 0" in refused(send(bars=unfilled), 422, "bad_value")
    service.upload("gold", walk, symbol="GOLD")
    assert "'GOLD'" in refused(send(dataset="gold"), 422, "wrong_symbol")


def test_answers_can_be_joined_to_a_table_whose_times_repeat(service):
    lines = [f"2024-01-{1 + n // 3:02},S{n % 3},{n % 7},{int(n % 7 > 3)}" for n in range(60)]
    ok(service.http.put("/datasets/panel", content="\n".join(["date,symbol,x,buy", *lines])))
    service.train("panel", "fptree", dataset="panel", buy="buy", exclude=["symbol", "date"])
    part = service.ask("probability", "panel", dataset="panel", **{"from": "2024-01-19"})
    assert part["row"] == list(range(54, 60))
    body = "\n".join(["[date],symbol,x,buy", lines[55], lines[0]])
    sent = ok(service.http.post("/probability?model=panel", content=body))
    assert (sent["signal"], sent["time"][0]) == (["buy", "none"], part["time"][1])
    footer = service.http.post("/probability?model=panel", content=f"{body}\n#REF!,#REF!")
    refused(footer, 422, "skipped_rows")
