"""What the API and the jobs can do with datasets."""

import builtins
import copy
import hashlib
import threading
import time
from collections.abc import Callable, Iterable
from typing import Self

from cachetools import LRUCache

from barlens.datasets import chunks
from barlens.datasets.editing import Editor, agreed_symbol
from barlens.datasets.stored import (
    DatasetInfo,
    End,
    Part,
    Stored,
    edge_fields,
    info_from,
    link_chunks,
)
from barlens.errors import ConflictError, InvalidInputError
from barlens.market.files import Reading
from barlens.market.period import Moment
from barlens.market.quality import fault_warnings
from barlens.market.spacing import table_spacing
from barlens.market.table import Table
from barlens.store.chunks import Chunk
from barlens.store.database import Store
from barlens.store.datasets import DatasetEdit
from barlens.store.watches import WatchEdit

# Enough for the ends of about a thousand datasets of bars.
_MOST_BYTES_KEPT, _MOST_BYTES_AN_END = 160 << 20, 1 << 20


class Datasets:
    """Thread-safe."""

    def __init__(self, store: Store, before_heavy_work: Callable[[], None] = lambda: None) -> None:
        """An edit calls `before_heavy_work` if it must read many rows. To raise undoes the edit."""
        self._before_heavy_work = before_heavy_work
        self._repository = store.datasets
        self._ends: LRUCache[str, End] = LRUCache(_MOST_BYTES_KEPT, getsizeof=_size)
        self._is_live = False
        self._lock = threading.Lock()

    def put(self, name: str, reading: Reading, symbol: str | None = None) -> DatasetInfo:
        """Creates the dataset or replaces its rows. A symbol, once given, stays until `delete`."""
        _require_rows(reading.table)
        with chunks.encoding(reading.table) as encoded:
            info = _described(name, reading, symbol)
            with self._repository.edit(name) as edit:
                return _replace(edit, info, reading.table, encoded)

    def append(
        self,
        name: str,
        reading: Reading,
        symbol: str | None = None,
        overwrite: bool = False,
        key: str | None = None,
        skip_copies: bool = False,
    ) -> DatasetInfo:
        """Creates the dataset if it is absent. A repeat with the same `key` adds nothing."""
        _require_rows(reading.table)
        key = key and hashlib.sha256(key.encode()).hexdigest()
        body = _fingerprint(reading.table, symbol) if key else ""
        with self._repository.edit(name) as edit:
            if key and (earlier := _earlier_reply(edit, key, body)):
                return earlier
            if edit.description is None:
                with chunks.encoding(reading.table) as encoded:
                    info = _replace(edit, _described(name, reading, symbol), reading.table, encoded)
            else:
                info = self._add(edit, reading, symbol, overwrite, skip_copies)
            if key:
                edit.remember_append(key, body, info.model_dump(exclude={"columns", "set_aside"}))
        return info

    def delete_rows(self, name: str, start: Moment | None, end: Moment | None) -> DatasetInfo:
        """Those from `start` to `end`, inclusive."""
        with self._repository.edit(name) as edit:
            info = Editor(edit, self._before_heavy_work).remove(start, end)
            # Or rows that are sent again under their old key would be dropped.
            edit.forget_appends()
        return info

    def within(self, edit: WatchEdit) -> Self:
        """The same datasets for a live feed, whose changes commit with those of the watches."""
        within = copy.copy(self)
        within._repository = self._repository.within(edit.connection)
        within._is_live = True
        return within

    def require_fresh(self, name: str, max_age: float) -> None:
        """Goes by when the newest row arrived, since the zone of its own time is unknown."""
        arrived_at = self._repository.arrived_at(name)
        if arrived_at is None or (age := time.time() - arrived_at) > max_age:
            since = "since barlens was upgraded" if arrived_at is None else f"for {age:,.1f} s"
            raise ConflictError(
                "stale_data",
                f"No new row has arrived in {name!r} {since}, and `max_age` is {max_age:g} s. "
                f"The newest is of {self.describe(name).last_time}. Check the feed.",
            )

    def describe(self, name: str) -> DatasetInfo:
        return info_from(name, self._repository.description(name))

    def require_symbol(self, name: str | None, symbol: str | None) -> None:
        """Refuses a symbol that is not the dataset's. Reads nothing unless both are given."""
        if name and symbol:
            self.describe(name).source.require_symbol(symbol)

    def list(self) -> builtins.list[DatasetInfo]:
        infos = map(DatasetInfo.model_validate, self._repository.descriptions())
        return sorted(infos, key=lambda info: info.name)

    def delete(self, name: str) -> None:
        with self._repository.edit(name) as edit:
            info_from(name, edit.description)
            edit.delete()

    def load(
        self,
        name: str,
        start: Moment | None = None,
        end: Moment | None = None,
        lookback: int = 0,
        lookahead: int = 0,
    ) -> Part:
        """The rows from `start` to `end`, inclusive, and up to so many on either side."""
        if start is None and end is None:
            info, encoded = self.snapshot(name)
            return Part(info, chunks.decode(encoded), 0)
        with self._repository.view(name) as view:
            return Stored(view).period(start, end, lookback, lookahead)

    def tail(self, name: str, rows: int) -> Part:
        """Up to `rows` of the newest rows. The arrays may be shared, and so read-only."""
        info = self.describe(name)
        end = self._end_of(name, info.sha256)
        if end is None or len(end.table) < min(rows, info.rows):
            with self._repository.view(name) as view:
                stored = Stored(view)
                info, end = stored.info, stored.read_end(rows)
            self._keep(name, end)
        table = end.table.take(slice(max(0, len(end.table) - rows), None))
        return Part(info, table, info.rows - len(table))

    def newest(self, name: str, start: Moment | None, end: Moment | None, rows: int) -> Table:
        """Up to `rows` of the newest rows from `start` to `end`, inclusive."""
        if start is None and end is None:
            return self.tail(name, rows).table
        with self._repository.view(name) as view:
            return Stored(view).newest_of_period(start, end, rows)

    def snapshot(self, name: str) -> tuple[DatasetInfo, builtins.list[Chunk]]:
        """Every chunk, for a job to pin."""
        with self._repository.view(name) as view:
            stored = Stored(view)
            return stored.info, stored.encoded(0, stored.last_position)

    def _add(
        self,
        edit: DatasetEdit,
        reading: Reading,
        symbol: str | None,
        overwrite: bool,
        skip_copies: bool,
    ) -> DatasetInfo:
        """A live feed rewrites the last chunk with every bar, so that is kept decoded."""
        assert edit.description is not None
        end = self._end_of(edit.name, edit.description["sha256"])
        editor = Editor(edit, self._before_heavy_work, end, self._is_live)
        info = editor.add(reading, symbol, overwrite, skip_copies)
        if editor.end:
            self._keep(edit.name, editor.end)
        return info

    def _end_of(self, name: str, sha256: str) -> End | None:
        with self._lock:
            end = self._ends.get(name)
        return end if end and end.sha256 == sha256 else None

    def _keep(self, name: str, end: End) -> None:
        if _size(end) > _MOST_BYTES_AN_END:
            return
        for array in (*end.table.columns.values(), end.table.time):
            if array is not None:
                array.flags.writeable = False
        with self._lock:
            self._ends[name] = end


def _size(end: End) -> int:
    return 8 * len(end.table) * (len(end.table.columns) + 1)


def _described(name: str, reading: Reading, symbol: str | None) -> DatasetInfo:
    """All but `sha256`, which is known once the chunks are."""
    table, spacing = reading.table, table_spacing(reading.table)
    return DatasetInfo(
        name=name,
        kind=table.kind,
        rows=len(table),
        columns=list(table.columns),
        set_aside=list(reading.set_aside),
        sha256="",
        symbol=symbol,
        spacing_seconds=spacing,
        warnings=reading.warnings + fault_warnings(table, spacing),
        **edge_fields(table, "first"),
        **edge_fields(table, "last"),
    )


def _replace(
    edit: DatasetEdit, info: DatasetInfo, table: Table, encoded: Iterable[Chunk]
) -> DatasetInfo:
    last, symbol = -1, info.symbol
    if edit.description is not None:
        stored = Stored(edit)
        last, symbol = stored.last_position, agreed_symbol(stored.info, symbol)
        edit.forget_appends()
    hashes = edit.store(encoded)
    info = info.model_copy(update={"symbol": symbol, "sha256": chunks.digest(hashes)})
    edit.describe(info.model_dump(), chunks.rows_per_chunk(len(table.columns)))
    link_chunks(edit, 0, last, table, hashes)
    return info


def _require_rows(table: Table) -> None:
    if not table.columns or not len(table):
        raise InvalidInputError("no_rows", "The data holds no numbers. Send at least one row.")


def _fingerprint(table: Table, symbol: str | None) -> str:
    return f"{chunks.digest(chunks.hashes_of(chunks.encode(table)))} {symbol}"


def _earlier_reply(edit: DatasetEdit, key: str, body: str) -> DatasetInfo | None:
    if not (edit.description and (earlier := edit.earlier_append(key))):
        return None
    if earlier[0] != body:
        raise ConflictError(
            "idempotency_key_reused",
            "That Idempotency-Key was used for other rows. Use a new key for each append.",
        )
    return info_from(edit.name, edit.description | earlier[1])
