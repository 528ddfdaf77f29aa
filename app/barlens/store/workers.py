"""Heartbeats. A worker counts as alive until the time that it last promised to report by."""

from dataclasses import dataclass

import sqlalchemy as sa

from barlens.store.tables import workers
from barlens.store.transactions import Transactions


@dataclass(frozen=True)
class WorkerIdentity:
    id: str
    pid_space: str | None
    """The same for processes that can see each other's pids. None where that is unknown."""
    pid: int


class WorkerRepository:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def beat(self, worker: WorkerIdentity, timeout_seconds: float) -> None:
        expires_at = self._transactions.clock() + timeout_seconds
        self._transactions.touch(
            self._transactions.upsert(workers, **vars(worker), expires_at=expires_at)
        )

    def live(self) -> list[WorkerIdentity]:
        identities = sa.select(*workers.c["id", "pid_space", "pid"])
        rows = self._transactions.query(identities.where(~self._has_expired()))
        return [WorkerIdentity(*row) for row in rows]

    def forget(self, worker_id: str) -> None:
        self._transactions.touch(sa.delete(workers).where(workers.c.id == worker_id))

    def forget_expired(self) -> None:
        with self._transactions.write() as connection:
            connection.execute(sa.delete(workers).where(self._has_expired()))

    def _has_expired(self) -> sa.ColumnElement[bool]:
        return workers.c.expires_at < self._transactions.clock()
