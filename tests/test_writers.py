import numpy as np

from barlens.writers import write_csv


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


def test_no_rows_leave_the_header():
    assert write_csv({"model": "m", "@net": np.empty(0), "side": []}) == b"model,'@net,side\n"
