"""From bytes to a Table."""

import gzip
from dataclasses import dataclass

import polars as pl

from barlens.market.reading.options import ReadOptions
from barlens.market.table import Table


@dataclass(frozen=True)
class Reading:
    table: Table
    warnings: list[str]
    named: bool = True
    """Whether the column names are the file's or the user's, and not f0, f1…"""


def read_table(body: bytes, options: ReadOptions, max_bytes: int) -> Reading:
    if body.startswith(b"\x1f\x8b"):
        body = gzip.decompress(body)
    frame = pl.read_csv(body, try_parse_dates=True, infer_schema_length=None)
    time = None
    if "time" in frame.columns:
        frame = frame.sort("time", maintain_order=True)
        time = frame.drop_in_place("time").cast(pl.Datetime("us")).to_numpy()
    columns = {column.name: column.cast(pl.Float64).to_numpy() for column in frame}
    return Reading(Table(columns, time), [])
