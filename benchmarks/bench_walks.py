"""Many fits or many symbols in one job, through the routes, with the trainer's peak memory.

No request is repeated on the same bars, since a training process remembers parts of the last ones.
"""

from collections.abc import Iterator

import numpy as np

from barlens.market.synthetic import random_walk
from barlens.market.table import Table
from benchmarks.harness import Bench, Result, timed
from benchmarks.served import memory_watch, served, small_table
from tests.support.models import FORECASTERS
from tests.support.service import Service, ok
from tests.support.workers import trainer_of, worker_of

_MOVES = {"label": {"type": "barrier"}, "cost_bps": 1}
_SYMBOLS, _PANEL_BARS = 50, 8000
_FORMULAS = {
    f"rsi_{bars}": f"rsi(close, {bars}) - lag(close, {bars}) / close" for bars in range(2, 102)
}


def run(bench: Bench) -> Iterator[Result]:
    for jobs in (small_walks, searches, panels, filters_and_formulas):
        with served() as service:
            # A new worker takes up to a second to open its queue.
            service.train("first", "kmeans", **small_table())
            yield from jobs(service, bench.bars())


def small_walks(service: Service, bars: Table) -> Iterator[Result]:
    for number, kind in enumerate(FORECASTERS):
        for count, folds in ((1000, 5), (8000, 5), (8000, 20)):
            service.upload("market", bars.take(slice(-count - number - folds, -number - folds)))
            body = {"train": {"kind": kind, "dataset": "market", **_MOVES}, "folds": folds}
            job = f"Walking {kind} forward, {count:,} bars, {folds} folds"
            yield _measured(service, job, "/evaluations", body)
    yield _measured(
        service, "The last again, at another cost", "/evaluations", body | {"cost_bps": 2}
    )


def searches(service: Service, bars: Table) -> Iterator[Result]:
    service.upload("market", bars.take(slice(-2000, None)))
    vary = {"label.horizon": list(range(2, 17)), "label.atr_multiple": [0.75, 1, 1.5, 2]}
    body = {"train": {"kind": "perceptron", "dataset": "market", **_MOVES}, "vary": vary}
    yield _measured(service, "A search of 60 perceptrons × 5 folds, 2,000 bars", "/searches", body)


def panels(service: Service, _: Table) -> Iterator[Result]:
    names = [f"symbol-{seed}" for seed in range(_SYMBOLS)]
    for seed, name in enumerate(names):
        service.upload(name, random_walk(_PANEL_BARS, seed))
    for symbols in (_SYMBOLS // 5, _SYMBOLS):
        train = {"kind": "perceptron", "datasets": names[:symbols], **_MOVES}
        panel = f"{symbols} symbols of {_PANEL_BARS:,} bars"
        yield _measured(service, f"A perceptron on {panel}", "/models", train | {"name": "panel"})
    train |= {"kind": "kmeans", "threshold": 0.1}
    yield _measured(service, f"Walking kmeans forward, {panel}", "/evaluations", {"train": train})
    (walk,) = ok(service.http.get("/jobs?limit=1&results=false"))
    trades = timed(lambda: service.http.get(f"/jobs/{walk['id']}/trades").text.count("\n") - 1)
    yield Result(f"Fetching its {trades.value:,} trades", trades.seconds)
    search = {"train": train, "vary": {"label.horizon": [4, 8]}, "folds": 3}
    yield _measured(service, f"A search of 2 kmeans × 3 folds, {panel}", "/searches", search)


def filters_and_formulas(service: Service, bars: Table) -> Iterator[Result]:
    for count in (8000, 80_000):
        service.upload("market", newest := bars.take(slice(-count, None)))
        ok(service.http.put("/datasets/listed", content=_random_trades(newest, count // 4)))
        train = {"name": "model", "kind": "perceptron", "dataset": "market"}
        job = f"A filter for {count // 4:,} trades on {count:,} bars"
        yield _measured(service, job, "/models", train | {"trades": "listed"})
        job = f"A perceptron with {len(_FORMULAS)} added formulas, {count:,} bars"
        yield _measured(service, job, "/models", train | _MOVES | {"recipe": {"add": _FORMULAS}})


def _random_trades(bars: Table, count: int) -> bytes:
    rng = np.random.default_rng(0)
    entries = np.sort(rng.choice(bars.times, count, replace=False)).astype("datetime64[m]")
    trades = zip(entries, rng.choice(["buy", "sell"], count), rng.normal(size=count), strict=True)
    lines = ["Entry time,Type,Profit", *(",".join(map(str, trade)) for trade in trades)]
    return "\n".join(lines).encode()


def _measured(service: Service, job: str, route: str, body: dict) -> Result:
    trainer = trainer_of(worker_of(service))
    with memory_watch(lambda: trainer.memory_info().rss) as samples:
        timing = timed(lambda: ok(service.http.post(f"{route}?wait=300", json=body)), 1)
    return Result(job, timing.seconds, note=f"peak {max(samples) / 1e6:,.0f} MB")
