"""A program: Parquet or Feather on standard input, plain Arrow on standard output.

One wrong byte in such a file can make Polars abort, which must not take the service with it.
This imports nothing of barlens, so that it starts quickly.
"""

import io
import sys

import polars as pl

TOO_LARGE = 3
# About the years 1000 to 8000, in microseconds. Polars cannot print every time that it can hold.
_SOUND_TIMES = (-3e16, 2e17)


def main(max_bytes: int) -> int:
    body = sys.stdin.buffer.read()
    source = io.BytesIO(body)
    scan = pl.scan_parquet(source) if body.startswith(b"PAR1") else pl.scan_ipc(source)
    schema = scan.collect_schema()
    # A value that repeats takes no room in the file, even unpacked, until it is read.
    if 8 * len(schema) * scan.select(pl.len()).collect().item() > max_bytes:
        return TOO_LARGE
    plain = (
        _plain(pl.nth(place), dtype).alias(name)
        for place, (name, dtype) in enumerate(schema.items())
    )
    frame = scan.with_columns(plain).collect()
    texts = (cells for cells in frame if cells.dtype == pl.String)
    if sum(cells.str.len_bytes().cast(pl.Int64).sum() for cells in texts) > max_bytes:
        return TOO_LARGE
    frame.write_ipc_stream(sys.stdout.buffer)
    return 0


def _plain(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As floats, text, or times in UTC."""
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64)
    if dtype in (pl.Date, pl.Datetime):
        ticks = cells.dt.epoch("us")
        return pl.when(ticks.is_between(*_SOUND_TIMES)).then(ticks).cast(pl.Datetime("us"))
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return cells.cast(pl.String)
    return pl.lit("…")


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
