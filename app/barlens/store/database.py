"""Opens the database that `BARLENS_DATABASE_URL` names, and brings its tables up to date."""

import logging
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from barlens import resource_folder
from barlens.errors import InvalidInputError, UnavailableError
from barlens.store.datasets import DatasetRepository
from barlens.store.jobs import JobRepository, RunRepository
from barlens.store.models import ModelRepository
from barlens.store.outbox import Outbox
from barlens.store.searches import SearchRepository
from barlens.store.tables import VERSION_TABLE
from barlens.store.transactions import LOCK_TIMEOUT_SECONDS, Transactions, explained_failures
from barlens.store.watches import WatchRepository
from barlens.store.workers import WorkerRepository

log = logging.getLogger(__name__)

# Alembic keeps the running migration in module globals.
_ALEMBIC_IN_USE = threading.Lock()


class Store:
    """Thread-safe. It connects on first use, and again by itself after an outage."""

    def __init__(self, database_url: str) -> None:
        url = parse_url(database_url)
        self.display_url = _display_url(url)
        self.engine = open_engine(url)
        self._transactions = Transactions(self.engine)
        self.models = ModelRepository(self._transactions)
        self.datasets = DatasetRepository(self._transactions)
        self.jobs = JobRepository(self._transactions)
        self.runs = RunRepository(self._transactions)
        self.watches = WatchRepository(self._transactions)
        self.outbox = Outbox(self._transactions)
        self.searches = SearchRepository(self._transactions)
        self.workers = WorkerRepository(self._transactions)

    def migrate(self) -> None:
        """All or nothing, and safe when several processes call it at once."""
        with self._transactions.write() as connection, _ALEMBIC_IN_USE:
            _upgrade(connection)

    @contextmanager
    def changing_schema(self) -> Iterator[None]:
        """Surrounds all migrations, also those that a library runs on connections of its own."""
        with explained_failures(), ExitStack() as postgres_only:
            if self.engine.name != "sqlite":
                from barlens.store.postgres import changing_schema

                postgres_only.enter_context(changing_schema(self.engine))
            yield

    def defer_checkpoints(self) -> None:
        """Leaves it to `checkpoint` to copy SQLite's log into its file, not to a large commit."""
        if self.engine.name == "sqlite":
            sa.event.listen(self.engine, "connect", _without_checkpoints)
            self.engine.dispose()

    def checkpoint(self) -> None:
        """Waits for nobody. What it leaves undone is safe in the log."""
        if self.engine.name == "sqlite":
            with suppress(UnavailableError):
                self._transactions.query(sa.text("PRAGMA wal_checkpoint(PASSIVE)"))

    def close(self) -> None:
        self.engine.dispose()


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        # The parser's own message may quote the password.
        raise _bad_url("is not a URL") from None
    scheme = url.drivername.partition("+")[0]
    if scheme == "sqlite":
        if url.host or not url.database or url.database == ":memory:":
            raise _bad_url("must name a SQLite file, which the API and the worker share")
        return url.set(drivername="sqlite", database=str(Path(url.database).expanduser().resolve()))
    if scheme not in ("postgres", "postgresql"):
        raise _bad_url("names neither SQLite nor Postgres")
    if "@" in (url.host or "") + (url.database or ""):
        raise _bad_url("has an @ in its password, which must be written as %40")
    return url.set(drivername="postgresql+psycopg")


def _display_url(url: sa.URL) -> str:
    """Without the query too, which can hold a password."""
    if url.get_backend_name() == "sqlite":
        # SQLAlchemy would percent-encode a space, or a Windows path's colon and backslashes.
        return f"sqlite:///{url.database}"
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)


def _bad_url(fault: str) -> InvalidInputError:
    return InvalidInputError(
        "bad_database_url",
        f"BARLENS_DATABASE_URL {fault}. "
        "Use sqlite:////path/to/barlens.db or postgresql://user:password@host/database.",
    )


def open_engine(url: sa.URL, patient_until: threading.Event | None = None) -> sa.Engine:
    """Makes no connection yet. `postgres.Connector` explains `patient_until`."""
    options: dict[str, Any] = {
        "pool_size": 5,
        "max_overflow": 10,
        "pool_timeout": 10,
        "hide_parameters": True,
        "json_serializer": lambda value: orjson.dumps(value).decode(),
        "json_deserializer": orjson.loads,
    }
    if url.get_backend_name() == "sqlite":
        _create_private_file(Path(str(url.database)))
        engine = sa.create_engine(url, connect_args={"timeout": LOCK_TIMEOUT_SECONDS}, **options)
        sa.event.listen(engine, "connect", _set_up_sqlite)
        return engine
    # psycopg is slow to import, and SQLite has no use for it.
    from barlens.store.postgres import Connector, fetch_bytes_as_they_are

    engine = sa.create_engine(url, pool_pre_ping=True, **options)
    sa.event.listen(engine, "do_connect", Connector(patient_until))
    sa.event.listen(engine, "do_execute", fetch_bytes_as_they_are)
    return engine


def _create_private_file(path: Path) -> None:
    """SQLite gives the log and its index the file's mode, but leaves those that exist alone."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never opens a file that exists: closing it would drop the locks of this process.
        if not path.exists():
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise UnavailableError(
            "database_unavailable",
            f"The database {path} cannot be created: {error.strerror}. "
            "Set BARLENS_DATABASE_URL to a place that can be written.",
        ) from error
    # On Windows a file takes its rights from its folder.
    if sys.platform != "win32" and path.is_file():
        for suffix in ("", "-wal", "-shm"):
            _close_to_others(Path(f"{path}{suffix}"))


def _close_to_others(file: Path) -> None:
    try:
        if (mode := file.stat().st_mode) & 0o077:
            file.chmod(mode & 0o700)
    except FileNotFoundError:
        pass
    except OSError as error:
        log.warning("%s stays open to other users: %s.", file, error.strerror)


def _set_up_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA page_size = 16384")
    connection.execute("PRAGMA foreign_keys = ON")
    # Some builds overwrite every deleted page, which doubles the cost of replacing a dataset.
    connection.execute("PRAGMA secure_delete = OFF")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
    _use_write_ahead_log(connection)


def _without_checkpoints(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA wal_autocheckpoint = 0").fetchall()


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, SQLite fails one without waiting."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _upgrade(connection: sa.Connection) -> None:
    # Alembic is slow to import, and a process that only serves never needs it.
    from alembic import command, config, script
    from alembic.runtime.migration import MigrationContext

    setup = config.Config(attributes={"connection": connection})
    setup.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    scripts = script.ScriptDirectory.from_config(setup)
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    found = context.get_current_revision()
    if found is not None and all(found != known.revision for known in scripts.walk_revisions()):
        raise UnavailableError(
            "database_too_new",
            f"The database has schema {found}, from a newer barlens; this release knows "
            f"schemas up to {scripts.get_current_head()}. Upgrade barlens.",
        )
    command.upgrade(setup, "head")
