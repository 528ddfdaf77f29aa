"""Replacing a dataset's rows, and adding to them."""

from collections.abc import Sequence

import numpy as np

from barlens.datasets import chunks, merging
from barlens.datasets.info import DatasetInfo, time_and_close
from barlens.datasets.reading import last_position, positions_between
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.chunks import Chunk
from barlens.store.datasets import DatasetEdit


def replace_rows(
    edit: DatasetEdit, info: DatasetInfo, table: Table, encoded: Sequence[Chunk]
) -> DatasetInfo:
    """Keeps the stored symbol when `info` names none."""
    last = -1
    if edit.description is not None:
        stored = DatasetInfo.model_validate(edit.description)
        info = info.model_copy(update={"symbol": _agreed_symbol(stored, info.symbol)})
        last = last_position(stored)
    edit.describe(info.model_dump())
    edit.replace_chunks(0, last, encoded, chunks.first_times(table))
    return info


def add_rows(edit: DatasetEdit, reading: Reading, symbol: str | None) -> DatasetInfo:
    """Rewrites the chunks that the new rows overlap, and later ones only if their rows move."""
    info = DatasetInfo.model_validate(edit.description)
    changes: dict[str, object] = {"symbol": _agreed_symbol(info, symbol)}
    new = merging.fitted_to(info, reading)

    first, last = _overlapped_positions(edit, info, new)
    removed = edit.chunks(first, last)
    stored = chunks.decode(removed)
    merged = merging.merge(stored, new)
    added_rows = len(merged) - len(stored)
    if added_rows and last < last_position(info):
        moved = edit.chunks(last + 1, last_position(info))
        merged = merging.join(merged, chunks.decode(moved))
        removed, last = removed + moved, last_position(info)
    changes["spacing_seconds"] = merging.checked_spacing(info, stored, new, merged)

    added = chunks.encode(merged)
    changes["rows"] = info.rows + added_rows
    changes["sha256"] = chunks.revised_digest(info.sha256, first, removed, added)
    if first == 0:
        changes["first_time"], changes["first_close"] = time_and_close(merged, 0)
    if last == last_position(info):
        changes["last_time"], changes["last_close"] = time_and_close(merged, -1)
    info = info.model_copy(update=changes)
    edit.describe(info.model_dump())
    edit.replace_chunks(first, last, added, chunks.first_times(merged))
    return info


def _overlapped_positions(edit: DatasetEdit, info: DatasetInfo, new: Table) -> tuple[int, int]:
    if new.time is None:
        return last_position(info), last_position(info)
    return positions_between(edit, np.min(new.time), np.max(new.time))


def _agreed_symbol(stored: DatasetInfo, symbol: str | None) -> str | None:
    stored.source.require_symbol(symbol)
    return stored.symbol or symbol
