"""A table together with what is known of where it came from."""

import hashlib
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from pydantic import Field

from barlens.arrays import Indices, Times
from barlens.errors import InvalidInputError
from barlens.market.column_names import list_names
from barlens.market.feeds import same_symbol
from barlens.market.spacing import closing_times
from barlens.market.table import Table
from barlens.schema import Schema


class Source(Schema):
    """The data that a job works on."""

    dataset: str | None
    sha256: str
    symbol: str | None
    spacing_seconds: int | None = Field(ge=0, le=10**11)
    set_aside: list[str] = Field(default_factory=list)
    """The file's time and text columns."""
    pauses_seconds: list[int] | None = None
    """In a model: how long its market is often closed for, to tell a pause from missing bars."""
    datasets: "list[Source] | None" = None
    """Each one of several that were pooled."""

    @classmethod
    def pooled(cls, sources: Sequence["Source"]) -> "Source":
        if len(sources) == 1:
            return sources[0]
        sha256 = hashlib.sha256(" ".join(source.sha256 for source in sources).encode()).hexdigest()
        spacing, pauses = sources[0].spacing_seconds, [each.pauses_seconds for each in sources]
        return cls(
            dataset=None,
            sha256=sha256,
            symbol=None,
            spacing_seconds=spacing,
            pauses_seconds=None if None in pauses else sorted(set().union(*filter(None, pauses))),
            datasets=list(sources),
        )

    @property
    def label(self) -> str | None:
        """What its trades are listed under."""
        return self.symbol or self.dataset

    @property
    def known_symbols(self) -> list[str]:
        """Empty if any dataset is untagged, and so may be of any symbol."""
        symbols = [source.symbol or "" for source in self.datasets or (self,)]
        return symbols if all(symbols) else []

    def usable_from(self, table: Table) -> Times | None:
        """When each row's bar had closed. Nothing says when a plain table's row became known."""
        if table.time is None or table.kind != "bars":
            return None
        return closing_times(table.time, self.spacing_seconds)

    def require_symbol(self, symbol: str | None) -> None:
        known = self.known_symbols
        if symbol and known and not any(same_symbol(symbol, each) for each in known):
            expected = f"one of {list_names(known)}" if self.datasets else repr(self.symbol)
            raise InvalidInputError(
                "wrong_symbol",
                f"The symbol is {symbol!r}, but {expected} is expected. Send that symbol's "
                f"data, or train a model for {symbol!r}.",
            )


class Series(NamedTuple):
    """One symbol's rows. A job works on a list of these."""

    table: Table
    source: Source


def by_series(series: Indices, count: int) -> list[Indices]:
    """From the number of each row's series: the rows of each of `count` series, in their order."""
    # NumPy sorts numbers of up to 16 bits in linear time.
    order = series.astype(np.min_scalar_type(count)).argsort(kind="stable")
    return np.split(order, np.bincount(series, minlength=count).cumsum()[:-1])


def in_dataset(dataset: str | None, among: Sized, detail: str) -> str:
    """Where there are several datasets, a message says which it is about."""
    return f"In dataset {dataset!r}: {detail}" if len(among) > 1 else detail


@contextmanager
def naming(dataset: str | None, among: Sized) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(error.code, in_dataset(dataset, among, error.detail)) from None


def require_poolable(data: Sequence[Series]) -> None:
    """One model can learn from several series only on one clock, and should see each once."""
    first = data[0]
    names: dict[str, str | None] = {}
    for table, source in data if len(data) > 1 else ():
        if table.time is None:
            fault = f"{source.dataset!r} has no times, so its rows have no place among the others"
        elif table.kind != first.table.kind:
            fault = f"{source.dataset!r} and {first.source.dataset!r} are not both bars"
        elif source.spacing_seconds != first.source.spacing_seconds:
            fault = f"{source.dataset!r} and {first.source.dataset!r} are not of one timeframe"
        elif names.setdefault(source.sha256, source.dataset) != source.dataset:
            fault = f"{source.dataset!r} has the same rows as {names[source.sha256]!r}"
        else:
            continue
        raise InvalidInputError("datasets_mismatch", f"{fault}. Take it out of `datasets`.")
