"""One concurrency rule for both databases: writers take turns, and readers see a snapshot.

What the drivers raise becomes an error that a user can act on.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from barlens.errors import LimitError, UnavailableError

AnyRow = sa.Row[*tuple[Any, ...]]

LOCK_TIMEOUT_SECONDS = 30
DISK_FULL = "disk_full"
STATEMENT_REFUSED = "database_error"
"""Unlike the other failures, this one does not pass by waiting."""

_BUSY = "database_busy"
_POSTGRES_WRITERS = 3
_WRITERS_LOCK = int.from_bytes(b"barlens")

# The second timeout frees the lock when its holder is frozen or cut off.
_TAKE_POSTGRES_TURN = f"""
SELECT set_config('lock_timeout', '{LOCK_TIMEOUT_SECONDS}s', true),
       set_config('idle_in_transaction_session_timeout', '{LOCK_TIMEOUT_SECONDS}s', true),
       pg_advisory_xact_lock({_WRITERS_LOCK})
"""

# A quota or a file size limit reaches SQLite as a failed write, not as SQLITE_FULL.
_NO_SPACE = {"53100", "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}
_LOCKED = {"55P03", "SQLITE_BUSY", "SQLITE_BUSY_RECOVERY"}
_TOO_BIG = {"54000", "SQLITE_TOOBIG"}
# SQLite has one error class for most faults. No name means that Python's driver refused the call.
_SQLITE_MISTAKES = {"SQLITE_ERROR", "SQLITE_MISUSE", "SQLITE_RANGE", "SQLITE_MISMATCH", None}
# Postgres's classes for connections, logins, deadlocks, resources and shutdowns; then a missing
# database, a standby that takes no writes, and a session ended for idling.
_POSTGRES_OUTAGES = ("08", "28", "40", "53", "57", "58", "3D000", "25006", "25P03")


class Transactions:
    """Every method raises UnavailableError when the database, a lock or the disk fails."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._is_sqlite = engine.dialect.name == "sqlite"
        # Writers wait here without a connection, which leaves the pool to readers. SQLite's own
        # wait would also starve some, and a lone Postgres writer is slow to report an outage.
        self._writers = threading.Semaphore(1 if self._is_sqlite else _POSTGRES_WRITERS)
        self._locked_since: float | None = None
        if self._is_sqlite:
            self._autocommit = self._snapshots = engine
        else:
            self._autocommit = engine.execution_options(isolation_level="AUTOCOMMIT")
            self._snapshots = engine.execution_options(isolation_level="REPEATABLE READ")

    def query(self, statement: sa.Executable, **parameters: object) -> Sequence[AnyRow]:
        """The rows of one SELECT, without the round trips of a transaction."""
        with explained_failures(), self._autocommit.connect() as connection:
            return connection.execute(statement, parameters).all()

    def touch(self, statement: sa.Executable) -> None:
        """Changes one row. On Postgres this does not wait behind a long upload."""
        with explained_failures(), self._autocommit.begin() as connection:
            connection.execute(statement)

    def probe(self, statement: sa.Executable) -> None:
        """A `touch` that never waits. A locked database fails it only after the lock's timeout."""
        try:
            with (
                explained_failures(),
                self._autocommit.connect() as connection,
                _impatient(connection) if self._is_sqlite else nullcontext(),
            ):
                connection.execute(statement)
                connection.commit()
            self._locked_since = None
        except UnavailableError as error:
            if error.code != _BUSY:
                raise
            since = self._locked_since = self._locked_since or time.monotonic()
            if time.monotonic() - since > LOCK_TIMEOUT_SECONDS:
                raise

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with explained_failures(), self._snapshots.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """No other `write`, in any process, runs until this one ends."""
        with explained_failures(), self._turn_in_process(), self._engine.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if self._is_sqlite else _TAKE_POSTGRES_TURN
            )
            yield connection

    def clock(self) -> sa.ColumnElement[float]:
        """Epoch seconds at the database, so that machines whose clocks differ still agree."""
        if self._is_sqlite:
            return sa.literal(time.time())
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)

    def upsert(self, table: sa.Table, **values: object) -> sa.Executable:
        """An INSERT that overwrites the row with the same primary key."""
        insert = sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)
        return insert.values(values).on_conflict_do_update(
            index_elements=list(table.primary_key), set_=values
        )

    @contextmanager
    def _turn_in_process(self) -> Iterator[None]:
        if not self._writers.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise _busy()
        try:
            yield
        finally:
            self._writers.release()


@contextmanager
def _impatient(sqlite: sa.Connection) -> Iterator[None]:
    sqlite.exec_driver_sql("PRAGMA busy_timeout = 50")
    try:
        yield
    finally:
        sqlite.rollback()
        sqlite.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_SECONDS * 1000}")


@contextmanager
def explained_failures() -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise _busy() from error
    except (sa.exc.IntegrityError, sa.exc.DataError) as error:
        if _state(error.orig) in _TOO_BIG:
            raise _explain(error) from error
        raise
    except sa.exc.DBAPIError as error:
        raise _explain(error) from error


def _busy() -> UnavailableError:
    return UnavailableError(_BUSY, "The database is busy with other work. Try again.")


def is_outage(error: Exception) -> bool:
    """Whether any other statement would now fare the same."""
    return isinstance(error, UnavailableError) and error.code in (_BUSY, "database_unavailable")


def unreachable(error: BaseException | None) -> UnavailableError:
    detail = f"The database is unavailable: {_reason(error)}."
    return UnavailableError("database_unavailable", detail)


def _reason(error: BaseException | None) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def _state(error: BaseException | None) -> str | None:
    attribute = "sqlite_errorname" if isinstance(error, sqlite3.Error) else "sqlstate"
    return getattr(error, attribute, None)


def _is_mistake(error: sa.exc.DBAPIError) -> bool:
    state = _state(error.orig)
    if isinstance(error.orig, sqlite3.Error):
        return state in _SQLITE_MISTAKES
    if state is None:
        return not isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
    return not state.startswith(_POSTGRES_OUTAGES)


def _explain(error: sa.exc.DBAPIError) -> LimitError | UnavailableError:
    state = _state(error.orig)
    if state in _LOCKED:
        return _busy()
    if state in _NO_SPACE:
        return UnavailableError(
            DISK_FULL,
            "The database's disk is full or refuses writes, so nothing was saved. "
            "Free some space and try again.",
        )
    if state in _TOO_BIG:
        return LimitError("too_large_to_store", "The database holds no single value over 1 GB.")
    if _is_mistake(error):
        detail = f"The database refused a statement: {_reason(error.orig)}."
        return UnavailableError(STATEMENT_REFUSED, detail)
    return unreachable(error.orig)
