"""Postgres connections that give up on a frozen server.

Its kernel still acknowledges every packet, so no TCP timeout ever ends the wait.
"""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout

from barlens.store.transactions import unreachable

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
}

Result = TypeVar("Result")


class _WatchedConnection(psycopg.Connection[Any]):
    """A slow query or a held lock may take any time, as long as the server still answers others."""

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
