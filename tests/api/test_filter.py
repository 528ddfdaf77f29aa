"""A filter for an existing strategy's trades."""

import numpy as np
import pytest

from barlens.market.synthetic import random_walk
from tests.support.service import ok, refused

BARS = random_walk(9000, seed=3)
HOUR = np.timedelta64(1, "h")
TRAIN = {"dataset": "chart", "recipe": {"window": 2}, "refit": False}


def strategy(is_planted, seed=0, clock=0, bars_held=2, bars=BARS):
    """It buys after a rise and sells after a fall, which is easy to recognise.

    If planted, a long wins after a high that ran far, and a short after one that did not.
    """
    rng = np.random.default_rng(seed)
    opens, closes = bars.columns["open"], bars.columns["close"]
    rows = np.sort(rng.choice(np.arange(300, len(bars) - 500), 2500, replace=False))
    is_long = closes[rows] > opens[rows]
    usual = np.convolve(np.abs(closes - opens), np.ones(14))[rows]
    wick = (bars.columns["high"] - opens)[rows] / usual
    suits = np.where(is_long, wick > np.median(wick[is_long]), wick < np.median(wick[~is_long]))
    wins = rng.random(len(rows)) < (np.where(suits, 0.75, 0.2) if is_planted else 0.5)
    lines = ["Entry time,Exit time,Type,Entry price,Profit"]
    for row, long, win in zip(rows, is_long, wins, strict=True):
        entry, exit_ = (bars.time[[row + 1, row + bars_held]] + clock * HOUR).astype(
            "datetime64[m]"
        )
        lines.append(
            f"{entry},{exit_},{'buy' if long else 'sell'},{opens[row + 1]},{12 if win else -10}"
        )
    return "\n".join(lines).encode()


@pytest.fixture(scope="module")
def upload(service):
    service.upload("chart", BARS)
    return lambda name, file: ok(service.http.put(f"/datasets/{name}", content=file))["name"]


@pytest.mark.parametrize("kind", ["kmeans", "fptree", "perceptron"])
def test_it_finds_a_planted_condition_and_nothing_in_random_wins(service, upload, kind):
    planted, random = (
        service.train(name, kind, **TRAIN, trades=upload(name, strategy(name == "planted")))[
            "report"
        ]
        for name in ("planted", "random")
    )
    assert planted["proven"], planted["verdict"]
    assert (
        planted["filter"]["kept"]["win_rate"]
        > 0.6
        > 0.35
        > planted["filter"]["skipped"]["win_rate"]
    )
    assert not random["proven"]
    assert not random["beats_naive"]
    assert max(abs(random[side]["auc"] - 0.5) for side in ("buy", "sell")) < 0.1


def test_the_report_is_what_a_strategy_that_asked_would_have_done(service, upload):
    file = strategy(True)
    model = service.train("asked", "fptree", **TRAIN, trades=upload("asked", file))
    exported = service.http.get("/models/asked/export").content
    ok(service.http.post("/models/copied/import", content=exported), 201)
    reply = service.ask(
        "probability", "copied", dataset="chart", **{"from": model["report"]["from"]}
    )
    last_closed = np.array(reply["usable_from"], "datetime64[m]")
    profits, kept = [], []
    for entry, _, side, _, profit in (line.split(",") for line in file.decode().split("\n")[1:]):
        if (row := last_closed.searchsorted(np.datetime64(entry), "right") - 1) >= 0:
            profits.append(float(profit))
            kept.append(reply[f"keep_{side}"][row])
            assert kept[-1] == (reply[side][row] >= 10 / 22)
    profits, kept = np.array(profits), np.array(kept)
    for name, own in {"all": profits, "kept": profits[kept], "skipped": profits[~kept]}.items():
        expected = {"count": len(own), "win_rate": np.mean(own > 0), "mean_profit": own.mean()}
        assert model["report"]["filter"][name] == pytest.approx(expected)
    assert {rule["side"] for rule in ok(service.http.get("/models/asked/rules"))["rules"]} == {
        "buy",
        "sell",
    }


def test_trades_that_exit_inside_the_holdout_are_not_learned(service, upload):
    trades = upload("slow", strategy(False, bars_held=400))
    model = service.train("slow", "kmeans", **TRAIN, trades=trades)
    last, start = BARS.time.searchsorted(
        np.array([model["trained_until"], model["report"]["from"]], "datetime64[us]")
    )
    assert 400 < start - last < 430


@pytest.mark.parametrize("clock", [1, 3, -7])
def test_a_list_on_another_clock_is_refused_with_the_shift_that_fits(service, upload, clock):
    trades = upload("shifted", strategy(False, clock=clock))
    body = {"name": "shifted", "kind": "kmeans", **TRAIN, "trades": trades}
    detail = refused(service.http.post("/models", json=body), 422, "wrong_clock")
    assert f'"trades_shift_hours": {-clock}.' in detail
    service.train(**body, trades_shift_hours=-clock)


def test_a_filter_is_walked_forward_and_scored_on_another_list(service, upload):
    train = {"kind": "kmeans", **TRAIN, "trades": upload("first", strategy(True))}
    service.train("first", **train, to="2020-09-01")
    later = {
        "dataset": "chart",
        "trades": upload("second", strategy(True, seed=1)),
        "from": "2020-09-02",
    }
    for body in ({"train": train, "folds": 2}, {"model": "first", **later}):
        assert ok(service.http.post("/evaluations?wait=300", json=body), 200)["result"]["proven"]
        charged = service.http.post("/evaluations", json=body | {"cost_bps": 5})
        assert "after costs" in refused(charged, 422, "invalid_request")
    shifted = service.http.post("/evaluations", json={"train": train, "trades_shift_hours": 3})
    assert "inside `train`" in refused(shifted, 422, "invalid_request")
    without_list = service.http.post("/evaluations", json={"model": "first", "dataset": "chart"})
    refused(without_list, 422, "no_trades")
    not_a_list = service.http.post("/models", json={"name": "bad", **train, "trades": "chart"})
    refused(not_a_list, 422, "not_trades")


def test_one_filter_learns_from_a_list_for_each_symbol(service, upload):
    markets = {"one": random_walk(4000, seed=4), "two": random_walk(3500, seed=5)}
    lines = [b"Symbol,Entry time,Exit time,Type,Entry price,Profit"]
    for symbol, bars in markets.items():
        service.upload(symbol, bars, symbol=symbol.upper())
        lines += [
            f"{symbol},".encode() + line for line in strategy(True, bars=bars).split(b"\n")[1:]
        ]
    for symbol in markets:
        ok(service.http.put(f"/datasets/ea_{symbol}?symbol={symbol}", content=b"\n".join(lines)))
    data = {"datasets": list(markets), "trades": ["ea_one", "ea_two"]}
    train = {"kind": "kmeans", **TRAIN, "dataset": None, **data}
    report = service.train("pooled", **train)["report"]
    assert report["proven"], report["verdict"]
    assert report["filter"]["all"]["count"] == pytest.approx(1000, abs=1)

    again = {"model": "pooled", **data, "from": report["from"]}
    scored, walked = (
        ok(service.http.post("/evaluations?wait=300", json=body), 200)["result"]
        for body in (again, {"train": train, "folds": 2})
    )
    assert (scored["filter"], walked["proven"]) == (report["filter"], True)

    def refusal(trades, code):
        body = train | {"name": "bad", "trades": trades}
        return refused(service.http.post("/models", json=body), 422, code)

    assert "in the order of `datasets`" in refusal(["ea_two", "ea_one"], "wrong_symbol")
    assert "one list for each dataset" in refusal("ea_one", "invalid_request")
    service.train("single", **train | {"datasets": ["one"], "trades": "ea_one"})
