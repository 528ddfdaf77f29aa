"""Bulk processes: copies of the API that answer its heavy requests, each under a memory cap.

The API process relays such a request and its reply through a pipe. So neither the parsing nor the
encoding takes its interpreter's lock, and a parser that crashes loses one request.
"""

import ctypes
import gc
import logging
import multiprocessing
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Scope

from barlens.errors import LimitError
from barlens.logs import request_id
from barlens.serving.cache import ModelCache

Sequel = Callable[[Request], Awaitable[Response]]

PROCESS_NAME = "barlens-bulk"
_PART_BYTES = 1 << 20

log = logging.getLogger(__name__)


class Pipe(Protocol):
    """multiprocessing's class has another name on Windows."""

    def send(self, message: Any, /) -> None: ...
    def recv(self) -> Any: ...
    def poll(self, timeout: float, /) -> bool: ...
    def close(self) -> None: ...


class Order(NamedTuple):
    """The body follows it in blocks, of which the last is empty."""

    scope: Scope
    request_id: str | None
    revision: int
    """Of the models' catalogue. Each process catches up with the other before it answers."""


class Parsing(NamedTuple):
    """A tighter cap on memory, or with None, its end."""

    most_bytes: int | None
    code: str = ""


@dataclass
class Part:
    """Of a reply. After any but the last, the process waits to hear whether to go on."""

    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    body: bytes = b""
    is_last: bool = False
    revision: int = -1
    sequel: Sequel | None = None


class HandOver(Exception):  # noqa: N818
    """Tells the route to leave this request to a bulk process."""


_to_api: Pipe | None = None
"""Set only in a bulk process."""


def is_bulk_process() -> bool:
    return multiprocessing.current_process().name == PROCESS_NAME


def hand_over() -> None:
    """Starts the request again in a bulk process, if not in one. Call it before any change."""
    if not is_bulk_process():
        raise HandOver


def hand_back(request: Request, sequel: Sequel) -> Response:
    """From a bulk process, leaves a wait to the API process. `sequel` must be picklable."""
    request.scope["reply"].sequel = sequel
    return Response()


@contextmanager
def parsing(most_bytes: int, code: str) -> Iterator[None]:
    """In a bulk process, blames the body for a crash, or for memory past `most_bytes`."""
    if _to_api:
        _to_api.send(Parsing(most_bytes, code))
    try:
        yield
    except MemoryError:
        raise too_much_memory(Parsing(most_bytes, code)) from None
    finally:
        if _to_api:
            _to_api.send(Parsing(None))


def too_much_memory(cap: Parsing) -> LimitError:
    return LimitError(
        cap.code,
        f"The request needs over {(cap.most_bytes or 0) / 1e6:,.0f} MB of memory. Send or ask for "
        "fewer rows at a time, or raise BARLENS_MAX_BODY_BYTES or BARLENS_MAX_UPLOAD_BYTES.",
    )


async def answer_orders(pipe: Pipe, app: ASGIApp, state: Scope, models: ModelCache) -> None:
    """What a bulk process does until the API process is gone. None says that it is free."""
    global _to_api
    _to_api = pipe
    with suppress(EOFError, OSError):
        while True:
            _release_memory()
            pipe.send(None)
            order: Order = pipe.recv()
            request_id.set(order.request_id)
            scope = {**order.scope, "state": state, "revision": order.revision, "reply": Part()}
            await _answer(pipe, app, scope, models)


def _release_memory() -> None:
    gc.collect()
    if sys.platform == "linux":
        # Only glibc has it.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


async def _answer(pipe: Pipe, app: ASGIApp, scope: Scope, models: ModelCache) -> None:
    reply: Part = scope["reply"]
    blocks = iter(pipe.recv, b"")

    async def receive() -> Message:
        block = next(blocks, b"")
        return {"type": "http.request", "body": block, "more_body": bool(block)}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            reply.status, reply.headers = message["status"], message["headers"]
            for _ in blocks:
                pass
            return
        for body, is_last in _cut(message.get("body", b""), not message.get("more_body")):
            reply.body, reply.is_last, reply.revision = body, is_last, models.revision
            pipe.send(reply)
            if not (is_last or pipe.recv()):
                raise ClientDisconnect

    try:
        # From this version of ASGI on, a streamed reply does not listen for the client to leave.
        await app({**scope, "asgi": {"spec_version": "2.4"}}, receive, send)
    except Exception as error:
        if isinstance(error.__cause__ or error, ClientDisconnect):
            return
        log.exception("Request failed")
        if not reply.is_last:
            raise SystemExit(1) from None


def _cut(body: bytes, is_last: bool) -> Iterator[tuple[bytes, bool]]:
    for start in range(0, max(1, len(body)), _PART_BYTES):
        yield body[start : start + _PART_BYTES], is_last and start + _PART_BYTES >= len(body)
