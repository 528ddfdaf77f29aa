"""Request bodies as clients really send them, read up to a limit."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from typing import Literal, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from barlens.api.services import services_of
from barlens.api.validation import invalid_request
from barlens.errors import InvalidInputError, LimitError

Body = TypeVar("Body", bound=BaseModel)
Limit = Literal["max_body_bytes", "max_upload_bytes"]


async def read_bytes(request: Request, limit: Limit = "max_body_bytes") -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


async def read_file(request: Request, limit: Limit) -> bytes:
    """The raw body, or a multipart form's `file`."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await read_bytes(request, limit)
    try:
        form = await MultiPartParser(request.headers, _chunks(request, limit), max_files=1).parse()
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


def is_json(body: bytes) -> bool:
    """By its first character, since MetaTrader and curl label everything as a form."""
    return body[:256].removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"["))


def without_terminator(body: bytes) -> bytes:
    """MetaTrader ends JSON with a NUL, and what its buffer held before may follow."""
    # In UTF-16, every other byte is NUL.
    return body[:end] if (end := body.find(b"\0")) > 1 and is_json(body) else body


def parse_json(body: bytes, schema: type[Body]) -> Body:
    body = without_terminator(body).removeprefix(BOM_UTF8).lstrip(b"\0") or b"{}"
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False), body) from None


async def _chunks(request: Request, limit: Limit) -> AsyncGenerator[bytes]:
    most: int = getattr(services_of(request).settings, limit)
    size, declared = 0, int(request.headers.get("content-length", 0))
    if declared <= most:
        async for chunk in request.stream():
            size += len(chunk)
            if size > most:
                break
            yield chunk
    if max(size, declared) > most:
        raise LimitError(
            "body_too_large", f"The body is larger than BARLENS_{limit.upper()} ({most:,} bytes)."
        )
