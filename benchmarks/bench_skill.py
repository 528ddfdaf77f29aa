"""What the default models know, beside the naive table and LightGBM on Alpha158.

Skill is the holdout's Brier skill, as the mean of buy and sell, on the newest 45,000 bars of each
hourly market in `bars/` and `panel/`. The defaults were chosen on EURUSD and BTC alone.
"""

import math
import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import orjson

from barlens.market.files import ReadOptions, read_table
from barlens.market.series import Series
from barlens.market.table import Table
from barlens.models.plan import plan_training
from barlens.models.report.schema import Report
from barlens.models.request import Training
from barlens.models.training.gathering import gather
from benchmarks.harness import Bench, Result, timed
from benchmarks.load import post_for
from benchmarks.peers.alpha158 import WINDOWS, alpha158, lightgbm_forecast
from benchmarks.served import newest_windows, served, upload_market
from tests.support.bars import as_json_bars
from tests.support.models import SOURCE, trained_report
from tests.support.service import KEY

BARRIER = {"type": "barrier", "horizon": 4, "atr_multiple": 1.5}

_BARS = 45_000
_NAIVE_SLACK = 0.003
_LEAST_RATIO, _LEAST_MEDIAN_RATIO, _LEAST_MEDIAN_SHARE = 1.1, 1.4, 0.85
_SIMPLER = {"fptree": "rules", "kmeans": "k-means"}


def run(bench: Bench) -> Iterator[Result]:
    markets = hourly_markets(bench)
    yield from _barriers(bench, markets)
    for market, bars in markets.items():
        yield _fractals(bench, market, bars)
    yield _from_700_bars(bench)


def hourly_markets(bench: Bench) -> dict[str, Table]:
    """With their volumes."""
    files = [each for part in ("bars", "panel") for each in (bench.data / part).glob("*_h1.csv.gz")]
    readings = ((file, read_table(file.read_bytes(), ReadOptions(), 1 << 30)) for file in files)
    markets = {file.name.partition("_")[0]: reading.table for file, reading in readings}
    return {name: markets[name].take(slice(-_BARS, None)) for name in sorted(markets)}


def skill_of(report: Report, figure: str = "brier_skill") -> float:
    return (getattr(report.buy, figure) + getattr(report.sell, figure)) / 2


def lightgbm_skill(bars: Table) -> float:
    """On our holdout rows. It learns from more rows than we do, since it warms up sooner."""
    data = [Series(bars, SOURCE)]
    requests = (
        Training(kind="perceptron", label=BARRIER, recipe=recipe)
        for recipe in (None, {"base": "none", "add": {"warm_up": f"lag(close, {max(WINDOWS)})"}})
    )
    ours, theirs = (gather(plan_training(each, data), data, each, each) for each in requests)
    earlier, held = ours.holdout_split()
    seen = theirs.examples.take(theirs.examples.numbers <= earlier.numbers[-1])
    features = alpha158(bars)
    forecast = lightgbm_forecast(
        features[seen.numbers], seen.labels, features[held.numbers], BARRIER["horizon"]
    )
    own, plain = (
        np.square(each - held.labels).sum(axis=0)
        for each in (forecast, earlier.labels.mean(axis=0))
    )
    return float(np.mean(1 - own / plain))


def _barriers(bench: Bench, markets: dict[str, Table]) -> Iterator[Result]:
    ratios, shares, seconds = [], {kind: [] for kind in _SIMPLER}, []
    for market, bars in markets.items():
        train = partial(trained_report, bars, bench.compute, label=BARRIER)
        ours, peer = (
            timed(partial(train, kind="perceptron"), 1),
            timed(partial(lightgbm_skill, bars), 1),
        )
        skill, naive = skill_of(ours.value), skill_of(ours.value, "naive_skill")
        # Any skill is more than any multiple of none.
        ratios.append(skill / peer.value if peer.value > 0 else math.copysign(math.inf, skill))
        seconds.append(ours.seconds)
        for kind, found in shares.items():
            found.append(skill_of(train(kind=kind)) / skill)
        note = (
            f"skill {skill:.4f}; naive {naive:.4f}: {_met(skill >= naive - _NAIVE_SLACK)}; "
            f"LightGBM {peer.value:.4f}, {ratios[-1]:.2f}×: {_met(ratios[-1] >= _LEAST_RATIO)}; "
        ) + ", ".join(f"{name} {shares[kind][-1]:.0%}" for kind, name in _SIMPLER.items())
        yield Result(f"barrier, {market}", ours.seconds, "LightGBM", peer.seconds, note=note)
    ratio = statistics.median(ratios)
    notes = [f"{ratio:.2f}× LightGBM's skill: {_met(ratio >= _LEAST_MEDIAN_RATIO)}"]
    for kind, name in _SIMPLER.items():
        share = statistics.median(shares[kind])
        notes.append(f"{name} {share:.0%}: {_met(share >= _LEAST_MEDIAN_SHARE)}")
    yield Result("barrier, the median", statistics.median(seconds), note="; ".join(notes))


def _fractals(bench: Bench, market: str, bars: Table) -> Result:
    train = partial(trained_report, bars, bench.compute)
    rules = timed(partial(train, kind="fptree"), 1)
    skill, naive = skill_of(rules.value), skill_of(rules.value, "naive_skill")
    on_market = skill_of(train(kind="fptree", recipe={"base": "market"}))
    note = (
        f"rules {skill:.4f}; naive {naive:.4f}: {_met(skill >= naive - _NAIVE_SLACK)}; rules on "
        f"the market base {on_market:.4f}; perceptron {skill_of(train(kind='perceptron')):.4f}"
    )
    return Result(f"fractal, {market}", rules.seconds, note=note)


def _from_700_bars(bench: Bench) -> Result:
    bars = as_json_bars(bench.bars().take(slice(-700, None)))
    with served() as service:
        upload_market(service, bench, "eurusd_h1")
        bodies = []
        for base in ("market", "window"):
            fields = newest_windows(bench, rows=20_000) | {"recipe": {"base": base}}
            service.train(base, "perceptron", label=BARRIER, **fields)
            bodies.append(orjson.dumps({"model": base, "bars": bars}))
        ask = partial(post_for, 1, f"{service.url}/probability", key=KEY)
        rounds = [[ask(body).percentile(50) for body in bodies] for _ in range(5)]
    market, window = map(statistics.median, zip(*rounds, strict=True))
    return Result("/probability from 700 bars, market base", market, "window base", window)


def _met(holds: bool) -> str:
    return "met" if holds else "MISSED"
