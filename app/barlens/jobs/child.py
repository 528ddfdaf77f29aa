"""The training process. It alone opens OpenCL, and it touches no database."""

import faulthandler
import gc
import logging
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection

from barlens.compute.backend import Compute, open_compute
from barlens.compute.self_test import warm_up
from barlens.errors import BarlensError, LimitError
from barlens.jobs import confinement
from barlens.jobs.job import JobError, unexpected
from barlens.jobs.messages import ChildSetup, Progressed
from barlens.jobs.task import Task
from barlens.jobs.work import perform
from barlens.store.jobs import JobChunks
from barlens.store.runs import Success

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.05


class _Outbox:
    """Lets any thread send to the worker."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._stage = ""
        self._progress_due = 0.0

    def put_nowait(self, message: object) -> None:
        with self._lock:
            self._pipe.send(message)

    def progress(self, stage: str, share: float) -> None:
        if stage != self._stage or time.monotonic() >= self._progress_due:
            self._stage, self._progress_due = stage, time.monotonic() + _PROGRESS_SECONDS
            self.put_nowait(Progressed(stage, min(1.0, max(0.0, float(share)))))


def serve(pipe: Connection, setup: ChildSetup) -> None:
    """Answers each job's chunks with progress, then a Success or a JobError."""
    outbox = _Outbox(pipe)
    to_worker = QueueHandler(outbox)  # type: ignore[arg-type]  # It only calls put_nowait.
    logging.basicConfig(
        handlers=[to_worker], level=setup.log_level, format="%(message)s", force=True
    )
    logging.captureWarnings(True)
    faulthandler.enable()
    confinement.volunteer_for_out_of_memory_kill()
    compute = cache(partial(open_compute, setup.choice, setup.backend, slots=1))
    _warm_up(compute)
    # Only now, or on a busy machine the warm-up would take ten times as long.
    if setup.is_low_priority:
        confinement.lower_priority()
    log.info("The training process is ready")
    while True:
        try:
            outbox.put_nowait(_attempt(pipe.recv(), compute, outbox))
        except (EOFError, ConnectionError):
            return
        gc.collect()


def _warm_up(compute: Callable[[], Compute]) -> None:
    try:
        warm_up(compute())
    except BarlensError as error:
        log.warning("The device is not ready, and each job will try it again: %s", error)
    # What is loaded by now stays, and the collection after each job need not visit it.
    gc.collect()
    gc.freeze()


def _attempt(
    chunks: JobChunks, compute: Callable[[], Compute], outbox: _Outbox
) -> Success | JobError:
    try:
        return perform(Task.from_chunks(chunks), compute(), outbox.progress)
    except BarlensError as error:
        return JobError.of(error)
    except MemoryError:
        detail = "The worker has too little memory for this job. Use fewer rows or features."
        return JobError.of(LimitError("out_of_memory", detail))
    except Exception as error:
        log.exception("A job raised an unexpected error")
        return unexpected(error)
