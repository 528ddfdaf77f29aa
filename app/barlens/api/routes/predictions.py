"""/softmax, /weights and /probability, which share one handler, and /features."""

import asyncio
from functools import lru_cache
from typing import Annotated, cast

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from barlens.api.bodies import is_json, parse_json, read_file
from barlens.api.routes.prediction_replies import REPLIES, FeatureRows
from barlens.api.routing import CSV_REPLY, Handler, encoded, new_router
from barlens.api.services import Injected, Services, services_of
from barlens.errors import InvalidInputError, invalid_request
from barlens.market.features.indicators import FUNCTIONS, Function
from barlens.market.files import ReadOptions, read_table
from barlens.models.stages.pipeline import Route
from barlens.schema import Schema, Symbol
from barlens.serving.answers import answer, require_route
from barlens.serving.cache import ServedModel
from barlens.serving.inputs import read_input
from barlens.serving.request import FeaturesRequest, Format, PredictionOptions, PredictionRequest
from barlens.serving.views import show_features

# Handing work to a thread takes longer than answering for one row of this many bars.
_MOST_BARS_ON_THE_LOOP = 2000
_OPTIONS = frozenset(PredictionOptions.model_fields)


class PredictionQuery(ReadOptions, PredictionOptions):
    """The reading options are for a CSV body."""


class PredictionRoute(APIRoute):
    """Validates the query and the body in one step each, where FastAPI goes field by field."""

    def get_route_handler(self) -> Handler:
        route = cast(Route, self.path.removeprefix("/"))

        async def handle(request: Request) -> Response:
            query = _parse_query(request.scope["query_string"])
            sent, sent_file = await read_file(request, "max_body_bytes"), None
            if query.model and not is_json(sent) and sent.strip(b"\0 \r\n"):
                sent, sent_file = b"", sent
            body = parse_json(sent, PredictionRequest)
            asked = _with_query(body, query) if query.model_fields_set else body
            return await _predict(services_of(request), route, asked, query, sent_file)

        return handle


def _post_signature(query: Annotated[PredictionQuery, Query()], body: PredictionRequest) -> None:
    """Takes `features`, `bars`, `rows` or `dataset`. A CSV body is read as bars or rows."""


def _get_signature(query: Annotated[PredictionOptions, Query()]) -> None:
    """For a `dataset`. /weights needs no input at all."""


async def _predict(
    services: Services,
    route: Route,
    asked: PredictionRequest,
    read_options: ReadOptions,
    sent_file: bytes | None,
) -> Response:
    if asked.model is None:
        raise InvalidInputError("invalid_request", "`model` is required, in the body or the query.")
    models = services.models
    served = models.peek(asked.model) or await run_in_threadpool(models.get, asked.model)
    require_route(served, route)
    served.model.info.data.require_symbol(asked.symbol)
    work = (services, route, served, asked, read_options, sent_file)
    if asked.dataset or asked.datasets:
        return await run_in_threadpool(_respond, *work)
    is_small = not (asked.rows or sent_file or len(asked.bars or ()) > _MOST_BARS_ON_THE_LOOP)
    if is_small and services.compute.backend != "opencl":
        return _respond(*work)
    # Not FastAPI's threads, which can all be waiting for a database that is away.
    return await asyncio.to_thread(_respond, *work)


def _respond(
    services: Services,
    route: Route,
    served: ServedModel,
    asked: PredictionRequest,
    read_options: ReadOptions,
    sent_file: bytes | None,
) -> Response:
    settings = services.settings
    reading = read_table(sent_file, read_options, settings.max_body_bytes) if sent_file else None
    given = read_input(asked, served.model, services.datasets, reading)
    reply = answer(route, served, given, asked, services.compute, settings.max_reply_numbers)
    return encoded(reply, asked.format)


@lru_cache(maxsize=256)
def _parse_query(query_string: bytes) -> PredictionQuery:
    """Cached, since a bot sends the same query every time."""
    try:
        return PredictionQuery.model_validate(dict(QueryParams(query_string)))
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def _with_query(body: PredictionRequest, query: PredictionQuery) -> PredictionRequest:
    given = {name: getattr(query, name) for name in query.model_fields_set & _OPTIONS}
    for name in body.model_fields_set.intersection(given):
        if getattr(body, name) not in (None, given[name]):
            raise InvalidInputError(
                "conflicting_fields", f"`{name}` differs between the query and the body."
            )
    return body.model_copy(update=given)


router = APIRouter(route_class=PredictionRoute, tags=["predictions"])
for _route, _reply in REPLIES.items():
    for _method, _signature in (("POST", _post_signature), ("GET", _get_signature)):
        router.add_api_route(
            f"/{_route}",
            _signature,
            methods=[_method],
            name=f"{_method.lower()}_{_route}",
            summary=_route.title(),
            response_model=_reply,
            responses=CSV_REPLY,
        )


features_router = new_router("datasets")


class FeaturesQuery(Schema):
    format: Format = "json"
    symbol: Symbol | None = None


@features_router.post("/features", response_model=FeatureRows, responses=CSV_REPLY)
def features(
    services: Injected, query: Annotated[FeaturesQuery, Query()], body: FeaturesRequest
) -> Response:
    """Exactly what a model with this recipe would see, before scaling."""
    services.datasets.require_symbol(body.dataset, query.symbol)
    max_numbers = services.settings.max_reply_numbers if query.format == "json" else None
    return encoded(show_features(body, services.datasets, max_numbers), query.format)


@features_router.get("/features/functions")
def list_functions() -> list[Function]:
    """What a formula can call."""
    return list(FUNCTIONS.values())
