"""`barlens worker` beside an API that has no trainer of its own."""

import os
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from barlens.store.database import Store
from tests.faults import traps as at
from tests.faults.calls import finish, look_up, submit, train, versions, wait_for_attempt
from tests.support.processes import wait_for, wait_until_gone
from tests.support.service import ok


@pytest.fixture(scope="module")
def api(shared_site):
    return shared_site.serve("--no-trainer")


@pytest.fixture
def start_worker(shared_site):
    """Each test's workers are stopped after it."""
    started = []

    def start(**settings):
        started.append(shared_site.worker(**settings))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()


def live_workers(api):
    return ok(api.http.get("/ready"))["workers"]


def test_a_job_waits_for_a_worker_and_outlasts_kill_9_and_sigterm(api, start_worker, traps, name):
    job = submit(api, name)
    assert (look_up(api, job, wait=0.1)["state"], live_workers(api)) == ("queued", 0)
    # With heartbeats that outlast the test, only a look at the pid can explain the takeover.
    with traps.at(at.FITTING):
        killed = start_worker(worker_timeout_seconds=3600)
        traps.caught()
        children = killed.descendants()
        killed.kill()
        wait_until_gone(children)
    assert live_workers(api) == 0

    stopped = start_worker(worker_timeout_seconds=3600)
    stopped.trainer().suspend()
    wait_for_attempt(api, job, 2)
    children = stopped.descendants()
    assert stopped.terminate() == 0
    wait_until_gone(children)
    assert "Traceback" not in stopped.log
    handed_back = look_up(api, job)
    assert (handed_back["state"], handed_back["attempts"]) == ("queued", 1)

    start_worker()
    assert finish(api, job)["attempts"] == 2
    assert versions(api, name) == [1]


def test_a_silent_workers_job_is_taken_over_and_saved_once(
    shared_site, api, start_worker, traps, name
):
    with traps.at(at.ANSWERING):
        silent, job = start_worker(worker_timeout_seconds=2), submit(api, name)
        traps.caught()
        silent.process.suspend()
        while is_write_locked(shared_site.database_url):
            silent.process.resume()
            silent.process.suspend()
    rescuer = start_worker()
    assert finish(api, job)["attempts"] == 2
    assert live_workers(api) == 1
    rescuer.terminate()

    silent.process.resume()
    assert train(api, name)["version"] == 2
    assert versions(api, name) == [1, 2]


def is_write_locked(database_url):
    """A process that was frozen in the middle of a write to SQLite locks out all others."""
    url = sa.make_url(database_url)
    if url.get_backend_name() != "sqlite":
        return False
    try:
        with closing(sqlite3.connect(url.database, timeout=0.2)) as connection:
            connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        return True
    return False


def test_two_workers_train_one_name_at_once_and_get_distinct_versions(
    api, start_worker, traps, name
):
    with traps.at(at.ANSWERING):
        start_worker(), start_worker()
        held = submit(api, name)
        traps.caught()
        assert finish(api, submit(api, name))["version"] == 1
        rest = [submit(api, name, seed=seed) for seed in range(8)]
    made = [finish(api, job)["version"] for job in [held, *rest]]
    assert sorted(made) == versions(api, name)[1:] == list(range(2, 11))


def test_a_job_that_the_queue_took_and_never_started_still_runs(
    shared_site, api, start_worker, traps, name
):
    with traps.at(at.FITTING), closing(Store(shared_site.database_url)) as store:
        start_worker(worker_timeout_seconds=2)
        first = submit(api, name)
        traps.caught()
        dropped = submit(api, name)
        table = "workflow_status" if store.engine.name == "sqlite" else "dbos.workflow_status"
        take = f"""UPDATE {table} SET status = 'PENDING', executor_id =
            (SELECT worker FROM jobs WHERE id = :first) WHERE workflow_uuid = :dropped"""
        with store.engine.begin() as connection:
            connection.execute(sa.text(take), {"first": first["id"], "dropped": dropped["id"]})
    assert finish(api, dropped)["version"] == 2


def test_a_starting_worker_prunes_old_jobs(api, start_worker, name):
    ended = [ok(api.http.post(f"/jobs/{submit(api, name)['id']}/cancel")) for _ in range(3)]
    start_worker(kept_jobs=1)
    wait_for(lambda: ok(api.http.get("/jobs")) == ended[-1:], "the pruning")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_opencl_runs_only_in_the_child_and_at_low_priority(site, device_choice):
    worker = site.worker(backend="opencl", training_priority="low")
    worker.wait_until_warm()
    trainer = worker.trainer()

    def has_opencl(process):
        return any("libpocl" in mapping.path for mapping in process.memory_maps())

    assert (has_opencl(trainer), has_opencl(worker.process)) == (True, False)
    assert len(trainer.threads()) > 2
    assert {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in trainer.threads()} == {10}
    children = worker.descendants()
    worker.kill()
    wait_until_gone(children)
