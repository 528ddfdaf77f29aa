"""The MQL5 example's own source, run against a real service."""

import csv
import json
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from itertools import pairwise

import httpx
import numpy as np
import pytest

from tests.support.metatrader import Signal, Terminal, compile_client, seconds
from tests.support.service import READ_KEY, ok

HOUR = 3600
# Bars of `walk`, after the models' training period.
MONDAY = 1440
FRIDAY = MONDAY - 1


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    return compile_client(tmp_path_factory.mktemp("expert"))


@pytest.fixture(scope="module")
def opens(walk):
    return seconds(walk.time)


@pytest.fixture
def terminal(expert, tmp_path, walk, service):
    with ExitStack() as stack:

        def start(bars=walk, allow_unproven=True, **settings):
            settings = {"InpUrl": service.url, "InpModel": "perceptron"} | settings
            if allow_unproven:
                settings["InpAllowUnproven"] = 1
            return stack.enter_context(closing(Terminal(expert, tmp_path, bars, **settings)))

        yield start


@pytest.fixture
def replay(terminal, tmp_path):
    def start(text, **settings):
        (tmp_path / "signals.csv").write_bytes(text.encode())
        return terminal(tester=1, allow_unproven=False, **settings)

    return start


def download(service, **query):
    query = {"model": "perceptron", "dataset": "walk", "format": "csv"} | query
    return service.http.get("/probability", params=query).raise_for_status().text


@pytest.fixture(scope="module")
def downloaded(service):
    return download(service)


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def assert_same(signals, expected, tolerance=1e-15):
    assert len(signals) == len(expected) > 0
    for signal, other in zip(signals, expected, strict=True):
        assert asdict(signal) == pytest.approx(asdict(other), abs=tolerance)


def at_the_next_open(rows, opens):
    """What acting on each row at the first tick after its bar gives."""
    by_bar = {seconds(row["time"]): row for row in rows}
    return [Signal.of(tick, bar, row) for bar, tick in pairwise(opens) if (row := by_bar.get(bar))]


def test_the_request_holds_the_closed_bars_and_nothing_else(terminal, service, walk, opens):
    live = terminal(InpUrl=f"{service.url}/", InpBars=220, InpSymbol="WALK").tick(opens[MONDAY])

    [request] = live.requests
    closed = walk.take(slice(MONDAY - 220, MONDAY))
    prices = np.column_stack([closed.columns[name] for name in ("open", "high", "low", "close")])
    bars = ",".join(
        '["{:%Y.%m.%d %H:%M}",{:.5f},{:.5f},{:.5f},{:.5f},1]'.format(time, *row)
        for time, row in zip(closed.time.tolist(), prices, strict=True)
    )
    fields = '"model":"perceptron","symbol":"WALK"'
    assert request.body == f'{{{fields},"bars":[{bars}]}}'.encode()
    assert (request.method, request.url) == ("POST", f"{service.url}/probability?format=csv")
    assert request.headers == "Content-Type: application/json\r\n"
    reply = service.ask("probability", **json.loads(request.body))
    assert_same(live.signals, [Signal.of(opens[MONDAY], opens[FRIDAY], reply)])


@pytest.mark.parametrize("model", ["kmeans", "fptree", "perceptron"])
def test_replayed_signals_equal_live_ones_tick_for_tick(terminal, replay, service, opens, model):
    bars = opens[MONDAY - 20 : MONDAY + 20]
    ticks = [opened + second for opened in bars for second in (0, 1, HOUR - 1)]

    live = terminal(InpModel=model, InpThreshold=0.15).tick(*ticks)
    tester = replay(download(service, model=model, threshold=0.15)).tick(*ticks)

    assert [request.tick for request in live.requests] == bars
    assert [signal.tick for signal in live.signals] == bars
    assert {signal.side for signal in live.signals} >= {"buy", "sell"}
    assert_same(tester.signals, live.signals, tolerance=1e-6)
    assert (live.log, tester.requests) == ([], [])


@pytest.mark.parametrize("chart", [{"symbol": "OTHER"}, {"period_seconds": 4 * HOUR}])
def test_another_chart_starts_afresh_and_new_inputs_do_not(terminal, walk, opens, chart):
    live = terminal().tick(opens[MONDAY + 9])
    live.change_chart(walk).tick(opens[MONDAY + 9] + 1)
    # Its newest closed bar is older than the one that was handled.
    live.change_chart(walk.take(slice(MONDAY + 6)), **chart).tick(opens[MONDAY + 9] + 2)

    assert [signal.bar for signal in live.signals] == [opens[MONDAY + 8], opens[MONDAY + 4]]


def test_a_proven_model_acts_by_default_and_gives_its_trade(terminal, service, waves, opens):
    live = terminal(waves, allow_unproven=False, InpModel="waves").tick(*opens[MONDAY:][:20])

    replies = [service.ask("probability", **json.loads(each.body)) for each in live.requests]
    expected = zip(opens[MONDAY:], opens[FRIDAY:], replies, strict=False)
    assert_same(live.signals, [Signal.of(*each) for each in expected])
    assert all(signal.proven for signal in live.signals)
    buy = next(signal for signal in live.signals if signal.side == "buy")
    assert 0 < buy.stop < buy.target
    assert buy.exit_after == 4


@pytest.mark.parametrize("settings", [{}, {"InpModel": "waves", "InpThreshold": 0.11}], ids=str)
def test_what_is_not_proven_is_only_logged(terminal, waves, opens, settings):
    live = terminal(waves, allow_unproven=False, **settings).tick(opens[MONDAY], opens[MONDAY] + 1)

    [line] = live.log
    assert "Not proven, so not acting without InpAllowUnproven: signal=" in line
    assert live.signals == []


def test_it_feeds_a_watch_and_fills_the_hole_of_an_outage(terminal, service, walk, opens):
    symbol = "Öl #1+"
    service.upload("fed", walk.take(slice(FRIDAY)), symbol=symbol)
    service.train("fed", "kmeans", dataset="fed", params={"clusters": 8})
    for watch in ("a-first", "fed"):
        ok(service.http.put(f"/watches/{watch}", json={"model": "fed", "dataset": "fed"}))
    feeding = {"InpDataset": "fed", "InpSymbol": symbol}
    live = terminal(InpWatch="fed", **feeding).tick(*(opens[MONDAY + bar] for bar in (0, 1, 4)))

    journal = ok(service.http.get("/watches/fed/signals"))
    assert [entry["late"] for entry in journal] == [False, False, True, True, False]
    on_time = [(seconds(each["time"]), each["buy"]) for each in journal if not each["late"]]
    assert [signal.bar for signal in live.signals] == [time for time, _ in on_time]
    assert [signal.buy for signal in live.signals] == pytest.approx([buy for _, buy in on_time])
    assert (len(live.requests), live.log) == (3, [])

    assert "no watch typo" in terminal(InpWatch="typo", **feeding).tick(opens[MONDAY + 5]).log[0]
    assert not terminal(**feeding).has_started


def test_a_doubt_is_shown(terminal, opens):
    text = (
        "time,usable_from,buy,sell,signal,proven,stop,target,exit_after,doubt\n"
        "2020-01-06T00:00:00,2020-01-06T01:00:00,0.75,0.25,none,true,,,,hole\n"
    )
    live = terminal(allow_unproven=False)
    live.send = lambda request: httpx.Response(200, text=text)

    expected = Signal(opens[1], opens[0], "none", 0.75, 0.25, False, proven=True, doubt="hole")
    assert live.tick(opens[1]).signals == [expected]


def test_the_read_key_is_enough(terminal, keyed_service, opens):
    with_key = terminal(InpUrl=keyed_service.url, InpKey=READ_KEY).tick(opens[MONDAY])
    without = terminal(InpUrl=keyed_service.url).tick(opens[MONDAY])

    assert (len(with_key.signals), without.signals) == (1, [])
    assert "HTTP 401 unauthorized {" in without.log[0]


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"InpBars": 50}, "HTTP 422 too_few_bars {"),
        ({"InpSymbol": 'Öl "B" \\ 1'}, "HTTP 422 wrong_symbol {"),
        ({"InpModel": "frel"}, "HTTP 422 not_served {"),
        ({"InpModel": "absent"}, "HTTP 404 "),
    ],
)
def test_a_refusal_shows_its_code(terminal, opens, settings, shown):
    live = terminal(**settings).tick(opens[MONDAY])

    assert shown in live.log[0]
    assert live.signals == []


@pytest.mark.parametrize(("status", "error"), [(-1, 4014), (1001, 5203)])
def test_retries_slow_down_until_the_service_is_back(terminal, service, opens, status, error):
    live, start = terminal(), opens[MONDAY]
    send, live.send = live.send, lambda request: status
    live.tick(*range(start, start + 150))
    live.send = send
    live.tick(*range(start + 150, start + 300))

    assert [request.tick - start for request in live.requests] == [0, 2, 6, 14, 30, 62, 122, 182]
    assert [signal.tick - start for signal in live.signals] == [182]
    assert f"No reply, error {error}. Start the service" in live.log[0]
    assert f"allow {service.url} in Tools > Options > Expert Advisors" in live.log[0]

    live.send = lambda request: status
    live.tick(start + HOUR)
    assert live.log[-1].endswith("Trying again in 2 s.")


def test_retry_after_is_obeyed_and_an_error_needs_no_body(terminal, opens):
    live, start = terminal(), opens[MONDAY]
    headers = {"X-Error-Code": "overloaded", "Retry-After": "25"}
    live.send = lambda request: httpx.Response(429, headers=headers)
    live.tick(*range(start, start + 30))

    assert [request.tick - start for request in live.requests] == [0, 25]
    assert "HTTP 429 overloaded" in live.log[0]


def test_only_a_reply_for_the_newest_closed_bar_is_a_signal(terminal, service, opens):
    another_bar = download(service, latest=True)
    for text in ("", "<html>\nSign in\n</html>", another_bar):
        live = terminal()
        live.send = lambda request, text=text: httpx.Response(200, text=text)
        live.tick(opens[MONDAY])
        assert live.signals == []
        assert "not a signal" in live.log[0]


def test_a_walk_forward_is_replayed_from_usable_from(replay, service, opens):
    body = {"train": {"kind": "kmeans", "dataset": "walk"}, "folds": 2, "threshold": 0.15}
    job = ok(service.http.post("/evaluations?wait=300", json=body), 200)
    text = service.http.get(f"/jobs/{job['id']}/signals").text

    tester = replay(text).tick(*(opened + second for opened in opens for second in (0, HOUR - 1)))

    rows = rows_of(text)
    assert_same(tester.signals, at_the_next_open(rows, opens))
    usable_from = {seconds(row["time"]): seconds(row["usable_from"]) for row in rows}
    assert all(signal.tick >= usable_from[signal.bar] for signal in tester.signals)
    assert len(tester.log) == 1


def test_a_signal_waits_for_usable_from_and_lapses_with_the_next_bar(replay, opens):
    text = (
        "signal,usable_from,sell,buy,time\r\n"
        "buy,2020-01-06T01:00:00,0.25,0.75,2020-01-06T00:00:00\r\n"
        "sell,2020-01-06T02:30:00,0.75,1e-7,2020-01-06T01:00:00\r\n"
        "buy,2020-01-06T04:00:00,0.25,0.75,2020-01-06T02:00:00\r\n"
    )
    tester = replay(text).tick(*range(opens[0], opens[6], 60))

    assert tester.signals == [
        Signal(opens[1], opens[0], "buy", 0.75, 0.25, False),
        Signal(opens[2] + HOUR // 2, opens[1], "sell", 1e-7, 0.75, False),
    ]


def test_bars_up_to_the_end_of_training_are_replayed_only_on_request(replay, downloaded, opens):
    rows = rows_of(downloaded)
    unseen = [row for row in rows if row["in_sample"] == "false"]
    assert 0 < len(unseen) < len(rows) / 2
    starting_before_training = downloaded.replace(",true,", ",false,", 30)

    for text in (downloaded, starting_before_training):
        assert_same(replay(text).tick(*opens).signals, at_the_next_open(unseen, opens))
    everything = replay(downloaded, InpInSample=1).tick(*opens)
    assert_same(everything.signals, at_the_next_open(rows, opens))


def test_an_age_limit_drops_fridays_signal_on_monday(terminal, replay, downloaded, opens):
    ticks = (opens[FRIDAY], opens[MONDAY], opens[MONDAY + 1] + 300, opens[MONDAY + 2] + 301)

    for chart in (terminal(InpMaxAgeMinutes=5), replay(downloaded, InpMaxAgeMinutes=5)):
        bars = [signal.bar for signal in chart.tick(*ticks).signals]
        assert bars == [opens[FRIDAY - 1], opens[MONDAY]]


@pytest.mark.parametrize("minutes", [120, -300])
def test_another_clock_needs_its_shift(replay, downloaded, walk, opens, minutes):
    broker = replace(walk, time=walk.time + np.timedelta64(minutes, "m"))
    ticks = seconds(broker.time)

    shifted = replay(downloaded, bars=broker, InpShiftMinutes=minutes).tick(*ticks)
    unshifted = replay(downloaded, bars=broker).tick(*ticks)

    expected = [
        replace(signal, tick=signal.tick + 60 * minutes, bar=signal.bar + 60 * minutes)
        for signal in replay(downloaded).tick(*opens).signals
    ]
    assert_same(shifted.signals, expected)
    assert len(shifted.log) == 1
    assert "set the shift" in unshifted.log[-1]
    assert len(unshifted.signals) < 10 < len(shifted.signals)


def test_a_wrong_file_stops_the_test(terminal, replay, downloaded):
    for tester, cause in (
        (terminal(tester=1), "Cannot open signals.csv"),
        (replay(downloaded, period_seconds=4 * HOUR), "another timeframe"),
        (replay(downloaded, period_seconds=HOUR // 4), "another timeframe"),
        (replay(downloaded[:-30]), f"Line {len(downloaded.splitlines())} of"),
        (replay(downloaded.replace("usable_from", "closed")), "Line 2 of"),
        (replay(downloaded.replace(":00:00", ":00")), "Line 2 of"),
        (replay("\n".join(downloaded.splitlines()[:50])), "no signals after"),
        (replay('{"code":"job_not_found"}'), "no signals"),
        (replay(""), "no signals"),
    ):
        assert not tester.has_started
        assert cause in tester.log[0]
