"""A real barlens service with its default settings and a key, and what the benchmarks ask of it."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np

from barlens.settings import Settings
from benchmarks.harness import ARTICLE_ROWS, Bench
from tests.support.service import KEY, QUICK_SETTINGS, Service, ok

ARTICLE_KMEANS = {"recipe": {"relative": False}, "holdout": 0, "params": {"clusters": 500}}


@contextmanager
def served(*options: str, **settings: str) -> Iterator[Service]:
    defaults = Settings().model_dump(include=set(QUICK_SETTINGS))
    with tempfile.TemporaryDirectory(prefix="barlens-bench-") as folder:
        service = Service(Path(folder), *options, api_key=KEY, **defaults | settings)
        try:
            if "--no-trainer" not in options:
                service.wait_for_log("The training process is ready")
            yield service
        finally:
            # It prints its log as it closes.
            with redirect_stdout(None), closing(service):
                service.terminate()


def upload_market(service: Service, bench: Bench, market: str) -> dict:
    return ok(service.http.put(f"/datasets/{market}", content=bench.bars_file(market).read_bytes()))


def newest_windows(bench: Bench, market: str = "eurusd_h1", rows: int = ARTICLE_ROWS) -> dict:
    """The fields of a request for a market's newest `rows` labelled windows."""
    return {"dataset": market, "from": str(bench.bars(market).time[-rows - 1 :][0])}


def small_table(seed: int = 0) -> dict:
    """1,000 × 12, as the fields of a training request."""
    rows = np.random.default_rng(seed).normal(size=(1000, 12))
    score = rows[:, 0] + rows[:, 1]
    return {"rows": rows.round(6).tolist(), "side": (1 * (score > 1) - (score < -1)).tolist()}


@contextmanager
def memory_watch(resident_bytes: Callable[[], int]) -> Iterator[list[int]]:
    """Gives a list that fills with `resident_bytes`, sampled every 10 ms."""
    samples, done = [resident_bytes()], threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            samples.append(resident_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
