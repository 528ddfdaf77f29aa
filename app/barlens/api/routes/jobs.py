"""/jobs and /evaluations, and the waiting that all routes that start a job share."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from barlens.api.problems import error_problem, problem
from barlens.api.routing import CSV_REPLY, new_router
from barlens.api.services import Injected, services_of
from barlens.errors import UnavailableError
from barlens.jobs.job import Job
from barlens.research.request import EvaluationRequest
from barlens.schema import Name, Schema, Symbol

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


class ListQuery(Schema):
    limit: int = Field(100, ge=1, le=1000)


@router.post("/evaluations", response_model=Job, responses=ACCEPTED)
async def evaluate(
    request: Request,
    services: Injected,
    query: Annotated[StartQuery, Query()],
    body: EvaluationRequest,
    idempotency_key: IdempotencyKey = None,
) -> Job | Response:
    """Scores a stored model, or walks a training forward. The job's `result` is a report."""
    dataset = (body.train or body).dataset
    await run_in_threadpool(services.datasets.require_symbol, dataset, query.symbol)
    job = await run_in_threadpool(services.jobs.evaluate, body, idempotency_key)
    job = await wait_for(request, job, query.wait)
    return job if query.wait and job.state == "succeeded" else without_result(job, query.wait)


@router.get("/jobs")
def list_jobs(services: Injected, query: Annotated[ListQuery, Query()]) -> list[Job]:
    """Newest first."""
    return services.jobs.list(query.limit)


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
    return Response(services.jobs.output(id, "signals"), media_type="text/csv")


@router.get("/jobs/{id}/trades", response_class=Response, responses=CSV_REPLY)
def get_job_trades(services: Injected, id: Name) -> Response:
    """The trades that the job's report adds up."""
    return Response(services.jobs.output(id, "trades"), media_type="text/csv")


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


def without_result(job: Job, waited_seconds: float) -> Response:
    """The job, or for a client that waited for it, the reason why it gave nothing."""
    if waited_seconds and job.state == "cancelled":
        return problem(409, "job_cancelled", f"Job {job.id} was cancelled.")
    if waited_seconds and job.error:
        return error_problem(job.error.type, job.error.code, job.error.detail)
    return Response(job.model_dump_json(), 202, {"Location": f"/jobs/{job.id}"}, "application/json")
