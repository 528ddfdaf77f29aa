"""/health, /ready and /metrics"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal, get_args

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from barlens.api.routing import new_router
from barlens.api.services import Injected
from barlens.compute.pool import PoolStatus
from barlens.errors import UnavailableError
from barlens.jobs.submit import Jobs
from barlens.live.watch import AlarmCode
from barlens.schema import Schema
from barlens.store.database import Store

VERSION = version("barlens")

router = new_router("operations")


class Health(Schema):
    status: Literal["ok"] = "ok"
    version: str = VERSION
    backend: str
    device: str | None
    pool: PoolStatus | None
    reason: str
    """Why this device was chosen, or why none was."""


class Readiness(Schema):
    status: Literal["ready"] = "ready"
    database: Literal[True] = True
    trainer: bool
    """Whether any worker is alive. Without one, jobs wait in the queue."""
    workers: int


@router.get("/health")
async def health(services: Injected) -> Health:
    """Says that the process is alive, and asks nothing of the database."""
    compute = services.compute
    return Health(
        backend=compute.backend,
        device=compute.device_name,
        pool=compute.pool_status(),
        reason=compute.fault or services.device.reason,
    )


@router.get("/ready")
def ready(services: Injected) -> Readiness:
    """503 while the database is away or takes no writes, or this service's trainer is away."""
    try:
        services.store.workers.require_writable()
        workers = services.jobs.live_workers()
    except UnavailableError as error:
        # The cause can name hosts and users, and this route needs no key.
        raise UnavailableError(error.code, "The database cannot be reached or written.") from None
    if services.has_trainer and not workers:
        raise UnavailableError("no_trainer", "The training worker is not running yet.")
    return Readiness(trainer=workers > 0, workers=workers)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(services: Injected) -> Response:
    """Prometheus series, added up over all the processes of this service."""
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    registry.register(_JobCounts(services.jobs))
    registry.register(_WatchStates(services.store))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _JobCounts(Collector):
    """Read from the database, so that they cover every worker on every machine."""

    jobs: Jobs

    def collect(self) -> Iterator[GaugeMetricFamily]:
        # The other series matter most when the database is away.
        with suppress(UnavailableError):
            by_state = GaugeMetricFamily("barlens_jobs", "Jobs by state", labels=["state"])
            for state, count in self.jobs.counts().items():
                by_state.add_metric([state], count)
            yield by_state
            yield GaugeMetricFamily("barlens_workers", "Live workers", self.jobs.live_workers())


@dataclass(frozen=True)
class _WatchStates(Collector):
    store: Store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        alarms = GaugeMetricFamily(
            "barlens_watch_alarm", "1 while a watch's alarm stands", labels=["watch", "code"]
        )
        bars = GaugeMetricFamily("barlens_watch_bars", "Bars in a journal", labels=["watch"])
        events = GaugeMetricFamily(
            "barlens_watch_undelivered_events", "Events that wait for a webhook", labels=["watch"]
        )
        with suppress(UnavailableError):
            waiting = self.store.outbox.waiting()
            for watch in self.store.watches.summaries():
                standing = {alarm["code"] for alarm in watch.alarms}
                for code in get_args(AlarmCode):
                    alarms.add_metric([watch.name, code], code in standing)
                bars.add_metric([watch.name], watch.bars)
                events.add_metric([watch.name], waiting.get(watch.name, 0))
            yield from (alarms, bars, events)
