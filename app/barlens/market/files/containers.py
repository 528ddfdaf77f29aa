"""Takes gzip, zip and the text's encoding off a file, and opens Parquet and Feather.

A damaged file can crash Polars, and a packed one can take any amount of memory before its size
shows. The API reads such files in a process that has a cap, and that it can lose.
"""

import io
import re
import zlib
from codecs import BOM_UTF8
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import IO, cast
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
import polars as pl
from charset_normalizer import from_bytes
from isal import igzip, igzip_lib

from barlens.errors import InvalidInputError
from barlens.market.files.sheet import (
    Content,
    Sheet,
    require_room,
    require_shape,
    row_numbers,
    too_large,
)

_CHUNK_BYTES = 1 << 18
_ZIP, _OLD_WORKBOOK = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
# The byte after the signature keeps a CSV whose first name is PAR1 out.
_PARQUET, _FEATHER = (b"PAR1\x15", b"PAR1\x00"), b"ARROW1\x00"
# About the years 1000 to 8000, in microseconds. Polars cannot print every time that it can hold.
_SOUND_TIMES = (-3e16, 2e17)
_START_BYTES = 1024
_MOST_LAYERS = 2
_DATA_NAME = re.compile(r"(?i).*\.([ct]sv|jsonl?|parquet|feather|arrow|gz|xlsx?)")
_FOREIGN_WORD = re.compile(r"[A-Za-z0-9]{0,12}[^\0-\x7f](?:[A-Za-z0-9]|[^\0-\x7f]){0,12}")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
    zlib.error,
    cast(type[Exception], igzip_lib.IsalError),
    LZMAError,
    BadZipFile,
)
# A header is too few words to tell a hundred code pages apart by, so only the likely ones compete.
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932"]
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", *_CODE_PAGES]


def unpack(body: Content, max_bytes: int) -> Content:
    """A workbook is a zip too, and stays one."""
    _require_size(len(body), max_bytes)
    for _ in range(_MOST_LAYERS + 1):
        try:
            if body[:2] == b"\x1f\x8b":
                body = _inflate(igzip.open(io.BytesIO(body)), max_bytes)  # type: ignore[no-untyped-call]
            elif body[:4] in _ZIP and (member := _unzip(body, max_bytes)) is not None:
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


def is_workbook(unpacked: Content) -> bool:
    return unpacked[:8].startswith((*_ZIP, _OLD_WORKBOOK))


def is_arrow(unpacked: Content) -> bool:
    return unpacked[:8].startswith((*_PARQUET, _FEATHER))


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


def as_utf8(body: Content, encoding: str | None, warnings: list[str]) -> Content:
    likely = [encoding] if encoding else _ENCODINGS
    # The library decodes all that it is given for each candidate, and digits read alike in all.
    is_rest_ascii = np.frombuffer(body, np.uint8)[_START_BYTES:].max(initial=0) < 128
    shown = body[: 2 * _START_BYTES if is_rest_ascii else None]
    best = from_bytes(shown, steps=1, chunk_size=128, threshold=1, cp_isolation=likely).best()
    if best is None:
        raise _unsupported("no file that is known here, or text that needs its encoding=")
    if best.encoding in ("ascii", "utf_8"):
        return body[len(BOM_UTF8) :] if shown.startswith(BOM_UTF8) else body
    if not encoding and best.encoding in _CODE_PAGES and (word := _FOREIGN_WORD.search(str(best))):
        warnings.append(_guessed_encoding(best.encoding, word[0]))
    return str(body, best.encoding, "replace").removeprefix("\ufeff").encode(errors="replace")


def _guessed_encoding(chosen: str, word: str) -> str:
    """A word or two is too little to be sure of a code page, but the user knows it at a glance."""
    written = word.encode(chosen, "replace")
    readings = {name: written.decode(name, "replace") for name in _CODE_PAGES if name != chosen}
    rivals = [f"{name} for {text!r}" for name, text in readings.items() if "\ufffd" not in text]
    return (
        f"The file does not name its encoding, and was read as {chosen} for {word!r}. If that is "
        f"wrong, pass encoding= with another, such as {' or '.join(rivals) or 'cp1250'}."
    )


def _unzip(body: Content, max_bytes: int) -> bytes | None:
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


def _inflate(stream: IO[bytes], max_bytes: int) -> bytes:
    unpacked = io.BytesIO()
    while unpacked.write(stream.read(_CHUNK_BYTES)):
        _require_size(unpacked.tell(), max_bytes)
    return unpacked.getvalue()


def _unsupported(what: str) -> InvalidInputError:
    return InvalidInputError(
        "unsupported_format",
        f"This is {what}. Save it as CSV, JSON, Excel, Parquet or Feather, zipped or not.",
    )
