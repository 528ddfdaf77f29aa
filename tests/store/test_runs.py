import os

import pytest

from barlens.errors import UnavailableError
from barlens.store.chunks import Chunk
from barlens.store.jobs import JobFilter, NewJob, Success
from barlens.store.models import NewModel
from barlens.store.workers import WorkerIdentity
from tests.support.databases import fill_disk
from tests.support.tables import stored_chunks

TRAINED = Success(model=NewModel("a", b"blob", {}, activate=True))
ERROR = {"code": "job_crashed"}


def add_job(store, job_id="job", enqueue=lambda connection: None):
    job = NewJob(job_id, "training", "a", None, {"data": [Chunk.of(b"rows")]}, None)
    return store.jobs.add(job, 100, enqueue)


def test_a_job_that_cannot_be_enqueued_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError):
        add_job(store, enqueue=lambda connection: 1 / 0)
    assert (store.jobs.get("job"), stored_chunks(store)) == (None, set())


def test_a_job_that_runs_twice_is_saved_once(store):
    add_job(store)
    runs = store.runs
    assert [runs.claim("job", worker) for worker in ("old", "old", "new")] == [True, True, False]
    assert runs.crash("job", "old", 3, ERROR)
    assert runs.claim("job", "new")
    runs.report("job", "old", "stale", 0.5)
    assert store.jobs.get("job")["stage"] is None
    assert not runs.crash("job", "old", 1, ERROR)
    saves = [runs.succeed("job", worker, TRAINED) for worker in ("old", "new", "new")]
    assert saves == [False, True, False]
    job = store.jobs.get("job")
    assert (job["state"], job["version"], job["attempts"]) == ("succeeded", 1, 2)
    assert len(store.models.versions("a")) == 1
    assert stored_chunks(store) == set()


def test_nothing_is_saved_after_a_cancel(store):
    add_job(store)
    store.runs.claim("job", "worker")
    store.jobs.cancel("job")
    assert not store.runs.succeed("job", "worker", TRAINED)
    assert not store.runs.claim("job", "worker")
    assert not store.runs.crash("job", "worker", 3, ERROR)
    assert not store.runs.fail("job", ERROR)
    assert (store.jobs.get("job")["state"], store.models.list()) == ("cancelled", [])


def test_a_model_that_cannot_be_saved_does_not_finish_its_job(store):
    add_job(store)
    store.runs.claim("job", "worker")
    fill_disk(store)
    large = Success(model=NewModel("a", os.urandom(1 << 20), {}, activate=True))
    with pytest.raises(UnavailableError):
        store.runs.succeed("job", "worker", large)
    assert (store.runs.open_jobs(), store.models.list()) == ({"job": "worker"}, [])
    assert store.jobs.chunks("job") == {"data": [Chunk.of(b"rows")]}


def test_deaths_use_up_attempts_and_hand_backs_do_not(store):
    add_job(store)
    for _ in range(5):
        assert store.runs.claim("job", "worker")
        store.runs.hand_back("job", "worker")
    for state in ("queued", "queued", "failed"):
        assert store.runs.claim("job", "worker")
        assert store.runs.crash("job", "worker", 3, ERROR) == (state == "queued")
        assert store.jobs.get("job")["state"] == state
    assert store.jobs.get("job")["error"] == ERROR


def test_a_job_may_overtake_unless_it_is_large_or_trains_a_name_that_is_waiting(store):
    for job_id, kind, model, size in [
        ("running", "training", "a", 1),
        ("same-name", "training", "a", 2),
        ("scoring", "evaluation", "a", 3),
        ("large", "training", "b", 11),
        ("other-name", "training", "c", 10),
    ]:
        job = NewJob(job_id, kind, model, None, {"data": [Chunk.of(bytes(size))]}, None)
        store.jobs.add(job, 100, lambda connection: None)
    store.runs.claim("running", "worker")
    assert store.runs.may_overtake(max_bytes=10) == ["other-name", "scoring"]


def test_pruning_keeps_open_jobs_and_those_that_ended_last(store):
    for job_id in ("open", "a", "b", "c"):
        add_job(store, job_id)
    for job_id in "cba":
        store.runs.claim(job_id, "worker")
        store.runs.succeed(job_id, "worker", Success(outputs={"out": [Chunk.of(job_id.encode())]}))
    store.jobs.prune(keep=2)
    assert [job["id"] for job in store.jobs.newest(10, JobFilter())] == ["b", "a", "open"]
    assert stored_chunks(store) == {Chunk.of(kept).sha256 for kept in (b"rows", b"a", b"b")}


def test_a_worker_is_live_until_its_heartbeat_expires(store):
    worker = WorkerIdentity("worker", None, 1)
    store.workers.beat(worker, timeout_seconds=-1)
    assert store.workers.live() == set()
    store.workers.beat(worker, timeout_seconds=600)
    store.workers.forget_expired()
    assert store.workers.live() == {"worker"}
    store.workers.forget("worker")
    assert store.workers.live() == set()
