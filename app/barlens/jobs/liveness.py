"""Which workers are alive: by heartbeat, and on the same machine by process."""

import os
import socket
import uuid
from pathlib import Path

from barlens.store.database import Store
from barlens.store.workers import WorkerIdentity


def new_identity() -> WorkerIdentity:
    unique = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    return WorkerIdentity(unique, _pid_space(), os.getpid())


def live_worker_ids(store: Store) -> set[str]:
    """A killed worker's heartbeat stays fresh for a while, but its neighbours need not wait."""
    here = _pid_space()
    return {
        worker.id
        for worker in store.workers.live()
        if here is None or worker.pid_space != here or _is_running(worker.pid)
    }


def _pid_space() -> str | None:
    """One boot of one machine, one container and one user. Only Linux tells."""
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
