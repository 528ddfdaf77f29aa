"""Journals a dataset's new bars, in the transaction that stores them: both happen, or neither."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from barlens.arrays import Indices
from barlens.datasets import DatasetInfo, Datasets
from barlens.errors import ConflictError, LimitError
from barlens.live.forecasts import Answer, Forecaster, as_entry, stored_version
from barlens.live.journal import NO_ENTRIES, Entries, newest_time, read_entries, with_entries
from barlens.live.review import Resources, review
from barlens.live.settlement import settles_alike, settling_plan
from barlens.live.webhooks import new_event
from barlens.market.table import Table
from barlens.market.times import in_microseconds
from barlens.store.transactions import AnyRow
from barlens.store.watches import Event, Page, WatchEdit

_MOST_FORECASTS = 2_000_000
# Other writers wait while these are made. More are made between two transactions.
_MOST_QUICK_FORECASTS = 20_000
_UNFINISHED = ("forming_bar", "future_bar")


@dataclass
class Progress:
    """The columns of a watch that an append changes. Times are in microseconds."""

    last_time: int
    """Of the journal's newest bar."""
    version: int
    """The last to have made an entry."""
    era: int = 0
    """A new one begins when a version has other labels or costs than the last."""
    forming_time: int | None = None
    """A bar that is stored, and will be journalled once it has closed."""
    due_time: int | None = None
    """The bar at which a retraining fell due, until a review starts it."""
    bars: int = 0
    counted: int = 0
    """Toward the next retraining."""
    appends: int = 0
    unreviewed_at: float | None = None
    answer: Answer | None = None
    """For the bar at `last_time`, to be given again when an append is repeated."""
    open_page: bytes = b""


class Arrival(NamedTuple):
    dataset: str
    sent: Table
    store: Callable[[Datasets], DatasetInfo]
    """Adds the sent rows to the dataset, or puts them in place of its own."""
    replaces: bool = False


Receipt = tuple[DatasetInfo, list[Answer]]
"""The dataset's reply, and each of its watches' answer for the newest bar."""


LateEntries = dict[tuple[str, str, int, bytes], Entries]
"""By what they follow from: the dataset's hash, the model, its version and the bars' times."""


class Postponed(Exception):  # noqa: N818
    """Rolls the transaction back, so that other writers need not wait for this `work`."""

    def __init__(self, work: Sequence[Callable[[], object]]) -> None:
        self.work = work


class Feed:
    """Arrivals for different datasets, in one transaction.

    With `may_postpone`, `take` raises `Postponed` where slow work must come first. That work fills
    `late_entries` for the next try.
    """

    def __init__(
        self, resources: Resources, edit: WatchEdit, late_entries: LateEntries, may_postpone: bool
    ) -> None:
        self._resources, self._edit = resources, edit
        self._late_entries, self._may_postpone = late_entries, may_postpone
        self._datasets = resources.datasets.within(edit)
        self._answers: dict[tuple[str, str, int], Answer] = {}
        self._changes: list[dict[str, Any]] = []
        self._pages: list[Page] = []
        self._events: list[Event] = []

    def take(self, arrivals: Sequence[Arrival]) -> list[Receipt]:
        watches = self._edit.of_datasets([arrival.dataset for arrival in arrivals])
        if self._may_postpone:
            self._require_verdicts(watches)
        receipts = [
            self._take(arrival, [watch for watch in watches if watch.dataset == arrival.dataset])
            for arrival in arrivals
        ]
        self._edit.update(self._changes)
        self._edit.add_pages(self._pages)
        self._edit.add_events(self._events)
        return receipts

    def _require_verdicts(self, watches: Sequence[AnyRow]) -> None:
        """A challenger that is due may have to forecast the next bar.

        Live, a worker has long judged it. In a replay the next bar comes first.
        """
        due = (watch.name for watch in watches if watch.due_time is not None)
        if owing := [name for name in due if not self._edit.is_training(name)]:
            raise Postponed([partial(review, self._resources, name) for name in owing])

    def _take(self, arrival: Arrival, watches: Sequence[AnyRow]) -> Receipt:
        if not watches:
            return arrival.store(self._datasets), []
        before = self._datasets.describe(arrival.dataset)
        # The reply to a repeat describes the dataset as it was then.
        reply, info = arrival.store(self._datasets), self._datasets.describe(arrival.dataset)
        if arrival.replaces:
            self._require_same_market(watches, info)
        newest, times = newest_time(info), in_microseconds(arrival.sent.times)
        later = times[times > newest_time(before)]
        # Feeds send old bars again with each new one, and those need no look-up.
        if not arrival.replaces and info.rows == before.rows + len(later):
            times = later
        pending = [self._unjournalled(watch, times, newest) for watch in watches]
        if (forecasts := sum(map(len, pending))) > _MOST_FORECASTS:
            raise LimitError(
                "too_many_forecasts",
                f"The dataset's watches would forecast {forecasts:,} bars at once, and the limit "
                f"is {_MOST_FORECASTS:,}. Append fewer bars at a time.",
            )
        late = self._forecast_late(watches, [times[times < newest] for times in pending], info)
        return reply, [
            self._advance(watch, entries, newest, is_new=len(entries) < len(times))
            for watch, entries, times in zip(watches, late, pending, strict=True)
        ]

    def _forecast_late(
        self, watches: Sequence[AnyRow], late: Sequence[Indices], info: DatasetInfo
    ) -> list[Entries]:
        """Each watch's entries for its late bars. Watches of one version share them."""
        made, keys, work, bars = self._late_entries, [], {}, 0
        for watch, times in zip(watches, late, strict=True):
            keys.append(key := (info.sha256, watch.model, watch.served, times.tobytes()))
            if len(times) and key not in made and key not in work:
                work[key] = self._forecaster(watch).earlier(watch.model, watch.served, times)
                bars += len(times)

        def forecast_all() -> None:
            made.update((key, forecast()) for key, forecast in work.items())

        if self._may_postpone and bars > _MOST_QUICK_FORECASTS:
            raise Postponed([forecast_all])
        forecast_all()
        return [made.get(key, NO_ENTRIES) for key in keys]

    def _require_same_market(self, watches: Sequence[AnyRow], info: DatasetInfo) -> None:
        for watch in watches:
            data = self._resources.models.get(f"{watch.model}@{watch.served}").model.info.data
            spacings = {data.spacing_seconds, info.spacing_seconds} - {None}
            if info.kind != "bars" or len(spacings) > 1:
                raise ConflictError(
                    "watched",
                    f"Watch {watch.name!r} needs dataset {info.name!r} to hold bars of its model's "
                    f"timeframe. Send those, or DELETE /watches/{watch.name} first.",
                )

    def _unjournalled(self, watch: AnyRow, times: Indices, newest: int) -> Indices:
        """Of the sent bars, the newest one, and one that was forming."""
        for bar in (watch.forming_time, newest):
            if bar is not None and bar not in times:
                times = np.insert(times, times.searchsorted(bar), bar)
        times = times[(times > watch.start_time) & (times != watch.last_time) & (times <= newest)]
        if len(behind := times[times < watch.last_time]):
            known = read_entries(self._edit, watch, int(behind[0]), int(behind[-1]))
            times = np.setdiff1d(times, known["time"], assume_unique=True)
        return times

    def _advance(self, watch: AnyRow, late: Entries, newest: int, is_new: bool) -> Answer:
        """`is_new` says that the dataset's newest bar is not in the journal yet."""
        progress = Progress(**{each.name: getattr(watch, each.name) for each in fields(Progress)})
        progress.appends += 1
        progress.unreviewed_at = watch.unreviewed_at or time.time()
        progress.forming_time = None
        entries = late
        if len(late) and late["time"][-1] > watch.last_time:
            progress.last_time, progress.answer = int(late["time"][-1]), None

        is_repeat = newest == watch.last_time and watch.answer is not None
        signal = watch.answer if is_repeat else self._answer(watch)
        # A bar has just come, so `stale` is about to clear.
        alarms = [alarm["code"] for alarm in watch.alarms if alarm["code"] != "stale"]
        told = {"watch": watch.name, **signal, "alarms": alarms}
        if is_new and signal["doubt"] in _UNFINISHED:
            progress.forming_time = newest
        elif is_new:
            entry = as_entry(signal, newest)
            entries = np.concatenate([late, entry]) if len(late) else entry
            if newest > watch.last_time:
                progress.last_time, progress.answer = newest, signal
            if watch.webhook:
                self._events.append(new_event(watch.name, "signal", told))
        if len(entries):
            self._write(watch, progress, entries)
        self._changes.append({"watch": watch.name, **vars(progress)})
        return told

    def _answer(self, watch: AnyRow) -> Answer:
        key = watch.dataset, watch.model, watch.served
        if key not in self._answers:
            self._answers[key] = self._forecaster(watch).newest(watch.model, watch.served)
        return self._answers[key]

    def _forecaster(self, watch: AnyRow) -> Forecaster:
        return Forecaster(
            self._resources.models, self._resources.compute, self._datasets, watch.dataset
        )

    def _write(self, watch: AnyRow, progress: Progress, entries: Entries) -> None:
        if watch.served != watch.version:
            progress.version, progress.era = watch.served, self._era_of(watch)
        entries["era"] = progress.era
        progress.open_page, pages = with_entries(watch.name, watch.open_page, entries)
        self._pages += pages
        progress.bars += len(entries)
        if watch.retrain_every:
            rounds, progress.counted = divmod(watch.counted + len(entries), watch.retrain_every)
            progress.due_time = progress.last_time if rounds else watch.due_time

    def _era_of(self, watch: AnyRow) -> int:
        whole = self._edit.get(watch.name)
        assert whole is not None
        served = stored_version(self._resources.models, watch.model, watch.served)
        plan = settling_plan(served.model.info) if served else None
        if plan is None or settles_alike(plan, whole.plans[-1]):
            return len(whole.plans) - 1
        self._edit.update_review(watch.name, plans=[*whole.plans, plan])
        return len(whole.plans)
