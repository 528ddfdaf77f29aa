"""Searches through their route: against a notebook, and on two workers against one.

The twenty variants all have different labels, so they share nothing but their features.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier

from barlens.market.labels import BarrierLabel, label_bars
from barlens.market.table import Table
from barlens.threads import usable_cores
from benchmarks.bench_skill import hourly_markets
from benchmarks.harness import Bench, Result, timed
from benchmarks.peers.alpha158 import alpha158
from benchmarks.served import served
from tests.support.databases import Postgres
from tests.support.service import BARLENS, Service, ok
from tests.support.workers import Worker

_BARS, _FOLDS = 40_000, 5
_HORIZONS, _MULTIPLES = [2, 4, 8, 12, 24], [0.75, 1, 1.5, 2]
_VARIANTS = list(product(_HORIZONS, _MULTIPLES))
# The notebook is timed on these, and scaled to the twenty.
_SAMPLE = [(4, 1.5), (12, 1)]
_TRAIN = {"kind": "perceptron", "dataset": "market", "label": {"type": "barrier"}, "cost_bps": 1}
_SEARCH = {
    "train": _TRAIN,
    "vary": {"label.horizon": _HORIZONS, "label.atr_multiple": _MULTIPLES},
    "folds": _FOLDS,
}


def run(bench: Bench) -> Iterator[Result]:
    bars = hourly_markets(bench)["eurusd"].take(slice(-_BARS, None))
    unlocked = bars.take(slice(_BARS * 4 // 5))
    features = timed(partial(alpha158, bars), 1)
    sample = timed(lambda: [_notebook(unlocked, features.value, *each) for each in _SAMPLE], 1)
    a_variant, peer = sample.seconds / len(_SAMPLE), "Alpha158 and LightGBM, 200 trees a side"
    scaled = f"the notebook is scaled from {len(_SAMPLE)} variants, and makes no trades"

    with served() as service:
        service.upload("market", bars)
        search = timed(partial(_search, service), 1)
        skills = {
            tuple(trial["values"].values()): trial["brier_skill"]
            for trial in search.value["trials"]
        }
        own_skill = np.mean([skills[each] for each in _SAMPLE])
        yield Result(
            f"A search of 20 perceptrons × {_FOLDS} folds, {_BARS:,} bars",
            search.seconds,
            peer,
            features.seconds + len(_VARIANTS) * a_variant,
            3,
            f"{scaled}; skill on those {own_skill:.3f} against {np.mean(sample.value):.3f}",
        )
        service.upload("unlocked", unlocked)
        walks = timed(lambda: [_walk(service, *each) for each in _VARIANTS[::5]], 1)
        job = f"Four separate walk-forwards, {len(unlocked):,} bars"
        yield Result(job, walks.seconds, peer, features.seconds + 4 * a_variant, 3, scaled)
        yield from _checks(service)
    if usable_cores() > 1:
        one, two = _on_workers(bars)
        note = f"{two.seconds / one.seconds:.2f} of the time; "
        note += "the same trials" if one.value["trials"] == two.value["trials"] else "TRIALS DIFFER"
        job = "That search on two workers of one core each, on Postgres"
        yield Result(job, two.seconds, "one such worker", one.seconds, 1 / 0.6, note)


def _search(service: Service) -> dict:
    result = ok(service.http.post("/searches?wait=3000", json=_SEARCH, timeout=None), 200)["result"]
    assert not any(trial["error"] for trial in result["trials"])
    return result


def _walk(service: Service, horizon: int, multiple: float) -> None:
    label = {"type": "barrier", "horizon": horizon, "atr_multiple": multiple}
    body = {"train": _TRAIN | {"dataset": "unlocked", "label": label}, "folds": _FOLDS}
    ok(service.http.post("/evaluations?wait=300", json=body), 200)


def _checks(service: Service) -> Iterator[Result]:
    """Each is refused for its last trial, so all the others have been checked."""
    formulas = [f"close / sma(close, {bars})" for bars in range(2, 1001)]
    grids = {
        "labels": {"label.horizon": [*range(1, 1000), 9000]},
        "formulas": {"recipe.add.x": [*formulas, "no_such_column"]},
    }
    for name, vary in grids.items():
        check = timed(partial(service.http.post, "/searches", json=_SEARCH | {"vary": vary}), 1)
        assert "In trial 1000 " in check.value.json()["detail"]
        yield Result(f"Checking 1,000 trials with different {name}", check.seconds)


def _notebook(bars: Table, features: np.ndarray, horizon: int, multiple: float) -> float:
    """One variant's walk-forward. Returns its Brier skill."""
    labels = label_bars(bars, BarrierLabel(horizon=horizon, atr_multiple=multiple), 14)
    rows = np.flatnonzero(~np.isnan(labels[:, 0]))
    errors = np.zeros(2)
    for start, stop in pairwise(np.arange(1, _FOLDS + 2) * len(rows) // (_FOLDS + 1)):
        seen, unseen = rows[: start - horizon], rows[start:stop]
        for side in labels.T:
            forest = LGBMClassifier(
                n_estimators=200, learning_rate=0.05, n_jobs=usable_cores(), verbose=-1
            )
            forecast = forest.fit(features[seen], side[seen]).booster_.predict(features[unseen])
            errors += [
                np.square(each - side[unseen]).sum() for each in (forecast, side[seen].mean())
            ]
    return 1 - errors[0] / errors[1]


def _on_workers(bars: Table) -> list:
    """The timings on one worker, and on two. Each has new workers, which remember nothing."""
    cores, timings = sorted(os.sched_getaffinity(0)), []
    with ExitStack() as ends, redirect_stdout(None):
        folder = Path(ends.enter_context(tempfile.TemporaryDirectory(prefix="barlens-bench-")))
        url = ends.enter_context(closing(Postgres())).create_database()
        api = ends.enter_context(served("--no-trainer", database_url=url))
        api.upload("market", bars)
        for count in (1, 2):
            with ExitStack() as workers:
                started = []
                for core in cores[:count]:
                    command = ("taskset", "--cpu-list", str(core), *BARLENS)
                    worker = Worker(url, folder / f"{count}-{core}.log", command, backend="auto")
                    started.append(workers.enter_context(closing(worker)))
                for worker in started:
                    worker.wait_until_warm()
                timings.append(timed(partial(_search, api), 1))
    return timings
