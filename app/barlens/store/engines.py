"""Connection pools, set up so that a dead server or a held lock fails in bounded time."""

import sqlite3
import time
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from barlens.errors import UnavailableError

LOCK_TIMEOUT_SECONDS = 30

_POSTGRES_DEFAULTS = {
    "application_name": "barlens",
    "connect_timeout": 2,
    # Without these, a query to a host that has vanished waits for a quarter of an hour.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def open_engine(url: sa.URL) -> sa.Engine:
    """Makes no connection yet."""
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
    unset = {name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query}
    return sa.create_engine(url, connect_args=unset, pool_pre_ping=True, **options)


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
