"""Parquet and Feather as a Sheet. Their size unpacked is checked before any of it is."""

import io
import re

import polars as pl

from barlens.errors import InvalidInputError
from barlens.market.reading.parquet_size import parquet_unpacked_bytes
from barlens.market.reading.sheet import Sheet, listed, require_shape, row_numbers
from barlens.market.reading.unpack import require_size

_PARQUET, _FEATHER = b"PAR1", b"ARROW1"
# In Feather, a packed buffer is its unpacked length, and then an LZ4 or a zstd frame.
_PACKED_BUFFER = re.compile(rb"\x00\x00(?:\x04\x22\x4d\x18|\x28\xb5\x2f\xfd)")
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError)


def is_arrow(body: bytes) -> bool:
    return body.startswith((_PARQUET + b"\x15", _PARQUET + b"\x00", _FEATHER + b"\x00"))


def arrow_sheet(body: bytes, max_bytes: int) -> Sheet:
    try:
        return _read(body, max_bytes)
    except _DAMAGE as error:
        raise InvalidInputError(
            "bad_file",
            f"The Parquet or Feather file cannot be read ({error!s:.100}). If it was cut short or "
            "changed on the way, send it again as binary: curl -T, not curl -d.",
        ) from error


def _read(body: bytes, max_bytes: int) -> Sheet:
    if body.startswith(_PARQUET):
        require_size(parquet_unpacked_bytes(body), max_bytes)
        scan = pl.scan_parquet(io.BytesIO(body))
    else:
        require_size(_feather_unpacked_bytes(body), max_bytes)
        scan = pl.scan_ipc(io.BytesIO(body))
    schema = scan.collect_schema()
    require_shape(1, len(schema), len(body))
    rows = scan.select(pl.len()).collect().item()
    # Runs of one value take no room even unpacked, until they are read.
    require_size(8 * rows * len(schema), max_bytes)
    usable = [name for name, dtype in schema.items() if _is_flat(dtype)]
    others = [name for name in schema if name not in usable]
    warnings = [f"Set aside columns of other types: {listed(others)}."] if others else []
    frame = scan.select(pl.selectors.by_name(usable)).collect()
    names = [name.removeprefix("__index_level_0__") for name in usable]
    return Sheet(names, [_plain(cells) for cells in frame], row_numbers(len(frame)), warnings)


def _feather_unpacked_bytes(body: bytes) -> int:
    starts = (match.start() - 6 for match in _PACKED_BUFFER.finditer(body))
    return sum(int.from_bytes(body[start : start + 8], "little") for start in starts)


def _is_flat(dtype: pl.DataType) -> bool:
    others = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date, pl.Datetime, pl.Time)
    return dtype.is_numeric() or dtype in others


def _plain(cells: pl.Series) -> pl.Series:
    """Categories as text, and times in UTC, so that no zone database is needed."""
    if cells.dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    if isinstance(cells.dtype, pl.Datetime):
        return cells.to_physical().cast(pl.Datetime(cells.dtype.time_unit))
    return cells
