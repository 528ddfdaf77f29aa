import time as system_time

import numpy as np
import pytest

from barlens.errors import InvalidInputError
from barlens.market.files import ReadOptions, read_table
from barlens.market.quality import judge, require_possible, usual_pauses
from barlens.market.spacing import bar_spacing
from barlens.market.table import Table
from tests.market.test_spacing import EVERY_SERIES, stretches
from tests.support.faulty_bars import MINUTE, calendar, walk, without

WINDOW = 202


def bars_at(time):
    return Table(walk(len(time)).columns, time)


def newest_doubt(bars, spacing, pauses=None):
    return judge(bars, spacing, pauses).doubts(np.array([len(bars) - 1]), WINDOW)[0]


def set_clock(monkeypatch, moment):
    seconds = np.datetime64(moment, "s").astype(int)
    monkeypatch.setattr(system_time, "time", lambda: float(seconds))


@EVERY_SERIES
def test_sessions_holidays_thin_trading_and_clock_changes_are_normal(spacing, time, monkeypatch):
    set_clock(monkeypatch, "2050")
    bars, pauses = bars_at(time[:9000]), usual_pauses(time, spacing)
    assert judge(bars, spacing, pauses).faults == []
    for rows in stretches(np.arange(len(bars)), WINDOW):
        assert newest_doubt(bars.take(rows), spacing, pauses) is None


@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("market", ["fx", "stock"])
@pytest.mark.parametrize("days", [["02-10"], ["02-12", "02-15"], ["02-08"]], ids=str)
def test_a_holiday_is_no_hole(minutes, market, days):
    time = calendar(25 * 1440 // minutes, minutes, market)
    holidays = np.array([f"2021-{day}" for day in days], "datetime64[D]")
    pauses = usual_pauses(time, 60 * minutes)
    time = time[~np.isin(time.astype("datetime64[D]"), holidays)]
    after = time.searchsorted(holidays[-1])
    for known in (pauses, None):
        bars = bars_at(time[max(0, after - 190) : after + 2])
        assert judge(bars, 60 * minutes, known).faults == []


def test_the_hour_that_a_local_clock_skips_is_no_hole():
    time = calendar(2000, 60)
    assert judge(bars_at(time[time != np.datetime64("2021-03-28T02")]), 3600, []).faults == []


@pytest.mark.parametrize(
    ("minutes", "market", "missing"),
    [
        *[(minutes, "crypto", missing) for minutes in (1, 5, 60, 240) for missing in (12, 48, 497)],
        *[(minutes, "fx", missing) for minutes in (1, 15, 60) for missing in (31, 100, 497)],
        *[(1, "stock", 45), (15, "stock", 110), (60, "stock", 80)],
        *[(1440, "crypto", 12), (1440, "fx", 20)],
    ],
)
def test_a_hole_keeps_the_signal_back_while_it_is_in_the_window(minutes, market, missing):
    bars, spacing = walk(1500, minutes, market), 60 * minutes
    pauses = usual_pauses(calendar(20 * 1440 // minutes + 100, minutes, market), spacing)
    holed = without(bars, np.arange(507, 507 + missing))
    for later in (1, 150):
        window = holed.take(slice(507 + later - WINDOW, 507 + later))
        assert newest_doubt(window, spacing, pauses) == "missing_bars"
    assert newest_doubt(holed.take(slice(507 + WINDOW)), spacing, pauses) is None


def test_a_few_missing_bars_matter_only_briefly():
    judgement = judge(without(walk(), [500, 501, 502, 503]), 3600, [])
    assert list(np.flatnonzero(judgement.doubts(np.arange(896), WINDOW))) == [500, 501, 502]
    assert judgement.bearing_on(range(896)) == []
    assert "about 4 between 2021-02-21T19:00:00" in judgement.bearing_on(range(501))[0].detail


@pytest.mark.parametrize(
    ("minutes", "market", "seconds"),
    [(1, "fx", 20), (60, "crypto", 1620), (60, "stock", 1), (240, "fx", 600), (1440, "fx", 56_232)],
)
@pytest.mark.parametrize("rows", [slice(299, 300), slice(251, 252), slice(298, 300)], ids=str)
def test_a_bar_off_the_grid_gives_no_signal(minutes, market, seconds, rows):
    time = calendar(300, minutes, market)
    time[rows] += np.timedelta64(seconds, "s")
    assert newest_doubt(bars_at(time), 60 * minutes) == "off_grid"


@pytest.mark.parametrize(
    ("minutes", "newest", "doubt"),
    [
        (60, "2024-03-06T12:00", None),
        # Closed, for a broker that many hours ahead.
        (60, "2024-03-06T13:00", None),
        (60, "2024-03-07T02:00", None),
        (60, "2024-03-07T03:00", "forming_bar"),
        (60, "2024-03-07T04:00", "future_bar"),
        (5, "2024-03-06T13:20", None),
        (5, "2024-03-06T13:25", "forming_bar"),
        (1440, "2024-03-05", None),
        (1440, "2024-03-07", "forming_bar"),
        (10_080, "2024-03-04", "forming_bar"),
        (1440, "2042-03-05", "future_bar"),
    ],
)
def test_a_bar_must_have_closed_in_some_zone(minutes, newest, doubt, monkeypatch):
    set_clock(monkeypatch, "2024-03-06T13:27")
    bars = bars_at(np.datetime64(newest, "us") - np.arange(300)[::-1] * minutes * MINUTE)
    assert newest_doubt(bars, 60 * minutes) == doubt
    if doubt == "future_bar":
        with pytest.raises(InvalidInputError, match=f"299 is {newest}.*future"):
            require_possible(bars, str)
    else:
        require_possible(bars, str)


def test_real_markets_raise_no_false_alarm(market_data):
    files = sorted([*market_data.glob("bars/*"), *market_data.glob("panel/*")])
    assert files
    for file in files:
        bars = read_table(file.read_bytes(), ReadOptions(), 1 << 30).table
        spacing = bar_spacing(bars.time)
        judgement = judge(bars, spacing, usual_pauses(bars.time, spacing))
        doubts = [fault.code for fault in judgement.faults if fault.weight == "doubt"]
        # Apple's shares were split four for one on 31 August 2020.
        assert doubts == (["unadjusted_split"] if "aapl" in file.name else [])
        assert np.count_nonzero(judgement.doubts(np.arange(len(bars)), 700)) < len(bars) / 200
