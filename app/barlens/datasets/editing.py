"""Adding rows to a dataset and removing them, by rewriting only the chunks concerned."""

from collections.abc import Callable
from typing import Any

import numpy as np

from barlens.arrays import Indices
from barlens.datasets import chunks
from barlens.datasets.stored import DatasetInfo, End, Stored, edge_fields, link_chunks
from barlens.errors import InvalidInputError
from barlens.market import quality
from barlens.market.column_names import list_names
from barlens.market.files import Reading
from barlens.market.period import Moment
from barlens.market.spacing import table_spacing
from barlens.market.table import Table
from barlens.store.datasets import DatasetEdit

# The stored bars that new ones are judged with: more than a day of minute bars.
_BARS_BEFORE, _FEWEST_BARS_BEFORE = 1500, 250
# With the description, they still fit in the 2 kB that Postgres keeps in a row as it is.
_MOST_LOOSE_BYTES = 1200
_MOST_LIGHT_VALUES = 2_000_000


class Editor(Stored):
    def __init__(
        self,
        edit: DatasetEdit,
        before_heavy_work: Callable[[], None],
        end: End | None = None,
        is_live: bool = False,
    ) -> None:
        """An edit keeps `end` up to date, or drops it.

        With `is_live`, a few new bars stay loose, since writing a chunk is most of their cost.
        """
        super().__init__(edit)
        self._edit, self._before_heavy_work = edit, before_heavy_work
        self.end, self._is_live = end, is_live

    def add(
        self, reading: Reading, symbol: str | None, overwrite: bool, skip_copies: bool
    ) -> DatasetInfo:
        """The reply's warnings are about these rows. The dataset keeps its own, until a repair."""
        info, edit = self.info, self._edit
        changes: dict[str, Any] = {"symbol": agreed_symbol(info, symbol)}
        new, warnings = _fitted_to(info, reading), reading.warnings
        if skip_copies and info.kind == "table":
            new, notes = quality.without_copies(self._read(0, self.last_position)[0], new)
            warnings = warnings + notes
            if not len(new):
                return info.model_copy(update={"warnings": warnings})
        first = last = self.last_position
        reaches_back = new.time is not None and not _follows(info, new)
        if reaches_back:
            first, last = self.positions_between(new.times.min(), new.times.max())
        if first == self.last_position:
            self.end = self.end or self.read_end(0)
            removed = [self.end.chunk_sha256]
            stored = self.end.table.take(slice(first * edit.chunk_rows - info.rows, None))
        else:
            stored, removed = self._read(first, last)
        merged = _merge(stored, new)
        changes["rows"] = info.rows + len(merged) - len(stored)
        if len(merged) > len(stored) and last < self.last_position:
            later, moved = self._read(last + 1, self.last_position)
            stored, merged, removed = stored.join(later), merged.join(later), removed + moved
        is_repair = False
        if info.kind == "bars":
            spacing, faults = self._judge(first, stored, new, merged, overwrite)
            changes |= {"spacing_seconds": spacing, "warnings": _without_forming(info, new)}
            warnings = warnings + faults
            if reaches_back and changes["warnings"]:
                is_repair = quality.repairs(stored, new, merged, spacing)
        loose = self._loose_rows(stored, merged) if first == self.last_position else None
        self._rewrite(first, removed, merged, changes, loose)
        if is_repair:
            self._renew_warnings()
        return self.info.model_copy(update={"warnings": warnings})

    def remove(self, start: Moment | None, end: Moment | None) -> DatasetInfo:
        # The first of these chunks starts before the period, so it is never emptied in mid-dataset.
        first, _ = self.positions_between(start, end)
        stored, removed = self._read(first, self.last_position)
        rows = self.rows_between(stored, start, end)
        if len(rows) == self.info.rows:
            raise InvalidInputError(
                "no_rows",
                f"That would leave no rows. To remove them all, DELETE /datasets/{self.info.name}.",
            )
        left = stored.take(slice(rows.start)).join(stored.take(slice(rows.stop, None)))
        changes: dict[str, Any] = {"rows": self.info.rows - len(rows)}
        if first == 0:
            changes["spacing_seconds"] = table_spacing(left)
        self._rewrite(first, removed, left, changes)
        if self.info.kind == "bars":
            self._renew_warnings()
        return self.info

    def _renew_warnings(self) -> None:
        """Those about the uploaded file give way to what holds for the bars as they now are."""
        bars, _ = self._read(0, self.last_position)
        warnings = quality.all_warnings(bars, self.info.spacing_seconds)
        self._describe({"warnings": warnings}, self._edit.loose_rows)

    def _describe(self, changes: dict[str, Any], loose_rows: bytes) -> None:
        self.info = self.info.model_copy(update=changes)
        self._edit.describe(self.info.model_dump(), self._edit.chunk_rows, loose_rows)

    def _read(self, first: int, last: int) -> tuple[Table, list[str]]:
        """The rows and the hashes of these chunks."""
        values = (last + 1 - first) * self._edit.chunk_rows * len(self.info.columns)
        if values > _MOST_LIGHT_VALUES:
            self._before_heavy_work()
        encoded = self.encoded(first, last)
        return chunks.decode(encoded), chunks.hashes_of(encoded)

    def _judge(
        self, position: int, stored: Table, new: Table, merged: Table, overwrite: bool
    ) -> tuple[int | None, list[str]]:
        """The spacing with the new bars, and the warnings about them."""
        if position and stored.times.searchsorted(new.times[0]) < _FEWEST_BARS_BEFORE:
            earlier = self.table(position - 1, position - 1)
            stored, merged = earlier.join(stored), earlier.join(merged)
        spacing = quality.spacing_after_append(self.info.spacing_seconds, stored, new)
        if not overwrite:
            quality.require_same_history(stored, new, spacing)
        first, last = merged.times.searchsorted(new.times[[0, -1]]).tolist()
        begin = max(0, first - _BARS_BEFORE)
        bars = merged.take(slice(begin, last + _FEWEST_BARS_BEFORE))
        faults = quality.judge(bars, spacing).bearing_on(range(first - begin, len(bars)))
        return spacing, [fault.detail for fault in faults]

    def _loose_rows(self, stored: Table, merged: Table) -> bytes | None:
        """Those of the last chunk after this edit, or None if the chunk is to be written."""
        edit, added = self._edit, merged.take(slice(len(stored), None))
        size = len(edit.loose_rows) + 8 * len(added) * (len(added.columns) + 1)
        fits = size <= _MOST_LOOSE_BYTES and len(merged) <= edit.chunk_rows
        if not (self._is_live and fits and merged.kind == "bars"):
            return None
        pairs = zip(_arrays(stored), _arrays(merged), strict=True)
        if any((old != new[: len(old)]).any() for old, new in pairs):
            return None
        return edit.loose_rows + chunks.encode_loose(added)

    def _rewrite(
        self,
        first: int,
        removed: list[str],
        table: Table,
        changes: dict[str, Any],
        loose: bytes | None = None,
    ) -> None:
        """Puts the table in place of the chunks from position `first`."""
        edit, last = self._edit, first + len(removed) - 1
        added = chunks.encode(table, edit.chunk_rows)
        hashes = chunks.hashes_of(added)
        changes["sha256"] = chunks.revised_digest(self.info.sha256, first, removed, hashes)
        changes |= edge_fields(table, "first") if first == 0 else {}
        reaches_end = last == self.last_position
        changes |= edge_fields(table, "last") if reaches_end else {}
        end, self.end = self.end, None
        if end and first == self.last_position and len(added) == 1:
            earlier = len(end.table) - (self.info.rows - first * edit.chunk_rows)
            newest = end.table.take(slice(earlier)).join(table) if earlier else table
            self.end = End(changes["sha256"], newest, hashes[0])
        self._describe(changes, loose or b"" if reaches_end else edit.loose_rows)
        if loose is None:
            link_chunks(edit, first, last, table, edit.store(added))


def _without_forming(info: DatasetInfo, new: Table) -> list[str]:
    """The dataset's warnings, less one about a forming bar that is now sent again or followed."""
    if not info.warnings or new.times[-1] < np.datetime64(info.last_time):
        return info.warnings
    outdated = quality.still_forming(str(info.last_time))
    return [warning for warning in info.warnings if warning != outdated]


def _arrays(bars: Table) -> list[Indices]:
    """As bits, by which an empty cell equals itself."""
    return [each.view(np.int64) for each in (bars.times, *bars.columns.values())]


def _follows(info: DatasetInfo, new: Table) -> bool:
    return bool(new.times.min() > np.datetime64(info.last_time))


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
    if stored.time[-1] < new.time[0]:
        lacking = dict.fromkeys(stored.columns, np.full(len(new), np.nan))
        return stored.join(Table(lacking | new.columns, new.time))
    time = np.sort(np.concatenate([stored.time, new.time]), kind="stable")
    time = time[np.append(True, time[1:] != time[:-1])]
    stored_rows, new_rows = time.searchsorted(stored.time), time.searchsorted(new.time)
    columns = {name: np.full(len(time), np.nan) for name in stored.columns}
    for name, values in columns.items():
        values[stored_rows] = stored.columns[name]
        if name in new.columns:
            values[new_rows] = new.columns[name]
    return Table(columns, time)


def agreed_symbol(stored: DatasetInfo, symbol: str | None) -> str | None:
    stored.source.require_symbol(symbol)
    return stored.symbol or symbol


def _mismatch(info: DatasetInfo, fault: str) -> InvalidInputError:
    return InvalidInputError(
        "columns_mismatch",
        f"Dataset '{info.name}' holds {_listed(info.columns)}. {fault}. "
        "Send the same columns, or replace the dataset with PUT.",
    )


def _listed(names: list[str]) -> str:
    return f"{'column' if len(names) == 1 else 'columns'} {list_names(names)}"
