"""Every error as an RFC 9457 problem, whose detail names the field and the likely cause."""

import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from json import JSONDecodeError
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from barlens import errors
from barlens.errors import InvalidInputError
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
_MOST_FAULTS = 5
_NOT_FINITE = (
    "NaN and infinity usually come from an indicator that is not ready, a missing bar or a "
    "division by zero"
)
# How C runtimes, and so MetaTrader, print what JSON has no word for.
_PRINTED_NOT_FINITE = re.compile(r"(?i)[\[,:]\s*[-+]?(nan|inf|1\.#)")
# pydantic puts the name of each member of a union into the path.
_UNION_MEMBER = re.compile(r"(str|bool|Select|(list|dict|literal|function-\w+)\[.*)")

Fault = Mapping[str, Any]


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


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.BarlensError)
    async def _barlens(request: Request, error: errors.BarlensError) -> Response:
        return error_problem(type(error).__name__, error.code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def _parameters(request: Request, error: RequestValidationError) -> Response:
        without_source = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        return await _barlens(request, invalid_request(without_source))

    @app.exception_handler(HTTPException)
    async def _routing(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{request.method} {request.url.path}: {error.detail}. /docs lists the routes."
        return problem(error.status_code, code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def _disconnected(request: Request, error: ClientDisconnect) -> Response:
        return problem(400, "incomplete_body", "The connection closed before the body ended.")


def invalid_request(faults: Sequence[Fault]) -> InvalidInputError:
    by_place = {_place(fault): fault for fault in reversed(faults[:100])}
    # Of a union's faults, the deepest comes from the member that was meant.
    sentences = [
        _sentence(place, fault)
        for place, fault in reversed(by_place.items())
        if not any(other.startswith((f"{place}[", f"{place}.")) for other in by_place)
    ]
    not_finite = any(fault["type"] == "finite_number" for fault in by_place.values())
    code = "not_finite" if not_finite else "invalid_request"
    return InvalidInputError(code, " ".join(sentences[:_MOST_FAULTS]))


def _place(fault: Fault) -> str:
    steps = (step for step in fault["loc"] if not _UNION_MEMBER.fullmatch(str(step)))
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.80}" for step in steps)
    return path.removeprefix(".")


def _sentence(place: str, fault: Fault) -> str:
    sent = fault.get("input")
    match fault["type"]:
        case "extra_forbidden":
            return f"`{place}` is not a known field. Check its spelling in /docs."
        case "missing":
            return f"`{place}` is required."
        case "finite_number":
            return f"`{place}` is {sent}, not a finite number: {_NOT_FINITE}."
        case "float_type" if sent is None:
            return f"`{place}` is null, which is how many JSON writers send NaN: {_NOT_FINITE}."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if not place:
        return f"The request is not valid: {message}."
    shown = f" is {sent!r:.60}" if isinstance(sent, str | int | float) else ""
    return f"`{place}`{shown}: {message}."


def invalid_json(error: JSONDecodeError) -> InvalidInputError:
    near = error.doc[max(0, error.pos - 20) : error.pos + 20]
    where = f"{error.msg} at line {error.lineno} column {error.colno}, near {near!r}"
    if _PRINTED_NOT_FINITE.search(near):
        return InvalidInputError("not_finite", f"A number is not finite ({where}): {_NOT_FINITE}.")
    return InvalidInputError("invalid_json", f"The body is not valid JSON: {where}.")
