import io

import numpy as np
import polars as pl
import pytest

from barlens.errors import InvalidInputError
from barlens.market.features.rows import bar_features
from barlens.market.series import Series
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.research.evaluations import evaluate, walk_forward
from barlens.research.request import EvaluationRequest, check_evaluation, plan_walk_forward
from tests.support.models import SOURCE, fit, no_progress, planted

HOUR = np.timedelta64(1, "h")


def score(model, table, compute, **fields):
    request = EvaluationRequest(model="model", dataset="data", **fields)
    check_evaluation(request, model, [Series(table, SOURCE)], 10**9)
    return evaluate(model, request, [Series(table, SOURCE)], compute)[0]


def walk_over(table, compute, train, **fields):
    request = EvaluationRequest(train=train, **fields)
    data = [Series(table, SOURCE)]
    plan = plan_walk_forward(request, data, 10**9)
    report, files = walk_forward(request, plan, data, compute, no_progress)
    return report, pl.read_csv(io.BytesIO(files["signals"]))


def test_scoring_the_holdout_again_gives_the_models_report(walk, numpy_compute):
    model = fit(walk, numpy_compute, "fptree", refit=False)
    assert score(model, walk, numpy_compute, start=model.info.report.start) == model.info.report


def repriced(bars, change, hours=0):
    prices = {name: change(bars.columns[name]) for name in PRICE_COLUMNS}
    return Table(prices, bars.time + hours * HOUR)


DIVIDENDS = np.repeat([0.97, 0.98, 0.99, 1], 375)
OTHER_BROKER = np.random.default_rng(0).normal(0, 3e-5, 1500)


@pytest.mark.parametrize(
    ("change", "hours"),
    [
        (lambda price: price * 0.99, 0),
        (lambda price: price / 4, 0),
        (lambda price: price * DIVIDENDS, 0),
        (lambda price: price - 0.3, 0),
        (lambda price: price + OTHER_BROKER, 0),
        (lambda price: price * 0.99 + OTHER_BROKER, 3),
        (lambda price: price, -7),
    ],
)
def test_training_bars_are_in_sample_at_any_price_and_clock(walk, numpy_compute, change, hours):
    report = score(fit(walk, numpy_compute, "kmeans"), repriced(walk, change, hours), numpy_compute)
    assert report.in_sample_rows == report.rows == 1280
    assert "in_sample" in [doubt.code for doubt in report.doubts]


def test_another_market_at_the_same_price_and_times_is_not_in_sample(walk, numpy_compute):
    other = random_walk(len(walk), seed=2)
    related = Table({k: (v + other.columns[k]) / 2 for k, v in walk.columns.items()}, walk.time)
    model = fit(walk, numpy_compute, "kmeans")
    assert [score(model, bars, numpy_compute).in_sample_rows for bars in (other, related)] == [0, 0]


def test_the_newest_training_bar_is_not_in_sample(walk, numpy_compute):
    model = fit(walk, numpy_compute, "kmeans", label={"type": "barrier", "horizon": 4})
    assert model.footprint.covers(walk, model.info)[-3:].tolist() == [True, True, False]


def test_a_table_without_times_is_recognised_by_its_rows(numpy_compute):
    table = planted(1000)
    model = fit(table.take(slice(600)), numpy_compute, "fptree", buy="buy", sell="sell")
    grown, fresh = (score(model, data, numpy_compute) for data in (table, planted(seed=1)))
    assert (grown.in_sample_rows, grown.beats_naive) == (600, False)
    assert (fresh.in_sample_rows, fresh.beats_naive) == (0, True)


def test_labels_sent_as_lists_must_be_named_for_another_dataset(numpy_compute):
    table = planted()
    model = fit(table, numpy_compute, "fptree", buy=table.columns["buy"].tolist(), columns=["x0"])
    with pytest.raises(InvalidInputError, match="Name this dataset's"):
        score(model, planted(seed=1), numpy_compute)
    assert score(model, planted(seed=1), numpy_compute, buy="buy").buy.brier_skill > 0.8


def test_bars_of_another_spacing_are_refused(walk, numpy_compute):
    with pytest.raises(InvalidInputError, match="4 hours"):
        score(fit(walk, numpy_compute, "kmeans"), walk.take(slice(None, None, 4)), numpy_compute)


def test_a_fold_is_forecast_by_a_model_of_the_rows_before_it(walk, numpy_compute):
    report, signals = walk_over(walk, numpy_compute, {"kind": "kmeans"}, folds=3)
    assert [fold.rows for fold in report.folds] == [320] * 3
    assert (report.rows, len(signals), signals["time"].is_sorted()) == (960, 960, True)
    last = signals.filter(pl.col("fold") == 3)
    earlier = walk.take(slice(last["row"][0] - 21 + 1))
    model = fit(earlier, numpy_compute, "kmeans", holdout=0)
    rows = bar_features(walk, model.info.recipe)[last["row"].to_numpy() - 219]
    assert model.pipeline.forecast(rows, numpy_compute)[0][:, 0].tolist() == last["buy"].to_list()


def test_changing_the_future_changes_no_earlier_signal(walk, numpy_compute):
    other = random_walk(len(walk), seed=2)
    spliced = {k: np.append(v[:1300], other.columns[k][1300:]) for k, v in walk.columns.items()}
    (_, first), (_, second) = (
        walk_over(bars, numpy_compute, {"kind": "kmeans", "select": {"top": 4}}, step=200)
        for bars in (walk, Table(spliced, walk.time))
    )
    assert first.filter(pl.col("row") < 1300).equals(second.filter(pl.col("row") < 1300))
    assert not first.equals(second)


def test_costs_come_off_a_tables_own_returns(numpy_compute):
    table = planted(1000)
    table = Table(table.columns | {"gain": 0.001 * (table.columns["buy"] - table.columns["sell"])})
    train = {"kind": "fptree", "buy": "buy", "sell": "sell", "returns": "gain"}
    free, dear = (walk_over(table, numpy_compute, train, folds=2, cost_bps=c)[0] for c in (0, 3))
    assert free.sell.mean_return_bps == pytest.approx(10 * free.sell.hit_rate)
    assert dear.sell.mean_return_bps == pytest.approx(free.sell.mean_return_bps - 3)


def panel(times=300, symbols=5):
    hours = np.repeat(np.arange(times), symbols).astype("timedelta64[h]")
    return Table(planted(times * symbols).columns, np.datetime64("2020-01-01", "us") + hours)


def test_a_step_shorter_than_one_times_rows_leaves_no_empty_fold(numpy_compute):
    report, _ = walk_over(panel(10, 20), numpy_compute, {"kind": "kmeans", "buy": "buy"}, step=8)
    assert [fold.rows for fold in report.folds] == [20] * 5


def test_where_times_repeat_the_horizon_counts_times(numpy_compute):
    info = fit(panel(), numpy_compute, "kmeans", buy="buy", horizon=2, refit=False).info
    assert np.datetime64(info.report.start) - np.datetime64(info.trained_until) == 3 * HOUR
    assert info.report.horizon == 2 * 5


@pytest.mark.parametrize(
    "change",
    [
        lambda t: Table(
            {k: v.astype(np.float32).astype(float) for k, v in t.columns.items()}, t.time
        ),
        lambda t: Table(t.columns).take(slice(7, None)),
        lambda t: t.take(slice(1, None, 5)),
        lambda t: Table(t.columns, t.time + 7 * HOUR),
    ],
    ids=["rounded", "untimed and cut", "one symbol", "another clock"],
)
def test_training_rows_are_recognised_after_a_change_of_form(numpy_compute, change):
    report = score(fit(panel(), numpy_compute, "kmeans", buy="buy"), change(panel()), numpy_compute)
    assert report.in_sample_rows == report.rows


def test_forecasting_only_the_size_of_moves_is_called_that(numpy_compute):
    table = planted(3000)
    side = (table.columns["x0"] > 0) * np.random.default_rng(1).choice([-1, 1], 3000)
    report = fit(table, numpy_compute, "fptree", side=side.tolist(), columns=["x0"]).info.report
    assert report.beats_naive
    assert "not clearly at telling buy from sell" in report.verdict


def test_drift_is_not_called_earning(numpy_compute):
    gains = np.random.default_rng(1).normal(0.001, 0.001, 3000)
    fields = {"side": np.sign(gains).tolist(), "returns": gains.tolist(), "columns": ["x0"]}
    report = fit(
        planted(3000), numpy_compute, "kmeans", threshold=0.5, cost_bps=0, **fields
    ).info.report
    assert report.overall.mean_return_bps_interval[0] > 0
    assert "drift could explain" in report.verdict
    assert not report.proven


def test_the_rows_that_follow_training_are_not_taken_for_it(walk, numpy_compute):
    model = fit(walk.take(slice(600)), numpy_compute, "kmeans")
    assert not model.footprint.covers(walk.take(slice(600, None)), model.info).any()
