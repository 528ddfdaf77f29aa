"""What follows an append: a challenger's verdict, the next retraining, and the alarms.

A review can run at any time, in any process, and twice at once. It reads a watch, works outside
any transaction, and saves only if nobody else has. So a killed one is simply done again.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from barlens.compute.backend import Compute
from barlens.datasets import Datasets
from barlens.errors import (
    BarlensError,
    ConflictError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
)
from barlens.jobs.submit import Jobs
from barlens.live import alarms, staleness
from barlens.live.challengers import Shadow, challenger_request, verdict
from barlens.live.forecasts import Forecaster, may_pass, stored_version
from barlens.live.journal import Entries, iso_time, read_entries
from barlens.live.settlement import settle
from barlens.live.watch import Alarm, AlarmCode, Step, StepEvent
from barlens.live.webhooks import new_event
from barlens.models.request import TrainingRequest
from barlens.serving.cache import ModelCache
from barlens.store.database import Store
from barlens.store.transactions import AnyRow
from barlens.store.watches import Event, WatchEdit

_STEPS_KEPT = 200
_RETIRED_KEPT = 20
_MOST_SHADOW_BARS = 20_000
_QUEUE_RETRY_SECONDS = 5

log = logging.getLogger(__name__)

# A review that finds one of these changed starts again.
_MUST_HOLD = ("id", "revision", "served")


@dataclass(frozen=True)
class Resources:
    """What watches draw on, in the API and in a worker alike."""

    store: Store
    datasets: Datasets
    models: ModelCache
    compute: Compute
    jobs: Jobs


class Lineage(BaseModel):
    """What a watch remembers of its versions. Times are those of bars, in microseconds."""

    active: int
    judged_after: int
    """Alarms go by later bars only: those since a version was last activated by hand."""
    rounds: int = 0
    request: dict[str, Any] | None = None
    """Of a retraining that has begun and not ended."""
    rival: int | None = None
    """The version that the newest retraining was made from."""
    trained_until: int = 0
    failure: str | None = None
    promoted: list[int] = []
    history: list[Step] = []


def review(resources: Resources, name: str) -> None:
    """Brings a watch up to date, if it still exists."""
    while True:
        with resources.store.watches.view() as view:
            if (watch := view.get(name)) is None:
                return
            recent = read_entries(view, watch, most=alarms.RECENT_BARS)
        if _Review(resources, watch, recent).run():
            return


class _Review:
    def __init__(self, resources: Resources, watch: AnyRow, recent: Entries) -> None:
        self._resources, self._watch, self._recent = resources, watch, recent
        self._lineage = Lineage.model_validate(watch.lineage)
        self._job: str | None = watch.job
        self._challenger: int | None = watch.challenger
        self._alarms: list[dict[str, Any]] = watch.alarms
        self._review_at: float | None = None
        self._has_started = False
        self._to_delete: list[int] = []
        self._events: list[Event] = []

    def run(self) -> bool:
        """False if there is more to do."""
        watch, lineage = self._watch, self._lineage
        if watch.served != lineage.active:
            self._note_activation()
        if lineage.request:
            self._follow_retraining(lineage.request)
        if not watch.retrain_every:
            lineage.failure = None
            if self._challenger:
                self._turn_down("The watch no longer retrains.")
        elif watch.due_time is not None and not lineage.request:
            self._start_round()
        self._check_alarms()
        # A request is saved before it is sent, so that a repeat is the very same request.
        return self._save() and not self._has_started

    def _note_activation(self) -> None:
        watch, lineage = self._watch, self._lineage
        by_others = self._recent["time"][self._recent["version"] != watch.served]
        lineage.judged_after = int(by_others.max(initial=lineage.judged_after))
        lineage.active = watch.served
        self._note("activated", watch.served, "It was activated from outside this watch.")
        if self._challenger == watch.served:
            self._challenger = None

    def _follow_retraining(self, request: dict[str, Any]) -> None:
        jobs, lineage = self._resources.jobs, self._lineage
        try:
            if self._job is None:
                key = f"watch {self._watch.id} {lineage.rounds}"
                self._job = jobs.train(_validated(request), key).id
            job = jobs.get(self._job)
        except OverloadedError:
            self._review_at = time.time() + _QUEUE_RETRY_SECONDS
        except BarlensError as error:
            self._fail(error)
        else:
            if job.state == "succeeded":
                self._challenger = job.version
                self._job = lineage.request = lineage.failure = None
            elif job.is_finished:
                detail = job.error.detail if job.error else "It was cancelled."
                self._fail(BarlensError(job.state, f"Job {job.id}: {detail}"))

    def _fail(self, error: BarlensError) -> None:
        if may_pass(error):
            raise error
        self._job = self._lineage.request = None
        self._lineage.failure = error.detail
        self._note("failed", None, error.detail)

    def _start_round(self) -> None:
        watch, lineage = self._watch, self._lineage
        if self._challenger:
            self._judge(self._challenger)
        self._has_started = True
        lineage.rounds += 1
        lineage.rival, lineage.trained_until = lineage.active, watch.due_time
        try:
            active = self._resources.models.get(f"{watch.model}@{lineage.active}")
            lineage.request = challenger_request(active, watch.dataset, watch.due_time)
        except BarlensError as error:
            self._fail(error)
        else:
            reason = f"A challenger to version {lineage.active} is trained up to this bar."
            self._note("retraining", None, reason, watch.due_time)

    def _judge(self, version: int) -> None:
        watch, lineage = self._watch, self._lineage
        if lineage.rival != lineage.active:
            self._turn_down(f"Version {lineage.active} was activated after its training began.")
            return
        active, challenger = (
            stored_version(self._resources.models, watch.model, each)
            for each in (lineage.active, version)
        )
        if active is None or challenger is None:
            self._turn_down("It or the active version cannot be loaded.")
            return
        infos = active.model.info, challenger.model.info
        is_promoted, reason = verdict(watch.promote, *infos, self._shadow(version))
        if not is_promoted:
            self._turn_down(reason)
            return
        self._note("promoted", version, reason, watch.due_time)
        self._tell("promotion", {"version": version, "previous": lineage.active, "reason": reason})
        lineage.active, self._challenger = version, None
        promoted = [*lineage.promoted, version]
        self._to_delete += promoted[: -_RETIRED_KEPT - 1]
        lineage.promoted = promoted[-_RETIRED_KEPT - 1 :]

    def _shadow(self, version: int) -> Shadow:
        """Made now and not bar by bar, so it does not depend on how long the training took."""
        resources, watch = self._resources, self._watch
        with resources.store.watches.view() as view:
            first, now = self._lineage.trained_until + 1, view.get(watch.name) or watch
            entries = read_entries(view, now, first, watch.due_time, _MOST_SHADOW_BARS)
        if not len(entries):
            return Shadow(None, entries)
        plan = watch.plans[min(entries["era"][-1], len(watch.plans) - 1)]
        settled = settle(entries, plan, resources.datasets, watch.dataset, is_cut_off=True)
        forecaster = Forecaster(
            resources.models, resources.compute, resources.datasets, watch.dataset
        )
        forecast = forecaster.earlier(watch.model, version, entries["time"].copy())
        return Shadow(settled, forecast())

    def _turn_down(self, reason: str) -> None:
        assert self._challenger is not None
        self._note("turned_down", self._challenger, reason, self._watch.due_time)
        self._to_delete.append(self._challenger)
        self._challenger = None

    def _check_alarms(self) -> None:
        standing = {alarm["code"]: alarm for alarm in self._alarms}
        entries = self._recent[self._recent["time"] > self._lineage.judged_after]
        details: dict[AlarmCode, str | None] = {
            "stale": self._staleness(),
            "unfamiliar": alarms.unfamiliar(entries, "unfamiliar" in standing),
            **self._performance(entries, set(standing)),
            "retraining_failed": self._lineage.failure,
        }
        self._alarms = []
        for code, detail in details.items():
            if detail:
                since = standing[code]["since"] if code in standing else datetime.now(UTC)
                alarm = Alarm(code=code, since=since, detail=detail).model_dump(mode="json")
                self._alarms.append(alarm)
                if code not in standing:
                    self._tell("alarm", alarm)
            elif code in standing:
                self._tell("alarm_cleared", standing[code])

    def _staleness(self) -> str | None:
        watch, datasets = self._watch, self._resources.datasets
        spacing = datasets.describe(watch.dataset).spacing_seconds
        info, bars, _ = datasets.tail(watch.dataset, staleness.history_bars(spacing))
        silent_since = max(watch.arrived_at or 0, watch.created_at)
        stale_at = silent_since + staleness.longest_silence(bars.times, spacing)
        if time.time() < stale_at:
            self._review_at = min(stale_at, self._review_at or stale_at)
            return None
        return (
            f"No new bar has arrived since {datetime.fromtimestamp(silent_since, UTC):%F %T} UTC, "
            f"which is longer than the market's usual pauses. The newest is {info.last_time}."
        )

    def _performance(self, entries: Entries, standing: set[str]) -> dict[AlarmCode, str | None]:
        watch = self._watch
        nothing: dict[AlarmCode, str | None] = {"decay": None, "drawdown": None}
        entries = entries[entries["era"] == watch.era]
        plan, datasets = watch.plans[watch.era], self._resources.datasets
        settled = settle(entries, plan, datasets, watch.dataset, alarms.CONTEXT_BARS)
        if settled is None:
            return nothing
        active = stored_version(self._resources.models, watch.model, self._lineage.active)
        if active is None or (model := active.model).baseline is None:
            return nothing
        net = settled.net_bps()
        tested = np.empty(0) if model.trades is None else model.trades.net_bps
        return {
            "decay": alarms.decay(settled.scored(model.baseline), model.info, "decay" in standing),
            "drawdown": alarms.drawdown(net[~np.isnan(net)], tested, "drawdown" in standing),
        }

    def _save(self) -> bool:
        """False if the watch has changed under this review."""
        watch = self._watch
        values = {
            "review_at": self._review_at,
            "job": self._job,
            "challenger": self._challenger,
            "alarms": self._alarms,
            "lineage": self._lineage.model_dump(mode="json"),
        }
        changes = {name: new for name, new in values.items() if new != getattr(watch, name)}
        if not changes and watch.unreviewed_at is None:
            return True
        with self._resources.store.watches.edit() as edit:
            now = edit.get(watch.name)
            if not now or any(getattr(now, c) != getattr(watch, c) for c in _MUST_HOLD):
                return False
            edit.update_review(watch.name, revision=watch.revision + 1, **changes)
            done: dict[str, Any] = {"watch": watch.name}
            if now.appends == watch.appends:
                done["unreviewed_at"] = None
            if self._has_started and now.due_time == watch.due_time:
                done["due_time"] = None
            edit.update([done] if len(done) > 1 else [])
            edit.add_events(self._events if now.webhook else [])
            self._change_versions(edit)
        for event in self._events:
            log.info("Watch %s: %s", watch.name, event.body.decode())
        if self._to_delete or self._lineage.active != watch.served:
            self._resources.models.refresh()
        return True

    def _change_versions(self, edit: WatchEdit) -> None:
        if self._lineage.active != self._watch.served:
            edit.activate(self._watch.model, self._lineage.active)
        for version in self._to_delete:
            discard(edit, self._watch.model, version)

    def _note(
        self, event: StepEvent, version: int | None, reason: str, bar: int | None = None
    ) -> None:
        when = iso_time(self._watch.last_time if bar is None else bar)
        step = Step(event=event, version=version, time=when, at=datetime.now(UTC), reason=reason)
        self._lineage.history = [*self._lineage.history[1 - _STEPS_KEPT :], step]

    def _tell(self, kind: str, data: dict[str, Any]) -> None:
        self._events.append(new_event(self._watch.name, kind, {"model": self._watch.model, **data}))


def discard(edit: WatchEdit, model: str, version: int) -> None:
    """Leaves a version that is active, or that a watch uses."""
    with suppress(ConflictError, NotFoundError):
        edit.delete_version(model, version)


def _validated(request: dict[str, Any]) -> TrainingRequest:
    try:
        return TrainingRequest.model_validate_json(orjson.dumps(request))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InvalidInputError(
            "cannot_retrain", f"The model's request is no longer valid: {place}: {fault['msg']}."
        ) from None
