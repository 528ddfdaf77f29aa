"""A reply as named columns, its two encodings, and the limit on its size."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from barlens.errors import LimitError
from barlens.writers import csv_header, csv_rows, write_json

Columns = dict[str, Any]
"""By field, an array or a list with an entry a row. An entry of a 2-D array is a list."""

_FEWER_ROWS = "Ask for fewer rows with `from` and `to`, or use ?format=csv."


class Reply(NamedTuple):
    fixed: dict[str, Any]
    """The fields that are the same for every row."""
    batches: Iterable[Columns]
    """The other fields, computed a batch of rows at a time."""
    is_single: bool
    csv_fields: tuple[str, ...] = ()
    """In order. One that the reply lacks stays, empty, so that no column ever moves."""
    csv_names: Sequence[str] = ()
    """The header over the values of the last field, if that is a list."""
    csv_last: tuple[str, ...] = ()
    """Fields that follow even that."""

    def as_json(self) -> bytes:
        if self.is_single:
            (batch,) = self.batches
            fields = {name: column[0] for name, column in batch.items()}
        else:
            batches = list(self.batches)
            fields = {name: _joined([batch[name] for batch in batches]) for name in batches[0]}
        return write_json(self.fixed | fields)

    def as_csv(self) -> Iterator[bytes]:
        """The header comes with the first batch, so that its errors precede any output."""
        titles = [*self.csv_fields[:-1], *self.csv_names] if self.csv_names else self.csv_fields
        header = csv_header([*titles, *self.csv_last])
        for batch in self.batches:
            fields = self.fixed | batch
            yield header + csv_rows(map(fields.get, self.csv_fields + self.csv_last))
            header = b""


def require_reply_size(numbers: int, max_numbers: int, advice: str = _FEWER_ROWS) -> None:
    if numbers > max_numbers:
        raise LimitError(
            "reply_too_large",
            f"The reply would hold {numbers:,} numbers, past BARLENS_MAX_REPLY_NUMBERS "
            f"({max_numbers:,}). {advice}",
        )


def _joined(parts: list[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain(*parts))
