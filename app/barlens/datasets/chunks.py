"""A table as Arrow chunks of a fixed number of rows, and the hash of such a run of chunks.

Where the cuts fall depends only on the rows, so equal data has equal chunks however it arrived.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np
import polars as pl

from barlens.market.table import Table
from barlens.store.chunks import Chunk
from barlens.threads import mapped_ahead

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
    return list(map(_encoded, _parts(table, chunk_rows or rows_per_chunk(len(table.columns)))))


def encoding(table: Table) -> AbstractContextManager[Iterator[Chunk]]:
    """The same chunks, made on another thread, so that the first can be stored meanwhile."""
    parts = _parts(table, rows_per_chunk(len(table.columns)))
    return mapped_ahead(_encoded, parts, threads=1, most_ahead=64)


def _parts(table: Table, chunk_rows: int) -> list[pl.DataFrame]:
    series = [pl.Series(_VALUES_PREFIX + name, values) for name, values in table.columns.items()]
    if table.time is not None:
        series.append(pl.Series(_TIME, table.time))
    return list(pl.DataFrame(series).iter_slices(chunk_rows))


def _encoded(part: pl.DataFrame) -> Chunk:
    return Chunk.of(part.write_ipc_stream(None).getvalue())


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


def hashes_of(chunks: Iterable[Chunk]) -> list[str]:
    return [chunk.sha256 for chunk in chunks]


def digest(hashes: Iterable[str]) -> str:
    """Of the run of chunks that have these hashes."""
    return revised_digest("0", 0, removed=(), added=hashes)


def revised_digest(previous: str, first: int, removed: Iterable[str], added: Iterable[str]) -> str:
    """The digest after the chunks from position `first` are replaced.

    A digest is the sum of the SHA-256 of each chunk's position and hash, modulo 2²⁵⁶, so revising
    it takes no longer as the dataset grows.
    """
    total = int(previous, 16) - _hash_sum(removed, first) + _hash_sum(added, first)
    return f"{total % (1 << 256):064x}"


def _hash_sum(hashes: Iterable[str], first: int) -> int:
    return sum(
        int.from_bytes(hashlib.sha256(f"{position} {sha256}".encode()).digest())
        for position, sha256 in enumerate(hashes, first)
    )
