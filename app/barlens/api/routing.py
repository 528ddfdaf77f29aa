"""What every route gets: a strict query, a bounded body, and a bulk process if it is heavy."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from itertools import chain
from typing import Any, TypeVar, cast, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from barlens.api import bulk
from barlens.api.bodies import Limit, Received, receive_body, require_declared_size
from barlens.api.bulk_pipe import Sequel
from barlens.api.bulk_pool import BulkProcesses
from barlens.api.json_bodies import parse_json
from barlens.api.problems import problem_of
from barlens.api.services import services_of
from barlens.api.spool import BLOCK_BYTES, SpooledResponse
from barlens.errors import BarlensError, InvalidInputError, OverloadedError
from barlens.schema import Schema
from barlens.serving.reply import Reply
from barlens.serving.request import Format

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Entry = TypeVar("Entry")

_BYTES = {"type": "string", "format": "binary"}
FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": _BYTES},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BYTES}, "required": ["file"]}
            },
        },
    }
}
"""The OpenAPI entry of a route that calls `read_file`. It also gives the route the upload limit."""
CSV_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
"""The OpenAPI entry of a route that can answer in CSV."""

MOST_LIGHT_NUMBERS = 300_000
"""A reply of this many takes about 10 ms to encode. For a longer one, call `bulk.hand_over`."""
_MOST_LIGHT_ENTRIES = 200


class Route(APIRoute):
    """An endpoint takes its JSON as `body`, and its query as one model named `query`.

    If the body is large or binary, or the endpoint calls `bulk.hand_over`, it runs in a bulk
    process, whose `Services` are its own.
    """

    def get_route_handler(self) -> Handler:
        handle = self.endpoint_handler()
        is_upload = "requestBody" in (self.openapi_extra or ())
        limit: Limit = "max_upload_bytes" if is_upload else "max_body_bytes"

        async def in_bulk_process(request: Request) -> Response:
            services = services_of(request)
            if request.scope["revision"] > services.models.revision:
                await run_in_threadpool(services.models.refresh)
            return await handle(request)

        async def guarded(request: Request) -> Response:
            settings = services_of(request).settings
            require_declared_size(request, settings, limit)
            body = await receive_body(request, settings, limit)
            if body.is_light:
                request.scope["body"] = body.start
                try:
                    return _lightened(await self.in_place(request, handle), settings.spool_bytes)
                except bulk.HandOver:
                    pass
            return _lightened(await self._handed_over(request, body), settings.spool_bytes)

        return in_bulk_process if bulk.is_bulk_process() else guarded

    def endpoint_handler(self) -> Handler:
        handle, parameters = super().get_route_handler(), get_type_hints(self.endpoint)

        async def handle_as_sent(request: Request) -> Response:
            query = single_valued(request.query_params)
            if query and "query" not in parameters:
                raise InvalidInputError(
                    "invalid_request", f"This route takes no query, but got {min(query)!r:.80}."
                )
            if "body" in parameters:
                settings = services_of(request).settings
                body = parse_json(bytes(request.scope.pop("body")), parameters["body"], settings)
                request = _ParsedRequest(request, body)
            return await handle(request)

        return handle_as_sent

    async def in_place(self, request: Request, handle: Sequel) -> Response:
        with Place(request, self.unique_id):
            return await handle(request)

    async def check_early(self, request: Request, start: bytes) -> None:
        """May refuse a heavy request by the start of its body, before it waits for its turn."""

    async def _handed_over(self, request: Request, body: Received) -> Response:
        try:
            with Place(request, "bulk"):
                await self.check_early(request, body.start)
                processes: BulkProcesses = request.scope["state"]["bulk"]
                answer = await processes.answer(request, body.spool or body.start)
        finally:
            if body.spool:
                body.spool.close()
        return answer if isinstance(answer, Response) else await self.in_place(request, answer)


class Shortcut:
    """Calls a router's handlers directly, since FastAPI's layers cost half as much as a prediction.

    Its routes must have fixed paths, and use nothing that FastAPI injects.
    """

    def __init__(self, app: ASGIApp, router: APIRouter) -> None:
        self._app = app
        self._routes = {
            (method, route.path): (route, route.get_route_handler())
            for route in cast(list[Route], router.routes)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope["type"] == "http" and self._routes.get((scope["method"], scope["path"]))
        if not found:
            await self._app(scope, receive, send)
            return
        scope["route"], handle = found
        try:
            response = await handle(Request(scope, receive))
        except (BarlensError, ClientDisconnect) as error:
            response = problem_of(error)
        await response(scope, receive, send)


class Place:
    """Among the requests under way. Each sort has its own places, so none can crowd another out."""

    _taken: Counter[str] = Counter()  # noqa: RUF012

    def __init__(self, request: Request, sort: str) -> None:
        self._most, self._sort = services_of(request).settings.max_pending_requests, sort

    def __enter__(self) -> None:
        if self._taken[self._sort] >= self._most:
            detail = f"BARLENS_MAX_PENDING_REQUESTS ({self._most}) such requests are under way."
            raise OverloadedError("too_many_requests", detail)
        self._taken[self._sort] += 1

    def __exit__(self, *_: object) -> None:
        self._taken[self._sort] -= 1


class _ParsedRequest(Request):
    """Gives FastAPI a body that is already valid, labelled as the JSON that it is."""

    def __init__(self, request: Request, parsed: BaseModel) -> None:
        headers = [(b"content-type", b"application/json"), *request.headers.raw]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._parsed = parsed

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> BaseModel:
        return self._parsed


class Page(Schema):
    limit: int | None = Field(None, ge=1, le=1_000_000_000)
    """Without it, the whole list."""
    offset: int = Field(0, ge=0, le=1_000_000_000)
    """How many entries to skip."""

    @property
    def span(self) -> slice:
        return slice(self.offset, self.limit and self.offset + self.limit)

    def of(self, entries: Sequence[Entry]) -> list[Entry]:
        """Hands a long page over to a bulk process."""
        page = list(entries[self.span])
        if len(page) > _MOST_LIGHT_ENTRIES:
            bulk.hand_over()
        return page


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=Route, tags=[tag])


def single_valued(query: QueryParams) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in query.multi_items():
        if name in values:
            raise InvalidInputError(
                "invalid_request", f"The query gives {name!r:.80} twice. Send it once."
            )
        values[name] = value
    return values


def encoded(reply: Reply, reply_format: Format) -> Response:
    """A long CSV is streamed."""
    if reply_format == "json":
        return Response(reply.as_json(), media_type="application/json")
    parts = reply.as_csv()
    first, second = next(parts), next(parts, None)
    if second is None:
        return Response(first, media_type="text/csv")
    return StreamingResponse(chain((first, second), parts), media_type="text/csv")


def _lightened(response: Response, spool_bytes: int) -> Response:
    """The same reply, which a client that does not read it cannot keep in memory."""
    is_long = len(getattr(response, "body", b"")) > BLOCK_BYTES
    if not (is_long or isinstance(response, StreamingResponse)):
        return response
    blocks = _blocks(response)
    return SpooledResponse(response.status_code, response.raw_headers, blocks, spool_bytes // 2)


async def _blocks(response: Response) -> AsyncGenerator[bytes]:
    if isinstance(response, StreamingResponse):
        async for block in response.body_iterator:
            yield block.encode() if isinstance(block, str) else bytes(block)
    else:
        yield bytes(response.body)
