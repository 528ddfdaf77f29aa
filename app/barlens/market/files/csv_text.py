"""Delimited text as a Sheet, a block at a time.

Python's `csv` says what a text holds. Polars takes the blocks that are plain rows, far faster.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from barlens.arrays import blocks
from barlens.errors import InvalidInputError
from barlens.market.files.csv_outline import Outline, Row, find_outline, split
from barlens.market.files.sheet import (
    ReadOptions,
    Sheet,
    counted,
    require_room,
    require_shape,
)

_HEAD_LINES, _MOST_FOOTER_LINES = 100, 30
_HEAD_BYTES = 4 << 20
_BLOCK_BYTES = 4 << 20
_SMALLEST_TAIL = 2048
# Python on Windows ends a CSV's lines with two CRs and an LF.
_LINE = re.compile(rb"[^\r\n]*(?:\r{0,2}\n|\r)|[^\r\n]+")


def csv_sheet(text: bytes, options: ReadOptions, max_bytes: int) -> Sheet:
    head = [match[0] for match in islice(_LINE.finditer(text, 0, _HEAD_BYTES), _HEAD_LINES)]
    outline = find_outline(_decoded(head), options.header)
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

    outline: Outline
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
            if not rows or not outline.is_footer(Row.of(rows[-1])):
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


def all_rows(block: bytes, separator: str, first_row: int) -> list[list[str]]:
    # The blank line at the end is a row of its own, unless a quotation is still open.
    lines = [*_decoded(_LINE.findall(block)), "\n"]
    rows = list(split(lines, separator))
    if len(rows) < len(lines):
        # Two stray quotation marks must not swallow the rows between them.
        rows = list(split(lines, separator, strict=True))
    if not rows or rows[-1][1] < len(lines):
        raise InvalidInputError(
            "bad_csv",
            f"Row {first_row + len(rows)} has a stray or unclosed quotation mark, or a huge cell.",
        )
    return [cells for cells, _ in rows[:-1]]


def _require_width(cells: list[str], number: int, outline: Outline) -> None:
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
    block: bytes, outline: Outline, types: dict[int, pl.DataType]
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
