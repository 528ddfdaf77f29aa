from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlens.errors import InvalidInputError
from barlens.market.period import Period
from barlens.market.times import iso_times, parse_time, parse_times


@pytest.mark.parametrize(
    "written",
    [
        *("2024-01-02T03:00:00", "2024-01-02 03:00", "2024.01.02 03:00", "2024/1/2 3:00"),
        *("2024-01-02T03:00:00.000Z", "2024-01-02T12:00:00+09:00", "2024.01.01 22:00 GMT-0500"),
        *("2024.01.02 03:00:00.000", " 2024-01-02T03 ", "20240102T030000", "2024-01-02 03:00 UTC"),
        *(1704164400, 1704164400.0, 1704164400000, 1704164400000000, 1704164400000000000),
        *("1704164400", 20240102030000, 202401020300),
    ],
)
def test_one_moment_in_every_spelling(written):
    assert parse_time(written) == np.datetime64("2024-01-02T03:00")


@pytest.mark.parametrize(
    "written",
    [
        *("", "now", "today", "NaT", "2024", 2024, "2024-02-30", "2024-01-02 25:00", "01/02/2024"),
        *(20241345, float("nan"), float("inf"), 1.7e308, 10**400, True, None, "0001-01-01"),
        *("2024-01-02T03:00\n2024-01-02T04:00", "2024-01-02T03:00+99:00", "\ud800"),
    ],
)
def test_what_is_no_time_is_refused(written):
    with pytest.raises(InvalidInputError) as refusal:
        parse_time(written)
    assert refusal.value.code == "bad_time"


def test_offsets_may_change_along_the_way():
    times = parse_times(["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"], str)
    assert times.tolist() == [datetime(2024, 3, 31, 0), datetime(2024, 3, 31, 1)]


def test_epoch_units_may_change_along_the_way():
    times = parse_times([1735689540000, 1735689600000000], str)
    assert times.tolist() == [datetime(2024, 12, 31, 23, 59), datetime(2025, 1, 1)]


def test_a_long_history_in_milliseconds_crosses_1970():
    days = np.arange("1962-01-02", "2024-01-02", dtype="datetime64[D]")
    assert (parse_times(days.astype("datetime64[ms]").astype(int).tolist(), str) == days).all()


@pytest.mark.parametrize("slip", [0, 170416440, 17041644000, "x"])
def test_a_slip_among_epochs_is_named(slip):
    with pytest.raises(InvalidInputError, match=r"^2 is"):
        parse_times([1704164400, 1704168000, slip, 1704175200], str)


@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), min_size=1),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%Y.%m.%d %H:%M:%S.%f", "%Y/%m/%d %H:%M:%S.%fZ"]),
)
def test_written_times_read_back(moments, pattern):
    assert parse_times([moment.strftime(pattern) for moment in moments], str).tolist() == moments


def test_many_iso_times_are_written_as_one_is():
    time = np.datetime64("1001-01-01", "us") + np.arange(4000) * np.timedelta64(61_234_567, "s")
    assert iso_times(time[::2]) == [each.isoformat() for each in time[::2].tolist()]


def test_fractions_of_a_second_may_differ_in_length():
    fractions = [".123", ".5", "", ".123456", ".1234", ".120000000"]
    times = parse_times([f"2024-01-02 03:00:00{each}" for each in fractions], str)
    assert [each.microsecond for each in times.tolist()] == [
        123000,
        500000,
        0,
        123456,
        123400,
        120000,
    ]


def test_iso_times_keep_fractions():
    time = np.array(["2024-01-02T03:00:00.25"], "datetime64[us]")
    assert iso_times(time) == ["2024-01-02T03:00:00.250000"]


@pytest.mark.parametrize("day", ["2024-01-31", "2024.1.31", "20240131", 20240131, "Jan 31, 2024"])
def test_a_period_that_ends_on_a_day_covers_it(day):
    period = Period.model_validate({"from": day, "to": day})
    assert period.start == datetime(2024, 1, 31)
    assert period.end == datetime(2024, 1, 31, 23, 59, 59, 999_999)


@pytest.mark.parametrize("moment", ["2024-01-31 00:00", "202401310000", 1706659200, "1706659200.0"])
def test_a_period_that_ends_at_a_time_ends_there(moment):
    assert Period.model_validate({"to": moment}).end == datetime(2024, 1, 31)
