"""The softmax of distances to the centres, against scikit-learn's `transform` and NumPy."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.cluster import KMeans

from barlens.arrays import Float32
from barlens.compute.backend import Compute
from barlens.compute.softmax import Centers
from benchmarks.harness import ARTICLE_ROWS, Bench, Result, duration, timed

PEER = "scikit-learn + NumPy"
TARGET = 2
CASES = (  # Rows, window, clusters.
    (ARTICLE_ROWS, 20, 500),
    (1, 20, 500),
    (30, 20, 500),
    (3_000, 20, 500),
    (ARTICLE_ROWS, 1, 500),
    (ARTICLE_ROWS, 20, 8),
    (ARTICLE_ROWS, 2, 8),
    (10_000, 20, 2_000),
    (20_000, 125, 500),
)


def run(bench: Bench) -> Iterator[Result]:
    computes = {"numpy": Compute(), "opencl": bench.open("opencl"), "auto": bench.compute}
    for count, window, clusters in CASES:
        matrix = bench.standardised(rows=max(count, 10_000), window=window)
        model = KMeans(clusters, init="random", max_iter=2, random_state=0).fit(matrix[-10_000:])
        centers = Centers(model.cluster_centers_)
        # The peer gets float32, at which it is quickest. barlens is sent float64.
        singles, doubles = matrix[:count], matrix[:count].astype(np.float64)
        calls = max(1, 1_000 // count)
        theirs = _seconds(partial(_peer_softmax, model, singles), calls)
        ours = {
            name: _seconds(partial(centers.softmax, doubles, compute), calls)
            for name, compute in computes.items()
        }
        job = f"softmax {count:,} × {matrix.shape[1]:,}, k = {clusters:,}"
        note = f"numpy {duration(ours['numpy'])}, opencl {duration(ours['opencl'])}"
        yield Result(job, ours["auto"], PEER, theirs, TARGET, note)


def _seconds(call: Callable[[], object], calls: int) -> float:
    def repeat() -> None:
        for _ in range(calls):
            call()

    return timed(repeat).seconds / calls


def _peer_softmax(model: KMeans, rows: Float32) -> tuple[np.ndarray, Float32, Float32]:
    values = model.transform(rows)
    values *= values
    cluster = values.argmin(axis=1)
    distance = values[np.arange(len(rows)), cluster]
    values *= -1 / values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return cluster, distance, values
