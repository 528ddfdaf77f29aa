"""A worker: runs queued jobs one at a time, and takes over those of workers that die."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from barlens.compute.devices import DeviceChoice
from barlens.errors import UnavailableError
from barlens.jobs.liveness import new_identity
from barlens.jobs.messages import ChildSetup
from barlens.jobs.queue import Consumer
from barlens.jobs.runner import Runner
from barlens.jobs.upkeep import Upkeep
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.failures import explained_failures

log = logging.getLogger(__name__)

# How soon a new or cancelled job is noticed. One small query, where DBOS's own poll is several.
_POLL_SECONDS = 0.04
_OUTAGE_POLL_SECONDS = 0.5


def run_worker(settings: Settings, choice: DeviceChoice) -> None:
    """Blocks until SIGTERM or SIGINT, then hands back the job in hand.

    Call it on the main thread of a process that may have children, after `schema.migrate`.
    """
    is_told_to_stop = _catch_stop_signals()
    identity = new_identity()
    setup = ChildSetup(
        choice, settings.backend, settings.log_level.upper(), settings.training_priority == "low"
    )
    with ExitStack() as cleanup:
        store = cleanup.enter_context(closing(Store(settings.database_url)))
        # Before taking a job, or other workers would think it a dead worker's.
        store.workers.beat(identity, settings.worker_timeout_seconds)
        cleanup.callback(_sign_off, store, identity.id)
        runner = Runner(store, identity.id, setup)
        try:
            with explained_failures():
                queue = cleanup.enter_context(closing(Consumer(store, identity.id, runner.run)))
            log.info("Worker %s started", identity.id)
            upkeep = Upkeep(store, settings, identity, queue)

            def poll() -> None:
                if upkeep.is_due:
                    upkeep.run()
                    runner.warm_trainer()
                _follow_jobs(store, identity.id, runner, queue)

            _repeat(poll, is_told_to_stop)
        finally:
            runner.stop()


def _follow_jobs(store: Store, worker_id: str, runner: Runner, queue: Consumer) -> None:
    # Read before the rows, or a job that is claimed in between would seem lost.
    attempt = runner.attempt
    open_jobs = store.runs.open_jobs()
    if attempt is None:
        if None in open_jobs.values():
            queue.wake()
    elif open_jobs.get(attempt.job_id) != worker_id:
        runner.abandon(attempt)


def _repeat(poll: Callable[[], None], is_told_to_stop: Callable[[], bool]) -> None:
    is_cut_off = False
    while not is_told_to_stop():
        try:
            with explained_failures():
                poll()
        except UnavailableError as error:
            if not is_cut_off:
                log.warning("The worker is waiting for the database. %s", error)
            is_cut_off = True
        else:
            if is_cut_off:
                log.info("The database is back")
            is_cut_off = False
        time.sleep(_OUTAGE_POLL_SECONDS if is_cut_off else _POLL_SECONDS)


def _catch_stop_signals() -> Callable[[], bool]:
    # Not an Event: a handler that takes a lock can deadlock with the code that it interrupts.
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _frame: received.append(number))
    return lambda: bool(received)


def _sign_off(store: Store, worker_id: str) -> None:
    try:
        store.runs.hand_back(worker_id)
        store.workers.forget(worker_id)
    except UnavailableError as error:
        log.warning("Any job in hand will be taken over once the heartbeat expires. %s", error)
    log.info("Worker %s stopped", worker_id)
