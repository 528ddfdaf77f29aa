"""What happens around every request: its id, who may send it, and its log line and metrics."""

import asyncio
import logging
import random
import re
import time
from contextlib import suppress
from functools import cache, lru_cache
from hmac import compare_digest
from urllib.parse import urlsplit

from fastapi import Response
from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from barlens.api.problems import internal_error, problem
from barlens.logs import request_id
from barlens.metrics import REQUEST_SECONDS
from barlens.settings import Settings, is_loopback

# Apart from the two probes, these are fixed files that hold no data.
OPEN_PATHS = frozenset({"/health", "/ready", "/", "/docs", "/openapi.json"})
_PAGES = frozenset({"/", "/docs"})
_OPEN_FOLDER = "/static/"
_READING_POSTS = frozenset({"/softmax", "/weights", "/probability", "/features"})
_USABLE_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})
# Thousands of these a second would bury the rest of the log.
_LOGGED_ONLY_IN_DEBUG = {"/health", "/ready", "/metrics", "/softmax", "/weights", "/probability"}
_EARLY_REFUSALS = frozenset({401, 403, 413, 429, 503})
_DRAIN_SECONDS = 3

log = logging.getLogger(__name__)


class Gate:
    """Plain ASGI: Starlette's decorator for middleware costs more than a whole prediction."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._access = _Access(settings)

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

        try:
            refusal = self._access.refusal(scope["method"], scope["path"], headers)
            await (refusal or self._app)(scope, receive, send_with_id)
        except Exception:
            log.exception("Request failed")
            if status:
                raise
            await internal_error()(scope, receive, send_with_id)
        finally:
            _record(scope, status, time.perf_counter() - started)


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


def has_full_key(scope: Scope, settings: Settings) -> bool:
    """For a request that was let in."""
    key = settings.api_key and settings.api_key.get_secret_value().encode()
    return not key or compare_digest(_sent_key(dict(scope["headers"])), key)


def _sent_key(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


class _Access:
    """Who may do what: keys, or without them, only this machine's own programs."""

    def __init__(self, settings: Settings) -> None:
        self._api_key, self._read_key = (
            key.get_secret_value().encode() if key else None
            for key in (settings.api_key, settings.read_key)
        )
        self._trusted_origins = {origin.encode() for origin in settings.cors_origins}

    def refusal(self, method: str, path: str, headers: dict[bytes, bytes]) -> Response | None:
        """Whatever is not listed as open or as reading needs the full key."""
        if self._api_key is None:
            return self._refusal_without_keys(method, path, headers)
        key = _sent_key(headers)
        if compare_digest(key, self._api_key):
            return None
        is_get = method in ("GET", "HEAD")
        if is_get and (path in OPEN_PATHS or path.startswith(_OPEN_FOLDER)):
            return None
        if self._read_key is None or not compare_digest(key, self._read_key):
            detail = "Send a valid key as `Authorization: Bearer KEY` or as `X-API-Key: KEY`."
            return problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
        if is_get or path in _READING_POSTS:
            return None
        return problem(403, "read_only_key", "The read key changes nothing. Send the API key.")

    def _refusal_without_keys(
        self, method: str, path: str, headers: dict[bytes, bytes]
    ) -> Response | None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if not _names_loopback(host):
            return problem(
                403,
                "foreign_host",
                "Without BARLENS_API_KEY the service answers only as localhost or 127.0.0.1.",
            )
        if origin is None:
            # A browser sends no Origin for an image, a link or a no-cors GET.
            is_foreign = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
            is_link = method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
            if not is_foreign or (is_link and path in _PAGES):
                return None
        elif origin.partition(b"://")[2] == host or origin in self._trusted_origins:
            return None
        return problem(
            403,
            "foreign_origin",
            "A page from another site may not call this service. List it in BARLENS_CORS_ORIGINS.",
        )


@lru_cache(maxsize=32)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header.decode('latin-1')}").hostname or "")
    except ValueError:
        return False
