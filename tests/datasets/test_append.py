from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from barlens.datasets import Datasets
from barlens.datasets.chunks import rows_per_chunk
from barlens.errors import InvalidInputError
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.database import Store
from barlens.store.tables import chunks
from tests.support.reading import assert_same_table, read
from tests.support.tables import OHLCV, bars_at, hourly, random_rows, stored_chunks

CHUNK = rows_per_chunk(len(OHLCV))
WEEKEND = 49 * 60

near_a_cut = st.builds(lambda cut, off: cut * CHUNK + off, st.integers(0, 3), st.integers(-3, 3))
runs_of_hours = st.tuples(near_a_cut, st.sampled_from([1, 2, 5, CHUNK]))


def by_time(table):
    return dict(zip(table.time.tolist(), zip(*table.columns.values(), strict=True), strict=True))


@settings(max_examples=15)
@given(st.lists(runs_of_hours, min_size=1, max_size=4))
def test_appends_equal_one_upload_of_the_newest_value_of_each_bar(datasets, store, runs):
    holed = bars_at(60 * np.delete(np.arange(2 * CHUNK + 2), CHUNK + 1))
    datasets.put("a", holed)
    expected = by_time(holed.table)
    for seed, (first, count) in enumerate(runs, 1):
        reading = hourly(first, first + count, seed=seed)
        info = datasets.append("a", reading)
        expected |= by_time(reading.table)
    times = sorted(expected)
    columns = dict(zip(OHLCV, np.array([expected[time] for time in times]).T, strict=True))
    whole = Table(columns, np.array(times, "datetime64[us]"))
    assert_same_table(datasets.load("a")[1], whole)
    appended = stored_chunks(store)
    assert datasets.put("a", Reading(whole, [])) == info
    assert stored_chunks(store) == appended


def test_adding_or_correcting_a_bar_reads_and_writes_only_its_own_chunk(datasets, store):
    datasets.put("a", hourly(0, 4 * CHUNK + 9))
    others = {datasets.snapshot("a")[1][position].sha256 for position in (0, 2, 3)}
    with store.engine.begin() as connection:
        unreadable = sa.update(chunks).where(chunks.c.sha256.in_(others)).values(content=b"")
        connection.execute(unreadable)
    for hour in (4 * CHUNK + 9, CHUNK + 9):
        before = stored_chunks(store)
        datasets.append("a", hourly(hour, hour + 1, seed=1))
        assert len(before ^ stored_chunks(store)) == 2


def test_concurrent_appends_lose_nothing(datasets, database_url):
    def append_six(writer):
        with closing(Store(database_url)) as replica:
            for row in range(6):
                Datasets(replica).append("a", Reading(Table({"x": np.r_[writer * 6.0 + row]}), []))

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(append_six, range(5)))
    info, table, _ = datasets.load("a")
    assert (info.rows, sorted(table.columns["x"])) == (30, list(range(30)))


def test_a_table_takes_rows_in_any_column_order_and_keeps_repeated_times(datasets):
    datasets.append("a", random_rows(3, "xy", [0, 5, 9]))
    info = datasets.append("a", random_rows(2, "yx", [5, 5], seed=1))
    old, new = random_rows(3, "xy").table.columns, random_rows(2, "yx", seed=1).table.columns
    assert (info.rows, info.spacing_seconds) == (5, None)
    assert list(datasets.load("a")[1].columns["x"]) == [*old["x"][:2], *new["x"], old["x"][2]]


def test_plain_bars_join_a_dataset_that_has_more_columns(datasets):
    stored = hourly(0, 5, [*OHLCV, "spread"])
    datasets.put("a", stored)
    new = hourly(4, 6, seed=1)
    datasets.append("a", new)
    columns = datasets.load("a")[1].columns
    np.testing.assert_array_equal(columns["spread"], [*stored.table.columns["spread"], np.nan])
    np.testing.assert_array_equal(columns["close"][4:], new.table.columns["close"])


@pytest.mark.parametrize(
    ("stored", "new", "message"),
    [
        (hourly(0, 5), hourly(5, 6, [*OHLCV, "rsi"]), "has no column 'rsi'"),
        (hourly(0, 5), hourly(5, 6, ["close"]), "lack columns 'open', 'high'"),
        (hourly(0, 5), random_rows(1, OHLCV), "has times, and the new rows have none"),
        (random_rows(5, "xy"), random_rows(1, "x"), "lack column 'y'"),
        (random_rows(5, "x"), random_rows(1, "x", [0]), "has no times"),
    ],
)
def test_other_columns_are_refused(datasets, stored, new, message):
    info = datasets.put("a", stored)
    with pytest.raises(InvalidInputError, match=message):
        datasets.append("a", new)
    assert datasets.describe("a") == info


def test_another_spacing_is_refused(datasets):
    info = datasets.put("a", hourly(0, 101))
    for minutes_after_last in [
        [1],
        [15, 30],
        [240, 480],
        WEEKEND + np.arange(5),
        WEEKEND + 240 * np.arange(5),
        -240 * np.arange(5)[::-1],
        30 + 60 * np.arange(-20, 0),
    ]:
        with pytest.raises(InvalidInputError) as refusal:
            datasets.append("a", bars_at(6000 + np.array(minutes_after_last)))
        assert refusal.value.code == "wrong_spacing"
    assert datasets.describe("a") == info


def test_a_bar_or_two_across_a_pause_are_accepted(datasets):
    for minutes_after_last in [[WEEKEND], [0, WEEKEND], [60, 60 + WEEKEND], [120], [-60, 0, 180]]:
        datasets.put("a", hourly(0, 101))
        minutes = 6000 + np.array(minutes_after_last)
        info = datasets.append("a", bars_at(minutes))
        assert (info.rows, info.spacing_seconds) == (101 + np.sum(minutes > 6000), 3600)


def test_a_session_that_opens_on_the_half_hour_can_be_fed_bar_by_bar(datasets):
    session = np.array([570, *range(600, 960, 60)])
    datasets.put("a", bars_at(np.concatenate([session + 1440 * day for day in range(9)])))
    for minute in session + 1440 * 9:
        info = datasets.append("a", bars_at([minute]))
    assert (info.rows, info.spacing_seconds) == (70, 3600)


def test_a_dataset_that_starts_before_a_weekend_finds_its_spacing(datasets):
    minutes = [0, WEEKEND, WEEKEND + 60, WEEKEND + 120]
    spacings = [datasets.append("a", bars_at([minute])).spacing_seconds for minute in minutes]
    assert (spacings[0], spacings[-1]) == (None, 3600)
    with pytest.raises(InvalidInputError, match="1 minute apart"):
        datasets.append("a", bars_at([WEEKEND + 121]))


def test_a_symbol_stays_and_another_is_refused(datasets):
    datasets.put("a", hourly(0, 5))
    assert datasets.append("a", hourly(5, 6), "EURUSD").symbol == "EURUSD"
    for write in (datasets.append, datasets.put):
        assert write("a", hourly(6, 7)).symbol == write("a", hourly(7, 8), "eurusd").symbol
        with pytest.raises(InvalidInputError, match="'GBPUSD', but 'EURUSD'"):
            write("a", hourly(8, 9), "GBPUSD")


def test_an_append_answers_with_its_own_warnings(datasets):
    datasets.put("a", Reading(hourly(0, 5).table, ["upload"]))
    assert datasets.append("a", Reading(hourly(5, 6).table, ["append"])).warnings == ["append"]
    assert datasets.describe("a").warnings == ["upload"]


@pytest.mark.parametrize("minutes", [[1440, 2880], [240, 480], [14_400, 15_840], [9015]])
def test_a_few_bars_of_another_timeframe_change_nothing(datasets, minutes):
    before = datasets.put("bars", hourly(0, 100))
    with pytest.raises(InvalidInputError, match="apart"):
        datasets.append("bars", bars_at(minutes, seed=1))
    assert datasets.describe("bars") == before


def test_new_rows_may_be_unnamed_or_leave_a_text_column_blank(datasets):
    datasets.put("table", read("a,note,b\n1,calm,2\n"))
    for rows in ("a,note,b\n3,,4\n", "[[5, 6]]"):
        datasets.append("table", read(rows))
    assert datasets.load("table")[1].columns["b"].tolist() == [2, 4, 6]
    datasets.put("bars", hourly(0, 1))
    assert datasets.append("bars", read('[["2020.01.06 01:00", 1, 2, 1, 2, 5, 0, 3]]')).rows == 2


def test_unnamed_numbers_that_are_no_prices_do_not_become_a_bar(datasets):
    before = datasets.put("bars", hourly(0, 2))
    with pytest.raises(InvalidInputError, match="lack columns 'open'"):
        datasets.append("bars", read('[["2020.01.06 02:00", 4056, 1.1, 1.2, 1.0, 1.15]]'))
    assert datasets.describe("bars") == before
