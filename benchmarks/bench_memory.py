"""Whether memory stays flat over 200,000 predictions and 200 trainings."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice

import orjson

from barlens.models.kinds import KINDS
from benchmarks.harness import Bench, Result
from benchmarks.load import post_for
from benchmarks.served import served, small_table
from tests.support.service import KEY, Service
from tests.support.workers import trainer_of, worker_of

_PARTS = 4


def run(bench: Bench) -> Iterator[Result]:
    for backend in ("auto", "opencl"):
        with served(backend=backend) as service:
            yield from _one_backend(service, backend)


def _one_backend(service: Service, backend: str) -> Iterator[Result]:
    question = {"features": small_table()["rows"][0]}
    jobs = enumerate(cycle(KINDS))

    def train() -> None:
        for seed, kind in islice(jobs, 200 // _PARTS):
            service.ask(
                service.train(kind, kind, **small_table(seed))["serves"][0], kind, **question
            )

    def predict() -> None:
        url, body = f"{service.url}/probability", orjson.dumps({"model": "perceptron"} | question)
        post_for(600, url, body, 16, KEY, requests=200_000 // _PARTS)

    yield _watched(f"200 trainings, {backend}", service, train)
    yield _watched(f"200,000 predictions, {backend}", service, predict)


def _watched(job: str, service: Service, part: Callable[[], None]) -> Result:
    trainer = trainer_of(worker_of(service))
    processes = {"API": service.process, "worker": trainer.parent(), "trainer": trainer}
    sizes: dict[str, list[str]] = {name: [] for name in processes}
    started = time.perf_counter()
    for _ in range(_PARTS):
        part()
        for name, process in processes.items():
            sizes[name].append(f"{process.memory_info().rss / 1e6:.0f}")
    note = "; ".join(f"{name} {', '.join(each)}" for name, each in sizes.items())
    return Result(job, time.perf_counter() - started, note=f"MB after each quarter: {note}")
