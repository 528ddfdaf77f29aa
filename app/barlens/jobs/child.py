"""The training process, which alone opens OpenCL and touches no database, and its worker's handle.

The process sends None when it is ready. The worker then sends a job's kind and chunks, which it
answers with progress, then with a Success or a JobError.
"""

import faulthandler
import gc
import importlib
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from barlens import processes
from barlens.compute.devices import DeviceChoice
from barlens.errors import BarlensError, LimitError
from barlens.jobs.job import JobError, JobKind
from barlens.settings import Settings
from barlens.store.jobs import JobChunks, Success
from barlens.threads import usable_cores

if TYPE_CHECKING:
    from barlens.compute.backend import Compute

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.05
_TICK_SECONDS = 0.2
_MOST_IDLE_BYTES = 500 << 20


@dataclass(frozen=True)
class Progressed:
    stage: str
    share: float


class CrashError(Exception):
    """The training process ended. The message says how."""


class OvertimeError(Exception):
    """The training process is still at work, and its time is up."""


class Child:
    """The worker's handle on one training process, which it can kill at any moment."""

    def __init__(self, settings: Settings, choice: DeviceChoice) -> None:
        self._pipe, child_end = processes.SPAWNING.Pipe()
        self._process = processes.SPAWNING.Process(
            target=_serve, args=(child_end, settings, choice), name="trainer"
        )
        self._messages: SimpleQueue[Progressed | Success | JobError | CrashError] = SimpleQueue()
        self._started, self._is_listening = threading.Event(), threading.Event()
        self.is_usable = True
        self._thread = threading.Thread(target=self._accompany, args=(child_end,), daemon=True)
        self._thread.start()
        self._started.wait()

    def perform(
        self,
        kind: JobKind,
        chunks: JobChunks,
        seconds: float,
        tick: Callable[[Progressed | None], None],
    ) -> Success | JobError:
        """Blocks. Calls `tick` a few times a second, with the newest progress if there is any.

        The `seconds` count from when the process is ready, so its start costs the job none.
        """
        while self.is_usable and not self._is_listening.wait(_TICK_SECONDS):
            tick(None)
        # If the process is dead, its CrashError is on the way.
        if self.is_usable:
            with suppress(OSError):
                self._pipe.send((kind, chunks))
        del chunks
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            progress, due = None, time.monotonic() + _TICK_SECONDS
            with suppress(Empty):
                while (left := due - time.monotonic()) > 0:
                    message = self._messages.get(timeout=left)
                    if isinstance(message, CrashError):
                        raise message
                    if not isinstance(message, Progressed):
                        return message
                    progress = message
            tick(progress)
        raise OvertimeError

    def kill(self) -> None:
        """Returns once the process is gone."""
        if self._process.pid is not None:
            self._process.kill()
        self._thread.join()

    def _accompany(self, child_end: Connection) -> None:
        """Starts, hears and reaps the process, on a thread that lasts exactly as long as it."""
        try:
            with child_end:
                processes.start_deaf_to_ctrl_c(self._process)
        except OSError as error:
            self._end(f"could not start: {error}")
            return
        finally:
            self._started.set()
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._pass_on(processes.receive(self._pipe, self._process))
        except Exception:
            # Such as an answer too large for memory. The job must still hear of an end.
            log.exception("The training process could not be heard")
            self._process.kill()
        self._process.join()
        self._end(processes.cause_of_end(self._process.exitcode))

    def _pass_on(self, message: logging.LogRecord | Progressed | Success | JobError | None) -> None:
        if message is None:
            self._is_listening.set()
        elif isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
        else:
            self._messages.put(message)

    def _end(self, cause: str) -> None:
        self.is_usable = False
        self._messages.put(CrashError(cause))


class _Outbox:
    """Lets any thread of the training process send to the worker."""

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


def _serve(pipe: Connection, settings: Settings, choice: DeviceChoice) -> None:
    """The training process's entry point."""
    processes.die_with_parent()
    processes.volunteer_for_out_of_memory_kill()
    faulthandler.enable()
    outbox = _Outbox(pipe)
    to_worker = QueueHandler(outbox)  # type: ignore[arg-type]  # It only calls put_nowait.
    level = settings.log_level.upper()
    logging.basicConfig(handlers=[to_worker], level=level, format="%(message)s", force=True)
    logging.captureWarnings(True)
    compute = _warm_up(settings, choice)
    # Only now, or on a busy machine the warm-up would take ten times as long.
    if settings.training_priority == "low":
        processes.lower_priority()
    log.info("The training process is ready")
    outbox.put_nowait(None)
    with suppress(EOFError, ConnectionError):
        while True:
            outbox.put_nowait(_perform(compute, outbox, *pipe.recv()))
            processes.release_memory(_MOST_IDLE_BYTES)


def _warm_up(settings: Settings, choice: DeviceChoice) -> Callable[[], "Compute"]:
    """Loads what the worker itself never needs, so that the first job does not wait for it."""
    from barlens.compute.backend import open_compute
    from barlens.compute.self_test import warm_up

    for module in ("barlens.jobs.kinds", "barlens.research.searches.conclusion"):
        importlib.import_module(module)
    compute = cache(partial(open_compute, choice, settings.backend, slots=usable_cores()))
    try:
        warm_up(compute())
    except BarlensError as error:
        log.warning("The device is not ready, and each job will try it again: %s", error)
    # What is loaded by now stays, and the collection after each job need not visit it.
    gc.collect()
    gc.freeze()
    return compute


def _perform(
    compute: Callable[[], "Compute"], outbox: _Outbox, kind: JobKind, chunks: JobChunks
) -> Success | JobError:
    from barlens.jobs.kinds import KINDS, Task

    try:
        outbox.progress("load", 0)
        task = Task.from_chunks(KINDS[kind].request, chunks)
        return KINDS[kind].perform(task, compute(), outbox.progress)
    except MemoryError:
        detail = "The worker has too little memory for this job. Use fewer rows or features."
        return JobError.of(LimitError("out_of_memory", detail))
    except Exception as error:
        return JobError.of(error)
