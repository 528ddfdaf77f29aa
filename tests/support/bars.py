"""A Table in the forms that a user would send."""

import csv
import io
import math

from barlens.market.times import iso_times


def names_and_rows(table):
    columns = {name: values.tolist() for name, values in table.columns.items()}
    if table.time is not None:
        columns = {"time": iso_times(table.time), **columns}
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def as_csv(table):
    """Bytes with a header, ISO times, every digit, and nothing in an empty cell."""
    names, rows = names_and_rows(table)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    for row in rows:
        writer.writerow(
            "" if isinstance(cell, float) and math.isnan(cell) else cell for cell in row
        )
    return text.getvalue().encode()


def as_json_bars(table):
    """[[time, open, high, low, close, volume], …]"""
    return names_and_rows(table)[1]


def as_json_objects(table):
    """[{"time": …, "open": …}, …]"""
    names, rows = names_and_rows(table)
    return [dict(zip(names, row, strict=True)) for row in rows]
