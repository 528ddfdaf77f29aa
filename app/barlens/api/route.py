"""The route class: JSON under any content type, and no unknown query parameter."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import Headers

from barlens.api.bodies import parse_json, read_bytes
from barlens.errors import InvalidInputError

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
        super().__init__(request.scope, request.receive)
        self._headers = Headers({**request.headers, "content-type": "application/json"})
        self._body, self._json = b"{}", parsed


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=JsonRoute, tags=[tag])
