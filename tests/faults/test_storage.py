"""A disk that is really full, and stored bytes that have rotted."""

import resource
import shutil
import subprocess
import tempfile
from concurrent.futures import wait
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

from barlens.store.database import Store
from barlens.store.tables import chunks, dataset_chunks, model_versions
from tests.faults import traps as at
from tests.faults.calls import finish, kmeans, predict, submit, train, versions
from tests.support.jobs import labelled_csv
from tests.support.processes import wait_for
from tests.support.service import ok, refused
from tests.support.workers import worker_of

ROOM = 1 << 20
FORECAST = {"columns": ["x", "y", "coin"], "buy": "up", "sell": "down"}


@pytest.fixture(scope="module")
def execute(shared_site, served):
    with closing(Store(shared_site.database_url)) as store:

        def execute(statement):
            with store.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").execute(statement)

        yield execute


@contextmanager
def file_size_limit(service, execute):
    """No file of the API or the worker can grow past ROOM, and SQLite's log starts empty."""
    execute(sa.text("PRAGMA wal_checkpoint(TRUNCATE)"))
    writers = [service.process, worker_of(service)]
    for process in writers:
        process.rlimit(resource.RLIMIT_FSIZE, (ROOM, resource.RLIM_INFINITY))
    yield
    for process in writers:
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


@contextmanager
def small_tablespace(_service, execute):
    """Puts Postgres's datasets and models on a file system with ROOM bytes free."""

    def move_tables(tablespace):
        for table in (chunks, model_versions):
            execute(sa.text(f"ALTER TABLE {table.name} SET TABLESPACE {tablespace}"))

    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("needs the right to mount a tmpfs")
        try:
            shutil.chown(folder, "postgres")
            execute(sa.text(f"CREATE TABLESPACE small LOCATION '{folder}'"))
            move_tables("small")
            ballast = Path(folder, "ballast")
            ballast.write_bytes(bytes(shutil.disk_usage(folder).free - ROOM))
            try:
                yield
            finally:
                ballast.unlink()
                move_tables("pg_default")
                execute(sa.text("DROP TABLESPACE small"))
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_fails_only_the_writes_that_do_not_fit(
    shared_site, served, execute, traps, name
):
    fill = file_size_limit if shared_site.database_url.startswith("sqlite") else small_tablespace
    train(served, name)
    answer, upload = ok(predict(served, name)), labelled_csv(rows=150_000)
    rows = np.random.default_rng(0).normal(size=(700, 700)).tolist()
    with traps.at(at.FITTING):
        large = submit(served, name, rows=rows, params={"clusters": 700, "max_iter": 1})
        trainer = traps.caught()
        trainer.suspend()

    with fill(served, execute):
        trainer.resume()
        assert finish(served, large, "failed")["error"]["code"] == "disk_full"
        refused(served.http.put(f"/datasets/{name}", content=upload), 503, "disk_full")
        refused(served.http.get(f"/datasets/{name}"), 404, "dataset_not_found")
        assert (versions(served, name), ok(predict(served, name))) == ([1], answer)

    ok(served.http.put(f"/datasets/{name}", content=upload), 201)
    assert train(served, name)["version"] == 2


@contextmanager
def read_only_postgres(service, execute):
    def set_default(value):
        name = sa.make_url(service.database_url).database
        execute(
            sa.text(
                f"BEGIN READ WRITE; ALTER DATABASE {name} SET default_transaction_read_only = "
                f"{value}; COMMIT; SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                f"WHERE datname = '{name}' AND pid != pg_backend_pid()"
            )
        )

    set_default("on")
    yield
    set_default("off")


@contextmanager
def unwritable_files(service, _execute):
    service.process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    yield
    service.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def test_a_database_that_can_only_be_read_is_not_ready(served, execute, name):
    is_sqlite = served.database_url.startswith("sqlite")
    code = "disk_full" if is_sqlite else "database_unavailable"
    with (unwritable_files if is_sqlite else read_only_postgres)(served, execute):
        wait_for(lambda: served.http.get("/jobs").is_success, "a new connection")
        refused(served.http.get("/ready"), 503, code)
    wait_for(lambda: served.http.get("/ready").is_success, "the recovery")
    train(served, name)


def test_writers_that_wait_for_a_slow_one_hold_up_no_reader(served, traps, name, in_background):
    rows = labelled_csv(20)
    ok(served.http.put(f"/datasets/{name}", content=labelled_csv()))
    train(served, name, dataset=name)
    with traps.at(at.SAVING):
        submit(served, name, activate=False)
        traps.caught()
        appends = [
            in_background(served.http.post, f"/datasets/{name}-{bot}/rows", content=rows)
            for bot in range(60)
        ]
        assert not wait(appends, timeout=2).done
        served.ask("softmax", name, dataset=name, latest=True)
        ok(served.http.get("/datasets")), ok(served.http.get("/ready"))
        assert not any(append.done() for append in appends)
    assert [ok(append.result())["rows"] for append in appends] == [20] * 60


def test_a_corrupt_model_fails_alone_and_cannot_be_activated(served, execute, name):
    ok(served.http.put(f"/datasets/{name}", content=labelled_csv()))
    train(served, name, dataset=name, **FORECAST)
    answer, blob = ok(predict(served, name)), served.http.get(f"/models/{name}/export").content
    ok(served.http.post(f"/models/{name}/import?activate=false", content=blob))
    second = (model_versions.c.name == name) & (model_versions.c.version == 2)
    execute(sa.update(model_versions).where(second).values(blob=blob[:-1] + bytes([blob[-1] ^ 1])))

    for reply in [
        predict(served, f"{name}@2"),
        served.http.get(f"/models/{name}@2/export"),
        served.http.post("/evaluations", json={"model": f"{name}@2", "dataset": name}),
        served.http.post(f"/models/{name}/activate", json={"version": 2}),
    ]:
        assert f"{name}@2" in refused(reply, 503, "unreadable_model")
    assert ok(predict(served, name)) == answer
    assert served.http.delete(f"/models/{name}@2").status_code == 204


def test_a_corrupt_dataset_fails_alone_until_it_is_uploaded_again(served, execute, name):
    upload = labelled_csv(seed=7)
    ok(served.http.put(f"/datasets/{name}", content=upload))
    ok(served.http.put(f"/datasets/{name}-sound", content=labelled_csv()))
    its_chunks = sa.select(dataset_chunks.c.sha256).where(dataset_chunks.c.dataset == name)
    execute(sa.update(chunks).where(chunks.c.sha256.in_(its_chunks)).values(content=b"rot"))

    refused(served.http.post("/models", json=kmeans(name, dataset=name)), 503, "corrupt_data")
    train(served, name, dataset=f"{name}-sound")
    served.http.delete(f"/datasets/{name}")
    ok(served.http.put(f"/datasets/{name}", content=upload))
    assert train(served, name, dataset=name)["version"] == 2
