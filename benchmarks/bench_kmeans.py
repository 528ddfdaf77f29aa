"""k-means against SuperKMeans, faiss and scikit-learn, at equal quality."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from superkmeans import SuperKMeans

from barlens.arrays import Float32
from barlens.compute.backend import Compute
from barlens.compute.distances import Points
from barlens.models.stages.kmeans.fit import Clustering, fit_kmeans
from barlens.models.stages.kmeans.stage import KMeansParams
from benchmarks.harness import ARTICLE_ROWS, Bench, Result, duration, timed

CLUSTERS = 500
ALLOWED_EXCESS = 0.01
LARGE_ROWS = 745_000
TARGET = 3
ITERATION_LADDER = (5, 8, 12, 17, 25, 40, 100)
SHAPES = (  # Market, rows, window, clusters.
    ("eurusd_h1", 10_000, 2, 8),
    ("eurusd_h1", 57_000, 2, CLUSTERS),
    ("eurusd_h1", ARTICLE_ROWS, 20, 8),
    ("xauusd_h1", 57_000, 20, 64),
    ("xauusd_h1", 57_000, 20, CLUSTERS),
    ("eurusd_h1", ARTICLE_ROWS, 20, CLUSTERS),
    ("eurusd_m1", 200_000, 4, 100),
    ("eurusd_h1", 20_000, 64, 256),
)

Peer = Callable[[Float32, int, int], Float32]
"""Gives that many centres after so many iterations."""


def run(bench: Bench) -> Iterator[Result]:
    yield from _shapes(bench)
    yield from _against_peers(bench)
    yield from _other_data(bench)
    yield from _growth(bench)
    yield from _back_ends(bench)


def _against_peers(bench: Bench) -> Iterator[Result]:
    rows = bench.standardised()
    yield _against_scikit_learn(bench, f"k-means {_shape(rows, CLUSTERS)}", rows, CLUSTERS, 10)
    yield _against_quickest(bench, "EURUSD", rows, CLUSTERS, {"faiss": _faiss})


def _shapes(bench: Bench) -> Iterator[Result]:
    for market, count, window, clusters in SHAPES:
        rows = bench.standardised(market, count, window)
        yield _against_quickest(bench, market, rows, clusters, SUPER_KMEANS)
    yield _against_quickest(bench, "blobs", _blobs(200_000, 32, 100, 1), 100, SUPER_KMEANS)


def _against_quickest(
    bench: Bench, data: str, rows: Float32, clusters: int, peers: dict[str, Peer]
) -> Result:
    """The quickest peer to come within 1% of barlens' error. One that is still further off after
    five times barlens' time is stopped, and counts as if it had arrived."""
    ours = timed(partial(_fit, rows, clusters, bench.compute), budget=3)
    points, runs = Points(rows, clusters, bench.compute), []
    for name, peer in peers.items():
        patience = min([5 * ours.seconds, *(run[0] for run in runs)])
        for iterations in ITERATION_LADDER:
            theirs = timed(partial(peer, rows, clusters, iterations), repeats=3, budget=0.1)
            error = points.nearest(theirs.value)[1].mean(dtype=np.float64)
            excess = error / ours.value.mean_squared_distance - 1
            if excess <= ALLOWED_EXCESS or theirs.seconds > patience:
                runs.append((theirs.seconds, name, iterations, excess))
                break
    seconds, name, iterations, excess = min(runs)
    note = f"the peer's error is {excess:+.1%} after {iterations} iterations"
    job = f"k-means, {data}, {_shape(rows, clusters)}"
    return Result(job, ours.seconds, name, seconds, TARGET, note)


def _other_data(bench: Bench) -> Iterator[Result]:
    cases = {
        "BTC": (bench.standardised("btcusdt_h1"), CLUSTERS),
        "gold": (bench.standardised("xauusd_h1"), CLUSTERS),
        "noise": (_blobs(50_000, 160, 1, 0), 200),
        "separate blobs": (_blobs(50_000, 160, 200, 3), 200),
    }
    for name, (rows, clusters) in cases.items():
        yield _against_scikit_learn(bench, f"{name} {_shape(rows, clusters)}", rows, clusters)


def _blobs(count: int, width: int, blobs: int, spread: float) -> Float32:
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((count, width), np.float32)
    rows += (
        spread * rng.standard_normal((blobs, width), np.float32)[rng.integers(blobs, size=count)]
    )
    return rows - rows.mean(axis=0)


def _growth(bench: Bench) -> Iterator[Result]:
    small, large = (bench.standardised("eurusd_m1", rows) for rows in (ARTICLE_ROWS, LARGE_ROWS))
    linear = timed(partial(_fit, small, CLUSTERS, bench.compute)).seconds * len(large) / len(small)
    ours = timed(partial(_fit, large, CLUSTERS, bench.compute), repeats=3)
    tracemalloc.start()
    _fit(large, CLUSTERS, bench.compute)
    extra = tracemalloc.get_traced_memory()[1] / large.nbytes
    tracemalloc.stop()
    job, note = f"k-means {_shape(large, CLUSTERS)}", f"host arrays add {extra:.0%} to the matrix"
    yield Result(job, ours.seconds, f"{len(small):,} rows, scaled up", linear, 1 / 1.3, note)


def _back_ends(bench: Bench) -> Iterator[Result]:
    """`auto` against the quicker of the two back ends."""
    computes = {"numpy": Compute(), "opencl": bench.open("opencl")}
    for count, window, clusters in (
        (200, 1, 10),
        (1_000, 2, 8),
        (1_000, 2, 50),
        (ARTICLE_ROWS, 1, CLUSTERS),
        (ARTICLE_ROWS, 2, CLUSTERS),
        (ARTICLE_ROWS, 20, 8),
        (ARTICLE_ROWS, 20, CLUSTERS),
        (ARTICLE_ROWS, 20, 2_000),
        (20_000, 125, CLUSTERS),
    ):
        rows = bench.standardised(rows=count, window=window)
        seconds = {
            name: timed(partial(_fit, rows, clusters, compute), budget=1).seconds
            for name, compute in {**computes, "auto": bench.compute}.items()
        }
        quicker = min(computes, key=seconds.__getitem__)
        job, note = f"k-means {_shape(rows, clusters)}", f"numpy {duration(seconds['numpy'])}"
        yield Result(job, seconds["auto"], f"barlens, {quicker}", seconds[quicker], note=note)


def _against_scikit_learn(
    bench: Bench, job: str, rows: Float32, clusters: int, target: float | None = None
) -> Result:
    theirs = timed(lambda: KMeans(clusters, random_state=0).fit(rows), repeats=1)
    ours = timed(partial(_fit, rows, clusters, bench.compute))
    converged, reached = (
        _mean_square(rows, centers)
        for centers in (theirs.value.cluster_centers_, ours.value.centers)
    )
    note = f"mean squared distance {reached:.2f}, {reached / converged - 1:+.2%} on the peer's"
    return Result(job, ours.seconds, "scikit-learn", theirs.seconds, target, note)


def _fit(rows: Float32, clusters: int, compute: Compute) -> Clustering:
    params = KMeansParams(clusters=clusters)
    return fit_kmeans(rows, params, np.random.default_rng(0), compute, lambda done: None)


def _mean_square(rows: Float32, centers: Float32) -> float:
    distances = pairwise_distances_argmin_min(rows, centers)[1]
    return float(np.square(distances, dtype=np.float64).mean())


def _shape(rows: Float32, clusters: int) -> str:
    return f"{len(rows):,} × {rows.shape[1]:,}, k = {clusters:,}"


def _super_kmeans(rows: Float32, clusters: int, iterations: int, **options: object) -> Float32:
    usual = {"hierarchical": False, "sampling_fraction": 1.0, "early_termination": False}
    options = {**usual, "iters": iterations, "iters_refinement": iterations, **options}
    return SuperKMeans(clusters, rows.shape[1], **options).train(rows)


def _faiss(rows: Float32, clusters: int, iterations: int) -> Float32:
    model = faiss.Kmeans(rows.shape[1], clusters, niter=iterations)
    model.train(rows)
    return model.centroids


SUPER_KMEANS: dict[str, Peer] = {
    "SuperKMeans, 8-bit": partial(
        _super_kmeans, quantizer="sq8", full_precision_final_centroids=True
    ),
    "SuperKMeans": _super_kmeans,
    "SuperKMeans, hierarchical": partial(_super_kmeans, hierarchical=True),
    "SuperKMeans, on its default sample": partial(_super_kmeans, sampling_fraction=0.3),
}
