"""The workflows of a search: one that follows it, and a child for each fit and for the verdict.

The children share the queue of ordinary jobs, behind all of those, so any worker takes them.
"""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import orjson
from dbos import DBOS
from dbos import error as dbos_errors

from barlens.errors import UnavailableError
from barlens.jobs.child import CrashError, Progressed
from barlens.jobs.job import JobError, data_role
from barlens.jobs.queue import RUN_FIT, RUN_SEARCH, Body, Workflow, enqueue_child
from barlens.jobs.runner import (
    MAX_ATTEMPTS,
    AbandonedError,
    LostError,
    Runner,
    attempt,
    crashed,
    on_thread,
    persist,
    timed_out,
)
from barlens.research.searches.result import TRIAL_RESULTS, SoFar, TrialResult, failed_trials
from barlens.settings import Settings
from barlens.store.chunks import Chunk
from barlens.store.database import Store
from barlens.store.jobs import JobChunks, OpenedMeanwhileError, Success
from barlens.store.transactions import DISK_FULL

log = logging.getLogger(__name__)

_VERDICT = "verdict"
# The verdict's one fit, against the walk-forward of a trial.
_VERDICT_IN_FITS = 0.5
# Stops count as well as deaths, and restarting a fleet can stop the same fit several times.
_MOST_WORKERS = 10
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1.0


class Searches:
    def __init__(self, store: Store, runner: Runner, settings: Settings) -> None:
        self._store = store
        self._runner = runner
        self._most_seconds = settings.max_job_seconds
        self.workflows: dict[Workflow, Body] = {
            RUN_SEARCH: partial(self._or_fail, self._run_search),
            RUN_FIT: partial(self._or_fail, self._run_fit),
        }

    async def _or_fail(self, body: Body, key: str) -> None:
        """Nothing else would end a job whose workflow had stopped on an error."""
        try:
            await body(key)
        except Exception as fault:
            job_id = key.partition("-")[0]
            await on_thread(partial(self._runner.fail, JobError.of(fault)), job_id)

    async def _run_search(self, job_id: str) -> None:
        fits = await DBOS.run_step_async({"name": "count"}, on_thread, self._count_fits, job_id)
        keys = [f"{job_id}-{number}" for number in range(fits)]
        # Each search's first fit comes before any search's second, so a small one need not wait.
        for priority, key in enumerate(keys, start=2):
            await enqueue_child(RUN_FIT, key, priority)
        if await DBOS.run_step_async({"name": "follow"}, self._follow, job_id, fits):
            await enqueue_child(RUN_FIT, f"{job_id}-{_VERDICT}", priority=1)
        else:
            await DBOS.cancel_workflows_async(keys)

    async def _run_fit(self, key: str) -> None:
        """Each has the whole time limit. One that fails is listed, and the search goes on."""
        try:
            if not await attempt(self._attempt, key, self._most_seconds):
                await on_thread(partial(self._save, timed_out(self._most_seconds)), key)
        except dbos_errors.DBOSMaxStepRetriesExceeded as spent:
            await on_thread(partial(self._save, crashed(str(spent.errors[-1]), MAX_ATTEMPTS)), key)

    def _count_fits(self, job_id: str, abandoned: threading.Event) -> int:
        return len(persist(partial(self._store.searches.numbers, job_id, "fits"), abandoned))

    async def _follow(self, job_id: str, fits: int) -> bool:
        """Keeps the job's row up to date. True once every fit is saved, and False if it ends."""
        tally, pause = _Tally(self._store, job_id, fits), _SHORTEST_POLL_SECONDS
        while not (fits and len(tally.saved) == fits):
            await asyncio.sleep(pause)
            pause = _LONGEST_POLL_SECONDS
            with suppress(UnavailableError):
                if (soon := await asyncio.to_thread(tally.update)) is None:
                    return False
                # Often at the start and near the end, when someone may be waiting.
                pause = min(max(soon / 20, _SHORTEST_POLL_SECONDS), pause)
        return True

    def _attempt(self, key: str, abandoned: threading.Event) -> None:
        while inputs := persist(partial(self._inputs, key), abandoned):
            status = DBOS.get_workflow_status(key)
            if status and (status.recovery_attempts or 0) > _MOST_WORKERS:
                self._save(crashed("went down with its worker", _MOST_WORKERS), key, abandoned)
                return
            log.info("Fit %s started", key)
            # A verdict is reached again if another search has opened its locked dates meanwhile.
            with suppress(OpenedMeanwhileError):
                with suppress(LostError):
                    self._save(self._compute(inputs, _parts_of(key)[0], abandoned), key, abandoned)
                return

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

    def _save(self, outcome: Success | JobError, key: str, abandoned: threading.Event) -> None:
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

    def _as_failed(self, error: JobError, job_id: str, number: int) -> dict[str, Chunk]:
        trials = _trials_in(self._store.searches.parts(job_id, "fits", [number]))
        results = failed_trials((values for _, values in trials), error.code, error.detail)
        return {"results": Chunk.of(TRIAL_RESULTS.dump_json(results)), "evidence": Chunk.of(b"")}


def _parts_of(key: str) -> tuple[str, int | None]:
    """The job's id, and the fit's number or None for the verdict."""
    job_id, _, number = key.partition("-")
    return job_id, None if number == _VERDICT else int(number)


def _trials_in(fits: list[Chunk]) -> list[Any]:
    return [trial for fit in fits for trial in orjson.loads(fit.content)["trials"]]


@dataclass
class _Tally:
    store: Store
    job_id: str
    fits: int
    saved: set[int] = field(default_factory=set)
    results: list[TrialResult] = field(default_factory=list)
    trials: int = 0
    expected_end: float | None = None
    report_due: float = 0

    def update(self) -> float | None:
        """The seconds from the search's start or to its end, whichever is less. None after it."""
        job, searches = self.store.jobs.get(self.job_id), self.store.searches
        if job is None or job["finished_at"]:
            return None
        now = time.time()
        if not self.trials:
            self.trials = len(_trials_in(searches.parts(self.job_id, "fits", range(self.fits))))
        started: float = job["started_at"] or job["created_at"]
        if new := searches.numbers(self.job_id, "results") - self.saved:
            for part in searches.parts(self.job_id, "results", new):
                self.results += TRIAL_RESULTS.validate_json(part.content)
            self.saved |= new
            self.expected_end = started + (now - started) / self._share
        left = None if self.expected_end is None else max(0, self.expected_end - now)
        if job["started_at"] and (new or now >= self.report_due):
            self._report(left)
            self.report_due = now + _LONGEST_POLL_SECONDS
        return now - started if left is None else min(left, now - started)

    @property
    def _share(self) -> float:
        return len(self.saved) / (self.fits + _VERDICT_IN_FITS)

    def _report(self, seconds_left: float | None) -> None:
        scored = [result for result in self.results if result.error is None]
        so_far = SoFar(
            trials=self.trials,
            finished=len(self.results),
            failed=len(self.results) - len(scored),
            seconds_left=seconds_left and round(seconds_left, 1),
            best=min(scored, key=lambda result: result.rank, default=None),
        )
        is_last = len(self.saved) == self.fits
        stage = "locked rows" if is_last else f"{so_far.finished} of {so_far.trials} trials"
        self.store.searches.report(self.job_id, stage, self._share, so_far.model_dump(mode="json"))
