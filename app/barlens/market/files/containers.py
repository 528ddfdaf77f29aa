"""Takes gzip, zip and the text's encoding off a file, and opens Parquet and Feather.

A damaged file can crash Polars, and a packed one can take any amount of memory before its size
shows. The API reads such files in a process that has a cap, and that it can lose.
"""

import gzip
import io
import re
import zlib
from codecs import BOM_UTF8
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

import polars as pl
from charset_normalizer import from_bytes

from barlens.errors import InvalidInputError
from barlens.market.files.sheet import Sheet, require_room, require_shape, row_numbers, too_large

_CHUNK_BYTES = 1 << 18
_ZIP, _OLD_WORKBOOK = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
# The byte after the signature keeps a CSV whose first name is PAR1 out.
_PARQUET, _FEATHER = (b"PAR1\x15", b"PAR1\x00"), b"ARROW1\x00"
# About the years 1000 to 8000, in microseconds. Polars cannot print every time that it can hold.
_SOUND_TIMES = (-3e16, 2e17)
_START_BYTES = 1024
_MOST_LAYERS = 2
_DATA_NAME = re.compile(r"(?i).*\.([ct]sv|jsonl?|parquet|feather|arrow|gz|xlsx?)")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
    zlib.error,
    LZMAError,
    BadZipFile,
)
# A header is too few words to tell a hundred code pages apart by, so only the likely ones compete.
_ENCODINGS = "ascii utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 gb18030 cp932"


def unpack(body: bytes, max_bytes: int) -> bytes:
    """A workbook is a zip too, and stays one."""
    _require_size(len(body), max_bytes)
    for _ in range(_MOST_LAYERS + 1):
        try:
            if body.startswith(b"\x1f\x8b"):
                body = _inflate(gzip.GzipFile(fileobj=io.BytesIO(body)), max_bytes)
            elif body.startswith(_ZIP) and (member := _unzip(body, max_bytes)) is not None:
                body = member
            else:
                return body
        except _DAMAGE as error:
            raise InvalidInputError(
                "bad_archive",
                f"The archive cannot be unpacked ({error!s:.100}). If it was cut short or changed "
                "on the way, send it again as binary: curl -T, not curl -d.",
            ) from error
    raise _unsupported("an archive within archives")


def is_workbook(unpacked: bytes) -> bool:
    return unpacked.startswith((*_ZIP, _OLD_WORKBOOK))


def is_arrow(unpacked: bytes) -> bool:
    return unpacked.startswith((*_PARQUET, _FEATHER))


def arrow_sheet(body: bytes, max_bytes: int) -> Sheet:
    try:
        scan = (pl.scan_parquet if body.startswith(_PARQUET) else pl.scan_ipc)(io.BytesIO(body))
        schema = scan.collect_schema()
        require_shape(1, len(schema), len(body))
        require_room(scan.select(pl.len()).collect().item(), len(schema), max_bytes)
        columns = enumerate(schema.items())
        plain = (_plain(pl.nth(place), dtype).alias(name) for place, (name, dtype) in columns)
        frame = scan.with_columns(plain).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, *_DAMAGE) as error:
        raise InvalidInputError(
            "bad_file",
            "The Parquet or Feather file is damaged. If it was cut short or changed on the way, "
            "send it again as binary: curl -T, not curl -d.",
        ) from error
    texts = (cells for cells in frame if cells.dtype == pl.String)
    _require_size(
        sum(int(cells.str.len_bytes().cast(pl.Int64).sum()) for cells in texts), max_bytes
    )
    names = [name.removeprefix("__index_level_0__") for name in schema]
    return Sheet(names, frame.get_columns(), row_numbers(len(frame)))


def _plain(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As floats, text, or times in UTC."""
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64)
    if dtype in (pl.Date, pl.Datetime):
        ticks = cells.dt.epoch("us")
        return pl.when(ticks.is_between(*_SOUND_TIMES)).then(ticks).cast(pl.Datetime("us"))
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return cells.cast(pl.String)
    return pl.lit("…")


def _require_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise too_large(max_bytes)


def as_utf8(body: bytes, encoding: str | None, warnings: list[str]) -> bytes:
    """Judged by the start alone, where the words are: digits read alike in every code page."""
    likely = [encoding] if encoding else _ENCODINGS.split()
    # The library decodes all that it is given, once for each candidate.
    shown = body[:_START_BYTES] if body.isascii() else body
    decoded = from_bytes(shown, steps=1, chunk_size=128, threshold=1, cp_isolation=likely).best()
    if decoded is None:
        raise _unsupported("no file that is known here, or text that needs its encoding=")
    if not encoding and not decoded.encoding.startswith(("ascii", "utf")):
        warnings.append(f"Read the text as {decoded.encoding}. If it looks wrong, pass encoding=.")
    if decoded.encoding in ("ascii", "utf_8"):
        return body.removeprefix(BOM_UTF8)
    return body.decode(decoded.encoding, "replace").removeprefix("\ufeff").encode(errors="replace")


def _unzip(body: bytes, max_bytes: int) -> bytes | None:
    archive = ZipFile(io.BytesIO(body))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        _require_size(sum(member.file_size for member in archive.infolist()), max_bytes)
        return None
    member = _data_member(archive)
    _require_size(member.file_size, max_bytes)
    return _inflate(archive.open(member), max_bytes)


def _data_member(archive: ZipFile) -> ZipInfo:
    files = {
        path: member
        for member in archive.infolist()
        if not (path := PurePosixPath(member.filename)).name.startswith(".")
        and not member.filename.endswith("/")
    }
    # Vendors put a readme or a status report beside the data.
    paths = [path for path in files if _DATA_NAME.fullmatch(path.name)] or list(files)
    # freqtrade puts a backtest's settings and the market's prices beside its result.
    paths = [path for path in paths if path.with_stem(f"{path.stem}_config") in files] or paths
    if len(paths) != 1:
        raise InvalidInputError(
            "bad_archive", f"The zip holds {len(paths)} data files. Send one at a time."
        )
    return files[paths[0]]


def _inflate(stream: IO[bytes] | gzip.GzipFile, max_bytes: int) -> bytes:
    unpacked = io.BytesIO()
    while unpacked.write(stream.read(_CHUNK_BYTES)):
        _require_size(unpacked.tell(), max_bytes)
    return unpacked.getvalue()


def _unsupported(what: str) -> InvalidInputError:
    return InvalidInputError(
        "unsupported_format",
        f"This is {what}. Save it as CSV, JSON, Excel, Parquet or Feather, zipped or not.",
    )
