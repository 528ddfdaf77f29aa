"""A reply as named columns, its two encodings, and the limit on its size."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from barlens.errors import LimitError

Columns = dict[str, Any]
"""By field, an array or a list with an entry a row. An entry of a 2-D array is a list."""

# A spreadsheet may also start a cell after a semicolon, a tab or a line end.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_NEEDS_CARE = re.compile(r'[",;\t\r\n]|\x00\s*[=+\-@]')


class Reply(NamedTuple):
    fixed: dict[str, Any]
    """The fields that are the same for every row."""
    batches: Iterable[Columns]
    """The other fields, computed a batch of rows at a time."""
    is_single: bool
    csv_fields: tuple[str, ...]
    """In order. One that the reply lacks stays, empty, so that no column ever moves."""
    csv_names: Iterable[str] = ()
    """The header over the values of the last field, if that is a list."""

    def as_json(self) -> bytes:
        if self.is_single:
            (batch,) = self.batches
            fields = {name: column[0] for name, column in batch.items()}
        else:
            batches = list(self.batches)
            fields = {name: _joined([batch[name] for batch in batches]) for name in batches[0]}
        return _json(self.fixed | fields)

    def as_csv(self) -> Iterator[bytes]:
        """The header comes with the first batch, so that its errors precede any output."""
        names = list(self.csv_names)
        header = [*self.csv_fields[:-1], *names] if names else list(self.csv_fields)
        lines = [b",".join(_cells(header))]
        for batch in self.batches:
            rows = len(next(iter(batch.values())))
            columns = [
                _cells(batch[name]) if name in batch else _cells([self.fixed.get(name)]) * rows
                for name in self.csv_fields
            ]
            lines.extend(map(b",".join, zip(*columns, strict=True)))
            yield b"\n".join(lines) + b"\n"
            lines = []


def require_reply_size(numbers: int, max_numbers: int) -> None:
    if numbers > max_numbers:
        raise LimitError(
            "reply_too_large",
            f"The reply would hold {numbers:,} numbers, past BARLENS_MAX_REPLY_NUMBERS "
            f"({max_numbers:,}). Ask for fewer rows with `from` and `to`, or use ?format=csv.",
        )


def _json(value: Any) -> bytes:
    return orjson.dumps(value, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)


def _joined(parts: list[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain(*parts))


def _cells(column: Any) -> list[bytes]:
    """Numbers are spelled as in JSON, so both encodings give the same digits."""
    if isinstance(column[0], str):
        if _NEEDS_CARE.search("\0" + "\0".join(column)):
            column = map(_as_text, column)
        return list(map(str.encode, column))
    if np.ndim(column[0]):
        return [_json(row)[1:-1] for row in column]
    return _json(column)[1:-1].replace(b"null", b"").split(b",")


def _as_text(text: str) -> str:
    """Quoted for CSV, with an apostrophe before whatever a spreadsheet would run as a formula."""
    text = _FORMULA_START.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
