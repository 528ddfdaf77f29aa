"""A JSON body as a validated request. Its `rows` can be millions of numbers."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from json import JSONDecodeError
from typing import Any, TypeVar

import numpy as np
import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError

from barlens.api import bulk
from barlens.errors import (
    NOT_FINITE,
    InvalidInputError,
    LimitError,
    invalid_request,
)
from barlens.market.files import Content, json_text
from barlens.schema import PackedRows, ValueRows
from barlens.settings import Settings

Body = TypeVar("Body", bound=BaseModel)
Sent = TypeVar("Sent", bound=Content)

# The worst body of this size takes a few milliseconds to parse. 3,000 bars fit.
SMALL_BYTES = 256 << 10

# How C runtimes, and so MetaTrader, print what JSON has no word for.
_PRINTED_NOT_FINITE = re.compile(r"(?i)[\[,:]\s*[-+]?(nan|inf|1\.#)")
# Python and JavaScript write these numbers, which JSON lacks. Strings are matched to be skipped.
_NOT_FINITE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(?<![\d.])(NaN|-?Infinity|-?[\d.]++[eE]\+?\d{3,}+)')
_ROWS_START = re.compile(rb'"rows"\s*+:\s*+\[\s*+(?=\[)')
_ROWS_END, _BETWEEN_ROWS = re.compile(rb"\]\s*+\]"), re.compile(rb"\]\s*+,")
_ROWS = TypeAdapter(ValueRows, config={"allow_inf_nan": False})
_MOST_BYTES_AT_ONCE = 1 << 20
# As a Python object, a value takes at least this many times the memory that it does in a matrix.
_OBJECT_WEIGHT = 3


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
        raise _invalid_json(error, place) from None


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


def _invalid_json(error: JSONDecodeError, part: str = "") -> InvalidInputError:
    near = error.doc[max(0, error.pos - 20) : error.pos + 20]
    where = f"{error.msg} at line {error.lineno} column {error.colno}{part}, near {near!r}"
    if _PRINTED_NOT_FINITE.search(near):
        return InvalidInputError("not_finite", f"A number is not finite ({where}): {NOT_FINITE}.")
    return InvalidInputError("invalid_json", f"The body is not valid JSON: {where}.")
