"""An append with its signal, many watches at once, a long journal, and how soon alarms come.

RELEASED_PYTHON names the interpreter of an install of release 0.1, to compare with. Without it, the
peer is this version's append followed by a `latest`.
"""

import asyncio
import os
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import orjson
import polars as pl
import psutil
import uvloop

from barlens.market.table import Table
from benchmarks.harness import Bench, Result, duration, timed
from benchmarks.load import exchange, post_message
from benchmarks.served import served
from tests.support.alarms import standing_alarms
from tests.support.bars import as_json_bars
from tests.support.databases import Postgres
from tests.support.markets import MOVE_LABELS, turning_walk
from tests.support.service import KEY, Service, ok

_HISTORY, _WATCHES, _ROUNDS = 5000, 500, 3
_WATCHES_OF_A_DATASET = 50
_MODEL = {"kind": "perceptron", "label": MOVE_LABELS["barrier"], "cost_bps": 1}
_RUNS, _HOLDING_BARS, _REVERSED_BARS = 20, 5000, 500


def run(bench: Bench) -> Iterator[Result]:
    bars = bench.bars().take(slice(-20_000, None))
    yield from _one_bar(bars)
    with served() as service:
        yield from many_watches(service, bars, "SQLite")
        listing = timed(lambda: ok(service.http.get("/watches")), 11)
        yield Result(f"listing {len(listing.value)} watches", listing.seconds)
        yield from _one_dataset(service, bars)
        yield from _long_journal(service, bench)
    with (
        closing(Postgres()) as postgres,
        served(database_url=postgres.create_database()) as service,
    ):
        yield from many_watches(service, bars, "Postgres")
    yield _alarms(bench, strength=0.7, every=2)
    yield _alarms(bench, strength=0.5, every=5)


def _csv(bars: Table) -> bytes:
    return pl.DataFrame({"time": bars.time, **bars.columns}).write_csv().encode()


def _upload(service: Service, name: str, bars: Table) -> None:
    ok(service.http.put(f"/datasets/{name}", content=_csv(bars)))


def _watch(service: Service, name: str, model: str = "model", dataset: str | None = None) -> None:
    ok(service.http.put(f"/watches/{name}", json={"model": model, "dataset": dataset or name}))


def _bar(bars: Table, row: int) -> bytes:
    return orjson.dumps(as_json_bars(bars.take(slice(row, row + 1))))


def _bar_by_bar(
    service: Service, name: str, bars: Table, first: int, ask: str = "", count: int = 200
) -> float:
    """The median time of an append, with the `latest` that follows it if `ask` names a model."""
    bodies = iter([_bar(bars, row) for row in range(first, first + count)])

    def call() -> None:
        reply = ok(service.http.post(f"/datasets/{name}/rows", content=next(bodies)))
        if ask:
            ok(service.http.get(f"/probability?model={ask}&dataset={name}&latest=true"))
        else:
            assert reply["signals"][0]["buy"] is not None

    return timed(call, repeats=count).seconds


def _one_bar(bars: Table) -> Iterator[Result]:
    python = os.environ.get("RELEASED_PYTHON")
    requests = {"fractal": {"kind": "perceptron"}, "barrier": _MODEL}
    with served() as ours, served(command=(python or sys.executable, "-m", "barlens")) as peer:
        for name, request in requests.items():
            for service in (ours, peer):
                _upload(service, name, bars.take(slice(_HISTORY)))
                sent = {field: request[field] for field in request.keys() - {"cost_bps"}}
                service.train(name, dataset=name, **sent)
            _watch(ours, name, name)
            yield Result(
                f"an append with its signal, {name} perceptron",
                _bar_by_bar(ours, name, bars, _HISTORY),
                f"an append and a `latest` in {'release 0.1' if python else 'this version'}",
                _bar_by_bar(peer, name, bars, _HISTORY, ask=name),
                1,
            )


def many_watches(service: Service, bars: Table, database: str) -> Iterator[Result]:
    """Each has its own dataset and connection. The histories' lengths differ, as real ones do."""
    lengths = [2500 + 13 * number for number in range(_WATCHES)]
    _upload(service, "history", bars.take(slice(_HISTORY)))
    service.train("model", dataset="history", **_MODEL)
    for number, length in enumerate(lengths):
        _upload(service, f"d{number}", bars.take(slice(number, number + length)))
        _watch(service, f"d{number}")
    seconds, work = [], []
    for bar in range(_ROUNDS):
        messages = [
            post_message(
                f"{service.url}/datasets/d{number}/rows", _bar(bars, number + length + bar), KEY
            )
            for number, length in enumerate(lengths)
        ]
        _wait_until_idle(service)
        before = sum(service.process.cpu_times()[:2])
        seconds.append(uvloop.run(_all_at_once(urlsplit(service.url).port, messages)))
        work.append(sum(service.process.cpu_times()[:2]) - before)
    note = f"the slowest of {_ROUNDS} bars; the API's CPU time was {duration(max(work))}"
    yield Result(f"{_WATCHES} watches at once, {database}", max(seconds), "the limit", 3, 1, note)


async def _all_at_once(port: int, messages: list[bytes]) -> float:
    async def send(message: bytes) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        assert orjson.loads(await exchange(reader, writer, message))["signals"][0]["buy"]
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*map(send, messages))
    return time.perf_counter() - started


def _wait_until_idle(service: Service) -> None:
    """As between one minute's bars and the next's, the worker finishes its reviews."""
    processes: list[psutil.Process] = service.descendants()
    before = 0.0
    for _ in range(60):
        now = sum(sum(process.cpu_times()[:2]) for process in processes)
        if now - before < 0.06:
            return
        before = now
        time.sleep(0.7)


def _one_dataset(service: Service, bars: Table) -> Iterator[Result]:
    """Watches of one model share a forecast, so each is also given a copy of its own."""
    file = service.http.get("/models/model/export").content
    for name, models in (("shared", "one model"), ("own", "a model each")):
        _upload(service, name, bars.take(slice(_HISTORY)))
        for number in range(_WATCHES_OF_A_DATASET):
            model = f"copy{number}" if name == "own" else "model"
            if name == "own":
                ok(service.http.post(f"/models/{model}/import", content=file))
            _watch(service, f"{name}{number}", model, name)
        _wait_until_idle(service)
        job = f"an append to a dataset with {_WATCHES_OF_A_DATASET} watches, {models}"
        yield Result(job, _bar_by_bar(service, name, bars, _HISTORY, count=20))


def _backfill(service: Service, name: str, bars: Table) -> tuple[float, float]:
    """How long the append takes, and the longest that another writer waits meanwhile."""
    content, waits = _csv(bars), [0.0]
    with ThreadPoolExecutor(1) as thread:
        started = time.perf_counter()
        append = thread.submit(service.http.post, f"/datasets/{name}/rows", content=content)
        while wait([append], 0.05).not_done:
            asked = time.perf_counter()
            _upload(service, "other", bars.take(slice(10)))
            waits.append(time.perf_counter() - asked)
    ok(append.result())
    return time.perf_counter() - started, max(waits)


def _long_journal(service: Service, bench: Bench) -> Iterator[Result]:
    """Both datasets are as long. One's watch began a million bars ago, the other's 10,000."""
    minutes = bench.bars("eurusd_m1")
    step = np.timedelta64(105, "W")
    earlier = minutes.take(slice(-300_000, None))
    level = minutes.columns["open"][0] / earlier.columns["close"][-1]
    shifted = {name: (values * level).round(5) for name, values in earlier.columns.items()}
    bars = Table(shifted, earlier.time - step).join(minutes).take(slice(1_000_000 + _HISTORY + 200))
    _upload(service, "minutes", bars.take(slice(_HISTORY)))
    service.train("minutes", dataset="minutes", **_MODEL)
    end, figures = len(bars) - 200, {}
    for name, journalled in (("short", 10_000), ("long", 1_000_000)):
        _upload(service, name, bars.take(slice(end - journalled)))
        _watch(service, name, "minutes")
        backfill, waited = _backfill(service, name, bars.take(slice(end - journalled, end)))
        figures[name] = {"an append": _bar_by_bar(service, name, bars, end)}
        _wait_until_idle(service)
        for path in (f"/watches/{name}", f"/watches/{name}/signals?limit=100", "/metrics"):
            seconds = timed(lambda path=path: service.http.get(path).raise_for_status(), 11).seconds
            figures[name][f"GET {path.replace(name, '{name}')}"] = seconds
        assert ok(service.http.get(f"/watches/{name}"))["bars"] > journalled
    note = f"another writer waited up to {duration(waited)}"
    yield Result("append and journal a million bars", backfill, note=note)
    for job, query in (("report", "?limit=1000000"), ("CSV", "/signals?format=csv")):
        whole = timed(partial(service.http.get, f"/watches/long{query}"), 2)
        whole.value.raise_for_status()
        yield Result(f"the {job} of a whole journal of a million bars", whole.seconds)
    for job, seconds in figures["long"].items():
        yield Result(f"{job}, a million bars", seconds, "10,000", figures["short"][job], 0.8)


def _alarms(bench: Bench, strength: float, every: int) -> Result:
    """`turning_walk` explains `strength`. Alarms are looked at after `every` so many bars."""
    started, false_alarms, delays = time.perf_counter(), 0, []
    turn = _HISTORY + _HOLDING_BARS
    for seed in range(_RUNS):
        bars = turning_walk(turn + 2 * _REVERSED_BARS, seed, strength, [turn])
        is_false, delay = False, np.inf
        for bar, codes in standing_alarms(bars, _HISTORY, bench.compute, every=every):
            is_false |= bool(codes) and bar < turn
            if codes and bar >= turn:
                delay = bar - turn
                break
        false_alarms += is_false
        delays.append(delay)
    note = (
        f"{false_alarms} of {_RUNS} runs raised one in {_HOLDING_BARS:,} bars of the edge, and "
        f"{sum(delay <= _REVERSED_BARS for delay in delays)} within {_REVERSED_BARS} bars of its "
        f"reversal: a median of {statistics.median(delays):.0f}, and at most {max(delays)}"
    )
    job = f"alarms on an edge of strength {strength}, looked at every {every} bars"
    return Result(job, time.perf_counter() - started, note=note)
