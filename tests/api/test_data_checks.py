"""The same bars get the same judgement in an upload, a training and a prediction."""

import numpy as np
import pytest

from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.times import iso_times
from tests.support import faulty_bars as spoil
from tests.support.bars import as_csv, as_json_bars
from tests.support.faulty_bars import scaled, without
from tests.support.models import fit, with_columns
from tests.support.service import ok, refused

BARS = random_walk(1500, seed=11)
NEXT_BAR = {"label": {"type": "return", "horizon": 1, "atr_multiple": 0}, "cost_bps": 0}
SHORT = {"recipe": {"window": 3}, "refit": False}


def model_of(bars, compute, **fields):
    return fit(bars, compute, "fptree", **NEXT_BAR | SHORT | fields).info


def both_answers(service, bars, model="perceptron"):
    """For the bars as they are sent, and as a dataset."""
    service.upload("judged", bars)
    return [
        service.ask("probability", model, threshold=0, **given)
        for given in ({"bars": as_json_bars(bars)}, {"dataset": "judged", "latest": True})
    ]


@pytest.mark.parametrize("code", ["heikin_ashi", "renko", "close_is_open"])
def test_made_up_prices_get_no_praise_and_no_signal(service, numpy_compute, code):
    bars = getattr(spoil, code)(BARS, slice(None), 5)
    report = model_of(bars, numpy_compute).report
    assert [doubt.code for doubt in report.doubts] == [code]
    assert not report.proven
    assert not report.beats_naive
    assert service.upload("judged", bars)["warnings"] == [report.doubts[0].detail]
    for answer in both_answers(service, bars):
        assert (answer["signal"], answer["doubt"]) == ("none", code)


def test_filler_changes_no_figure(numpy_compute):
    real, filled = (model_of(bars, numpy_compute) for bars in (BARS, spoil.filled(BARS, 60)))
    assert filled.report == real.report
    assert filled.data.pauses_seconds == real.data.pauses_seconds == [48 * 3600]
    assert "576 in all" in filled.warnings[0]


def test_own_labels_stay_with_their_bars_when_filler_is_left_out(numpy_compute):
    def report(bars):
        side = np.sign(bars.columns["close"] - bars.columns["open"]).tolist()
        return fit(bars, numpy_compute, "fptree", side=side, **SHORT).info.report

    assert report(spoil.filled(BARS, 60)) == report(BARS)


def test_filler_changes_no_forecast_and_is_not_traded(service):
    filled = spoil.filled(BARS, 60)
    for found, real in zip(both_answers(service, filled), both_answers(service, BARS), strict=True):
        assert found["buy"] == pytest.approx(real["buy"], abs=1e-6)
        assert (found["signal"], found["doubt"]) == (real["signal"], None)
    service.upload("filled", filled)
    found, real = (
        service.ask("probability", "perceptron", dataset=name, threshold=0)
        for name in ("filled", "judged")
    )
    is_real = np.isin(found["time"], real["time"])
    assert np.array(found["buy"])[is_real] == pytest.approx(real["buy"], abs=1e-6)
    assert set(np.array(found["signal"])[~is_real]) == {"none"}
    assert set(np.array(found["doubt"])[~is_real]) == {"filler_bar"}
    too_few = service.ask("probability", "perceptron", bars=as_json_bars(filled)[-220:])
    assert too_few["doubt"] == "filler_bar"


def test_a_split_is_named_and_is_no_return(service, numpy_compute):
    split = scaled(BARS, slice(1400), 4)
    real, found = (model_of(bars, numpy_compute).report for bars in (BARS, split))
    assert found.overall.market_return_bps == pytest.approx(real.overall.market_return_bps)
    assert iso_times(BARS.time)[1400] in found.doubts[0].detail
    assert both_answers(service, split)[0] == both_answers(service, BARS)[0]


def test_a_crash_is_a_return(numpy_compute):
    crash = scaled(scaled(BARS, slice(1401, None), 0.5), [1400], 0.5, ["low", "close"])
    report = model_of(crash, numpy_compute).report
    assert report.doubts == []
    assert report.overall.market_return_bps == pytest.approx(-5000 / report.rows, abs=2)


def test_prices_that_cross_zero_have_no_returns(numpy_compute):
    level = np.median(BARS.columns["close"])
    bars = Table({name: BARS.columns[name] - level for name in PRICE_COLUMNS}, BARS.time)
    report = model_of(bars, numpy_compute).report
    assert (report.trades, report.overall.market_return_bps) == (None, None)
    assert "cross zero" in report.verdict


def test_a_column_that_looks_ahead_is_named_also_where_a_formula_reads_it(numpy_compute):
    close = BARS.columns["close"]
    bars = with_columns(BARS, h4=close[np.arange(1500) // 4 * 4 + 3])
    assert model_of(bars, numpy_compute).report.doubts == []
    report = model_of(bars, numpy_compute, recipe={"window": 3, "add": {"x": "h4 - close"}}).report
    assert [doubt.code for doubt in report.doubts] == ["looks_ahead"]
    assert "'h4'" in report.verdict


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("missing_bars", scaled(without(BARS, np.arange(1000, 1497)), slice(1000), 1.2)),
        ("wrong_price", scaled(BARS, [1450], 10)),
        ("unadjusted_split", scaled(BARS, slice(1490), 2)),
        ("price_jump", scaled(BARS, slice(1490, None), 1.15)),
    ],
)
def test_a_fault_in_the_window_gives_no_signal(service, code, bars):
    for answer in both_answers(service, bars):
        assert (answer["signal"], answer["doubt"], answer["stop"]) == ("none", code, None)


def test_impossible_bars_are_refused_on_every_way_in(service):
    future = Table(BARS.columns, np.append(BARS.time[:-1], np.datetime64("2202-03-31")))
    for code, bars in [
        ("bad_value", scaled(BARS, [7], 0, ["low"])),
        ("bad_bar", spoil.adjusted_close(BARS, slice(None), 5)),
        ("future_bar", future),
    ]:
        for response in (
            service.http.put("/datasets/impossible", content=as_csv(bars)),
            service.http.post("/datasets/impossible/rows", content=as_csv(bars)),
            service.http.post("/probability?model=perceptron", content=as_csv(bars)),
            service.http.post("/probability?model=perceptron", json={"bars": as_json_bars(bars)}),
        ):
            refused(response, 422, code)


def test_a_feed_can_retry_overwrite_and_delete(service):
    path, halved = (
        "/datasets/feed/rows",
        as_csv(scaled(BARS, slice(None), 0.5).take(slice(-9, None))),
    )
    service.upload("feed", BARS)
    refused(service.http.post(path, content=halved), 409, "rewrites_history")
    key = {"Idempotency-Key": "one"}
    first = ok(service.http.post(f"{path}?overwrite=true", content=halved, headers=key))
    assert ok(service.http.post(f"{path}?overwrite=true", content=halved, headers=key)) == first
    refused(
        service.http.post(path, content=as_csv(BARS), headers=key), 409, "idempotency_key_reused"
    )
    refused(service.http.delete(path), 422, "no_rows")
    left = ok(service.http.delete(path, params={"from": iso_times(BARS.time)[-9]}))
    assert left["sha256"] == service.upload("feed", BARS.take(slice(-9)))["sha256"]
