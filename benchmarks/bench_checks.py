"""What the data checks cost beside a whole request, and an appended bar beside its commit."""

import gzip
import io
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import orjson

from barlens.datasets.chunks import rows_per_chunk
from barlens.market.quality import judge, require_possible, usual_pauses
from barlens.market.spacing import table_spacing
from barlens.market.table import Table
from benchmarks.harness import Bench, Result, timed
from benchmarks.served import served
from tests.support.bars import as_json_bars
from tests.support.service import Service, ok

_REPEATS = 300
# Under a tenth on top of the rest.
_TARGET = 11


def run(bench: Bench) -> Iterator[Result]:
    with served() as service:
        for market in ("eurusd_h1", "eurusd_m1", "btcusdt_h1"):
            yield _upload(service, bench, market)
            yield from _predictions(service, bench.bars(market), market)
        yield _append(service, bench.bars("eurusd_h1"))


def _checks(bars: Table, is_stored: bool = False) -> Callable[[], object]:
    spacing = table_spacing(bars)
    pauses = usual_pauses(bars.times, spacing)
    return lambda: (is_stored or require_possible(bars, str), judge(bars, spacing, pauses))


def _upload(service: Service, bench: Bench, market: str) -> Result:
    bars, text = bench.bars(market), gzip.decompress(bench.bars_file(market).read_bytes())
    whole = timed(lambda: ok(service.http.put(f"/datasets/{market}", content=io.BytesIO(text))))
    checks = timed(_checks(bars))
    return Result(f"check {market}", checks.seconds, "its upload", whole.seconds, _TARGET)


def _predictions(service: Service, bars: Table, market: str) -> Iterator[Result]:
    fields = {"dataset": market, "from": str(bars.times[-5000]), "label": {"type": "barrier"}}
    window = bars.take(slice(-service.train(market, "perceptron", **fields)["bars_needed"], None))
    for given in ({"bars": as_json_bars(window)}, {"dataset": market, "latest": True}):
        body = orjson.dumps({"model": market, **given})
        whole = timed(lambda b=body: ok(service.http.post("/probability", content=b)), _REPEATS)
        checks = timed(_checks(window, "dataset" in given), _REPEATS)
        job = f"check {len(window)} {'stored' if 'dataset' in given else 'sent'} bars of {market}"
        yield Result(job, checks.seconds, "their prediction", whole.seconds, _TARGET)


def _append(service: Service, bars: Table) -> Result:
    stored = 100_000
    service.upload("feed", bars.take(slice(stored)))
    new = as_json_bars(bars.take(slice(stored, stored + _REPEATS)))
    bodies = iter([orjson.dumps([bar]) for bar in new])
    append = timed(
        lambda: ok(service.http.post("/datasets/feed/rows", content=next(bodies))), _REPEATS
    )
    commit = _commit_seconds(
        8 * (len(bars.columns) + 1) * (stored % rows_per_chunk(len(bars.columns)))
    )
    note = f"{(append.seconds - commit) * 1e3:.1f} ms above it, with the client's own time"
    return Result("append a bar", append.seconds, "SQLite's commit", commit, note=note)


def _commit_seconds(size: int) -> float:
    """Of replacing one value as large as the dataset's last chunk."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/commit.db")) as database,
    ):
        database.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; CREATE TABLE one (value);"
            "INSERT INTO one VALUES (0)"
        )
        values = iter(np.random.default_rng(0).integers(0, 256, (_REPEATS, size), np.uint8))

        def replace() -> None:
            with database:
                database.execute("UPDATE one SET value = ?", [next(values).data])

        return timed(replace, _REPEATS).seconds
