"""Request bodies as clients really send them: received up to a limit, raw or in a form."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

from fastapi import Request
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from barlens.api import bulk
from barlens.api.json_bodies import SMALL_BYTES, is_json, without_terminator
from barlens.api.spool import Spool
from barlens.errors import InvalidInputError, LimitError, OverloadedError
from barlens.market.files import Content, Reading, ReadOptions, read_table
from barlens.settings import Settings

Limit = Literal["max_body_bytes", "max_upload_bytes"]

# No archive, and no binary format, does without these.
_CONTROL_BYTES = bytes(sorted(set(range(32)) - set(b"\t\r\n")))
# Real data packs far less than this many times smaller.
_MEMORY_A_PACKED_BYTE = 200
_FORM_BLOCK_BYTES = 1 << 20
_LEAVING = asyncio.Lock()


class Received(NamedTuple):
    start: bytes
    """The whole of a small body."""
    spool: Spool | None = None
    """The whole of a large one."""

    @property
    def is_light(self) -> bool:
        """Small, plain text, which can neither unpack to much nor crash a parser."""
        if self.spool or is_json(self.start):
            return not self.spool
        text = self.start.rstrip(b"\0")
        return len(text.translate(None, _CONTROL_BYTES)) == len(text)


async def receive_body(request: Request, settings: Settings, limit: Limit) -> Received:
    most: int = getattr(settings, limit)
    message = await request.receive()
    start: bytes = message.get("body", b"")
    if message["type"] == "http.request" and not message.get("more_body"):
        _require_size(len(start), most, limit)
        if len(start) <= SMALL_BYTES:
            return Received(start)

    async def blocks() -> AsyncGenerator[bytes]:
        nonlocal message
        size = 0
        while message["type"] == "http.request":
            size += len(block := message.get("body", b""))
            _require_size(size, most, limit)
            yield block
            if not message.get("more_body"):
                return
            message = await request.receive()
        # Thousands can leave at once. One a turn of the loop lets predictions in between.
        async with _LEAVING:
            await asyncio.sleep(0)
        raise ClientDisconnect

    return await _spooled(blocks(), settings)


def require_declared_size(request: Request, settings: Settings, limit: Limit) -> None:
    for name, value in request.scope["headers"]:
        if name == b"content-length":
            _require_size(int(value), getattr(settings, limit), limit)


def _require_size(size: int, most: int, limit: Limit) -> None:
    if size > most:
        raise LimitError(
            "body_too_large", f"The body is larger than BARLENS_{limit.upper()} ({most:,} bytes)."
        )


async def _spooled(blocks: AsyncGenerator[bytes], settings: Settings) -> Received:
    spool, start = Spool(), b""
    try:
        async for block in blocks:
            start += block[: 1000 - len(start)]
            await spool.write(block)
            if spool.size > SMALL_BYTES and Spool.total_bytes > settings.spool_bytes:
                raise OverloadedError(
                    "too_many_requests",
                    "Large bodies and replies are using all their room, which is four times "
                    "BARLENS_MAX_UPLOAD_BYTES. Send fewer at a time.",
                )
        if spool.size > SMALL_BYTES:
            return Received(start, spool)
        start = await spool.read()
    except BaseException:
        spool.close()
        raise
    spool.close()
    return Received(start)


async def read_file(request: Request) -> bytes:
    return bytes(await open_file(request))


async def open_file(request: Request) -> Content:
    """The raw body, or a multipart form's `file`. The request lets go of it."""
    for name, value in request.scope["headers"]:
        if name == b"content-type" and value.lower().startswith(b"multipart/form"):
            return await _file_in_form(request.headers, request.scope.pop("body"))
    body: Content = request.scope.pop("body")
    return body


def parse_table(
    file: list[Content], options: ReadOptions, settings: Settings, limit: Limit
) -> Reading:
    """Takes the file out of its list, so that the reader can free it before it builds the table."""
    with parsing_file(len(file[0]), settings, limit):
        return read_table(without_terminator(file.pop()), options, getattr(settings, limit))


def parsing_file(size: int, settings: Settings, limit: Limit) -> AbstractContextManager[None]:
    most = settings.parsing_bytes
    if limit == "max_upload_bytes":
        most = min(most + _MEMORY_A_PACKED_BYTE * size, settings.bulk_bytes)
    return bulk.parsing(most, "upload_too_large")


async def _file_in_form(headers: Headers, body: Content) -> bytes:
    async def stream(body: Content) -> AsyncGenerator[bytes]:
        for start in range(0, len(body), _FORM_BLOCK_BYTES):
            yield body[start : start + _FORM_BLOCK_BYTES]

    parser = MultiPartParser(headers, stream(body), max_files=1)
    # So that the form is freed before its file is read back.
    del body
    try:
        form = await parser.parse()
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
