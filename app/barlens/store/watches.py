"""Watches, and the pages of their journals.

An append owns the progress columns of a watch's row, and a review owns its row in `watch_reviews`.
So the two never overwrite each other. Times of bars are in microseconds.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from barlens.store.models import activate_version, delete_versions, resolve_version
from barlens.store.tables import (
    datasets,
    jobs,
    journal_pages,
    watch_events,
    watch_reviews,
    watches,
)
from barlens.store.transactions import AnyRow, Transactions
from barlens.store.watched import SERVED, WATCHES

Values = Mapping[str, Any]

_NAME = sa.bindparam("watch", type_=sa.Text)
_JOB_IS_OPEN = sa.exists().where(
    jobs.c.id == watch_reviews.c.job, jobs.c.state.in_(["queued", "running"])
)
_OF_DATASETS = (
    sa.select(watches, SERVED, watch_reviews.c.alarms)
    .select_from(WATCHES)
    .where(watches.c.dataset.in_(sa.bindparam("datasets", expanding=True)))
    .order_by(watches.c.name)
)
_WHOLE = (
    sa.select(watches, SERVED, watch_reviews, datasets.c.arrived_at)
    .select_from(WATCHES.join(datasets))
    .where(watches.c.name == _NAME)
)
_SUMMARIES = sa.select(
    *(column for column in watches.c if column.name not in ("answer", "open_page")),
    SERVED,
    *watch_reviews.c["challenger", "alarms"],
).select_from(WATCHES)
_UPDATE = sa.update(watches).where(watches.c.name == _NAME)
_ADD_PAGE, _ADD_EVENT = sa.insert(journal_pages), sa.insert(watch_events)
_ITS_PAGES, _ITS_EVENTS = journal_pages.c.watch == _NAME, watch_events.c.watch == _NAME
_AWAITING_REVIEW = (
    sa.select(*watches.c["name", "unreviewed_at"])
    .join_from(watches, watch_reviews)
    .where(
        watches.c.unreviewed_at.is_not(None)
        | (watch_reviews.c.review_at <= sa.bindparam("now"))
        | (watch_reviews.c.job.is_not(None) & ~_JOB_IS_OPEN)
    )
    .order_by(watches.c.unreviewed_at)
)


@dataclass(frozen=True)
class Page:
    watch: str
    first_time: int
    last_time: int
    entries: int
    content: bytes


@dataclass(frozen=True)
class Event:
    watch: str
    id: str
    body: bytes
    created_at: float


class WatchView:
    """The watches as of one moment."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, watch: str) -> AnyRow | None:
        """With its review, the version that it has `served`, and its dataset's `arrived_at`."""
        return self._connection.execute(_WHOLE, {"watch": watch}).first()

    def of_datasets(self, names: Sequence[str]) -> Sequence[AnyRow]:
        return self._connection.execute(_OF_DATASETS, {"datasets": names}).all()

    def of_model(self, model: str) -> Sequence[AnyRow]:
        return self._connection.execute(_SUMMARIES.where(watches.c.model == model)).all()

    def require_version(self, model: str, version: int | None) -> None:
        resolve_version(self._connection, model, version)

    def is_training(self, watch: str) -> bool:
        training = sa.select(watch_reviews.c.job).where(watch_reviews.c.watch == watch)
        return self._connection.scalar(training.where(_JOB_IS_OPEN)) is not None

    def pages(self, watch: str, first: int, last: int) -> Sequence[bytes]:
        """Those that may hold a time from `first` to `last`, inclusive."""
        pages = journal_pages.c
        chosen = sa.select(pages.content).where(
            _ITS_PAGES, pages.last_time >= first, pages.first_time <= last
        )
        return self._connection.scalars(chosen, {"watch": watch}).all()

    def pages_before(self, watch: str, time: int, most: int) -> Sequence[AnyRow]:
        """The `first_time` and `entries` of pages that end by `time`, newest first."""
        pages = journal_pages.c
        chosen = sa.select(pages.first_time, pages.entries).where(pages.last_time <= time)
        newest = chosen.where(_ITS_PAGES).order_by(pages.last_time.desc()).limit(most)
        return self._connection.execute(newest, {"watch": watch}).all()


class WatchEdit(WatchView):
    """The same, within a `write` transaction."""

    @property
    def connection(self) -> sa.Connection:
        """For changes to datasets that must commit with a watch's."""
        return self._connection

    def activate(self, model: str, version: int) -> None:
        activate_version(self._connection, model, version)

    def delete_version(self, model: str, version: int) -> None:
        delete_versions(self._connection, model, version)

    def add(self, watch: str, values: Values, review: Values) -> None:
        self._connection.execute(sa.insert(watches).values(name=watch, **values))
        self._connection.execute(sa.insert(watch_reviews).values(watch=watch, **review))

    def update(self, changes: Sequence[Values]) -> None:
        """Each names its `watch`, and all have the same columns."""
        if changes:
            self._connection.execute(_UPDATE, list(changes))

    def update_review(self, watch: str, **values: object) -> None:
        of_watch = sa.update(watch_reviews).where(watch_reviews.c.watch == watch)
        self._connection.execute(of_watch.values(values))

    def add_pages(self, pages: Sequence[Page]) -> None:
        if pages:
            self._connection.execute(_ADD_PAGE, list(map(vars, pages)))

    def add_events(self, events: Sequence[Event]) -> None:
        if events:
            self._connection.execute(_ADD_EVENT, list(map(vars, events)))

    def drop_events(self, watch: str) -> None:
        self._connection.execute(sa.delete(watch_events).where(_ITS_EVENTS), {"watch": watch})

    def delete(self, watch: str) -> None:
        for table in (watch_events, journal_pages, watch_reviews):
            self._connection.execute(sa.delete(table).where(table.c.watch == watch))
        self._connection.execute(sa.delete(watches).where(watches.c.name == watch))


class WatchRepository:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    @contextmanager
    def view(self) -> Iterator[WatchView]:
        with self._transactions.read() as connection:
            yield WatchView(connection)

    @contextmanager
    def edit(self) -> Iterator[WatchEdit]:
        with self._transactions.write() as connection:
            yield WatchEdit(connection)

    def summaries(self) -> Sequence[AnyRow]:
        return self._transactions.query(_SUMMARIES.order_by(watches.c.name))

    def awaiting_review(self, now: float) -> Sequence[AnyRow]:
        return self._transactions.query(_AWAITING_REVIEW, now=now)
