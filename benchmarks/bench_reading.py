"""Reading files, and turning bars into features.

The peers are told each file's layout, and check nothing. barlens has to find the layout, and checks
every cell. It parses with Polars, so Polars is the floor and not a rival.
"""

import gzip
import io
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import polars as pl

from barlens.arrays import blocks
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import bar_features
from barlens.market.files import ReadOptions, read_table
from barlens.market.sent_bars import bars_from_json
from barlens.market.spacing import require_spacing
from barlens.market.table import Table
from barlens.market.times import iso_times
from benchmarks.harness import Bench, Result, timed

MARKET = "eurusd_m1"
METATRADER_TIME = "%Y.%m.%d %H:%M:%S"
CALLS = 200


def run(bench: Bench) -> Iterator[Result]:
    packed = bench.bars_file(MARKET).read_bytes()
    plain = gzip.decompress(packed)
    frame = pl.read_csv(plain, try_parse_dates=True)
    small = b"\n".join(plain.split(b"\n", 401)[:401])
    yield from _against_peers("CSV", plain, _pandas, _polars)
    yield from _against_peers("gzipped CSV", packed, _pandas_gzip, _polars)
    exported = _as_metatrader(frame)
    yield from _against_peers("MetaTrader export", exported, _pandas_metatrader, _polars_metatrader)
    yield from _against_peers("CSV", small, _pandas, _polars)
    yield from _one_bar(plain)
    bars = bench.bars(MARKET)
    yield _newest_row(bars.take(slice(-220, None)))
    yield _every_row(bars)


def _read(body: bytes) -> Table:
    return read_table(body, ReadOptions(), max_bytes=1 << 30).table


def _against_peers(
    layout: str, body: bytes, *peers: Callable[[bytes], pd.DataFrame | pl.DataFrame]
) -> Iterator[Result]:
    ours = timed(lambda: _read(body))
    job = f"Read {len(ours.value):,} bars, {layout}"
    for peer in peers:
        theirs = timed(lambda peer=peer: peer(body), repeats=3)
        assert np.allclose(theirs.value[theirs.value.columns[-2]], ours.value.columns["close"])
        is_pandas = isinstance(theirs.value, pd.DataFrame)
        name, target = ("pandas", 2) if is_pandas else ("Polars", None)
        yield Result(job, ours.seconds, f"{name} read_csv, with dates", theirs.seconds, target)


def _pandas(body: bytes, compression: str | None = None) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(body), parse_dates=["time"], date_format="ISO8601", compression=compression
    )


def _pandas_gzip(body: bytes) -> pd.DataFrame:
    return _pandas(body, "gzip")


def _polars(body: bytes) -> pl.DataFrame:
    return pl.read_csv(body, schema_overrides={"time": pl.Datetime})


def _one_bar(plain: bytes) -> Iterator[Result]:
    bodies = {
        "CSV": b"\n".join(plain.split(b"\n", 2)[:2]),
        "MetaTrader CSV": b"2024.01.15,13:00,1200.5,1300,1100,1250.25,7\r\n",
        "JSON": b'[["2024-01-15T13:00:00", 1200.5, 1300, 1100, 1250.25, 7]]',
    }
    for layout, body in bodies.items():
        seconds = timed(lambda body=body: [_read(body) for _ in range(CALLS)]).seconds
        yield Result(f"Read one bar, {layout}", seconds / CALLS)


def _as_metatrader(frame: pl.DataFrame) -> bytes:
    date, clock = (pl.col("time").dt.strftime(part) for part in METATRADER_TIME.split())
    exported = frame.select(date.alias("date"), clock, pl.exclude("time"))
    exported = exported.rename(lambda name: f"<{name.replace('volume', 'tickvol').upper()}>")
    return exported.write_csv(separator="\t", line_terminator="\r\n", float_precision=5).encode()


def _pandas_metatrader(body: bytes) -> pd.DataFrame:
    frame = pd.read_csv(io.BytesIO(body), sep="\t")
    frame["<TIME>"] = pd.to_datetime(
        frame["<DATE>"] + " " + frame["<TIME>"], format=METATRADER_TIME
    )
    return frame


def _polars_metatrader(body: bytes) -> pl.DataFrame:
    time = (pl.col("<DATE>") + " " + pl.col("<TIME>")).str.to_datetime(METATRADER_TIME, cache=False)
    return pl.read_csv(body, separator="\t").with_columns(time)


def _newest_row(bars: Table) -> Result:
    prices = (values.tolist() for values in bars.columns.values())
    sent = [list(bar) for bar in zip(iso_times(bars.time), *prices, strict=True)]
    recipe = Recipe()

    def requests() -> None:
        for _ in range(CALLS):
            table = bars_from_json(sent)
            require_spacing(table.time, 60)
            bar_features(table, recipe)[-1:]

    return Result("220 parsed JSON bars to one feature row", timed(requests).seconds / CALLS)


def _every_row(bars: Table) -> Result:
    def build() -> int:
        rows = bar_features(bars, Recipe())
        return sum(rows[block].nbytes for block in blocks(*rows.shape))

    timing = timed(build)
    note = f"{timing.value / timing.seconds / 1e9:.1f} GB/s"
    return Result(f"Build the feature rows of {len(bars):,} bars", timing.seconds, note=note)
