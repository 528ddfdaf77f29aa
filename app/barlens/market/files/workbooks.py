"""Excel workbooks and the tables of web pages as tab-separated text, to be read as any CSV is."""

import csv
import io
import re
from html.parser import HTMLParser

import fastexcel
import polars as pl

from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles, find_trade_roles
from barlens.market.files.sheet import Content, choose_part, no_rows

_PAGE = re.compile(rb"\s*<(?:!doctype|html|head|meta|body|table)\b", re.IGNORECASE)
_HEAD_ROWS = 100
_WIDEST_CELL = 50


def workbook_text(body: bytes, wanted_sheet: str | None) -> bytes:
    """Of the sheet that is named, or else the only one with prices, with trades or with cells."""
    try:
        book = fastexcel.read_excel(body)
        names = book.sheet_names
        if len(names) > 1 and wanted_sheet is None:
            merits = {name: _merit(_load(book, name, "string", _HEAD_ROWS)) for name in names}
            names = [name for name in names if merits[name] == max(merits.values())]
        name = choose_part(names, wanted_sheet, "sheets")
        texts, numbers = (_load(book, name, dtype) for dtype in ("string", "float"))
    except fastexcel.FastExcelError as error:
        raise InvalidInputError(
            "bad_file",
            "The workbook is damaged, or has a password. Save it as CSV, or without one.",
        ) from error
    if texts.is_empty():
        raise no_rows()
    columns = [_written_out(*pair) for pair in zip(texts, numbers, strict=True)]
    text = io.BytesIO()
    pl.DataFrame(columns).write_csv(text, include_header=False, separator="\t")
    return text.getvalue()


def _load(
    book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType, rows: int | None = None
) -> pl.DataFrame:
    return book.load_sheet(
        name, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype
    ).to_polars()


def _merit(head: pl.DataFrame) -> tuple[bool, bool]:
    rows = ([cell or "" for cell in row] for row in head.iter_rows())
    is_known = any(
        {"open", "high", "low"} <= find_roles(row).keys()
        or {"side", "profit"} <= find_trade_roles(row).keys()
        for row in rows
    )
    return is_known, not head.is_empty()


def _written_out(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel's text has only nine decimals, and gives a time of day a date."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text)
    # A time is a fraction of a day there, and sums of such fractions miss the second.
    is_near = text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.(99|00)\d$").fill_null(False)
    if is_near.any():
        times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False).dt.round("1s")
        text = times.dt.strftime("%Y-%m-%d %H:%M:%S").zip_with(is_near, text)
    return text.str.strip_prefix("1899-12-31 ")


def is_page(text: Content) -> bool:
    return _PAGE.match(text) is not None


def page_text(page: bytes) -> bytes:
    tables, text = _Tables(), io.StringIO()
    tables.feed(page.decode(errors="replace"))
    rows = ([" ".join(cell.split()) for cell in row] for row in tables.rows)
    csv.writer(text, delimiter="\t").writerows(rows)
    return text.getvalue().encode(errors="replace")


class _Tables(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self._place: int | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tr":
            self.rows.append([])
            self._place = None
        elif tag in ("td", "th") and self.rows:
            given = dict(attrs)
            # MetaTrader's reports carry cells that they do not show.
            self._place = None if "hidden" in (given.get("class") or "") else len(self.rows[-1])
            span = re.fullmatch(r"[1-9][0-9]?", given.get("colspan") or "")
            if self._place is not None:
                self.rows[-1] += [""] * (min(int(span[0]), _WIDEST_CELL) if span else 1)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th", "tr", "table"):
            self._place = None

    def handle_data(self, data: str) -> None:
        if self._place is not None:
            self.rows[-1][self._place] += data
