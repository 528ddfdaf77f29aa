import numpy as np
import pytest

from barlens.writers import csv_rows, write_csv


def test_every_kind_of_column():
    columns = {
        "symbol": "=EUR,USD",
        "absent": None,
        "fold": np.int64(2),
        "doubt": [None, "a,b"],
        "side": np.array(["buy", "-x"]),
        "net": np.array([[-1.5, 0], [np.nan, 0]])[:, 0],
        "won": [None, True],
    }
    assert write_csv(columns).decode().splitlines() == [
        "symbol,absent,fold,doubt,side,net,won",
        '"\'=EUR,USD",,2,,buy,-1.5,',
        '"\'=EUR,USD",,2,"a,b",\'-x,,true',
    ]


@pytest.mark.parametrize("width", [1, 3, 60])
def test_a_matrix_fills_a_cell_for_each_value(width):
    matrix = np.random.default_rng(0).normal(size=(4, width))
    matrix[1, 0] = matrix[3, -1] = np.nan
    text = csv_rows([np.arange(4), matrix, matrix.tolist()])
    found = np.genfromtxt(text.splitlines(), delimiter=",")
    np.testing.assert_array_equal(found, np.column_stack([np.arange(4), matrix, matrix]))


def test_no_rows_leave_the_header():
    assert write_csv({"model": "m", "@net": np.empty(0), "side": []}) == b"model,'@net,side\n"


def test_a_long_file_has_every_row_once():
    numbers = np.arange(10_000)
    texts = [None] * 9999 + ["last"]
    lines = write_csv({"n": numbers, "same": "x", "text": texts}).decode().splitlines()
    assert lines[1:] == [f"{n},x,{text or ''}" for n, text in enumerate(texts)]
