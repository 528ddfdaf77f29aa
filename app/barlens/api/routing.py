"""What all routes share: JSON under any content type, a strict query, and encoded replies."""

from collections.abc import Callable, Coroutine
from itertools import chain
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel

from barlens.api.bodies import parse_json, read_bytes
from barlens.errors import InvalidInputError
from barlens.serving.reply import Reply
from barlens.serving.request import Format

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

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
"""The OpenAPI entry of a route that calls `read_file`."""
CSV_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
"""The OpenAPI entry of a route that can answer in CSV."""


class JsonRoute(APIRoute):
    """An endpoint takes its JSON as `body`, and its query as one model named `query`."""

    def get_route_handler(self) -> Handler:
        handle, parameters = super().get_route_handler(), get_type_hints(self.endpoint)

        async def handle_as_sent(request: Request) -> Response:
            if "query" not in parameters and request.query_params:
                name = next(iter(request.query_params))
                raise InvalidInputError(
                    "invalid_request", f"This route takes no query, but got {name!r:.80}."
                )
            if "body" in parameters:
                body = parse_json(await read_bytes(request), parameters["body"])
                request = _ParsedRequest(request, body)
            return await handle(request)

        return handle_as_sent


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


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=JsonRoute, tags=[tag])


def encoded(reply: Reply, reply_format: Format) -> Response:
    """A long CSV is streamed."""
    if reply_format == "json":
        return Response(reply.as_json(), media_type="application/json")
    parts = reply.as_csv()
    first, second = next(parts), next(parts, None)
    if second is None:
        return Response(first, media_type="text/csv")
    return StreamingResponse(chain((first, second), parts), media_type="text/csv")
