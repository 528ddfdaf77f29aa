"""A bot's slowest prediction, and the service's added memory, while another client does its worst.

The bot is a process of its own. It sends a vector, raw bars and `latest` in turn.
"""

import gzip
import http.client
import io
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import cycle

import httpx
import numpy as np
import orjson
import polars as pl
import psutil

from barlens.processes import SPAWNING
from benchmarks.harness import Bench, Result
from benchmarks.served import memory_watch, newest_windows, served, upload_market
from tests.support.bars import as_json_bars
from tests.support.service import KEY, Service, ok
from tests.support.sockets import open_request
from tests.support.workers import bulk_processes_of

_TARGET_SECONDS = 0.1
_MOST_ADDED, _UPLOAD_SPARE = 500e6, 250e6
_KEYED = f"X-API-Key: {KEY}\r\n"

Trouble = Callable[[], str]
"""Returns what the troublemaker got."""


def run(bench: Bench) -> Iterator[Result]:
    with served() as service:
        upload_market(service, bench, "eurusd_h1")
        service.train("bot", "kmeans", **newest_windows(bench, rows=20_000), holdout=0)
        bars = as_json_bars(bench.bars().take(slice(-220, None)))
        inputs = [
            {"features": [0.1] * 162},
            {"bars": bars},
            {"dataset": "eurusd_h1", "latest": True},
        ]
        questions = [orjson.dumps({"model": "bot"} | each) for each in inputs]
        pipe, bot_end = SPAWNING.Pipe()
        port = service.http.base_url.port
        bot = SPAWNING.Process(target=_bot, args=(bot_end, port, questions), daemon=True)
        bot.start()
        pipe.recv()
        for name, trouble, most_added in _troubles(service):
            with memory_watch(partial(_resident_bytes, service)) as samples:
                pipe.send("start")
                started, outcome = time.perf_counter(), trouble()
                seconds = time.perf_counter() - started
                pipe.send("stop")
                slowest, failures = pipe.recv()
            added = max(samples) - samples[0]
            verdict = "met" if added <= most_added else "MISSED"
            note = (
                f"{outcome} in {seconds:.1f} s. Added {added / 1e6:,.0f} of "
                f"{most_added / 1e6:,.0f} MB: {verdict}. {failures} predictions failed"
            )
            yield Result(name, slowest, "the limit", _TARGET_SECONDS, 1, note)
        bot.kill()


def _troubles(service: Service) -> Iterator[tuple[str, Trouble, float]]:
    """Each with the memory that it may add. Two bulk processes may each take a request's share."""
    send = partial(_send, service)
    yield "nothing", lambda: time.sleep(2) or "Idle", _MOST_ADDED

    rng = np.random.default_rng(0)
    for rows, digits in [(38_000, 6), (73_000, 2)]:
        fields = {"model": "bot", "rows": rng.normal(size=(rows, 162)).round(digits)}
        body = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
        name = f"a batch of {len(body) / 1e6:.0f} MB, {rows * 162 / 1e6:.1f} million values"
        yield name, partial(send, "POST", "/probability", body), _MOST_ADDED
    yield (
        "10 such batches at once",
        partial(send, "POST", "/probability", body, 10),
        2 * _MOST_ADDED,
    )
    body = body.replace(b'"model":"bot"', b'"name":"inline","kind":"kmeans"')
    yield "the same rows to train on", partial(_submit, service, "/models", body), _MOST_ADDED

    lists = b'"bars":[' + b"[0]," * 15_750_000 + b"[0]]}"
    for model in ("absent", "bot"):
        body = b'{"model":"%b",%b' % (model.encode(), lists)
        yield (
            f"10 × 63 MB of [0], model {model}",
            partial(send, "POST", "/softmax", body, 10),
            _MOST_ADDED,
        )

    for millions in (50, 500):
        body = gzip.compress(b"1\n" * 1_000_000) * millions
        name = f"a gzip of {millions} million rows of 1"
        yield name, partial(send, "PUT", "/datasets/ones", body), 3 * 8 * 50e6 + _UPLOAD_SPARE
    for rows, clients in [(640_000, 16), (6_400_000, 1)]:
        body, most = _minute_bars(rows), min(clients, 2) * (3 * 8 * 6 * rows + _UPLOAD_SPARE)
        name = f"{clients} × an upload of {len(body) / 1e6:.0f} MB"
        yield name, partial(send, "PUT", "/datasets/minutes", body, clients), most
    service.http.delete("/datasets/minutes")

    for stall, head in [
        ("a byte of a body", f"POST /softmax\n{_KEYED}Content-Length: 9\r\n\r\n{{"),
        ("a byte of a body, with no key", "POST /softmax\nContent-Length: 9\r\n\r\n{"),
        ("half of their headers", "POST /softmax\nX-"),
    ]:
        yield f"2,560 clients send {stall}", partial(_stall, service, head, 2560, 2), _MOST_ADDED
    head = f"GET /softmax?model=bot&dataset=eurusd_h1&format=csv\n{_KEYED}\r\n"
    yield "120 clients do not read a CSV", partial(_stall, service, head, 120, 10), 2 * _MOST_ADDED
    yield "500 appends during a slow write", partial(_append_while_locked, service), _MOST_ADDED

    train = {"kind": "fptree", "dataset": "eurusd_h1", "select": {"top": 8, "permutations": 1000}}
    body = orjson.dumps({"train": train, "folds": 98})
    yield (
        "98 folds of 1,000 permutations",
        partial(_submit, service, "/evaluations", body),
        _MOST_ADDED,
    )

    _train_wide_model(service)
    for query in ("", "?limit=500"):
        name = f"/clusters{query} of a wide model"
        yield name, partial(send, "GET", f"/models/wide/clusters{query}"), _MOST_ADDED
    yield "its export", partial(send, "GET", "/models/wide/export"), _MOST_ADDED
    body = service.http.get("/models/wide/export").content
    name = f"importing those {len(body) / 1e6:.0f} MB"
    yield name, partial(send, "POST", "/models/wide/import", body), _MOST_ADDED


def _send(service: Service, method: str, path: str, body: bytes = b"", clients: int = 1) -> str:
    def once(_: int) -> str:
        address = ("127.0.0.1", service.http.base_url.port)
        with closing(http.client.HTTPConnection(*address, timeout=300)) as connection:
            connection.request(method, path, body, {"X-API-Key": KEY})
            reply = connection.getresponse()
            while reply.read(1 << 20):
                pass
            return f"{reply.status} {reply.getheader('X-Error-Code', '')}".strip()

    with ThreadPoolExecutor(clients) as threads:
        counts = Counter(threads.map(once, range(clients)))
    return ", ".join(f"{count} × {reply}" for reply, count in counts.items())


def _submit(service: Service, path: str, body: bytes) -> str:
    reply = service.http.post(path, content=body)
    if reply.is_success:
        service.http.post(f"{reply.headers['location']}/cancel")
    return f"{reply.status_code} {reply.headers.get('x-error-code', '')}".strip()


def _stall(service: Service, head: str, clients: int, seconds: float) -> str:
    with ExitStack() as connections:
        for _ in range(clients):
            connections.enter_context(open_request(service, head))
        time.sleep(seconds)
    return "Held"


def _append_while_locked(service: Service) -> str:
    path = httpx.URL(service.database_url).path.removeprefix("/")
    with closing(sqlite3.connect(path, timeout=60)) as writer, ThreadPoolExecutor(1) as thread:
        writer.execute("BEGIN IMMEDIATE")
        appends = thread.submit(_send, service, "POST", "/datasets/log/rows", b"a\n1\n", 500)
        time.sleep(4)
        writer.rollback()
        return appends.result()


def _minute_bars(rows: int) -> bytes:
    close = 1.1 * np.exp(np.random.default_rng(0).normal(0, 1e-4, rows + 1).cumsum())
    ends = np.stack([close[:-1], close[1:]])
    columns = {
        "time": np.datetime64("2010-01-01", "ms") + np.arange(rows) * np.timedelta64(1, "m"),
        **{"open": ends[0], "high": ends.max(0) + 1e-4, "low": ends.min(0) - 1e-4},
        **{"close": ends[1], "volume": np.arange(rows) % 9000 + 1000},
    }
    file = io.BytesIO()
    pl.DataFrame(columns).write_csv(file, float_precision=6, datetime_format="%F %T")
    return file.getvalue()


def _train_wide_model(service: Service) -> None:
    """2,100 centres of 8,002 features."""
    bars = service.http.get("/datasets/eurusd_h1/bars?limit=2200")
    fields = {"recipe": {"window": 1000}, "params": {"clusters": 2100, "max_iter": 1}}
    first = ok(bars)["time"][0]
    service.train("wide", "kmeans", dataset="eurusd_h1", holdout=0, **fields, **{"from": first})


def _resident_bytes(service: Service) -> int:
    total = 0
    for process in (service.process, *bulk_processes_of(service)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def _bot(pipe, port: int, questions: list[bytes]) -> None:
    """Between "start" and "stop" it asks every 5 ms. Then it gives its worst wait and failures."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def ask(question: bytes) -> bool:
        # As HTTP libraries do, it reconnects if its idle connection turns out to be closed.
        for _ in range(2):
            try:
                connection.request("POST", "/softmax", question, {"X-API-Key": KEY})
                reply = connection.getresponse()
                return bool(reply.read()) and reply.status == 200
            except ConnectionError:
                connection.close()
        return False

    pipe.send(all(map(ask, questions)))
    while pipe.recv():
        slowest, failures, turns = 0.0, 0, cycle(questions)
        while not pipe.poll(0.005):
            started = time.perf_counter()
            failures += not ask(next(turns))
            slowest = max(slowest, time.perf_counter() - started)
        pipe.recv()
        pipe.send((slowest, failures))
