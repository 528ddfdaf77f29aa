"""Delimited text as a Sheet, a block at a time.

Python's `csv` says what a text holds. Polars takes the blocks that are plain rows, far faster.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, starmap, zip_longest

import numpy as np
import polars as pl

from barlens.arrays import blocks
from barlens.errors import InvalidInputError
from barlens.market.files.csv_outline import Outline, Row, find_outline, split
from barlens.market.files.csv_types import CellTypes
from barlens.market.files.sheet import (
    Content,
    ReadOptions,
    Sheet,
    counted,
    require_room,
    require_shape,
)
from barlens.threads import mapped_ahead

_HEAD_LINES, _MOST_FOOTER_LINES = 100, 30
_HEAD_BYTES = 4 << 20
_BLOCK_BYTES = 4 << 20
_SMALLEST_TAIL = 2048
# Polars shares a block's cells among all cores, but leaves its times to one.
_BLOCKS_AT_ONCE = 3
# Python on Windows ends a CSV's lines with two CRs and an LF.
_LINE = re.compile(rb"[^\r\n]*(?:\r{0,2}\n|\r)|[^\r\n]+")


def csv_sheet(text: Content, options: ReadOptions, max_bytes: int) -> Sheet:
    head = [match[0] for match in islice(_LINE.finditer(text, 0, _HEAD_BYTES), _HEAD_LINES)]
    outline = find_outline(_decoded(head), options.header)
    rows = _count(text, b"\n") or _count(text, b"\r")
    require_shape(rows, outline.width, len(text))
    require_room(rows, outline.width, max_bytes)
    # A small file needs neither its times converted early, nor room set aside for its columns.
    is_large = len(text) > _BLOCK_BYTES
    types = CellTypes.of(outline, options.decimal, with_times=is_large)
    columns = [_Gathered(rows + 2 if is_large else 0) for _ in range(outline.width)]
    data = _Data(outline, types, columns, next_row=len(outline.above) + 1)
    start = sum(map(len, head[: outline.above[-1].end])) if outline.above else 0
    tail = max(_SMALLEST_TAIL, _MOST_FOOTER_LINES * max(map(len, head)))
    *spans, last = _block_spans(text, start, len(text) - tail)

    def parse(span: slice) -> list[pl.Series] | None:
        plain = _plain_columns(text[span], outline, types)
        return plain and list(starmap(types.convert, enumerate(plain)))

    with mapped_ahead(parse, spans, _BLOCKS_AT_ONCE, _BLOCKS_AT_ONCE + 1) as parsed:
        for span, plain in zip(spans, parsed, strict=True):
            if plain:
                data.add_plain(plain)
            else:
                data.add_lines(text[span], is_last=False)
    data.add_lines(text[last], is_last=True)
    return data.sheet()


class _Gathered:
    """One column's blocks. Full numbers go straight to their place, and are never held twice."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows = most_rows
        self._values: np.ndarray | None = None
        self._filled = 0
        self._rest: list[pl.Series] = []

    def add(self, cells: pl.Series) -> None:
        end = self._filled + len(cells)
        is_full = cells.dtype != pl.String and not cells.has_nulls()
        if self._rest or not is_full or end >= self._most_rows:
            self._rest.append(cells)
            return
        for chunk in cells.get_chunks():
            values = chunk.to_numpy()
            if self._values is None:
                self._values = np.empty(self._most_rows, values.dtype)
            self._values[self._filled :][: len(values)] = values
            self._filled += len(values)

    def cells(self, types: CellTypes) -> pl.Series:
        parts = [] if self._values is None else [pl.Series(self._values[: self._filled])]
        parts += self._rest
        if len({part.dtype for part in parts}) > 1:
            parts = list(map(types.as_text, parts))
        return pl.concat(parts, rechunk=False) if parts[1:] else parts[0]


@dataclass
class _Data:
    """The rows below the header, gathered a block at a time. `Sheet` explains the last fields."""

    outline: Outline
    types: CellTypes
    columns: list[_Gathered]
    next_row: int
    aside: list[int] = field(default_factory=list)
    """The numbers of rows that are comments or repeated headers."""
    footer_lines: int = 0
    unended: list[list[str]] = field(default_factory=list)

    def add_plain(self, columns: list[pl.Series]) -> None:
        for gathered, cells in zip(self.columns, columns, strict=True):
            gathered.add(cells)
        self.next_row += len(columns[0])

    def add_lines(self, block: bytes, is_last: bool) -> None:
        outline, rows = self.outline, all_rows(block, self.outline.separator, self.next_row)
        if is_last:
            self._drop_footer(rows, is_unended=block[-1:] not in b"\r\n")
        kept = []
        for number, cells in enumerate(rows, self.next_row):
            if outline.is_aside(cells):
                self.aside.append(number)
                continue
            if len(cells) != outline.width:
                _require_width(cells, number, outline)
            kept.append(cells)
        self.next_row += len(rows)
        # The blank row in front gives every column a cell, however short the other rows are.
        columns = islice(zip_longest([""] * outline.width, *kept), outline.width)
        for place, (_, *cells) in enumerate(columns):
            text = pl.Series([cell or None for cell in cells], dtype=pl.String)
            self.columns[place].add(self.types.convert(place, text))

    def _drop_footer(self, rows: list[list[str]], is_unended: bool) -> None:
        # The start of a time is no footer, but a row that was cut off.
        is_cut = is_unended and self.outline.is_cut_within_its_time(rows[-1])
        for _ in range(0 if is_cut else _MOST_FOOTER_LINES):
            if not rows or not self.outline.is_footer(Row.of(rows[-1])):
                break
            last = rows.pop()
            if len(last) > 1 or "".join(last).strip():
                self.footer_lines += 1
        if is_unended and not self.footer_lines:
            self.unended = rows[-_MOST_FOOTER_LINES:]

    def sheet(self) -> Sheet:
        outline = self.outline
        cells = [column.cells(self.types) for column in self.columns]
        has_floats = any(each.dtype == pl.Float64 for each in cells)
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
            decimal_mark=self.types.mark if has_floats else None,
        )


def _count(text: Content, byte: bytes) -> int:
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


def _block_spans(text: Content, start: int, tail_start: int) -> Iterator[slice]:
    """The last one holds the text's tail, where footers are."""
    while (end := _block_end(text, start, tail_start)) < len(text):
        yield slice(start, end)
        start = end
    yield slice(start, None)


def _block_end(text: Content, start: int, tail_start: int) -> int:
    """The end of a line, outside quotes."""
    end = min(start + _BLOCK_BYTES, tail_start)
    quotes = 0
    while start < tail_start and (line := _LINE.search(text, end)):
        if text.find(b'"', start, line.end()) >= 0:
            quotes += _count(text[start : line.end()], b'"')
        start, end = line.end(), text.find(b'"', line.end()) if quotes % 2 else -1
        if end < 0:
            return start
    return len(text)


def _plain_columns(block: bytes, outline: Outline, types: CellTypes) -> list[pl.Series] | None:
    """None unless every line is a full row of data."""
    width, separator = len(outline.sample[0].cells), outline.separator
    # One byte is found much faster than two.
    is_padded = b'"' in block and (b' "' in block or b'" ' in block)
    has_comments = b"#" in block and b"# " in block
    is_lines = block.endswith(b"\n") and not block.startswith((b"\r", b"\n"))
    if is_padded or has_comments or not is_lines or width < outline.least_width:
        return None
    if (frame := _read(block, separator, width, types)) is None:
        return _plain_columns(block, outline, types.loosened()) if types.numbers else None
    columns, nulls = frame.get_columns(), frame.null_count().row(0)
    # Polars fills a short row up with nulls, so only the count of separators shows one.
    may_be_short = nulls[-1] and (
        b'"' in block or _count(block, separator.encode()) != len(frame) * (width - 1)
    )
    is_long = any(count < len(frame) for count in nulls[outline.width :])
    names = outline.names
    has_header = not types.numbers and names and names[outline.least_width - 1].encode() in block
    if may_be_short or is_long or has_header or (separator == " " and any(nulls)):
        return None
    padding = [pl.Series(dtype=pl.String).clear(len(frame))] * (outline.width - width)
    return columns[: outline.width] + padding


def _read(block: bytes, separator: str, width: int, types: CellTypes) -> pl.DataFrame | None:
    """None if a cell is not of its column's type."""
    schema = {str(place): types.numbers.get(place, pl.String) for place in range(width)}
    has_commas = types.mark == ","
    try:
        frame = pl.read_csv(
            block, has_header=False, separator=separator, schema=schema, decimal_comma=has_commas
        )
    except pl.exceptions.PolarsError:
        return None
    if has_commas and b"." in block:
        # Polars would take the point of 1.234 for a decimal mark too.
        texts = (cells for cells in frame if cells.dtype == pl.String)
        in_texts = sum(int(cells.str.count_matches(".", literal=True).sum()) for cells in texts)
        return frame if in_texts == _count(block, b".") else None
    return frame
