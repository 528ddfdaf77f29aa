"""DBOS, which hands each workflow to one worker, and to another if that one dies."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from barlens.store.database import Store, open_engine

_APPLICATION = "barlens"
# A workflow only ever runs under the version that it started with, so this never changes.
_APPLICATION_VERSION = "1"

# With a handler, DBOS adds none of its own and its records reach ours. Its info lines hold the URL.
_dbos_log = logging.getLogger("dbos")
_dbos_log.addHandler(logging.NullHandler())
_dbos_log.setLevel(logging.WARNING)


class Workflow(NamedTuple):
    """Both names are stored with queued work, so neither may change."""

    name: str
    queue: str
    at_once: int = 1
    """How many of the queue's workflows one worker runs at a time."""


RUN_JOB = Workflow("run_job", "jobs")
TRY_JOB = Workflow("try_job", "short-jobs")
RUN_SEARCH = Workflow("run_search", "searches", at_once=8)
RUN_FIT = Workflow("run_fit", RUN_JOB.queue)

Body = Callable[[str], Coroutine[Any, Any, Any]]
"""Takes the key that its workflow was enqueued with."""


def migrate(store: Store) -> None:
    """Brings our tables and the queue's up to date. Replicas may call it at the same moment."""
    with store.changing_schema():
        store.migrate()
        DBOS.migrate(store.engine.url.render_as_string(hide_password=False))


async def enqueue_child(workflow: Workflow, key: str, priority: int) -> None:
    """From within its parent. A lower `priority` goes first, and ordinary jobs have 0."""
    options: EnqueueOptions = {**_options(workflow, key), "priority": priority}
    await DBOS.enqueue_workflow_with_options_async(options, key)


def _options(workflow: Workflow, key: str) -> EnqueueOptions:
    return {
        "workflow_name": workflow.name,
        "queue_name": workflow.queue,
        "workflow_id": key,
        "app_version": _APPLICATION_VERSION,
    }


class Producer:
    def __init__(self, store: Store) -> None:
        # Its calls fail in an outage. The same calls on `DBOS` would block, heartbeat and all.
        self._client = DBOSClient(
            system_database_engine=store.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            lazy=True,
            retry_connection_errors=False,
        )

    def enqueue(self, workflow: Workflow, key: str, within: sa.Connection | None = None) -> None:
        """Takes effect once for each key, and `within` a transaction only if that commits.

        The key of a workflow that serves a job begins with the job's id.
        """
        options = _options(workflow, key)
        if within is None:
            self._client.enqueue(options, key)
        else:
            self._client.enqueue_in_transaction(within, options, key)

    def close(self) -> None:
        self._client.destroy()


class Consumer(Producer):
    """Runs workflows on an event loop of its own. There can be one in a process."""

    def __init__(self, store: Store, worker_id: str, bodies: Mapping[Workflow, Body]) -> None:
        self._worker_id = worker_id
        self._running: dict[str, tuple[str, float]] = {}
        """Each running workflow's queue, and when it started."""
        self._last_ends: dict[str, float] = {}
        """By queue."""
        self._seemed_dropped: set[str] = set()
        self._closed = threading.Event()
        # If connecting failed, DBOS would back off for up to 90 s, and sleep past the outage's end.
        self._engine = open_engine(store.engine.url, patient_until=self._closed)
        for workflow, body in bodies.items():
            self._register(workflow, body)
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _APPLICATION_VERSION,
                "executor_id": worker_id,
                "system_database_engine": self._engine,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                # Shutting down waits out one such interval.
                "notification_listener_polling_interval_sec": 0.2,
                "log_level": "WARNING",
            }
        )
        DBOS.launch()
        super().__init__(store)
        for workflow in bodies:
            DBOS.register_queue(workflow.queue, worker_concurrency=workflow.at_once)

    def _register(self, workflow: Workflow, body: Body) -> None:
        # DBOS would count a clean stop as a death, and at its limit drop the workflow unheard.
        @DBOS.workflow(name=workflow.name, max_recovery_attempts=None)
        async def run(key: str) -> Any:
            self._running[key] = workflow.queue, time.monotonic()
            self._seemed_dropped.discard(key)
            try:
                return await body(key)
            finally:
                self._running.pop(key, None)
                self._last_ends[workflow.queue] = time.monotonic()

    def busy_seconds(self, queue: str) -> float | None:
        """For how long the queue's oldest workflow has been running here, if any is."""
        starts = self._starts(queue)
        return time.monotonic() - min(starts) if starts else None

    def has_just_ended(self, queue: str, seconds: float) -> bool:
        """Whether nothing of the queue runs here now, but something did within so long."""
        since = time.monotonic() - self._last_ends.get(queue, -math.inf)
        return since < seconds and not self._starts(queue)

    def has_room(self, queue: str) -> bool:
        """Whether a workflow that joined this queue would start here at once."""
        if self._starts(queue):
            return False
        return not self._client.list_workflows(
            status="ENQUEUED", queue_name=queue, limit=1, load_input=False, load_output=False
        )

    def wake(self, workflow: Workflow) -> None:
        """Looks in its queue now, if there is room. Unprompted, DBOS looks once a second."""
        if len(self._starts(workflow.queue)) < workflow.at_once:
            DBOS.wake_queue(workflow.queue)

    def _starts(self, queue: str) -> list[float]:
        return [start for name, start in self._running.copy().values() if name == queue]

    def holders(self) -> dict[str, str | None]:
        """The worker of each workflow that has been taken and not ended."""
        taken = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {workflow.workflow_id: workflow.executor_id for workflow in taken}

    def recover(self, holders: Mapping[str, str | None], live: Collection[str]) -> None:
        """Puts the workflows that nobody is running back in their queues, in their old places."""
        if dead := {worker for worker in holders.values() if worker and worker not in live}:
            DBOS.recover_workflows(list(dead))
        # DBOS forgets a workflow that it took if starting it fails, as it can on a full disk.
        # One that is about to start looks the same, so it must be seen in two calls running.
        mine = {key for key, worker in holders.items() if worker == self._worker_id}
        idle = {key for key in mine if key not in self._running}
        dropped, self._seemed_dropped = idle & self._seemed_dropped, idle - self._seemed_dropped
        if dropped:
            self._client.resume_workflows(list(dropped))

    def prune(self, open_jobs: Collection[str]) -> None:
        """Forgets the workflows that have ended, but for those that serve an open job."""
        ended = self._client.list_workflows(
            status=["SUCCESS", "ERROR", "CANCELLED"], load_input=False, load_output=False
        )
        keys, kept = (workflow.workflow_id for workflow in ended), tuple(open_jobs)
        if spent := [key for key in keys if not key.startswith(kept)]:
            self._client.delete_workflows(spent[:5000])

    def close(self) -> None:
        """Cancels the running bodies, and leaves their workflows for another worker."""
        # DBOS warns of each cancellation.
        _dbos_log.setLevel(logging.ERROR)
        self._closed.set()
        super().close()
        DBOS.destroy(destroy_registry=True)
        self._engine.dispose()
