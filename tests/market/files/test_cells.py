import pandas as pd
import pytest

from barlens.market.times import iso_times
from tests.support.reading import read, refusal, values_of


def column_csv(name, cells, separator=","):
    return f"{name}{separator}other\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)


def times_of(*cells, **options):
    return iso_times(read(column_csv("time", cells), **options).table.time)


def numbers_of(*cells, separator=",", **options):
    return values_of(read(column_csv("x", cells, separator), **options))["x"]


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2024-01-15T13:00:00Z",
            "2024-01-15 13:00",
            "2024-01-15 22:00:00+09:00",
            "2024/1/15 13:00",
        ),
        *("15.01.2024 16:00:00.000 GMT+0300", "1/15/2024 1:00 PM", "1/15/2024 1:00:00 pm"),
        *("15-Jan-2024 13:00", "15-JAN-24 13:00", "January 15, 2024 13:00", "20240115T130000"),
        *("Mon, 15 Jan 2024 13:00:00 GMT", "2024年1月15日 13:00", "20240115  13:00:00"),
        *("2024-01-15 13:00:00,000", "2024-01-15 13:00:00.000000000", "2024-01-15 08:00-05"),
        *("1705323600", "1705323600.0", "1.7053236e9", "1705323600000000000", "202401151300"),
    ],
)
def test_one_moment_in_every_spelling(cell):
    assert times_of(cell) == ["2024-01-15T13:00:00"]


def test_a_file_may_mix_shapes():
    found = times_of("2024-01-15", "2024-01-15 01:00", "2024.01.15 04:00:00+02:00")
    assert found == [f"2024-01-15T0{hour}:00:00" for hour in range(3)]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("zone", ["US/Eastern", "Europe/London", "Asia/Kolkata"])
def test_zone_names_through_a_change_of_the_clocks(zone, direction):
    times = pd.date_range("2023-10-28", "2023-11-07", freq="30min", tz="UTC")
    cells = times.tz_convert(zone).strftime(f"%Y%m%d %H:%M:%S {zone}")[::direction]
    assert times_of(*cells) == times.strftime("%Y-%m-%dT%H:%M:%S").tolist()


@pytest.mark.parametrize("cell", ["2023-11-05 01:30 US/Eastern", "2023-11-05 09:30 Mars/Base"])
def test_a_zone_that_does_not_settle_the_time_is_refused(cell):
    assert "bad_time" in refusal(column_csv("time", [cell]))


@pytest.mark.parametrize(
    "cells", [("buy", "sell", "hold"), ("LONG", " Short", "flat"), ("Up", "Down", "none")]
)
def test_words_for_a_side_are_labels(cells):
    assert numbers_of(*cells, "") == [1, -1, 0, None]
    assert [values_of(read(column_csv("signal", [cell])))["signal"][0] for cell in cells] == [
        1,
        -1,
        0,
    ]


def test_other_words_among_them_are_no_labels():
    assert list(read(column_csv("x", ["buy"] * 99 + ["strong buy"])).table.columns) == ["other"]


def test_months_alone():
    assert times_of("2024-01", "2024-02") == ["2024-01-01T00:00:00", "2024-02-01T00:00:00"]


def test_one_row_anywhere_shows_which_part_is_the_day():
    assert times_of(*["01/02/2024"] * 300, "13/02/2024")[0] == "2024-02-01T00:00:00"
    assert times_of(*["01/02/2024"] * 300, "01/13/2024")[0] == "2024-01-02T00:00:00"


@pytest.mark.parametrize("mark", "/.-")
def test_dates_that_could_be_either_need_an_option(mark):
    cells = [f"01{mark}01{mark}2024", f"01{mark}02{mark}2024"]
    assert "Row 3" in refusal(column_csv("time", cells))
    assert "date_order=dmy" in refusal(column_csv("time", cells))
    assert times_of(*cells, date_order="dmy")[1] == "2024-02-01T00:00:00"
    assert times_of(*cells, date_order="mdy")[1] == "2024-01-02T00:00:00"


def test_two_digit_years():
    assert times_of("30/01/24", "01/02/24")[1] == "2024-02-01T00:00:00"
    year_first = ["24/01/30", "24/02/01"]
    assert "date_order=ymd" in refusal(column_csv("time", year_first))
    assert times_of(*year_first, date_order="ymd")[1] == "2024-02-01T00:00:00"


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("2024-01-15", "2024-02-30"),
        ("2024-01-15", "soon"),
        ("2024-01-15", ""),
        ("2024-01-15 13:00", "2024-01-15 13:00 EST"),
        ("15/01/2024", "01/16/2024"),
        ("20240115", "20241315"),
        ("1705323600", "17053236"),
        ("1705323600000", "1.70532E+12"),
    ],
)
def test_a_bad_time_is_named(good, bad):
    assert "bad_time: Row 4, column 'time'" in refusal(column_csv("time", [good, good, bad, good]))


def test_a_bad_time_in_the_last_row_is_no_footer():
    assert "bad_time: Row 3" in refusal("time,a,b\n2024-01-15,1,2\nsoon,1,2\n")


@pytest.mark.parametrize(
    ("cell", "number"),
    {
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1\u00a0234,5": 1234.5,
        "1'234.5": 1234.5,
        "12,34,567.5": 1234567.5,
        "1,234,567": 1234567,
        "0,125": 0.125,
        "-$5.25": -5.25,
        "$-5.25": -5.25,
        "5.25 €": 5.25,
        "(5.25)": -5.25,
        "−5,25": -5.25,
        "+1.93%": 1.93,
        "1.43B": 1.43e9,
        "63,18K": 63180,
        "1,5E-07": 1.5e-7,
        " 7 ": 7,
        "TRUE": 1,
        "false": 0,
    }.items(),
)
def test_spellings_of_numbers(cell, number):
    assert numbers_of(cell, "#N/A", *[cell] * 40)[:2] == [number, None]


def test_a_comma_that_could_be_either_needs_an_option():
    assert "decimal=comma" in refusal(column_csv("x", ["1,234", "5"]))
    assert numbers_of("1,234", decimal="point") == [1234]
    assert numbers_of("1,234", decimal="comma") == [1.234]


def test_another_column_can_show_the_decimal_mark():
    assert values_of(read("x;y\n1.234;0,5\n"))["x"] == [1234]
    assert values_of(read("x;y\n1,234;0,5\n"))["x"] == [1.234]
    assert values_of(read("x;y\n1,234;0.5\n"))["x"] == [1234]


def test_three_decimals_are_doubted_only_between_semicolons():
    assert read("x\ty\n151.234\t7\n").warnings == []
    reading = read("x;y\n151.234;7\n")
    assert values_of(reading)["x"] == [151.234]
    assert "decimal=comma" in reading.warnings[0]
    assert "ambiguous_number" in refusal("x;y\n1.234;7\n987;7\n")


@pytest.mark.parametrize("cells", [["1.5", "2.5", "3,5"], ["1,5", "2,5", "3.5"]])
def test_one_slip_is_a_bad_cell(cells):
    assert "bad_cell: Row 4, column 'x'" in refusal(column_csv("x", cells))


def test_one_slip_does_not_turn_decimals_into_thousands():
    assert "ambiguous_number" in refusal(column_csv("x", ["151.234", "151.235", "151,2"]))
