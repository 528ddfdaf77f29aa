"""Finds the separator, the header and the data among a text's first and last lines."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from barlens.market.column_names import find_roles
from barlens.market.files.cells import cell_kind, is_value
from barlens.market.files.sheet import no_rows, require_shape

SEPARATORS = "\t;|, "
_SAMPLE_LINES = 8
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|всего|合计|总计)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    cells: list[str]
    is_comment: bool = False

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
    names: list[str]
    """All empty without a header."""
    first_line: int
    """Of the data, from 0."""
    header_line: int | None
    sample: list[Line]
    """Some rows of the data."""

    @cached_property
    def value_columns(self) -> set[int]:
        return _value_columns(self.sample)

    @property
    def width(self) -> int:
        return len(self.names)

    def is_footer(self, text: str) -> bool:
        """A line of words or totals, and not a row of data with a bad cell."""
        line = split(text, self.separator)
        if line.is_comment or not line.filled_width:
            return True
        start = next(place for place, cell in enumerate(line.cells) if cell)
        if start not in line.words or self.width == 1:
            return False
        if _TOTAL.match(line.cells[start]):
            return start in self.value_columns or bool(_TOTAL.fullmatch(line.cells[start]))
        is_short = len(line.cells) < self.width
        if start not in self.value_columns and not is_short:
            return line.filled_width == 1
        return 2 * len(line.values) < len(self.value_columns)


def split(text: str, separator: str) -> Line:
    with suppress(csv.Error):
        # NumPy writes its header as a comment.
        lines = [text.removeprefix("# ")]
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])
        return Line([cell.strip() for cell in cells], text.startswith(("# ", "//")))
    return Line([text])


def find_outline(head: list[str], has_header: bool | None) -> Outline:
    """From the first lines of the text, and the user's word on whether one is a header."""
    sample = _data_sample(head)
    separator = _find_separator(sample, head[0]) if sample else ","
    rows = [line for text in sample if (line := split(text, separator)).values]
    if not rows:
        raise no_rows()
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row.cells) == width]
    value_columns = _value_columns(rows)
    above = _lines_above_data(head, separator, value_columns)
    header = _find_header(above, value_columns)
    if header is not None and has_header is not False:
        units = takewhile(lambda line: not line.values and width > 1, above[header + 1 :])
        first_line = header + 1 + len(list(units))
        return Outline(separator, above[header].cells, first_line, header, rows)
    if above and (names := _names_split_otherwise(head[len(above) - 1], width)):
        return Outline(separator, names, len(above), len(above) - 1, rows)
    # Rows with few values may still be data, as while indicators warm up.
    while above and len(above[-1].cells) == width and (has_header is False or not above[-1].words):
        above.pop()
    first = split(head[len(above)], separator)
    if has_header or (has_header is None and _numbers_its_columns(first, rows)):
        return Outline(separator, first.cells, len(above) + 1, len(above), rows)
    return Outline(separator, [""] * width, len(above), None, rows)


def _data_sample(head: list[str]) -> list[str]:
    """Lines with digits, from below any titles."""
    with_digits = [text for text in head if re.search(r"(?i)\d|true|false", text)]
    return with_digits[-_SAMPLE_LINES:]


def _find_separator(sample: list[str], first_line: str) -> str:
    """The one that leaves the most characters in cells that are numbers or times."""

    def score(separator: str) -> int:
        lines = [split(text, separator).cells for text in sample if separator in text]
        require_shape(1, max(map(len, lines), default=0), 0)
        if 2 * len(lines) < len(sample):
            return 0
        return sum(len(cell) for cells in lines for cell in cells[:100] if is_value(cell))

    scores = {separator: score(separator) for separator in SEPARATORS}
    # Spaces also stand inside cells, so they separate only where nothing else does.
    scores[" "] *= not any(scores[separator] for separator in SEPARATORS.strip(" "))
    best = max(scores, key=scores.__getitem__)
    # A name above cells such as 1,5 heads one column, and not two.
    is_one_column = best not in first_line and all(
        is_value(text.strip()) for text in sample if text != first_line
    )
    return best if scores[best] and not is_one_column else "\t"


def _value_columns(rows: list[Line]) -> set[int]:
    """Those that hold numbers or times at least as often as words."""
    values = Counter(place for row in rows for place in row.values)
    words = Counter(place for row in rows for place in row.words)
    return {place for place, count in values.items() if count >= words[place]}


def _lines_above_data(head: list[str], separator: str, value_columns: set[int]) -> list[Line]:
    above: list[Line] = []
    for text in head:
        line = split(text, separator)
        values, words = len(line.values & value_columns), len(line.words & value_columns)
        is_full = 2 * values > len(value_columns) or (values and "time" in line.kinds[:1])
        if is_full and values > words and not line.is_comment and not _names_time(line):
            return above
        above.append(line)
    # No row is mostly values, as when a column or two hold bad cells.
    return above[: max(place for place, line in enumerate(above) if line.values)]


def _names_time(line: Line) -> bool:
    """As a header such as `date,5,10,20` does."""
    return 0 in line.words and bool({"date", "time"} & find_roles(line.cells[:1]).keys())


def _find_header(above: list[Line], value_columns: set[int]) -> int | None:
    """The line that names the most columns, above all those of time and prices."""

    def merit(place: int) -> tuple[int, int]:
        line = above[place]
        words = {line.cells[column] for column in line.words}
        return 2 * (len(find_roles(line.cells)) + len(words)) + len(line.values), -place

    candidates = [
        place
        for place, line in enumerate(above)
        if 2 * len(line.words & value_columns) >= len(value_columns)
        or (_names_time(line) and line.values)
        or (line.words and line.filled_width > max(value_columns) and "time" not in line.kinds)
    ]
    return max(candidates, key=merit, default=None)


def _names_split_otherwise(text: str, width: int) -> list[str]:
    """Some terminals put tabs between the names and commas between the values."""
    lines = (split(text, separator) for separator in SEPARATORS)
    fitting = (line for line in lines if len(line.words) == len(line.cells) == width)
    return next((line.cells for line in fitting if len(find_roles(line.cells)) > 2), [])


def _numbers_its_columns(first: Line, rows: list[Line]) -> bool:
    """pandas heads unnamed columns 0, 1, 2…, after an empty cell if it writes its index."""
    has_index = first.cells[:1] == [""]
    numbers = first.cells[has_index:]
    if not numbers or numbers != [str(number) for number in range(len(numbers))]:
        return False
    fractions = sum(not cell.lstrip("-").isdigit() for cell in rows[-1].cells)
    return (has_index and bool(rows[-1].cells[0])) or (
        len(numbers) > 2 and 2 * fractions > len(numbers)
    )
