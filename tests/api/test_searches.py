"""POST /searches, through a real service."""

import csv
import io
import json

import pytest

from tests.support.searches import QUICK, hinted_walk
from tests.support.service import ok, refused

TRAIN = QUICK | {"dataset": "hinted"}
SEARCH = {"train": TRAIN, "vary": {"recipe.add.move": list("wxyz"), "threshold": [0.5, 0.55]}}


@pytest.fixture(scope="module")
def job(service):
    service.upload("hinted", hinted_walk(3000, seed=1))
    return ok(service.http.post("/searches?wait=300", json=SEARCH), 200)


def trades(service, job, **query):
    reply = service.http.get(f"/jobs/{job['id']}/trades", params=query)
    assert reply.status_code == 200, reply.text
    return list(csv.DictReader(io.StringIO(reply.text)))


def test_a_search_finds_the_edge_that_one_formula_sees(job):
    result = job["result"]
    assert (job["kind"], job["state"], job["progress"]) == ("search", "succeeded", 1)
    assert result["proven"]
    assert result["verdict"].startswith("Proven: 8 variants were tried.")
    passed = [trial["values"] for trial in result["trials"] if trial["p_value"] < 0.05]
    assert passed == [trial["values"] for trial in result["trials"][:2]]
    assert {values["recipe.add.move"] for values in passed} == {"y"}


def test_the_files_hold_the_trades_that_the_result_adds_up(service, job):
    result = job["result"]
    on_folds, locked = trades(service, job), trades(service, job, final=True)
    for rows, figures in [(on_folds, result["trials"][0]), (locked, result["final"])]:
        assert len(rows) == figures["trades"]["count"]
        total = sum(float(row["net_bps"]) for row in rows)
        assert total == pytest.approx(figures["trades"]["total_bps"])
    assert result["folds_from"][0] <= on_folds[0]["time"]
    assert on_folds[-1]["exit_time"] < result["locked_from"] <= locked[0]["time"]


def test_best_is_ready_to_post(service, job):
    best = job["result"]["best"]
    model = ok(service.http.post("/models?wait=300", json=best | {"name": "found"}), 201)
    assert model["recipe"]["add"] == {"move": "y"}
    assert model["threshold"] == job["result"]["trials"][0]["values"]["threshold"]


def test_a_repeat_gives_the_same_trials_and_counts_the_first(service, job):
    again = ok(service.http.post("/searches?wait=300", json=SEARCH))["result"]
    assert again["trials"] == job["result"]["trials"]
    assert again["earlier_searches"] == job["result"]["earlier_searches"] + 1


def test_without_waiting_it_gives_its_job_once_for_a_key(service, job):
    body, key = {"train": TRAIN | {"to": "2020-03-01"}}, {"Idempotency-Key": "one-search"}
    first, second = (ok(service.http.post("/searches", json=body, headers=key), 202) for _ in "12")
    assert first["id"] == second["id"]
    result = ok(service.http.get(f"/jobs/{first['id']}?wait=300"))["result"]
    assert "1 variant was tried" in result["verdict"]


def test_a_failed_trial_is_listed_and_the_rest_go_on(service, job):
    body = {"train": TRAIN, "vary": {"recipe.add.move": ["log(-close)", "y"]}}
    good, bad = ok(service.http.post("/searches?wait=300", json=body))["result"]["trials"]
    assert (good["values"], good["error"]) == ({"recipe.add.move": "y"}, None)
    assert (bad["error"]["code"], bad["trades"], bad["p_value"]) == ("undefined_feature", None, 1)


def test_a_bad_grid_starts_no_job(service, job):
    jobs = len(ok(service.http.get("/jobs?limit=1000")))
    missing = {"train": TRAIN, "vary": {"dataset": ["hinted", "absent"]}}
    detail = refused(service.http.post("/searches", json=missing), 404, "dataset_not_found")
    assert detail.startswith('In trial 2 (dataset = "absent"): ')
    fixed = {"train": TRAIN, "vary": {"cost_bps": [0, 1]}}
    detail = refused(service.http.post("/searches", json=fixed), 422, "invalid_request")
    assert "`cost_bps` cannot vary" in detail
    assert len(ok(service.http.get("/jobs?limit=1000"))) == jobs


@pytest.mark.parametrize(
    ("fields", "status", "code", "words"),
    [
        ({"train": {"rows": [[1.5, 2.5]] * 120_000}}, 413, "search_too_large", "as a dataset"),
        ({"vary": {"x": json.loads("[" * 400 + "]" * 400)}}, 422, "invalid_request", "nested"),
        ({"vary": {f"x{n}": [0] for n in range(301)}}, 422, "invalid_request", "at most 300"),
    ],
    ids=["rows", "deep", "wide"],
)
def test_an_outsized_request_is_refused(service, fields, status, code, words):
    request = {"json": {"train": TRAIN} | fields, "headers": {"Idempotency-Key": "outsized"}}
    assert words in refused(service.http.post("/searches", **request), status, code)
