"""What happens around every request: its id, its admission, and its line in the log and metrics."""

import asyncio
import logging
import random
import re
import time
from contextlib import suppress
from functools import cache

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from barlens.api.access import Access
from barlens.api.problems import problem
from barlens.logs import request_id
from barlens.metrics import REQUEST_SECONDS
from barlens.settings import Settings

_USABLE_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})
_PROBES = frozenset({"/health", "/ready", "/metrics"})
# Thousands of these a second would bury the rest of the log.
_LOGGED_ONLY_IN_DEBUG = _PROBES | {"/softmax", "/weights", "/probability"}
_EARLY_REFUSALS = frozenset({401, 403, 413, 429})
_DRAIN_SECONDS = 3

log = logging.getLogger(__name__)


class Gate:
    """Plain ASGI: Starlette's decorator for middleware costs more than a whole prediction."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._access = Access(settings)
        self._max_pending = settings.max_pending_requests
        self._pending = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        scope["path"] = scope["path"].rstrip("/") or "/"
        headers = dict(scope["headers"])
        this_id = headers.get(b"x-request-id")
        if not (this_id and _USABLE_ID.fullmatch(this_id)):
            this_id = b"%016x" % random.getrandbits(64)
        request_id.set(this_id.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", this_id)]
            elif status in _EARLY_REFUSALS and headers.get(b"connection") == b"close":
                await send({**message, "more_body": True})
                await _drain(receive)
                message = {"type": "http.response.body"}
            await send(message)

        self._pending += 1
        try:
            await self._admit(scope, headers)(scope, receive, send_with_id)
        except Exception:
            log.exception("Request failed")
            if status:
                raise
            detail = f"A fault in barlens. The log has it under request {this_id.decode()}."
            await problem(500, "internal_error", detail)(scope, receive, send_with_id)
        finally:
            self._pending -= 1
            _record(scope, status, time.perf_counter() - started)

    def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> ASGIApp:
        if refusal := self._access.refusal(scope["method"], scope["path"], headers):
            return refusal
        if self._pending > self._max_pending and scope["path"] not in _PROBES:
            detail = f"BARLENS_MAX_PENDING_REQUESTS ({self._max_pending}) requests are under way."
            return problem(429, "too_many_requests", detail)
        return self._app


async def _drain(receive: Receive) -> None:
    """Closing on a client that is still sending resets the connection, and it loses the reply."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while (await receive()).get("more_body"):
                pass


def _record(scope: Scope, status: int, seconds: float) -> None:
    # Only known methods and route patterns become labels, so no client can add series.
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path", "other")
    _series(method, route, status).observe(seconds)
    level = logging.DEBUG if status < 400 and route in _LOGGED_ONLY_IN_DEBUG else logging.INFO
    if log.isEnabledFor(level):
        # Without the query, where a client may have put its key by mistake.
        fields = {"method": method, "path": scope["path"], "status": status}
        log.log(level, "request", extra={"fields": fields | {"ms": round(seconds * 1e3, 2)}})


@cache
def _series(method: str, route: str, status: int) -> Histogram:
    return REQUEST_SECONDS.labels(method, route, status)
