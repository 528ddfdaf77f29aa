"""Prometheus series. They add up over processes that share `PROMETHEUS_MULTIPROC_DIR`."""

import os
from contextlib import suppress
from functools import cache

from prometheus_client import Counter, Gauge, Histogram, values
from prometheus_client.multiprocess import mark_process_dead

if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
    # No process here forks, so the library need not ask for the process's id at every count.
    values.ValueClass = values.MultiProcessValue(cache(os.getpid))  # type: ignore[no-untyped-call]

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)

REQUEST_SECONDS = Histogram(
    "barlens_request_seconds",
    "Time to answer a request",
    ["method", "route", "status"],
    buckets=_SECONDS,
)
KERNEL_LAUNCHES = Counter("barlens_kernel_launches", "OpenCL kernel launches", ["kernel"])
POOL_WAIT_SECONDS = Histogram(
    "barlens_pool_wait_seconds", "Time spent waiting for a pool slot", buckets=_SECONDS
)
CACHE_LOOKUPS = Counter("barlens_model_cache_lookups", "Model cache lookups", ["result"])
CACHE_BYTES = Gauge(
    "barlens_model_cache_bytes", "Size of the loaded models", multiprocess_mode="livesum"
)


def forget_process(pid: int | None) -> None:
    """Drops an ended process's gauges. Its counters stay, so that no total ever falls."""
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        # Windows refuses while /metrics is reading them.
        with suppress(OSError):
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
