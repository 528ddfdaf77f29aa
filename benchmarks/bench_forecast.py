"""The perceptron beside the naive table and LightGBM, and what each of its stages adds.

Skills and calibration errors are the holdout's, as buy / sell, on fractal labels.
"""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier

from barlens.compute.backend import Compute
from barlens.market.features.recipe import Recipe
from barlens.market.series import Series
from barlens.market.table import Table
from barlens.models.plan import plan_training
from barlens.models.report.build import build_report
from barlens.models.report.schema import Report
from barlens.models.request import Training
from barlens.models.training.examples import Material
from barlens.models.training.gathering import gather
from barlens.models.training.train import baseline_of, score
from benchmarks.harness import ARTICLE_ROWS, Bench, Result, timed
from tests.support.models import SOURCE, trained_report

_MARKETS = ("eurusd_h1", "xauusd_h1", "btcusdt_h1")
_MOST_CALIBRATION_ERROR = 0.025

_SOFTMAX_ALONE = {"inputs": "softmax"}
_ABLATIONS: dict[str, dict[str, Any]] = {
    "article preset, cluster rates": {"kind": "kmeans", "preset": "article"},
    "article preset, perceptron": {"kind": "perceptron", "preset": "article"},
    "k-means, cluster rates": {"kind": "kmeans"},
    "FREL top 16, k-means, cluster rates": {"kind": "kmeans", "select": {"top": 16}},
    "FREL top 8, rules": {"kind": "fptree"},
    "k-means, softmax alone, network": {
        "kind": "perceptron",
        "select": None,
        "params": _SOFTMAX_ALONE,
    },
    "FREL top 16, k-means, softmax alone, network": {
        "kind": "perceptron",
        "params": _SOFTMAX_ALONE,
    },
    "features beside only 2 clusters, no FREL": {
        "kind": "perceptron",
        "select": None,
        "params": {"clusters": 2},
    },
    "the default, but on the articles' 160 features": {
        "kind": "perceptron",
        "recipe": {"relative": False},
    },
}


def run(bench: Bench) -> Iterator[Result]:
    yield _speed_against_lightgbm(bench)
    yield from _small_fits(bench)
    for market in _MARKETS:
        yield _against_peers(bench, market)
    bars = _newest_bars(bench, "eurusd_h1")
    whole = timed(partial(trained_report, bars, bench.compute, kind="perceptron", refit=True), 1)
    yield Result("perceptron, eurusd_h1, refit included", whole.seconds, note="the limit is 45 s")
    for name, request in _ABLATIONS.items():
        ablation = timed(partial(trained_report, bars, bench.compute, **request), 1)
        yield Result(name, ablation.seconds, note=_quality(ablation.value))


def _speed_against_lightgbm(bench: Bench) -> Result:
    """A whole training, from bars to a report, against the two forests' fits alone."""
    bars = bench.bars("eurusd_h1").take(slice(-71_500, None))
    request = {"kind": "perceptron", "label": {"type": "barrier"}, "recipe": {"window": 20}}
    material = _material(bars, **request)
    earlier, _ = material.holdout_split()
    seen = material.rows_of(earlier)[:]
    ours = timed(partial(trained_report, bars, bench.compute, **request))
    peer = timed(lambda: [_forest().fit(seen, labels) for labels in earlier.labels.T], 1)
    job = "perceptron, barrier labels, {:,} × {}".format(*seen.shape)
    return Result(job, ours.seconds, "LightGBM", peer.seconds, 4, _quality(ours.value))


def _small_fits(bench: Bench) -> Iterator[Result]:
    """The default for barrier labels, of which a search runs thousands."""
    for count in (4_500, 50_000):
        bars = bench.bars("eurusd_h1").take(slice(-count, None))
        train = partial(trained_report, bars, kind="perceptron", label={"type": "barrier"})
        ours, on_numpy = (timed(partial(train, each), 3) for each in (bench.compute, Compute()))
        job = f"perceptron, barrier labels, {count:,} bars"
        yield Result(job, ours.seconds, "barlens on numpy", on_numpy.seconds)


def _material(bars: Table, **fields: Any) -> Material:
    request, data = Training(**fields), [Series(bars, SOURCE)]
    return gather(plan_training(request, data), data, request, request)


def _forest() -> LGBMClassifier:
    return LGBMClassifier(n_estimators=200, learning_rate=0.05, verbose=-1)


def _newest_bars(bench: Bench, market: str) -> Table:
    return bench.bars(market).take(slice(-(ARTICLE_ROWS + Recipe().bars_needed), None))


def _against_peers(bench: Bench, market: str) -> Result:
    bars = _newest_bars(bench, market)
    ours = timed(partial(trained_report, bars, bench.compute, kind="perceptron"), 1)
    peer = timed(partial(_lightgbm_report, bars), 1)
    met = all(
        own.brier_skill > own.naive_skill
        and own.brier_skill >= rival.brier_skill
        and own.calibration_error <= _MOST_CALIBRATION_ERROR
        for own, rival in ((ours.value.buy, peer.value.buy), (ours.value.sell, peer.value.sell))
    )
    note = (
        f"{_quality(ours.value)}; LightGBM {_quality(peer.value)}; "
        f"naive skill {_both_sides(ours.value, 'naive_skill')}: {'met' if met else 'MISSED'}"
    )
    return Result(f"perceptron, {market}", ours.seconds, "LightGBM", peer.seconds, note=note)


def _lightgbm_report(bars: Table) -> Report:
    """On the rows and features that the perceptron gets."""
    material = _material(bars, kind="perceptron")
    earlier, held = material.holdout_split()
    seen, unseen = material.rows_of(earlier)[:], material.rows_of(held)[:]
    forest = _forest()
    sides = [forest.fit(seen, labels).predict_proba(unseen)[:, 1] for labels in earlier.labels.T]
    forecast = np.column_stack(sides), np.zeros(len(held), dtype=bool)
    forests = SimpleNamespace(forecast=lambda *_: forecast, find=lambda _: None)
    scored = score(material, held, forests, baseline_of(earlier), None)
    return build_report(scored, material.setting)[0]


def _quality(report: Report) -> str:
    skill, error = _both_sides(report, "brier_skill"), _both_sides(report, "calibration_error")
    return f"skill {skill}, calibration error {error}"


def _both_sides(report: Report, figure: str) -> str:
    return f"{getattr(report.buy, figure):.4f} / {getattr(report.sell, figure):.4f}"
