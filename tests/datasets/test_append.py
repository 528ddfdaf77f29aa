from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from barlens.datasets import Datasets, editing
from barlens.datasets.chunks import rows_per_chunk
from barlens.errors import ConflictError, InvalidInputError
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.database import Store
from barlens.store.tables import chunks
from tests.support.bars import as_csv
from tests.support.faulty_bars import scaled, walk, without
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
    uploaded = datasets.put("a", Reading(whole, []))
    assert uploaded.model_dump(exclude={"warnings"}) == info.model_dump(exclude={"warnings"})
    assert stored_chunks(store) == appended


def test_adding_or_correcting_a_bar_reads_and_writes_only_its_own_chunk(datasets, store):
    datasets.put("a", hourly(0, 4 * CHUNK + 300))
    others = {datasets.snapshot("a")[1][position].sha256 for position in (0, 2, 3)}
    with store.engine.begin() as connection:
        unreadable = sa.update(chunks).where(chunks.c.sha256.in_(others)).values(content=b"")
        connection.execute(unreadable)
    for hour in (4 * CHUNK + 300, CHUNK + 300):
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


def append(datasets, bars, rows=slice(None), **options):
    return datasets.append("a", Reading(bars.take(rows), []), **options)


@pytest.mark.parametrize("minutes", [1, 5, 60, 240, 1440])
def test_right_bars_are_taken_in_any_order_and_with_any_left_out(datasets, minutes):
    bars, rng = walk(160, minutes, "fx"), np.random.default_rng(minutes)
    expected = datasets.put("whole", Reading(bars, [])).sha256
    for first in (5, 100):
        datasets.put("a", Reading(bars.take(slice(first)), []))
        late = [[first + 3], [first + 1], [first + 5, first + 7, first + 9]]
        resent = [[0, 2, 4], np.arange(0, first, 4), np.arange(0, first, 5)]
        for rows in (*late, *resent, *rng.permutation(160)[:, None]):
            info = append(datasets, bars, np.array(rows))
        assert (info.sha256, info.spacing_seconds) == (expected, 60 * minutes)


def test_bars_that_fill_every_fifth_minute_are_taken(datasets):
    bars = walk(200, minutes=1)
    datasets.put("a", Reading(without(bars, np.arange(100, 160, 5)), []))
    assert append(datasets, bars, slice(100, 160, 5)).rows == 200


@pytest.mark.parametrize(("minutes", "late"), [(60, 27), (240, 120), (240, 7), (1440, 937)])
def test_a_bar_off_the_grid_is_refused_among_right_ones(datasets, minutes, late):
    bars = walk(103, minutes, "fx")
    datasets.put("a", Reading(bars.take(slice(100)), []))
    bars.time[-1] += np.timedelta64(late, "m")
    with pytest.raises(InvalidInputError, match="falls between"):
        append(datasets, bars, slice(100, None))


@pytest.mark.parametrize(
    ("first", "spoil"),
    [
        *[(250, lambda bars, f=f: scaled(bars, slice(None), f)) for f in (0.25, 0.995, 1.02, 10)],
        (250, lambda bars: scaled(bars, slice(270), 0.99)),
        (250, lambda bars: scaled(bars, slice(None), 0.99, ["close"])),
        (250, lambda bars: walk(303, seed=5)),
        (299, lambda bars: scaled(bars, slice(None), 0.95)),
        (290, lambda bars: scaled(bars, [295], 10, ["high"])),
        (300, lambda bars: scaled(bars, slice(None), 0.25)),
    ],
)
def test_bars_at_another_level_need_overwrite(datasets, first, spoil):
    before = datasets.put("a", Reading(walk(303).take(slice(300)), []))
    new = spoil(walk(303)).take(slice(first, None))
    with pytest.raises(ConflictError, match="upload the whole history again"):
        append(datasets, new)
    assert datasets.describe("a") == before
    assert append(datasets, new, overwrite=True).rows == 303
    assert_same_table(datasets.tail("a", len(new)).table, new)


def test_small_corrections_a_finished_bar_and_a_crash_just_work(datasets):
    bars = walk(301)
    datasets.put("a", Reading(bars.take(slice(300)), []))
    for new in (
        scaled(bars, slice(None), 1.0005).take(slice(280, 300)),
        scaled(bars, [297], 1.01, ["high", "close"]).take(slice(297, 298)),
        scaled(bars, [299], 0.8, ["low", "close"]).take(slice(299, 300)),
    ):
        assert append(datasets, new).warnings == []
    assert append(datasets, scaled(bars, [300], 0.55), slice(300, None)).rows == 301


def test_the_reply_tells_of_a_hole_until_it_is_filled(datasets):
    bars = walk(CHUNK + 600)
    datasets.put("a", Reading(bars.take(slice(CHUNK)), []))
    for row in (CHUNK + 497, CHUNK + 498):
        (warning,) = append(datasets, bars, [row]).warnings
        assert "missing: about 497 between" in warning
    assert append(datasets, bars, slice(CHUNK, None)).warnings == []


@pytest.mark.parametrize(
    "rows", [(0, 1), (0, CHUNK), (CHUNK, CHUNK + 1), (9, 2 * CHUNK + 3), (CHUNK, 2 * CHUNK + 5)]
)
def test_deleting_rows_equals_an_upload_without_them(datasets, store, rows):
    bars = hourly(0, 2 * CHUNK + 5).table
    datasets.put("a", Reading(bars, []))
    info = datasets.delete_rows("a", bars.time[rows[0]], bars.time[rows[1] - 1])
    left, kept = without(bars, np.arange(*rows)), stored_chunks(store)
    assert_same_table(datasets.load("a").table, left)
    assert datasets.put("a", Reading(left, [])) == info
    assert stored_chunks(store) == kept
    with pytest.raises(InvalidInputError, match="DELETE /datasets/a"):
        datasets.delete_rows("a", None, None)


SOUND = walk(CHUNK + 600)
HOLE = np.arange(CHUNK - 100, CHUNK + 100)
SPOILT = {
    "a hole": (without(SOUND, HOLE), HOLE),
    "a wrong price": (scaled(SOUND, [CHUNK - 1], 10), [CHUNK - 1]),
    "a high below its close": (scaled(SOUND, [7], 0.99, ["high"]), [7]),
    "a wrong newest bar": (scaled(SOUND, [CHUNK + 599], 1.2), slice(-1, None)),
}


@pytest.mark.parametrize(("spoilt", "rows"), SPOILT.values(), ids=SPOILT)
def test_a_warning_stays_until_its_bars_are_repaired(datasets, spoilt, rows):
    warnings = datasets.put("a", read(as_csv(spoilt))).warnings
    append(datasets, SOUND, slice(300, 310))
    assert datasets.describe("a").warnings == warnings != []
    append(datasets, SOUND, rows, overwrite=True)
    assert datasets.describe("a").warnings == []


def test_deleting_wrong_bars_ends_their_warning_and_no_other(datasets):
    datasets.put("a", Reading(scaled(SOUND, [50, 900], 10), []))
    (warning,) = datasets.delete_rows("a", SOUND.time[900], SOUND.time[900]).warnings
    assert f"The prices at {SOUND.time[50].item().isoformat()} are" in warning
    assert datasets.describe("a").warnings == [warning]


def test_a_forming_bars_warning_ends_when_it_is_sent_again(datasets):
    weeks = np.datetime64("today") + 7 * np.arange(-29, 1)
    bars = Table(walk(30).columns, weeks.astype("datetime64[us]"))
    assert "forming" in datasets.put("a", Reading(bars, ["A note."])).warnings[1]
    append(datasets, bars, [29])
    assert datasets.describe("a").warnings == ["A note."]


def test_an_edit_that_must_read_many_rows_can_be_called_off(datasets, store, monkeypatch):
    def call_off():
        raise InterruptedError

    monkeypatch.setattr(editing, "_MOST_LIGHT_VALUES", CHUNK * len(OHLCV))
    bars, light = walk(2 * CHUNK + 9), Datasets(store, call_off)
    before = datasets.put("a", Reading(without(bars, 5), []))
    with pytest.raises(InterruptedError):
        append(light, bars, [5])
    with pytest.raises(InterruptedError):
        light.delete_rows("a", bars.time[-1], None)
    assert datasets.describe("a") == before
    assert append(light, bars, [6]) == before


def test_a_stored_future_bar_lets_appends_in_and_can_be_deleted(datasets):
    bars = walk(302)
    bars.time[-1] = np.datetime64("2202-01-01T00:17")
    datasets.put("a", Reading(without(bars, 300), []))
    assert "future" in append(datasets, bars, [300]).warnings[0]
    info = datasets.delete_rows("a", np.datetime64("2100"), None)
    assert (info.rows, info.last_close) == (301, bars.columns["close"][300])


def test_a_repeated_key_adds_nothing(datasets, monkeypatch):
    monkeypatch.setattr("barlens.store.datasets.APPENDS_KEPT", 2)
    rows = random_rows(3, "xy")
    first, second = (datasets.append("a", rows, key=key) for key in "12")
    assert [datasets.append("a", rows, key=key) for key in "12"] == [first, second]
    assert datasets.describe("a").rows == 6
    with pytest.raises(ConflictError, match="other rows"):
        datasets.append("a", random_rows(3, "xy", seed=1), key="1")
    assert datasets.append("b", rows, key="2").rows == 3
    # Only the newest keys are kept, and none outlives the rows that it added.
    assert [datasets.append("a", rows, key=key).rows for key in "31"] == [9, 12]
    datasets.put("a", rows)
    assert datasets.append("a", rows, key="1").rows == 6
    datasets.delete("a")


@given(*[st.lists(st.sampled_from([0.0, 1.0, np.nan]), min_size=1, max_size=9)] * 2)
def test_without_times_only_a_run_that_repeats_stored_rows_counts_as_copies(datasets, old, new):
    datasets.put("runs", Reading(Table({"x": np.array(old)}), []))
    info = datasets.append("runs", Reading(Table({"x": np.array(new)}), []), skip_copies=True)
    stored, added = ("".join(str(value)[0] for value in values) for values in (old, new))
    ends = (count for count in range(len(new) + 1) if stored.endswith(added[:count]))
    copies = len(new) if added in stored else max(ends)
    assert bool(info.warnings) == bool(copies)
    if copies and "all were added" in info.warnings[0]:
        assert f"The first {copies} of" in info.warnings[0]
        assert len(set(stored)) < len(stored)
        copies = 0
    np.testing.assert_equal(datasets.load("runs").table.columns["x"], old + new[copies:])


@pytest.mark.parametrize(
    ("levels", "repeated", "left_out"), [(3, 1, 0), (3, 3, 0), (3, 30, 30), (1e9, 1, 1)]
)
def test_rows_that_may_match_by_chance_are_added(datasets, levels, repeated, left_out):
    rows = Table({"x": np.random.default_rng(0).integers(levels, size=240).astype(float)})
    datasets.put("chance", Reading(rows.take(slice(200)), []))
    new = rows.take(slice(200 - repeated, None))
    info = datasets.append("chance", Reading(new, []), skip_copies=True)
    assert info.rows == 200 + len(new) - left_out
    assert ("Left out" if left_out else "all were added") in info.warnings[0]


def test_a_row_with_a_stored_time_and_other_values_is_no_copy(datasets):
    time = np.array(["2024-01-01", "2024-01-02"], "datetime64[us]")
    datasets.put("timed", Reading(Table({"x": np.array([1.0, 2.0])}, time), []))
    changed = Reading(Table({"x": np.array([1.0, 5.0])}, time), [])
    info = datasets.append("timed", changed, skip_copies=True)
    assert datasets.load("timed").table.columns["x"].tolist() == [1, 2, 5]
    assert "both are kept" in info.warnings[1]
