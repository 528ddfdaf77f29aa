"""A worker's periodic duties: its heartbeat, dead workers' jobs, and old jobs."""

import time

from barlens.jobs.liveness import live_worker_ids
from barlens.jobs.queue import Consumer
from barlens.jobs.runner import retry_jobs
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.workers import WorkerIdentity

_LONGEST_BEAT_SECONDS = 2
_PRUNE_SECONDS = 60


class Upkeep:
    def __init__(
        self, store: Store, settings: Settings, identity: WorkerIdentity, queue: Consumer
    ) -> None:
        self._store = store
        self._identity = identity
        self._queue = queue
        self._timeout = settings.worker_timeout_seconds
        self._kept_jobs = settings.kept_jobs
        self._last_beat = self._due = self._prune_due = self._judge_from = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def run(self) -> None:
        self._store.workers.beat(self._identity, self._timeout)
        now = time.monotonic()
        if now - self._last_beat > self._timeout / 2:
            # Whatever silenced us may have silenced the others: give them time to report.
            self._judge_from = now + self._timeout
        self._last_beat = now
        self._due = now + min(_LONGEST_BEAT_SECONDS, self._timeout / 5)
        if now >= self._judge_from:
            self._take_over()
        if now >= self._prune_due:
            self._prune_due = now + _PRUNE_SECONDS
            self._store.jobs.prune(self._kept_jobs)
            self._store.workers.forget_expired()
            self._queue.prune()

    def _take_over(self) -> None:
        if not (open_jobs := self._store.runs.open_jobs()):
            return
        # Read before the heartbeats, or a worker that starts in between would seem dead.
        holders = self._queue.holders() | {worker for worker in open_jobs.values() if worker}
        if dead := holders - live_worker_ids(self._store) - {self._identity.id}:
            retry_jobs(self._store, dead, "went down with its worker")
            self._queue.recover(dead)
        self._queue.recover_dropped(holders)
