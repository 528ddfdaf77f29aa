"""Every other route, on small and large inputs, with the client's time to receive the reply."""

import gzip
import io
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np
import orjson
import polars as pl

from benchmarks.harness import Bench, Result, timed
from benchmarks.served import newest_windows, served, upload_market
from tests.support.service import Service, ok


def run(bench: Bench) -> Iterator[Result]:
    with served() as service:
        yield from _uploads(service, bench)
        upload_market(service, bench, "eurusd_h1")
        for kind in ("kmeans", "fptree", "perceptron"):
            service.train(kind, kind, **newest_windows(bench, rows=20_000))
        recent = newest_windows(bench, rows=1000)
        rows = ok(service.http.post("/features", json=recent))["rows"]
        ask = "dataset=eurusd_h1&model="
        for job, path, body in [
            ("/health", "/health", None),
            ("/ready", "/ready", None),
            ("/metrics", "/metrics", None),
            ("list models", "/models", None),
            ("list datasets", "/datasets", None),
            ("list jobs", "/jobs", None),
            ("500 clusters", "/models/kmeans/clusters", None),
            ("rules", "/models/fptree/rules", None),
            ("export", "/models/kmeans/export", None),
            ("import", "/models/copy/import", service.http.get("/models/kmeans/export").content),
            ("activate", "/models/kmeans/activate", {"version": 1}),
            ("/weights", "/weights?model=fptree", None),
            ("/probability, latest", f"/probability?{ask}perceptron&latest=true", None),
            ("/softmax, 1,000 rows sent", "/softmax?model=kmeans", {"rows": rows}),
            ("/features, 1,000 rows", "/features", recent),
            ("/features, 136,000 rows, CSV", "/features?format=csv", {"dataset": "eurusd_h1"}),
            ("/softmax, 136,000 rows, CSV", f"/softmax?{ask}kmeans&format=csv", None),
            ("/probability, 136,000 rows, kmeans", f"/probability?{ask}kmeans", None),
            ("/probability, 136,000 rows, fptree", f"/probability?{ask}fptree", None),
            ("/probability, 136,000 rows, perceptron", f"/probability?{ask}perceptron", None),
            ("the same, CSV", f"/probability?{ask}perceptron&format=csv", None),
            (
                "evaluate on 136,000 rows",
                "/evaluations?wait=600",
                {"model": "perceptron", "dataset": "eurusd_h1"},
            ),
        ]:
            content = orjson.dumps(body) if isinstance(body, dict) else body
            yield Result(
                job, _seconds(service, "POST" if body else "GET", path, lambda c=content: c)
            )


def _uploads(service: Service, bench: Bench) -> Iterator[Result]:
    text = gzip.decompress(bench.bars_file("eurusd_m1").read_bytes())
    bars = pl.read_csv(io.BytesIO(text), try_parse_dates=True)
    longer = pl.concat([bars] * 10).with_columns(
        time=np.datetime64("2000-01-01", "us") + np.arange(10 * len(bars)).astype("timedelta64[m]")
    )
    texts = {
        "small": bars.head(1000).write_csv().encode(),
        "large": text,
        "tenfold": longer.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S").encode(),
    }
    small, large, tenfold = (_upload_seconds(service, *named) for named in texts.items())
    yield Result("upload 1,000 bars", small)
    yield Result(f"upload {len(bars):,} bars", large, "the limit", 3, 1)
    yield Result(f"upload {len(longer):,} bars", tenfold, "linear", 10 * large, 1 / 1.2)
    for size, rows in (("small", 1000), ("tenfold", len(longer))):
        last = ok(service.http.get(f"/datasets/{size}"))["last_time"]
        times = (np.datetime64(last) + np.timedelta64(minute, "m") for minute in count(1))
        bodies = (orjson.dumps([[str(time), 1.2, 1.3, 1.1, 1.2, 0]]) for time in times)
        seconds = _seconds(service, "POST", f"/datasets/{size}/rows", bodies.__next__, repeats=21)
        yield Result(f"add a bar to {rows:,}", seconds)


def _upload_seconds(service: Service, name: str, text: bytes) -> float:
    """Into an empty name each time: chunks that are already stored would cost less."""
    seconds = []
    for _ in range(3):
        service.http.delete(f"/datasets/{name}")
        # As a file, since httpx copies all the rest of a bytes body after each send.
        send = partial(io.BytesIO, text)
        seconds.append(_seconds(service, "PUT", f"/datasets/{name}", send, repeats=1))
    return statistics.median(seconds)


def _seconds(service: Service, method: str, path: str, body, repeats: int = 5) -> float:
    def call() -> None:
        with service.http.stream(method, path, content=body()) as response:
            response.raise_for_status()
            for _ in response.iter_raw():
                pass

    return timed(call, repeats).seconds
