"""Takes gzip, zip and the text's encoding off a file."""

import gzip
import io
import zlib
from pathlib import PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from charset_normalizer import from_bytes

from barlens.errors import InvalidInputError, LimitError

_CHUNK_BYTES = 1 << 18
_MOST_LAYERS = 2
_MOST_ZIP_ENTRIES = 1000
_DATA_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".feather", ".arrow", ".gz"}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, OverflowError, zlib.error, BadZipFile)
# A header is too few words to tell a hundred code pages apart by, so only the likely ones compete.
_ENCODINGS = "ascii utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 gb18030 cp932"


def unpack(body: bytes, max_bytes: int) -> bytes:
    require_size(len(body), max_bytes)
    for _ in range(_MOST_LAYERS + 1):
        try:
            if body.startswith(b"\x1f\x8b"):
                body = _inflate(gzip.GzipFile(fileobj=io.BytesIO(body)), max_bytes)
            elif body.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                body = _unzip(body, max_bytes)
            else:
                return body
        except _DAMAGE as error:
            raise InvalidInputError(
                "bad_archive",
                f"The archive cannot be unpacked ({error!s:.100}). If it was cut short or changed "
                "on the way, send it again as binary: curl -T, not curl -d.",
            ) from error
    raise _unsupported("an archive within archives")


def require_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise too_large(max_bytes)


def too_large(max_bytes: int) -> LimitError:
    return LimitError(
        "upload_too_large",
        f"Unpacked, the file is larger than {max_bytes:,} bytes (BARLENS_MAX_UPLOAD_BYTES). "
        "Send it in parts, or raise the setting.",
    )


def as_utf8(body: bytes, encoding: str | None, warnings: list[str]) -> bytes:
    """Judged by the start alone, where the words are: digits read alike in every code page."""
    likely = [encoding] if encoding else _ENCODINGS.split()
    decoded = from_bytes(body, steps=1, chunk_size=128, threshold=1, cp_isolation=likely).best()
    if decoded is None:
        raise _unsupported("no file that is known here, or text that needs its encoding=")
    if not encoding and not decoded.encoding.startswith(("ascii", "utf")):
        warnings.append(f"Read the text as {decoded.encoding}. If it looks wrong, pass encoding=.")
    return body if decoded.encoding == "ascii" else str(decoded).encode(errors="replace")


def _unzip(body: bytes, max_bytes: int) -> bytes:
    # Counted by their signatures, since listing a million entries takes seconds and gigabytes.
    if body.count(b"PK\x01\x02") > _MOST_ZIP_ENTRIES:
        raise InvalidInputError("bad_archive", "The zip holds many files. Send one at a time.")
    archive = ZipFile(io.BytesIO(body))
    member = _data_member(archive)
    require_size(member.file_size, max_bytes)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        # The standard library puts no bound on what one read of the other methods expands to.
        raise _unsupported("a zip that is not packed with deflate")
    return _inflate(archive.open(member), max_bytes)


def _data_member(archive: ZipFile) -> ZipInfo:
    if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
        raise _unsupported("a spreadsheet workbook")
    files = {
        path: member
        for member in archive.infolist()
        if not (path := PurePosixPath(member.filename)).name.startswith(".")
        and not member.filename.endswith("/")
    }
    # Vendors put a readme or a status report beside the data.
    paths = [path for path in files if path.suffix.lower() in _DATA_SUFFIXES] or list(files)
    if len(paths) != 1:
        raise InvalidInputError(
            "bad_archive", f"The zip holds {len(paths)} data files. Send one at a time."
        )
    return files[paths[0]]


def _inflate(stream: IO[bytes] | gzip.GzipFile, max_bytes: int) -> bytes:
    unpacked = io.BytesIO()
    while unpacked.write(stream.read(_CHUNK_BYTES)):
        require_size(unpacked.tell(), max_bytes)
    return unpacked.getvalue()


def _unsupported(what: str) -> InvalidInputError:
    return InvalidInputError(
        "unsupported_format",
        f"This is {what}. Save it as CSV, JSON, Parquet or Feather: plain, gzipped or zipped.",
    )
