"""Named numeric columns, with or without time: what every input becomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Times

PRICE_COLUMNS = ("open", "high", "low", "close")

# No real value is larger, and sums of squares of such values still fit a float64.
LARGEST_VALUE = 1e100

TableKind = Literal["bars", "table"]


def count_broken(prices: Sequence[Float64], slack: float = 0) -> int:
    """Bars whose open or close lies outside the high and low, by more than `slack` of the range."""
    open_, high, low, close = prices
    if slack:
        high, low = high + slack * (high - low), low - slack * (high - low)
    return int(np.count_nonzero((high < open_) | (high < close) | (low > open_) | (low > close)))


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

    @property
    def times(self) -> Times:
        """For code that has made sure that there are times."""
        assert self.time is not None
        return self.time

    @property
    def prices(self) -> tuple[Float64, Float64, Float64, Float64]:
        """Of bars: open, high, low and close."""
        columns = self.columns
        return columns["open"], columns["high"], columns["low"], columns["close"]

    def take(self, rows: slice | Indices | Flags) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return type(self)(columns, None if self.time is None else self.time[rows])

    def join(self, later: "Table") -> Self:
        columns = {
            name: np.concatenate([values, later.columns[name]])
            for name, values in self.columns.items()
        }
        if self.time is None or later.time is None:
            return type(self)(columns)
        return type(self)(columns, np.concatenate([self.time, later.time]))

    def count_broken_bars(self) -> int:
        return count_broken(self.prices)

    def unfilled_bars(self) -> Flags:
        """Bars of four zeros, unless prices also go below 0, as a spread's do."""
        open_, high, low, close = self.prices
        unfilled: Flags = high == 0
        if unfilled.any():
            unfilled &= (open_ == 0) & (low == 0) & (close == 0) & ~(low < 0).any()
        return unfilled

    def has_swapped_prices(self) -> bool:
        """Real feeds break a bar now and then. Columns in another order break most of them."""
        return self.count_broken_bars() > max(0.75 * len(self), 2)
