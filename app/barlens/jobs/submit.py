"""What the API can do with jobs. Any replica can do all of it, whichever worker runs the job."""

import builtins
import hashlib
import re
import uuid
from functools import partial
from typing import get_args

import orjson

from barlens.errors import ConflictError, NotFoundError
from barlens.jobs.job import Job, JobKind, JobState
from barlens.jobs.kinds import KINDS, Intake
from barlens.jobs.queue import Producer
from barlens.models.request import TrainingRequest
from barlens.research.request import EvaluationRequest
from barlens.research.searches.request import SearchRequest
from barlens.schema import Schema
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.jobs import Idempotency, JobFilter, NewJob

_JOB_ID = re.compile("[0-9a-f]{32}")

_Request = TrainingRequest | EvaluationRequest | SearchRequest


class Jobs:
    """Thread-safe. A request repeated with its idempotency key returns the job that it made."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._max_queued = settings.max_queued_jobs
        self._intake = Intake(store, settings)
        self._queue = Producer(store)

    def train(self, request: TrainingRequest, idempotency_key: str | None = None) -> Job:
        return self._submit("training", request, idempotency_key)

    def evaluate(self, request: EvaluationRequest, idempotency_key: str | None = None) -> Job:
        kind: JobKind = "evaluation" if request.train is None else "walk_forward"
        return self._submit(kind, request, idempotency_key)

    def search(self, request: SearchRequest, idempotency_key: str | None = None) -> Job:
        return self._submit("search", request, idempotency_key)

    def get(self, job_id: str) -> Job:
        row = self._store.jobs.get(job_id) if _JOB_ID.fullmatch(job_id) else None
        if row is None:
            raise NotFoundError(
                "job_not_found", f"There is no job {job_id[:40]!r}. GET /jobs lists recent jobs."
            )
        return Job(**row)

    def list(self, limit: int = 100, only: JobFilter | None = None) -> builtins.list[Job]:
        """Newest first."""
        return [Job(**row) for row in self._store.jobs.newest(limit, only or JobFilter())]

    def cancel(self, job_id: str) -> Job:
        """Once this returns, the job can save nothing. Cancelling twice is no error."""
        self._store.jobs.cancel(self.get(job_id).id)
        job = self.get(job_id)
        if job.state != "cancelled":
            raise ConflictError(
                "job_finished", f"Job {job_id} has already {job.state}, so it cannot be cancelled."
            )
        return job

    def output(self, job_id: str, name: str) -> bytes:
        """One of the CSV files that a job keeps once it has succeeded."""
        job = self.get(job_id)
        if name not in KINDS[job.kind].outputs:
            makers = " or ".join(kind for kind in KINDS if name in KINDS[kind].outputs)
            reason = f"Only a job of kind {makers} has them."
        elif not job.is_finished:
            raise ConflictError(
                "job_not_finished", f"Job {job_id} is {job.state}. Ask again when it has succeeded."
            )
        elif saved := self._store.jobs.chunks(job_id, name).get(name):
            return saved[0].verified()
        else:
            reason = f"It failed: {job.error.detail}" if job.error else "It ended without any."
        raise NotFoundError(f"no_{name}", f"Job {job_id} has no {name}. {reason}")

    def counts(self) -> dict[str, int]:
        """By state, zeros included."""
        return dict.fromkeys(get_args(JobState), 0) | self._store.jobs.counts()

    def live_workers(self) -> int:
        return len(self._store.workers.live())

    def close(self) -> None:
        """Leaves the store open."""
        self._queue.close()

    def _submit(self, kind: JobKind, request: _Request, idempotency_key: str | None) -> Job:
        idempotency = _idempotency(idempotency_key, request)
        # Before the data is read: a repeat or a full queue costs little, and needs no dataset.
        if earlier := self._store.jobs.admit(idempotency, self._max_queued):
            return Job(**earlier)
        task, model, version = KINDS[kind].accept(request, self._intake)
        job = NewJob(
            uuid.uuid4().hex, kind, model, version, task.to_chunks(), idempotency, request.as_sent()
        )
        enqueue = partial(self._queue.enqueue, KINDS[kind].workflow, job.id)
        return Job(**self._store.jobs.add(job, self._max_queued, enqueue))


def _idempotency(key: str | None, request: Schema) -> Idempotency | None:
    if not key:
        return None
    fields = request.model_dump(mode="json", exclude_unset=True)
    body = orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)
    return Idempotency(hashlib.sha256(key.encode()).hexdigest(), hashlib.sha256(body).hexdigest())
