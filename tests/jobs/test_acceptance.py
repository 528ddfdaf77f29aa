"""With no worker, so jobs stay queued."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from barlens.datasets import Datasets
from barlens.datasets.chunks import decode
from barlens.errors import (
    ConflictError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    OverloadedError,
)
from barlens.jobs.kinds import Pinned, Task
from barlens.jobs.submit import Jobs
from barlens.settings import Settings
from barlens.store.database import Store
from tests.support.jobs import evaluation, labelled_table, training
from tests.support.reading import assert_same_table
from tests.support.tables import hourly, stored_chunks


def test_what_can_only_fail_is_refused_at_once(store, jobs):
    Datasets(store).put("bars", hourly(0, 400), "EURUSD")
    for request, code in [
        (training(dataset="absent"), "dataset_not_found"),
        (training(dataset="bars", symbol="GBPUSD"), "wrong_symbol"),
        (training(params={"clusters": 61}), "too_few_rows"),
        (training(rows=None), "no_data"),
    ]:
        with pytest.raises((InvalidInputError, NotFoundError)) as refusal:
            jobs.train(request)
        assert refusal.value.code == code
    with pytest.raises(NotFoundError, match="no model 'absent'"):
        jobs.evaluate(evaluation(model="absent", dataset="bars"))
    with pytest.raises(LimitError, match="BARLENS_MAX_MATRIX_VALUES"):
        Jobs(store, Settings(max_matrix_values=179)).train(training())
    assert jobs.list() == []


def test_a_job_keeps_its_request_and_rows_until_it_ends(store, jobs):
    datasets = Datasets(store)
    info = datasets.put("bars", hourly(0, 400))
    request = training(
        dataset="bars",
        kind="fptree",
        to="2020-01-21",
        select=None,
        preset="article",
        recipe={"window": 3},
        label={"type": "return", "horizon": 2},
    )
    job = jobs.train(request)
    datasets.put("bars", hourly(0, 400, seed=1))
    datasets.delete("bars")
    task = Task.from_chunks(type(request), store.jobs.chunks(job.id))
    assert (task.request, task.data[0].source) == (request, info.source)
    assert task.request.model_fields_set == request.model_fields_set
    assert_same_table(decode(task.data[0].chunks), hourly(0, 400).table)
    assert jobs.cancel(job.id).state == "cancelled"
    assert stored_chunks(store) == set()


def test_a_task_keeps_several_datasets_apart_and_in_order(store):
    datasets, data = Datasets(store), []
    for number in range(12):
        info = datasets.put(f"bars-{number}", hourly(0, 50, seed=number))
        data.append(Pinned(info.source, datasets.snapshot(info.name)[1]))
    task = Task(training(dataset="bars-0"), data)
    assert Task.from_chunks(type(task.request), task.to_chunks()) == task


def test_the_registry_of_kinds_loads_no_fitting_code():
    show = "import sys, barlens.jobs.kinds; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", show], text=True).split()
    assert "barlens.models.checks" in loaded
    assert "barlens.models.training" not in loaded


def test_jobs_are_listed_counted_and_cancelled(store, jobs):
    Datasets(store).put("table", labelled_table())
    first = jobs.train(training())
    second = jobs.evaluate(evaluation(train={"kind": "kmeans", "dataset": "table", "buy": "up"}))
    assert (first.state, first.model, first.version, first.progress) == ("queued", "model", None, 0)
    assert (jobs.list(), jobs.list(1)) == ([second, first], [second])
    with pytest.raises(ConflictError, match="is queued"):
        jobs.output(second.id, "signals")
    assert jobs.cancel(second.id) == jobs.cancel(second.id)
    counts = {"queued": 1, "running": 0, "succeeded": 0, "failed": 0, "cancelled": 1}
    assert (jobs.counts(), jobs.live_workers()) == (counts, 0)
    for job in (first, second):
        with pytest.raises(NotFoundError, match="has no signals"):
            jobs.output(job.id, "signals")
    for unknown in ("0" * 32, "nul\0"):
        for call in (jobs.get, jobs.cancel, partial(jobs.output, name="signals")):
            with pytest.raises(NotFoundError, match="no job"):
                call(unknown)


def from_replicas(database_url, settings, call):
    def on_replica(_):
        with closing(Store(database_url)) as store, closing(Jobs(store, settings)) as jobs:
            try:
                return call(jobs).id
            except OverloadedError as error:
                return error.detail

    with ThreadPoolExecutor(6) as threads:
        return list(threads.map(on_replica, range(6)))


def test_the_queue_limit_holds_across_replicas(jobs, database_url):
    settings = Settings(max_queued_jobs=2)
    answers = from_replicas(database_url, settings, lambda jobs: jobs.train(training()))
    assert sum("BARLENS_MAX_QUEUED_JOBS" in answer for answer in answers) == 4
    assert jobs.counts()["queued"] == 2


def test_one_key_makes_one_job_even_at_the_same_moment_and_with_the_queue_full(jobs, database_url):
    settings = Settings(max_queued_jobs=1)
    answers = from_replicas(database_url, settings, lambda jobs: jobs.train(training(), "key"))
    assert [job.id for job in jobs.list()] * 6 == answers


def test_a_key_is_tied_to_its_body(store, jobs):
    Datasets(store).put("table", labelled_table())
    job = jobs.train(training(dataset="table", params={"clusters": 3, "max_iter": 5}), "key")
    Datasets(store).delete("table")
    assert (
        jobs.train(training(dataset="table", params={"max_iter": 5, "clusters": 3}), "key") == job
    )
    with pytest.raises(ConflictError, match=job.id):
        jobs.train(training(dataset="table", params={"clusters": 4, "max_iter": 5}), "key")
    assert jobs.train(training(), "other").id != jobs.train(training()).id
