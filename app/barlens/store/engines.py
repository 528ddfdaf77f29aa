"""Connection pools, set up so that a dead server or a held lock fails in bounded time."""

import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from barlens.errors import UnavailableError

LOCK_TIMEOUT_SECONDS = 30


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
        _create_folder(Path(str(url.database)).parent)
        engine = sa.create_engine(url, connect_args={"timeout": LOCK_TIMEOUT_SECONDS}, **options)
        sa.event.listen(engine, "connect", _set_up_sqlite)
        return engine
    # psycopg is slow to import, and SQLite has no use for it.
    from barlens.store.postgres import Connector

    engine = sa.create_engine(url, pool_pre_ping=True, **options)
    sa.event.listen(engine, "do_connect", Connector(patient_until))
    return engine


def _create_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnavailableError(
            "database_unavailable",
            f"The database's folder {folder} cannot be created: {error.strerror}. "
            "Set BARLENS_DATABASE_URL to a place that can be written.",
        ) from error


def _set_up_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA page_size = 16384")
    connection.execute("PRAGMA foreign_keys = ON")
    # Some builds overwrite every deleted page, which doubles the cost of replacing a dataset.
    connection.execute("PRAGMA secure_delete = OFF")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
    _use_write_ahead_log(connection)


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
