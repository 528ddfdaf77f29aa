"""What a worker does for watches: it reviews them, and sends their couriers."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

import sqlalchemy as sa

from barlens.compute.backend import open_compute
from barlens.compute.devices import DeviceChoice
from barlens.datasets import Datasets
from barlens.errors import UnavailableError
from barlens.jobs.queue import Body, Consumer, Workflow
from barlens.jobs.submit import Jobs
from barlens.live.review import Resources, review
from barlens.live.webhooks import COURIER, Couriers
from barlens.serving.cache import ModelCache
from barlens.settings import Settings
from barlens.store.database import Store
from barlens.store.transactions import explained_failures, is_outage

_POLL_SECONDS = 0.1
# Bars come for every dataset at once, and bots wait for those. Reviews wait for a lull.
_LULL_SECONDS, _LONGEST_WAIT_SECONDS = 0.3, 5
_REST_SECONDS = 60
_CACHE_BYTES = 128 << 20

log = logging.getLogger(__name__)


class WatchDuties:
    def __init__(self, store: Store, settings: Settings, choice: DeviceChoice) -> None:
        self._store, self._settings, self._choice = store, settings, choice
        self.workflows: Mapping[Workflow, Body] = {COURIER: Couriers(store.outbox).run}
        self._stopped = threading.Event()
        self._resting_until: dict[str, float] = {}

    @contextmanager
    def running(self, queue: Consumer) -> Iterator[None]:
        """On threads of their own, since the worker's heartbeat must not wait for them."""
        store, settings = self._store, self._settings
        with (
            closing(open_compute(self._choice, "numpy", 1)) as compute,
            closing(Jobs(store, settings)) as jobs,
        ):
            models = ModelCache(store.models, _CACHE_BYTES)
            resources = Resources(store, Datasets(store), models, compute, jobs)
            duties = (lambda: self._review_some(resources), lambda: self._send_couriers(queue))
            threads = [threading.Thread(target=self._repeat, args=[d], daemon=True) for d in duties]
            for thread in threads:
                thread.start()
            try:
                yield
            finally:
                self._stopped.set()
                for thread in threads:
                    thread.join(2)

    def _repeat(self, duty: Callable[[], None]) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                with explained_failures():
                    duty()
            except UnavailableError:
                # The worker's own rounds report an outage.
                self._stopped.wait(0.5)
            except Exception:
                log.exception("A duty toward the watches failed")
                self._stopped.wait(5)

    def _review_some(self, resources: Resources) -> None:
        now = time.time()
        waiting = self._store.watches.awaiting_review(now)
        is_lull = all((watch.unreviewed_at or 0) < now - _LULL_SECONDS for watch in waiting)
        for watch in waiting:
            is_overdue = (watch.unreviewed_at or 0) < now - _LONGEST_WAIT_SECONDS
            is_resting = self._resting_until.get(watch.name, 0) > now
            if (is_lull or is_overdue) and not is_resting and not self._stopped.is_set():
                self._review(resources, watch.name)

    def _review(self, resources: Resources, name: str) -> None:
        """One watch that cannot be reviewed must not keep the others waiting."""
        try:
            review(resources, name)
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("Watch %s could not be reviewed", name)
            self._resting_until[name] = time.time() + _REST_SECONDS

    def _send_couriers(self, queue: Consumer) -> None:
        def enqueue(connection: sa.Connection) -> str:
            courier = f"courier-{uuid.uuid4().hex}"
            queue.enqueue(COURIER, courier, connection)
            return courier

        while self._store.outbox.send_couriers(enqueue):
            queue.wake(COURIER)
