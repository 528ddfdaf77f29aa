"""The workflows of a search: one that follows it, and a child for each fit and for the verdict.

The children share the queue of ordinary jobs, behind all of those, so any worker takes them.
"""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from dbos import DBOS
from dbos import error as dbos_errors

from barlens.errors import UnavailableError
from barlens.jobs.fits import VERDICT, Fits, trials_in
from barlens.jobs.job import JobError
from barlens.jobs.queue import RUN_FIT, RUN_SEARCH, Body, Workflow, enqueue_child
from barlens.jobs.runner import (
    MAX_ATTEMPTS,
    Runner,
    attempt,
    crashed,
    on_thread,
    persist,
    timed_out,
)
from barlens.research.searches.result import TRIAL_RESULTS, SoFar, TrialResult
from barlens.settings import Settings
from barlens.store.database import Store

# The verdict's one fit, against the walk-forward of a trial.
_VERDICT_IN_FITS = 0.5
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1.0


class Searches:
    def __init__(self, store: Store, runner: Runner, settings: Settings) -> None:
        self._store = store
        self._runner = runner
        self._fits = Fits(store, runner, settings)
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
            await enqueue_child(RUN_FIT, f"{job_id}-{VERDICT}", priority=1)
        else:
            await DBOS.cancel_workflows_async(keys)

    async def _run_fit(self, key: str) -> None:
        """Each has the whole time limit. One that fails is listed, and the search goes on."""
        try:
            if not await attempt(self._fits.run_in_turn, key, self._most_seconds):
                await on_thread(partial(self._fits.save, timed_out(self._most_seconds)), key)
        except dbos_errors.DBOSMaxStepRetriesExceeded as spent:
            error = crashed(str(spent.errors[-1]), MAX_ATTEMPTS)
            await on_thread(partial(self._fits.save, error), key)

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
            self.trials = len(trials_in(searches.parts(self.job_id, "fits", range(self.fits))))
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
