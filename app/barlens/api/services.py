"""What one API process keeps open, and hands to its routes."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from barlens.api.bulk import hand_over, is_bulk_process
from barlens.compute.backend import Compute, open_compute
from barlens.compute.devices import DeviceChoice
from barlens.datasets import Datasets
from barlens.jobs.submit import Jobs
from barlens.live.review import Resources
from barlens.live.service import Watches
from barlens.serving.cache import ModelCache
from barlens.settings import Settings
from barlens.store.database import Store

_BULK_CACHE_BYTES = 64 << 20


@dataclass(frozen=True)
class Services:
    settings: Settings
    device: DeviceChoice
    compute: Compute
    store: Store
    datasets: Datasets
    jobs: Jobs
    models: ModelCache
    has_trainer: bool
    """Whether this service started a worker of its own."""
    stopping: threading.Event
    """Set at shutdown, which must not wait for clients who wait for jobs."""

    @cached_property
    def watches(self) -> Watches:
        return Watches(Resources(self.store, self.datasets, self.models, self.compute, self.jobs))


@contextmanager
def open_services(
    settings: Settings, device: DeviceChoice, has_trainer: bool, stopping: threading.Event
) -> Iterator[Services]:
    with (
        closing(open_compute(device, settings.backend, settings.pool_slots)) as compute,
        closing(Store(settings.database_url)) as store,
        closing(Jobs(store, settings)) as jobs,
    ):
        if is_bulk_process():
            size = min(settings.cache_bytes, _BULK_CACHE_BYTES)
            models = ModelCache(store.models, size, is_main=False)
        else:
            models = ModelCache(store.models, settings.cache_bytes)
        datasets = Datasets(store, before_heavy_work=hand_over)
        yield Services(
            settings, device, compute, store, datasets, jobs, models, has_trainer, stopping
        )


def services_of(request: Request) -> Services:
    services: Services = request.scope["state"]["services"]
    return services


async def _inject(request: Request) -> Services:
    # Async, since FastAPI would run a plain function in a thread.
    return services_of(request)


Injected = Annotated[Services, Depends(_inject)]
