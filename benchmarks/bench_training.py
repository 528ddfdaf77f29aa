"""Whole trainings over HTTP, from the POST to the first answer, with the trainer's peak memory."""

from collections.abc import Iterator
from functools import partial

from barlens.models.kinds import KINDS
from benchmarks.harness import ARTICLE_ROWS, Bench, Result, timed
from benchmarks.served import (
    ARTICLE_KMEANS,
    memory_watch,
    newest_windows,
    served,
    small_table,
    upload_market,
)
from tests.support.service import Service
from tests.support.workers import trainer_of, worker_of

_LIMITS = {"fptree": 40, "perceptron": 45}


def run(bench: Bench) -> Iterator[Result]:
    with served() as service:
        table = small_table()
        for kind in KINDS:
            work = partial(_first_answer, service, kind, table, {"features": table["rows"][0]})
            yield Result(f"{kind}, 1,000 × 12", timed(work).seconds, "the limit", 0.5, 1)
        upload_market(service, bench, "eurusd_h1")
        for kind in KINDS:
            seconds, peak = _measured(service, kind, newest_windows(bench), repeats=1)
            job, limit = f"{kind}, {ARTICLE_ROWS:,} windows, defaults", _LIMITS.get(kind)
            yield Result(job, seconds, "the limit" if limit else "", limit, 1, _megabytes(peak))
        seconds, _ = _measured(service, "kmeans", newest_windows(bench) | ARTICLE_KMEANS)
        yield Result(f"kmeans, {ARTICLE_ROWS:,} × 160, k = 500, no holdout", seconds)
    with served() as service:
        rows = upload_market(service, bench, "eurusd_m1")["rows"] - 220
        newest = bench.bars("eurusd_m1").take(slice(-ARTICLE_ROWS - 220, None))
        service.upload("newest", newest)
        small, _ = _measured(service, "kmeans", {"dataset": "newest"} | ARTICLE_KMEANS)
        large, peak = _measured(service, "kmeans", {"dataset": "eurusd_m1"} | ARTICLE_KMEANS)
        note = f"{_megabytes(peak)}, {peak / (rows * 160 * 4):.2f} × the float32 matrix"
        linear = small * rows / ARTICLE_ROWS
        yield Result(f"kmeans, {rows:,} × 160, k = 500", large, "linear", linear, 1 / 1.3, note)


def _first_answer(service: Service, kind: str, fields: dict, question: dict) -> None:
    service.ask(service.train(kind, kind, **fields)["serves"][-1], kind, **question)


def _measured(service: Service, kind: str, fields: dict, repeats: int = 3) -> tuple[float, int]:
    question = {"dataset": fields["dataset"], "latest": True}
    trainer = trainer_of(worker_of(service))
    with memory_watch(lambda: trainer.memory_info().rss) as samples:
        timing = timed(partial(_first_answer, service, kind, fields, question), repeats)
    return timing.seconds, max(samples)


def _megabytes(peak: int) -> str:
    return f"peak {peak / 1e6:,.0f} MB"
