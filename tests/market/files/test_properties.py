import csv
import io
import json
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barlens.errors import InvalidInputError, LimitError
from barlens.market.files import csv_text, time_columns
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from tests.support.bars import as_csv, names_and_rows
from tests.support.reading import assert_same_table, read, refusal, values_of

CELLS = st.floats(-1e100, 1e100) | st.integers(-9, 9).map(float) | st.just(np.nan)
NAMES = st.from_regex(r'x[a-zA-Zé名_0-9]([ ,;"%-][a-z]{2})?', fullmatch=True)
TIME_PATTERNS = ["%Y-%m-%d %H:%M", "%Y.%m.%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"]


@st.composite
def savers(draw):
    """One of the ways in which people save rows as CSV."""
    separator = draw(st.sampled_from(",;\t|"))
    mark = draw(st.sampled_from(".,"))
    style = {
        "delimiter": separator,
        "lineterminator": draw(st.sampled_from(["\n", "\r\n", "\r"])),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    }
    title = draw(st.sampled_from([[], [["Export of 2024"]], [["A report"], []]]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    empty = draw(st.sampled_from(["", "NaN", "null"]))

    def spell(cell):
        if isinstance(cell, str):
            return cell
        return empty if np.isnan(cell) else repr(cell).replace(".", mark)

    def save(rows):
        text = io.StringIO()
        csv.writer(text, **style).writerows([*title, *(map(spell, row) for row in rows)])
        return text.getvalue().encode(encoding)

    return save


@st.composite
def tables(draw):
    names = draw(st.lists(NAMES, min_size=2, max_size=5, unique=True))
    rows = draw(st.integers(1, 12))
    columns = {name: draw(st.lists(CELLS, min_size=rows, max_size=rows)) for name in names}
    # This keeps every row from being empty, and shows the decimal mark.
    columns[names[0]] = [row + 0.5 for row in range(rows)]
    return Table({name: np.array(columns[name]) for name in draw(st.permutations(names))})


@settings(max_examples=150)
@given(tables(), savers())
def test_a_table_reads_back_however_it_is_saved(table, save):
    names, rows = names_and_rows(table)
    assert_same_table(read(save([names, *rows])).table, table)


@settings(max_examples=100)
@given(
    savers(),
    st.integers(1, 130),
    st.permutations(range(6)),
    st.sampled_from(TIME_PATTERNS),
    st.sampled_from([str.lower, str.upper, str.title, "<{}>".format]),
    st.sampled_from([1, -1]),
)
def test_bars_read_back_however_they_are_saved(save, count, order, pattern, spell, direction):
    bars = random_walk(120 + count, seed=count).take(slice(120, None))
    names, rows = names_and_rows(bars)
    for row, time in zip(rows, bars.time.tolist(), strict=True):
        row[0] = time.strftime(pattern)
    lines = [list(map(spell, names)), *rows[::direction]]
    assert_same_table(read(save([[line[n] for n in order] for line in lines])).table, bars)


SPLINTERS = st.sampled_from([*(bytes([byte]) for byte in b',;\t "\n\r\0-.:e#[{9'), b"\xff", b""])
EDITS = st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), SPLINTERS), max_size=6)


@settings(max_examples=400)
@given(EDITS)
def test_a_damaged_file_is_refused_or_gives_a_sound_table(edits):
    body = bytearray(as_csv(random_walk(5, seed=0)))
    for start, length, splinter in edits:
        body[start : start + length] = splinter
    try:
        table = read(bytes(body)).table
    except (InvalidInputError, LimitError):
        return
    values = np.array(list(table.columns.values()))
    assert values.size
    assert not np.isinf(values).any()
    if table.kind == "bars":
        assert (np.diff(table.time).astype(int) > 0).all()
        assert not np.isnan([table.columns[name] for name in PRICE_COLUMNS]).any()


def outcome(body):
    try:
        reading = read(body)
    except InvalidInputError:
        return "refused"
    return values_of(reading), reading.file_rows.tolist(), reading.warnings


ODD_LINES = st.sampled_from(
    [
        *(
            "",
            " ",
            ",,,",
            "# a note",
            "a,b,note,c",
            "1.5,2",
            "1.5,2,x,",
            "1.5,2,x,3,",
            "1.5,2,x,3,4",
        ),
        *(
            '1.5,2,"x\ny",3',
            '1.5,2,"x,y"',
            '1.5, "2",x,3',
            "1.5,2.25,x,NA",
            "oops,2,x,3",
            '1.5,2,"x',
        ),
    ]
)


@settings(max_examples=150)
@given(
    st.dictionaries(st.integers(1, 40), ODD_LINES, max_size=3),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(",;\t"),
)
def test_blocks_read_as_the_whole_does(odd_lines, line_end, separator):
    lines = ["a,b,note,c", *(f"{row}.5,{row},x,{row % 7}" for row in range(150))]
    text = line_end.join(odd_lines.get(place, line) for place, line in enumerate(lines))
    whole = outcome(text.replace(",", separator))
    with patch.multiple(csv_text, _BLOCK_BYTES=100, _SMALLEST_TAIL=1):
        assert outcome(text.replace(",", separator)) == whole


@pytest.mark.parametrize("odd", ["2020-01-10 04:00", "2020-01-10T06:00:00+02:00", "soon", ""])
@pytest.mark.parametrize("between", ["T", ","])
def test_times_in_blocks_read_as_the_whole_does(odd, between):
    bars = random_walk(300, seed=1)
    text = as_csv(bars).decode().partition("\n")[2].replace("2020-01-10T04:00:00", odd)
    assert odd in text
    text = text.replace("T", between).replace(" ", between)
    whole = outcome(text)
    with (
        patch.multiple(csv_text, _BLOCK_BYTES=500, _SMALLEST_TAIL=1),
        patch.object(time_columns, "_FEW_CELLS", 70),
    ):
        assert outcome(text) == whole
        if odd[:1].isdigit():
            assert_same_table(read(text).table, bars)
        else:
            assert "Row 101" in refusal(text)


@pytest.mark.parametrize("odd", ["1.234", "1.234,5", "1.5", "", "n/a", "7", "1,2,3"])
@pytest.mark.parametrize("place", [1, 2])
def test_decimal_commas_in_blocks_read_as_text_does(odd, place):
    rows = [[f"{day % 28 + 1:02}.01.2020", f"{day},25", f"{day}"] for day in range(150)]
    rows[120][place] = odd
    text = "\n".join(map(";".join, [["date", "x", "n"], *rows]))
    with patch.object(csv_text.CellTypes, "of", return_value=csv_text.CellTypes()):
        as_text = outcome(text)
    assert outcome(text) == as_text
    with patch.multiple(csv_text, _BLOCK_BYTES=100, _SMALLEST_TAIL=1):
        assert outcome(text) == as_text


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y.%m.%d,%H:%M", "%Y%m%d,%H%M%S", "%d.%m.%Y,%H:%M:%S", "%m/%d/%y,%-H:%M"),
        *("%m/%d/%Y,%I:%M %p", "%d/%m/%Y %H:%M", "%Y-%m-%d 00:00:00,%H:%M", "%Y%m%d %H%M%S"),
        *("%Y-%m-%d %H:%M:%S%:z", "%Y-%m-%dT%H:%M%z", "%Y-%m-%d,%H:%M:%S%:z"),
        *("%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M:%S.000000%:z"),
    ],
)
@pytest.mark.parametrize("block_bytes", [60_000, 1 << 20])
def test_a_long_column_of_times(pattern, block_bytes):
    bars = random_walk(2500, seed=1)
    times = pl.Series(bars.time)
    if "z" in pattern:
        times = times.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")
    frame = pl.DataFrame({"time": times.dt.strftime(pattern), **bars.columns})
    header = "date," * ("," in pattern)
    with patch.object(csv_text, "_BLOCK_BYTES", block_bytes):
        assert_same_table(read(header + frame.write_csv(quote_style="never")).table, bars)


KEYS = st.sampled_from(
    [
        *"tohlcvsx",
        "AAA",
        "data",
        "bars",
        "meta",
        "mid",
        "symbol",
        "complete",
        "columns",
        "side",
        "profit",
        "entry_time",
        "size",
        "order",
        "direction",
    ]
)
LEAVES = st.sampled_from(
    [None, True, 0, 1, -1, 1.5, 1705323600, "2024-01-15", "1", "buy", "in", "out", "exit", "AAA"]
)
BAR = st.fixed_dictionaries(dict.fromkeys("tohlc", LEAVES), optional={"x": LEAVES, "s": LEAVES})
TRADE = st.fixed_dictionaries(
    {
        "entry_time": st.just("2024-01-15") | LEAVES,
        "side": st.just("buy") | LEAVES,
        "profit": LEAVES,
    },
    optional=dict.fromkeys(["size", "price", "order", "direction", "exit_time", "swap"], LEAVES),
)
DOCUMENTS = st.recursive(
    LEAVES | BAR | st.lists(TRADE, max_size=3),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=10,
)


@settings(max_examples=300)
@given(DOCUMENTS)
def test_any_json_is_read_or_refused(document):
    try:
        table = read(json.dumps(document)).table
    except InvalidInputError:
        return
    assert len(table)
    assert {len(values) for values in table.columns.values()} == {len(table)}
