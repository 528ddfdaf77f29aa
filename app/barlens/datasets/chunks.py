"""A table as Arrow chunks of a fixed number of rows, and the hash of such a run of chunks.

Where the cuts fall depends only on the rows, so equal data has equal chunks however it arrived.
"""

import hashlib
import io
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from barlens.market.table import Table
from barlens.store.chunks import Chunk

# An append rewrites the last chunk, so chunks are small: 256 kB, unless the table is very wide.
# A dataset keeps the size that it was uploaded with, since its `sha256` depends on the cuts.
_CHUNK_VALUES = 1 << 15
_FEWEST_CHUNK_ROWS = 512

_TIME = "time"
# Keeps a user's column named "time" apart from the time itself.
_VALUES_PREFIX = "values."


def rows_per_chunk(columns: int) -> int:
    return max(_FEWEST_CHUNK_ROWS, _CHUNK_VALUES // columns)


def encode(table: Table, chunk_rows: int | None = None) -> list[Chunk]:
    series = [pl.Series(_VALUES_PREFIX + name, values) for name, values in table.columns.items()]
    if table.time is not None:
        series.append(pl.Series(_TIME, table.time))
    parts = pl.DataFrame(series).iter_slices(chunk_rows or rows_per_chunk(len(table.columns)))
    return [Chunk.of(part.write_ipc_stream(None).getvalue()) for part in parts]


def decode(chunks: Sequence[Chunk]) -> Table:
    frame = pl.concat([pl.read_ipc_stream(io.BytesIO(chunk.verified())) for chunk in chunks])
    arrays = {series.name: series.to_numpy(writable=True) for series in frame.iter_columns()}
    time = arrays.pop(_TIME, None)
    return Table({name.removeprefix(_VALUES_PREFIX): each for name, each in arrays.items()}, time)


def encode_loose(bars: Table) -> bytes:
    """Row after row, so that more can follow: each one's time, and then its values."""
    return np.column_stack([bars.times.view(np.float64), *bars.columns.values()]).tobytes()


def decode_loose(content: bytes, names: Sequence[str]) -> Table:
    time, *columns = np.frombuffer(content).reshape(-1, len(names) + 1).T.copy()
    return Table(dict(zip(names, columns, strict=True)), time.view("datetime64[us]"))


def digest(chunks: Iterable[Chunk]) -> str:
    return revised_digest("0", 0, removed=(), added=chunks)


def revised_digest(
    previous: str, first: int, removed: Iterable[Chunk], added: Iterable[Chunk]
) -> str:
    """The digest after the chunks from position `first` are replaced.

    A digest is the sum of the SHA-256 of each chunk's position and hash, modulo 2²⁵⁶, so revising
    it takes no longer as the dataset grows.
    """
    total = int(previous, 16) - _hash_sum(removed, first) + _hash_sum(added, first)
    return f"{total % (1 << 256):064x}"


def _hash_sum(chunks: Iterable[Chunk], first: int) -> int:
    return sum(
        int.from_bytes(hashlib.sha256(f"{position} {chunk.sha256}".encode()).digest())
        for position, chunk in enumerate(chunks, first)
    )
