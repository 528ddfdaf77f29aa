"""Named numeric columns, with or without time: what every input becomes."""

from dataclasses import dataclass
from typing import Literal, Self

from barlens.arrays import Flags, Float64, Indices, Times

PRICE_COLUMNS = ("open", "high", "low", "close")

TableKind = Literal["bars", "table"]


@dataclass(frozen=True)
class Table:
    """Oldest row first. An empty cell is NaN, and no cell is infinite.

    `time` is datetime64[us]. In bars it rises strictly, and no price is empty.
    """

    columns: dict[str, Float64]
    time: Times | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def kind(self) -> TableKind:
        has_prices = all(name in self.columns for name in PRICE_COLUMNS)
        return "bars" if has_prices and self.time is not None else "table"

    def take(self, rows: slice | Indices | Flags) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return type(self)(columns, None if self.time is None else self.time[rows])
