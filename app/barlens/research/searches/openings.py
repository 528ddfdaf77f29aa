"""Which searches have already looked at some locked dates, and whether in the same market.

A market is known by its moves, as well as by its names. So a copy under another name, on another
clock or with more bars is still the same.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter

from barlens.arrays import Float64, Indices, spread_sample
from barlens.market.times import in_microseconds
from barlens.models.footprint import Footprint
from barlens.models.report.trading import Market
from barlens.schema import Schema

_LANDMARKS = 128


class _Mark(Schema):
    """One market over the locked dates. These are stored, so no field may change."""

    name: str | None
    times: list[int]
    levels: list[float]

    @classmethod
    def of(cls, market: Market, lock: int) -> Self | None:
        times, levels = _path(market)
        first = int(times.searchsorted(lock))
        if first == len(times):
            return None
        rows = first + spread_sample(len(times) - first, _LANDMARKS)
        return cls(name=market.symbol, times=times[rows].tolist(), levels=levels[rows].tolist())

    def is_of(self, times: Indices, levels: Float64) -> bool:
        places = np.arange(len(self.times))
        footprint = Footprint(places, np.array(self.times), np.array(self.levels))
        return footprint.could_be_market(times, levels)


_MARKS = TypeAdapter(list[_Mark])


class Opening(NamedTuple):
    lock: int
    last_time: int
    """Of the locked rows. Times here are in microseconds."""
    marks: bytes
    """What later searches will know its markets by."""


class Earlier(NamedTuple):
    """Counts of searches that opened some of the same dates."""

    here: int
    elsewhere: int


def opening_of(markets: Sequence[Market], lock: int) -> Opening:
    marks = [mark for market in markets if (mark := _Mark.of(market, lock))]
    return Opening(lock, max(mark.times[-1] for mark in marks), _MARKS.dump_json(marks))


def count_earlier(markets: Sequence[Market], own: Opening, earlier: Sequence[bytes]) -> Earlier:
    """`earlier` are the marks of the searches whose locked rows reach this one's lock."""
    names, paths = {market.symbol for market in markets}, [_path(market) for market in markets]

    @cache
    def is_here(stored: bytes) -> bool | None:
        marks = [mark for mark in _MARKS.validate_json(stored) if mark.times[0] <= own.last_time]
        if any(mark.name in names for mark in marks if mark.name):
            return True
        return any(mark.is_of(*path) for mark in marks for path in paths) if marks else None

    places = list(map(is_here, earlier))
    return Earlier(places.count(True), places.count(False))


def _path(market: Market) -> tuple[Indices, Float64]:
    """Each row's time and price. A table has the price that its returns would add up to."""
    table = market.table
    if table.kind == "bars":
        return in_microseconds(table.times), np.abs(table.columns["close"])
    assert market.moves is not None
    growth = np.nan_to_num(market.moves).cumsum()
    return in_microseconds(table.times), np.exp(growth / max(1, np.abs(growth).max()))
