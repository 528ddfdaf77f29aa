"""The workflows that take a job from its claim to its end, in a training process."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from dbos import DBOS, StepOptions
from dbos import error as dbos_errors

from barlens.compute.devices import DeviceChoice
from barlens.errors import LimitError, UnavailableError
from barlens.jobs.child import Child, CrashError, OvertimeError, Progressed
from barlens.jobs.job import JobError
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.jobs import Success
from barlens.store.transactions import DISK_FULL, STATEMENT_REFUSED

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.5
# A training process's own clock starts once it is ready. DBOS ends an attempt that is this much
# later still, as when the process never gets ready.
_START_SECONDS = 300
# `note_crash` logs each death, and DBOS would add a traceback that says nothing about it.
logging.getLogger("dbos").addFilter(
    lambda record: not (record.exc_info and record.exc_info[0] is CrashError)
)

Result = TypeVar("Result")
Work = Callable[[str, threading.Event], Result]
"""Takes its workflow's key, and an event that is set once nobody waits for it."""


class LostError(Exception):
    """The job was cancelled or taken over."""


class AbandonedError(Exception):
    """Nobody waits for this thread any longer."""


class _Children:
    """A worker's training processes: one that is kept warm, and more while they are needed."""

    def __init__(self, settings: Settings, choice: DeviceChoice) -> None:
        self._start = partial(Child, settings, choice)
        self._lock = threading.Lock()
        self._all = [self._start()]
        self._lent: set[Child] = set()
        self.closed = threading.Event()

    def keep_warm(self) -> None:
        with self._lock:
            self._all = [child for child in self._all if child.is_usable] or [self._start()]
            while len(self._all) > 1 and not self._lent:
                self._all.pop(0).kill()

    @contextmanager
    def borrow(self) -> Iterator[Child]:
        with self._lock:
            if self.closed.is_set():
                raise AbandonedError
            idle = [child for child in self._all if child.is_usable and child not in self._lent]
            if not idle:
                idle.append(self._start())
                self._all += idle
            self._lent.add(child := idle[0])
        try:
            yield child
        except Exception:
            # Its answer to this job must not be taken for its answer to the next.
            child.kill()
            raise
        finally:
            with self._lock:
                self._lent.remove(child)

    def close(self) -> None:
        with self._lock:
            self.closed.set()
            for child in self._all:
                child.kill()


class Runner:
    """DBOS runs each attempt as a step: again if its process dies, and not past its time."""

    def __init__(
        self, store: Store, worker_id: str, settings: Settings, choice: DeviceChoice
    ) -> None:
        self._store = store
        self._worker_id = worker_id
        self._settings = settings
        self._in_hand: dict[str, object] = {}
        self.children = _Children(settings, choice)

    async def run_job(self, job_id: str) -> None:
        """Lasts until the job has ended, here or elsewhere: nothing else would retry it."""
        seconds = self._settings.max_job_seconds
        if not await self._step(partial(self._run_to_end, seconds), job_id, seconds):
            await on_thread(partial(self.fail, timed_out(seconds)), job_id)

    async def try_job(self, key: str) -> None:
        """Runs a queued job out of turn. If it proves long, it keeps its place in the queue."""
        seconds = min(self._settings.short_job_seconds, self._settings.max_job_seconds)
        await self._step(partial(self._run_or_hand_back, seconds), key.partition("-")[0], seconds)

    async def _step(self, work: Work[None], job_id: str, seconds: float) -> bool:
        try:
            return await attempt(work, job_id, seconds)
        except Exception as error:
            await on_thread(partial(self.fail, JobError.of(error)), job_id)
            return True

    def _run_to_end(self, seconds: float, job_id: str, abandoned: threading.Event) -> None:
        while job_id in persist(self._store.runs.open_jobs, abandoned):
            with self.holding(job_id) as is_mine:
                if is_mine and self._run(job_id, seconds, abandoned):
                    continue
            abandoned.wait(_RETRY_SECONDS)

    def _run_or_hand_back(self, seconds: float, job_id: str, abandoned: threading.Event) -> None:
        with self.holding(job_id) as is_mine:
            try:
                if is_mine:
                    self._run(job_id, seconds, abandoned)
            except (AbandonedError, OvertimeError):
                log.info("Job %s goes back to wait for its turn", job_id)
                hand_back = partial(self._store.runs.hand_back, job_id, self._worker_id)
                persist(hand_back, self.children.closed)

    @contextmanager
    def holding(self, key: str) -> Iterator[bool]:
        """False if another of this worker's threads has the job or fit with this key in hand."""
        claim = object()
        is_mine = self._in_hand.setdefault(key, claim) is claim
        try:
            yield is_mine
        finally:
            if is_mine:
                del self._in_hand[key]

    @property
    def has_job(self) -> bool:
        """Whether it runs any but a search, whose fits' keys have a number after the job's id."""
        return any("-" not in key for key in self._in_hand.copy())

    def _run(self, job_id: str, seconds: float, abandoned: threading.Event) -> bool:
        """False if the job could not be claimed."""
        if not persist(partial(self._store.runs.claim, job_id, self._worker_id), abandoned):
            return False
        log.info("Job %s started", job_id)
        try:
            outcome = self._compute(job_id, seconds, abandoned)
            self.record(outcome, job_id, self._worker_id, abandoned)
        except LostError:
            log.info("Job %s was cancelled or taken over", job_id)
        except CrashError as crash:
            note = partial(note_crash, self._store, job_id, self._worker_id, str(crash))
            if persist(note, abandoned):
                raise
        return True

    def _compute(
        self, job_id: str, seconds: float, abandoned: threading.Event
    ) -> Success | JobError:
        def tick(progress: Progressed | None) -> None:
            if abandoned.is_set():
                raise AbandonedError
            with suppress(UnavailableError):
                if progress:
                    self._store.runs.report(job_id, self._worker_id, progress.stage, progress.share)
                if self._store.runs.open_jobs().get(job_id) != self._worker_id:
                    raise LostError

        job = persist(partial(self._store.jobs.get, job_id), abandoned)
        if job is None:
            raise LostError
        pinned = partial(self._store.jobs.chunks, job_id)
        with self.children.borrow() as child:
            return child.perform(job["kind"], persist(pinned, abandoned), seconds, tick)

    def record(
        self,
        outcome: Success | JobError,
        job_id: str,
        worker: str | None,
        abandoned: threading.Event,
    ) -> None:
        if isinstance(outcome, JobError):
            self.fail(outcome, job_id, abandoned)
            return
        save = partial(self._store.runs.succeed, job_id, worker, outcome)
        if persist(save, abandoned, give_up_on=DISK_FULL):
            log.info("Job %s succeeded", job_id)

    def fail(self, error: JobError, job_id: str, abandoned: threading.Event) -> None:
        if persist(partial(self._store.runs.fail, job_id, error.model_dump()), abandoned):
            log.warning("Job %s failed: %s", job_id, error.detail)


def timed_out(seconds: float) -> JobError:
    late = LimitError(
        "job_timed_out",
        f"The job was stopped after {seconds:g} s (BARLENS_MAX_JOB_SECONDS). "
        "Use fewer rows, features or folds, or raise the limit.",
    )
    return JobError.of(late)


def crashed(cause: str, tries: int) -> JobError:
    error = UnavailableError(
        "job_crashed",
        f"The job was tried {tries} times, and each time its process died. The last one "
        f"{cause}. Try fewer rows or features, or a worker with more memory.",
    )
    return JobError.of(error)


def note_crash(store: Store, job_id: str, worker_id: str, cause: str) -> bool:
    """True if the job is to run again. It fails if it keeps causing deaths."""
    log.warning("The process of job %s %s", job_id, cause)
    return store.runs.crash(
        job_id, worker_id, MAX_ATTEMPTS, crashed(cause, MAX_ATTEMPTS).model_dump()
    )


async def attempt(work: Work[None], key: str, seconds: float) -> bool:
    """Runs `work` as a step, and again if its process dies. False if its time ran out."""

    def in_time(key: str, abandoned: threading.Event) -> bool:
        with suppress(OvertimeError):
            work(key, abandoned)
            return True
        return False

    options: StepOptions = {
        "name": "attempt",
        "retries_allowed": True,
        "max_attempts": MAX_ATTEMPTS,
        "interval_seconds": 0,
        "should_retry": lambda error: isinstance(error, CrashError),
        "timeout_seconds": seconds + _START_SECONDS,
    }
    try:
        return await DBOS.run_step_async(options, on_thread, in_time, key)
    except dbos_errors.DBOSStepTimeoutError:
        return False


async def on_thread(work: Work[Result], job_id: str) -> Result:
    """A thread cannot be cancelled, so `work` gets an event that tells it when to give up."""
    abandoned = threading.Event()
    try:
        return await asyncio.to_thread(work, job_id, abandoned)
    finally:
        abandoned.set()


def persist(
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
    raise AbandonedError
