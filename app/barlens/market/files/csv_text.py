"""Delimited text as a Sheet: the separator, the header and the data among titles and footers.

Python's `csv` says what a text holds. Polars takes the blocks that are plain rows, far faster.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, starmap, takewhile, zip_longest

import numpy as np
import polars as pl

from barlens.arrays import blocks
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles
from barlens.market.feeds import looks_like_symbol
from barlens.market.files.sheet import (
    CLEAR_DECIMAL_POINT,
    ReadOptions,
    Sheet,
    cell_kind,
    counted,
    is_value,
    no_rows,
    require_room,
    require_shape,
)
from barlens.market.times import date_format

_SEPARATORS = "\t;|, "
_HEAD_LINES, _SAMPLE_LINES, _MOST_FOOTER_LINES = 100, 8, 30
_HEAD_BYTES = 4 << 20
_BLOCK_BYTES = 4 << 20
_SMALLEST_TAIL = 2048
# Python on Windows ends a CSV's lines with two CRs and an LF.
_LINE = re.compile(rb"[^\r\n]*(?:\r{0,2}\n|\r)|[^\r\n]+")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|всего|合计|总计)\b", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]*(?:e-[0-9]+)?")
_PLAIN_TIME = re.compile(r"%Y.?%m.?%d.%H:%M(:%S(%.f)?)?(Z|%#z)?")
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")


def csv_sheet(text: bytes, options: ReadOptions, max_bytes: int) -> Sheet:
    head = [match[0] for match in islice(_LINE.finditer(text, 0, _HEAD_BYTES), _HEAD_LINES)]
    lines = _decoded(head)
    separator = _find_separator(lines)
    outline = _find_outline(lines, separator, options.header)
    rows = _count(text, b"\n") or _count(text, b"\r")
    require_shape(rows, outline.width, len(text))
    require_room(rows, outline.width, max_bytes)
    # In a small file, neither sparing the room of times as text nor that of a copy pays.
    is_large, types = len(text) > _BLOCK_BYTES, outline.number_types(options.decimal)
    columns = [_Gathered(types.get(place), (rows + 2) * is_large) for place in range(outline.width)]
    time_formats = outline.time_formats() if is_large else {}
    data = _Data(outline, columns, types, time_formats, next_row=len(outline.above) + 1)
    start = sum(map(len, head[: outline.above[-1].end])) if outline.above else 0
    tail = max(_SMALLEST_TAIL, _MOST_FOOTER_LINES * max(map(len, head)))
    while (end := _block_end(text, start, len(text) - tail)) < len(text):
        data.add_block(text[start:end])
        start = end
    data.add_lines(text[start:], is_last=True)
    return data.sheet()


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    is_comment: bool = False
    end: int = 0
    """How many lines lead up to its end. A quoted cell may run over several."""

    @classmethod
    def of(cls, cells: list[str], end: int = 0) -> "_Row":
        first, *rest = cells or [""]
        # NumPy writes its header as a comment.
        bare = [cell.strip() for cell in (first.removeprefix("# "), *rest)]
        return cls(bare, first.startswith(("# ", "//")), end)

    @cached_property
    def kinds(self) -> list[str]:
        return [cell_kind(cell) for cell in self.cells]

    @cached_property
    def filled_width(self) -> int:
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @cached_property
    def values(self) -> set[int]:
        return {place for place, kind in enumerate(self.kinds) if kind in ("number", "time")}

    @cached_property
    def words(self) -> set[int]:
        return {place for place, kind in enumerate(self.kinds) if kind == "text"}


@dataclass(frozen=True)
class _Outline:
    separator: str
    names: list[str] | None
    above: list[_Row]
    """The rows before the data: titles, the header and units."""
    sample: list[_Row]
    """Some rows of the data."""

    @cached_property
    def value_columns(self) -> set[int]:
        return _value_columns(self.sample)

    @cached_property
    def width(self) -> int:
        return len(self.names or self.sample[0].cells)

    @cached_property
    def least_width(self) -> int:
        named = (place for place, name in enumerate(self.names or ()) if name)
        return max(named, default=max(self.value_columns)) + 1

    def column_symbols(self) -> list[str]:
        """pandas writes them above or below the names, as for yfinance's downloads."""
        roles = find_roles(self.names or ())
        for row in self.above if "open" in roles else ():
            label, *symbols = row.cells
            is_labelled = "symbol" in find_roles([label]) and all(symbols)
            are_several = len(roles["open"]) > 1 and all(map(looks_like_symbol, symbols))
            if (
                row.cells is not self.names
                and len(row.cells) == self.width
                and (is_labelled or are_several)
            ):
                return ["", *symbols]
        return []

    def number_types(self, decimal: str | None) -> dict[int, pl.DataType]:
        """For the columns that are plainly numbers in the sample."""
        types: dict[int, pl.DataType] = {}
        rows = (row.cells[: self.width] for row in self.sample)
        for place, cells in enumerate(zip(*rows, strict=True)):
            has_point = any(re.search(CLEAR_DECIMAL_POINT, cell) for cell in cells if cell != ".")
            if has_point and decimal != "comma" and all(map(_PLAIN_NUMBER.fullmatch, cells)):
                types[place] = pl.Float64()
            elif all(map(_WHOLE_NUMBER.fullmatch, cells)) and not self._may_be_code(place, cells):
                types[place] = pl.Int64()
        return types

    def time_formats(self) -> dict[int, str]:
        """For the columns of times that can be read in only one way."""
        cells = enumerate(self.sample[-1].cells[: self.width])
        patterns = {place: date_format(cell, order=None) or "" for place, cell in cells}
        return {place: each for place, each in patterns.items() if _PLAIN_TIME.fullmatch(each)}

    def _may_be_code(self, place: int, cells: tuple[str, ...]) -> bool:
        """A clock such as 093000, or a symbol such as 000001, needs its zeros."""
        is_symbol = "symbol" in find_roles((self.names or [])[place : place + 1])
        return is_symbol or set(map(len, cells)) in ({4}, {6})

    def is_footer(self, row: _Row) -> bool:
        """A row of words or totals, and not one of data with a bad cell."""
        if row.is_comment or not row.filled_width:
            return True
        start = next(place for place, cell in enumerate(row.cells) if cell)
        if start not in row.words or self.width == 1:
            return False
        if _TOTAL.match(row.cells[start]):
            return start in self.value_columns or bool(_TOTAL.fullmatch(row.cells[start]))
        if start not in self.value_columns and len(row.cells) >= self.width:
            return row.filled_width == 1
        return 2 * len(row.values) < len(self.value_columns)

    def is_cut_within_its_time(self, cells: list[str]) -> bool:
        start = self.sample[-1].cells[0][:2]
        return len(cells) == 1 and start.isdigit() and cells[0].startswith(start)

    def is_aside(self, cells: list[str]) -> bool:
        """A comment, or a header that comes of joining files."""
        if not cells or cells[0].startswith("# "):
            return bool(cells)
        names = self.names
        if not names or cells[0].strip("\ufeff ") != names[0] or "".join(names).isdigit():
            return False
        return any(cells) and "".join(cells[len(names) - 1 : len(names)]).strip() == names[-1]


class _Gathered:
    """One column's blocks. Full numbers go straight to their place, and are never held twice."""

    def __init__(self, dtype: pl.DataType | None, most_rows: int) -> None:
        self._dtype, self._most_rows = dtype, most_rows
        self._values: np.ndarray | None = None
        self._filled = 0
        self._rest: list[pl.Series] = []

    def add(self, cells: pl.Series) -> None:
        if self._dtype is not None and cells.dtype != self._dtype:
            with suppress(pl.exceptions.InvalidOperationError):
                cells = cells.cast(self._dtype)
        end = self._filled + len(cells)
        is_full = cells.dtype != pl.String and not cells.has_nulls()
        if self._rest or not is_full or end >= self._most_rows:
            self._rest.append(cells)
            return
        values = cells.to_numpy()
        if self._values is None:
            self._values = np.empty(self._most_rows, values.dtype)
        self._values[self._filled : end], self._filled = values, end

    def cells(self) -> pl.Series:
        parts = [] if self._values is None else [pl.Series(self._values[: self._filled])]
        parts += self._rest
        if len({part.dtype for part in parts}) > 1:
            parts = [part.cast(pl.String) for part in parts]
        return pl.concat(parts, rechunk=False) if parts[1:] else parts[0]


@dataclass
class _Data:
    """The rows below the header, gathered a block at a time."""

    outline: _Outline
    columns: list[_Gathered]
    types: dict[int, pl.DataType]
    time_formats: dict[int, str]
    next_row: int
    aside: list[int] = field(default_factory=list)
    footer_lines: int = 0
    unended: list[list[str]] = field(default_factory=list)

    def add_block(self, block: bytes) -> None:
        columns = _plain_columns(block, self.outline, self.types)
        if columns is None:
            self.add_lines(block, is_last=False)
            return
        self._add(columns)
        self.next_row += len(columns[0])

    def add_lines(self, block: bytes, is_last: bool) -> None:
        outline, rows = self.outline, all_rows(block, self.outline.separator, self.next_row)
        is_unended = is_last and block[-1:] not in b"\r\n"
        is_cut = is_unended and outline.is_cut_within_its_time(rows[-1])
        for _ in range(_MOST_FOOTER_LINES * (is_last and not is_cut)):
            if not rows or not outline.is_footer(_Row.of(rows[-1])):
                break
            self.footer_lines += len(last := rows.pop()) > 1 or bool("".join(last).strip())
        if is_unended and not self.footer_lines:
            self.unended = rows[-_MOST_FOOTER_LINES:]
        kept = []
        for number, cells in enumerate(rows, self.next_row):
            if outline.is_aside(cells):
                self.aside.append(number)
                continue
            if len(cells) != outline.width:
                _require_width(cells, number, outline)
            kept.append(cells)
        self.next_row += len(rows)
        columns = islice(zip_longest([""] * outline.width, *kept), outline.width)
        texts = ([cell or None for cell in cells[1:]] for cells in columns)
        self._add([pl.Series(cells, dtype=pl.String) for cells in texts])

    def _add(self, columns: list[pl.Series]) -> None:
        for place, pattern in self.time_formats.items():
            with suppress(pl.exceptions.InvalidOperationError):
                times = columns[place].str.to_datetime(pattern, time_unit="us", cache=False)
                columns[place] = times.dt.replace_time_zone(None)
        for gathered, cells in zip(self.columns, columns, strict=True):
            gathered.add(cells)

    def sheet(self) -> Sheet:
        outline = self.outline
        cells = [column.cells() for column in self.columns]
        rows = np.arange(len(outline.above) + 1, self.next_row)
        titles = sum(bool(row.cells[1:] or row.filled_width) for row in outline.above)
        skipped = {
            "title line": titles - bool(outline.names),
            "footer line": self.footer_lines,
            "comment or repeated header": len(self.aside),
        }
        return Sheet(
            outline.names,
            cells,
            np.delete(rows, np.array(self.aside) - rows[0]) if self.aside else rows,
            [f"Skipped {counted(count, noun)}." for noun, count in skipped.items() if count > 0],
            footer_lines=self.footer_lines,
            column_symbols=outline.column_symbols(),
            unended=self.unended,
            has_semicolons=outline.separator == ";",
            shows_decimal_point=any(each.dtype == pl.Float64 for each in cells),
        )


def _count(text: bytes, byte: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    codes = np.frombuffer(text, np.uint8)
    return sum(
        int(np.count_nonzero(codes[part] == byte[0])) for part in blocks(len(codes), 1, 1 << 17)
    )


def _decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="replace") for line in lines]


def _split(
    lines: list[str], separator: str, strict: bool = False
) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and how many lines have been read. It stops at a row that is no CSV."""
    if separator == " ":
        lines = [line.rstrip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    with suppress(csv.Error):
        for cells in reader:
            if separator == " " and cells[:1] == ["#"]:
                cells[:2] = [" ".join(cells[:2])]
            yield cells, reader.line_num


def all_rows(block: bytes, separator: str, first_row: int) -> list[list[str]]:
    # The blank line at the end is a row of its own, unless a quotation is still open.
    lines = [*_decoded(_LINE.findall(block)), "\n"]
    rows = list(_split(lines, separator))
    if len(rows) < len(lines):
        # Two stray quotation marks must not swallow the rows between them.
        rows = list(_split(lines, separator, strict=True))
    if not rows or rows[-1][1] < len(lines):
        raise InvalidInputError(
            "bad_csv",
            f"Row {first_row + len(rows)} has a stray or unclosed quotation mark, or a huge cell.",
        )
    return [cells for cells, _ in rows[:-1]]


def _require_width(cells: list[str], number: int, outline: _Outline) -> None:
    """In a row with a cell too many or too few, values would move into the wrong columns."""
    is_long = "".join(cells[outline.width :]).strip()
    if is_long or (len(cells) < outline.least_width and "".join(cells).strip()):
        raise InvalidInputError(
            "ragged_rows",
            f"Row {number} has {'more' if is_long else 'fewer'} cells than the {outline.width} "
            "columns. It may be cut short, or a number or name may hold an unquoted "
            f"{outline.separator!r}.",
        )


def _block_end(text: bytes, start: int, tail_start: int) -> int:
    """The end of a line, outside quotes. The text's tail, where footers are, is one block."""
    end = min(start + _BLOCK_BYTES, tail_start)
    quotes = 0
    while start < tail_start and (line := _LINE.search(text, end)):
        if text.find(b'"', start, line.end()) >= 0:
            quotes += text.count(b'"', start, line.end())
        start, end = line.end(), text.find(b'"', line.end()) if quotes % 2 else -1
        if end < 0:
            return start
    return len(text)


def _plain_columns(
    block: bytes, outline: _Outline, types: dict[int, pl.DataType]
) -> list[pl.Series] | None:
    """None unless every line is a full row of data."""
    width, separator = len(outline.sample[0].cells), outline.separator
    # One byte is found much faster than two.
    is_padded = b'"' in block and (b' "' in block or b'" ' in block)
    has_comments = b"#" in block and b"# " in block
    is_lines = block.endswith(b"\n") and not block.startswith((b"\r", b"\n"))
    if is_padded or has_comments or not is_lines or width < outline.least_width:
        return None
    schema = {str(place): types.get(place, pl.String) for place in range(width)}
    try:
        frame = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        # A column of whole numbers may go on to fractions or words.
        fractional = {place: dtype for place, dtype in types.items() if dtype.is_float()}
        retried = fractional if len(fractional) < len(types) else {}
        return _plain_columns(block, outline, retried) if types else None
    columns, nulls = frame.get_columns(), frame.null_count().row(0)
    # Polars fills a short row up with nulls, so only the count of separators shows one.
    may_be_short = nulls[-1] and (
        b'"' in block or _count(block, separator.encode()) != len(frame) * (width - 1)
    )
    is_long = any(count < len(frame) for count in nulls[outline.width :])
    has_header = (
        not types and outline.names and outline.names[outline.least_width - 1].encode() in block
    )
    if may_be_short or is_long or has_header or (separator == " " and any(nulls)):
        return None
    padding = [pl.Series(dtype=pl.String).clear(len(frame))] * (outline.width - width)
    return columns[: outline.width] + padding


def _find_separator(lines: list[str]) -> str:
    """The one that leaves the most characters in cells that are numbers or times."""
    sample = list(islice(filter(_may_be_data, reversed(lines)), _SAMPLE_LINES))

    def score(separator: str) -> int:
        holding = [line for line in sample if separator in line.strip(" ")]
        if not holding or 2 * len(holding) < len(sample):
            return 0
        rows = [cells for line in holding for cells, _ in _split([line], separator)]
        require_shape(1, max(map(len, rows), default=0), 0)
        cells = (cell.strip() for row in rows for cell in row[:100])
        return sum(len(cell) for cell in cells if is_value(cell))

    scores = {separator: score(separator) for separator in _SEPARATORS.strip(" ")}
    # Spaces also stand inside cells, so they separate only where nothing else does.
    scores[" "] = 0 if any(scores.values()) else score(" ")
    best = max(scores, key=scores.__getitem__)
    # A name above cells such as 1,5 heads one column, and not two.
    is_one_column = not scores[best] or (
        len(next(_split(lines, best), ([], 0))[0]) < 2
        and all(is_value(line.strip()) for line in sample if line != lines[0])
    )
    return "\t" if is_one_column else best


def _may_be_data(text: str) -> bool:
    return re.search(r"(?i)\d|true|false", text) is not None


def _find_outline(lines: list[str], separator: str, has_header: bool | None) -> _Outline:
    """From the first lines of the text, and the user's word on whether one is a header."""
    split = list(_split(lines, separator))
    last = (cells for cells, _ in reversed(split) if _may_be_data("".join(cells)))
    rows = [row for row in map(_Row.of, islice(last, _SAMPLE_LINES)) if row.values]
    if not rows:
        raise no_rows()
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    rows = [row for row in reversed(rows) if len(row.cells) == width]
    value_columns = _value_columns(rows)
    above = _rows_above_data(starmap(_Row.of, split), value_columns)
    header = _find_header(above, value_columns)
    if header is not None and has_header is not False:
        units = takewhile(lambda row: not row.values and width > 1, above[header + 1 :])
        return _Outline(separator, above[header].cells, [*above[: header + 1], *units], rows)
    # Some terminals put tabs between the names and commas between the values.
    names = re.split(r"\s*[\t;|,]\s*", above[-1].cells[0]) if above and above[-1].words else []
    if len(names) == width and len(find_roles(names)) > 2:
        return _Outline(separator, names, above, rows)
    # Rows with few values may still be data, as while indicators warm up.
    while above and len(above[-1].cells) == width and (has_header is False or not above[-1].words):
        above.pop()
    first = _Row.of(*split[len(above)])
    if has_header or (has_header is None and _numbers_its_columns(first, rows)):
        return _Outline(separator, first.cells, [*above, first], rows)
    return _Outline(separator, None, above, rows)


def _value_columns(rows: list[_Row]) -> set[int]:
    """Those that hold numbers or times at least as often as words."""
    values = Counter(place for row in rows for place in row.values)
    words = Counter(place for row in rows for place in row.words)
    return {place for place, count in values.items() if count >= words[place]}


def _rows_above_data(head: Iterable[_Row], value_columns: set[int]) -> list[_Row]:
    above: list[_Row] = []
    for row in head:
        values, words = len(row.values & value_columns), len(row.words & value_columns)
        is_full = 2 * values > len(value_columns) or (values and "time" in row.kinds[:1])
        if is_full and values > words and not row.is_comment and not _names_time(row):
            return above
        above.append(row)
    # No row is mostly values, as when a column or two hold bad cells.
    return above[: max(place for place, row in enumerate(above) if row.values)]


def _names_time(row: _Row) -> bool:
    """As a header such as `date,5,10,20` does."""
    return 0 in row.words and bool({"date", "time"} & find_roles(row.cells[:1]).keys())


def _find_header(above: list[_Row], value_columns: set[int]) -> int | None:
    """The row that names the most columns, above all those of time and prices."""

    def merit(place: int) -> tuple[int, int]:
        row = above[place]
        words = {row.cells[column] for column in row.words}
        roles = find_roles(row.cells)
        # A row of many symbols has more different words than the prices' names under it.
        known = 1000 * ("open" in roles and "close" in roles) + len(roles)
        return 2 * (known + len(words)) + len(row.values), -place

    candidates = [
        place
        for place, row in enumerate(above)
        if 2 * len(row.words & value_columns) >= len(value_columns)
        or (_names_time(row) and row.values)
        or (row.words and row.filled_width > max(value_columns) and "time" not in row.kinds)
    ]
    return max(candidates, key=merit, default=None)


def _numbers_its_columns(first: _Row, rows: list[_Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2…, after an empty cell if it writes its index."""
    has_index = first.cells[:1] == [""]
    numbers = first.cells[has_index:]
    if not numbers or numbers != [str(number) for number in range(len(numbers))]:
        return False
    fractions = sum(not cell.lstrip("-").isdigit() for cell in rows[-1].cells)
    return (has_index and bool(rows[-1].cells[0])) or (
        len(numbers) > 2 and 2 * fractions > len(numbers)
    )
