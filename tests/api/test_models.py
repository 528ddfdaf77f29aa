import numpy as np
import pytest

from tests.support.models import planted
from tests.support.processes import wait_for
from tests.support.service import ok, refused

TABLE = planted()
ROWS = np.column_stack([TABLE.columns[f"x{number}"] for number in range(4)]).tolist()
INLINE = {"rows": ROWS, "buy": TABLE.columns["buy"].tolist()}


def version_served(service, ref):
    return service.ask("softmax", ref, features=ROWS[0])["version"]


def test_versions_can_be_promoted_rolled_back_and_deleted(service):
    http = service.http
    assert service.train("life", "kmeans", **INLINE)["features"] == ["f0", "f1", "f2", "f3"]
    assert service.train("life", "kmeans", seed=1, **INLINE)["version"] == 2
    assert not service.train("life", "kmeans", activate=False, **INLINE)["active"]
    assert [version_served(service, ref) for ref in ("life", "life@1", "life@3")] == [2, 1, 3]

    ok(http.post("/models/life/activate", json={"version": 1}))
    assert version_served(service, "life") == 1
    refused(http.delete("/models/life@1"), 409, "active_version")
    assert http.delete("/models/life@3").status_code == 204
    history = ok(http.get("/models/life/versions"))
    assert [(each["version"], each["active"]) for each in history] == [(1, True), (2, False)]

    assert http.delete("/models/life").status_code == 204
    refused(http.get("/softmax?model=life@1"), 404, "model_not_found")
    assert service.train("life", "kmeans", **INLINE)["version"] == 4


@pytest.mark.parametrize("kind", ["kmeans", "frel", "fptree", "perceptron"])
def test_an_imported_export_answers_identically(service, kind):
    file = service.http.get(f"/models/{kind}/export").content
    copy = ok(service.http.post(f"/models/copy-{kind}/import", content=file), 201)
    for route in copy["serves"]:
        original, imported = (service.ask(route, n, dataset="walk") for n in (kind, copy["name"]))
        assert imported == original | {"model": copy["name"]}

    cut_short = service.http.post(f"/models/copy-{kind}/import", content=file[:-1])
    refused(cut_short, 422, "bad_model_file")
    assert len(ok(service.http.get(f"/models/copy-{kind}/versions"))) == 1


def test_without_wait_the_answer_is_a_job(service):
    body = {"name": "later", "kind": "kmeans", **INLINE}
    response = service.http.post("/models", json=body)
    job = ok(service.http.get(response.headers["location"], params={"wait": 300}))
    assert (response.status_code, job["state"], job["progress"]) == (202, "succeeded", 1)
    assert version_served(service, "later") == job["version"]
    refused(service.http.post(f"/jobs/{job['id']}/cancel"), 409, "job_finished")


def test_a_waiting_client_gets_the_jobs_error(service):
    body = {"name": "twins", "kind": "kmeans", "rows": [[1], [2]] * 5, "params": {"clusters": 3}}
    response = service.http.post("/models?wait=300", json=body)
    assert (response.status_code, "distinct" in response.json()["detail"]) == (422, True)
    refused(service.http.get("/models/twins"), 404, "model_not_found")


def test_a_running_job_shows_progress_and_can_be_cancelled(service):
    train = {"kind": "perceptron", "dataset": "walk"}
    url = service.http.post("/evaluations", json={"train": train, "step": 7}).headers["location"]
    wait_for(lambda: ok(service.http.get(url))["progress"], "progress")
    assert ok(service.http.post(f"{url}/cancel"))["state"] == "cancelled"
    assert service.train("after-cancel", "kmeans", **INLINE)["version"] == 1


def test_a_repeat_with_its_key_trains_once(service):
    def send(**fields):
        body = {"name": "once", "kind": "kmeans", **INLINE, **fields}
        return service.http.post("/models?wait=300", json=body, headers={"Idempotency-Key": "k"})

    assert [ok(send(), 201)["version"] for _ in range(2)] == [1, 1]
    assert send(seed=1).status_code == 409


def test_a_walk_forward_gives_folds_and_signals(service):
    body = {"train": {"kind": "kmeans", "dataset": "walk"}, "folds": 2}
    job = ok(service.http.post("/evaluations?wait=300", json=body), 200)
    lines = service.http.get(f"/jobs/{job['id']}/signals").text.splitlines()
    assert (len(job["result"]["folds"]), len(lines)) == (2, job["result"]["rows"] + 1)
    released = "time,usable_from,close,buy,sell,signal,unfamiliar,fold,row"
    assert lines[0] == (f"{released},proven,stop,target,exit_after,dataset")


def test_the_holdout_sample_is_what_the_unrefitted_model_says(service):
    service.train("refitted", "kmeans", dataset="walk")
    sample = ok(service.http.get("/models/refitted/holdout"))
    period = {"from": sample["time"][0], "to": sample["time"][-1]}
    reply = service.ask("probability", "kmeans", dataset="walk", **period)
    assert sample["buy"] == pytest.approx(reply["buy"], abs=1e-4)


def test_a_part_that_the_kind_lacks_is_named(service):
    assert len(ok(service.http.get("/models/perceptron/loss"))["validation"]) > 1
    assert "no rules" in refused(service.http.get("/models/kmeans/rules"), 422, "not_served")


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"params": {"cluster": 3}}, "invalid_request", "`params.cluster`"),
        ({"select": {"top": 0}}, "invalid_request", "`select.top`"),
        ({"rows": [[1, 2], [3]]}, "wrong_width", "rows[1]"),
        ({"rows": None}, "no_data", "`dataset`"),
        ({"columns": ["a", "a"]}, "invalid_request", "twice"),
    ],
)
def test_a_bad_request_is_refused_at_once(service, fields, code, named):
    response = service.http.post("/models", json={"name": "x", "kind": "kmeans"} | INLINE | fields)
    assert named in refused(response, 422, code)


def test_inline_rows_with_a_time_column_are_a_series(service, walk):
    epochs = walk.time.astype("datetime64[s]").astype(int)
    rows = np.column_stack([epochs, *walk.columns.values()]).tolist()
    fields = {"columns": ["time", *walk.columns], "refit": False}
    inline = service.train("inline-bars", "kmeans", rows=rows, **fields)
    stored = ok(service.http.get("/models/kmeans"))["report"]
    inline["report"]["trades"]["by_symbol"][0]["symbol"] = "WALK"
    assert inline["report"] == stored
    backwards = {"name": "x", "kind": "kmeans", "rows": rows[::-1], **fields}
    assert "oldest first" in refused(service.http.post("/models", json=backwards), 422, "bad_time")
