"""Runs the fits of searches, and their verdicts, in a worker's training processes.

A small fit spends most of its time in Python, which keeps one core busy at most. So while the queue
hands a worker such fits one by one, its spare processes take others from the far end. They claim
nothing: a fit stays queued until it is saved, and saving it twice changes nothing.
"""

import logging
import random
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import orjson
from dbos import DBOS

from barlens.errors import UnavailableError
from barlens.jobs.child import CrashError, Progressed
from barlens.jobs.job import JobError, data_role
from barlens.jobs.runner import AbandonedError, LostError, Runner, crashed, persist
from barlens.research.searches.result import TRIAL_RESULTS, failed_trials
from barlens.settings import Settings
from barlens.store.chunks import Chunk
from barlens.store.database import Store
from barlens.store.jobs import JobChunks, OpenedMeanwhileError, Success
from barlens.store.transactions import DISK_FULL
from barlens.threads import usable_cores

log = logging.getLogger(__name__)

VERDICT = "verdict"
"""In a key, which is otherwise the job's id and the fit's number: `ID-3`."""

# Stops count as well as deaths, and restarting a fleet can stop the same fit several times.
_MOST_WORKERS = 10
# With less work left, a spare process would not repay its start.
_SECONDS_FOR_SPARES = 4
_POLL_SECONDS = 0.02


class Fits:
    def __init__(self, store: Store, runner: Runner, settings: Settings) -> None:
        self._store = store
        self._runner = runner
        self._most_seconds = settings.max_job_seconds
        self._spares = threading.Semaphore(min(settings.search_processes, usable_cores()) - 1)
        self._without_spares: str | None = None
        """The job in which a spare process last died, or ran out of time."""

    def run_in_turn(self, key: str, abandoned: threading.Event) -> None:
        """For the fit's own workflow."""
        started = time.monotonic()
        status = DBOS.get_workflow_status(key)
        if status and (status.recovery_attempts or 0) > _MOST_WORKERS:
            self.save(crashed("went down with its worker", _MOST_WORKERS), key, abandoned)
            return
        while not self._run(key, abandoned) and not abandoned.wait(_POLL_SECONDS):
            pass
        with suppress(UnavailableError):
            self._start_spares(_parts_of(key)[0], time.monotonic() - started)

    def save(self, outcome: Success | JobError, key: str, abandoned: threading.Event) -> None:
        job_id, number = _parts_of(key)
        if number is None:
            self._runner.record(outcome, job_id, None, abandoned)
            return
        if isinstance(outcome, JobError):
            log.warning("Fit %s failed: %s", key, outcome.detail)
            parts = persist(partial(self._as_failed, outcome, job_id, number), abandoned)
        else:
            parts = {role: listed[0] for role, listed in outcome.outputs.items()}
        save = partial(self._store.searches.save, job_id, number, parts)
        persist(save, abandoned, give_up_on=DISK_FULL)
        log.info("Fit %s ended", key)

    def _run(self, key: str, abandoned: threading.Event) -> bool:
        """False if it is not settled yet.

        Another process has it in hand, or it is a verdict that missed a search which just ended.
        """
        with self._runner.holding(key) as is_mine:
            if is_mine and (inputs := persist(partial(self._inputs, key), abandoned)):
                log.info("Fit %s started", key)
                try:
                    self.save(self._compute(inputs, _parts_of(key)[0], abandoned), key, abandoned)
                except LostError:
                    log.info("Fit %s was dropped, since its search has ended", key)
                except OpenedMeanwhileError:
                    return False
        return is_mine

    def _start_spares(self, job_id: str, seconds_a_fit: float) -> None:
        left = self._unsaved(job_id)
        if len(left) * seconds_a_fit < _SECONDS_FOR_SPARES or job_id == self._without_spares:
            return
        orders = self._store.searches.parts(job_id, "fits", left[:1])
        if orders and orjson.loads(orders[0].content).get("is_small"):
            for _ in left[1:]:
                if not self._spares.acquire(blocking=False):
                    break
                threading.Thread(target=self._run_spare, args=(job_id,), daemon=True).start()

    def _run_spare(self, job_id: str) -> None:
        """Makes way for ordinary jobs. Whatever it fails at is left to the fit's own workflow."""
        closed = self._runner.children.closed
        try:
            while not self._runner.has_job and len(left := self._unsaved(job_id)) > 1:
                # At random, so that other workers' spare processes seldom choose the same.
                key = f"{job_id}-{random.choice(left[len(left) // 2 :])}"
                if self._run(key, closed):
                    DBOS.cancel_workflow(key)
                else:
                    closed.wait(_POLL_SECONDS)
        except Exception as error:
            log.info("A spare process leaves job %s: %r", job_id, error)
            self._without_spares = job_id
        finally:
            self._spares.release()

    def _unsaved(self, job_id: str) -> list[int]:
        """None once the search has ended."""
        numbers = partial(self._store.searches.numbers, job_id)
        return sorted(numbers("fits") - numbers("results"))

    def _compute(
        self, inputs: JobChunks, job_id: str, abandoned: threading.Event
    ) -> Success | JobError:
        def tick(_: Progressed | None) -> None:
            if abandoned.is_set():
                raise AbandonedError
            with suppress(UnavailableError):
                if job_id not in self._store.runs.open_jobs():
                    raise LostError

        try:
            with self._runner.children.borrow() as child:
                return child.perform("search", inputs, self._most_seconds, tick)
        except CrashError as crash:
            log.warning("The process of a fit of job %s %s", job_id, crash)
            raise

    def _inputs(self, key: str) -> JobChunks:
        """Only the data that the fit reads. Nothing if it is saved, or its job has ended."""
        (job_id, number), jobs, searches = _parts_of(key), self._store.jobs, self._store.searches
        if not (order := searches.parts(job_id, "fits", [number or 0])):
            return {}
        fit = orjson.loads(order[0].content)
        if number is None:
            lock = int(np.datetime64(fit["edges"][-1], "us").astype(np.int64))
            inputs = {**jobs.chunks(job_id), "openings": searches.openings_since(lock)}
        elif searches.parts(job_id, "results", [number]):
            return {}
        else:
            searches.begin(job_id)
            inputs = {"fit": order}
            for role in ("order", *map(data_role, fit["places"])):
                inputs |= jobs.chunks(job_id, role)
        return inputs if job_id in self._store.runs.open_jobs() else {}

    def _as_failed(self, error: JobError, job_id: str, number: int) -> dict[str, Chunk]:
        trials = trials_in(self._store.searches.parts(job_id, "fits", [number]))
        results = failed_trials((values for _, values in trials), error.code, error.detail)
        return {"results": Chunk.of(TRIAL_RESULTS.dump_json(results)), "evidence": Chunk.of(b"")}


def _parts_of(key: str) -> tuple[str, int | None]:
    """The job's id, and the fit's number or None for the verdict."""
    job_id, _, number = key.partition("-")
    return job_id, None if number == VERDICT else int(number)


def trials_in(fits: list[Chunk]) -> list[Any]:
    return [trial for fit in fits for trial in orjson.loads(fit.content)["trials"]]
