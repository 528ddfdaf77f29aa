"""Every other route, on small and large inputs, with the client's time to receive the reply."""

import io
from collections.abc import Iterator

import orjson

from benchmarks.harness import Bench, Result, timed
from benchmarks.served import newest_windows, served, upload_market
from tests.support.service import Service, ok


def run(bench: Bench) -> Iterator[Result]:
    with served() as service:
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
            yield Result(job, _seconds(service, path, content))


def _seconds(service: Service, path: str, body: bytes | None) -> float:
    def call() -> None:
        # As a file, since httpx copies all the rest of a bytes body after each send.
        method, content = ("POST", io.BytesIO(body)) if body else ("GET", None)
        with service.http.stream(method, path, content=content) as response:
            response.raise_for_status()
            for _ in response.iter_raw():
                pass

    return timed(call).seconds
