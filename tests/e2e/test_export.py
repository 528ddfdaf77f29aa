"""Exports from a real service. The Expert Advisors are compiled, and trade a simulated account."""

import csv
import io
import re
import zipfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from barlens.market.synthetic import trending_walk
from barlens.market.table import PRICE_COLUMNS, Table
from tests.support.bars import as_csv
from tests.support.metatrader import Terminal, compile_client, compile_export, seconds
from tests.support.models import planted
from tests.support.service import refused

HOUR, POINT, LOT = 3600, 1e-5, 100_000
SPREAD = 12 * POINT
REQUOTE, TIMEOUT, MARKET_CLOSED = 10004, 10012, 10018
REAL, NETTING = 2, 0
# It would end a string, start a comment and fill in a template, if it were taken for source.
ODD_SYMBOL = 'Öl"; //\\ $name */ \u2028#1'
MANUAL = Path(__file__).parents[2] / "docs" / "export.md"


class Trade(NamedTuple):
    """Prices are bids, as in the service's list."""

    side: int
    entry_time: int
    entry: float
    exit_time: int
    exit: float
    reason: str


@pytest.fixture(scope="module")
def bars(service):
    """Each opens a little off the close before, and further after a weekend."""
    walk = trending_walk(2400, seed=5, size=0.001, memory=0.85)
    rng = np.random.default_rng(0)
    jumps = rng.normal(size=len(walk)) * np.where(np.arange(len(walk)) % 120, 1e-4, 3e-3)
    columns = {name: (walk.columns[name] + jumps.cumsum()).round(5) for name in PRICE_COLUMNS}
    columns |= {"tick_volume": walk.columns["volume"], "spread": np.full(len(walk), 12.0)}
    bars = Table(columns, walk.time)
    service.upload("traded", bars, symbol="EUR/USD")
    service.upload("odd", bars, symbol=ODD_SYMBOL)
    return bars


@pytest.fixture(scope="module")
def opens(bars):
    return seconds(bars.time)


def exported(service, tmp_path_factory, name, kind, **fields):
    service.train(name, kind, refit=False, holdout=0.25, **fields)
    reply = service.http.get(f"/models/{name}/export?format=mql5").raise_for_status()
    assert reply.headers["content-disposition"] == f'attachment; filename="{name}-1.zip"'
    return compile_export(tmp_path_factory.mktemp("expert"), reply.content)


@pytest.fixture(scope="module")
def barrier(service, bars, tmp_path_factory):
    """The default for its label: the `market` base, and the signal by the lead."""
    label = {"type": "barrier", "horizon": 4, "atr_multiple": 2}
    fields = {"dataset": "traded", "label": label, "cost_bps": 500}
    return exported(service, tmp_path_factory, "barrier", "perceptron", **fields)


@pytest.fixture(scope="module")
def timed(service, bars, tmp_path_factory):
    """No levels, a threshold, a file with one output, the volume, and the longest name."""
    recipe = {"base": "none", "add": {"move": "change(close, 5)", "busy": "volume / lag(volume)"}}
    label = {"type": "return", "horizon": 3, "atr_multiple": 0}
    fields = {"dataset": "odd", "recipe": recipe, "label": label, "threshold": 0.52}
    return exported(service, tmp_path_factory, "t" * 100, "fptree", **fields)


@pytest.fixture(scope="module")
def listed(service, barrier):
    return trade_list(service, "barrier")


@pytest.fixture
def terminal(barrier, bars, tmp_path):
    with ExitStack() as stack:

        def start(expert=barrier, chart=bars, **settings):
            settings = {"symbol": "EURUSD.m", "spread": SPREAD} | settings
            return stack.enter_context(closing(Terminal(expert, tmp_path, chart, **settings)))

        yield start


@pytest.fixture(scope="module")
def lasting(listed, opens):
    """The bar at which a trade enters that runs its full time, within a day."""
    trades = (each for each in listed if each.reason == "time")
    return opens.index(next(t.entry_time for t in trades if 0 < t.entry_time // HOUR % 24 < 18))


def trade_list(service, model):
    rows = csv.DictReader(io.StringIO(service.http.get(f"/models/{model}/trades").text))
    return [
        Trade(
            1 if row["side"] == "buy" else -1,
            *(seconds(row["entry_time"]), float(row["entry"])),
            *(seconds(row["exit_time"]), float(row["exit"]), row["reason"]),
        )
        for row in rows
    ]


def trades_made(chart):
    return [
        Trade(
            entry.side,
            *(entry.time // HOUR * HOUR, entry.price - SPREAD * (entry.side > 0)),
            *(out.time // HOUR * HOUR, out.price - SPREAD * (entry.side < 0), out.reason),
        )
        for entry, out in zip(chart.deals[::2], chart.deals[1::2], strict=False)
    ]


def assert_same_trades(made, listed):
    # A trade whose first bar opens beyond a level ends as it begins, and no broker takes it.
    possible = [t for t in listed if (t.entry_time, t.entry) != (t.exit_time, t.exit)]
    assert len(possible) > max(30, 0.95 * len(listed))
    assert {trade.side for trade in possible} == {1, -1}
    assert len(made) == len(possible)
    for ours, theirs in zip(made, possible, strict=True):
        # An order's level is a whole number of ticks.
        slack = 1e-9 if theirs.reason == "time" else POINT
        assert ours == theirs._replace(
            entry=pytest.approx(theirs.entry, abs=1e-9), exit=pytest.approx(theirs.exit, abs=slack)
        )


def scored_rows(listed, opens):
    return range(opens.index(listed[0].entry_time), len(opens))


def entries(chart):
    return [deal for deal in chart.deals if deal.reason == "entry"]


def test_it_makes_the_trades_in_the_services_list(terminal, listed, opens):
    chart = terminal(tester=1, trade_mode=REAL).play(scored_rows(listed, opens))

    assert {trade.reason for trade in listed} == {"stop", "target", "time"}
    assert_same_trades(trades_made(chart), listed)
    assert len(chart.order_ticks) == sum(deal.reason in ("entry", "time") for deal in chart.deals)


def test_without_levels_too_and_names_stay_text(terminal, service, timed, opens):
    name, shown = "t" * 100, ODD_SYMBOL.replace("\u2028", "?")
    listed = trade_list(service, name)
    chart = terminal(timed, symbol=shown).play(scored_rows(listed, opens))

    assert_same_trades(trades_made(chart), listed)
    assert {(deal.lots, deal.stop, deal.target) for deal in chart.deals} == {(0.01, 0, 0)}
    assert terminal(timed).log[0].startswith(f"barlens: {name}@1 is for {shown}. If EURUSD.m is")


def test_the_web_client_can_make_the_same_trades(terminal, service, listed, opens, tmp_path):
    query = {"model": "barrier", "dataset": "traded", "format": "csv"}
    rows = scored_rows(listed, opens)
    (tmp_path / "signals.csv").write_bytes(service.http.get("/probability", params=query).content)
    (tmp_path / "client").mkdir()
    chart = terminal(compile_client(tmp_path / "client", trades=True), tester=1).play(rows)

    assert_same_trades(trades_made(chart), listed)


def test_a_restart_finds_its_position_and_repeats_no_trade(terminal, opens, listed, lasting):
    made = []
    for row in range(lasting, lasting + 7):
        # Once just after the bar's open, and once between bars.
        for is_second_start in (False, True):
            chart = terminal()
            chart.play([row]) if is_second_start else chart.tick(opens[row])
            chart.close()
            made += chart.deals
    chart.deals = made

    expected = [t for t in listed if opens[lasting] <= t.entry_time <= t.exit_time <= opens[row]]
    times = [(t.side, t.entry_time, t.exit_time, t.reason) for t in trades_made(chart)]
    assert times == [(t.side, t.entry_time, t.exit_time, t.reason) for t in expected]


def test_a_trade_that_has_ended_in_this_bar_is_not_made_again(terminal, opens, lasting):
    first = terminal().tick(opens[lasting])
    first.tick(opens[lasting] + 1, bid=first.deals[0].target + first.deals[0].side * 2 * SPREAD)
    first.close()

    assert [deal.reason for deal in first.deals] == ["entry", "target"]
    assert terminal().tick(opens[lasting] + 2).order_ticks == []


@pytest.mark.parametrize("settings", [{}, {"comment": "[broker]"}], ids=str)
def test_a_time_exit_that_was_missed_comes_at_once(terminal, opens, lasting, settings):
    terminal().tick(opens[lasting]).close()
    chart = terminal(**settings).tick(opens[lasting + 3] + 900, opens[lasting + 5] + 900)

    assert [(deal.reason, deal.time) for deal in chart.deals] == [
        ("time", opens[lasting + 5] + 900)
    ]


def test_it_leaves_before_the_market_shuts(terminal, opens, lasting):
    shuts = opens[lasting + 3] + 3300
    chart = terminal(session_seconds=shuts % 86400).tick(opens[lasting], shuts - 61, shuts - 30)

    assert [deal.time for deal in chart.deals] == [opens[lasting], shuts - 30]


def test_it_touches_only_its_own_positions(terminal, opens, lasting):
    terminal(InpMagic=7).tick(opens[lasting]).close()
    terminal(symbol="EURUSD.other").tick(opens[lasting]).close()
    netting = terminal(margin_mode=NETTING).tick(opens[lasting])
    netting.close()
    hedging = terminal().play(range(lasting, lasting + 4))

    assert (netting.deals, "would net it" in netting.log[0]) == ([], True)
    assert [deal.reason for deal in hedging.deals] == ["entry", "time"]
    assert 7 not in {deal.magic for deal in hedging.deals}
    assert len(hedging.order_ticks) == 2


def test_a_stop_costs_no_more_than_the_risk(terminal, opens, listed):
    chart = terminal(InpRiskPercent=1, equity=50_000).play(scored_rows(listed, opens)[:60])

    losses = [abs(deal.price - deal.stop) * deal.lots * LOT for deal in entries(chart)]
    assert 490 < max(losses) <= 500
    assert min(losses) > 350


@pytest.mark.parametrize(
    ("settings", "lots"),
    [
        ({"InpLots": 0.29}, 0.29),
        ({"InpLots": 0.29, "volume_step": 0.1, "fillings": 1}, 0.2),
        ({"InpLots": 7, "volume_max": 5, "fillings": 0}, 5),
        ({"InpLots": 7, "volume_limit": 3, "tick_size": 0.00025}, 3),
        ({"InpLots": 7, "equity": 2000, "volume_step": 1}, 1),
    ],
    ids=str,
)
def test_orders_keep_to_the_symbols_limits(terminal, opens, lasting, settings, lots):
    chart = terminal(**settings).tick(opens[lasting])

    assert ([deal.lots for deal in chart.deals], chart.log) == ([lots], [])


@pytest.mark.parametrize(
    ("settings", "delay", "words"),
    [
        ({"equity": 100}, 0, "less than the symbol's least volume"),
        ({"InpLots": 0.5, "volume_min": 1}, 0, "less than the symbol's least volume"),
        ({"stops_level": 5000}, 0, "does not allow this stop"),
        ({}, 601, "too long after the bar's open"),
        ({"trade_mode": REAL}, 0, "needs InpAllowUnproven"),
        ({"trade_mode": REAL, "InpAllowReal": 1}, 0, "needs InpAllowUnproven"),
        ({"trade_mode": REAL, "InpAllowUnproven": 1}, 0, "InpAllowReal is off"),
    ],
    ids=str,
)
def test_a_trade_that_is_not_made_says_why(terminal, opens, lasting, settings, delay, words):
    chart = terminal(**settings).tick(opens[lasting] + delay, opens[lasting] + delay + 9)

    [line] = chart.log
    assert words in line
    assert chart.order_ticks == []


def test_real_money_needs_both_permissions(terminal, opens, lasting):
    chart = terminal(trade_mode=REAL, InpAllowReal=1, InpAllowUnproven=1).tick(opens[lasting])

    assert len(chart.deals) == 1


@pytest.mark.parametrize(
    ("refusals", "sent", "filled"),
    [([REQUOTE, MARKET_CLOSED], [0, 5, 10], 1), ([TIMEOUT], [0], 0)],
)
def test_an_order_is_sent_again_only_if_surely_unfilled(
    terminal, opens, lasting, refusals, sent, filled
):
    chart = terminal()
    chart.refusals += refusals
    chart.tick(*range(opens[lasting], opens[lasting] + 30))

    assert [tick - opens[lasting] for tick in chart.order_ticks] == sent
    assert len(chart.deals) == filled


def test_bars_that_the_model_trained_on_are_traded_only_on_request(terminal, service, opens):
    trained_until = opens.index(
        seconds(service.http.get("/models/barrier").json()["trained_until"])
    )
    rows = range(trained_until - 60, trained_until + 1)
    chart = terminal().play(rows)
    chart.close()

    assert (chart.deals, len(chart.log)) == ([], 1)
    assert "the model was trained on those bars" in chart.log[0]
    assert terminal(InpInSample=1).play(rows).deals


def test_it_waits_for_enough_bars(terminal, bars, opens, lasting):
    chart = terminal(chart=bars.take(slice(lasting - 99, None))).play(range(99, 110))

    assert (chart.deals, len(chart.log)) == ([], 1)
    assert "Waiting until the chart has" in chart.log[0]


def test_a_wrong_chart_or_input_does_not_start(terminal, bars):
    for settings, words in (
        ({"period_seconds": 4 * HOUR}, "another timeframe: bars of 60 minutes"),
        ({"symbol": "GBPUSD"}, "is for EUR/USD"),
        ({"InpMagic": 0}, "must be above 0"),
    ):
        chart = terminal(**settings)
        assert not chart.has_started
        assert words in chart.log[0]
    chart = terminal(symbol="EURO", InpAnySymbol=1)
    assert chart.change_chart(bars).has_started
    assert not chart.change_chart(bars, period_seconds=60).has_started


def test_the_manuals_five_lines_give_the_services_answer(
    service, barrier, bars, tmp_path, monkeypatch
):
    [lines] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    file = service.http.get("/models/barrier/export?format=onnx").raise_for_status().content
    zipped = zipfile.ZipFile(
        io.BytesIO(service.http.get("/models/barrier/export?format=mql5").content)
    )
    (tmp_path / "signal.onnx").write_bytes(file)
    columns = [seconds(bars.time), *(bars.columns[name] for name in PRICE_COLUMNS)]
    np.savetxt(tmp_path / "bars.csv", np.column_stack(columns), delimiter=",", header="names")
    monkeypatch.chdir(tmp_path)
    exec(lines, found := {})

    reply = service.ask("probability", "barrier", dataset="traded", latest=True)
    assert len(list(filter(None, lines.splitlines()))) == 5
    assert (found["buy"], found["sell"]) == pytest.approx((reply["buy"], reply["sell"]), abs=1e-5)
    assert zipped.read("barrier-1.onnx") == file


def test_what_cannot_be_exported_is_refused_by_name(service, bars):
    funding = Table(bars.columns | {"funding": np.sin(np.arange(len(bars)))}, bars.time)
    seven_minutes = replace(bars, time=bars.time[0] + np.arange(len(bars)) * np.timedelta64(7, "m"))
    for table, fields, form, words in (
        (bars, {"recipe": {"base": "none", "add": {"h4": "on('4h', close)"}}}, "onnx", "'h4'"),
        (funding, {"recipe": {"base": "none", "add": {"f": "funding"}}}, "mql5", "'funding'"),
        (seven_minutes, {}, "mql5", "no such timeframe"),
        (planted(), {"buy": "buy", "sell": "sell"}, "mql5", "a table's own columns"),
        (planted(), {}, "mql5", "no signal to trade"),
    ):
        service.http.put("/datasets/refused", content=as_csv(table.take(slice(400))))
        service.train("refused", "kmeans", dataset="refused", holdout=0, **fields)
        reply = service.http.get(f"/models/refused/export?format={form}")
        assert words in refused(reply, 422, "not_exportable")
    refused(service.http.get("/models/refused/export?format=pickle"), 422, "invalid_request")
