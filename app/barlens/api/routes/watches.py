"""/watches"""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response

from barlens.api import bulk
from barlens.api.gate import has_full_key
from barlens.api.routing import CSV_REPLY, Page, new_router
from barlens.api.services import Injected
from barlens.live.scores import REPORTED_BARS, JournalQuery
from barlens.live.watch import JournalEntry, Watch, WatchRequest, WatchSummary
from barlens.schema import Name
from barlens.serving.reply import require_reply_size
from barlens.serving.request import Format
from barlens.writers import write_csv, write_json

router = new_router("watches")

_CREATED: dict[int | str, dict[str, Any]] = {201: {"model": Watch}}
_MOST_LIGHT_ENTRIES = 5000


class SignalsQuery(JournalQuery):
    format: Format = "json"


@router.put("/watches/{name}", responses=_CREATED)
def put_watch(services: Injected, response: Response, name: Name, body: WatchRequest) -> Watch:
    """From now on the model forecasts each new bar of the dataset. A repeat changes settings."""
    if services.watches.put(name, body):
        response.status_code = 201
    return services.watches.get(name, JournalQuery())


@router.get("/watches")
def list_watches(
    request: Request, services: Injected, query: Annotated[Page, Query()]
) -> list[WatchSummary]:
    watches = query.of(services.watches.list())
    if has_full_key(request.scope, services.settings):
        return watches
    return [watch.without_secrets() for watch in watches]


@router.get("/watches/{name}")
def get_watch(
    request: Request, services: Injected, name: Name, query: Annotated[JournalQuery, Query()]
) -> Watch:
    """The report is of the newest 10,000 entries, unless `from` or `limit` says otherwise."""
    watch = services.watches.get(name, query, partial(_hand_over_if_past, REPORTED_BARS))
    return watch if has_full_key(request.scope, services.settings) else watch.without_secrets()


@router.get("/watches/{name}/signals", response_model=list[JournalEntry], responses=CSV_REPLY)
def get_journal(
    services: Injected, name: Name, query: Annotated[SignalsQuery, Query()]
) -> Response:
    """Oldest first."""
    stretch = services.watches.journal(
        name, query, partial(_hand_over_if_past, _MOST_LIGHT_ENTRIES)
    )
    if query.format == "csv":
        return Response(write_csv(stretch.columns()), media_type="text/csv")
    numbers = len(stretch.entries) * len(JournalEntry.model_fields)
    require_reply_size(numbers, services.settings.max_reply_numbers)
    columns = stretch.columns()
    lists = (each if isinstance(each, list) else each.tolist() for each in columns.values())
    entries = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    return Response(write_json(entries), media_type="application/json")


@router.delete("/watches/{name}", status_code=204)
def delete_watch(services: Injected, name: Name) -> None:
    """With its journal and its challenger. The dataset and the active version stay."""
    services.watches.delete(name)


def _hand_over_if_past(most: int, entries: int) -> None:
    if entries > most:
        bulk.hand_over()
