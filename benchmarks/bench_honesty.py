"""How often a default model of a random walk is proven or signals, and how often an edge is found.

Each of a verdict's two claims may be false one time in 40.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from barlens.market.synthetic import trending_walk
from barlens.market.table import Table
from benchmarks.harness import Bench, Result, timed
from tests.support.markets import MOVE_LABELS, drifting_walk
from tests.support.models import FORECASTERS, trained_report

_BARS = 8000
_WALKS, _TRENDING_WALKS = 200, 20
# A trade on a planted trend makes about 10 bps.
_LOW_COST, _HIGH_COST = 2, 20


def run(bench: Bench) -> Iterator[Result]:
    for kind, label in product(FORECASTERS, MOVE_LABELS):
        yield _tally(bench, kind, label, drifting_walk, _WALKS, 0)
        for cost in (_LOW_COST, _HIGH_COST):
            yield _tally(bench, kind, label, trending_walk, _TRENDING_WALKS, cost)


def _tally(
    bench: Bench,
    kind: str,
    label: str,
    make_bars: Callable[[int, int], Table],
    walks: int,
    cost: int,
) -> Result:
    request = {"kind": kind, "label": MOVE_LABELS[label], "cost_bps": cost}
    markets = (make_bars(_BARS, seed) for seed in range(walks))
    timing = timed(lambda: [trained_report(bars, bench.compute, **request) for bars in markets], 1)
    reports = timing.value
    shares = [report.overall.signals / report.rows for report in reports]
    gross = [report.trades.gross_bps for report in reports if report.trades.count]
    note = (
        f"of {walks}, {sum(report.proven for report in reports)} proven and "
        f"{sum(report.beats_naive for report in reports)} beat naive; signals on "
        f"{np.mean(shares):.1%} of bars; {np.mean(gross or [0]):.1f} bps a trade before costs"
    )
    job = f"{kind}, {label}, {make_bars.__name__.replace('_', ' ')}s at {cost} bps"
    return Result(job, timing.seconds / walks, note=note)
