"""How often a verdict praises a model of a random walk, and how often it finds a planted edge.

Each of a verdict's two claims may be false one time in 40.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
from scipy.signal import lfilter

from barlens.compute.backend import Compute
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.models.report.schema import Report
from benchmarks.harness import Bench, Result, timed
from tests.support.models import trained_report

# One small subsample: which features FREL keeps from noise does not bear on the report's honesty.
_QUICK_FREL = {"bootstraps": 1, "bootstrap_size": 300}
SELECT_BY_KIND = {
    "kmeans": None,
    "fptree": {"top": 8, **_QUICK_FREL},
    "perceptron": {"top": 16, **_QUICK_FREL},
}

_BARS = 8000
_WALKS, _TRENDING_WALKS = 200, 20
_TREND_MEMORY = 0.95
# Per bar, against random moves of 0.001.
_TREND_SIZE = 0.001


def run(bench: Bench) -> Iterator[Result]:
    for kind in SELECT_BY_KIND:
        yield _tally(f"{kind}, random walks", random_walk, _WALKS, kind, bench.compute)
        yield _tally(f"{kind}, planted trends", trending_walk, _TRENDING_WALKS, kind, bench.compute)


def trending_walk(bars: int, seed: int) -> Table:
    """A random walk plus a drift that changes slowly, so that recent moves foretell the next."""
    walk, shocks = random_walk(bars, seed), np.random.default_rng([seed, 1]).normal(size=bars)
    drift = lfilter([_TREND_SIZE * np.sqrt(1 - _TREND_MEMORY**2)], [1, -_TREND_MEMORY], shocks)
    growth = np.exp(drift.cumsum())
    return Table({name: walk.columns[name] * growth for name in PRICE_COLUMNS}, walk.time)


def direction_report(bars: Table, kind: str, compute: Compute) -> Report:
    """Of a model that calls whether the price is higher or lower 12 bars later."""
    label = {"type": "return", "atr_multiple": 0}
    return trained_report(bars, compute, kind=kind, label=label, select=SELECT_BY_KIND[kind])


def claims_return(report: Report) -> bool:
    return re.search(r"signals earned \d", report.verdict) is not None


def _tally(
    job: str, make_bars: Callable[[int, int], Table], walks: int, kind: str, compute: Compute
) -> Result:
    timing = timed(
        lambda: [direction_report(make_bars(_BARS, seed), kind, compute) for seed in range(walks)],
        repeats=1,
    )
    reports = timing.value
    sides = [side for report in reports for side in (report.buy, report.sell)]
    returns = [side.mean_return_bps_interval for side in sides if side.mean_return_bps_interval]
    note = (
        f"of {walks} verdicts, {sum(report.beats_naive for report in reports)} claim skill and "
        f"{sum(map(claims_return, reports))} a return; "
        f"{sum(low <= 0 <= high for low, high in returns)} of {len(returns)} return intervals "
        f"hold 0; mean skill {np.mean([side.brier_skill for side in sides]):.4f}"
    )
    return Result(job, timing.seconds / walks, note=note)
