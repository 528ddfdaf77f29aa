"""The newest holdout rows as the first fit forecast them, kept for a chart.

A refitted model has learned those rows, so asking it again would flatter it.
"""

from typing import Self

from barlens.arrays import Float64
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.models.report.signals import DEFAULT_THRESHOLD, Signal, signal_names
from barlens.models.training.examples import Examples
from barlens.schema import Schema

_ROWS = 500


class HoldoutSample(Schema):
    row: list[int]
    time: list[str] | None
    close: list[float] | None
    buy: list[float]
    sell: list[float]
    signal: list[Signal]

    @classmethod
    def of(cls, table: Table, held: Examples, probabilities: Float64) -> Self:
        held, probabilities = held.take(slice(-_ROWS, None)), probabilities[-_ROWS:]
        buy, sell = probabilities.round(4).T.tolist()
        return cls(
            row=held.numbers.tolist(),
            time=None if held.time is None else iso_times(held.time),
            close=table.columns["close"][held.numbers].tolist() if table.kind == "bars" else None,
            buy=buy,
            sell=sell,
            signal=signal_names(probabilities, DEFAULT_THRESHOLD),
        )
