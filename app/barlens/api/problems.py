"""Every error as an RFC 9457 problem, whose detail names the field and the likely cause."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from barlens import errors
from barlens.errors import invalid_request
from barlens.logs import request_id
from barlens.schema import Schema

MEDIA_TYPE = "application/problem+json"

_STATUS_BY_ERROR = {
    errors.InvalidInputError.__name__: 422,
    errors.NotFoundError.__name__: 404,
    errors.ConflictError.__name__: 409,
    errors.LimitError.__name__: 413,
    errors.OverloadedError.__name__: 429,
    errors.UnavailableError.__name__: 503,
}
_RETRY_SECONDS = "2"


class Problem(Schema):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    """Stable, and repeated in the X-Error-Code header."""
    detail: str
    """The cause, and what to do."""


def problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    detail = detail.encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    retry = {"Retry-After": _RETRY_SECONDS} if status in (429, 503) else {}
    all_headers = {"X-Error-Code": code, **retry, **(headers or {})}
    return Response(body.model_dump_json(), status, all_headers, MEDIA_TYPE)


def error_problem(error_type: str, code: str, detail: str) -> Response:
    """By the class's name, which is how a failed job keeps its error."""
    return problem(_STATUS_BY_ERROR.get(error_type, 503), code, detail)


def internal_error() -> Response:
    detail = f"A fault in barlens. The log has it under request {request_id.get()}."
    return problem(500, "internal_error", detail)


def problem_of(error: errors.BarlensError | ClientDisconnect) -> Response:
    if isinstance(error, ClientDisconnect):
        return problem(400, "incomplete_body", "The connection closed before the body ended.")
    return error_problem(type(error).__name__, error.code, error.detail)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.BarlensError)
    @app.exception_handler(ClientDisconnect)
    async def _ours(request: Request, error: errors.BarlensError | ClientDisconnect) -> Response:
        return problem_of(error)

    @app.exception_handler(RequestValidationError)
    async def _parameters(request: Request, error: RequestValidationError) -> Response:
        without_source = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        return problem_of(invalid_request(without_source))

    @app.exception_handler(HTTPException)
    async def _routing(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{request.method} {request.url.path}: {error.detail}. /docs lists the routes."
        return problem(error.status_code, code, detail, error.headers)
