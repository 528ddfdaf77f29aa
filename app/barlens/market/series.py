"""A table together with what is known of where it came from."""

from typing import NamedTuple

from pydantic import Field

from barlens.arrays import Times
from barlens.errors import InvalidInputError
from barlens.market.feeds import same_symbol
from barlens.market.spacing import closing_times
from barlens.market.table import Table
from barlens.schema import Schema


class Source(Schema):
    """The data that a job works on."""

    dataset: str | None
    sha256: str
    symbol: str | None
    spacing_seconds: int | None
    set_aside: list[str] = Field(default_factory=list)
    """The file's time and text columns."""

    @property
    def label(self) -> str | None:
        """What its trades are listed under."""
        return self.symbol or self.dataset

    def usable_from(self, table: Table) -> Times | None:
        """When each row's bar had closed. Nothing says when a plain table's row became known."""
        if table.time is None or table.kind != "bars":
            return None
        return closing_times(table.time, self.spacing_seconds)

    def require_symbol(self, symbol: str | None) -> None:
        if symbol and self.symbol and not same_symbol(symbol, self.symbol):
            raise InvalidInputError(
                "wrong_symbol",
                f"The symbol is {symbol!r}, but {self.symbol!r} is expected. Send that symbol's "
                f"data, or train a model for {symbol!r}.",
            )


class Series(NamedTuple):
    """One symbol's rows. A job works on a list of these."""

    table: Table
    source: Source
