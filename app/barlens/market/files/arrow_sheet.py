"""Parquet and Feather as a Sheet. Their size unpacked is checked before any of it is."""

import re
import subprocess
import sys

import polars as pl

from barlens.errors import InvalidInputError
from barlens.market.files import arrow_child
from barlens.market.files.containers import require_size
from barlens.market.files.parquet_size import parquet_unpacked_bytes
from barlens.market.files.sheet import Sheet, require_shape, row_numbers, too_large

_PARQUET, _FEATHER = b"PAR1", b"ARROW1"
# In Feather, a packed buffer is its unpacked length in 8 bytes, and then an LZ4 or a zstd frame.
_PACKED_BUFFER = re.compile(rb"\x00\x00(?:\x04\x22\x4d\x18|\x28\xb5\x2f\xfd)")
_MOST_SECONDS = 300


def is_arrow(body: bytes) -> bool:
    """The byte after the signature keeps a CSV whose first name is PAR1 out."""
    return body.startswith((_PARQUET + b"\x15", _PARQUET + b"\x00", _FEATHER + b"\x00"))


def arrow_sheet(body: bytes, max_bytes: int) -> Sheet:
    declared_size = parquet_unpacked_bytes if body.startswith(_PARQUET) else _feather_unpacked_bytes
    try:
        require_size(declared_size(body), max_bytes)
        frame = _read_in_a_child(body, max_bytes)
    except (ValueError, subprocess.SubprocessError) as error:
        raise InvalidInputError(
            "bad_file",
            "The Parquet or Feather file is damaged. If it was cut short or changed on the way, "
            "send it again as binary: curl -T, not curl -d.",
        ) from error
    require_shape(1, frame.width, len(body))
    names = [name.removeprefix("__index_level_0__") for name in frame.columns]
    return Sheet(names, frame.get_columns(), row_numbers(len(frame)))


def _read_in_a_child(body: bytes, max_bytes: int) -> pl.DataFrame:
    # -P keeps the script's own folder, with its short module names, off the import path.
    command = [sys.executable, "-P", arrow_child.__file__, str(max_bytes)]
    child = subprocess.run(command, input=body, capture_output=True, timeout=_MOST_SECONDS)
    if child.returncode == arrow_child.TOO_LARGE:
        raise too_large(max_bytes)
    child.check_returncode()
    return pl.read_ipc_stream(child.stdout)


def _feather_unpacked_bytes(body: bytes) -> int:
    starts = (match.start() - 6 for match in _PACKED_BUFFER.finditer(body))
    return sum(int.from_bytes(body[start : start + 8], "little") for start in starts)
