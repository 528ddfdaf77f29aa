import os
import socket
import traceback
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from barlens.errors import InvalidInputError, UnavailableError
from barlens.store import transactions
from barlens.store.database import Store
from barlens.store.tables import VERSION_TABLE, metadata
from tests.support.databases import fill_disk


def as_logged(raised):
    return "".join(traceback.format_exception(raised.value))


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    with store.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_migrating_again_keeps_the_data(store):
    record = store.models.add("a", b"blob", {}, True)
    store.migrate()
    assert store.models.list() == [record]


def test_a_database_from_a_newer_release_is_refused_by_name(store):
    with store.engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(UnavailableError, match="schema 9999, from a newer barlens"):
        store.migrate()


def test_a_database_without_tables_is_not_ready(database_url):
    with closing(Store(database_url)) as store, pytest.raises(UnavailableError):
        store.models.revision()


def test_the_sqlite_folder_is_created(tmp_path):
    path = tmp_path / "new folder" / "deeper" / "barlens.db"
    with closing(Store(f"sqlite:///{path}")) as store:
        store.migrate()
    assert path.is_file()


def modes(folder):
    return {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_the_sqlite_files_are_their_owners_alone_whether_new_or_not(tmp_path):
    url, private = (
        f"sqlite:///{tmp_path}/b.db",
        {"b.db": 0o600, "b.db-wal": 0o600, "b.db-shm": 0o600},
    )
    with closing(Store(url)) as store:
        store.migrate()
        assert modes(tmp_path) == private
        for file in tmp_path.iterdir():
            file.chmod(0o666)
        Store(url).close()
        assert modes(tmp_path) == private


def test_a_sqlite_path_is_shown_as_typed(tmp_path):
    url = f"sqlite:///{tmp_path / 'Müller (old)' / 'c:b.db'}"
    assert Store(url).display_url == url


def test_a_write_under_way_fails_the_probe_only_once_writers_have_given_up(tmp_path, monkeypatch):
    with closing(Store(f"sqlite:///{tmp_path}/b.db")) as store:
        store.migrate()
        with store.datasets.edit("slow"):
            store.workers.require_writable()
            monkeypatch.setattr(transactions, "LOCK_TIMEOUT_SECONDS", 0)
            with pytest.raises(UnavailableError, match="busy"):
                store.workers.require_writable()
        store.workers.require_writable()
        assert store.workers.live() == set()


def test_a_file_that_cannot_be_the_database_is_explained(tmp_path):
    (tmp_path / "notes").write_text("not a database " * 100)
    with pytest.raises(UnavailableError, match="cannot be created"):
        Store(f"sqlite:///{tmp_path}/notes/barlens.db")
    with pytest.raises(UnavailableError, match="not a database"):
        Store(f"sqlite:///{tmp_path}/notes").migrate()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_postgres_urls_work_as_typed(postgres, scheme):
    url = postgres.create_database().replace("postgresql", scheme)
    with closing(Store(f"{url}?password={postgres.password}&connect_timeout=9")) as store:
        store.migrate()
        assert store.models.list() == []
        assert postgres.password not in store.display_url


@pytest.mark.parametrize(
    "url",
    [
        "user:hunter2 at 127.0.0.1",
        "postgresql://user:hunter2/barlens",
        "postgresql://user:a@hunter2@127.0.0.1/barlens",
        "mysql://user:hunter2@127.0.0.1/barlens",
        "sqlite://",
        "sqlite:///:memory:",
    ],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(InvalidInputError, match="BARLENS_DATABASE_URL") as raised:
        Store(url)
    assert "hunter2" not in as_logged(raised)


def test_the_store_outlasts_a_stopped_postgres(postgres):
    url = postgres.create_database()
    with closing(Store(url)) as store, closing(Store(url)) as unaware:
        store.migrate()
        unaware.models.revision()
        postgres.stop()
        for call in (
            store.models.revision,
            store.models.catalogue,
            lambda: store.models.delete("a"),
        ):
            with pytest.raises(UnavailableError) as raised:
                call()
            assert postgres.password not in as_logged(raised)
        postgres.start()
        assert store.models.add("a", b"blob", {}, True).version == 1
        assert unaware.models.get("a").version == 1


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = Store(f"postgresql://user@127.0.0.1:{silent.getsockname()[1]}/barlens")
        with pytest.raises(UnavailableError, match="timeout"):
            store.models.revision()


def test_psycopg_still_resumes_an_exchange_while_the_server_is_silent(postgres):
    """`store.postgres` needs this of `Connection.wait` to notice a frozen server."""
    with closing(Store(postgres.create_database())) as store, store.engine.connect() as connection:
        connection.connection.dbapi_connection.is_server_silent = lambda: True
        with pytest.raises(sa.exc.OperationalError, match="does not answer"):
            connection.exec_driver_sql("SELECT pg_sleep(60)")


def test_a_full_disk_fails_only_the_write_that_meets_it(store):
    kept = store.models.add("a", b"small", {}, True)
    large = os.urandom(1 << 20)
    free_disk = fill_disk(store)
    with pytest.raises(UnavailableError) as raised:
        store.models.add("a", large, {}, True)
    assert raised.value.code == "disk_full"
    assert store.models.versions("a") == [kept]
    free_disk()
    assert store.models.blob("a", store.models.add("a", large, {}, True).version) == large
