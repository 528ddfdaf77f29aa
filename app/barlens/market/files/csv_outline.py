"""Finds the separator, the header and the data among a text's titles and footers."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, starmap, takewhile

from barlens.market.column_names import find_roles
from barlens.market.feeds import looks_like_symbol
from barlens.market.files.sheet import cell_kind, is_value, no_rows, require_shape

_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 8
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|всего|合计|总计)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    cells: list[str]
    is_comment: bool = False
    end: int = 0
    """How many lines lead up to its end. A quoted cell may run over several."""

    @classmethod
    def of(cls, cells: list[str], end: int = 0) -> "Row":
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
class Outline:
    separator: str
    names: list[str] | None
    above: list[Row]
    """The rows before the data: titles, the header and units."""
    sample: list[Row]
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

    def is_footer(self, row: Row) -> bool:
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


def split(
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


def find_outline(lines: list[str], has_header: bool | None) -> Outline:
    """From the first lines of the text, and the user's word on whether one is a header."""
    separator = _find_separator(lines)
    head = list(split(lines, separator))
    last = (cells for cells, _ in reversed(head) if _may_be_data("".join(cells)))
    rows = [row for row in map(Row.of, islice(last, _SAMPLE_LINES)) if row.values]
    if not rows:
        raise no_rows()
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    rows = [row for row in reversed(rows) if len(row.cells) == width]
    value_columns = _value_columns(rows)
    above = _rows_above_data(starmap(Row.of, head), value_columns)
    header = _find_header(above, value_columns)
    if header is not None and has_header is not False:
        units = takewhile(lambda row: not row.values and width > 1, above[header + 1 :])
        return Outline(separator, above[header].cells, [*above[: header + 1], *units], rows)
    # Some terminals put tabs between the names and commas between the values.
    names = re.split(r"\s*[\t;|,]\s*", above[-1].cells[0]) if above and above[-1].words else []
    if len(names) == width and len(find_roles(names)) > 2:
        return Outline(separator, names, above, rows)
    # Rows with few values may still be data, as while indicators warm up.
    while above and len(above[-1].cells) == width and (has_header is False or not above[-1].words):
        above.pop()
    first = Row.of(*head[len(above)])
    if has_header or (has_header is None and _numbers_its_columns(first, rows)):
        return Outline(separator, first.cells, [*above, first], rows)
    return Outline(separator, None, above, rows)


def _find_separator(lines: list[str]) -> str:
    """The one that leaves the most characters in cells that are numbers or times."""
    sample = list(islice(filter(_may_be_data, reversed(lines)), _SAMPLE_LINES))

    def score(separator: str) -> int:
        holding = [line for line in sample if separator in line.strip(" ")]
        if not holding or 2 * len(holding) < len(sample):
            return 0
        rows = [cells for line in holding for cells, _ in split([line], separator)]
        require_shape(1, max(map(len, rows), default=0), 0)
        cells = (cell.strip() for row in rows for cell in row[:100])
        return sum(len(cell) for cell in cells if is_value(cell))

    scores = {separator: score(separator) for separator in _SEPARATORS.strip(" ")}
    # Spaces also stand inside cells, so they separate only where nothing else does.
    scores[" "] = 0 if any(scores.values()) else score(" ")
    best = max(scores, key=scores.__getitem__)
    # A name above cells such as 1,5 heads one column, and not two.
    is_one_column = not scores[best] or (
        len(next(split(lines, best), ([], 0))[0]) < 2
        and all(is_value(line.strip()) for line in sample if line != lines[0])
    )
    return "\t" if is_one_column else best


def _may_be_data(text: str) -> bool:
    return re.search(r"(?i)\d|true|false", text) is not None


def _value_columns(rows: list[Row]) -> set[int]:
    """Those that hold numbers or times at least as often as words."""
    values = Counter(place for row in rows for place in row.values)
    words = Counter(place for row in rows for place in row.words)
    return {place for place, count in values.items() if count >= words[place]}


def _rows_above_data(head: Iterable[Row], value_columns: set[int]) -> list[Row]:
    above: list[Row] = []
    for row in head:
        values, words = len(row.values & value_columns), len(row.words & value_columns)
        is_full = 2 * values > len(value_columns) or (values and "time" in row.kinds[:1])
        if is_full and values > words and not row.is_comment and not _names_time(row):
            return above
        above.append(row)
    # No row is mostly values, as when a column or two hold bad cells.
    return above[: max(place for place, row in enumerate(above) if row.values)]


def _names_time(row: Row) -> bool:
    """As a header such as `date,5,10,20` does."""
    return 0 in row.words and bool({"date", "time"} & find_roles(row.cells[:1]).keys())


def _find_header(above: list[Row], value_columns: set[int]) -> int | None:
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


def _numbers_its_columns(first: Row, rows: list[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2…, after an empty cell if it writes its index."""
    has_index = first.cells[:1] == [""]
    numbers = first.cells[has_index:]
    if not numbers or numbers != [str(number) for number in range(len(numbers))]:
        return False
    fractions = sum(not cell.lstrip("-").isdigit() for cell in rows[-1].cells)
    return (has_index and bool(rows[-1].cells[0])) or (
        len(numbers) > 2 and 2 * fractions > len(numbers)
    )
