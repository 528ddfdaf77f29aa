"""From a request with costs to its trades, as a client sees them."""

import io

import numpy as np
import polars as pl
import pytest

from barlens.market.synthetic import trending_walk
from barlens.market.table import Table
from tests.support.bars import as_json_bars
from tests.support.markets import MOVE_LABELS
from tests.support.service import ok, refused

TRAIN = {
    "dataset": "trends",
    "label": MOVE_LABELS["barrier"],
    "select": {"top": 6, "bootstraps": 1, "bootstrap_size": 400},
}
HEADER = "symbol,side,time,entry_time,entry,exit_time,exit,reason,gross_bps,net_bps"


@pytest.fixture(scope="module")
def bars(service):
    walk = trending_walk(5000, seed=0, size=0.001)
    bars = Table(walk.columns | {"spread": 5.0 + np.arange(5000) % 7}, walk.time)
    service.upload("trends", bars, symbol="TREND")
    return bars


@pytest.fixture(scope="module")
def model(service, bars):
    return service.train("trader", "kmeans", **TRAIN, cost_bps=1, daily_cost_bps=2.4, refit=False)


def listed(service, path):
    reply = service.http.get(path)
    assert reply.text.partition("\n")[0] == HEADER
    return pl.read_csv(io.BytesIO(reply.content), try_parse_dates=True)


def evaluated(service, **body):
    return ok(service.http.post("/evaluations?wait=300", json=body), 200)


def test_each_figure_can_be_recomputed_from_the_list(service, bars, model):
    trades, report = listed(service, "/models/trader/trades"), model["report"]
    net, figures = trades["net_bps"].to_numpy(), report["trades"]
    entered, left = (bars.time.searchsorted(trades[t]) for t in ("entry_time", "exit_time"))
    is_long = (trades["side"] == "buy").to_numpy()
    gross = np.where(is_long, 1e4, -1e4) * (trades["exit"] / trades["entry"] - 1).to_numpy()
    spread = bars.columns["spread"][np.where(is_long, entered, left)] / 10 / trades["entry"]
    hours = (bars.time[left] - bars.time[entered]) / np.timedelta64(1, "h") + 1
    np.testing.assert_allclose(net, gross - 1 - spread.to_numpy() - 0.1 * hours)

    first, last = np.datetime64(report["from"], "D"), np.datetime64(report["to"], "D")
    exit_days = bars.time[left].astype("datetime64[D]")
    daily = [net[exit_days == day].sum() for day in np.arange(first, max(last, exit_days[-1]) + 1)]
    equity = np.cumsum([0, *net]) / 1e4
    expected = {
        "count": len(net),
        "win_rate": np.mean(net > 0),
        "mean_bps": net.mean(),
        "gross_bps": gross.mean(),
        "break_even_bps": net.mean() + 1,
        "profit_factor": net[net > 0].sum() / -net[net < 0].sum(),
        "sharpe": np.mean(daily) / np.std(daily, ddof=1) * 365**0.5,
        "max_drawdown": max(equity[: n + 1].max() - now for n, now in enumerate(equity)),
        "exposure": min(1, (left - entered + 1).sum() / report["rows"]),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert report["overall"]["mean_return_bps"] == pytest.approx(net.mean())
    assert report["buy"]["mean_return_bps"] == pytest.approx(net[is_long].mean())
    for group in figures["by_hour"]:
        own = net[trades["entry_time"].dt.hour() == group["hour"]]
        assert (group["count"], group["mean_bps"]) == pytest.approx((len(own), own.mean()))
    assert [(each["year"], each["count"]) for each in figures["by_year"]] == [(2020, len(net))]
    assert [(each["symbol"], each["count"]) for each in figures["by_symbol"]] == [
        ("TREND", len(net))
    ]


def test_a_reply_gives_the_very_trade_that_was_scored(service, bars, model):
    trades = listed(service, "/models/trader/trades")
    for reason in ("stop", "target"):
        trade = trades.filter(side="buy", reason=reason).row(0, named=True)
        row = bars.time.searchsorted(np.datetime64(trade["time"]))
        sent = as_json_bars(bars.take(slice(row - 999, row + 1)))
        reply = service.ask("probability", "trader", bars=sent)
        assert reply[reason] == pytest.approx(trade["exit"])
        assert reply.items() >= {"signal": "buy", "exit_after": 4, "proven": True}.items()
    silent = service.ask("probability", "trader", bars=sent, threshold=1)
    assert [silent[name] for name in ("stop", "target", "exit_after", "doubt")] == [None] * 4
    assert silent["proven"] is False


def test_trades_scored_by_returns_get_no_levels_that_were_never_scored(service, bars):
    service.train("held", "kmeans", **TRAIN, returns=[0.001] * len(bars), threshold=0)
    assert set(listed(service, "/models/held/trades")["reason"]) == {"time"}
    reply = service.ask("probability", "held", dataset="trends", latest=True)
    assert (reply["stop"], reply["target"]) == (None, None)
    assert reply["exit_after"] == TRAIN["label"]["horizon"]


def test_a_model_keeps_its_terms_for_predictions_and_evaluations(service, bars):
    model = service.train("strict", "kmeans", **TRAIN, threshold=0.6, cost_bps=3, refit=False)
    own, given = (
        service.ask("probability", "strict", dataset="trends", **threshold)
        for threshold in ({}, {"threshold": 0.6})
    )
    assert own == given
    assert own["proven"] is True
    body = {"model": "strict", "dataset": "trends", "from": model["report"]["from"]}
    job = evaluated(service, **body)
    assert job["result"]["trades"] == model["report"]["trades"]
    assert listed(service, f"/jobs/{job['id']}/trades").equals(
        listed(service, "/models/strict/trades")
    )
    free = evaluated(service, **body, cost_bps=0, spread=False)["result"]["trades"]
    assert free["mean_bps"] == free["gross_bps"] > model["report"]["trades"]["mean_bps"] + 3
    (other,) = (each for each in free["by_threshold"] if each["threshold"] == 0.4)
    loose = evaluated(service, **body, cost_bps=0, spread=False, threshold=0.4)["result"]["trades"]
    assert (loose["count"], loose["mean_bps"]) == pytest.approx((other["count"], other["mean_bps"]))


@pytest.mark.parametrize(
    ("terms", "doubts", "active"),
    [({}, [], True), ({"spread": False}, ["no_costs"], False), ({"point": 0.01}, [], False)],
)
def test_if_proven_activates_only_what_paid_its_costs(service, bars, terms, doubts, active):
    model = service.train("gated", "kmeans", **TRAIN, activate="if_proven", **terms)
    assert [doubt["code"] for doubt in model["report"]["doubts"]] == doubts
    assert (model["report"]["proven"], model["active"]) == (active, active)


def test_a_walk_forward_holds_one_position_across_its_folds(service, bars):
    job = evaluated(service, train={"kind": "kmeans", **TRAIN}, folds=3, cost_bps=1)
    trades = listed(service, f"/jobs/{job['id']}/trades")
    assert len(trades) == job["result"]["trades"]["count"] > 500
    assert (trades["entry_time"][1:] > trades["exit_time"][:-1]).all()
    assert job["result"]["proven"]


def test_a_kmeans_without_a_label_is_not_judged_on_fractals(service):
    verdict = ok(service.http.get("/models/kmeans"))["report"]["verdict"]
    assert "no label" in verdict
    assert "naive" not in verdict
    assert "no trades" in refused(service.http.get("/models/frel/trades"), 422, "not_served")
