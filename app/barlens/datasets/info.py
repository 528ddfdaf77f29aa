"""What is known about a dataset without reading its rows."""

from typing import Self

from barlens.market.files import Reading
from barlens.market.series import Source
from barlens.market.spacing import table_spacing
from barlens.market.table import Table, TableKind
from barlens.market.times import iso_times
from barlens.schema import Schema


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

    @classmethod
    def of(cls, name: str, reading: Reading, sha256: str, symbol: str | None) -> Self:
        table = reading.table
        first_time, first_close = time_and_close(table, 0)
        last_time, last_close = time_and_close(table, -1)
        return cls(
            name=name,
            kind=table.kind,
            rows=len(table),
            columns=list(table.columns),
            set_aside=list(reading.set_aside),
            first_time=first_time,
            last_time=last_time,
            first_close=first_close,
            last_close=last_close,
            sha256=sha256,
            symbol=symbol,
            spacing_seconds=table_spacing(table),
            warnings=reading.warnings,
        )

    @property
    def has_time(self) -> bool:
        return self.first_time is not None

    @property
    def source(self) -> Source:
        return Source(
            dataset=self.name,
            sha256=self.sha256,
            symbol=self.symbol,
            spacing_seconds=self.spacing_seconds,
            set_aside=self.set_aside,
        )


def time_and_close(table: Table, row: int) -> tuple[str | None, float | None]:
    time = None if table.time is None else iso_times(table.time[[row]])[0]
    return time, float(table.columns["close"][row]) if table.kind == "bars" else None
