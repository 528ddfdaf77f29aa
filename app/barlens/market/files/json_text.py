"""JSON as a Sheet: rows as lists or objects, or an object of columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import orjson
import polars as pl

from barlens.errors import InvalidInputError
from barlens.market.files.sheet import Sheet, cell_kind, no_rows, require_shape, row_numbers

_ROW_KEYS = ("bars", "rows", "data", "candles", "values", "results")
_START = re.compile(rb'\s*(?:\{|\[\s*[-\[\]{"\d])')
_ROW_A_LINE = re.compile(rb"\s*+[{\[][^\n]{0,100000}[}\]]\r?\n\s*+[{\[]")
_Columns = tuple[list[str] | None, list[Sequence[Any]]]


def is_json(text: bytes) -> bool:
    """A CSV's first name may be in brackets too: [Date]."""
    return _START.match(text) is not None


def json_sheet(text: bytes) -> Sheet:
    names, columns = _columns(_load(text), len(text))
    if not columns or not columns[0]:
        raise no_rows()
    return Sheet(names, [_series(values) for values in columns], row_numbers(len(columns[0])))


def _load(text: bytes) -> Any:
    if _ROW_A_LINE.match(text):
        text = b"[" + b",\n".join(line for line in text.splitlines() if line.strip()) + b"]"
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20]
        is_not_finite = re.match(r"(?i)-?(nan|inf)", near)
        hint = " JSON has no NaN or Infinity: write null." if is_not_finite else ""
        raise InvalidInputError(
            "bad_json",
            f"The JSON is not valid at line {error.lineno}, column {error.colno}, near {near!r}: "
            f"{error.msg}.{hint}",
        ) from error


def _columns(document: Any, size: int) -> _Columns:
    if isinstance(document, list):
        return _from_rows(document, size)
    key = next((key for key in _ROW_KEYS if _holds_rows(document.get(key))), None)
    if key is None:
        return _from_named_columns(document, size)
    names, columns = _from_rows(document[key], size)
    given, index = document.get("columns"), document.get("index")
    if names is None and given is not None and columns:
        if not isinstance(given, list) or len(given) != len(columns):
            raise _bad_shape(
                f"`columns` must list a name for each of a row's {len(columns)} values"
            )
        names = [_as_text(name) or "" for name in given]
        if isinstance(index, list) and len(index) == len(columns[0]):
            return ["", *names], [index, *columns]
    return names, columns


def _holds_rows(value: object) -> bool:
    return isinstance(value, list) and (not value or isinstance(value[0], list | dict))


def _from_rows(rows: list[Any], size: int) -> _Columns:
    kinds = set(map(type, rows))
    if kinds == {dict}:
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        require_shape(len(rows), len(names), size)
        return names, [[row.get(name) for row in rows] for name in names]
    if kinds - {list}:
        kind = dict if isinstance(rows[0], dict) else list
        number = next(number for number, row in enumerate(rows, 1) if not isinstance(row, kind))
        raise _bad_shape(f"Rows must be all lists or all objects, and row {number} is not")
    widths = Counter(map(len, rows))
    require_shape(1, max(widths, default=0), size)
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        number, row = next(each for each in enumerate(rows, 1) if len(each[1]) != usual)
        raise InvalidInputError(
            "ragged_rows", f"Row {number} has {len(row)} values, and most rows have {usual}."
        )
    has_header = len(rows) > 1 and all(
        isinstance(cell, str) and cell_kind(cell) == "text" for cell in rows[0]
    )
    columns = list(zip(*rows[has_header:], strict=True))
    return rows[0] if has_header else None, [*columns]


def _from_named_columns(document: dict[str, Any], size: int) -> _Columns:
    """Each a list, or an object by row label as pandas writes by default. Or just one row."""
    require_shape(1, len(document), size)
    lists = {name: values for name, values in document.items() if isinstance(values, list)}
    if len(set(map(len, lists.values()))) == 1:
        return list(lists), list(lists.values())
    objects = list(document.values())
    if all(isinstance(each, dict) and each.keys() == objects[0].keys() for each in objects):
        labels = list(objects[0]) if objects else []
        return ["", *document], [labels, *([each[label] for label in labels] for each in objects)]
    if any(isinstance(value, list | dict) for value in objects):
        raise _bad_shape("No list of rows was found")
    return _from_rows([document], size)


def _series(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    return pl.Series(values if kinds == {str} else list(map(_as_text, values)), dtype=pl.String)


def _as_text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return "[…]" if isinstance(value, list) else "{…}"
    return None if value is None else str(value)


def _bad_shape(cause: str) -> InvalidInputError:
    return InvalidInputError(
        "bad_json",
        f'{cause}. Send a list of rows, {{"bars": […]}} or {{"columns": […], "rows": […]}}.',
    )
