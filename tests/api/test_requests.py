"""Requests as MetaTrader and curl really send them."""

import json
import re
import urllib.error
import urllib.request

import numpy as np
import pytest

from tests.support.bars import as_csv, as_json_bars
from tests.support.service import ok, refused

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
SPELLINGS = pytest.mark.parametrize(
    "spell",
    [
        lambda body: body,
        lambda body: b"\xef\xbb\xbf" + body,
        lambda body: body + b"\0",
        lambda body: body + b'\0\xff\xfe"left over"}\0',
        lambda body: b"\r\n " + body + b"\r\n",
    ],
    ids=["plain", "bom", "nul", "nul and old bytes", "spaces"],
)


@SPELLINGS
@pytest.mark.parametrize("headers", [FORM, {}, {"Content-Type": "text/plain"}])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/softmax", {"model": "kmeans", "features": [0.5] * 162}),
        ("/features/", {"dataset": "walk", "latest": True}),
        ("/models/kmeans/activate/", {"version": 1}),
    ],
)
def test_json_is_read_however_it_is_labelled(service, spell, headers, path, body):
    response = service.http.post(path, content=spell(json.dumps(body).encode()), headers=headers)
    assert ok(response, 200) == ok(service.http.post(path.rstrip("/"), json=body))


@SPELLINGS
def test_metatrader_can_append_bars(service, walk, spell):
    body = spell(json.dumps(as_json_bars(walk)[:3]).encode())
    assert ok(service.http.post("/datasets/sent/rows", content=body, headers=FORM))["rows"] == 3


def test_a_csv_loses_only_a_final_nul(service, walk):
    text = as_csv(walk.take(slice(5)))
    assert ok(service.http.put("/datasets/nul", content=text + b"\0"))["rows"] == 5
    assert (
        ok(service.http.put("/datasets/nul", content=text.decode().encode("utf-16")))["rows"] == 5
    )


@pytest.mark.parametrize(
    ("number", "code", "named"),
    [
        ("NaN", "not_finite", "features[2]"),
        ("1e999", "not_finite", "features[2]"),
        ("-Infinity", "not_finite", "features[2]"),
        ("-nan(ind)", "not_finite", "column 3"),
        ("null", "invalid_request", "features[2]"),
        ("1.7976931348623157e308", "value_too_large", "features[2] ('body_0')"),
    ],
)
def test_a_value_that_is_not_ready_is_named_with_its_likely_cause(service, number, code, named):
    values = ",".join(["0", "0", number, *["0"] * 159])
    body = f'{{"model":"kmeans","features":[{values}]}}'
    detail = refused(service.http.post("/softmax", content=body, headers=FORM), 422, code)
    assert named in detail
    assert "not ready" in detail


@pytest.mark.parametrize("path", ["/softmax", "/models"])
@pytest.mark.parametrize(
    "body", [b'{"model": "\xff"}', b"{'model': 1}", b"[" * 100_000, b'{"model":"\\ud800"}', b"a=1"]
)
def test_broken_json_is_refused(service, path, body):
    assert "JSON" in refused(service.http.post(path, content=body), 422, "invalid_json")


@pytest.mark.parametrize(
    "url", ["/weights?model=frel&fromat=csv", "/jobs?fromat=1", "/models?fromat"]
)
def test_a_misspelt_query_is_not_ignored(service, url):
    assert "fromat" in refused(service.http.get(url), 422, "invalid_request")


def test_no_route_takes_a_parameter_twice(service):
    for path, methods in ok(service.http.get("/openapi.json"))["paths"].items():
        for method in methods:
            url = re.sub(r"{\w+}", "absent", path) + "?limit=1&limit=1"
            assert "'limit' twice" in refused(
                service.http.request(method, url), 422, "invalid_request"
            )


@pytest.mark.parametrize("path", ["/models", "/jobs", "/datasets", "/models/kmeans/versions"])
def test_the_pages_of_a_list_add_up_to_it(service, path):
    def names(**page):
        return [each.get("id") or each["name"] for each in ok(service.http.get(path, params=page))]

    whole = names()
    assert names(limit=1) == whole[:1] != []
    assert names(limit=1) + names(limit=2, offset=1) == whole[:3]
    assert names(offset=10_000) == []


MANY_ROWS = np.random.default_rng(0).normal(size=(1200, 162))


@pytest.mark.parametrize("indent", [None, 1])
def test_a_body_that_is_parsed_in_blocks_gives_the_same_answers(service, indent):
    body = json.dumps({"rows": MANY_ROWS.tolist(), "model": "kmeans"}, indent=indent)
    parts = [
        service.ask("softmax", "kmeans", rows=rows.tolist()) for rows in np.split(MANY_ROWS, 20)
    ]
    expected = np.concatenate([part["distance"] for part in parts])
    np.testing.assert_allclose(
        ok(service.http.post("/softmax", content=body))["distance"], expected, 1e-5
    )


@pytest.mark.parametrize(
    ("row", "code", "named"),
    [
        ("[1,NaN]", "not_finite", "`rows[1000][1]`"),
        ("[1,null]", "invalid_request", "`rows[1000][1]`"),
        ("[1,2]", "wrong_width", "rows[1000] has 2"),
        ("[]", "invalid_request", "`rows[1000]`"),
        ("7", "invalid_request", "`rows[1000]`"),
        ("[1,,2]", "invalid_json", "[1,,2]"),
        ("[[1]]", "invalid_json", "JSON"),
    ],
)
def test_a_fault_in_a_late_block_is_named(service, row, code, named):
    rows = list(map(str, MANY_ROWS.tolist()))
    rows[1000] = row
    body = '{"model":"kmeans","rows":[' + ",".join(rows) + "]}"
    assert named in refused(service.http.post("/softmax", content=body), 422, code)


def test_a_large_request_is_told_from_its_repeat(service):
    def send(rows):
        train = {"kind": "kmeans", "rows": rows.tolist(), "side": [1, -1, 0] * 400}
        body = {"train": train | {"params": {"clusters": 2}}, "folds": 1}
        return service.http.post(
            "/evaluations?wait=300", json=body, headers={"Idempotency-Key": "large"}
        )

    assert ok(send(MANY_ROWS), 200)["id"] == ok(send(MANY_ROWS), 200)["id"]
    refused(send(MANY_ROWS[::-1]), 409, "idempotency_key_reused")


def test_the_query_and_the_body_may_not_disagree(service):
    response = service.http.post("/weights?model=frel", json={"model": "fptree"})
    assert "`model`" in refused(response, 422, "conflicting_fields")


def test_a_client_that_is_still_sending_gets_its_refusal(service):
    request = urllib.request.Request(f"{service.url}/softmax", b" " * (65 << 20))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert "BARLENS_MAX_BODY_BYTES" in json.load(refusal.value)["detail"]


@pytest.mark.parametrize("shape", ["[{}]", "[[{},1,1,1,1]]", "[[0,{},1,1,1]]"])
def test_deep_nesting_in_a_bar_is_a_bad_bar(service, shape):
    body = '{"model":"kmeans","bars":' + shape.format("[" * 1000 + "]" * 1000) + "}"
    response = service.http.post("/softmax", content=body)
    assert (response.status_code, "bars[0]" in response.text) == (422, True)


def test_routing_errors_are_problems_too(service):
    assert "/docs" in refused(service.http.get("/nowhere"), 404, "not_found")
    assert "PUT" in refused(service.http.put("/models"), 405, "method_not_allowed")


def test_an_upload_may_be_a_form(service, walk):
    plain = ok(service.http.get("/datasets/walk"))
    sent = ok(service.http.put("/datasets/form", files={"file": ("w.csv", as_csv(walk))}), 201)
    assert sent["sha256"] == plain["sha256"]
    misnamed = service.http.put("/datasets/form", files={"upload": b"a\n1"})
    assert "`file`" in refused(misnamed, 422, "bad_form")
    assert ok(service.http.get("/datasets/form")) == sent


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/features", {"dataset": "walk", "latest": True}),
        ("/evaluations", {"model": "kmeans", "dataset": "walk"}),
    ],
)
def test_another_symbol_in_the_query_is_refused(service, path, body):
    response = service.http.post(path, params={"symbol": "GOLD"}, json=body)
    assert "'WALK'" in refused(response, 422, "wrong_symbol")
