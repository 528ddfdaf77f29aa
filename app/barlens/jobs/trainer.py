"""The worker's handle on one training process, which it can kill at any moment."""

import logging
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue

from barlens.jobs.job import JobError
from barlens.jobs.messages import ChildSetup, Progressed, run_child
from barlens.store.jobs import JobChunks
from barlens.store.runs import Success

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Crash:
    cause: str


Outcome = Success | JobError | Crash


class Trainer:
    def __init__(self, setup: ChildSetup) -> None:
        # A fork hangs once any OpenCL device has been listed.
        spawning = multiprocessing.get_context("spawn")
        self._pipe, child_end = spawning.Pipe()
        self._process = spawning.Process(target=run_child, args=(child_end, setup), name="trainer")
        self._messages: SimpleQueue[Progressed | Outcome] = SimpleQueue()
        self._started = threading.Event()
        self.was_killed = False
        self.has_ended = False
        self._thread = threading.Thread(target=self._accompany, args=(child_end,), daemon=True)
        self._thread.start()
        self._started.wait()

    def run(self, chunks: JobChunks, report: Callable[[Progressed], None]) -> Outcome:
        """Blocks. Calls `report` with the newest progress, a few times a second at most."""
        # If the process is dead, its Crash is on the way.
        with suppress(OSError):
            self._pipe.send(chunks)
        del chunks
        unreported, report_due = None, time.monotonic() + _REPORT_SECONDS
        while True:
            with suppress(Empty):
                message = self._messages.get(timeout=max(0, report_due - time.monotonic()))
                if not isinstance(message, Progressed):
                    return message
                unreported = message
            if time.monotonic() >= report_due:
                if unreported:
                    report(unreported)
                unreported, report_due = None, time.monotonic() + _REPORT_SECONDS

    def kill(self) -> None:
        self.was_killed = True
        if self._process.pid is not None:
            self._process.kill()

    def join(self) -> None:
        self._thread.join()

    def _accompany(self, child_end: Connection) -> None:
        """Starts, hears and reaps the process, on a thread that lasts exactly as long as it."""
        try:
            with child_end:
                self._process.start()
        except OSError as error:
            self._end(f"could not start: {error}")
            return
        finally:
            self._started.set()
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._receive()
        except Exception:
            # Such as an answer too large for memory. The job must still hear of an end.
            log.exception("The training process could not be heard")
            self.kill()
        self._process.join()
        self._end(_cause(self._process.exitcode))

    def _receive(self) -> None:
        message = self._pipe.recv()
        if isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
        else:
            self._messages.put(message)

    def _end(self, cause: str) -> None:
        self.has_ended = True
        self._messages.put(Crash(cause))


def _cause(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"exited with status {exit_code}"
    hint = ", as happens when memory runs out" if -exit_code == signal.SIGKILL else ""
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
