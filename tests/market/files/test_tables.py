import io

import numpy as np
import pandas as pd
import pytest

from barlens.errors import LimitError
from barlens.market.times import iso_times
from tests.support.reading import read, refusal, values_of

FRAME = pd.DataFrame({"Fast MA": [0.5, None, -2.25], "go": [True, False, True]})
VALUES = {"Fast MA": [0.5, None, -2.25], "go": [1, 0, 1]}


def test_names_order_repeated_times_and_empty_cells_are_kept():
    reading = read("Z score,Date,a\n1,2024-01-15,\n,2024-01-15,\n3,2024-01-16,4\n")
    assert list(values_of(reading).items()) == [("Z score", [1, None, 3]), ("a", [None, None, 4])]
    assert iso_times(reading.table.time)[:2] == ["2024-01-15T00:00:00"] * 2
    assert (reading.table.kind, reading.named, reading.warnings) == ("table", True, [])


def test_text_is_set_aside_with_a_warning():
    reading = read('note,x\n"calm, mostly",1\n"two\nlines",2\n7,3\nwild,4\n')
    assert values_of(reading) == {"x": [1, 2, 3, 4]}
    assert reading.warnings == ["Set aside columns that are not numbers: 'note'."]


@pytest.mark.parametrize("row", [2, 3, 4])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("cell", ["oops", "#DIV/0!", "-inf"])
def test_one_bad_cell_is_an_error(row, column, cell):
    cells = [["a", "b"], ["1", "2"], ["3", "4"], ["5", "6"]]
    cells[row - 1][column] = cell
    message = refusal("\n".join(map(",".join, cells)))
    assert f"bad_cell: Row {row}, column '{'ab'[column]}' is '{cell}'" in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has more"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Row 2 has more"),
        ("a,b\n1,2\n3,4,,5\n6,7\n", "Row 3 has more"),
        ("a,b,c\n1,2,3\n4,5\n6,7,\n", "Row 3 has fewer"),
        ("a,b,c\n1,2,3\n4,5", "Row 3 has fewer"),
        ("1,2\n3,4\n5,6,7\n", "Row 3 has more"),
        ("1,2\n3,4,5\n6,7,8\n", "Row 1 has fewer"),
        ('a,b\n1,2\n3,"4\n5,6\n', "Row 3 has a stray"),
        ('a,b\n1,x\n3,"y\n5,z\n7,"x\n8,x\n', "Row 3 has a stray"),
    ],
)
def test_rows_whose_cells_would_shift_are_refused(text, words):
    assert words in refusal(text)


@pytest.mark.parametrize(
    "rows",
    [
        [[1.5, 2]],
        [[7], [8]],
        [[0, 1], [1, 0]],
        [[0, 1, 2], [3, 4, 5]],
        [[1705323600, 0.5, 70, 1, 3]],
    ],
)
def test_numbers_without_a_header_are_f0_f1(rows):
    reading = read("\n".join(",".join(map(str, row)) for row in rows))
    assert values_of(reading) == {
        f"f{n}": column for n, column in enumerate(np.array(rows).T.tolist())
    }
    assert (reading.named, reading.table.time, reading.warnings) == (False, None, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x1\n1\n2\n", {"x1": [1, 2]}),
        ("a,b\n1,5\n2,25\n", {"a": [1, 2], "b": [5, 25]}),
        ("t,day,time\n0,15,0.5\n", {"t": [0], "day": [15], "time": [0.5]}),
        ("dt,x\n50000000,1\n", {"dt": [5e7], "x": [1]}),
        ("date,5,10\n2024-01-15,1,2\n", {"5": [1], "10": [2]}),
        ("a,b,c\n,,1\n,,2\n3,4,5\n", {"a": [None, None, 3], "b": [None, None, 4], "c": [1, 2, 5]}),
        ("1,,\n2,3,4\n", {"f0": [1, 2], "f1": [None, 3], "f2": [None, 4]}),
        ("# a b\n1.0e+00 2.0e+00\n", {"a": [1], "b": [2]}),
        ("a|b\r1|2\r3|4\r", {"a": [1, 3], "b": [2, 4]}),
        ("a,b\r\r\n1,2\r\r\n", {"a": [1], "b": [2]}),
        ('"a\nb",c\n1,2\n', {"a\nb": [1], "c": [2]}),
        ("Rows:,2,\na,b,c\n1,2,3\n", {"a": [1], "b": [2], "c": [3]}),
        ("Made,2024-01-15\nRows,1\n\na,b\n" + "1,2\n" * 5, {"a": [1] * 5, "b": [2] * 5}),
        ("a,b\nm/s,kg\n1,2\n", {"a": [1], "b": [2]}),
        ("a,b\n1,2\n\0\0", {"a": [1], "b": [2]}),
        ("name,x\ncount,1\nmean,2\n", {"x": [1, 2]}),
        ("a,b\n1,1.7976931348623157e308\n2,3\n", {"a": [1, 2], "b": [None, 3]}),
        (
            "date,o,h,l,c\n" + "2024-01-15,1,0,5,2\n" * 3,
            {"o": [1] * 3, "h": [0] * 3, "l": [5] * 3, "c": [2] * 3},
        ),
    ],
)
def test_shapes_that_are_easy_to_misread(text, expected):
    assert values_of(read(text)) == expected


def test_an_option_says_whether_the_first_row_is_names():
    assert "header=true" in refusal("a,5,10\n1,2,3\n4,5,6\n")
    assert values_of(read("a,5,10\n1,2,3\n", header=True)) == {"a": [1], "5": [2], "10": [3]}
    assert values_of(read("0,1,2\n0.5,0.5,0.5\n", header=False))["f2"] == [2, 0.5]


def test_what_follows_a_nul_is_not_dropped_silently():
    assert "Row 2 has a NUL byte" in refusal("a,b\n1,2\0\n3,4\n")


def test_the_services_own_reply_reads_back():
    reading = read(
        "model,version,time,usable_from,in_sample,buy,signal,buy_confidence\n"
        "rules,2,2024-01-15T13:00:00,2024-01-15T14:00:00,false,0.61,buy,\n"
        "rules,2,2024-01-15T14:00:00,2024-01-15T15:00:00,true,0.2,none,\n"
    )
    assert iso_times(reading.table.time)[0] == "2024-01-15T13:00:00"
    assert list(values_of(reading)) == ["version", "in_sample", "buy", "signal", "buy_confidence"]


def test_pandas_row_numbers_are_no_feature():
    saved_twice = pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv()
    for text in (FRAME.to_csv(), saved_twice, FRAME.to_json(), FRAME.to_json(orient="split")):
        assert values_of(read(text)) == VALUES


def test_a_pandas_time_index_is_the_time():
    frame = FRAME.set_axis(pd.date_range("2024-01-15 09:00", periods=3, freq="h", tz="+09:00"))
    for text in (frame.to_csv(), frame.to_json(date_format="iso")):
        reading = read(text)
        assert values_of(reading) == VALUES
        assert iso_times(reading.table.time)[0] == "2024-01-15T00:00:00"


@pytest.mark.parametrize("index", [False, True])
def test_pandas_numbered_columns_are_a_header(index):
    text = pd.DataFrame([[0.5, 1.5, 2.5]]).to_csv(index=index)
    assert values_of(read(text)) == {"0": [0.5], "1": [1.5], "2": [2.5]}


@pytest.mark.parametrize(
    "text", ["", "\n\n", "a,b\n", "a1,b2\n", "a,b\nx,y\n", "a,b\n,\n", "[]", "{}"]
)
def test_a_file_without_numbers_says_so(text):
    assert refusal(text).startswith("no_rows")


def test_a_small_file_cannot_stand_for_a_huge_grid():
    row = ",".join(["1"] * 2000) + "\n"
    assert refusal(row + "\n" * 100_000 + row).startswith("ragged_rows")
    with pytest.raises(LimitError, match="10,000"):
        read(",".join(["1"] * 10_001))
