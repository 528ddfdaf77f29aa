"""Bytes stored once under their hash, for as long as a dataset or a job refers to them.

The functions that change anything run within a `write` transaction. Since those take turns, a
chunk cannot be collected between being stored and being referred to.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self, TypeVar

import sqlalchemy as sa

from barlens.errors import UnavailableError
from barlens.store.tables import chunks, dataset_chunks, job_chunks

Item = TypeVar("Item")

# Well under either database's limit on the parameters of a statement.
_HASHES_PER_STATEMENT = 500
_CHUNKS_AT_ONCE = 8

SELECT_CHUNKS = sa.select(chunks).execution_options(fetches_bytes=True)

_THESE = chunks.c.sha256.in_(sa.bindparam("hashes", expanding=True))
_STORED = sa.select(chunks.c.sha256).where(_THESE)
_STORE = sa.insert(chunks)
_COLLECT = sa.delete(chunks).where(
    _THESE,
    ~sa.exists().where(dataset_chunks.c.sha256 == chunks.c.sha256),
    ~sa.exists().where(job_chunks.c.sha256 == chunks.c.sha256),
)


@dataclass(frozen=True)
class Chunk:
    sha256: str
    content: bytes

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(hashlib.sha256(content).hexdigest(), content)

    def verified(self) -> bytes:
        if Chunk.of(self.content).sha256 != self.sha256:
            raise UnavailableError(
                "corrupt_data",
                f"Stored chunk {self.sha256[:12]} no longer matches its hash. "
                "Delete the dataset that holds it, and upload it again.",
            )
        return self.content


def store_chunks(connection: sa.Connection, wanted: Iterable[Chunk]) -> list[str]:
    """Returns their hashes. It takes a few at a time, so they can be made while it stores them."""
    hashes: list[str] = []
    for batch in _batches(wanted, _CHUNKS_AT_ONCE):
        hashes += (chunk.sha256 for chunk in batch)
        absent = {chunk.sha256: chunk.content for chunk in batch}
        for stored in connection.scalars(_STORED, {"hashes": list(absent)}).all():
            del absent[stored]
        if absent:
            rows = [{"sha256": sha256, "content": content} for sha256, content in absent.items()]
            connection.execute(_STORE, rows)
    return hashes


def unlink_chunks(
    connection: sa.Connection, links: sa.Table, chosen: sa.ColumnElement[bool]
) -> Sequence[str]:
    """Deletes rows of `dataset_chunks` or `job_chunks`, and returns the hashes to collect."""
    return connection.scalars(sa.delete(links).where(chosen).returning(links.c.sha256)).all()


def collect_chunks(connection: sa.Connection, candidates: Iterable[str]) -> None:
    """Deletes those of `candidates` that nothing refers to."""
    for hashes in _batches(candidates, _HASHES_PER_STATEMENT):
        connection.execute(_COLLECT, {"hashes": hashes})


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
