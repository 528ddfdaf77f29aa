"""FREL against Powell's method on a Numba objective, and its neighbour pass against ReliefF."""

from collections.abc import Iterator
from functools import partial

import numba
import numpy as np
from fast_select import ReliefF
from scipy.optimize import minimize

from barlens.arrays import Float64, Indices
from barlens.compute.backend import Compute
from barlens.compute.neighbours import LabelledPoints
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.labels import FractalLabel, label_bars
from barlens.models.stages.frel.fit import bin_target, fit_frel
from barlens.models.stages.frel.objective import Energy
from barlens.models.stages.frel.stage import FeatureWeights, FrelParams
from benchmarks.harness import Bench, Result, duration, timed
from tests.support.frel import slow_noise, standardised

REGULARIZATION = 0.01
NOISE_TRIALS = 300


def run(bench: Bench) -> Iterator[Result]:
    yield _one_pass(bench)
    yield _against_powell(bench, "bars", *_newest_windows(bench, 1000, 12), target=None)
    yield _against_powell(bench, "bars", *_newest_windows(bench, 2000, 40), target=200)
    rows = np.random.default_rng(0).normal(size=(2000, 40))
    classes = bin_target(np.abs(rows[:, 0]) + rows[:, 1] * rows[:, 2], 2)
    yield _against_powell(bench, "abs(x) + y·z", rows, classes, target=200)
    yield from _back_ends(bench)
    yield from _default_on_bars(bench)
    yield _false_alarms(bench, "independent rows, rotated", window=1, gap=1)
    yield _false_alarms(bench, "moving sums of 20, rotated", window=20, gap=20)


@numba.njit(parallel=True, fastmath=True)
def _numba_losses(rows, classes, weights):
    """Each row's loss. Rows are sorted by class, and features-major so that the loops vectorise."""
    features, count = rows.shape
    split = np.searchsorted(classes, 1)
    weighted = rows * weights.reshape(features, 1)
    losses = np.empty(count)
    for row in numba.prange(count):
        distances = np.zeros(count, np.float32)
        for feature in range(features):
            own, column = weighted[feature, row], weighted[feature]
            for other in range(count):
                distances[other] += abs(own - column[other])
        distances[row] = 1e30
        margin = distances[:split].min() - distances[split:].min()
        losses[row] = np.logaddexp(0.0, margin if row < split else -margin)
    return losses


def _against_powell(
    bench: Bench, name: str, rows: Float64, buys: Indices, target: float | None
) -> Result:
    count, features = rows.shape
    order = np.argsort(buys, kind="stable")
    columns, classes = np.ascontiguousarray(rows[order].T, np.float32), buys[order]

    def objective(log_weights: Float64) -> float:
        weights = np.exp(log_weights)
        losses = _numba_losses(columns, classes, weights.astype(np.float32))
        return losses.mean() + REGULARIZATION * np.square(weights).sum()

    start, bounds = np.zeros(features), [(-3, 4)] * features
    objective(start)
    peer = timed(lambda: minimize(objective, start, method="Powell", bounds=bounds), repeats=1)
    ours = timed(partial(_fit, rows, buys, bench.compute, regularization=REGULARIZATION))
    loss = ours.value.loss[0]
    note = f"loss {loss:.4f} against {peer.value.fun:.4f}, after {peer.value.nfev:,} evaluations"
    job = f"FREL, {count:,} × {features}, {name}"
    return Result(job, ours.seconds, "Powell on parallel Numba", peer.seconds, target, note)


def _one_pass(bench: Bench) -> Result:
    """Each side starts from the matrix, and ends with a score for every feature."""
    rows, buys = _newest_windows(bench, 8000, 160)
    points = LabelledPoints(rows, buys, np.arange(len(rows)), 0)
    relief, single = ReliefF(n_neighbors=1, backend="cpu"), rows.astype(np.float32)
    relief.fit(single[:200], buys[:200])
    peer = timed(lambda: relief.fit(single, buys))
    ours = timed(lambda: Energy(points, bench.compute)(np.ones(160)))
    job = "One neighbour pass, 8,000 × 160"
    return Result(job, ours.seconds, "fast-select's ReliefF", peer.seconds, 5, "set-up included")


def _back_ends(bench: Bench) -> Iterator[Result]:
    """`auto` should never be much slower than either back end."""
    computes = {"auto": bench.compute} | {name: bench.open(name) for name in ("opencl", "numpy")}
    for count, features in [(60, 8), (300, 8), (2000, 8), (60, 1000), (2000, 1000)]:
        rows, buys = _newest_windows(bench, count, features)
        seconds = {
            name: timed(partial(_fit, rows, buys, compute), budget=2).seconds
            for name, compute in computes.items()
        }
        best = min("opencl", "numpy", key=seconds.__getitem__)
        note = ", ".join(f"{name} {duration(seconds[name])}" for name in ("opencl", "numpy"))
        job = f"FREL, {count:,} × {features:,}"
        yield Result(job, seconds["auto"], f"barlens on {best}", seconds[best], note=note)


def _default_on_bars(bench: Bench) -> Iterator[Result]:
    """The selection that `fptree` and `perceptron` run, and how far another seed agrees with it."""
    recipe = Recipe()
    for market in ("eurusd_h1", "xauusd_h1", "btcusdt_h1"):
        rows, labels = _labelled_rows(bench, market, recipe, slice(None))
        fit = partial(_fit, rows, labels @ [1, 2], gap=recipe.window + 1)
        ours = timed(partial(fit, bench.compute), repeats=3)
        on_numpy = timed(partial(fit, bench.open("numpy"), seed=1), repeats=1)
        first, second = (timing.value.heaviest_first() for timing in (ours, on_numpy))
        shared = [len(np.intersect1d(first[:top], second[:top])) for top in (8, 16)]
        heaviest = ", ".join(f"{recipe.names[f]} {ours.value.weights[f]:.1f}" for f in first[:4])
        note = f"{heaviest}; another seed shares {shared[0]} of the top 8, {shared[1]} of 16"
        job = f"FREL's default, {market}"
        yield Result(job, ours.seconds, "barlens on numpy", on_numpy.seconds, note=note)


def _false_alarms(bench: Bench, noise: str, window: int, gap: int) -> Result:
    """On pure noise, some p-value should fall below 0.05 in one trial of 21."""

    def raises_alarm(seed: int) -> bool:
        series = standardised(slow_noise(200, 7, window, seed))
        classes = bin_target(series[:, 0], 2)
        fitted = _fit(series[:, 1:], classes, bench.compute, gap, seed, permutations=20)
        return fitted.p_values.min() < 0.05

    alarms = timed(lambda: sum(map(raises_alarm, range(NOISE_TRIALS))), repeats=1)
    note = f"{noise}: some p < 0.05 in {alarms.value} of {NOISE_TRIALS} trials"
    return Result("FREL, 20 permutations, 200 × 6 noise", alarms.seconds / NOISE_TRIALS, note=note)


def _newest_windows(bench: Bench, count: int, features: int) -> tuple[Float64, Indices]:
    """The articles' features, cut to size, and whether each row is a buy."""
    recipe = Recipe(window=-(-features // 8), relative=False)
    rows, labels = _labelled_rows(bench, "eurusd_h1", recipe, slice(-count, None))
    return np.ascontiguousarray(rows[:, :features]), labels[:, 0]


def _labelled_rows(
    bench: Bench, market: str, recipe: Recipe, wanted: slice
) -> tuple[Float64, Indices]:
    bars = bench.bars(market)
    labels = label_bars(bars, FractalLabel(), recipe.atr)[recipe.bars_needed - 1 : -1]
    numbers = np.arange(len(labels))[wanted]
    return standardised(bar_features(bars, recipe)[numbers]), labels[numbers].astype(np.int64)


def _fit(
    rows: Float64, classes: Indices, compute: Compute, gap: int = 0, seed: int = 0, **params: float
) -> FeatureWeights:
    positions, rng = np.arange(len(rows)), np.random.default_rng(seed)
    settings = FrelParams(**params)
    return fit_frel(rows, classes, positions, gap, settings, rng, compute, lambda share: None)
