"""Finding the chunks that hold a period or the newest rows."""

import numpy as np

from barlens.datasets import chunks
from barlens.datasets.info import DatasetInfo
from barlens.errors import InvalidInputError
from barlens.market.table import Table
from barlens.market.times import in_microseconds
from barlens.store.datasets import DatasetView


def last_position(info: DatasetInfo) -> int:
    return (info.rows - 1) // chunks.rows_per_chunk(len(info.columns))


def positions_between(
    view: DatasetView, start: np.datetime64, end: np.datetime64
) -> tuple[int, int]:
    """The first and last chunk that can hold a time from `start` to `end`, inclusive."""
    first, last = in_microseconds(np.array([start, end])).tolist()
    return view.position_before(first), view.position_before(last + 1)


def read_period(
    view: DatasetView, info: DatasetInfo, start: np.datetime64, end: np.datetime64, lookback: int
) -> Table:
    first, last = positions_between(view, start, end)
    chunks_back = -(-lookback // chunks.rows_per_chunk(len(info.columns)))
    table = chunks.decode(view.chunks(max(0, min(first, last) - chunks_back), last))
    if table.time is None:
        raise InvalidInputError(
            "no_time_column", f"Dataset '{info.name}' has no times. Leave out `from` and `to`."
        )
    begin, stop = table.time.searchsorted(start), table.time.searchsorted(end, side="right")
    if begin >= stop:
        raise InvalidInputError(
            "empty_period",
            f"No row lies between `from` and `to`. Dataset '{info.name}' runs from "
            f"{info.first_time} to {info.last_time}.",
        )
    return table.take(slice(max(0, begin - lookback), stop))


def read_tail(view: DatasetView, info: DatasetInfo, rows: int) -> Table:
    """A copy, so that keeping it does not keep the chunks."""
    first = max(0, info.rows - rows) // chunks.rows_per_chunk(len(info.columns))
    table = chunks.decode(view.chunks(first, last_position(info)))
    return table.take(np.arange(max(0, len(table) - rows), len(table)))
