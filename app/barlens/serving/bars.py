"""A dataset's prices, for a chart."""

from pydantic import Field

from barlens.datasets import Datasets
from barlens.market.period import Period
from barlens.market.table import PRICE_COLUMNS
from barlens.market.times import iso_times
from barlens.models.inputs import require_bars
from barlens.schema import Schema


class BarsQuery(Period):
    limit: int = Field(500, ge=1, le=100_000)


class RecentBars(Schema):
    time: list[str]
    open: list[float]
    high: list[float]
    low: list[float]
    close: list[float]


def recent_bars(datasets: Datasets, name: str, query: BarsQuery) -> RecentBars:
    if query.start or query.end:
        _, table = datasets.load(name, query.start, query.end)
    else:
        _, table = datasets.tail(name, query.limit)
    bars = table.take(slice(-query.limit, None))
    time = require_bars(bars)
    prices = {price: bars.columns[price].tolist() for price in PRICE_COLUMNS}
    return RecentBars(time=iso_times(time), **prices)
