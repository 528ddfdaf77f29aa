"""Which workers are alive: each until the time that it last promised to report by."""

import os
import socket
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from barlens.store.tables import workers
from barlens.store.transactions import Transactions


@dataclass(frozen=True)
class WorkerIdentity:
    id: str
    pid_space: str | None
    """The same for processes that can see each other's pids. None where that is unknown."""
    pid: int

    @classmethod
    def of_this_process(cls) -> Self:
        unique = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        return cls(unique, _pid_space(), os.getpid())


class WorkerRepository:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def beat(self, worker: WorkerIdentity, timeout_seconds: float) -> None:
        expires_at = self._transactions.clock() + timeout_seconds
        self._transactions.touch(
            self._transactions.upsert(workers, **vars(worker), expires_at=expires_at)
        )

    def require_writable(self) -> None:
        """Saves a heartbeat that has already expired, which fails where any small write would."""
        expired = {"id": "probe", "pid": 0, "expires_at": self._transactions.clock() - 3600}
        self._transactions.probe(self._transactions.upsert(workers, **expired))

    def live(self) -> set[str]:
        """A killed worker's heartbeat stays fresh for a while, but its neighbours need not wait."""
        here = _pid_space()
        return {
            row.id
            for row in self._transactions.query(sa.select(workers).where(~self._has_expired()))
            if here is None or row.pid_space != here or _is_running(row.pid)
        }

    def forget(self, worker_id: str) -> None:
        self._transactions.touch(sa.delete(workers).where(workers.c.id == worker_id))

    def forget_expired(self) -> None:
        with self._transactions.write() as connection:
            connection.execute(sa.delete(workers).where(self._has_expired()))

    def _has_expired(self) -> sa.ColumnElement[bool]:
        return workers.c.expires_at < self._transactions.clock()


def _pid_space() -> str | None:
    """One boot of one machine, one container and one user. Only Linux tells."""
    if sys.platform != "linux":
        return None
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return None


def _is_running(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return b"State:\tZ" not in status
