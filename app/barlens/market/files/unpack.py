"""Takes gzip and zip off, counting the bytes as they come."""

import gzip
import io
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from barlens.errors import InvalidInputError, LimitError

_CHUNK_BYTES = 1 << 20
# Real data packs less than this many times smaller.
_USUAL_RATIO = 32
_MOST_LAYERS = 2
_MOST_ZIP_ENTRIES = 1000
_DATA_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".feather", ".arrow", ".gz"}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, OverflowError, zlib.error, BadZipFile)
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
    b"\xfd7zXZ": "an xz archive",
    b"BZh91AY": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"FEA1": "version 1 of Feather",
    b"%PDF": "a PDF",
}


def unpack(body: bytes, max_bytes: int) -> bytes:
    require_size(len(body), max_bytes)
    for _ in range(_MOST_LAYERS + 1):
        try:
            if body.startswith(b"\x1f\x8b"):
                body = _gunzip(body, max_bytes)
            elif body.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                body = _unzip(body, max_bytes)
            else:
                _require_supported(body)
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


def _gunzip(body: bytes, max_bytes: int) -> bytes:
    declared = int.from_bytes(body[-4:], "little")
    return _inflate(lambda: gzip.open(io.BytesIO(body)).read, len(body), declared, max_bytes)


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
    return _inflate(lambda: archive.open(member).read, len(body), member.file_size, max_bytes)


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


def _inflate(
    start: Callable[[], Callable[[int], bytes]], packed: int, declared: int, max_bytes: int
) -> bytes:
    """Output that grows as a bomb's does is only counted, and is read again if it fits."""
    read = start()
    chunks, size = [], 0
    while chunk := read(_CHUNK_BYTES):
        size += len(chunk)
        require_size(size, max_bytes)
        if size <= _USUAL_RATIO * packed:
            chunks.append(chunk)
        else:
            # Not trusted sooner, because in a gzip that was cut short it is any four bytes.
            require_size(declared, max_bytes)
    return b"".join(chunks) if size <= _USUAL_RATIO * packed else start()(size)


def _require_supported(body: bytes) -> None:
    for signature, what in _UNSUPPORTED.items():
        if body.startswith(signature):
            raise _unsupported(what)
    if body[257:262] == b"ustar":
        raise _unsupported("a tar archive")


def _unsupported(what: str) -> InvalidInputError:
    return InvalidInputError(
        "unsupported_format",
        f"This is {what}. Save it as CSV, JSON, Parquet or Feather: plain, gzipped or zipped.",
    )
