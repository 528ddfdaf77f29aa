"""Request bodies as clients really send them, read up to a limit."""

import io
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Literal, TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from barlens.api.services import services_of
from barlens.api.validation import invalid_request
from barlens.errors import InvalidInputError, LimitError
from barlens.market.files import json_sheet

Body = TypeVar("Body", bound=BaseModel)
Limit = Literal["max_body_bytes", "max_upload_bytes"]

_MOST_ORJSON_BYTES = 4 << 20


async def read_bytes(request: Request, limit: Limit = "max_body_bytes") -> bytes:
    most: int = getattr(services_of(request).settings, limit)
    body = io.BytesIO()
    declared = int(dict(request.scope["headers"]).get(b"content-length", 0))
    while max(body.tell(), declared) <= most:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body.write(message.get("body", b""))
        if not message.get("more_body") and body.tell() <= most:
            return body.getvalue()
    raise LimitError(
        "body_too_large", f"The body is larger than BARLENS_{limit.upper()} ({most:,} bytes)."
    )


async def read_file(request: Request, limit: Limit) -> bytes:
    """The raw body, or a multipart form's `file`."""
    body = await read_bytes(request, limit)
    is_form = (
        dict(request.scope["headers"])
        .get(b"content-type", b"")
        .lower()
        .startswith(b"multipart/form")
    )
    return await _file_in_form(request.headers, body) if is_form else body


def is_json(body: bytes) -> bool:
    """By its start, since MetaTrader and curl label everything as a form."""
    return json_sheet.is_json(body[:256].removeprefix(BOM_UTF8))


def without_terminator(body: bytes) -> bytes:
    """MetaTrader ends JSON with a NUL, and what its buffer held before may follow."""
    # In UTF-16, every other byte is NUL.
    return body[:end] if (end := body.find(b"\0")) > 1 and is_json(body) else body


def parse_json(body: bytes, schema: type[Body]) -> Body:
    body = without_terminator(body).removeprefix(BOM_UTF8).lstrip(b"\0") or b"{}"
    # orjson is twice as quick, but pydantic says where a NaN is, and stops deep nesting sooner.
    if len(body) <= _MOST_ORJSON_BYTES:
        with suppress(ValueError):
            return schema.model_validate(orjson.loads(body))
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False), body) from None


async def _file_in_form(headers: Headers, body: bytes) -> bytes:
    async def stream() -> AsyncGenerator[bytes]:
        yield body

    try:
        form = await MultiPartParser(headers, stream(), max_files=1).parse()
    except (MultiPartException, ValueError) as error:
        raise InvalidInputError("bad_form", f"The multipart form is broken: {error}") from None
    try:
        file = form.get("file")
        if not isinstance(file, UploadFile) or len(form) > 1:
            raise InvalidInputError(
                "bad_form",
                "Send one form field, `file`, as with curl -F file=@bars.csv. Options go in the "
                "query.",
            )
        return await file.read()
    finally:
        await form.close()
