"""/jobs and /evaluations"""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from barlens.api.encoding import CSV_REPLY
from barlens.api.route import new_router
from barlens.api.services import Injected, services_of
from barlens.api.waiting import (
    ACCEPTED,
    IdempotencyKey,
    StartQuery,
    WaitQuery,
    wait_for,
    without_result,
)
from barlens.jobs.job import Job
from barlens.research.request import EvaluationRequest
from barlens.schema import Name, Schema

router = new_router("jobs")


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
    return Response(services.jobs.signals(id), media_type="text/csv")
