"""The public row of each job, and the chunks that it reads and makes."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from barlens.errors import ConflictError, OverloadedError
from barlens.store.chunks import SELECT_CHUNKS, Chunk, collect_chunks, store_chunks, unlink_chunks
from barlens.store.models import NewModel, add_version
from barlens.store.tables import chunks, job_chunks, jobs, openings
from barlens.store.transactions import Transactions

JobRow = Mapping[Any, Any]
JobChunks = Mapping[str, Sequence[Chunk]]
"""By role, which only the caller gives a meaning."""

_OPEN_STATES = ("queued", "running")
_IS_OPEN = jobs.c.state.in_(_OPEN_STATES)

_PUBLIC = sa.select(
    *(column for column in jobs.c if column.name not in ("worker", "key_sha256", "body_sha256"))
)
_BY_ID = _PUBLIC.where(jobs.c.id == sa.bindparam("id"))
_OPEN_JOBS = sa.select(*jobs.c["id", "worker"]).where(_IS_OPEN)
_REQUEUE = sa.update(jobs).values(state="queued", worker=None, stage=None, progress=0)


@dataclass(frozen=True)
class Idempotency:
    key_sha256: str
    body_sha256: str


@dataclass(frozen=True)
class NewJob:
    id: str
    kind: str
    model: str | None
    version: int | None
    inputs: JobChunks
    idempotency: Idempotency | None
    request: dict[str, Any] | None = None


@dataclass(frozen=True)
class JobFilter:
    model: str | None = None
    version: int | None = None
    under_way: bool = False
    results: bool = True
    """False leaves each job's `request` and `result` unread."""
    kind: str | None = None


class NewOpening(NamedTuple):
    """The locked dates that a search has looked at. Times are in microseconds."""

    lock: int
    last_time: int
    marks: bytes
    earlier: int
    """How many openings reached its lock when its verdict counted them."""


class OpenedMeanwhileError(Exception):
    """A search's verdict lacks an opening that was saved after it had counted them."""


@dataclass(frozen=True)
class Success:
    result: dict[str, Any] | None = None
    model: NewModel | None = None
    outputs: JobChunks = field(default_factory=dict)
    opening: NewOpening | None = None


class JobRepository:
    """Jobs as their users see them."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def admit(self, idempotency: Idempotency | None, max_queued: int) -> JobRow | None:
        """The job that this key has already made, or None if there is room for a new one."""
        with self._transactions.read() as connection:
            return _admit(connection, idempotency, max_queued)

    def add(self, job: NewJob, max_queued: int, enqueue: Callable[[sa.Connection], None]) -> JobRow:
        """Admits the job, pins its inputs and calls `enqueue`, all in one transaction."""
        with self._transactions.write() as connection:
            if earlier := _admit(connection, job.idempotency, max_queued):
                return earlier
            connection.execute(
                sa.insert(jobs).values(
                    id=job.id,
                    kind=job.kind,
                    state="queued",
                    progress=0,
                    model=job.model,
                    version=job.version,
                    request=job.request,
                    attempts=0,
                    created_at=time.time(),
                    **(vars(job.idempotency) if job.idempotency else {}),
                )
            )
            _pin_chunks(connection, job.id, job.inputs)
            enqueue(connection)
            return connection.execute(_BY_ID, {"id": job.id}).mappings().one()

    def get(self, job_id: str) -> JobRow | None:
        rows = self._transactions.query(_BY_ID, id=job_id)
        return rows[0]._mapping if rows else None

    def newest(self, limit: int, only: JobFilter) -> list[JobRow]:
        unread = () if only.results else ("request", "result")
        columns = _PUBLIC.selected_columns
        query = sa.select(*(sa.null().label(c.name) if c.name in unread else c for c in columns))
        query = query.where(
            jobs.c.model == only.model if only.model else sa.true(),
            jobs.c.version == only.version if only.version else sa.true(),
            jobs.c.kind == only.kind if only.kind else sa.true(),
            _IS_OPEN if only.under_way else sa.true(),
        )
        rows = self._transactions.query(query.order_by(jobs.c.created_at.desc()).limit(limit))
        return [row._mapping for row in rows]

    def counts(self) -> dict[str, int]:
        by_state = sa.select(jobs.c.state, sa.func.count().label("jobs")).group_by(jobs.c.state)
        return {row.state: row.jobs for row in self._transactions.query(by_state)}

    def chunks(self, job_id: str, only: str | None = None) -> JobChunks:
        """An open job's inputs, or a finished job's outputs: all, or those of one role."""
        rows = self._transactions.query(
            SELECT_CHUNKS.add_columns(job_chunks.c.role)
            .join_from(job_chunks, chunks)
            .where(job_chunks.c.job == job_id, job_chunks.c.role == only if only else sa.true())
            .order_by(job_chunks.c.role, job_chunks.c.position)
        )
        by_role: dict[str, list[Chunk]] = {}
        for row in rows:
            by_role.setdefault(row.role, []).append(Chunk(row.sha256, row.content))
        return by_role

    def cancel(self, job_id: str) -> None:
        """Leaves a job that has ended as it is."""
        with self._transactions.write() as connection:
            _end_jobs(connection, jobs.c.id == job_id, state="cancelled")

    def prune(self, keep: int) -> None:
        """Deletes all but the `keep` jobs that ended last."""
        surplus = (
            sa.select(jobs.c.id).where(~_IS_OPEN).order_by(jobs.c.finished_at.desc()).offset(keep)
        )
        with self._transactions.write() as connection:
            for job_id in connection.scalars(surplus).all():
                _unpin_chunks(connection, job_id)
                connection.execute(sa.delete(jobs).where(jobs.c.id == job_id))


class RunRepository:
    """Jobs as a worker sees them.

    A running job's row names its worker, and saving requires that name. So a worker whose job was
    cancelled or taken over changes nothing, and a job that runs twice is saved once.
    """

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def open_jobs(self) -> dict[str, str | None]:
        """Each unfinished job's worker, which is None while it is queued, and for a search."""
        return {row.id: row.worker for row in self._transactions.query(_OPEN_JOBS)}

    def may_overtake(self, max_bytes: int) -> list[str]:
        """Small queued jobs, newest first. A name's trainings keep their order: the last wins."""
        earlier = jobs.alias()
        must_wait = sa.exists().where(
            earlier.c.state.in_(_OPEN_STATES),
            earlier.c.created_at < jobs.c.created_at,
            earlier.c.model == jobs.c.model,
            earlier.c.kind == "training",
            jobs.c.kind == "training",
        )
        size = sa.select(sa.func.sum(sa.func.length(chunks.c.content))).join_from(
            chunks, job_chunks
        )
        is_small = size.where(job_chunks.c.job == jobs.c.id).scalar_subquery() <= max_bytes
        chosen = sa.select(jobs.c.id).where(
            jobs.c.state == "queued", jobs.c.kind != "search", is_small, ~must_wait
        )
        rows = self._transactions.query(chosen.order_by(jobs.c.created_at.desc()))
        return [row.id for row in rows]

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

    def succeed(self, job_id: str, worker: str | None, success: Success) -> bool:
        """Ends the job and saves what it made, all or nothing. False if it is not the worker's."""
        values = {"state": "succeeded", "stage": None, "progress": 1, "result": success.result}
        with self._transactions.write() as connection:
            if not _end_jobs(connection, _held(job_id, worker), so_far=None, **values):
                return False
            _pin_chunks(connection, job_id, success.outputs)
            if success.opening:
                _add_opening(connection, job_id, success.opening)
            if success.model:
                version = add_version(connection, success.model)
                of_job = sa.update(jobs).where(jobs.c.id == job_id)
                connection.execute(of_job.values(version=version))
            return True

    def fail(self, job_id: str, error: Mapping[str, str]) -> bool:
        """False if the job has already ended."""
        with self._transactions.write() as connection:
            return bool(_end_jobs(connection, jobs.c.id == job_id, state="failed", error=error))

    def crash(self, job_id: str, worker: str, max_attempts: int, error: Mapping[str, str]) -> bool:
        """True if the job is queued again. It fails with `error` if it is out of attempts."""
        held = _held(job_id, worker)
        with self._transactions.write() as connection:
            spent = held & (jobs.c.attempts >= max_attempts)
            _end_jobs(connection, spent, state="failed", error=error)
            return bool(connection.execute(_REQUEUE.where(held)).rowcount)

    def hand_back(self, job_id: str, worker: str) -> None:
        """Queues the job again, and does not count the attempt against it."""
        requeue = _REQUEUE.where(_held(job_id, worker))
        with self._transactions.write() as connection:
            connection.execute(requeue.values(attempts=jobs.c.attempts - 1))


def _held(job_id: str, worker: str | None) -> sa.ColumnElement[bool]:
    return (jobs.c.id == job_id) & (jobs.c.worker == worker)


def _end_jobs(
    connection: sa.Connection, chosen: sa.ColumnElement[bool], **values: object
) -> Sequence[str]:
    """Ends those of the chosen jobs that are open, and frees their inputs. Returns their ids."""
    ended = connection.scalars(
        sa.update(jobs)
        .where(chosen, _IS_OPEN)
        .values(finished_at=time.time(), worker=None, **values)
        .returning(jobs.c.id)
    ).all()
    for job_id in ended:
        _unpin_chunks(connection, job_id)
    return ended


def _add_opening(connection: sa.Connection, job_id: str, new: NewOpening) -> None:
    count = sa.select(sa.func.count()).where(openings.c.last_time >= new.lock)
    if connection.scalar(count) != new.earlier:
        raise OpenedMeanwhileError
    connection.execute(
        sa.insert(openings).values(job=job_id, last_time=new.last_time, marks=new.marks)
    )


def _pin_chunks(connection: sa.Connection, job_id: str, by_role: JobChunks) -> None:
    links = [
        {"job": job_id, "role": role, "position": position, "sha256": chunk.sha256}
        for role, listed in by_role.items()
        for position, chunk in enumerate(listed)
    ]
    if links:
        store_chunks(connection, [chunk for listed in by_role.values() for chunk in listed])
        connection.execute(sa.insert(job_chunks), links)


def _unpin_chunks(connection: sa.Connection, job_id: str) -> None:
    collect_chunks(connection, unlink_chunks(connection, job_chunks, job_chunks.c.job == job_id))


def _admit(
    connection: sa.Connection, idempotency: Idempotency | None, max_queued: int
) -> JobRow | None:
    if idempotency and (earlier := _made_with_key(connection, idempotency)):
        return earlier
    queued = connection.execute(sa.select(sa.func.count()).where(jobs.c.state == "queued"))
    if queued.scalar_one() >= max_queued:
        raise OverloadedError(
            "queue_full",
            f"The queue is at its limit of {max_queued} (BARLENS_MAX_QUEUED_JOBS). "
            "Try again when a job has started, or cancel one.",
        )
    return None


def _made_with_key(connection: sa.Connection, idempotency: Idempotency) -> JobRow | None:
    earlier = connection.execute(
        sa.select(*jobs.c["id", "body_sha256"]).where(jobs.c.key_sha256 == idempotency.key_sha256)
    ).first()
    if earlier is None:
        return None
    if earlier.body_sha256 != idempotency.body_sha256:
        raise ConflictError(
            "idempotency_key_reused",
            f"This Idempotency-Key made job {earlier.id} from a different request. "
            "Send a new key with each new request.",
        )
    return connection.execute(_BY_ID, {"id": earlier.id}).mappings().one()
