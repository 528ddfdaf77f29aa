"""A stored dataset: what is known of it, and reading only the chunks concerned."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from barlens.datasets import chunks
from barlens.errors import NotFoundError
from barlens.market.period import Moment, Period, bounds, rows_between
from barlens.market.series import Source
from barlens.market.table import Table, TableKind
from barlens.market.times import in_microseconds, iso_times
from barlens.schema import Schema
from barlens.store.chunks import Chunk
from barlens.store.datasets import DatasetEdit, DatasetView, Description


class DatasetInfo(Schema):
    name: str
    kind: TableKind
    rows: int
    columns: list[str]
    """The numeric columns. Time is not one of them."""
    set_aside: list[str]
    """The file's other columns: its time, and text."""
    first_time: str | None
    last_time: str | None
    first_close: float | None
    last_close: float | None
    sha256: str
    """The same for the same rows, whether they came in one upload or in many."""
    symbol: str | None
    spacing_seconds: int | None
    """Null for a table, and for bars that keep to no grid."""
    warnings: list[str]

    @property
    def source(self) -> Source:
        return Source(
            dataset=self.name,
            sha256=self.sha256,
            symbol=self.symbol,
            spacing_seconds=self.spacing_seconds,
            set_aside=self.set_aside,
        )

    def most_rows(self, period: Period | None) -> int:
        """How many the period can hold, judged without reading any."""
        if not (period and self.spacing_seconds and self.first_time and self.last_time):
            return self.rows
        first, last = map(datetime.fromisoformat, (self.first_time, self.last_time))
        span = min(period.end or last, last) - max(period.start or first, first)
        return min(self.rows, max(0, int(span.total_seconds())) // self.spacing_seconds + 1)


class Part(NamedTuple):
    """Consecutive rows of a dataset, with its description as of the same moment."""

    info: DatasetInfo
    table: Table
    first_row: int
    """The number of the table's first row in the dataset, from 0."""


def info_from(name: str, description: Description | None) -> DatasetInfo:
    if description is None:
        raise NotFoundError(
            "dataset_not_found",
            f"There is no dataset '{name}'. Upload one with PUT /datasets/{name}.",
        )
    return DatasetInfo.model_validate(description)


def edge_fields(table: Table, edge: str) -> dict[str, Any]:
    """The `first` or `last` row's time and close, as `DatasetInfo` names them."""
    row = 0 if edge == "first" else -1
    return {
        f"{edge}_time": None if table.time is None else iso_times(table.time[[row]])[0],
        f"{edge}_close": float(table.columns["close"][row]) if table.kind == "bars" else None,
    }


def link_chunks(
    edit: DatasetEdit, first: int, last: int, table: Table, hashes: Sequence[str]
) -> None:
    """Puts the table's stored chunks in place of those from position `first` to `last`."""
    starts: list[int | None] = [None] * len(hashes)
    if table.time is not None:
        starts = in_microseconds(table.time[:: edit.chunk_rows]).tolist()
    edit.replace_chunks(first, last, hashes, starts)


class End(NamedTuple):
    """A dataset's newest rows, which a live feed reads and extends with every bar."""

    sha256: str
    """The dataset's."""
    table: Table
    """All of the last chunk's rows, and any before them that predictions need."""
    chunk_sha256: str


class Stored:
    """A dataset within a transaction."""

    def __init__(self, view: DatasetView) -> None:
        self.info = info_from(view.name, view.description)
        self._view = view

    @property
    def last_position(self) -> int:
        return (self.info.rows - 1) // self._view.chunk_rows

    def table(self, first: int, last: int) -> Table:
        """The rows of the chunks at positions `first` to `last`, inclusive."""
        return self._with_loose_rows(chunks.decode(self._view.chunks(first, last)), last)

    def encoded(self, first: int, last: int) -> list[Chunk]:
        """Those chunks, as they would be had all the rows come at once."""
        found = self._view.chunks(first, last)
        if self._view.loose_rows and last >= self.last_position:
            table = self._with_loose_rows(chunks.decode(found[-1:]), last)
            found[-1:] = chunks.encode(table, self._view.chunk_rows)
        return found

    def positions_between(self, start: Moment | None, end: Moment | None) -> tuple[int, int]:
        """The first and last chunk that can hold a time from `start` to `end`, inclusive."""
        first, last = in_microseconds(bounds(start, end)).tolist()
        return self._view.position_before(first), self._view.position_before(last + 1)

    def rows_between(self, table: Table, start: Moment | None, end: Moment | None) -> range:
        info = self.info
        span = f"Dataset '{info.name}' runs from {info.first_time} to {info.last_time}."
        return rows_between(table, start, end, span)

    def period(
        self, start: Moment | None, end: Moment | None, lookback: int, lookahead: int
    ) -> Part:
        info, size = self.info, self._view.chunk_rows
        first, last = self.positions_between(start, end)
        first = max(0, min(first, last) - math.ceil(lookback / size))
        table = self.table(first, last + math.ceil(lookahead / size))
        rows = self.rows_between(table, start, end)
        begin = max(0, rows.start - lookback)
        return Part(info, table.take(slice(begin, rows.stop + lookahead)), first * size + begin)

    def newest_of_period(self, start: Moment | None, end: Moment | None, rows: int) -> Table:
        first, last = self.positions_between(start, end)
        first = max(min(first, last), last - math.ceil(rows / self._view.chunk_rows))
        table = self.table(first, last)
        found = self.rows_between(table, start, end)[-rows:]
        return table.take(slice(found.start, found.stop))

    def read_end(self, rows: int) -> End:
        """With at least so many rows, if the dataset has them."""
        size, last = self._view.chunk_rows, self.last_position
        first, skipped = divmod(min(max(0, self.info.rows - rows), last * size), size)
        encoded = self.encoded(first, last)
        table = chunks.decode(encoded)
        # A copy, so that keeping it does not keep the rows before.
        table = table.take(np.arange(skipped, len(table))) if skipped else table
        return End(self.info.sha256, table, encoded[-1].sha256)

    def _with_loose_rows(self, table: Table, last: int) -> Table:
        if not self._view.loose_rows or last < self.last_position:
            return table
        return table.join(chunks.decode_loose(self._view.loose_rows, list(table.columns)))
