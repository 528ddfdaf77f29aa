"""What the API can do with watches, and with the datasets that they follow."""

import builtins
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from barlens.datasets import DatasetInfo
from barlens.errors import BarlensError, ConflictError, InvalidInputError
from barlens.live.appends import Appends
from barlens.live.challengers import challenger_request
from barlens.live.feed import Arrival, Progress, Receipt
from barlens.live.forecasts import Forecaster
from barlens.live.journal import newest_time
from barlens.live.review import Lineage, Resources, discard, review
from barlens.live.scores import REPORTED_BARS, JournalQuery, Stretch, Weigh
from barlens.live.settlement import settling_plan
from barlens.live.watch import Watch, WatchRequest, WatchSummary, watch_named
from barlens.live.webhooks import new_secret
from barlens.schema import split_ref
from barlens.serving.cache import ServedModel
from barlens.store.transactions import AnyRow
from barlens.store.watches import WatchEdit

# No reason to refuse a watch, since they end as more bars arrive.
_PASSING_ERRORS = ("too_few_bars", "empty_cell", "undefined_feature")


class Watches:
    """Thread-safe."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._repository = resources.store.watches
        self._appends = Appends(resources)

    def put(self, name: str, request: WatchRequest) -> bool:
        """True if the watch is new. One that exists gets new settings, and keeps its journal."""
        resources, (model, pinned) = self._resources, split_ref(request.model)
        resources.models.refresh()
        served = resources.models.get(request.model)
        self._require_fit(served, request)
        settings = request.model_dump(include={"retrain_every", "promote", "webhook"})
        with self._repository.edit() as edit:
            # It may have been deleted a moment ago.
            edit.require_version(model, pinned)
            old = edit.get(name)
            _require_one_trainer(edit, name, model, request)
            secret = request.webhook_secret or (old and old.secret) or new_secret()
            settings |= {"pinned": pinned, "secret": secret if request.webhook else None}
            settings["unreviewed_at"] = time.time()
            if old is None:
                info = resources.datasets.within(edit).describe(request.dataset)
                _add(edit, name, served, info, settings)
            else:
                _change(edit, old, request, settings)
        return old is None

    def get(self, name: str, query: JournalQuery, weigh: Weigh = lambda _: None) -> Watch:
        review(self._resources, name)
        if not (query.start or query.limit):
            query = query.model_copy(update={"limit": REPORTED_BARS})
        stretch = self.journal(name, query, weigh)
        watch = stretch.watch
        return Watch(
            **_summary(watch),
            job=watch.job,
            report=stretch.report(),
            history=watch.lineage["history"],
        )

    def journal(self, name: str, query: JournalQuery, weigh: Weigh) -> Stretch:
        return Stretch.read(self._resources, name, query, weigh)

    def list(self) -> builtins.list[WatchSummary]:
        """As of each one's last review."""
        return [WatchSummary(**_summary(watch)) for watch in self._repository.summaries()]

    def delete(self, name: str) -> None:
        """With its journal, its challenger and any retraining. The active version stays."""
        with self._repository.edit() as edit:
            watch = watch_named(edit, name)
            edit.delete(name)
            if watch.challenger:
                discard(edit, watch.model, watch.challenger)
        if watch.job:
            with suppress(BarlensError):
                self._resources.jobs.cancel(watch.job)
            with suppress(BarlensError), self._repository.edit() as edit:
                if version := self._resources.jobs.get(watch.job).version:
                    discard(edit, watch.model, version)
        self._resources.models.refresh()

    def append(self, arrival: Arrival) -> Future[Receipt]:
        return self._appends.submit(arrival)

    def replace(self, arrival: Arrival) -> DatasetInfo:
        with self._repository.view() as view:
            is_watched = bool(view.of_datasets([arrival.dataset]))
        # By itself, an upload does most of its work before it keeps other writers waiting.
        if not is_watched:
            return arrival.store(self._resources.datasets)
        return self._appends.store([arrival])[0][0]

    def _require_fit(self, served: ServedModel, request: WatchRequest) -> None:
        resources = self._resources
        info = resources.datasets.describe(request.dataset)
        if info.kind != "bars":
            raise InvalidInputError(
                "not_bars",
                f"A watch follows bars, with time, open, high, low and close, and {info.name!r} is "
                "a plain table. Your own feature and label columns can stand beside the prices.",
            )
        try:
            forecaster = Forecaster(
                resources.models, resources.compute, resources.datasets, info.name
            )
            forecaster.ask(served.name, served.version, latest=True)().as_json()
        except InvalidInputError as error:
            if error.code not in _PASSING_ERRORS:
                raise
        if request.retrain_every:
            challenger_request(served, info.name, newest_time(info))


def _add(
    edit: WatchEdit, name: str, served: ServedModel, info: DatasetInfo, settings: dict[str, Any]
) -> None:
    start = newest_time(info)
    fixed = {"id": uuid.uuid4().hex, "model": served.name, "dataset": info.name}
    fixed_times = {"created_at": time.time(), "start_time": start}
    progress = Progress(last_time=start, version=served.version)
    first_review = {
        "revision": 0,
        "alarms": [],
        "plans": [settling_plan(served.model.info)],
        "lineage": Lineage(active=served.version, judged_after=start).model_dump(mode="json"),
    }
    edit.add(name, fixed | fixed_times | vars(progress) | settings, first_review)


def _change(edit: WatchEdit, old: AnyRow, request: WatchRequest, settings: dict[str, Any]) -> None:
    if (old.model, old.dataset) != (split_ref(request.model)[0], request.dataset):
        raise ConflictError(
            "watch_exists",
            f"Watch {old.name!r} keeps the journal of model {old.model!r} on {old.dataset!r}. Use "
            f"another name, or DELETE /watches/{old.name}, which deletes that journal.",
        )
    if not request.retrain_every:
        settings |= {"due_time": None, "counted": 0}
    edit.update([{"watch": old.name, **settings}])
    edit.update_review(old.name, revision=old.revision + 1)
    if not request.webhook:
        edit.drop_events(old.name)


def _require_one_trainer(edit: WatchEdit, name: str, model: str, request: WatchRequest) -> None:
    """Or the model would be fitted to each market in turn."""
    if not request.retrain_every or request.promote == "never":
        return
    for other in edit.of_model(model):
        promotes = other.retrain_every and other.promote != "never"
        if promotes and other.name != name and other.dataset != request.dataset:
            raise ConflictError(
                "already_retrained",
                f"Watch {other.name!r} retrains {model!r} on {other.dataset!r}. Leave out "
                "`retrain_every`, or train a model of another name for this dataset.",
            )


def _summary(watch: AnyRow) -> dict[str, Any]:
    same = ("name", "dataset", "retrain_every", "promote", "webhook", "bars", "challenger")
    return {name: getattr(watch, name) for name in same} | {
        "model": f"{watch.model}@{watch.pinned}" if watch.pinned else watch.model,
        "webhook_secret": watch.secret,
        "created_at": datetime.fromtimestamp(watch.created_at, UTC),
        "version": watch.served,
        "alarms": watch.alarms,
    }
