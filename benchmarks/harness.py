"""What the benchmarks share: their inputs, the timer, and the table of results.

Each `bench_NAME.py` has `run(bench: Bench) -> Iterator[Result]`.
"""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from barlens.arrays import Float32
from barlens.compute.backend import Compute, open_compute
from barlens.compute.devices import DeviceChoice, choose_device
from barlens.compute.self_test import warm_up
from barlens.market.table import Table
from barlens.settings import Backend, Settings
from tests.support.market_data import bars_file, real_bars, standardised_windows

Value = TypeVar("Value")

ARTICLE_ROWS = 93_000

# BLAS and OpenMP threads spin for a while after a call, on the cores that the next one needs.
_SETTLE_SECONDS = 0.25


@dataclass(frozen=True)
class Timing(Generic[Value]):
    seconds: float
    value: Value
    """What the last call returned."""


@dataclass(frozen=True)
class Result:
    job: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    """The least that `peer_seconds / seconds` should be."""
    note: str = ""
    """Such as the quality that each side reached."""


@dataclass
class Bench:
    data: Path
    """Holds `bars/MARKET.csv.gz`."""

    @cached_property
    def choice(self) -> DeviceChoice:
        return choose_device("auto", Settings().device)

    @cached_property
    def compute(self) -> Compute:
        """barlens as it runs by default, with its kernels built."""
        return self.open("auto")

    def open(self, backend: Backend) -> Compute:
        compute = open_compute(self.choice, backend, Settings().pool_slots)
        warm_up(compute)
        return compute

    def bars_file(self, market: str = "eurusd_h1") -> Path:
        return bars_file(self.data, market)

    def bars(self, market: str = "eurusd_h1") -> Table:
        return real_bars(self.data, market)

    def standardised(
        self, market: str = "eurusd_h1", rows: int = ARTICLE_ROWS, window: int = 20
    ) -> Float32:
        return standardised_windows(self.bars(market), rows, window)


def timed(call: Callable[[], Value], repeats: int = 5, budget: float = 10.0) -> Timing[Value]:
    """The median of `repeats` calls, or of fewer once they have taken `budget` seconds."""
    time.sleep(_SETTLE_SECONDS)
    seconds: list[float] = []
    while True:
        started = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - started)
        if len(seconds) >= repeats or sum(seconds) > budget:
            return Timing(statistics.median(seconds), value)
        del value


def print_table(results: Iterable[Result]) -> None:
    """Markdown, a row as soon as it is known."""
    print("| Job | barlens | Peer | Peer's time | Ratio | Target | Note |")
    print("|---|--:|---|--:|--:|---|---|")
    for result in results:
        print("| " + " | ".join(_cells(result)) + " |", flush=True)


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def _cells(result: Result) -> list[str]:
    peer_time = ratio = target = ""
    if result.peer_seconds is not None:
        speed_up = result.peer_seconds / result.seconds
        peer_time, ratio = duration(result.peer_seconds), f"{speed_up:.2f}×"
        if result.target is not None:
            target = f"{result.target:.3g}×: {'met' if speed_up >= result.target else 'MISSED'}"
    own_time = duration(result.seconds)
    return [result.job, own_time, result.peer, peer_time, ratio, target, result.note]
