"""JSON as a Sheet: rows as lists or objects, or an object of columns, however deep they lie."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import orjson
import polars as pl

from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles, find_trade_roles
from barlens.market.feeds import (
    MOST_FIELDS,
    choose_symbol,
    flat_bars,
    holds_a_bar,
    layout_of,
    looks_like_symbol,
    names_prices,
    roles_of_keys,
    same_symbol,
)
from barlens.market.files.sheet import (
    Content,
    ReadOptions,
    Sheet,
    cell_kind,
    choose_part,
    no_rows,
    require_room,
    require_shape,
    row_numbers,
)
from barlens.market.times import is_date

_ROW_KEYS = ("bars", "rows", "data", "candles", "values", "results")
_START = re.compile(rb'\s*(?:\{|\[\s*[-\[\]{"\d])')
_ROW_A_LINE = re.compile(rb"\s*+[{\[][^\n]{0,100000}[}\]]\r?\n\s*+[{\[]")
# An exchange files a series under its symbol, and others under a timeframe or a word like these.
_NO_SYMBOL = re.compile(r"[A-Z]\d+|\d+[A-Z]|OHLCV?|DATA|RESULTS?|BARS|CANDLES|BID|ASK|MID")
_COMPLAINT = re.compile(r"(?i)errors?|(ret|error)?[ _]?(msg|message)|information")
_STATUS = re.compile(r"(?i)(ret|error|status)?_?code|status|request_id")
_DEEPEST = 8
_Columns = tuple[list[str] | None, list[Sequence[Any]]]


def is_json(text: Content) -> bool:
    """A CSV's first name may be in brackets too: [Date]."""
    return _START.match(text) is not None


def json_sheet(text: bytes, options: ReadOptions, max_bytes: int) -> Sheet:
    require_room(text.count(b",") // 4, 4, max_bytes)
    document = _load(text)
    series = list(_find(document, (), None))
    if not series and isinstance(document, dict):
        _refuse_complaint(document)
    found = _choose(series or [_Found(document, (), None)], options)
    names, columns = _columns(found.node, len(text))
    if not columns or not columns[0]:
        raise no_rows()
    require_room(len(columns[0]), len(columns), max_bytes)
    layout = [] if names else layout_of([values[0] for values in columns])
    cells = [_series(values) for values in columns]
    return Sheet(names, cells, row_numbers(len(columns[0])), symbol=found.symbol, layout=layout)


def _refuse_complaint(reply: dict[str, Any]) -> None:
    """An exchange's `{"code": -1121, "msg": "Invalid symbol."}` must not replace a dataset."""
    said = [key for key in reply if _COMPLAINT.fullmatch(key) and reply[key]]
    rest = [value for key, value in reply.items() if key not in said and not _STATUS.fullmatch(key)]
    complaint = str(reply[said[0]]) if said else ""
    if not any(rest) and re.search("[A-Za-z]{3}", complaint):
        raise InvalidInputError("no_rows", f"This reply holds no rows. It says: {complaint:.200}")


class _Found(NamedTuple):
    node: Any
    path: tuple[str, ...]
    symbol: str | None


def _find(node: Any, path: tuple[str, ...], symbol: str | None) -> Iterator[_Found]:
    """Every series of bars or trades, each with the symbol that is named nearest above it."""
    if len(path) > _DEEPEST or not node or not isinstance(node, list | dict):
        return
    if isinstance(node, list):
        if _is_bar_or_trade(node[0]):
            yield _Found(node, path, symbol)
        elif isinstance(node[0], dict) and any(_find(node[0], (*path, ""), symbol)):
            for number, each in enumerate(node, 1):
                yield from _find(each, (*path, f"#{number}"), symbol)
        return
    if len(node) > MOST_FIELDS and not isinstance(next(iter(node.values())), list | dict):
        return
    symbol = _own_symbol(node) or symbol
    key = _rows_key(node)
    if "columns" in node and key:
        yield _Found(node, path, symbol)
    elif not key and (series := _as_series(node)):
        yield _Found(series, path, symbol)
    else:
        for name in [key] if key else node:
            is_symbol = looks_like_symbol(name) and not _NO_SYMBOL.fullmatch(name)
            yield from _find(
                node[name], (*path, name), name if is_symbol and not symbol else symbol
            )


def _is_bar_or_trade(row: object) -> bool:
    if isinstance(row, dict):
        is_trade = {"entry_time", "profit"} <= find_trade_roles(list(row)).keys()
        return is_trade or holds_a_bar(row)
    return isinstance(row, list) and len(row) >= 5 and _is_time(row[0])


def _is_time(value: object) -> bool:
    return re.fullmatch(r"\d{9,19}(\.\d*)?", str(value)) is not None or is_date(str(value))


def _own_symbol(node: dict[str, Any]) -> str | None:
    """Beside the series, or in an object such as `meta` that describes it."""
    about = [node[key] for key in node if re.match(r"(?i)meta|arg$", key)]
    for fields in (node, *(each for each in about if isinstance(each, dict))):
        # A reply's `code` is its status.
        keys = [key for key, value in fields.items() if isinstance(value, str) and key != "code"]
        for place in find_roles(keys).get("symbol", ()):
            if fields[keys[place]].isprintable() and len(fields[keys[place]]) <= 64:
                return str(fields[keys[place]])
    return None


def _as_series(node: dict[str, Any]) -> Any:
    """An object's bars, if they are keyed by time, or are its columns, or it is one bar."""
    first_key, first = next(iter(node.items()))
    if _is_time(first_key) and all(isinstance(bar, dict) for bar in node.values()):
        return [{"time": key, **bar} for key, bar in node.items()] if names_prices(first) else None
    lists = {name: values for name, values in node.items() if isinstance(values, list)}
    if names_prices(lists):
        return node
    roles = roles_of_keys(lists)
    if "time" in roles:
        # Yahoo keeps the prices two levels below their times.
        lists = dict(_columns_within(node, len(lists[roles["time"]]), _DEEPEST))
        return lists if names_prices(lists) else None
    has_time = {"time", "date", "start"} & roles_of_keys(flat_bars([node])[0]).keys()
    return [node] if has_time and holds_a_bar(node) else None


def _columns_within(
    node: dict[str, Any], length: int, depth: int
) -> Iterator[tuple[str, list[Any]]]:
    for name, value in node.items() if depth else ():
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict) and not name.startswith("meta"):
            yield from _columns_within(inner, length, depth - 1)
        elif isinstance(value, list) and len(value) == length:
            yield name, value


def _choose(found: list[_Found], options: ReadOptions) -> _Found:
    # A quote beside a series is not a second series.
    if len(found) > 1 and not all(each.symbol for each in found):
        found = [each for each in found if len(each.node) > 1] or found
    if symbols := list(dict.fromkeys(each.symbol for each in found if each.symbol)):
        symbol = choose_symbol(symbols, options.symbol)
        found = [
            each._replace(symbol=symbol)
            for each in found
            if same_symbol(each.symbol or symbol, symbol)
        ]
    if len(found) == 1:
        return found[0]
    are_lists = all(isinstance(each.node, list) for each in found)
    if are_lists and len({_without_numbers(each.path) for each in found}) == 1:
        # Pages of one series, or a stream's messages.
        return found[0]._replace(node=[row for each in found for row in each.node])
    return _choose_by_key(found, options)


def _choose_by_key(found: list[_Found], options: ReadOptions) -> _Found:
    """By the first key in which their paths differ, which `sheet` or else `symbol` names."""
    keys_by_depth = zip(*(each.path for each in found), strict=False)
    keys = next(keys for keys in keys_by_depth if len(set(keys)) > 1)
    parts: dict[str, _Found] = dict(zip(keys, found, strict=True))
    for key, part in parts.items():
        if options.symbol and not options.sheet and same_symbol(options.symbol, key):
            return part
    return parts[choose_part(list(parts), options.sheet, "lists")]


def _without_numbers(path: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in path if not key.startswith("#"))


def _rows_key(node: dict[str, Any]) -> str | None:
    return next((key for key in _ROW_KEYS if _holds_rows(node.get(key))), None)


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
    key = _rows_key(document)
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
        objects = flat_bars(rows)
        names = list(dict.fromkeys(chain.from_iterable(objects)))
        require_shape(len(rows), len(names), size)
        return names, [[row.get(name) for row in objects] for name in names]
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
    data = rows[has_header:]
    columns = [list(map(itemgetter(place), data)) for place in range(max(widths, default=0))]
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
