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
from barlens.models.stages.kmeans.fit import Clustering, fit_kmeans
from barlens.models.stages.kmeans.stage import KMeansParams
from benchmarks.harness import ARTICLE_ROWS, Bench, Result, duration, timed

CLUSTERS = 500
ALLOWED_EXCESS = 0.01
LARGE_ROWS = 745_000
ITERATION_LADDER = (8, 10, 11, 12, 13, 15, 17, 20, 30)

Peer = Callable[[Float32, int], Float32]
"""Gives the centres after so many iterations."""


def run(bench: Bench) -> Iterator[Result]:
    yield from _against_peers(bench)
    yield from _other_data(bench)
    yield from _growth(bench)
    yield from _back_ends(bench)


def _against_peers(bench: Bench) -> Iterator[Result]:
    """Each peer runs the fewest iterations that bring it within 1% of scikit-learn."""
    rows = bench.standardised()
    job = f"k-means {_shape(rows, CLUSTERS)}"
    result, converged = _against_scikit_learn(bench, job, rows, CLUSTERS, target=10)
    yield result
    for name, peer in PEERS.items():
        for iterations in ITERATION_LADDER:
            excess = _mean_square(rows, peer(rows, iterations)) / converged - 1
            if excess <= ALLOWED_EXCESS:
                break
        theirs = timed(partial(peer, rows, iterations), repeats=3)
        ours = timed(partial(_fit, rows, CLUSTERS, bench.compute))
        target = 3 if excess <= ALLOWED_EXCESS else None
        note = f"peer {excess:+.2%} after {iterations} iterations"
        yield Result(job, ours.seconds, name, theirs.seconds, target, note)


def _other_data(bench: Bench) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((50_000, 160), np.float32)
    blobs = noise + 3 * rng.standard_normal((200, 160), np.float32)[rng.integers(200, size=50_000)]
    cases = {
        "BTC": (bench.standardised("btcusdt_h1"), CLUSTERS),
        "gold": (bench.standardised("xauusd_h1"), CLUSTERS),
        "noise": (noise, 200),
        "separate blobs": (blobs - blobs.mean(axis=0), 200),
    }
    for name, (rows, clusters) in cases.items():
        yield _against_scikit_learn(bench, f"{name} {_shape(rows, clusters)}", rows, clusters)[0]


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
) -> tuple[Result, float]:
    theirs = timed(lambda: KMeans(clusters, random_state=0).fit(rows), repeats=1)
    ours = timed(partial(_fit, rows, clusters, bench.compute))
    converged, reached = (
        _mean_square(rows, centers)
        for centers in (theirs.value.cluster_centers_, ours.value.centers)
    )
    note = f"mean squared distance {reached:.2f}, {reached / converged - 1:+.2%} on the peer's"
    return Result(job, ours.seconds, "scikit-learn", theirs.seconds, target, note), converged


def _fit(rows: Float32, clusters: int, compute: Compute) -> Clustering:
    params = KMeansParams(clusters=clusters)
    return fit_kmeans(rows, params, np.random.default_rng(0), compute, lambda done: None)


def _mean_square(rows: Float32, centers: Float32) -> float:
    distances = pairwise_distances_argmin_min(rows, centers)[1]
    return float(np.square(distances, dtype=np.float64).mean())


def _shape(rows: Float32, clusters: int) -> str:
    return f"{len(rows):,} × {rows.shape[1]:,}, k = {clusters:,}"


def _super_kmeans(rows: Float32, iterations: int, **options: object) -> Float32:
    options |= {"iters": iterations, "iters_refinement": iterations, "early_termination": False}
    return SuperKMeans(CLUSTERS, rows.shape[1], sampling_fraction=1.0, **options).train(rows)


def _faiss(rows: Float32, iterations: int) -> Float32:
    model = faiss.Kmeans(rows.shape[1], CLUSTERS, niter=iterations)
    model.train(rows)
    return model.centroids


PEERS: dict[str, Peer] = {
    "SuperKMeans": _super_kmeans,
    "SuperKMeans, 8-bit": partial(
        _super_kmeans, quantizer="sq8", full_precision_final_centroids=True
    ),
    "SuperKMeans, hierarchical": partial(_super_kmeans, hierarchical=True),
    "faiss": _faiss,
}
