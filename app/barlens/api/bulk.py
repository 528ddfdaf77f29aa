"""Bulk processes: copies of the API that answer its heavy requests, each under a memory cap.

The API process relays such a request and its reply through a pipe. So neither the parsing nor the
encoding takes its interpreter's lock, and a parser that crashes loses one request.
"""

import gc
import logging
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Scope

from barlens.api.bulk_pipe import PART_BYTES, Order, Parsing, Part, Pipe, Sequel
from barlens.errors import LimitError
from barlens.logs import request_id
from barlens.processes import release_memory
from barlens.serving.cache import ModelCache
from barlens.store.database import Store

PROCESS_NAME = "barlens-bulk"
# The next request is quicker for memory that it need not ask the system for.
_MOST_IDLE_BYTES = 64 << 20

log = logging.getLogger(__name__)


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
        # It would search millions of parsed rows again and again, and find no garbage.
        gc.disable()
    try:
        yield
    except MemoryError:
        raise too_much_memory(Parsing(most_bytes, code)) from None
    finally:
        if _to_api:
            gc.enable()
            _to_api.send(Parsing(None))


def too_much_memory(cap: Parsing) -> LimitError:
    return LimitError(
        cap.code,
        f"The request needs over {(cap.most_bytes or 0) / 1e6:,.0f} MB of memory. Send or ask for "
        "fewer rows at a time, or raise BARLENS_MAX_BODY_BYTES or BARLENS_MAX_UPLOAD_BYTES.",
    )


async def answer_orders(
    pipe: Pipe, app: ASGIApp, state: Scope, models: ModelCache, store: Store
) -> None:
    """What a bulk process does until the API process is gone. None says that it is free."""
    global _to_api
    _to_api = pipe
    store.defer_checkpoints()
    fresh_bytes = psutil.Process().memory_info().rss
    with suppress(EOFError, OSError):
        while True:
            pipe.send(None)
            order: Order = pipe.receive()
            request_id.set(order.request_id)
            scope = {**order.scope, "state": state, "revision": order.revision, "reply": Part()}
            scope["body"] = pipe.receive_file() if order.body is None else order.body
            await _answer(pipe, app, scope, models)
            scope.clear()
            store.checkpoint()
            release_memory(fresh_bytes + _MOST_IDLE_BYTES)


async def _answer(pipe: Pipe, app: ASGIApp, scope: Scope, models: ModelCache) -> None:
    reply: Part = scope["reply"]
    # From this version of ASGI on, a streamed reply does not listen for the client to leave.
    scope["asgi"] = {"spec_version": "2.4"}

    async def receive() -> Message:
        return {"type": "http.request"}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            reply.status, reply.headers = message["status"], message["headers"]
            return
        body = memoryview(message.get("body", b""))
        for start in range(0, max(1, len(body)), PART_BYTES):
            reply.is_last = not message.get("more_body") and start + PART_BYTES >= len(body)
            reply.revision = models.revision
            pipe.send_part(reply, body[start : start + PART_BYTES])
            if not (reply.is_last or pipe.receive()):
                raise ClientDisconnect

    try:
        await app(scope, receive, send)
    except Exception as error:
        if isinstance(error.__cause__ or error, ClientDisconnect):
            return
        log.exception("Request failed")
        if not reply.is_last:
            raise SystemExit(1) from None
