"""/datasets"""

from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from barlens.api.bodies import read_file, without_terminator
from barlens.api.routing import FILE_BODY, new_router
from barlens.api.services import Injected, services_of
from barlens.datasets import DatasetInfo
from barlens.errors import NotFoundError
from barlens.market.files import ReadOptions, read_table
from barlens.market.period import Period
from barlens.schema import Name
from barlens.serving.views import BarsQuery, RecentBars, recent_bars

router = new_router("datasets")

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
    datasets, limit = services_of(request).datasets, services_of(request).settings.max_upload_bytes
    reading = await run_in_threadpool(read_table, await _upload(request), query, limit)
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
    services = services_of(request)
    body = await _upload(request)

    def append() -> DatasetInfo:
        reading = read_table(body, query, services.settings.max_upload_bytes)
        return services.datasets.append(
            name, reading, reading.symbol, query.overwrite, idempotency_key
        )

    return await run_in_threadpool(append)


@router.delete("/datasets/{name}/rows")
def delete_rows(services: Injected, name: Name, query: Annotated[Period, Query()]) -> DatasetInfo:
    """Removes the rows from `from` to `to`, inclusive. At least one of the two is needed."""
    return services.datasets.delete_rows(name, query.start, query.end)


@router.get("/datasets")
def list_datasets(services: Injected) -> list[DatasetInfo]:
    return services.datasets.list()


@router.get("/datasets/{name}")
def describe_dataset(services: Injected, name: Name) -> DatasetInfo:
    return services.datasets.describe(name)


@router.get("/datasets/{name}/bars")
def get_bars(services: Injected, name: Name, query: Annotated[BarsQuery, Query()]) -> RecentBars:
    """The newest bars of a period, for a chart."""
    return recent_bars(services.datasets, name, query)


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(services: Injected, name: Name) -> None:
    """Its models, and jobs already accepted, are not affected."""
    services.datasets.delete(name)


async def _upload(request: Request) -> bytes:
    return without_terminator(await read_file(request, "max_upload_bytes"))
