"""/softmax, /weights and /probability, which share one handler, and /features."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Annotated, TypeVar, cast

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from barlens.api import bulk, routing
from barlens.api.bodies import parse_table, read_file
from barlens.api.bulk_pipe import Sequel
from barlens.api.json_bodies import is_json, parse_json
from barlens.api.routes.datasets import hand_over_if_large
from barlens.api.routes.prediction_replies import REPLIES, FeatureRows
from barlens.api.routing import (
    CSV_REPLY,
    MOST_LIGHT_NUMBERS,
    Handler,
    Place,
    encoded,
    new_router,
    single_valued,
)
from barlens.api.services import Injected, Services, services_of
from barlens.errors import InvalidInputError, invalid_request
from barlens.market.features.indicators import FUNCTIONS, Function
from barlens.market.files import ReadOptions
from barlens.models.stages.pipeline import Route
from barlens.schema import NAME_PATTERN, Schema, Symbol
from barlens.serving.answers import answer, require_route
from barlens.serving.cache import ServedModel
from barlens.serving.inputs import read_input
from barlens.serving.previews import show_features
from barlens.serving.request import (
    DatasetPart,
    FeaturesRequest,
    Format,
    PredictionOptions,
    PredictionRequest,
)

Value = TypeVar("Value")

# Handing work to a thread takes longer than answering for one row of this many bars.
_MOST_BARS_ON_THE_LOOP = 2000
_OPTIONS = frozenset(PredictionOptions.model_fields)
_MODEL_FIRST = re.compile(rf'\s*{{\s*"model"\s*:\s*"({NAME_PATTERN}(@[1-9]\d{{0,8}})?)"'.encode())
# A row's time and other fields, and its explanation, cost about as much as this many numbers.
_NUMBERS_A_ROW, _NUMBERS_AN_EXPLANATION = 20, 200
# Not FastAPI's threads, which can all be waiting for their turn to write.
_READING_THREADS = ThreadPoolExecutor(16, "reading")


class PredictionQuery(ReadOptions, PredictionOptions):
    """The reading options are for a CSV body."""


class PredictionRoute(routing.Route):
    """Validates the query and the body in one step each, where FastAPI goes field by field."""

    def endpoint_handler(self) -> Handler:
        route = cast(Route, self.path.removeprefix("/"))

        async def handle(request: Request) -> Response:
            query = _parse_query(request.scope["query_string"])
            sent, sent_file = await read_file(request), None
            if query.model and not is_json(sent) and sent.strip(b"\0 \r\n"):
                sent, sent_file = b"", sent
            body = parse_json(sent, PredictionRequest, services_of(request).settings)
            del sent
            asked = _with_query(body, query) if query.model_fields_set else body
            return await _predict(request, route, asked, query, sent_file)

        return handle

    async def in_place(self, request: Request, handle: Sequel) -> Response:
        """One that is answered on the loop needs no place, so nothing can crowd it out."""
        return await handle(request)

    async def check_early(self, request: Request, start: bytes) -> None:
        named, query = _MODEL_FIRST.match(start), _parse_query(request.scope["query_string"])
        if ref := query.model or (named and named[1].decode()):
            await run_in_threadpool(services_of(request).models.require, ref)


def _post_signature(query: Annotated[PredictionQuery, Query()], body: PredictionRequest) -> None:
    """Takes `features`, `bars`, `rows` or `dataset`. A CSV body is read as bars or rows."""


def _get_signature(query: Annotated[PredictionOptions, Query()]) -> None:
    """For a `dataset`. /weights needs no input at all."""


async def _predict(
    request: Request,
    route: Route,
    asked: PredictionRequest,
    read_options: ReadOptions,
    sent_file: bytes | None,
) -> Response:
    if asked.model is None:
        raise InvalidInputError("invalid_request", "`model` is required, in the body or the query.")
    services = services_of(request)
    if (served := services.models.peek(asked.model)) is None:
        with Place(request, "loading"):
            served = await _in_reading_thread(services.models.get, asked.model)
    require_route(served, route)
    served.model.info.data.require_symbol(asked.symbol)
    work = (services, route, served, asked, read_options, sent_file)
    if _is_newest_row(asked):
        with Place(request, "newest"):
            return await _in_reading_thread(_respond, *work)
    if asked.dataset or asked.datasets:
        with Place(request, "period"):
            return await run_in_threadpool(_respond, *work)
    is_small = not (asked.rows or sent_file or len(asked.bars or ()) > _MOST_BARS_ON_THE_LOOP)
    if is_small and services.compute.backend != "opencl":
        return _respond(*work)
    # These threads never wait for a database.
    with Place(request, "rows" if asked.rows else "row"):
        return await asyncio.to_thread(_respond, *work)


async def _in_reading_thread(work: Callable[..., Value], *arguments: object) -> Value:
    return await asyncio.get_running_loop().run_in_executor(_READING_THREADS, work, *arguments)


def _respond(
    services: Services,
    route: Route,
    served: ServedModel,
    asked: PredictionRequest,
    read_options: ReadOptions,
    sent_file: bytes | None,
) -> Response:
    settings = services.settings
    if (asked.dataset or asked.datasets) and not _is_newest_row(asked):
        numbers = 0 if asked.latest else _numbers_a_row(served, asked)
        names = asked.dataset, *(asked.datasets or ())
        hand_over_if_large(services, *names, period=asked, numbers_a_row=numbers)
    reading = None
    if sent_file:
        reading = parse_table([sent_file], read_options, settings, "max_body_bytes")
    given = read_input(asked, served.model, services.datasets, reading)
    rows = given.rows.shape[0] if given else 0
    if rows > 1 and rows * _numbers_a_row(served, asked) > MOST_LIGHT_NUMBERS:
        bulk.hand_over()
    reply = answer(route, served, given, asked, services.compute, settings.max_reply_numbers)
    return encoded(reply, asked.format)


def _numbers_a_row(served: ServedModel, asked: PredictionRequest) -> float:
    """The work of answering for a row, counted as numbers to encode."""
    info = served.model.info
    clusters: int = info.params.get("clusters") or 0
    explaining = _NUMBERS_AN_EXPLANATION if asked.explain else 0
    return len(info.features) / 2 + clusters + _NUMBERS_A_ROW + explaining


def _is_newest_row(part: DatasetPart) -> bool:
    return part.latest and not (part.start or part.end)


@lru_cache(maxsize=256)
def _parse_query(query_string: bytes) -> PredictionQuery:
    """Cached, since a bot sends the same query every time."""
    try:
        return PredictionQuery.model_validate(single_valued(QueryParams(query_string)))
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
    if not _is_newest_row(body):
        features = body.recipe.most_features
        hand_over_if_large(services, body.dataset, period=body, numbers_a_row=features)
        if len(body.bars or ()) * features > MOST_LIGHT_NUMBERS:
            bulk.hand_over()
    max_numbers = services.settings.max_reply_numbers if query.format == "json" else None
    return encoded(show_features(body, services.datasets, max_numbers), query.format)


@features_router.get("/features/functions")
def list_functions() -> list[Function]:
    """What a formula can call."""
    return list(FUNCTIONS.values())
