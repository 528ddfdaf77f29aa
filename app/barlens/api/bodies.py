"""Request bodies as clients really send them: received up to a limit, and then parsed."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import orjson
from fastapi import Request
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from barlens.api import bulk
from barlens.api.problems import invalid_json
from barlens.api.spool import Spool
from barlens.errors import InvalidInputError, LimitError, OverloadedError, invalid_request
from barlens.market.files import Content, Reading, ReadOptions, json_text, read_table
from barlens.schema import PackedRows, ValueRows
from barlens.settings import Settings

Body = TypeVar("Body", bound=BaseModel)
Sent = TypeVar("Sent", bound=Content)
Limit = Literal["max_body_bytes", "max_upload_bytes"]

# The worst body of this size takes a few milliseconds to parse. 3,000 bars fit.
SMALL_BYTES = 256 << 10
# No archive, and no binary format, does without these.
_CONTROL_BYTES = bytes(sorted(set(range(32)) - set(b"\t\r\n")))
# Real data packs far less than this many times smaller.
_MEMORY_A_PACKED_BYTE = 200
_LEAVING = asyncio.Lock()

# Python and JavaScript write these numbers, which JSON lacks. Strings are matched to be skipped.
_NOT_FINITE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(?<![\d.])(NaN|-?Infinity|-?[\d.]++[eE]\+?\d{3,}+)')
_ROWS_START = re.compile(rb'"rows"\s*+:\s*+\[\s*+(?=\[)')
_ROWS_END, _BETWEEN_ROWS = re.compile(rb"\]\s*+\]"), re.compile(rb"\]\s*+,")
_ROWS = TypeAdapter(ValueRows, config={"allow_inf_nan": False})
_MOST_BYTES_AT_ONCE = 1 << 20
# As a Python object, a value takes at least this many times the memory that it does in a matrix.
_OBJECT_WEIGHT = 3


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


def is_json(body: Content) -> bool:
    """By its start, since MetaTrader and curl label everything as a form."""
    return json_text.is_json(body[:256].removeprefix(BOM_UTF8))


def without_terminator(body: Sent) -> Sent | bytes:
    """MetaTrader ends JSON with a NUL, and what its buffer held before may follow."""
    # In UTF-16, every other byte is NUL.
    return body[:end] if is_json(body) and (end := body.find(b"\0")) > 1 else body


def parse_json(body: bytes, schema: type[Body], settings: Settings) -> Body:
    body = without_terminator(body).removeprefix(BOM_UTF8).lstrip(b"\0") or b"{}"
    try:
        if len(body) <= min(SMALL_BYTES, settings.max_body_values // _OBJECT_WEIGHT):
            return schema.model_validate(_load(body))
        with bulk.parsing(settings.parsing_bytes, "body_too_large"):
            return schema.model_validate(_load_large(body, settings.max_body_values))
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False)) from None


def _load(text: bytes, place: str = "") -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        # As text, such a number reaches the check of its field, which says where it stands.
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(_NOT_FINITE.sub(lambda m: b'"%b"' % m[1] if m[1] else m[0], text))
        raise invalid_json(error, place) from None


def _load_large(body: bytes, most_values: int) -> Any:
    """`rows` goes into a matrix a block at a time, and the rest is parsed whole."""
    opening = _ROWS_START.search(body)
    closing = opening and _ROWS_END.search(body, opening.end())
    start, stop = (opening.end(), closing.start() + 1) if opening and closing else (0, 0)
    rest = body[:start] + body[stop:]
    in_rows = body.count(b",", start, stop) + (stop > start)
    values = in_rows + _OBJECT_WEIGHT * sum(map(rest.count, (b",", b"[", b"{")))
    if values > most_values:
        raise LimitError(
            "too_many_values",
            f"The body counts as {values:,} values, past BARLENS_MAX_BODY_VALUES "
            f"({most_values:,}). Outside `rows`, each value and list counts {_OBJECT_WEIGHT} "
            "times. Send it in parts, or upload it as a dataset.",
        )
    if stop - start <= _MOST_BYTES_AT_ONCE:
        return _load(body)
    fields = _load(rest, " of the text outside `rows`")
    holder = fields.get("train", fields) if isinstance(fields, dict) else None
    if not (isinstance(holder, dict) and holder.get("rows") == []):
        raise InvalidInputError("invalid_request", "`rows` is in the wrong place, or given twice.")
    holder["rows"] = _packed(_row_blocks(body, start, stop), in_rows)
    return fields


def _row_blocks(body: bytes, start: int, stop: int) -> Iterator[bytes]:
    while cut := _BETWEEN_ROWS.search(body, start + _MOST_BYTES_AT_ONCE, stop):
        yield b"[%b]" % body[start : cut.start() + 1]
        start = cut.end()
    yield b"[%b]" % body[start:stop]


def _packed(blocks: Iterator[bytes], most_values: int) -> PackedRows:
    values, count, width = np.empty(most_values), 0, 0
    for block in blocks:
        try:
            rows = _ROWS.validate_python(_load(block, f" of the text from rows[{count}] on"))
        except ValidationError as error:
            fault = error.errors(include_url=False)[0]
            number, *deeper = fault["loc"] or (0,)
            place = ("rows", count + int(number), *deeper)
            raise invalid_request([{**fault, "loc": place}]) from None
        width = width or len(rows[0])
        for number, row in enumerate(rows, count):
            if len(row) != width:
                raise InvalidInputError(
                    "wrong_width", f"rows[{number}] has {len(row)} values, and rows[0] has {width}."
                )
        values[count * width :][: len(rows) * width].reshape(-1, width)[:] = rows
        count += len(rows)
    return PackedRows(values[: count * width].reshape(count, width))


async def _file_in_form(headers: Headers, body: Content) -> bytes:
    async def stream(body: Content) -> AsyncGenerator[bytes]:
        for start in range(0, len(body), _MOST_BYTES_AT_ONCE):
            yield body[start : start + _MOST_BYTES_AT_ONCE]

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
