"""Columns as JSON and as CSV. Both give a number the same digits, and text stays text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import orjson

# A spreadsheet may also start a cell after a semicolon, a tab or a line end.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")
_QUOTED_MARKS = '",;\t\r\n'
_FORMULA_AFTER_NUL = re.compile(r"\x00\s*[=+\-@]")
# Below this width, one call for a whole matrix is quicker than a call for each row.
_WIDE_ROW = 50
# A row's cells take ten times the memory of its line.
_BLOCK_ROWS = 4096


def write_json(value: Any) -> bytes:
    """Takes arrays too. NaN becomes null."""
    return orjson.dumps(value, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)


def write_csv(columns: Mapping[str, Any]) -> bytes:
    """A header of the names, and then `csv_rows`."""
    rows = len(next(filter(_has_rows, columns.values())))
    parts = (
        csv_rows(
            column[start : start + _BLOCK_ROWS] if _has_rows(column) else column
            for column in columns.values()
        )
        for start in range(0, rows, _BLOCK_ROWS)
    )
    return b"".join([csv_header(columns), *parts])


def csv_header(names: Iterable[str]) -> bytes:
    return b",".join(_cells(list(names))) + b"\n"


def csv_rows(columns: Iterable[Any]) -> bytes:
    """A column is a list or an array with an entry a row, or else one value for every row.

    None and NaN are empty cells. An entry that is itself a list of numbers fills several cells.
    """
    columns = list(columns)
    rows = len(next(filter(_has_rows, columns)))
    if not rows:
        return b""
    cells = [_cells(column) if _has_rows(column) else _cells([column]) * rows for column in columns]
    return b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n"


def _has_rows(column: Any) -> bool:
    return isinstance(column, list | tuple | np.ndarray)


def _cells(column: Any) -> list[bytes]:
    if isinstance(column, np.ndarray) and column.dtype.kind not in "biuf":
        column = column.tolist()
    first: Any = next((entry for entry in column if entry is not None), None)
    if isinstance(first, str):
        texts = [text or "" for text in column] if None in column else column
        joined = "\0" + "\0".join(texts)
        if _needs_quotes(joined) or _FORMULA_AFTER_NUL.search(joined):
            texts = map(_as_text, texts)
        return list(map(str.encode, texts))
    if not _has_rows(first):
        return _numbers(column).split(b",")
    if len(first) < _WIDE_ROW:
        return _numbers(column)[1:-1].split(b"],[")
    return [_numbers(row) for row in column]


def _numbers(values: Any) -> bytes:
    text = write_json(values)[1:-1]
    # Looking for one byte is many times quicker than looking for a word.
    return text.replace(b"null", b"") if b"n" in text else text


def _needs_quotes(text: str) -> bool:
    return any(mark in text for mark in _QUOTED_MARKS)


def _as_text(text: str) -> str:
    """Quoted for CSV, with an apostrophe before whatever a spreadsheet would run as a formula."""
    text = _FORMULA_START.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text
