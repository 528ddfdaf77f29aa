"""Real processes, really killed. A suspended training process holds its job in `running`."""

import os
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest

from barlens.errors import UnavailableError
from barlens.jobs.runner import MAX_ATTEMPTS
from tests.support.databases import fill_disk
from tests.support.jobs import endless_training, training
from tests.support.processes import wait_for, wait_until_gone
from tests.support.workers import wait_for_state

only_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses what only Linux offers")


def hold_job(jobs, worker, request):
    worker.wait_until_warm()
    worker.trainer().suspend()
    return wait_for_state(jobs, jobs.train(request), "running")


def saved_versions(store):
    return {name: set(numbers) for name, numbers in store.models.catalogue().versions.items()}


def test_a_job_that_keeps_killing_its_process_fails_alone(store, jobs, start_worker):
    worker = start_worker()
    poison, bystander = jobs.train(endless_training()), jobs.train(training())
    for attempt in range(1, MAX_ATTEMPTS + 1):
        wait_for_state(jobs, poison, "running", attempts=attempt)
        worker.trainer().kill()
    error = wait_for_state(jobs, poison, "failed").error
    assert (error.code, "signal 9" in error.detail) == ("job_crashed", True)
    assert wait_for_state(jobs, bystander, "succeeded").attempts == 1

    survivor = hold_job(jobs, worker, training())
    worker.trainer().kill()
    assert wait_for_state(jobs, survivor, "succeeded").attempts == 2
    assert saved_versions(store) == {"model": {1, 2}}


@only_linux
def test_a_job_outlasts_kill_9_and_sigterm_and_no_process_does(store, jobs, start_worker):
    # With heartbeats that outlast the test, only a look at the pid can explain the takeover.
    killed = start_worker(worker_timeout_seconds=3600)
    job = hold_job(jobs, killed, training())
    orphans = killed.descendants()
    killed.kill()
    wait_until_gone(orphans)
    assert jobs.live_workers() == 0

    stopped = start_worker(worker_timeout_seconds=3600)
    stopped.trainer().suspend()
    wait_for_state(jobs, job, "running", attempts=2)
    orphans = stopped.descendants()
    assert stopped.terminate() == 0
    wait_until_gone(orphans)
    assert "Traceback" not in stopped.log
    assert (jobs.get(job.id).state, jobs.get(job.id).attempts) == ("queued", 1)
    assert stopped.process.pid not in [worker.pid for worker in store.workers.live()]

    start_worker()
    assert wait_for_state(jobs, job, "succeeded").attempts == 2
    assert saved_versions(store) == {"model": {1}}


def test_a_silent_workers_job_is_taken_over_and_saved_once(store, jobs, start_worker):
    silent = start_worker(worker_timeout_seconds=2)
    job = hold_job(jobs, silent, training())
    trainer = silent.trainer()
    silent.process.suspend()
    while not can_write(store):
        silent.process.resume()
        silent.process.suspend()
    trainer.resume()
    rescuer = start_worker()
    assert wait_for_state(jobs, job, "succeeded").attempts == 2
    assert jobs.live_workers() == 1
    rescuer.terminate()

    silent.process.resume()
    wait_for_state(jobs, jobs.train(training("after")), "succeeded")
    assert saved_versions(store) == {"model": {1}, "after": {1}}


def can_write(store):
    """False if a process was frozen in the middle of a write to SQLite, which locks out all."""
    if store.engine.dialect.name != "sqlite":
        return True
    try:
        with closing(sqlite3.connect(store.engine.url.database, timeout=0.2)) as connection:
            connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        return False
    return True


@only_postgres
def test_a_worker_rides_out_a_stopped_postgres(store, jobs, start_worker, postgres):
    worker = start_worker()
    job = hold_job(jobs, worker, training())
    postgres.stop()
    worker.trainer().resume()
    worker.wait_for_log("waiting for the database")
    with pytest.raises(UnavailableError):
        jobs.train(training())
    postgres.start()
    assert wait_for_state(jobs, job, "succeeded").attempts == 1
    wait_for_state(jobs, jobs.train(training()), "succeeded")
    assert saved_versions(store) == {"model": {1, 2}}

    postgres.stop()
    assert worker.terminate() == 0
    assert postgres.password not in worker.log


@only_postgres
def test_a_model_that_does_not_fit_on_the_disk_fails_alone(store, jobs, start_worker):
    rows = np.random.default_rng(0).normal(size=(400, 200)).tolist()
    large = jobs.train(training("large", rows=rows, params={"clusters": 400, "max_iter": 1}))
    small = jobs.train(training())
    fill_disk(store)
    start_worker()
    assert wait_for_state(jobs, large, "failed").error.code == "disk_full"
    wait_for_state(jobs, small, "succeeded")
    assert saved_versions(store) == {"model": {1}}


def test_a_starting_worker_prunes_old_jobs(jobs, start_worker):
    ended = [jobs.cancel(jobs.train(training()).id) for _ in range(3)]
    start_worker(kept_jobs=1)
    wait_for(lambda: jobs.list() == ended[-1:], "the pruning")


@only_linux
@only_sqlite
def test_opencl_runs_only_in_the_child_at_idle_priority_and_dies_with_the_worker(
    jobs, start_worker, opencl
):
    worker = start_worker(backend="opencl", training_priority="idle")
    worker.wait_until_warm()
    job, trainer = jobs.train(endless_training()), worker.trainer()
    wait_for(lambda: jobs.get(job.id).stage not in (None, "load"), "the fit", seconds=300)

    assert not any("libpocl" in mapping.path for mapping in worker.process.memory_maps())
    assert len(trainer.threads()) > 2
    assert {os.sched_getscheduler(thread.id) for thread in trainer.threads()} == {os.SCHED_IDLE}
    orphans = worker.descendants()
    worker.kill()
    wait_until_gone(orphans)
