"""Predictions over HTTP, from one server process with its key and metrics on."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

import httpx
import numpy as np
import orjson

from benchmarks import peers
from benchmarks.harness import Bench, Result
from benchmarks.load import post_for
from benchmarks.served import ARTICLE_KMEANS, newest_windows, served, upload_market
from tests.support.bars import as_json_bars
from tests.support.processes import wait_for
from tests.support.service import KEY, Service, ok

_ROUNDS, _SECONDS = 3, 1.5
_CONNECTIONS = 16


def run(bench: Bench) -> Iterator[Result]:
    with served() as service:
        upload_market(service, bench, "eurusd_h1")
        upload_market(service, bench, "eurusd_m1")
        service.train("kmeans", "kmeans", **newest_windows(bench), **ARTICLE_KMEANS)
        yield from _against_peers(service)
        yield from _while_training(service)
        yield from _from_bars(service, bench)
        yield _rollout(service)


def _vector(service: Service, relative: bool) -> list[float]:
    body = {"dataset": "eurusd_h1", "latest": True, "recipe": {"relative": relative}}
    return ok(service.http.post("/features", json=body))["rows"][0]


def _against_peers(service: Service) -> Iterator[Result]:
    vector, table = _vector(service, False), ok(service.http.get("/models/kmeans/clusters"))
    model = {name: np.array(table[name]) for name in ("centers", "mean", "deviation")}
    model["centers"] = (model["centers"] - model["mean"]) / model["deviation"]
    question = {"model": "kmeans", "features": vector}
    tensor = {"name": "features", "shape": [1, len(vector)], "datatype": "FP64", "data": vector}
    expected = service.ask("softmax", **question)["softmax"]
    ours = (f"{service.url}/softmax", orjson.dumps(question))
    for name, start, body, softmax_of in [
        ("FastAPI + scikit-learn", peers.plain_fastapi, question, lambda r: r["softmax"]),
        ("MLServer", peers.mlserver, {"inputs": [tensor]}, lambda r: r["outputs"][0]["data"]),
    ]:
        with start(model) as url:
            found = softmax_of(ok(httpx.post(url, json=body, trust_env=False)))
            np.testing.assert_allclose(found, expected, rtol=1e-5)
            sides = [ours, (url, orjson.dumps(body))]
            own, other = _by_turns(sides, _CONNECTIONS, lambda load: 1 / load.rate)
            note = f"{1 / own:,.0f} against {1 / other:,.0f} requests/s"
            yield Result(f"/softmax, {_CONNECTIONS} connections", own, name, other, 6, note)
            own, other = _by_turns(sides, 1, lambda load: load.percentile(50))
            yield Result("/softmax, p50 on one connection", own, name, other, 4)


def _while_training(service: Service) -> Iterator[Result]:
    body = orjson.dumps({"model": "kmeans", "features": _vector(service, False)})
    for client, pause in (("back to back", 0), ("one each 2 ms", 0.002)):
        load = partial(post_for, 3 * _SECONDS, f"{service.url}/softmax", body, key=KEY, pause=pause)
        idle = load().percentile(99)
        train = {"kind": "perceptron", "dataset": "eurusd_m1"}
        job = service.http.post("/evaluations", json={"train": train}).headers["location"]
        wait_for(lambda job=job: ok(service.http.get(job))["progress"], "the training to start")
        busy = load().percentile(99)
        ok(service.http.post(f"{job}/cancel"))
        service.train("warm-again", "kmeans", rows=[[0], [1]])
        yield Result(f"/softmax p99 while training, {client}", busy, "idle", idle, 1 / 3)


def _from_bars(service: Service, bench: Bench) -> Iterator[Result]:
    bars = as_json_bars(bench.bars().take(slice(-220, None)))
    inputs = [{"bars": bars}, {"features": _vector(service, True)}]
    for kind in ("kmeans", "fptree", "perceptron"):
        service.train(kind, kind, **newest_windows(bench, rows=20_000), holdout=0)
        sides = [(f"{service.url}/probability", orjson.dumps({"model": kind} | i)) for i in inputs]
        raw, ready = _by_turns(sides, 1, lambda load: load.percentile(50))
        yield Result(f"/probability from 220 bars, {kind}", raw, "a ready vector", ready, 1 / 3)


def _rollout(service: Service) -> Result:
    """The longest of 20 waits for another replica to serve a version that was just activated."""
    for seed in range(2):
        service.train("rollout", "kmeans", rows=[[0], [1], [2]], seed=seed)
    waits = []
    with served("--no-trainer", database_url=service.database_url) as replica:
        for version in [2, 1] * 10:
            started = time.perf_counter()
            ok(service.http.post("/models/rollout/activate", json={"version": version}))
            while replica.ask("softmax", "rollout", features=[0])["version"] != version:
                if time.perf_counter() > started + 10:
                    raise TimeoutError("the replica never served the new version")
            waits.append(time.perf_counter() - started)
    return Result("an activation reaches another replica, worst", max(waits), "the limit", 1, 1)


def _by_turns(sides: list[tuple[str, bytes]], connections: int, figure) -> list[float]:
    """Each side's median over the rounds. Taking turns spreads any drift over both."""
    rounds = [
        [figure(post_for(_SECONDS, url, body, connections, KEY)) for url, body in sides]
        for _ in range(_ROUNDS)
    ]
    return [statistics.median(side) for side in zip(*rounds, strict=True)]
