"""/jobs, /evaluations and /searches, and the waiting that all routes that start a job share."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from barlens.api import bulk
from barlens.api.problems import error_problem, problem
from barlens.api.routes.datasets import hand_over_if_large
from barlens.api.routing import CSV_REPLY, Page, new_router
from barlens.api.services import Injected, Services, services_of
from barlens.errors import UnavailableError
from barlens.jobs.job import Job, JobKind
from barlens.research.request import EvaluationRequest
from barlens.research.searches.request import SearchRequest
from barlens.schema import ModelRef, Name, Schema, Symbol, split_ref
from barlens.store.jobs import JobFilter

router = new_router("jobs")

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.005, 0.25

ACCEPTED: dict[int | str, dict[str, Any]] = {202: {"model": Job, "description": "Not done yet"}}
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=200, description="A repeat with this key gets the same job."),
]


class WaitQuery(Schema):
    wait: float = Field(0, ge=0, le=86_400)
    """Seconds to wait for the job to end."""


class StartQuery(WaitQuery):
    symbol: Symbol | None = None
    """Refused unless it is the dataset's, if that has one."""


class TradesQuery(Schema):
    final: bool = False
    """For a search, its trades on the locked rows."""


class ListQuery(Page):
    limit: int = Field(100, ge=1, le=1000)
    model: ModelRef | None = None
    """Only the jobs of this name, or of this one version."""
    kind: JobKind | None = None
    under_way: bool = False
    """Only those that are queued or running."""
    results: bool = True
    """False gives null for each `request` and `result`, which can be long."""


@router.post("/evaluations", response_model=Job, responses=ACCEPTED)
async def evaluate(
    request: Request,
    services: Injected,
    query: Annotated[StartQuery, Query()],
    body: EvaluationRequest,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Scores a stored model, or walks a training forward. The job's `result` is a report."""
    data = body.train or body
    await run_in_threadpool(hand_over_if_large, services, data.dataset, *data.datasets or ())
    await run_in_threadpool(services.datasets.require_symbol, data.dataset, query.symbol)
    job = await run_in_threadpool(services.jobs.evaluate, body, idempotency_key)
    return await job_reply(request, job, query.wait)


@router.post("/searches", response_model=Job, responses=ACCEPTED)
async def search(
    request: Request,
    services: Injected,
    query: Annotated[WaitQuery, Query()],
    body: SearchRequest,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Tries many variants of a training. The job's `result` ranks them, and allows for luck."""
    # Checking a large grid takes long enough to hold up predictions.
    bulk.hand_over()
    job = await run_in_threadpool(services.jobs.search, body, idempotency_key)
    return await job_reply(request, job, query.wait)


@router.get("/jobs")
def list_jobs(services: Injected, query: Annotated[ListQuery, Query()]) -> list[Job]:
    """Newest first."""
    name, version = split_ref(query.model) if query.model else (None, None)
    only = JobFilter(name, version, query.under_way, query.results, query.kind)
    return query.of(services.jobs.list(query.offset + query.limit, only))


@router.get("/jobs/{id}")
async def get_job(request: Request, id: Name, query: Annotated[WaitQuery, Query()]) -> Job:
    job = await run_in_threadpool(services_of(request).jobs.get, id)
    return await wait_for(request, job, query.wait)


@router.post("/jobs/{id}/cancel")
def cancel_job(services: Injected, id: Name) -> Job:
    return services.jobs.cancel(id)


@router.get("/jobs/{id}/signals", response_class=Response, responses=CSV_REPLY)
def get_signals(services: Injected, id: Name) -> Response:
    """A walk-forward's out-of-sample predictions."""
    bulk.hand_over()
    return Response(services.jobs.output(id, "signals"), media_type="text/csv")


@router.get("/jobs/{id}/trades", response_class=Response, responses=CSV_REPLY)
def get_job_trades(
    services: Injected, id: Name, query: Annotated[TradesQuery, Query()]
) -> Response:
    """The trades that the job's report adds up. For a search, the best trial's on the folds."""
    bulk.hand_over()
    name = "final_trades" if query.final else "trades"
    return Response(services.jobs.output(id, name), media_type="text/csv")


def _as_it_is(services: Services, job: Job) -> Response:
    return Response(job.model_dump_json(), media_type="application/json")


async def job_reply(
    request: Request,
    job: Job,
    seconds: float,
    result: Callable[[Services, Job], Response] = _as_it_is,
) -> Response:
    """For a route that starts a job: 202, or if it ends within `seconds`, its result or error."""
    if seconds and bulk.is_bulk_process():
        return bulk.hand_back(request, partial(job_reply, job=job, seconds=seconds, result=result))
    job = await wait_for(request, job, seconds)
    if seconds:
        if job.state == "succeeded":
            return await run_in_threadpool(result, services_of(request), job)
        if job.state == "cancelled":
            return problem(409, "job_cancelled", f"Job {job.id} was cancelled.")
        if job.error:
            return error_problem(job.error.type, job.error.code, job.error.detail)
    return Response(job.model_dump_json(), 202, {"Location": f"/jobs/{job.id}"}, "application/json")


async def wait_for(request: Request, job: Job, seconds: float) -> Job:
    services, started = services_of(request), time.monotonic()
    while not job.is_finished and not services.stopping.is_set():
        waited = time.monotonic() - started
        # A client that has left must not keep its place among the pending requests.
        if waited >= seconds or await request.is_disconnected():
            break
        # A small share of the time so far: prompt for short jobs, and cheap for long ones.
        pause = min(max(waited / 20, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS)
        await asyncio.sleep(min(pause, seconds - waited))
        # The job outlasts an outage, and an error here would not even give the client its id.
        with suppress(UnavailableError):
            job = await run_in_threadpool(services.jobs.get, job.id)
    if job.state == "succeeded":
        # Whoever has seen the job succeed must not then be answered by the older version.
        await run_in_threadpool(services.models.refresh)
    return job
