"""/datasets"""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from barlens.api import bulk
from barlens.api.bodies import parse_table, read_file
from barlens.api.routing import FILE_BODY, MOST_LIGHT_NUMBERS, Page, new_router
from barlens.api.services import Injected, Services, services_of
from barlens.datasets import DatasetInfo
from barlens.errors import NotFoundError
from barlens.market.files import Reading, ReadOptions
from barlens.market.period import Period
from barlens.schema import Name
from barlens.serving.views import BarsQuery, RecentBars, recent_bars

router = new_router("datasets")

_MOST_LIGHT_BARS = 10_000
_CREATED: dict[int | str, dict[str, Any]] = {201: {"model": DatasetInfo}}


class AppendQuery(ReadOptions):
    overwrite: bool = False
    """Takes bars that move the stored ones to another level, or that lie far from them."""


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
    return await run_in_threadpool(datasets.put, name, reading, reading.symbol)


@router.post("/datasets/{name}/rows", openapi_extra=FILE_BODY)
async def add_rows(
    request: Request,
    name: Name,
    query: Annotated[AppendQuery, Query()],
    idempotency_key: AppendKey = None,
) -> DatasetInfo:
    """Creates the dataset if it is absent. Bars merge by time, and the newer value wins."""
    datasets, reading = services_of(request).datasets, await _read_upload(request, query)
    return await run_in_threadpool(
        datasets.append, name, reading, reading.symbol, query.overwrite, idempotency_key
    )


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


@router.get("/datasets/{name}/bars")
def get_bars(services: Injected, name: Name, query: Annotated[BarsQuery, Query()]) -> RecentBars:
    """The newest bars of a period, for a chart."""
    if query.limit > _MOST_LIGHT_BARS:
        bulk.hand_over()
    if query.start or query.end:
        hand_over_if_large(services, name)
    return recent_bars(services.datasets, name, query)


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(services: Injected, name: Name) -> None:
    """Its models, and jobs already accepted, are not affected."""
    services.datasets.delete(name)


async def _read_upload(request: Request, options: ReadOptions) -> Reading:
    file, settings = await read_file(request), services_of(request).settings
    return await run_in_threadpool(parse_table, file, options, settings, "max_upload_bytes")


def hand_over_if_large(services: Services, *names: str | None) -> None:
    """Before work that reads all rows of these datasets. That work reports an absent one."""
    with suppress(NotFoundError):
        infos = map(services.datasets.describe, filter(None, names))
        if sum(info.rows * len(info.columns) for info in infos) > MOST_LIGHT_NUMBERS:
            bulk.hand_over()
