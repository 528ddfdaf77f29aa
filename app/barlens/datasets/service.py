"""What the API and the jobs can do with datasets."""

import builtins
from datetime import datetime

import numpy as np

from barlens.datasets import chunks
from barlens.datasets.info import DatasetInfo
from barlens.datasets.reading import last_position, read_period, read_tail
from barlens.datasets.tails import TailCache
from barlens.datasets.writing import add_rows, replace_rows
from barlens.errors import InvalidInputError, NotFoundError
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.chunks import Chunk
from barlens.store.database import Store
from barlens.store.datasets import Description

Moment = datetime | np.datetime64


class Datasets:
    """Thread-safe. Each description that comes with rows is of the same moment as those rows."""

    def __init__(self, store: Store) -> None:
        self._repository = store.datasets
        self._tails = TailCache()

    def put(self, name: str, reading: Reading, symbol: str | None = None) -> DatasetInfo:
        """Creates the dataset or replaces its rows. A symbol, once given, stays until `delete`."""
        info, encoded = _prepare(name, reading, symbol)
        with self._repository.edit(name) as edit:
            return replace_rows(edit, info, reading.table, encoded)

    def append(self, name: str, reading: Reading, symbol: str | None = None) -> DatasetInfo:
        """The reply carries this reading's warnings. The dataset keeps those of its upload."""
        _require_rows(reading.table)
        with self._repository.edit(name) as edit:
            if edit.description is None:
                info, encoded = _prepare(name, reading, symbol)
                return replace_rows(edit, info, reading.table, encoded)
            info = add_rows(edit, reading, symbol)
        return info.model_copy(update={"warnings": reading.warnings})

    def describe(self, name: str) -> DatasetInfo:
        return _info(name, self._repository.description(name))

    def require_symbol(self, name: str | None, symbol: str | None) -> None:
        """Refuses a symbol that is not the dataset's. Reads nothing unless both are given."""
        if name and symbol:
            self.describe(name).source.require_symbol(symbol)

    def list(self) -> builtins.list[DatasetInfo]:
        infos = map(DatasetInfo.model_validate, self._repository.descriptions())
        return sorted(infos, key=lambda info: info.name)

    def delete(self, name: str) -> None:
        with self._repository.edit(name) as edit:
            _info(name, edit.description)
            edit.delete()

    def load(
        self, name: str, start: Moment | None = None, end: Moment | None = None, lookback: int = 0
    ) -> tuple[DatasetInfo, Table]:
        """The rows from `start` to `end`, inclusive, after up to `lookback` earlier ones."""
        if start is None and end is None:
            info, encoded = self.snapshot(name)
            return info, chunks.decode(encoded)
        first = _in_microseconds(datetime.min if start is None else start)
        last = _in_microseconds(datetime.max if end is None else end)
        with self._repository.view(name) as view:
            info = _info(name, view.description)
            return info, read_period(view, info, first, last, lookback)

    def tail(self, name: str, rows: int) -> tuple[DatasetInfo, Table]:
        """Up to `rows` of the newest rows. The arrays may be shared, and so read-only."""
        info = self.describe(name)
        if (tail := self._tails.get(info.sha256, rows)) is None:
            with self._repository.view(name) as view:
                info = _info(name, view.description)
                tail = read_tail(view, info, rows)
            self._tails.put(info.sha256, rows, tail)
        return info, tail

    def snapshot(self, name: str) -> tuple[DatasetInfo, builtins.list[Chunk]]:
        """Every chunk, for a job to pin."""
        with self._repository.view(name) as view:
            info = _info(name, view.description)
            return info, view.chunks(0, last_position(info))


def _prepare(name: str, reading: Reading, symbol: str | None) -> tuple[DatasetInfo, list[Chunk]]:
    _require_rows(reading.table)
    encoded = chunks.encode(reading.table)
    sha256 = chunks.digest(encoded)
    return DatasetInfo.of(name, reading, sha256, symbol), encoded


def _in_microseconds(moment: Moment) -> np.datetime64:
    converted: np.datetime64 = np.array([moment], "datetime64[us]")[0]
    return converted


def _require_rows(table: Table) -> None:
    if not table.columns or not len(table):
        raise InvalidInputError("no_rows", "The data holds no numbers. Send at least one row.")


def _info(name: str, description: Description | None) -> DatasetInfo:
    if description is None:
        raise NotFoundError(
            "dataset_not_found",
            f"There is no dataset '{name}'. Upload one with PUT /datasets/{name}.",
        )
    return DatasetInfo.model_validate(description)
