"""What the API and the jobs can do with datasets."""

import builtins
import threading
from typing import Any

import numpy as np

from barlens.datasets import chunks
from barlens.datasets.stored import DatasetInfo, Part, Stored, edge_fields, info_from, write_chunks
from barlens.errors import InvalidInputError
from barlens.market.column_names import list_names
from barlens.market.files import Reading
from barlens.market.period import Moment
from barlens.market.spacing import spacing_after_append, table_spacing
from barlens.market.table import Table
from barlens.store.chunks import Chunk
from barlens.store.database import Store
from barlens.store.datasets import DatasetEdit

# Together, at most about 40 MB.
_TAILS_KEPT = 64
_MOST_VALUES_A_TAIL = 1 << 16


class Datasets:
    """Thread-safe."""

    def __init__(self, store: Store) -> None:
        self._repository = store.datasets
        # Keyed by the dataset's hash, so no entry can go stale.
        self._tails: dict[tuple[str, int], Table] = {}
        self._tails_lock = threading.Lock()

    def put(self, name: str, reading: Reading, symbol: str | None = None) -> DatasetInfo:
        """Creates the dataset or replaces its rows. A symbol, once given, stays until `delete`."""
        info, encoded = _prepare(name, reading, symbol)
        with self._repository.edit(name) as edit:
            return _replace(edit, info, reading.table, encoded)

    def append(self, name: str, reading: Reading, symbol: str | None = None) -> DatasetInfo:
        """The reply carries this reading's warnings. The dataset keeps those of its upload."""
        _require_rows(reading.table)
        with self._repository.edit(name) as edit:
            if edit.description is None:
                info, encoded = _prepare(name, reading, symbol)
                return _replace(edit, info, reading.table, encoded)
            info = _add_rows(edit, reading, symbol)
        return info.model_copy(update={"warnings": reading.warnings})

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
        self, name: str, start: Moment | None = None, end: Moment | None = None, lookback: int = 0
    ) -> Part:
        """The rows from `start` to `end`, inclusive, after up to `lookback` earlier ones."""
        if start is None and end is None:
            info, encoded = self.snapshot(name)
            return Part(info, chunks.decode(encoded), 0)
        with self._repository.view(name) as view:
            return Stored(view).period(start, end, lookback)

    def tail(self, name: str, rows: int) -> Part:
        """Up to `rows` of the newest rows. The arrays may be shared, and so read-only."""
        info = self.describe(name)
        if (table := self._tails.get((info.sha256, rows))) is not None:
            return Part(info, table, info.rows - len(table))
        with self._repository.view(name) as view:
            part = Stored(view).tail(rows)
        self._keep_tail((part.info.sha256, rows), part.table)
        return part

    def snapshot(self, name: str) -> tuple[DatasetInfo, builtins.list[Chunk]]:
        """Every chunk, for a job to pin."""
        with self._repository.view(name) as view:
            stored = Stored(view)
            return stored.info, view.chunks(0, stored.last_position)

    def _keep_tail(self, key: tuple[str, int], tail: Table) -> None:
        """Dashboards and bots ask for the same rows again and again."""
        if len(tail) * len(tail.columns) > _MOST_VALUES_A_TAIL:
            return
        for array in (*tail.columns.values(), tail.time):
            if array is not None:
                array.flags.writeable = False
        with self._tails_lock:
            self._tails[key] = tail
            if len(self._tails) > _TAILS_KEPT:
                del self._tails[next(iter(self._tails))]


def _prepare(name: str, reading: Reading, symbol: str | None) -> tuple[DatasetInfo, list[Chunk]]:
    table = reading.table
    _require_rows(table)
    encoded = chunks.encode(table)
    info = DatasetInfo(
        name=name,
        kind=table.kind,
        rows=len(table),
        columns=list(table.columns),
        set_aside=list(reading.set_aside),
        sha256=chunks.digest(encoded),
        symbol=symbol,
        spacing_seconds=table_spacing(table),
        warnings=reading.warnings,
        **edge_fields(table, "first"),
        **edge_fields(table, "last"),
    )
    return info, encoded


def _replace(edit: DatasetEdit, info: DatasetInfo, table: Table, new: list[Chunk]) -> DatasetInfo:
    last = -1
    if edit.description is not None:
        stored = Stored(edit)
        info = info.model_copy(update={"symbol": _agreed_symbol(stored.info, info.symbol)})
        last = stored.last_position
    edit.describe(info.model_dump(), chunks.rows_per_chunk(len(table.columns)))
    write_chunks(edit, 0, last, table, new)
    return info


def _add_rows(edit: DatasetEdit, reading: Reading, symbol: str | None) -> DatasetInfo:
    """Rewrites the chunks that the new rows overlap, and later ones only if their rows move."""
    dataset = Stored(edit)
    info, end = dataset.info, dataset.last_position
    changes: dict[str, Any] = {"symbol": _agreed_symbol(info, symbol)}
    new = _fitted_to(info, reading)

    first = last = end
    if new.time is not None:
        first, last = dataset.positions_between(np.min(new.time), np.max(new.time))
    removed = edit.chunks(first, last)
    stored = chunks.decode(removed)
    merged = _merge(stored, new)
    changes["rows"] = info.rows + len(merged) - len(stored)
    if len(merged) > len(stored) and last < end:
        moved = edit.chunks(last + 1, end)
        merged, removed, last = merged.join(chunks.decode(moved)), removed + moved, end
    if info.kind == "bars":
        changes["spacing_seconds"] = spacing_after_append(
            info.spacing_seconds, info.rows, stored.times, new.times, merged.times
        )

    added = chunks.encode(merged, edit.chunk_rows)
    changes["sha256"] = chunks.revised_digest(info.sha256, first, removed, added)
    changes |= edge_fields(merged, "first") if first == 0 else {}
    changes |= edge_fields(merged, "last") if last == end else {}
    info = info.model_copy(update=changes)
    edit.describe(info.model_dump(), edit.chunk_rows)
    write_chunks(edit, first, last, merged, added)
    return info


def _fitted_to(info: DatasetInfo, reading: Reading) -> Table:
    """The new rows under the dataset's column names."""
    columns = reading.table.columns
    if reading.named:
        # A text column is read as numbers when the new rows leave it blank.
        ignored = set(info.set_aside).difference(info.columns)
        columns = {name: values for name, values in columns.items() if name not in ignored}
    elif reading.table.kind == "bars":
        # Vendors differ in what follows the volume, so without names it has no place.
        columns = {name: values for name, values in columns.items() if name in info.columns}
    elif info.kind == "table" and len(columns) == len(info.columns):
        columns = dict(zip(info.columns, columns.values(), strict=True))
    new = Table(columns, reading.table.time)
    _require_fitting_columns(info, new)
    return new


def _require_fitting_columns(info: DatasetInfo, new: Table) -> None:
    """New bars may lack columns beyond the prices. A table's rows need every column."""
    if (info.first_time is None) != (new.time is None):
        having, lacking = ("has", "have none") if info.first_time else ("has no", "have them")
        raise _mismatch(info, f"It {having} times, and the new rows {lacking}")
    missing = [name for name in info.columns if name not in new.columns]
    if missing and "table" in (info.kind, new.kind):
        raise _mismatch(info, f"The new rows lack {_listed(missing)}")
    known = set(info.columns)
    if unknown := [name for name in new.columns if name not in known]:
        raise _mismatch(info, f"It has no {_listed(unknown)}")


def _merge(stored: Table, new: Table) -> Table:
    """In time order. A new bar overwrites the columns that it has of a bar at the same time."""
    if stored.time is None or new.time is None:
        return stored.join(new)
    if stored.kind == "table":
        order = np.argsort(np.concatenate([stored.time, new.time]), kind="stable")
        return stored.join(new).take(order)
    time = np.sort(np.concatenate([stored.time, new.time]), kind="stable")
    time = time[np.append(True, time[1:] != time[:-1])]
    stored_rows, new_rows = time.searchsorted(stored.time), time.searchsorted(new.time)
    columns = {name: np.full(len(time), np.nan) for name in stored.columns}
    for name, values in columns.items():
        values[stored_rows] = stored.columns[name]
        if name in new.columns:
            values[new_rows] = new.columns[name]
    return Table(columns, time)


def _agreed_symbol(stored: DatasetInfo, symbol: str | None) -> str | None:
    stored.source.require_symbol(symbol)
    return stored.symbol or symbol


def _require_rows(table: Table) -> None:
    if not table.columns or not len(table):
        raise InvalidInputError("no_rows", "The data holds no numbers. Send at least one row.")


def _mismatch(info: DatasetInfo, fault: str) -> InvalidInputError:
    return InvalidInputError(
        "columns_mismatch",
        f"Dataset '{info.name}' holds {_listed(info.columns)}. {fault}. "
        "Send the same columns, or replace the dataset with PUT.",
    )


def _listed(names: list[str]) -> str:
    return f"{'column' if len(names) == 1 else 'columns'} {list_names(names)}"
