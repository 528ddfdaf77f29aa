"""What the routes that start a job share: waiting for it, and answering without its result."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from barlens.api.problems import error_problem, problem
from barlens.api.services import services_of
from barlens.errors import UnavailableError
from barlens.jobs.job import Job
from barlens.schema import Schema, Symbol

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
