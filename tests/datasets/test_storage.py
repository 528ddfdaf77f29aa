from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from barlens.datasets import Datasets
from barlens.datasets.chunks import rows_per_chunk
from barlens.errors import InvalidInputError, NotFoundError, UnavailableError
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.database import Store
from barlens.store.tables import chunks
from tests.support.databases import fill_disk
from tests.support.reading import assert_same_table
from tests.support.tables import OHLCV, at_minutes, hourly, random_rows, stored_chunks

CHUNK = rows_per_chunk(len(OHLCV))


def test_bars_come_back_as_they_went_in(datasets):
    table = hourly(0, 2 * CHUNK + 7).table
    table.columns["volume"][5] = np.nan
    info = datasets.put("a", Reading(table, ["odd"]), "EURUSD")
    assert info.model_dump(exclude={"sha256"}) == {
        "name": "a",
        "kind": "bars",
        "rows": len(table),
        "columns": list(OHLCV),
        "set_aside": [],
        "first_time": "2020-01-06T00:00:00",
        "last_time": table.time[-1].item().isoformat(),
        "first_close": table.columns["close"][0],
        "last_close": table.columns["close"][-1],
        "symbol": "EURUSD",
        "spacing_seconds": 3600,
        "warnings": ["odd"],
    }
    assert datasets.list() == [info] == [datasets.describe("a")]
    assert_same_table(datasets.load("a")[1], table)


def test_any_column_name_survives(datasets):
    reading = random_rows(3, ["time", "values.time", "*", "^a.*$", "", "цена\n\0"])
    info = datasets.put("a", reading)
    assert (info.kind, info.first_time, info.last_close) == ("table", None, None)
    assert_same_table(datasets.load("a")[1], reading.table)
    with pytest.raises(InvalidInputError, match="has no times"):
        datasets.load("a", start=at_minutes(0))


def test_the_hash_tells_values_names_times_and_order_apart(datasets):
    table = random_rows(2 * rows_per_chunk(1), ["x"]).table
    variants = [
        table,
        Table({"y": table.columns["x"]}),
        Table({"x": np.nextafter(table.columns["x"], 0)}),
        Table({"x": np.roll(table.columns["x"], rows_per_chunk(1))}),
        Table(table.columns, at_minutes(np.arange(len(table)))),
    ]
    assert len({datasets.put("a", Reading(each, [])).sha256 for each in variants}) == len(variants)


def test_a_period_equals_a_slice_of_the_whole(datasets):
    table = hourly(0, 3 * CHUNK).table
    datasets.put("a", Reading(table, []))
    edges = [0, 1, CHUNK - 1, CHUNK, 2 * CHUNK + 1, 3 * CHUNK - 1]
    for first, last in [(a, b) for a in edges for b in edges if a <= b]:
        for lookback in (0, 3, CHUNK + 2):
            part = datasets.load("a", table.time[first].item(), table.time[last], lookback)
            assert part.first_row == max(0, first - lookback)
            assert_same_table(part.table, table.take(slice(part.first_row, last + 1)))
        for rows in (1, CHUNK, CHUNK + 1):
            newest = datasets.newest("a", table.time[first], table.time[last], rows)
            assert_same_table(newest, table.take(slice(max(first, last + 1 - rows), last + 1)))
    assert len(datasets.load("a", start=table.time[-5])[1]) == 5
    assert len(datasets.load("a", end=table.time[4])[1]) == 5
    for start, end in [(1, 59), (-120, -60), (10**8, 10**9), (60 * 2 * CHUNK, 0)]:
        with pytest.raises(InvalidInputError, match="runs from 2020-01-06"):
            datasets.load("a", at_minutes(start), at_minutes(end), lookback=3)


def test_a_period_finds_a_time_that_is_repeated_across_chunks(datasets):
    repeats = 2 * rows_per_chunk(1)
    reading = random_rows(repeats + 2, ["x"], [0, *[1] * repeats, 2])
    datasets.put("a", reading)
    _, period, _ = datasets.load("a", at_minutes(1), at_minutes(1))
    assert_same_table(period, reading.table.take(slice(1, -1)))


def test_the_tail_is_the_newest_rows_and_never_stale(datasets):
    table = hourly(0, CHUNK + 10).table
    datasets.put("a", Reading(table, []))
    for rows in (1, 10, 11, 220, 220, 10**9):
        assert_same_table(datasets.tail("a", rows)[1], table.take(slice(-rows, None)))
    corrected = hourly(CHUNK + 9, CHUNK + 10, seed=1)
    datasets.append("a", corrected)
    assert_same_table(datasets.tail("a", 1)[1], corrected.table)
    datasets.delete("a")
    for call in (datasets.describe, datasets.load, datasets.delete, lambda a: datasets.tail(a, 1)):
        with pytest.raises(NotFoundError, match="no dataset 'a'"):
            call("a")


def test_chunks_are_shared_and_go_with_their_last_user(datasets, store):
    datasets.put("a", hourly(0, CHUNK + 1))
    datasets.put("b", hourly(0, CHUNK + 1))
    assert len(stored_chunks(store)) == 2
    datasets.put("a", hourly(0, 5))
    datasets.append("a", hourly(5, 6))
    assert len(stored_chunks(store)) == 3
    assert_same_table(datasets.load("b")[1], hourly(0, CHUNK + 1).table)
    datasets.delete("a"), datasets.delete("b")
    assert stored_chunks(store) == set()


def test_a_reader_keeps_its_moment_while_the_dataset_is_deleted(datasets, store):
    datasets.put("a", hourly(0, 5))
    _, before = datasets.snapshot("a")
    with store.datasets.view("a") as view:
        datasets.delete("a")
        assert view.chunks(0, 0) == before


def test_writers_of_the_same_chunks_do_not_collect_each_others(datasets, store):
    def churn(name):
        for seed in [0, 1] * 5:
            datasets.put(name, hourly(0, 50, seed=seed))
            assert_same_table(datasets.load(name)[1], hourly(0, 50, seed=seed).table)
        datasets.delete(name)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, "abcd"))
    assert stored_chunks(store) == set()


def test_a_full_disk_leaves_the_old_rows(datasets, store):
    info = datasets.put("a", hourly(0, 5))
    fill_disk(store)
    with pytest.raises(UnavailableError, match="disk is full"):
        datasets.put("a", hourly(0, 2 * CHUNK))
    assert datasets.describe("a") == info
    assert_same_table(datasets.load("a")[1], hourly(0, 5).table)


def test_a_damaged_chunk_is_refused_and_an_upload_mends_it(datasets, store):
    datasets.put("a", hourly(0, 5))
    (chunk,) = datasets.snapshot("a")[1]
    with store.engine.begin() as connection:
        connection.execute(sa.update(chunks).values(content=chunk.content[:-20] + bytes(20)))
    with pytest.raises(UnavailableError, match="no longer matches its hash"):
        datasets.load("a")
    datasets.delete("a")
    datasets.put("a", hourly(0, 5))
    assert_same_table(datasets.load("a")[1], hourly(0, 5).table)


def test_no_rows_are_refused(datasets):
    for write in (datasets.put, datasets.append):
        with pytest.raises(InvalidInputError, match="at least one row"):
            write("a", hourly(0, 0))


def test_an_upload_is_safe_in_the_log_until_a_deferred_checkpoint(tmp_path):
    file, reading = tmp_path / "barlens.db", random_rows(2_500_000, ["x"])
    with closing(Store(f"sqlite:///{file}")) as store, closing(Store(f"sqlite:///{file}")) as other:
        other.migrate()
        store.defer_checkpoints()
        info = Datasets(store).put("a", reading)
        assert file.stat().st_size < 1e6
        assert Datasets(other).describe("a") == info
        store.checkpoint()
        assert file.stat().st_size > reading.table.columns["x"].nbytes
