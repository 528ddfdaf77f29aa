"""The workflow that takes a job from its claim to its end, in a training process."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from dbos import DBOS, StepOptions

from barlens.compute.devices import DeviceChoice
from barlens.errors import UnavailableError
from barlens.jobs.child import Child, CrashError, Progressed
from barlens.jobs.job import JobError
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.jobs import Success
from barlens.store.transactions import DISK_FULL, STATEMENT_REFUSED

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.5
_ATTEMPT: StepOptions = {
    "name": "attempt",
    "retries_allowed": True,
    "max_attempts": MAX_ATTEMPTS,
    "interval_seconds": 0,
    "should_retry": lambda error: isinstance(error, CrashError),
}

Result = TypeVar("Result")


class _LostError(Exception):
    """The job was cancelled or taken over."""


class _AbandonedError(Exception):
    """Nobody waits for this thread any longer."""


class Runner:
    """Keeps one training process warm, and lends it to the workflows."""

    def __init__(
        self, store: Store, worker_id: str, settings: Settings, choice: DeviceChoice
    ) -> None:
        self._store = store
        self._worker_id = worker_id
        self._new_child = partial(Child, settings, choice)
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._lent: set[Child] = set()
        self._is_closed = False
        self.keep_warm()

    async def run_job(self, job_id: str) -> None:
        """Lasts until the job has ended, here or elsewhere: nothing else would retry it."""
        try:
            await DBOS.run_step_async(_ATTEMPT, _on_thread, self._attempt, job_id)
        except Exception as error:
            await _on_thread(partial(self._fail, JobError.of(error)), job_id)

    def keep_warm(self) -> None:
        """Replaces the training process if it is gone."""
        with self._lock:
            self._idle = [child for child in self._idle if child.is_usable]
            if not self._idle and not self._lent:
                self._idle.append(self._new_child())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            children = [*self._idle, *self._lent]
        for child in children:
            child.kill()

    def _attempt(self, job_id: str, abandoned: threading.Event) -> None:
        runs = self._store.runs
        while job_id in _persist(runs.open_jobs, abandoned):
            if not _persist(partial(runs.claim, job_id, self._worker_id), abandoned):
                abandoned.wait(_RETRY_SECONDS)
                continue
            log.info("Job %s started", job_id)
            try:
                self._record(self._compute(job_id, abandoned), job_id, abandoned)
            except _LostError:
                log.info("Job %s was cancelled or taken over", job_id)
            except CrashError as crash:
                note = partial(note_crash, self._store, job_id, self._worker_id, str(crash))
                if _persist(note, abandoned):
                    raise

    def _compute(self, job_id: str, abandoned: threading.Event) -> Success | JobError:
        def tick(progress: Progressed | None) -> None:
            if abandoned.is_set():
                raise _AbandonedError
            with suppress(UnavailableError):
                if progress:
                    self._store.runs.report(job_id, self._worker_id, progress.stage, progress.share)
                if self._store.runs.open_jobs().get(job_id) != self._worker_id:
                    raise _LostError

        job = _persist(partial(self._store.jobs.get, job_id), abandoned)
        if job is None:
            raise _LostError
        pinned = partial(self._store.jobs.chunks, job_id)
        with self._borrowed_child() as child:
            return child.perform(job["kind"], _persist(pinned, abandoned), tick)

    @contextmanager
    def _borrowed_child(self) -> Iterator[Child]:
        with self._lock:
            if self._is_closed:
                raise _AbandonedError
            self._idle = [child for child in self._idle if child.is_usable]
            child = self._idle.pop() if self._idle else self._new_child()
            self._lent.add(child)
        try:
            yield child
        except Exception:
            # Its answer to this job must not be taken for its answer to the next.
            child.kill()
            raise
        finally:
            with self._lock:
                self._lent.remove(child)
                self._idle.append(child)

    def _record(self, outcome: Success | JobError, job_id: str, abandoned: threading.Event) -> None:
        if isinstance(outcome, JobError):
            self._fail(outcome, job_id, abandoned)
            return
        save = partial(self._store.runs.succeed, job_id, self._worker_id, outcome)
        if _persist(save, abandoned, give_up_on=DISK_FULL):
            log.info("Job %s succeeded", job_id)

    def _fail(self, error: JobError, job_id: str, abandoned: threading.Event) -> None:
        if _persist(partial(self._store.runs.fail, job_id, error.model_dump()), abandoned):
            log.warning("Job %s failed: %s", job_id, error.detail)


def note_crash(store: Store, job_id: str, worker_id: str, cause: str) -> bool:
    """True if the job is to run again. It fails if it keeps causing deaths."""
    error = UnavailableError(
        "job_crashed",
        f"The job was tried {MAX_ATTEMPTS} times, and each time its process died. The last one "
        f"{cause}. Try fewer rows or features, or a worker with more memory.",
    )
    log.warning("The process of job %s %s", job_id, cause)
    return store.runs.crash(job_id, worker_id, MAX_ATTEMPTS, JobError.of(error).model_dump())


async def _on_thread(work: Callable[[str, threading.Event], Result], job_id: str) -> Result:
    """A thread cannot be cancelled, so `work` gets an event that tells it when to give up."""
    abandoned = threading.Event()
    try:
        return await asyncio.to_thread(work, job_id, abandoned)
    finally:
        abandoned.set()


def _persist(
    action: Callable[[], Result], abandoned: threading.Event, give_up_on: str | None = None
) -> Result:
    """Waits out a database outage."""
    while not abandoned.is_set():
        try:
            return action()
        except UnavailableError as error:
            if error.code in (STATEMENT_REFUSED, give_up_on):
                raise
            abandoned.wait(_RETRY_SECONDS)
    raise _AbandonedError
