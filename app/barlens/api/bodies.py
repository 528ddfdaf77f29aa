"""Request bodies as clients really send them, read up to a limit."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Literal, TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from barlens.api.problems import invalid_json
from barlens.api.services import services_of
from barlens.errors import InvalidInputError, LimitError, invalid_request
from barlens.market.files import json_text

Body = TypeVar("Body", bound=BaseModel)
Limit = Literal["max_body_bytes", "max_upload_bytes"]

# Python and JavaScript write these numbers, which JSON lacks. Strings are matched to be skipped.
_NOT_FINITE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(NaN|-?Infinity|-?[\d.]++[eE]\+?\d{3,}+)|[\d.]++')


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
    return json_text.is_json(body[:256].removeprefix(BOM_UTF8))


def without_terminator(body: bytes) -> bytes:
    """MetaTrader ends JSON with a NUL, and what its buffer held before may follow."""
    # In UTF-16, every other byte is NUL.
    return body[:end] if (end := body.find(b"\0")) > 1 and is_json(body) else body


def parse_json(body: bytes, schema: type[Body]) -> Body:
    body = without_terminator(body).removeprefix(BOM_UTF8).lstrip(b"\0") or b"{}"
    try:
        return schema.model_validate(_load(body))
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False)) from None


def _load(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        # As text, such a number reaches the check of its field, which says where it stands.
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(_NOT_FINITE.sub(lambda m: b'"%b"' % m[1] if m[1] else m[0], body))
        raise invalid_json(error) from None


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
