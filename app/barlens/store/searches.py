"""What the fits of an open search have found so far, and the locked dates that any has opened.

A search runs on many workers, so its job's row names none. Its numbered parts are chunks of the
job, and end with it. Openings outlast their jobs.
"""

import time
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from barlens.store.chunks import SELECT_CHUNKS, Chunk, store_chunks
from barlens.store.tables import job_chunks, jobs, openings
from barlens.store.transactions import Transactions


class SearchRepository:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def begin(self, job_id: str) -> None:
        """Leaves a search that has begun, or ended, as it is."""
        queued = sa.update(jobs).where(jobs.c.id == job_id, jobs.c.state == "queued")
        self._transactions.touch(queued.values(state="running", attempts=1, started_at=time.time()))

    def report(self, job_id: str, stage: str, progress: float, so_far: dict[str, Any]) -> None:
        running = sa.update(jobs).where(_is_running(job_id))
        self._transactions.touch(running.values(stage=stage, progress=progress, so_far=so_far))

    def numbers(self, job_id: str, role: str) -> set[int]:
        rows = self._transactions.query(sa.select(job_chunks.c.position).where(_of(job_id, role)))
        return {row.position for row in rows}

    def parts(self, job_id: str, role: str, numbers: Collection[int]) -> list[Chunk]:
        """Those that exist, in order."""
        chosen = _of(job_id, role) & job_chunks.c.position.in_(list(numbers))
        query = SELECT_CHUNKS.join(job_chunks).where(chosen).order_by(job_chunks.c.position)
        return [Chunk(row.sha256, row.content) for row in self._transactions.query(query)]

    def save(self, job_id: str, number: int, parts: Mapping[str, Chunk]) -> None:
        """Saves a part under each role, unless the search has ended or has them already."""
        saved = sa.exists().where(_of(job_id, next(iter(parts))), job_chunks.c.position == number)
        with self._transactions.write() as connection:
            if connection.scalar(sa.select(jobs.c.id).where(_is_running(job_id), ~saved)):
                store_chunks(connection, list(parts.values()))
                links = [{"role": role, "sha256": part.sha256} for role, part in parts.items()]
                connection.execute(sa.insert(job_chunks).values(job=job_id, position=number), links)

    def openings_since(self, time: int) -> list[Chunk]:
        """The marks of the searches whose locked rows reach this time, in microseconds."""
        query = sa.select(openings.c.marks).where(openings.c.last_time >= time)
        return [Chunk.of(row.marks) for row in self._transactions.query(query)]


def _is_running(job_id: str) -> sa.ColumnElement[bool]:
    return (jobs.c.id == job_id) & (jobs.c.state == "running")


def _of(job_id: str, role: str) -> sa.ColumnElement[bool]:
    return (job_chunks.c.job == job_id) & (job_chunks.c.role == role)
