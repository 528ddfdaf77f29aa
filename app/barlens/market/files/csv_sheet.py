"""Delimited text as a Sheet."""

import io
import re
from itertools import islice

import numpy as np
import polars as pl

from barlens.arrays import Flags, Indices
from barlens.errors import InvalidInputError
from barlens.market.files.cells import CLEAR_DECIMAL_POINT
from barlens.market.files.csv_outline import Outline, find_outline
from barlens.market.files.options import ReadOptions
from barlens.market.files.sheet import Sheet, counted, no_rows, require_shape, row_numbers

_HEAD_LINES = 100
_MOST_FOOTER_LINES = 30
_LONGEST_LINE = 1 << 20
_PLAIN_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]*(?:e-[0-9]+)?")
_OPEN_QUOTE = re.compile(rb'(?:^|[,;\t|])"[^"]*+\Z')


def csv_sheet(text: bytes, options: ReadOptions) -> Sheet:
    body = _with_plain_line_ends(text)
    head = _head(body)
    outline = find_outline(list(map(_as_text, head)), options.header)
    start = sum(map(len, head[: outline.first_line]))
    end, footer_lines = _end_of_data(body, start, outline)
    data = _tidied(body[start:end], outline.separator)
    require_shape(data.count(b"\n"), outline.width, len(data))
    frame = _parse(
        data, outline, _fractional_columns(outline) if options.decimal != "comma" else []
    )
    rows = row_numbers(len(frame), outline.first_line + 1)
    warnings = _skipped_lines(head, outline, footer_lines)
    aside = _headers_and_comments(frame, outline)
    _require_full_rows(frame, data, outline, rows, ~aside)
    if aside.any():
        frame, rows = frame.filter(~aside), rows[~aside]
        warnings.append(f"Skipped {counted(aside.sum(), 'comment or repeated header')}.")
    cells = frame.get_columns()[: outline.width]
    names = None if outline.header_line is None else outline.names
    return Sheet(
        names,
        cells,
        rows,
        warnings,
        footer_lines=footer_lines,
        has_semicolons=outline.separator == ";",
        shows_decimal_point=pl.Float64 in frame.dtypes,
    )


def _with_plain_line_ends(body: bytes) -> bytes:
    """Polars takes LF and CRLF, but not old Macs' CR, nor the CRCRLF of Python on Windows."""
    start = body[:_LONGEST_LINE]
    if b"\r\r\n" in start:
        return body.replace(b"\r\r\n", b"\n")
    return body.replace(b"\r", b"\n") if b"\n" not in start else body


def _head(body: bytes) -> list[bytes]:
    """The first lines with their ends. A quoted cell may run over several."""
    stream = io.BytesIO(body)
    lines: list[bytes] = []
    for line in islice(iter(lambda: stream.readline(_LONGEST_LINE), b""), _HEAD_LINES):
        if len(line) == _LONGEST_LINE:
            raise InvalidInputError(
                "bad_csv", f"Row {len(lines) + 1} is over a megabyte long. Check the line ends."
            )
        if lines and lines[-1].count(b'"') % 2 and _OPEN_QUOTE.search(lines[-1]):
            line = lines.pop() + line
        lines.append(line)
        if stream.tell() > 4 * _LONGEST_LINE:
            break
    return lines


def _as_text(line: bytes) -> str:
    return line.decode(errors="replace").strip(" \r\n")


def _end_of_data(body: bytes, start: int, outline: Outline) -> tuple[int, int]:
    """Where the footer starts, and how many of its lines are not blank."""
    end, footer_lines = len(body), 0
    for _ in range(_MOST_FOOTER_LINES):
        line_start = max(start, body.rfind(b"\n", start, end - 1) + 1)
        line = _as_text(body[line_start:end][:_LONGEST_LINE])
        if end == start or line.count('"') % 2 or not outline.is_footer(line):
            break
        end, footer_lines = line_start, footer_lines + bool(line)
    if end == start:
        raise no_rows()
    return end, footer_lines


def _tidied(data: bytes, separator: str) -> bytes:
    """Without the padding that lines columns up, or that stands outside quotes."""
    if separator == " ":
        return re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"  +", b" ", data))
    between = separator.encode()
    if b'"' in data and (between + b' "' in data or b'" ' + between in data):
        padding = rb'(?m)(?:(?<=[%b])|^) +(?=")|(?<=") +(?=[%b\r]|$)' % (between, between)
        return re.sub(padding, b"", data)
    return data


def _fractional_columns(outline: Outline) -> list[int]:
    """Those that are plainly numbers with a decimal point in the sample."""
    columns = list(zip(*(row.cells[: outline.width] for row in outline.sample), strict=True))
    return [
        place
        for place, cells in enumerate(columns)
        if all(map(_PLAIN_NUMBER.fullmatch, cells))
        and any(re.search(CLEAR_DECIMAL_POINT, cell) for cell in cells if cell != ".")
    ]


def _parse(data: bytes, outline: Outline, fractional: list[int]) -> pl.DataFrame:
    """As text, with two spare columns that show which rows are too long.

    The `fractional` columns are tried as numbers first, which halves the time and the memory.
    """
    # An empty column of flags takes no memory. A cell that is no flag leads to the second try.
    spare = pl.Boolean if fractional else pl.String
    schema = {str(n): pl.String if n < outline.width else spare for n in range(outline.width + 2)}
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=outline.separator,
            schema={**schema, **dict.fromkeys(map(str, fractional), pl.Float64)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.PolarsError as error:
        if fractional:
            return _parse(data, outline, [])
        lines = enumerate(io.BytesIO(data), outline.first_line + 1)
        row = next((f"Row {row}" for row, line in lines if line.count(b'"') % 2), "A row")
        raise InvalidInputError(
            "bad_csv", f"{row} has a stray or unclosed quotation mark. Remove or double it."
        ) from error


def _headers_and_comments(frame: pl.DataFrame, outline: Outline) -> Flags:
    """Rows that come of joining files, and comments."""
    if any(cells.dtype == pl.Float64 and not cells.has_nulls() for cells in frame):
        return np.zeros(len(frame), bool)
    first, last = pl.nth(0).cast(pl.String), pl.nth(outline.width - 1).cast(pl.String)
    aside = first.str.starts_with("# ")
    if any(name and not name.isdigit() for name in outline.names):
        first_name = first.fill_null("").str.strip_chars("\ufeff ") == outline.names[0]
        aside |= first_name & (last.fill_null("").str.strip_chars() == outline.names[-1])
        aside &= first.is_not_null() | last.is_not_null()
    return frame.select(aside.fill_null(False)).to_series().to_numpy()


def _require_full_rows(
    frame: pl.DataFrame, data: bytes, outline: Outline, rows: Indices, is_data: Flags
) -> None:
    """In a row with a cell too many or too few, values would move into the wrong columns."""
    last, *spare = frame.get_columns()[outline.width - 1 :]
    for cells in spare:
        if cells.count():
            is_filled = cells.cast(pl.String).str.strip_chars() != ""
            too_long = is_filled.fill_null(False).to_numpy() & is_data
            if too_long.any():
                raise _ragged(rows[too_long.argmax()], "more", outline)
    if not last.has_nulls():
        return
    filled = frame.select(
        pl.any_horizontal(pl.all().cast(pl.String).str.contains(r"\S"))
    ).to_series()
    suspects = last.is_null().to_numpy() & filled.fill_null(False).to_numpy() & is_data
    if not suspects.any():
        return
    named = (place for place, name in enumerate(outline.names) if name)
    needed = max(named, default=max(outline.value_columns)) + 1
    widths = _row_widths(data, outline.separator, len(frame))
    too_short = suspects & (widths < needed)
    if too_short.any():
        raise _ragged(rows[too_short.argmax()], "fewer", outline)


def _row_widths(data: bytes, separator: str, count: int) -> Indices:
    lines = re.sub(rb'"[^"]*"', b"", data).split(b"\n")
    between = separator.encode()
    widths = np.zeros(count, np.int64)
    widths[: len(lines)] = [line.count(between) + 1 for line in islice(lines, count)]
    return widths


def _ragged(row: int, more_or_fewer: str, outline: Outline) -> InvalidInputError:
    return InvalidInputError(
        "ragged_rows",
        f"Row {row} has {more_or_fewer} cells than the {outline.width} columns. It may be cut "
        f"short, or a number or name may hold an unquoted {outline.separator!r}.",
    )


def _skipped_lines(head: list[bytes], outline: Outline, footer_lines: int) -> list[str]:
    above = enumerate(head[: outline.first_line])
    titles = sum(place != outline.header_line and bool(line.strip()) for place, line in above)
    skipped = {"title line": titles, "footer line": footer_lines}
    return [f"Skipped {counted(count, noun)}." for noun, count in skipped.items() if count]
