"""A worker: runs the queue's workflows, says that it is alive, and takes over from the dead."""

import logging
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing
from typing import Protocol

from barlens.compute.devices import DeviceChoice
from barlens.errors import UnavailableError
from barlens.jobs.queue import RUN_JOB, RUN_SEARCH, TRY_JOB, Body, Consumer, Workflow
from barlens.jobs.runner import Runner, note_crash
from barlens.jobs.searches import Searches
from barlens.processes import STOP_SIGNALS
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.transactions import explained_failures
from barlens.store.workers import WorkerIdentity

log = logging.getLogger(__name__)

# How soon a new job is noticed. One small query, where DBOS's own poll is several.
_POLL_SECONDS = 0.04
# For a moment after a job, since the next of a script's jobs or a search's fits follows at once.
_EAGER_POLL_SECONDS, _EAGER_SECONDS = 0.005, 0.25
_OUTAGE_POLL_SECONDS = 0.5
_LONGEST_BEAT_SECONDS = 2
_PRUNE_SECONDS = 60
# Once a job has run this long, those behind it are tried out of turn.
_LONG_JOB_SECONDS = 3
_OFFER_SECONDS = 0.5
# A job with more data is not tried, since two large ones might not fit in memory together.
_SHORT_JOB_BYTES = 16 << 20


class Duties(Protocol):
    """What a worker does besides jobs."""

    workflows: Mapping[Workflow, Body]

    def __init__(self, store: Store, settings: Settings, choice: DeviceChoice) -> None: ...
    def running(self, queue: Consumer) -> AbstractContextManager[None]: ...


def run_worker(settings: Settings, choice: DeviceChoice, duties: type[Duties]) -> None:
    """Blocks until SIGTERM or SIGINT, then hands back the job in hand.

    Call it on the main thread of a process that may have children, after `queue.migrate`.
    """
    # Not an Event: a handler that takes a lock can deadlock with the code that it interrupts.
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _frame: signals.append(number))
    me = WorkerIdentity.of_this_process()
    with ExitStack() as cleanup:
        store = cleanup.enter_context(closing(Store(settings.database_url)))
        # Before taking a job, or other workers would think it a dead worker's.
        store.workers.beat(me, settings.worker_timeout_seconds)
        cleanup.callback(_sign_off, store, me.id)
        runner = Runner(store, me.id, settings, choice)
        cleanup.callback(runner.children.close)
        searches = Searches(store, runner, settings)
        others = duties(store, settings, choice)
        bodies = {
            RUN_JOB: runner.run_job,
            TRY_JOB: runner.try_job,
            **searches.workflows,
            **others.workflows,
        }
        with explained_failures():
            queue = cleanup.enter_context(closing(Consumer(store, me.id, bodies)))
        cleanup.enter_context(others.running(queue))
        log.info("Worker %s started", me.id)
        _repeat(_Rounds(store, settings, me, queue, runner).poll, lambda: bool(signals))


class _Rounds:
    """A worker's periodic duties."""

    def __init__(
        self, store: Store, settings: Settings, me: WorkerIdentity, queue: Consumer, runner: Runner
    ) -> None:
        self._store = store
        self._settings = settings
        self._me = me
        self._queue = queue
        self._runner = runner
        self._last_beat = self._judge_from = time.monotonic()
        self._beat_due = self._prune_due = self._offer_due = self._last_beat
        self._offered: set[str] = set()
        self._unheld: set[str] = set()

    def poll(self) -> float:
        """Returns the seconds until the next."""
        if time.monotonic() >= self._beat_due:
            self._beat()
            self._runner.children.keep_warm()
            if time.monotonic() >= self._judge_from:
                self._take_over()
        if time.monotonic() >= self._prune_due:
            self._prune()
        unheld = {job for job, worker in self._store.runs.open_jobs().items() if worker is None}
        if unheld - self._unheld:
            self._queue.wake(RUN_SEARCH)
        self._unheld = unheld
        if unheld:
            self._queue.wake(RUN_JOB)
            is_held_up = (self._queue.busy_seconds(RUN_JOB.queue) or 0) > _LONG_JOB_SECONDS
            if is_held_up and time.monotonic() >= self._offer_due:
                self._offer_try()
        is_eager = self._queue.has_just_ended(RUN_JOB.queue, _EAGER_SECONDS)
        return _EAGER_POLL_SECONDS if is_eager else _POLL_SECONDS

    def _offer_try(self) -> None:
        """Newest first, so that a backlog of long jobs does not hold up a short one."""
        self._offer_due = time.monotonic() + _OFFER_SECONDS
        if not self._queue.has_room(TRY_JOB.queue):
            return
        waiting = self._store.runs.may_overtake(_SHORT_JOB_BYTES)
        if job_id := next((each for each in waiting if each not in self._offered), None):
            self._queue.enqueue(TRY_JOB, f"{job_id}-short")
            self._offered.add(job_id)
            self._queue.wake(TRY_JOB)

    def _beat(self) -> None:
        timeout = self._settings.worker_timeout_seconds
        self._store.workers.beat(self._me, timeout)
        now = time.monotonic()
        if now - self._last_beat > timeout / 2:
            # Whatever silenced us may have silenced the others: give them time to report.
            self._judge_from = now + timeout
        self._last_beat, self._beat_due = now, now + min(_LONGEST_BEAT_SECONDS, timeout / 5)

    def _take_over(self) -> None:
        # Read before the heartbeats, or a worker that starts in between would seem dead.
        open_jobs, holders = self._store.runs.open_jobs(), self._queue.holders()
        live = self._store.workers.live() | {self._me.id}
        for job_id, worker in open_jobs.items():
            if worker and worker not in live:
                note_crash(self._store, job_id, worker, "went down with its worker")
        self._queue.recover(holders, live)

    def _prune(self) -> None:
        self._prune_due = time.monotonic() + _PRUNE_SECONDS
        self._store.jobs.prune(self._settings.kept_jobs)
        self._store.workers.forget_expired()
        open_jobs = self._store.runs.open_jobs()
        self._offered.intersection_update(open_jobs)
        self._queue.prune(open_jobs)


def _repeat(poll: Callable[[], float], is_told_to_stop: Callable[[], bool]) -> None:
    is_cut_off = False
    while not is_told_to_stop():
        try:
            with explained_failures():
                pause = poll()
        except UnavailableError as error:
            if not is_cut_off:
                log.warning("The worker is waiting for the database. %s", error)
            is_cut_off, pause = True, _OUTAGE_POLL_SECONDS
        else:
            if is_cut_off:
                log.info("The database is back")
            is_cut_off = False
        time.sleep(pause)


def _sign_off(store: Store, worker_id: str) -> None:
    try:
        for job_id, worker in store.runs.open_jobs().items():
            if worker == worker_id:
                store.runs.hand_back(job_id, worker_id)
        store.workers.forget(worker_id)
    except UnavailableError as error:
        log.warning("Any job in hand will be taken over once the heartbeat expires. %s", error)
    log.info("Worker %s stopped", worker_id)
