import json
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, precision_score, roc_auc_score

from barlens.arrays import concatenated
from barlens.market.table import Table
from barlens.market.trades import Costs
from barlens.models.report.build import Scored, Setting, build_report
from barlens.models.report.schema import Report
from barlens.models.report.signals import SignalRule
from barlens.models.report.trading import Market


def forecasts(rows=3000, seed=0):
    """A model that knows the truth, and a naive forecast that knows half of it."""
    rng = np.random.default_rng(seed)
    # Few distinct values make ties, and none lies on a bin's edge.
    truth = (rng.integers(0, 40, (rows, 2)) + 0.5) / 40
    return Scored(
        series=np.zeros(rows, int),
        numbers=np.arange(rows),
        probabilities=truth,
        sides=SignalRule.at(0.5).sides(truth),
        unfamiliar=np.zeros(rows, dtype=bool),
        labels=rng.random((rows, 2)) < truth,
        base_rates=np.tile([0.48, 0.53], (rows, 1)),
        naive=(truth + 0.5) / 2,
        time=np.datetime64("2020-01-01", "us") + np.arange(rows) * np.timedelta64(1, "h"),
        in_sample=np.zeros(rows, dtype=bool),
    )


def returns_of(scored, edge_bps=0.0):
    lean = np.sign(scored.probabilities[:, 0] - scored.probabilities[:, 1])
    return (np.random.default_rng(9).normal(0, 10, len(scored)) + edge_bps * lean) / 1e4


def report_on(scored, returns=None, threshold=0.5, cost_bps=0.0, horizon=1, **setting):
    table = Table({"x": np.zeros(len(scored))}, scored.time)
    market = Market("X", table, returns, False, None, 1, Costs(cost_bps))
    scored = replace(scored, sides=SignalRule.at(threshold).sides(scored.probabilities))
    return build_report(scored, Setting([market], horizon, threshold, **setting))[0]


@pytest.mark.parametrize(("name", "side", "direction"), [("buy", 0, 1), ("sell", 1, -1)])
def test_figures_equal_scikit_learns(name, side, direction):
    scored = forecasts()
    returns = returns_of(scored)
    returns[-50:] = np.nan
    found = getattr(report_on(scored, returns, threshold=0.6, cost_bps=1.5), name)

    labels, probabilities = scored.labels[:, side], scored.probabilities[:, side]
    reference = brier_score_loss(labels, scored.base_rates[:, side])
    skill = 1 - brier_score_loss(labels, probabilities) / reference
    naive_skill = 1 - brier_score_loss(labels, scored.naive[:, side]) / reference
    observed, predicted = calibration_curve(labels, probabilities, n_bins=10)
    counts, _ = np.histogram(probabilities, 10, (0, 1))
    called = (probabilities >= 0.6) & (probabilities > scored.probabilities[:, 1 - side])
    expected = {
        "base_rate": labels.mean(),
        "training_base_rate": scored.base_rates[0, side],
        "brier_skill": skill,
        "naive_skill": naive_skill,
        "gain_over_naive": skill - naive_skill,
        "auc": roc_auc_score(labels, probabilities),
        "calibration_error": np.average(np.abs(observed - predicted), weights=counts),
        "signals": called.sum(),
        "hit_rate": precision_score(labels, called),
        "mean_return_bps": direction * np.nanmean(returns[called]) * 1e4 - 1.5,
    }
    assert found.model_dump(include=set(expected)) == pytest.approx(expected)
    bins = [(each.predicted, each.observed, each.rows) for each in found.calibration]
    np.testing.assert_allclose(bins, np.column_stack([predicted, observed, counts]))


def test_overall_figures_pool_the_sides():
    scored = forecasts()
    report = report_on(scored, returns_of(scored), cost_bps=2)
    model, naive, base = (
        brier_score_loss(scored.labels.ravel(), forecast.ravel())
        for forecast in (scored.probabilities, scored.naive, scored.base_rates)
    )
    sides = (report.buy, report.sell)
    mean_return = np.average([s.mean_return_bps for s in sides], weights=[s.signals for s in sides])
    assert report.overall.gain_over_naive == pytest.approx((naive - model) / base)
    assert report.overall.mean_return_bps == pytest.approx(mean_return)
    assert report.overall.market_return_bps == pytest.approx(returns_of(scored).mean() * 1e4)
    drift = report.overall.market_return_bps * (report.buy.signals - report.sell.signals)
    excess = mean_return - drift / report.overall.signals
    assert report.overall.excess_return_bps == pytest.approx(excess)


def test_the_json_names_the_period_and_reads_back():
    report = report_on(forecasts(rows=49), np.ones(49))
    written = json.loads(report.model_dump_json())
    assert (written["from"], written["to"]) == ("2020-01-01T00:00:00", "2020-01-03T00:00:00")
    assert Report.model_validate(written) == report


@pytest.mark.parametrize(
    ("edge_bps", "settings", "proven", "words"),
    [
        (3, {"cost_bps": 1}, True, "trades made {mean} bps each after costs"),
        (3, {"cost_bps": 1}, True, "break even at a cost of {even} bps"),
        (3, {"has_costs": False}, False, "each before costs"),
        (3, {"cost_bps": 5}, False, "trades lost {mean} bps each after costs"),
        (0.3, {"cost_bps": 0.2}, False, "Luck could explain"),
        (3, {"threshold": 1}, False, "gave no signals. A `threshold` of 0.96 would give some"),
    ],
)
def test_the_verdict_leads_with_money_and_tells_it_from_skill(edge_bps, settings, proven, words):
    scored = forecasts()
    report = report_on(scored, returns_of(scored, edge_bps), **settings)
    assert (report.beats_naive, report.proven) == (True, proven)
    assert report.verdict.startswith("Proven:" if proven else "Not proven:")
    assert "The model beats the naive forecast" in report.verdict
    figures = {"mean": report.trades.mean_bps, "even": report.trades.break_even_bps}
    assert words.format(**{k: f"{abs(v or 0):.3g}" for k, v in figures.items()}) in report.verdict


@pytest.mark.parametrize(("trades", "proven"), [(29, False), (30, True)])
def test_proof_needs_30_trades(trades, proven):
    scored = forecasts()
    returns = np.full(len(scored), np.nan)
    chosen = np.flatnonzero(scored.sides)[np.linspace(0, 2000, trades).astype(int)]
    returns[chosen] = returns_of(scored, 100)[chosen]
    report = report_on(scored, returns)
    assert (report.trades.count, report.proven) == (trades, proven)


def test_the_base_rate_does_not_beat_a_naive_table_that_is_worse():
    scored = forecasts()
    report = report_on(replace(scored, probabilities=scored.base_rates, naive=1 - scored.naive))
    assert report.overall.gain_over_naive_interval[0] > 0
    assert not report.beats_naive


def test_skill_below_the_naive_forecasts_does_not_beat_it():
    scored = forecasts()
    report = report_on(replace(scored, probabilities=scored.naive, naive=scored.probabilities))
    assert report.buy.brier_skill_interval[0] > 0
    assert not report.beats_naive
    assert "worse than the naive forecast" in report.verdict


def test_a_constant_a_shade_nearer_the_truth_is_no_forecast():
    scored = forecasts()
    base_rates = np.full_like(scored.naive, 0.4)
    nudged = replace(scored, base_rates=base_rates, naive=base_rates)
    report = report_on(replace(nudged, probabilities=base_rates + 1e-4))
    assert report.overall.gain_over_naive > 0
    assert report.overall.gain_over_naive_interval == (0, 0.001)
    assert not report.beats_naive


def test_one_row_in_sample_forfeits_every_claim():
    scored = forecasts()
    scored.in_sample[0] = True
    report = report_on(scored, returns_of(scored, 3))
    assert (report.in_sample_rows, report.beats_naive, report.proven) == (1, False, False)
    assert [doubt.code for doubt in report.doubts] == ["in_sample"]
    assert "trained on 1 of these 3,000 rows" in report.verdict


def test_a_side_that_never_holds_has_no_skill_or_auc_and_spares_the_other():
    scored = forecasts()
    for array in (scored.labels, scored.base_rates, scored.naive, scored.probabilities):
        array[:, 1] = 0
    report = report_on(replace(scored, time=None))
    sell = report.sell
    assert sell.brier_skill is sell.auc is sell.hit_rate is report.buy.mean_return_bps is None
    assert (sell.base_rate, sell.signals, report.start) == (0, 0, None)
    assert report.beats_naive
    assert "without `returns`" in report.verdict


def test_rows_without_any_label_prove_nothing():
    scored = forecasts()
    quiet = replace(scored, labels=np.zeros_like(scored.labels), probabilities=scored.naive / 10)
    report = report_on(quiet)
    assert report.overall.gain_over_naive > 0
    assert not report.beats_naive


def test_joined_folds_score_as_the_whole():
    whole = forecasts()
    present = [field.name for field in fields(whole) if getattr(whole, field.name) is not None]
    folds = [
        replace(whole, **{name: getattr(whole, name)[rows] for name in present})
        for rows in (slice(1000), slice(1000, None))
    ]
    assert report_on(concatenated(folds)) == report_on(whole)


@given(
    rows=st.sampled_from([0, 1, 2, 5, 24, 25, 80, 400]),
    horizon=st.sampled_from([1, 3, 1000]),
    rate=st.sampled_from([0, 0.02, 0.5, 1]),
    constant=st.sampled_from([None, 0.0, 0.5, 1.0]),
    seed=st.integers(0, 100),
)
def test_any_sample_gives_finite_figures_inside_their_intervals(
    rows, horizon, rate, constant, seed
):
    scored = forecasts(rows, seed)
    scored.labels[:] = np.random.default_rng(seed).random((rows, 2)) < rate
    if constant is not None:
        scored.probabilities[:, 0] = constant
    # The schema refuses NaN and infinity, so building is itself the check that all is finite.
    report = report_on(scored, returns_of(scored), horizon=horizon)
    assert sum(each.rows for each in report.buy.calibration) == report.rows == rows
    for part in (report.buy.model_dump(), report.sell.model_dump(), report.overall.model_dump()):
        for name, value in part.items():
            if interval := part.get(f"{name}_interval"):
                assert interval[0] <= value <= interval[1]
