"""The unpacked size that a Parquet file's footer declares, which Polars does not report.

The footer is a FileMetaData in Thrift's compact encoding.
"""

import io
from typing import Any

_ROW_GROUPS, _COLUMNS, _COLUMN_METADATA, _UNCOMPRESSED_SIZE = 4, 1, 3, 6
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_LARGEST_FOOTER = 16 << 20


def parquet_unpacked_bytes(body: bytes) -> int:
    """Raises ValueError for a damaged footer."""
    length = int.from_bytes(body[-8:-4], "little")
    if not body.endswith(b"PAR1") or length > min(len(body), _LARGEST_FOOTER):
        raise ValueError("its footer is missing or too large")
    try:
        metadata = _struct(io.BytesIO(body[-8 - length : -8]))
        chunks = (chunk for group in metadata[_ROW_GROUPS] for chunk in group[_COLUMNS])
        return sum(abs(chunk[_COLUMN_METADATA][_UNCOMPRESSED_SIZE]) for chunk in chunks)
    except (LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("its footer is damaged") from error


def _struct(stream: io.BytesIO) -> dict[int, Any]:
    fields, number = {}, 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _integer(stream)
        fields[number] = None if kind in (_TRUE, _FALSE) else _value(stream, kind)
    return fields


def _value(stream: io.BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        return _integer(stream)
    if kind == _STRUCT:
        return _struct(stream)
    if kind in (_LIST, _SET):
        count, item_kind = divmod(stream.read(1)[0], 16)
        return [
            _value(stream, item_kind) for _ in range(_unsigned(stream) if count == 15 else count)
        ]
    if kind == _BINARY:
        return stream.read(_unsigned(stream))
    size = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
    return stream.read(size)[size - 1]


def _integer(stream: io.BytesIO) -> int:
    zigzag = _unsigned(stream)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _unsigned(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise OverflowError("an integer of over 64 bits")
