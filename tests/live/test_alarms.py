"""Alarms come when something is wrong, and only then. `bench_watches.py` has the long runs."""

import numpy as np
import pytest

from barlens.compute.backend import open_compute
from barlens.compute.devices import choose_device
from barlens.live.alarms import drawdown, long_run_spread
from barlens.live.staleness import history_bars, longest_silence
from barlens.market.spacing import DAY, HOUR
from barlens.market.table import Table
from tests.faults.calls import metric
from tests.support.alarms import standing_alarms
from tests.support.market_data import real_bars
from tests.support.markets import turning_walk
from tests.support.service import ok
from tests.support.watches import CHEAP_MODEL, Live


@pytest.mark.parametrize("seed", range(3))
def test_an_edge_raises_no_alarm_until_it_reverses(seed):
    compute = open_compute(choose_device("numpy", None), "numpy", 1)
    bars = turning_walk(5500, seed, strength=0.7, turns=[5000])

    raised = [bar for bar, codes in standing_alarms(bars, 3000, compute, every=10) if codes]

    assert 5000 < raised[0] < 5500


def test_decay_stands_while_the_edge_is_reversed_and_then_clears(service, name):
    live = Live(service, name, turning_walk(5000, 1, strength=0.8, turns=[3300, 3800]), 3000)
    live.send(300)
    assert live.alarms() == []

    live.send(500)
    (alarm,) = live.get()["alarms"]
    assert (alarm["code"], "worse than naive" in alarm["detail"]) == ("decay", True)
    assert live.send()["alarms"] == ["decay"]
    assert live.get()["alarms"][0]["since"] == alarm["since"]
    assert metric(service, "barlens_watch_alarm", watch=name, code="decay") == 1

    live.send(1000)
    assert (live.alarms(), metric(service, "barlens_watch_alarm", watch=name)) == ([], 0)


def test_losing_trades_are_a_drawdown_until_another_version_is_activated(service, name):
    live = Live(service, name, turning_walk(3200, 1, strength=0.8), 3000)
    # From here on, the price swings so that each four bars take back the last four.
    close = live.bars.columns["close"]
    swing = close[2999] * (1 + 0.006 * np.sin(np.arange(-1, 200) * np.pi / 4))
    ends = np.array([swing[:-1], swing[1:]]).round(5)
    prices = {
        "open": ends[0],
        "high": ends.max(0) + 1e-4,
        "low": ends.min(0) - 1e-4,
        "close": ends[1],
    }
    for row in range(80):
        ok(live.post(Table(prices, live.bars.time[3000:]).take(slice(row, row + 1))))
    assert "drawdown" in live.alarms()

    service.train(name, dataset=name, **CHEAP_MODEL)
    assert live.alarms() == []


def test_a_run_of_doubted_bars_is_an_alarm_until_sound_ones_follow(service, name):
    bars = turning_walk(1400, seed=3)
    live = Live(service, name, bars, train={"kind": "fptree"})
    live.send(100)
    assert live.alarms() == []

    ok(live.post(bars.take(slice(1150, 1200))))
    (alarm,) = live.get()["alarms"]
    assert (alarm["code"], "missing_bars" in alarm["detail"]) == ("unfamiliar", True)
    ok(live.post(bars.take(slice(1100, 1300))))
    assert live.alarms() == []


def test_the_spread_of_a_sum_allows_for_overlap():
    noise = np.random.default_rng(0).normal(size=40_000)
    overlapping = np.convolve(noise, np.ones(4), "valid")

    assert long_run_spread(noise, 1) == pytest.approx(1, rel=0.05)
    assert long_run_spread(overlapping, 4) == pytest.approx(4, rel=0.1)


def test_a_drawdown_is_judged_against_the_backtests_own_trades():
    rng = np.random.default_rng(0)
    tested, alike = rng.normal(2, 10, (2, 300))

    assert not any(drawdown(alike[:count], tested, False) for count in range(300))
    assert "below their peak" in drawdown(np.append(alike, rng.normal(-12, 10, 30)), tested, False)
    assert drawdown(np.full(30, -12.0), tested[:29], False) is None


def hours_allowed(last, step="h", is_open=lambda time: time.weekday() < 5):
    spacing = np.timedelta64(1, step)
    seconds = int(spacing / np.timedelta64(1, "s"))
    times = (np.datetime64(last) - np.arange(5 * history_bars(seconds))[::-1] * spacing).astype(
        "datetime64[us]"
    )
    return longest_silence(times[list(map(is_open, times.tolist()))], seconds) / HOUR


def test_silence_is_allowed_only_where_the_market_may_be_closed():
    def is_in_session(time):
        return time.weekday() < 5 and 9 <= time.hour < 16

    assert 2 < hours_allowed("2024-06-11T12:00") < 4
    assert hours_allowed("2024-06-11T12:00", "m") < 0.1
    assert 49 < hours_allowed("2024-06-14T23:00") < 54
    assert 50 < hours_allowed("2024-06-14T22:00") < 55
    assert 48 < hours_allowed("2024-06-14T23:59", "m") < 50
    # An exchange stays closed on the Monday after, which is Memorial Day.
    assert 90 < hours_allowed("2024-05-24T15:00", is_open=is_in_session) < 95
    assert hours_allowed("2024-06-14T23:00", is_open=lambda time: True) < 4
    assert hours_allowed("2024-12-24T18:00") > 60
    assert hours_allowed("2024-03-28T23:00") > 97
    assert 42 < hours_allowed("2024-07-03T12:00", is_open=is_in_session) - 3 < 60
    assert 96 < hours_allowed("2024-06-14", "D") < 7 * 24


@pytest.mark.parametrize(("market", "outages"), [("eurusd_h1", 1), ("xauusd_h1", 3)])
def test_real_weekends_and_holidays_are_not_stale(market_data, market, outages):
    time, history = real_bars(market_data, market).time, history_bars(HOUR)
    gaps = np.diff(time) / np.timedelta64(1, "s")
    pauses = [row for row in np.flatnonzero(gaps > 3 * HOUR) if row > history]

    stale = [r for r in pauses if gaps[r] > longest_silence(time[r - history : r + 1], HOUR)]

    assert np.count_nonzero(gaps[pauses] > 2.5 * DAY) > 5
    assert len(stale) <= outages
