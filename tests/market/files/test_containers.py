import gzip
import io
import json
import mmap
import re
import tracemalloc
import zipfile

import numpy as np
import polars as pl
import pytest

from barlens.errors import LimitError
from barlens.market.synthetic import random_walk
from tests.support.bars import as_csv, as_json_bars, as_json_objects, names_and_rows
from tests.support.reading import assert_same_table, read, refusal, values_of, workbook, zipped

BARS = random_walk(60, seed=7)
CSV = as_csv(BARS)
NAMES, ROWS = names_and_rows(BARS)
FRAME = pl.DataFrame({"date": BARS.time, **BARS.columns})
WORKBOOK_ROWS = FRAME.rows()
LIMIT = 4 << 20


def written(write, **options):
    stream = io.BytesIO()
    write(stream, **options)
    return stream.getvalue()


def in_tokyo(frame):
    return frame.with_columns(pl.col("date").dt.convert_time_zone("Asia/Tokyo"))


FORMS = {
    "gzip": gzip.compress(CSV),
    "gzip in two members": gzip.compress(CSV[:500]) + gzip.compress(CSV[500:]),
    "gzip that packs like a bomb": gzip.compress(CSV + b"\n" * 100_000),
    "zip": zipped({"a/bars.csv": CSV, "readme.txt": "hello", "__MACOSX/._bars.csv": "x"}),
    "bzip2 in a zip": zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2),
    "gzip in a zip": zipped({"bars.csv.gz": gzip.compress(CSV)}),
    "lists": json.dumps(as_json_bars(BARS)),
    "objects": json.dumps(as_json_objects(BARS), indent=2),
    "an object a line": "\n".join(map(json.dumps, as_json_objects(BARS))),
    "bars": json.dumps({"symbol": "X", "bars": ROWS}),
    "rows and columns": json.dumps({"columns": NAMES, "rows": ROWS}),
    "a list of names first": json.dumps([NAMES, *ROWS]),
    "columns by name": json.dumps(dict(zip(NAMES, zip(*ROWS, strict=True), strict=True))),
    "MetaTrader's NUL": json.dumps(ROWS).encode() + b"\0old \xff bytes",
    "Parquet": written(FRAME.write_parquet, row_group_size=2),
    "Parquet with a zone": written(in_tokyo(FRAME).write_parquet),
    "Feather": written(FRAME.write_ipc),
    "Feather with lz4": written(FRAME.write_ipc, compression="lz4"),
    **{name: CSV.decode().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")},
}


@pytest.mark.parametrize("body", FORMS.values(), ids=FORMS)
def test_every_container_gives_the_same_bars(body):
    assert_same_table(read(body).table, BARS)
    body = body.encode() if isinstance(body, str) else body
    with mmap.mmap(-1, len(body)) as mapped:
        mapped[:] = body
        assert_same_table(read(mapped).table, BARS)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Дата,Откр.,Макс.,Мин.,Цена,Объём", "cp1251"),
        ("Datum,Eröffnung,Hoch,Tief,Schluss,Volumen", "cp1252"),
        ("Fecha,Apertura,Máximo,Mínimo,Último,Vol.", "cp1252"),
        ("日期,开盘,最高,最低,收盘,成交量", "gbk"),
        ("日付,始値,高値,安値,終値,出来高", "cp932"),
    ],
)
def test_names_in_old_code_pages(header, encoding):
    text = header + CSV.decode().removeprefix(",".join(NAMES))
    for body in (text.encode(encoding), text.encode()):
        assert_same_table(read(body).table, BARS)


@pytest.mark.parametrize("name", ["Сигнал", "Цена_2", "Объёмы"])
def test_a_guessed_code_page_is_named_with_its_rivals(name):
    body = CSV.replace(b"volume", name.encode("cp1251"))
    assert f"cp1251 for '{name[:4]}" in read(body).warnings[0]
    named = read(body, encoding="cp1251")
    assert (list(named.table.columns)[-1], named.warnings) == (name, [])


def test_a_refusal_names_the_guessed_code_page_that_may_be_its_cause():
    body = ("x;y\n" + "999,5;1\n" * 500 + "1\u00a0000,5;2\n").encode("cp1252")
    assert re.search(r"Row 502.*encoding=.*cp1252", refusal(body))
    assert read(body, encoding="cp1252").table.columns["x"][-1] == 1000.5


def test_an_option_names_a_rarer_code_page():
    assert list(read("종가,x\n1,2\n".encode("cp949"), encoding="cp949").table.columns) == [
        "종가",
        "x",
    ]
    assert "encoding=" in refusal(CSV, encoding="nonsense")


def test_typed_columns():
    frame = pl.DataFrame(
        {
            "date": BARS.time[:2].astype("datetime64[D]"),
            "time": pl.Series(BARS.time[:2]).dt.time(),
            "flag": [True, None],
            "money": pl.Series(["1.25", "2.50"]).cast(pl.Decimal(10, 2)),
            "kind": pl.Series(["a", "b"], dtype=pl.Categorical),
            "nested": [[1], [2]],
        }
    )
    reading = read(written(frame.write_parquet))
    assert values_of(reading) == {"flag": [1, None], "money": [1.25, 2.5]}
    assert (reading.table.time == BARS.time[:2]).all()
    assert reading.warnings == ["Set aside columns that are not numbers: 'kind', 'nested'."]


def test_a_workbook_keeps_every_digit_and_its_row_numbers():
    small = [[time, *(price / 1e7 for price in prices)] for time, *prices in WORKBOOK_ROWS]
    reading = read(workbook({"Notes": [["hello"]], "Bars": [[], ["A title"], NAMES, *small]}))
    assert reading.table.time.tolist() == BARS.time.tolist()
    assert np.allclose(reading.table.columns["low"], BARS.columns["low"] / 1e7, rtol=1e-15, atol=0)
    assert reading.file_rows[0] == 4


def test_a_workbooks_dates_and_clocks_are_joined():
    rows = [[time.date(), time.time(), *values] for time, *values in WORKBOOK_ROWS]
    found = read(workbook({"A": [["Date", "Time", *NAMES[1:]], *rows]})).table
    assert found.time.tolist() == BARS.time.tolist()


def test_an_option_picks_one_of_several_sheets_of_bars():
    body = workbook({"AAA": [NAMES, *ROWS], "BBB": [NAMES, *ROWS[:5]]})
    assert "'AAA', 'BBB'. Pick one with sheet=" in refusal(body)
    assert len(read(body, sheet="bbb").table) == 5


def test_a_date_and_a_clock_as_numbers():
    rows = [{"date": 20240115, "time": 93000, "open": 1, "high": 3, "low": 1, "close": 2}]
    assert read(json.dumps(rows)).table.time[0].item().isoformat() == "2024-01-15T09:30:00"


ZEROS = bytes(8 * LIMIT)
LONG_TEXT = pl.DataFrame({"text": ["x" * 2 * LIMIT]})
BOMBS = {
    "plain": ZEROS[: LIMIT + 1],
    "gzip": gzip.compress(ZEROS),
    "zip": zipped({"a.csv": ZEROS}),
    "gzip twice": gzip.compress(gzip.compress(ZEROS)),
    "Parquet rows": written(pl.select(pl.zeros(LIMIT, pl.Int8)).write_parquet),
    "Parquet text": written(LONG_TEXT.write_parquet, statistics=False),
    "Parquet repeats": written(pl.select(pl.repeat("x" * 9999, 999)).write_parquet),
    "Feather text": written(LONG_TEXT.write_ipc, compression="zstd"),
}
del ZEROS, LONG_TEXT


@pytest.mark.parametrize("body", BOMBS.values(), ids=BOMBS)
def test_a_bomb_is_refused_without_being_held(body):
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="BARLENS_MAX_UPLOAD_BYTES"):
            read(body, max_bytes=LIMIT)
        assert tracemalloc.get_traced_memory()[1] < 2 * LIMIT
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "body",
    [b"1\n" * (LIMIT // 16), b"[%b[1,1]]" % (b"[1,1]," * (LIMIT // 12))],
    ids=["CSV", "JSON"],
)
def test_the_limit_counts_values_as_well_as_bytes(body):
    assert len(body) < LIMIT
    with pytest.raises(LimitError, match="8 bytes a value"):
        read(gzip.compress(body), max_bytes=LIMIT)


def test_the_limit_itself_is_allowed():
    assert len(read(FORMS["gzip"], max_bytes=len(CSV)).table) == len(BARS)


REFUSALS = {
    "cut gzip": (FORMS["gzip"][:-20], "bad_archive"),
    "damaged gzip": (FORMS["gzip"][:10] + b"\xff" * 500, "bad_archive"),
    "gzip with a wrong checksum": (FORMS["gzip"][:-8] + bytes(8), "bad_archive"),
    "cut zip": (FORMS["zip"][:-20], "bad_archive"),
    "cut Parquet": (FORMS["Parquet"][:-20], "bad_file"),
    "cut Feather": (FORMS["Feather"][:-20], "bad_file"),
    "two files": (zipped({"a.csv": CSV, "b.csv": CSV}), "2 data files"),
    "workbook": (zipped({"[Content_Types].xml": ""}), "Save it as CSV"),
    "deep JSON": ("[" * 100_000 + "]" * 100_000, "bad_json"),
    "NaN": ("[[1, NaN]]", "write null"),
    "no rows in an object": ('{"a": [1], "b": [1, 2]}', "No list of rows"),
    "bare numbers": ("[1, 2]", "row 1"),
    "short row": ("[[1, 2], [3], [4, 5]]", "Row 2 has 1"),
    "too few names": ('{"columns": ["a"], "rows": [[1, 2]]}', "`columns`"),
    "bad cell": ('[{"a": 1}, {"a": 2}, {"a": [3]}]', "Row 3, column 'a'"),
    "a name a row": (json.dumps([{str(n): 1} for n in range(5000)]), "ragged_rows"),
}


@pytest.mark.parametrize(("body", "words"), REFUSALS.values(), ids=REFUSALS)
def test_refusals_name_their_cause(body, words):
    assert words in refusal(body)
