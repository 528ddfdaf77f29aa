"""What uvicorn lacks: deadlines for clients, a bound on their number, and one write a reply.

This extends the callbacks of uvicorn's protocol, and `tests/faults/test_stalls.py` holds uvicorn
to what is assumed of them.
"""

import asyncio
import socket
import sys
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from barlens.api.problems import problem
from barlens.settings import Settings

_LEAST_BYTES_IN_TIME = 16 << 10
"""Of a body, in each `stall_seconds`. Otherwise a byte now and then would hold a connection."""
_MOST_HEAD_BYTES = 128 << 10
_MOST_PIPELINED = 64
_MOST_UNSENT_BYTES = 128 << 10
# A connection may have a temporary file too. The rest are the database's, the device's and so on.
_FILES_A_CONNECTION, _OTHER_FILES = 2, 128
# With several API processes, Windows has only select(), which takes 512 sockets.
_MOST_ON_WINDOWS = 500


class _JoiningTransport:
    """Holds a reply's head back for its body. Each write is a system call, and wakes the client."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        head, self._head = self._head, b""
        if not head and data[:13] == b"HTTP/1.1 200 ":
            self._head = data
        else:
            self._transport.write(head + data)

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    """At any moment either the service has work to do, or the client has a deadline."""

    _waited_for: ClassVar[dict["Connection", None]] = {}
    """Those where it is the client's move, starting with the one that has been still longest."""

    def __init__(self, settings: Settings, **named: Any) -> None:
        super().__init__(**named)
        self._settings = settings
        self._unanswered = 0
        self._is_in_head, self._is_in_body = True, False
        self._bytes_since = self._unsent = 0
        self._since = self.loop.time()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._writer = _JoiningTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._writer))
        # Else the system takes megabytes of a reply at once, and a slow reader looks stalled.
        if sys.platform != "win32":
            with suppress(AttributeError, OSError):
                option = (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT_BYTES)
                transport.get_extra_info("socket").setsockopt(*option)
        self._check_later()
        self._restart_clock()
        if len(self.connections) > _most_connections(self._settings.max_connections):
            next(iter(self._waited_for))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._waited_for.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._bytes_since += len(data)
        super().data_received(data)
        if self._is_in_head and self._bytes_since > _MOST_HEAD_BYTES:
            self._refuse(431, "headers_too_large", "The request's headers are over 128 KiB.")
        # The rest of a body that has been refused earns no more time.
        elif self._is_in_body and self._unanswered and self._bytes_since >= _LEAST_BYTES_IN_TIME:
            self._restart_clock()

    def on_message_begin(self) -> None:
        if self._unanswered >= _MOST_PIPELINED:
            raise ValueError("too many pipelined requests")
        super().on_message_begin()
        if not self._is_in_head:
            self._is_in_head = True
            self._restart_clock()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._unanswered += 1
        self._is_in_head, self._is_in_body = False, True

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_in_body = False
        if self._unanswered:
            self._waited_for.pop(self, None)

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        self._writer.flush()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            # All that uvicorn would add is a new timer for the idle time, which `_check` keeps.
            self.flow.resume_reading()
        self._restart_clock()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._restart_clock()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._restart_clock()

    def _restart_clock(self) -> None:
        self._since, self._bytes_since = self.loop.time(), 0
        self._waited_for.pop(self, None)
        if not self._timer.cancelled() and self._is_clients_move():
            self._waited_for[self] = None

    def _is_clients_move(self) -> bool:
        is_sending = (self._is_in_head or self._is_in_body) and not self.flow.read_paused
        return is_sending or not self._unanswered or self.flow.write_paused

    def _check_later(self) -> None:
        # One slow timer a connection costs a request nothing.
        self._timer = self.loop.call_later(self._settings.stall_seconds / 5, self._check)

    def _check(self) -> None:
        self._check_later()
        unsent, unsent_before = self.transport.get_write_buffer_size(), self._unsent
        self._unsent = unsent
        is_idle = not (self._is_in_head or self._is_in_body or self._unanswered or unsent)
        seconds = self.timeout_keep_alive if is_idle else self._settings.stall_seconds
        if 0 < unsent < unsent_before or not self._is_clients_move():
            self._restart_clock()
        elif self.loop.time() - self._since > seconds:
            if self._is_in_body and self._unanswered and not self.cycle.response_started:
                detail = f"The body stopped arriving for {seconds:g} s. Check its Content-Length."
                self._refuse(408, "stalled", detail)
            else:
                self._drop()

    def _refuse(self, status: int, code: str, detail: str) -> None:
        reply = problem(status, code, detail, {"Connection": "close"})
        headers = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
        if not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 %d \r\n%b\r\n%b" % (status, headers, bytes(reply.body)))
        self._drop()

    def _drop(self) -> None:
        self._timer.cancel()
        self._waited_for.pop(self, None)
        # Not `close`, which would wait for the client to read.
        self.transport.abort()


@cache
def _most_connections(wanted: int) -> int:
    """Raises the process's limit on open files as far as is needed and allowed."""
    if sys.platform == "win32":
        return min(wanted, _MOST_ON_WINDOWS)
    import resource

    needed = wanted * _FILES_A_CONNECTION + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with suppress(ValueError, OSError):
            soft = needed if hard < 0 else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return max(1, (soft - _OTHER_FILES) // _FILES_A_CONNECTION)
    return wanted
