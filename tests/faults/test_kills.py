"""kill -9 of each process, at each stage of a job."""

import httpx
import pytest

from tests.faults import traps as at
from tests.faults.calls import finish, kmeans, predict, submit, train, versions, wait_for_attempt
from tests.support.jobs import labelled_csv
from tests.support.processes import wait_until_gone
from tests.support.service import ok, refused
from tests.support.workers import worker_of


def assert_invisible(service, name):
    assert name not in [model["name"] for model in ok(service.http.get("/models"))]
    refused(predict(service, name), 404, "model_not_found")


def assert_saved_once(service, name):
    # Jobs run in order, so a second run of the first would end before this one.
    assert train(service, name)["version"] == 2
    assert versions(service, name) == [1, 2]
    assert ok(predict(service, f"{name}@1"))["softmax"] == ok(predict(service, name))["softmax"]


@pytest.mark.parametrize(
    ("point", "attempts"),
    [(at.CLAIMING, 1), (at.FITTING, 2), (at.SAVING, 2), (at.SAVED, 1)],
    ids=["claiming", "fitting", "saving", "saved"],
)
def test_a_killed_workers_job_is_saved_once(served, traps, name, point, attempts):
    worker = worker_of(served)
    with traps.at(point):
        job = submit(served, name)
        traps.caught()
        if point != at.SAVED:
            assert_invisible(served, name)
        children = worker.children(recursive=True)
        worker.kill()
        wait_until_gone([worker, *children])
    assert finish(served, job)["attempts"] == attempts
    assert_saved_once(served, name)


def test_a_job_outlasts_two_deaths_of_its_training_process(served, traps, name):
    with traps.at(at.LOADING):
        job = submit(served, name)
        loading = traps.caught()
        loading.suspend()
    with traps.at(at.ANSWERING):
        loading.kill()
        answering = traps.caught()
        assert_invisible(served, name)
        answering.kill()
    assert finish(served, job)["attempts"] == 3
    assert_saved_once(served, name)


def test_a_job_that_keeps_killing_its_process_fails_alone(served, traps, name, in_background):
    ok(served.http.put(f"/datasets/{name}", content=labelled_csv()))
    walk = {"train": kmeans(None, dataset=name, buy="up", sell="down"), "folds": 2}
    key = {"Idempotency-Key": name}
    with traps.at("send Progressed fold 1"):
        poison = ok(served.http.post("/evaluations", json=walk, headers=key), 202)
        waiting = in_background(served.http.post, "/evaluations?wait=200", json=walk, headers=key)
        bystander = submit(served, name)
        trainer = traps.caught()
        trainer.suspend()
    for attempt in (2, 3):
        with traps.at("send Progressed fold 1"):
            trainer.kill()
            trainer = traps.caught()
            wait_for_attempt(served, poison, attempt)
            trainer.suspend()
    trainer.kill()

    assert "signal 9" in refused(waiting.result(), 503, "job_crashed")
    signals = served.http.get(f"/jobs/{poison['id']}/signals")
    assert "signal 9" in refused(signals, 404, "no_signals")
    assert finish(served, bystander)["attempts"] == 1


@pytest.mark.parametrize("point", [at.ACCEPTING, at.FITTING], ids=["accepting", "waiting"])
def test_a_request_to_a_killed_api_can_be_repeated_and_trains_once(
    shared_site, served, traps, name, point, in_background
):
    replica = shared_site.serve("--no-trainer")
    request = {"json": kmeans(name), "headers": {"Idempotency-Key": name}}
    with traps.at(point):
        waiting = in_background(replica.http.post, "/models?wait=200", **request)
        traps.caught()
        replica.kill()
        assert isinstance(waiting.exception(), httpx.TransportError)
        accepted = [job for job in ok(served.http.get("/jobs")) if job["model"] == name]
        assert len(accepted) == (point == at.FITTING)
        assert_invisible(served, name)
    assert ok(served.http.post("/models?wait=200", **request), 201)["version"] == 1
    assert_saved_once(served, name)
