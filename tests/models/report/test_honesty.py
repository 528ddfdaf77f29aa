"""Whole trainings on made-up markets. `benchmarks/bench_honesty.py` runs many more of them."""

import re

import numpy as np
import pytest

from barlens.market.synthetic import random_walk, trending_walk
from barlens.market.table import Table
from tests.support.markets import MOVE_LABELS, dipping_walk, drifting_walk
from tests.support.models import FORECASTERS, trained_report

each_kind = pytest.mark.parametrize("kind", FORECASTERS)
each_label = pytest.mark.parametrize("label", MOVE_LABELS.values(), ids=list(MOVE_LABELS))

# One small subsample: which features FREL keeps from noise does not bear on a report's honesty.
QUICK_SELECT = {"top": 8, "bootstraps": 1, "bootstrap_size": 400}


@each_kind
@each_label
def test_random_walks_get_no_praise_and_few_signals(kind, label, numpy_compute):
    request = {"kind": kind, "label": label, "select": QUICK_SELECT, "cost_bps": 0}
    reports = [trained_report(drifting_walk(2500, s), numpy_compute, **request) for s in range(12)]
    assert all(report.overall.gain_over_naive_interval for report in reports)
    # At one in 40, two or more false claims in 12 come less than one time in 25.
    assert sum(report.beats_naive for report in reports) <= 1
    assert sum(report.proven for report in reports) <= 1
    # A lead that passes by luck may signal on most rows of its walk, so walks are counted.
    assert sum(report.overall.signals > 0.05 * report.rows for report in reports) <= 1


@each_kind
@each_label
def test_a_planted_trend_is_proven_at_a_cost_below_it_and_not_above(kind, label, numpy_compute):
    bars = trending_walk(6000, seed=0, size=0.001)
    request = {"kind": kind, "label": label, "select": QUICK_SELECT}
    cheap, dear = (trained_report(bars, numpy_compute, cost_bps=c, **request) for c in (2, 50))
    assert (cheap.proven, cheap.beats_naive, dear.proven) == (True, True, False)
    assert 2 < cheap.trades.break_even_bps < 50
    assert dear.trades.break_even_bps == pytest.approx(cheap.trades.break_even_bps)


@each_kind
def test_calling_a_random_walks_fractals_takes_skill_and_earns_nothing(kind, numpy_compute):
    request = {"kind": kind, "select": QUICK_SELECT, "cost_bps": 0}
    report = trained_report(random_walk(6000, seed=0), numpy_compute, **request)
    assert report.buy.naive_skill > 0.35
    assert report.buy.brier_skill > 0.2
    assert report.overall.signals > 100
    assert not report.proven


WIDE_AT_9 = 1 + 9.0 * (np.arange(6000) % 24 == 9)


@pytest.mark.parametrize(
    ("hour", "columns", "cause"),
    [
        (14, {}, "without a spread column"),
        (0, {"spread": np.ones(6000)}, "the daily rollover"),
        (9, {"spread": WIDE_AT_9}, "the daily rollover"),
        (14, {"spread": WIDE_AT_9}, None),
    ],
)
@pytest.mark.parametrize("horizon", [1, 6])
def test_a_profit_at_one_hour_is_named_and_doubted_unless_the_spread_clears_it(
    hour, columns, cause, horizon, numpy_compute
):
    label = {"type": "return", "horizon": horizon, "atr_multiple": 0}
    request = {"kind": "kmeans", "columns": ["hour"], "label": label, "threshold": 0.57}
    request |= {"cost_bps": 0, "holdout": 0.5}
    report = trained_report(dipping_walk(6000, 0, hour, **columns), numpy_compute, **request)
    assert report.trades.mean_bps_interval[0] > 0
    named = re.search(r"between (\d\d):00 and (\d\d):00", report.verdict)
    start, end = map(int, named.groups())
    assert (hour - start) % 24 <= (end - start) % 24 <= 3
    assert [doubt.code for doubt in report.doubts] == (["few_hours"] if cause else [])
    assert report.proven == (cause is None)
    assert (cause or "Proven") in report.verdict


def test_a_dip_at_the_rollover_is_doubted_beside_an_edge_that_is_real(numpy_compute):
    rng, hours = np.random.default_rng(0), np.arange(12_000) % 24
    sign = rng.choice([-1.0, 1.0], len(hours))
    time = random_walk(len(hours), seed=0).time

    def report(dip_bps):
        gain = sign * (1 + dip_bps * (hours == 23)) + rng.normal(0, 10, len(hours))
        table = Table({"sign": sign, "side": np.sign(gain), "gain": gain / 1e4}, time)
        request = {"side": "side", "returns": "gain", "cost_bps": 0, "holdout": 0.6}
        return trained_report(table, numpy_compute, kind="kmeans", **request)

    assert report(dip_bps=0).proven
    assert [doubt.code for doubt in report(dip_bps=20).doubts] == ["few_hours"]
