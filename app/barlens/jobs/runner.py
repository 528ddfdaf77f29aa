"""Takes one job from its claim to its end."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from barlens.errors import BarlensError, UnavailableError
from barlens.jobs.job import JobError, unexpected
from barlens.jobs.messages import ChildSetup, Progressed
from barlens.jobs.trainer import Crash, Outcome, Trainer
from barlens.store.database import Store
from barlens.store.failures import DISK_FULL
from barlens.store.runs import Success

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.5

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Attempt:
    job_id: str
    trainer: Trainer


class Runner:
    """`run` is called on the queue's thread, and the other methods on the worker's own."""

    def __init__(self, store: Store, worker_id: str, setup: ChildSetup) -> None:
        self._store = store
        self._worker_id = worker_id
        self._setup = setup
        self._stopping = threading.Event()
        self._lock = threading.RLock()
        self._trainer = Trainer(setup)
        self.attempt: Attempt | None = None
        """Set while the training process is at work."""

    def run(self, job_id: str) -> None:
        """Returns only once the job has ended, here or elsewhere: nothing else would retry it."""
        runs = self._store.runs
        while job_id in self._persist(runs.open_jobs):
            if self._persist(partial(runs.claim, job_id, self._worker_id)):
                log.info("Job %s started", job_id)
                self._run_claimed(job_id)
            else:
                self._stopping.wait(_RETRY_SECONDS)

    def abandon(self, attempt: Attempt) -> None:
        with self._lock:
            if self.attempt is attempt and not attempt.trainer.was_killed:
                log.info("Job %s was cancelled or taken over", attempt.job_id)
                attempt.trainer.kill()

    def warm_trainer(self) -> Trainer:
        """Replaces the training process if it is gone."""
        with self._lock:
            self._leave_if_stopping()
            if self._trainer.was_killed or self._trainer.has_ended:
                self._trainer = Trainer(self._setup)
            return self._trainer

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            self._trainer.kill()
        self._trainer.join()

    def _run_claimed(self, job_id: str) -> None:
        try:
            self._record(job_id, self._compute(job_id))
        except BarlensError as error:
            self._fail(job_id, JobError.of(error))
        except Exception as error:
            log.exception("Job %s raised an unexpected error", job_id)
            self._fail(job_id, unexpected(error))

    def _compute(self, job_id: str) -> Outcome:
        with self._lock:
            trainer = self.warm_trainer()
            self.attempt = Attempt(job_id, trainer)
        try:
            pinned = partial(self._store.jobs.chunks, job_id)
            return trainer.run(self._persist(pinned), partial(self._report, job_id))
        except Exception:
            # Its answer to this job must not be taken for its answer to the next.
            trainer.kill()
            raise
        finally:
            with self._lock:
                self.attempt = None

    def _report(self, job_id: str, progress: Progressed) -> None:
        with suppress(UnavailableError):
            self._store.runs.report(job_id, self._worker_id, progress.stage, progress.share)

    def _record(self, job_id: str, outcome: Outcome) -> None:
        match outcome:
            case Success():
                save = partial(self._store.runs.succeed, job_id, self._worker_id, outcome)
                if self._persist(save, give_up_on=DISK_FULL):
                    log.info("Job %s succeeded", job_id)
            case JobError():
                self._fail(job_id, outcome)
            case Crash(cause):
                self._persist(partial(retry_jobs, self._store, {self._worker_id}, cause))

    def _fail(self, job_id: str, error: JobError) -> None:
        fail = partial(self._store.runs.fail, job_id, self._worker_id, error.model_dump())
        if self._persist(fail):
            log.warning("Job %s failed: %s", job_id, error.detail)

    def _persist(self, action: Callable[[], Result], give_up_on: str | None = None) -> Result:
        """Waits out a database outage."""
        while True:
            self._leave_if_stopping()
            try:
                return action()
            except UnavailableError as error:
                if error.code == give_up_on:
                    raise
                self._stopping.wait(_RETRY_SECONDS)

    def _leave_if_stopping(self) -> None:
        if self._stopping.is_set():
            # DBOS records no outcome for this, so the workflow is left for another worker.
            raise SystemExit


def retry_jobs(store: Store, worker_ids: set[str], cause: str) -> None:
    """After a death, queues these workers' jobs again, unless they keep causing it."""
    error = UnavailableError(
        "job_crashed",
        f"The job was tried {MAX_ATTEMPTS} times, and each time its process died. The last one "
        f"{cause}. Try fewer rows or features, or a worker with more memory.",
    )
    states = store.runs.retry(worker_ids, MAX_ATTEMPTS, JobError.of(error).model_dump())
    for job_id, state in states.items():
        log.warning("Job %s is now %s: its process %s", job_id, state, cause)
