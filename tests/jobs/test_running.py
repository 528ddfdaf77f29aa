"""One real worker for each database, shared by these tests."""

import csv
import io
from contextlib import closing, contextmanager

import pytest

from barlens.compute.backend import Compute
from barlens.datasets import Datasets
from barlens.errors import ConflictError, InvalidInputError
from barlens.jobs.kinds import Pinned, Task
from barlens.jobs.queue import RUN_JOB, Producer
from barlens.market.series import Series
from barlens.models.file import load_model
from barlens.research.evaluations import evaluate
from barlens.store.chunks import Chunk
from barlens.store.jobs import NewJob
from tests.support.databases import DATABASES, new_database
from tests.support.jobs import endless_training, evaluation, labelled_table, migrated, training
from tests.support.processes import wait_for, wait_until_gone
from tests.support.workers import Worker, trainers_of, wait_for_state

FORECAST = {"dataset": "table", "columns": ["x", "y"], "buy": "up", "sell": "down"}


@pytest.fixture(scope="module", params=DATABASES)
def service(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    with (
        new_database(request, folder) as url,
        migrated(url) as (store, jobs),
        closing(Worker(url, folder / "worker.log")) as worker,
    ):
        Datasets(store).put("table", labelled_table(), "EURUSD")
        yield store, jobs, worker


@pytest.fixture
def worker(service):
    return service[2]


@contextmanager
def held(worker):
    """Jobs that are sent meanwhile cannot finish."""
    trainer = worker.trainer()
    trainer.suspend()
    yield
    trainer.resume()


def finish(jobs, job):
    return wait_for_state(jobs, job, "succeeded")


def test_a_training_ends_as_an_active_model(store, jobs):
    job = finish(jobs, jobs.train(training("inline", columns=["a", "b", "c"], symbol="X")))
    assert (job.model, job.version, job.progress, job.error) == ("inline", 1, 1, None)
    assert job.created_at <= job.started_at <= job.finished_at
    record, model = store.models.get("inline"), load_model(store.models.blob("inline", 1))
    assert record.info == model.info.model_dump(mode="json")
    assert (model.info.features, model.info.data.symbol) == (["a", "b", "c"], "X")
    assert store.jobs.chunks(job.id) == {}
    assert jobs.live_workers() == 1
    with pytest.raises(ConflictError, match="already succeeded"):
        jobs.cancel(job.id)


def test_activation_follows_the_request(store, jobs):
    for fields, active in [
        (FORECAST, 1),
        (FORECAST | {"activate": False}, 1),
        (FORECAST | {"activate": "if_skill", "buy": "coin", "sell": None}, 1),
        (FORECAST | {"activate": "if_skill"}, 4),
    ]:
        finish(jobs, jobs.train(training("chosen", **fields)))
        assert store.models.get("chosen").version == active


def test_jobs_run_one_at_a_time_in_order_on_the_data_that_they_were_sent_with(store, jobs, worker):
    datasets, sent = Datasets(store), []
    with held(worker):
        for rows in (100, 200, 300):
            datasets.put("changing", labelled_table(rows))
            sent.append(jobs.train(training("queued", dataset="changing")))
        datasets.delete("changing")
        wait_for_state(jobs, sent[0], "running")
        jobs.cancel(sent[1].id)
        assert jobs.get(sent[2].id).state == "queued"
    first, last = finish(jobs, sent[0]), finish(jobs, sent[2])
    assert first.finished_at <= last.started_at
    assert [r.info["training"]["rows"] for r in store.models.versions("queued")] == [100, 300]


def test_an_evaluation_scores_the_version_that_it_was_sent_for(store, jobs, worker):
    finish(jobs, jobs.train(training("scored", **FORECAST)))
    model, later = load_model(store.models.blob("scored", 1)), labelled_table(seed=1)
    info = Datasets(store).put("later", later)
    Datasets(store).put("other", later, "GBPUSD")
    with pytest.raises(InvalidInputError, match="'GBPUSD', but 'EURUSD'"):
        jobs.evaluate(evaluation(model="scored", dataset="other"))
    request = evaluation(model="scored", dataset="later", threshold=0.6)
    with held(worker):
        job = jobs.evaluate(request)
        store.models.delete("scored")
    job = finish(jobs, job)
    report, _ = evaluate(model, request, [Series(later.table, info.source)], Compute())
    assert (job.model, job.version, job.result) == ("scored", 1, report.model_dump(mode="json"))


def test_a_walk_forward_keeps_its_signals_and_saves_no_model(store, jobs):
    request = evaluation(train={"name": "walked", "kind": "kmeans"} | FORECAST, folds=2)
    job = finish(jobs, jobs.evaluate(request))
    signals = list(csv.DictReader(io.StringIO(jobs.output(job.id, "signals").decode())))
    assert (len(job.result["folds"]), len(signals)) == (2, job.result["rows"])
    assert "walked" not in store.models.catalogue().versions


def submit_unchecked(store, job_id, inputs):
    job = NewJob(job_id, "training", "broken", None, inputs, None)
    with closing(Producer(store)) as queue:
        store.jobs.add(job, 100, lambda connection: queue.enqueue(RUN_JOB, job_id, connection))
    return job


def test_an_error_fails_its_job_with_a_reason_and_spares_the_process(store, jobs, worker):
    info, rows = Datasets(store).snapshot("table")
    trainer = worker.trainer()

    refused = Task(training(dataset="table", columns=["absent"]), [Pinned(info.source, rows)])
    job = wait_for_state(jobs, submit_unchecked(store, "a" * 32, refused.to_chunks()), "failed")
    assert job.error.type == "InvalidInputError"
    assert "absent" in job.error.detail

    garbled = refused.to_chunks() | {"order": [Chunk.of(b"{}")]}
    job = wait_for_state(jobs, submit_unchecked(store, "b" * 32, garbled), "failed")
    assert job.error.type == "UnavailableError"
    assert "unexpected ValidationError" in job.error.detail
    (logged,) = (record for record in worker.records() if record["level"] == "error")
    assert logged["message"].startswith("A job raised an unexpected error\nTraceback")

    finish(jobs, jobs.train(training()))
    assert worker.trainer() == trainer


def test_a_mistake_in_sql_fails_its_job_and_is_not_taken_for_an_outage(store, jobs):
    def rename_column(old, new):
        with store.engine.begin() as connection:
            connection.exec_driver_sql(f"ALTER TABLE model_names RENAME {old} TO {new}")

    rename_column("last_version", "misnamed")
    job = wait_for_state(jobs, jobs.train(training()), "failed")
    rename_column("misnamed", "last_version")
    assert (job.error.code, job.attempts) == ("database_error", 1)
    assert "last_version" in job.error.detail
    finish(jobs, jobs.train(training()))


def test_a_job_leaves_no_memory_behind(store, jobs, worker):
    megabyte = labelled_table(22_000)
    Datasets(store).put("large", megabyte)
    request = training("many", dataset="large", params={"clusters": 2, "max_iter": 1})

    def memory_after(count):
        for _ in range(count):
            finish(jobs, jobs.train(request))
        return worker.process.memory_info().rss + worker.trainer().memory_info().rss

    warm = memory_after(3)
    assert memory_after(12) - warm < 8 << 20


def test_a_running_job_shows_progress_and_stops_when_cancelled(store, jobs, worker):
    job, trainer = jobs.train(endless_training()), worker.trainer()
    wait_for(lambda: jobs.get(job.id).progress > 0, "progress")
    assert jobs.get(job.id).stage
    following = jobs.train(training())
    assert jobs.cancel(job.id).state == "cancelled"
    wait_until_gone([trainer])
    assert finish(jobs, following).attempts == 1
    assert jobs.get(job.id).state == "cancelled"
    assert "endless" not in store.models.catalogue().versions


def test_short_jobs_do_not_wait_for_long_ones(store, jobs, worker):
    long = [jobs.train(endless_training(f"long-{number}")) for number in range(3)]
    short = [jobs.train(training("short", seed=seed)) for seed in range(2)]
    assert [finish(jobs, job).version for job in short] == [1, 2]
    assert (jobs.get(long[0].id).state, jobs.get(long[0].id).attempts) == ("running", 1)
    for job in long:
        jobs.cancel(job.id)
    finish(jobs, jobs.train(training()))
    wait_for(lambda: len(trainers_of(worker.process)) == 1, "the second process to end")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_job_that_proves_long_waits_for_its_turn_and_ends_at_the_limit(database_url, tmp_path):
    limits = {"short_job_seconds": 0.5, "max_job_seconds": 10}
    with (
        migrated(database_url) as (store, jobs),
        closing(Worker(database_url, tmp_path / "worker.log", **limits)) as worker,
    ):
        first, second = (jobs.train(endless_training(name)) for name in ("first", "second"))
        trainer = worker.trainer()
        worker.wait_for_log(f"Job {second.id} goes back")
        error = wait_for_state(jobs, first, "failed").error
        assert (error.type, error.code) == ("LimitError", "job_timed_out")
        assert "10 s (BARLENS_MAX_JOB_SECONDS)" in error.detail
        wait_until_gone([trainer])
        wait_for_state(jobs, second, "running", attempts=1)
        assert worker.log.count("goes back") == 1
        assert store.models.list() == []
