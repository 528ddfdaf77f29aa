"""What only Postgres needs: giving up on a frozen server, working through PgBouncer, and rights."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout

from barlens.errors import UnavailableError
from barlens.store.transactions import STATEMENT_REFUSED, explained_failures, unreachable

_SUSPICIOUS_SILENCE_SECONDS = 2
_RECONNECT_SECONDS = 0.5
_SILENT = "the server does not answer"

_DEFAULTS = {
    "application_name": "barlens",
    "connect_timeout": 2,
    # Without these, a query to a host that has vanished waits for a quarter of an hour.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    # PgBouncer's transaction mode hands each transaction to any of its server connections.
    "prepare_threshold": None,
}

_TRY_MIGRATORS_LOCK = f"SELECT pg_try_advisory_xact_lock({int.from_bytes(b'barlensM')})"

# The grants that would let this role make whatever is still missing.
_MISSING_GRANTS = """
SELECT 'GRANT CREATE ON DATABASE ' || quote_ident(current_database()) || ' TO ' || role
FROM quote_ident(current_user) AS role
WHERE to_regnamespace('dbos') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
UNION ALL
SELECT 'GRANT USAGE, CREATE ON SCHEMA ' || quote_ident(nspname) || ' TO ' || role
FROM pg_namespace, quote_ident(current_user) AS role
WHERE nspname IN ('dbos', coalesce(current_schema(), 'public'))
  AND NOT (has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE'))
"""

Result = TypeVar("Result")


class _WatchedConnection(psycopg.Connection[Any]):
    """A slow query or a held lock may take any time, as long as the server still answers others.

    A frozen server's kernel still acknowledges every packet, so no TCP timeout ends the wait.
    """

    is_server_silent: Callable[[], bool] = staticmethod(lambda: False)

    def wait(self, gen: PQGen[Result], *args: Any, **options: Any) -> Result:
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes `exchange` when its socket is ready, and also ten times a second."""
        try:
            wanted, heard_at, is_silent = next(exchange), time.monotonic(), False
            while True:
                if ready := (yield wanted):
                    heard_at, is_silent = time.monotonic(), False
                elif is_silent:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(_SILENT)
                elif time.monotonic() - heard_at > _SUSPICIOUS_SILENCE_SECONDS:
                    is_silent, heard_at = self.is_server_silent(), time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result


class Connector:
    """SQLAlchemy's `do_connect` hook.

    With `patient_until`, every thread but the main one waits out an outage, until that is set.
    """

    def __init__(self, patient_until: threading.Event | None) -> None:
        self._patient_until = patient_until
        self._has_timed_out = False
        self._retrying = threading.Lock()

    def __call__(
        self, _dialect: object, _record: object, _arguments: object, given: dict[str, Any]
    ) -> psycopg.Connection[Any]:
        while True:
            try:
                return self._connect(_DEFAULTS | given)
            except psycopg.OperationalError as error:
                if self._patient_until is None:
                    raise
                is_main = threading.current_thread() is threading.main_thread()
                if is_main or self._patient_until.wait(_RECONNECT_SECONDS):
                    raise unreachable(error) from error

    def _connect(self, parameters: dict[str, Any]) -> _WatchedConnection:
        """After a timeout one thread tries again and the rest fail at once, so none pile up."""
        is_retry = self._has_timed_out
        if is_retry and not self._retrying.acquire(blocking=False):
            raise ConnectionTimeout(_SILENT)
        try:
            connection = _WatchedConnection.connect(**parameters)
        except psycopg.OperationalError as error:
            self._has_timed_out = isinstance(error, ConnectionTimeout)
            raise
        else:
            self._has_timed_out = False
        finally:
            if is_retry:
                self._retrying.release()
        connection.is_server_silent = partial(self._is_silent, parameters)
        return connection

    def _is_silent(self, parameters: dict[str, Any]) -> bool:
        try:
            self._connect(parameters).close()
        except psycopg.OperationalError as error:
            # A refusal, such as "too many connections", is an answer.
            return isinstance(error, ConnectionTimeout)
        return False


def fetch_bytes_as_they_are(
    cursor: psycopg.Cursor[Any], _statement: str, _parameters: object, context: Any
) -> None:
    """For a statement that has the option `fetches_bytes`. As text they take five times as long."""
    if context.execution_options.get("fetches_bytes"):
        cursor.format = psycopg.pq.Format.BINARY


@contextmanager
def changing_schema(engine: sa.Engine) -> Iterator[None]:
    """Lets one process migrate at a time, and names the rights that it lacks if it fails.

    DBOS's own lock belongs to a session, which a client of PgBouncer does not keep. DBOS also
    migrates through an engine of its own, which only a hook on all engines can reach.
    """
    sa.event.listen(sa.Engine, "do_connect", _never_prepare)
    try:
        with explained_failures(), engine.begin() as turn:
            # Not a query that blocks, for which DBOS's CREATE INDEX CONCURRENTLY would wait.
            while not turn.exec_driver_sql(_TRY_MIGRATORS_LOCK).scalar():
                time.sleep(0.1)
            yield
    except UnavailableError as error:
        if error.code == STATEMENT_REFUSED:
            _require_rights(engine, error)
        raise
    finally:
        sa.event.remove(sa.Engine, "do_connect", _never_prepare)


def _never_prepare(_dialect: object, _record: object, _arguments: object, given: Any) -> None:
    given["prepare_threshold"] = None


def _require_rights(engine: sa.Engine, refusal: UnavailableError) -> None:
    with engine.connect() as connection:
        grants = connection.exec_driver_sql(_MISSING_GRANTS).scalars().all()
    if grants:
        raise UnavailableError(
            STATEMENT_REFUSED,
            f"{refusal.detail} The role needs the right to create barlens's tables, and the "
            f"schema dbos for its queue. As the database's owner, run: {'; '.join(grants)};",
        ) from refusal
