"""Whole trainings on made-up markets. `benchmarks/bench_honesty.py` runs many more of them."""

import pytest

from barlens.market.synthetic import random_walk
from benchmarks.bench_honesty import SELECT_BY_KIND, claims_return, direction_report, trending_walk
from tests.support.models import trained_report

pytestmark = pytest.mark.parametrize("kind", SELECT_BY_KIND)


def test_random_walks_show_no_skill_and_no_return(kind, numpy_compute):
    reports = [direction_report(random_walk(2500, seed), kind, numpy_compute) for seed in range(16)]
    assert all(report.overall.gain_over_naive_interval for report in reports)
    # At one in 40, three or more false claims in 16 come less than one time in 100.
    assert sum(report.buy.brier_skill_interval[0] > 0 for report in reports) <= 2
    assert sum(report.beats_naive for report in reports) <= 2
    assert sum(map(claims_return, reports)) <= 2


def test_a_planted_trend_is_found(kind, numpy_compute):
    report = direction_report(trending_walk(8000, seed=0), kind, numpy_compute)
    assert report.beats_naive
    assert claims_return(report)


def test_calling_a_random_walks_fractals_takes_skill_and_earns_nothing(kind, numpy_compute):
    select = {"top": 8, "bootstraps": 1, "bootstrap_size": 500}
    report = trained_report(random_walk(6000, seed=0), numpy_compute, kind=kind, select=select)
    assert report.buy.naive_skill > 0.35
    assert report.buy.brier_skill > 0.2
    assert report.overall.signals > 100
    assert not claims_return(report)
