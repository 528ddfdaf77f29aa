"""DBOS, which hands each job's id to one worker, and to another if that one dies.

The job's row is the only state that users see. A workflow lasts until its job has ended.
"""

import logging
import threading
from collections.abc import Callable, Collection

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from barlens.store.database import Store
from barlens.store.engines import open_engine

_APPLICATION = "barlens"
# A workflow only ever runs under the version that it started with, so this never changes.
_APPLICATION_VERSION = "1"
_QUEUE = "jobs"
_WORKFLOW = "run_job"

# With a handler, DBOS adds none of its own and its records reach ours. Its info lines hold the URL.
_dbos_log = logging.getLogger("dbos")
_dbos_log.addHandler(logging.NullHandler())
_dbos_log.setLevel(logging.WARNING)


class Producer:
    def __init__(self, store: Store) -> None:
        self._client = _open_client(store)

    def enqueue(self, connection: sa.Connection, job_id: str) -> None:
        """Takes effect only if the connection's transaction commits."""
        self._client.enqueue_in_transaction(
            connection,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": _QUEUE,
                "workflow_id": job_id,
                "app_version": _APPLICATION_VERSION,
            },
            job_id,
        )

    def close(self) -> None:
        self._client.destroy()


class Consumer:
    """Calls `run` on a thread, for one job at a time. There can be one in a process."""

    def __init__(self, store: Store, worker_id: str, run: Callable[[str], None]) -> None:
        self._worker_id = worker_id
        self._is_running = self._seemed_dropped = False
        self._closed = threading.Event()
        # If connecting failed, DBOS would back off for up to 90 s, and sleep past the outage's end.
        self._engine = open_engine(store.engine.url, patient_until=self._closed)

        # The job's row counts attempts. DBOS would count a clean hand-back as one too, and at its
        # limit would drop the workflow and leave the job waiting for ever.
        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)
        def run_job(job_id: str) -> None:
            self._is_running, self._seemed_dropped = True, False
            try:
                run(job_id)
            finally:
                self._is_running = False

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
        self._client = _open_client(store)
        DBOS.register_queue(_QUEUE, worker_concurrency=1)

    def wake(self) -> None:
        """Looks for a job now. Unprompted, DBOS looks once a second."""
        DBOS.wake_queue(_QUEUE)

    def holders(self) -> set[str]:
        """The workers that have taken a workflow and not ended it."""
        taken = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {workflow.executor_id for workflow in taken if workflow.executor_id}

    def recover(self, worker_ids: Collection[str]) -> None:
        """Puts these workers' workflows back in the queue, in their old places."""
        DBOS.recover_workflows(list(worker_ids))

    def recover_dropped(self, holders: Collection[str]) -> None:
        """DBOS forgets a workflow that it took if starting it fails, as it can on a full disk.

        A workflow that is about to start looks the same, so it must be seen in two calls running.
        """
        seems_dropped = self._worker_id in holders and not self._is_running
        if seems_dropped and self._seemed_dropped:
            self.recover([self._worker_id])
            seems_dropped = False
        self._seemed_dropped = seems_dropped

    def prune(self) -> None:
        done = self._client.list_workflows(
            status="SUCCESS", limit=5000, load_input=False, load_output=False
        )
        if done:
            self._client.delete_workflows([workflow.workflow_id for workflow in done])

    def close(self) -> None:
        self._closed.set()
        self._client.destroy()
        DBOS.destroy(destroy_registry=True)
        self._engine.dispose()


def create_tables(store: Store) -> None:
    """DBOS takes its own lock, so several processes may call this at once."""
    DBOS.migrate(store.engine.url.render_as_string(hide_password=False))


def _open_client(store: Store) -> DBOSClient:
    """Its calls fail in an outage. The same calls on `DBOS` would block, heartbeat and all."""
    return DBOSClient(
        system_database_engine=store.engine,
        serializer=DBOSPortableJSONSerializer(),
        application_name=_APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )
