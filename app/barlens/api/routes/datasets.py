"""/datasets"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from barlens.api import bulk
from barlens.api.bodies import open_file, parse_table
from barlens.api.routing import CSV_REPLY, FILE_BODY, MOST_LIGHT_NUMBERS, Page, new_router
from barlens.api.services import Injected, Services, services_of
from barlens.datasets import DatasetInfo, Datasets
from barlens.errors import NotFoundError
from barlens.live.feed import Arrival
from barlens.live.forecasts import signals_as_csv
from barlens.live.watch import WatchSignal
from barlens.market.files import Reading, ReadOptions
from barlens.market.period import Period
from barlens.schema import Name
from barlens.serving.previews import BarsQuery, RecentBars, recent_bars
from barlens.serving.request import Format
from barlens.writers import write_json

router = new_router("datasets")

# Handing a few bars to a thread takes longer than reading them.
_MOST_BYTES_ON_THE_LOOP = 1000
_MOST_LIGHT_BARS = 10_000
_CREATED: dict[int | str, dict[str, Any]] = {201: {"model": DatasetInfo}}


class AppendQuery(ReadOptions):
    overwrite: bool = False
    """Takes bars that move the stored ones to another level, or that lie far from them."""
    skip_copies: bool = False
    """For a table, leaves out the rows that it already holds. Bars are never doubled."""
    format: Format = "json"
    """As CSV, the reply is only the `signals`."""


class Appended(DatasetInfo):
    signals: list[WatchSignal]
    """Each watch's answer for the dataset's newest bar."""


AppendKey = Annotated[
    str | None,
    Header(min_length=1, max_length=200, description="A repeat with this key adds nothing."),
]


@router.put("/datasets/{name}", openapi_extra=FILE_BODY, responses=_CREATED)
async def put_dataset(
    request: Request, response: Response, name: Name, query: Annotated[ReadOptions, Query()]
) -> DatasetInfo:
    """Creates or replaces a dataset from CSV, JSON, Excel, Parquet or Feather, zipped or not."""
    datasets, reading = services_of(request).datasets, await _read_upload(request, query)
    try:
        await run_in_threadpool(datasets.describe, name)
    except NotFoundError:
        response.status_code = 201
    put = partial(Datasets.put, name=name, reading=reading, symbol=reading.symbol)
    arrival = Arrival(name, reading.table, put, replaces=True)
    return await run_in_threadpool(services_of(request).watches.replace, arrival)


@router.post(
    "/datasets/{name}/rows", openapi_extra=FILE_BODY, response_model=Appended, responses=CSV_REPLY
)
async def add_rows(
    request: Request,
    name: Name,
    query: Annotated[AppendQuery, Query()],
    idempotency_key: AppendKey = None,
) -> Response:
    """Creates the dataset if it is absent. Bars merge by time, and the newer value wins."""
    watches, reading = services_of(request).watches, await _read_upload(request, query)
    terms = name, reading, reading.symbol, query.overwrite, idempotency_key, query.skip_copies
    arrival = Arrival(name, reading.table, lambda datasets: datasets.append(*terms))
    info, signals = await asyncio.wrap_future(watches.append(arrival))
    if query.format == "csv":
        return Response(signals_as_csv(signals), media_type="text/csv")
    reply = write_json(info.model_dump() | {"signals": signals})
    return Response(reply, media_type="application/json")


@router.delete("/datasets/{name}/rows")
def delete_rows(services: Injected, name: Name, query: Annotated[Period, Query()]) -> DatasetInfo:
    """Removes the rows from `from` to `to`, inclusive. At least one of the two is needed."""
    return services.datasets.delete_rows(name, query.start, query.end)


@router.get("/datasets")
def list_datasets(services: Injected, query: Annotated[Page, Query()]) -> list[DatasetInfo]:
    return query.of(services.datasets.list())


@router.get("/datasets/{name}")
def describe_dataset(services: Injected, name: Name) -> DatasetInfo:
    return services.datasets.describe(name)


@router.get("/datasets/{name}/bars", response_model=RecentBars)
def get_bars(services: Injected, name: Name, query: Annotated[BarsQuery, Query()]) -> Response:
    """The newest bars of a period, for a chart."""
    if query.limit > _MOST_LIGHT_BARS:
        bulk.hand_over()
    return Response(recent_bars(services.datasets, name, query), media_type="application/json")


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(services: Injected, name: Name) -> None:
    """Refused while it is watched. Its models, and jobs already accepted, are not affected."""
    services.datasets.delete(name)


async def _read_upload(request: Request, options: ReadOptions) -> Reading:
    file, settings = [await open_file(request)], services_of(request).settings
    if len(file[0]) <= _MOST_BYTES_ON_THE_LOOP:
        return parse_table(file, options, settings, "max_upload_bytes")
    return await run_in_threadpool(parse_table, file, options, settings, "max_upload_bytes")


def hand_over_if_large(
    services: Services, *names: str | None, period: Period | None = None, numbers_a_row: float = 0
) -> None:
    """Before work that reads these datasets' rows, and makes so many more numbers of each.

    That work reports an absent dataset.
    """
    with suppress(NotFoundError):
        infos = map(services.datasets.describe, filter(None, names))
        sizes = (info.most_rows(period) * (len(info.columns) + numbers_a_row) for info in infos)
        if sum(sizes) > MOST_LIGHT_NUMBERS:
            bulk.hand_over()
