"""A dataset as a description and a run of chunks numbered from 0. Times are in microseconds."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from barlens.store.chunks import SELECT_CHUNKS, Chunk, collect_chunks, store_chunks
from barlens.store.tables import dataset_appends, dataset_chunks, datasets
from barlens.store.transactions import Transactions
from barlens.store.watched import require_unwatched_dataset

Description = dict[str, Any]

APPENDS_KEPT = 1000
_MOST_CHUNKS = 2**31 - 1

# Statements are built once, since that takes longer than running them.
_OF_DATASET = dataset_chunks.c.dataset == sa.bindparam("name")
_DESCRIPTION = sa.select(datasets).where(datasets.c.name == sa.bindparam("name"))
_CREATE = sa.insert(datasets).values(name=sa.bindparam("dataset"))
_DESCRIBE = sa.update(datasets).where(datasets.c.name == sa.bindparam("dataset"))
_CHOSEN = _OF_DATASET & dataset_chunks.c.position.between(
    sa.bindparam("first"), sa.bindparam("last")
)
_CHUNKS = SELECT_CHUNKS.join(dataset_chunks).where(_CHOSEN).order_by(dataset_chunks.c.position)
_LINK = sa.insert(dataset_chunks)
_UNLINK = sa.delete(dataset_chunks).where(_CHOSEN).returning(dataset_chunks.c.sha256)
_POSITION_BEFORE = (
    sa.select(dataset_chunks.c.position)
    .where(_OF_DATASET, dataset_chunks.c.first_time < sa.bindparam("time"))
    .order_by(dataset_chunks.c.first_time.desc(), dataset_chunks.c.position.desc())
    .limit(1)
)

_ITS_APPENDS = dataset_appends.c.dataset == sa.bindparam("name")
_APPEND = sa.select(dataset_appends).where(
    _ITS_APPENDS, dataset_appends.c.key_sha256 == sa.bindparam("key")
)
_LAST_APPEND = sa.select(sa.func.max(dataset_appends.c.number)).where(_ITS_APPENDS)
_REMEMBER = sa.insert(dataset_appends)
_FORGET = sa.delete(dataset_appends).where(
    _ITS_APPENDS, dataset_appends.c.number <= sa.bindparam("last")
)


class DatasetView:
    """One dataset as of one moment, whatever is written meanwhile."""

    def __init__(self, connection: sa.Connection, name: str) -> None:
        self._connection = connection
        self.name = name
        row = connection.execute(_DESCRIPTION, {"name": name}).first()
        self.description: Description | None = row.description if row else None
        self.chunk_rows: int = row.chunk_rows if row else 0
        self.loose_rows: bytes = (row and row.loose_rows) or b""

    def chunks(self, first: int, last: int) -> list[Chunk]:
        """Those at positions `first` to `last`, inclusive."""
        rows = self._connection.execute(_CHUNKS, {"name": self.name, "first": first, "last": last})
        return [Chunk(*row) for row in rows]

    def position_before(self, time: int) -> int:
        """The last chunk that starts before `time`, or 0 if none does."""
        return self._connection.scalar(_POSITION_BEFORE, {"name": self.name, "time": time}) or 0


class DatasetEdit(DatasetView):
    """The same, with no other writer until the edit ends."""

    def describe(self, description: Description, chunk_rows: int, loose_rows: bytes = b"") -> None:
        """Creates the dataset if it is absent."""
        values: dict[str, Any] = {"description": description, "chunk_rows": chunk_rows}
        values["loose_rows"] = self.loose_rows = loose_rows
        if _has_newer_row(description, self.description):
            values["arrived_at"] = time.time()
        statement = _CREATE if self.description is None else _DESCRIBE
        self._connection.execute(statement, values | {"dataset": self.name})
        self.description, self.chunk_rows = description, chunk_rows

    def store(self, new: Iterable[Chunk]) -> list[str]:
        """Returns the hashes, which must then be passed to `replace_chunks`."""
        return store_chunks(self._connection, new)

    def replace_chunks(
        self, first: int, last: int, hashes: Sequence[str], first_times: Sequence[int | None]
    ) -> None:
        """Removes positions `first` to `last`, and numbers the new chunks from `first`."""
        old = self._unlink(first, last)
        links = [
            {"dataset": self.name, "position": position, "sha256": sha256, "first_time": time}
            for position, (sha256, time) in enumerate(zip(hashes, first_times, strict=True), first)
        ]
        self._connection.execute(_LINK, links)
        collect_chunks(self._connection, old)

    def earlier_append(self, key_sha256: str) -> tuple[str, Description] | None:
        """The hash of what was sent with this key, and the reply."""
        row = self._connection.execute(_APPEND, {"name": self.name, "key": key_sha256}).first()
        return (row.body_sha256, row.reply) if row else None

    def remember_append(self, key_sha256: str, body_sha256: str, reply: Description) -> None:
        """Forgets all but the newest `APPENDS_KEPT`."""
        number = (self._connection.scalar(_LAST_APPEND, {"name": self.name}) or 0) + 1
        row = {"key_sha256": key_sha256, "body_sha256": body_sha256, "reply": reply}
        self._connection.execute(_REMEMBER, row | {"dataset": self.name, "number": number})
        self._connection.execute(_FORGET, {"name": self.name, "last": number - APPENDS_KEPT})

    def forget_appends(self) -> None:
        self._connection.execute(
            sa.delete(dataset_appends).where(_ITS_APPENDS), {"name": self.name}
        )

    def delete(self) -> None:
        require_unwatched_dataset(self._connection, self.name)
        self.forget_appends()
        collect_chunks(self._connection, self._unlink(0, _MOST_CHUNKS))
        self._connection.execute(sa.delete(datasets).where(datasets.c.name == self.name))

    def _unlink(self, first: int, last: int) -> Sequence[str]:
        positions = {"name": self.name, "first": first, "last": last}
        return self._connection.scalars(_UNLINK, positions).all()


class DatasetRepository:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def description(self, name: str) -> Description | None:
        rows = self._transactions.query(_DESCRIPTION, name=name)
        return rows[0].description if rows else None

    def arrived_at(self, name: str) -> float | None:
        rows = self._transactions.query(_DESCRIPTION, name=name)
        return rows[0].arrived_at if rows else None

    def within(self, connection: sa.Connection) -> "DatasetRepository":
        """The same, as part of a `write` transaction that is under way."""
        return _Within(self._transactions, connection)

    def descriptions(self) -> list[Description]:
        rows = self._transactions.query(sa.select(datasets.c.description))
        return [row.description for row in rows]

    @contextmanager
    def view(self, name: str) -> Iterator[DatasetView]:
        with self._transactions.read() as connection:
            yield DatasetView(connection, name)

    @contextmanager
    def edit(self, name: str) -> Iterator[DatasetEdit]:
        with self._transactions.write() as connection:
            yield DatasetEdit(connection, name)


class _Within(DatasetRepository):
    def __init__(self, transactions: Transactions, connection: sa.Connection) -> None:
        super().__init__(transactions)
        self._edit_of = cache(partial(DatasetEdit, connection))

    def description(self, name: str) -> Description | None:
        return self._edit_of(name).description

    @contextmanager
    def edit(self, name: str) -> Iterator[DatasetEdit]:
        yield self._edit_of(name)

    view = edit


def _has_newer_row(new: Description, old: Description | None) -> bool:
    if old is None:
        return True
    if new["last_time"] and old["last_time"]:
        return bool(new["last_time"] > old["last_time"])
    return bool(new["sha256"] != old["sha256"])
