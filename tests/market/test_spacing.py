import numpy as np
import pytest

from barlens.errors import InvalidInputError
from barlens.market.files import ReadOptions, read_table
from barlens.market.spacing import (
    DAY,
    HOUR,
    MONTH,
    WEEK,
    bar_spacing,
    closing_times,
    require_spacing,
)
from barlens.market.times import iso_times

HOLIDAYS = ["2020-01-01", "2020-01-20", "2020-04-10", "2020-05-25", "2020-12-25"]
ALL_DAYS = np.arange("2020-01-01", "2040-01-01", dtype="datetime64[D]")
DAYS = ALL_DAYS[np.is_busday(ALL_DAYS, holidays=HOLIDAYS)]


def times(*texts):
    return np.array(texts, "datetime64[us]")


def sessions(minutes, days=DAYS[:300]):
    opens = days[:, None] + np.array(minutes, "timedelta64[m]")
    return opens.ravel().astype("datetime64[us]")


def in_utc(local):
    """From a zone that is 2 hours ahead, and 3 from April to October."""
    month = local.astype("datetime64[M]").astype(int) % 12
    return local - np.where((month >= 3) & (month < 10), 3, 2).astype("timedelta64[h]")


def first_trading_days(period_of_day):
    return sessions([0], DAYS[np.unique(period_of_day, return_index=True)[1]])


def sparse_minutes(share):
    minutes = sessions(range(1440), DAYS[:12])
    return minutes[np.random.default_rng(0).random(len(minutes)) < share]


MONTHS = sessions([0], np.arange("2000-01", "2030-01", dtype="datetime64[M]"))
SERIES = {
    "M30": (1800, sessions(range(0, 1440, 30))),
    "H1": (HOUR, sessions(range(0, 1440, 60))),
    "H4 in UTC": (4 * HOUR, in_utc(sessions(range(0, 1440, 240), ALL_DAYS[:400]))),
    "stock H1 with a half-hour bar": (HOUR, sessions([570, *range(600, 960, 60)])),
    "stock H1 with a lunch break": (HOUR, sessions([630, 690, 840, 900])),
    "stock H4": (4 * HOUR, sessions([570, 810])),
    "M1 with half missing": (60, sparse_minutes(0.5)),
    "M1 with most missing": (60, sparse_minutes(0.12)),
    "daily in UTC": (DAY, in_utc(sessions([0], DAYS[:900]))),
    "every day in UTC": (DAY, in_utc(sessions([0], ALL_DAYS[:900]))),
    "weekly on trading days": (WEEK, first_trading_days((DAYS.astype(int) + 3) // 7)),
    "monthly": (MONTH, MONTHS),
    "monthly in UTC": (MONTH, in_utc(MONTHS)),
    "monthly on trading days": (MONTH, first_trading_days(DAYS.astype("datetime64[M]"))),
    "quarterly": (3 * MONTH, MONTHS[::3]),
}
EVERY_SERIES = pytest.mark.parametrize(("spacing", "time"), SERIES.values(), ids=SERIES)
SPACINGS = {60, 300, 1800, HOUR, 2 * HOUR, 4 * HOUR, DAY, WEEK, MONTH}


def stretches(time, length):
    return [time[start : start + length] for start in range(0, max(1, len(time) - length), 211)]


@EVERY_SERIES
def test_220_bars_show_their_spacing_and_no_other(spacing, time):
    for stretch in stretches(time, 220)[:8]:
        assert bar_spacing(stretch) == spacing
        require_spacing(stretch, spacing)
        for other in SPACINGS - {spacing}:
            with pytest.raises(InvalidInputError):
                require_spacing(stretch, other)


def test_a_refusal_names_both_spacings():
    with pytest.raises(InvalidInputError, match=r"30 minutes apart.* 1 hour apart") as refusal:
        require_spacing(SERIES["M30"][1][:2], HOUR)
    assert refusal.value.code == "wrong_spacing"


@pytest.mark.parametrize(
    ("spacing", "time"),
    [
        (HOUR, times("2024-01-05T23:00")),
        (HOUR, times("2024-01-05T23:00", "2024-01-08T00:00")),
        (DAY, times("2024-03-29T22:00", "2024-03-30T21:00")),
        (WEEK, times("2024-01-02", "2024-01-08")),
        (MONTH, times("2023-02-01", "2023-03-01")),
        (60, times("2024-01-02T03:00", "2024-01-02T03:02", "2024-01-02T03:09")),
    ],
)
def test_a_few_bars_across_a_pause_pass_where_a_finer_spacing_would_not(spacing, time):
    require_spacing(time, spacing)
    with pytest.raises(InvalidInputError):
        require_spacing(time[0] + np.arange(3) * np.timedelta64(spacing // 2, "s"), spacing)


def test_tick_bars_and_a_single_bar_have_no_spacing():
    seconds = np.random.default_rng(0).exponential(600, 2000).cumsum()
    ticks = np.datetime64("2024", "us") + seconds.astype("timedelta64[s]")
    assert bar_spacing(ticks) is None
    assert bar_spacing(ticks[:1]) is None
    assert (closing_times(ticks, None)[:-1] == ticks[1:]).all()
    assert closing_times(ticks, None)[-1] > ticks[-1]


@pytest.mark.parametrize(
    "name", ["H4 in UTC", "every day in UTC", "monthly", "monthly in UTC", "quarterly"]
)
def test_a_market_that_never_pauses_closes_a_bar_as_the_next_opens_or_just_after(name):
    spacing, time = SERIES[name]
    lateness = (closing_times(time, spacing)[:-1] - time[1:]) / np.timedelta64(1, "h")
    assert lateness.min() == 0
    assert lateness.max() <= 1


def test_a_bar_before_a_weekend_closes_on_time():
    time = times("2024-01-05T22:00", "2024-01-08T00:00")
    assert iso_times(closing_times(time, HOUR)) == ["2024-01-05T23:00:00", "2024-01-08T01:00:00"]


@pytest.mark.parametrize(("name", "spacing"), [("eurusd_m1", 60), ("xauusd_h1", HOUR)])
def test_real_markets(market_data, name, spacing):
    body = (market_data / f"bars/{name}.csv.gz").read_bytes()
    time = read_table(body, ReadOptions(), 1 << 30).table.time
    assert {bar_spacing(stretch) for stretch in stretches(time, 220)} == {spacing}
