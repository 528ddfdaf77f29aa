"""Jobs as a worker sees them.

A running job's row names its worker, and every write here requires that name. So a worker whose
job was cancelled or taken over changes nothing, and a job that runs twice is saved once.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from barlens.store.jobs import IS_OPEN, JobChunks, end_jobs, pin_chunks
from barlens.store.models import NewModel, add_version
from barlens.store.tables import jobs
from barlens.store.transactions import Transactions

_OPEN_JOBS = sa.select(*jobs.c["id", "worker"]).where(IS_OPEN)
_QUEUED_AGAIN = {"state": "queued", "worker": None, "stage": None, "progress": 0}


@dataclass(frozen=True)
class Success:
    result: dict[str, Any] | None = None
    model: NewModel | None = None
    outputs: JobChunks = field(default_factory=dict)


class RunRepository:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def open_jobs(self) -> dict[str, str | None]:
        """Each unfinished job's worker, which is None while the job is queued."""
        return {row.id: row.worker for row in self._transactions.query(_OPEN_JOBS)}

    def claim(self, job_id: str, worker: str) -> bool:
        """Starts a queued job. True if the job is now this worker's, so it can be repeated."""
        with self._transactions.write() as connection:
            connection.execute(
                sa.update(jobs)
                .where(jobs.c.id == job_id, jobs.c.state == "queued")
                .values(
                    state="running",
                    worker=worker,
                    attempts=jobs.c.attempts + 1,
                    started_at=time.time(),
                )
            )
            return connection.scalar(sa.select(jobs.c.id).where(_held(job_id, worker))) is not None

    def report(self, job_id: str, worker: str, stage: str, progress: float) -> None:
        update = sa.update(jobs).where(_held(job_id, worker))
        self._transactions.touch(update.values(stage=stage, progress=progress))

    def succeed(self, job_id: str, worker: str, success: Success) -> bool:
        """Ends the job and saves what it made, all or nothing. False if it is not the worker's."""
        values = {"state": "succeeded", "stage": None, "progress": 1, "result": success.result}
        with self._transactions.write() as connection:
            if not end_jobs(connection, _held(job_id, worker), **values):
                return False
            pin_chunks(connection, job_id, success.outputs)
            if success.model:
                version = add_version(connection, success.model)
                of_job = sa.update(jobs).where(jobs.c.id == job_id)
                connection.execute(of_job.values(version=version))
            return True

    def fail(self, job_id: str, worker: str, error: Mapping[str, str]) -> bool:
        with self._transactions.write() as connection:
            return bool(end_jobs(connection, _held(job_id, worker), state="failed", error=error))

    def retry(
        self, workers: Collection[str], max_attempts: int, error: Mapping[str, str]
    ) -> dict[str, str]:
        """Queues these workers' jobs, or fails those out of attempts. Returns the new states."""
        theirs = jobs.c.worker.in_(workers)
        with self._transactions.write() as connection:
            spent = theirs & (jobs.c.attempts >= max_attempts)
            failed = end_jobs(connection, spent, state="failed", error=error)
            requeue = sa.update(jobs).where(theirs).values(_QUEUED_AGAIN)
            queued = connection.scalars(requeue.returning(jobs.c.id)).all()
        return dict.fromkeys(failed, "failed") | dict.fromkeys(queued, "queued")

    def hand_back(self, worker: str) -> None:
        """Queues this worker's job again, and does not count the attempt against it."""
        requeue = sa.update(jobs).where(jobs.c.worker == worker).values(_QUEUED_AGAIN)
        with self._transactions.write() as connection:
            connection.execute(requeue.values(attempts=jobs.c.attempts - 1))


def _held(job_id: str, worker: str) -> sa.ColumnElement[bool]:
    return (jobs.c.id == job_id) & (jobs.c.worker == worker)
