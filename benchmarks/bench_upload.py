"""Whole uploads, from the client's file to the commit, beside Polars only parsing the same file.

Polars is timed as a user would call it, and also told how the times are written. It checks nothing
and stores nothing. With POSTGRES=1 the service runs on a throwaway Postgres.
"""

import gzip
import os
import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa

from barlens.store.database import Store
from barlens.store.tables import catalogue
from benchmarks.harness import Bench, Result, duration, timed
from benchmarks.served import served
from tests.support.databases import Postgres
from tests.support.service import KEY, Service, ok

_ISO = "%Y-%m-%dT%H:%M:%S"
_TIME = pl.col("time").dt


def _as_metatrader(bars: pl.DataFrame) -> str:
    date, clock = _TIME.strftime("%Y.%m.%d").alias("date"), _TIME.strftime("%H:%M:%S")
    exported = bars.select(date, clock, pl.exclude("time")).rename(lambda name: f"<{name.upper()}>")
    return exported.write_csv(separator="\t", line_terminator="\r\n", float_precision=5)


def _as_binance(bars: pl.DataFrame) -> str:
    start, volume = _TIME.epoch("ms"), pl.col("volume").cast(pl.Float64)
    rest = {"end": start + 59_999, "a": volume, "trades": 1, "b": volume, "c": volume, "d": 0}
    return bars.with_columns(start, **rest).write_csv(include_header=False, float_precision=8)


def _write_zip(bars: pl.DataFrame, file: Path) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("bars.csv", bars.write_csv(datetime_format=_ISO))


_LAYOUTS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "MetaTrader export": lambda bars, file: file.write_bytes(_as_metatrader(bars).encode()),
    "UTF-16 export": lambda bars, file: file.write_bytes(_as_metatrader(bars).encode("utf-16")),
    "Binance": lambda bars, file: file.write_bytes(_as_binance(bars).encode()),
    "semicolons and decimal commas": lambda bars, file: bars.write_csv(
        file, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M"
    ),
    "gzip": lambda bars, file: file.write_bytes(
        gzip.compress(bars.write_csv(datetime_format=_ISO).encode(), 1)
    ),
    "zip": _write_zip,
    "JSON objects": lambda bars, file: bars.write_json(file),
    "Parquet": lambda bars, file: bars.write_parquet(file),
}


def run(bench: Bench) -> Iterator[Result]:
    minutes = pl.read_csv(bench.bars_file("eurusd_m1"), try_parse_dates=True)
    copies = (minutes.with_columns(_TIME.offset_by(f"{105 * n}w")) for n in range(-13, 1))
    bars = pl.concat(copies)
    with ExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "bars"
        settings = {}
        if os.environ.get("POSTGRES"):
            settings["database_url"] = stack.enter_context(closing(Postgres())).create_database()
        service = stack.enter_context(served("--no-trainer", **settings))
        ok(service.http.put("/datasets/warm", content=gzip.compress(b"a\n1\n")))
        yield from _plain_csv(service, bars, file)
        for layout, write in _LAYOUTS.items():
            write(bars.tail(400), file)
            note = f"400 bars: {duration(_upload_seconds(service, file, 9))}"
            write(bars.tail(1_000_000), file)
            yield Result(f"a million bars, {layout}", _upload_seconds(service, file, 3), note=note)


def _plain_csv(service: Service, bars: pl.DataFrame, file: Path) -> Iterator[Result]:
    told = pl.col("time").str.to_datetime(_ISO, cache=False)
    seconds = {}
    for rows, repeats in ((400, 21), (1_000_000, 7), (10_000_000, 3)):
        bars.tail(rows).write_csv(file, datetime_format=_ISO)
        job, ours = f"upload {rows:,} bars, CSV", _upload_seconds(service, file, repeats)
        seconds[rows], target = ours, 1 / 1.2 if rows > 400 else None
        usual = timed(lambda: pl.read_csv(file, try_parse_dates=True), repeats, budget=5).seconds
        tuned = timed(lambda: pl.read_csv(file).with_columns(told), repeats).seconds
        yield Result(job, ours, "Polars read_csv, try_parse_dates", usual, target)
        yield Result(job, ours, "Polars read_csv, told the format", tuned)
        yield _one_more_bar(service, rows)
    yield Result(job, ours, "ten times a million's time", 10 * seconds[1_000_000], 1 / 1.2)


def _upload_seconds(service: Service, file: Path, repeats: int) -> float:
    """Into an empty name each time: chunks that are already stored would cost less."""
    seconds = []
    for _ in range(repeats):
        service.http.delete("/datasets/bars")
        with file.open("rb") as body, closing(_connect(service)) as connection:
            headers = {"X-API-Key": KEY, "Content-Length": str(file.stat().st_size)}
            started = time.perf_counter()
            connection.request("PUT", "/datasets/bars", headers=headers)
            connection.sock.sendfile(body)
            assert connection.getresponse().status == 201
            seconds.append(time.perf_counter() - started)
        # Meanwhile the service tidies up.
        time.sleep(seconds[-1] / 4)
    return statistics.median(seconds)


def _one_more_bar(service: Service, rows: int) -> Result:
    info = ok(service.http.get("/datasets/bars"))
    times = (np.datetime64(info["last_time"]) + np.timedelta64(step, "m") for step in count(1))
    close = info["last_close"]

    def append() -> None:
        body = orjson.dumps([[str(next(times)), close, close + 1e-4, close - 1e-4, close, 1]])
        connection.request("POST", "/datasets/bars/rows", body, {"X-API-Key": KEY})
        with connection.getresponse() as reply:
            assert reply.status == 200, reply.read()
            reply.read()

    def commit() -> None:
        with store.engine.begin() as transaction:
            transaction.execute(sa.update(catalogue).values(revision=catalogue.c.revision + 1))

    with closing(_connect(service)) as connection, closing(Store(service.database_url)) as store:
        ours, own = timed(append, 200).seconds, timed(commit, 50).seconds
    note = f"a commit takes {duration(own)}"
    return Result(f"add a bar to {rows:,}", ours, "a commit and 2 ms", own + 0.002, 1, note)


def _connect(service: Service) -> HTTPConnection:
    return HTTPConnection(urlsplit(service.url).netloc)
