"""`from` and `to`, wherever a request names part of a dataset."""

from datetime import datetime, timedelta
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from barlens.arrays import Times
from barlens.errors import InvalidInputError
from barlens.market.table import Table
from barlens.market.times import is_whole_day, parse_time
from barlens.schema import Schema

Moment = datetime | np.datetime64


def _first_moment(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    try:
        return parse_time(value).item()
    except InvalidInputError as error:
        raise ValueError(error.detail) from error


def _last_moment(value: object) -> object:
    moment = _first_moment(value)
    if isinstance(moment, datetime) and is_whole_day(str(value).strip().removesuffix(".0")):
        return moment + (timedelta(days=1) - timedelta(microseconds=1))
    return moment


class Period(Schema):
    start: Annotated[
        datetime | None, BeforeValidator(_first_moment, json_schema_input_type=str | float | None)
    ] = Field(None, alias="from")
    """The first time to use, in ISO 8601 or as an epoch."""

    end: Annotated[
        datetime | None, BeforeValidator(_last_moment, json_schema_input_type=str | float | None)
    ] = Field(None, alias="to")
    """The last time to use. A date alone includes that whole day."""

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError("`from` is later than `to`")
        return self

    def rows_of(self, table: Table) -> range:
        """The numbers of the table's rows that lie in the period."""
        return rows_between(table, self.start, self.end)


def rows_between(
    table: Table, start: Moment | None, end: Moment | None, advice: str = "Check the data's times."
) -> range:
    """Both ends are inclusive. An empty period is refused with `advice`."""
    if start is None and end is None:
        return range(len(table))
    if table.time is None:
        raise InvalidInputError(
            "no_time_column", "The data has no times. Leave out `from` and `to`."
        )
    earliest, latest = bounds(start, end)
    first, stop = table.time.searchsorted(earliest), table.time.searchsorted(latest, side="right")
    if first >= stop:
        raise InvalidInputError("empty_period", f"No row lies between `from` and `to`. {advice}")
    return range(first, stop)


def bounds(start: Moment | None, end: Moment | None) -> Times:
    ends = [datetime.min if start is None else start, datetime.max if end is None else end]
    return np.array(ends, "datetime64[us]")
