"""A watch's forecasts, stored in pages of fixed-size entries that never change.

The newest entries lie in the watch's own row, so that a bar costs one write however long the
journal is. Times are in microseconds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Indices
from barlens.datasets import DatasetInfo
from barlens.market.times import iso_times
from barlens.store.transactions import AnyRow
from barlens.store.watches import Page, WatchView

# Pages are stored in this layout, so a change needs a migration.
ENTRY = np.dtype(
    [
        ("time", "<i8"),
        ("buy", "<f8"),
        ("sell", "<f8"),
        ("version", "<i4"),
        ("era", "<i4"),
        ("side", "i1"),
        ("late", "?"),
        ("unfamiliar", "?"),
        ("in_sample", "?"),
        ("doubt", "S28"),
    ]
)
EARLIEST, LATEST = -(1 << 62), 1 << 62

_FEWEST_IN_A_PAGE, _MOST_IN_A_PAGE = 28, 2048

Entries = NDArray[Any]
"""Of `ENTRY`, oldest first."""

NO_ENTRIES: Entries = np.empty(0, ENTRY)


def blank_entries(times: Indices) -> Entries:
    entries = np.zeros(len(times), ENTRY)
    entries["time"], entries["buy"], entries["sell"] = times, np.nan, np.nan
    return entries


def with_entries(watch: str, open_page: bytes, new: Entries) -> tuple[bytes, list[Page]]:
    """The open page after these entries, and the pages that they fill."""
    content = open_page + new.tobytes()
    if len(content) < _FEWEST_IN_A_PAGE * ENTRY.itemsize:
        return content, []
    entries = _in_order(content)
    parts = np.split(entries, range(_MOST_IN_A_PAGE, len(entries), _MOST_IN_A_PAGE))
    return b"", [
        Page(watch, int(part["time"][0]), int(part["time"][-1]), len(part), part.tobytes())
        for part in parts
    ]


def read_entries(
    view: WatchView,
    watch: AnyRow,
    first: int = EARLIEST,
    last: int = LATEST,
    most: int | None = None,
) -> Entries:
    """Those from `first` to `last`, inclusive, or the newest `most` of them."""
    if most is not None and most < watch.bars:
        found, begin = 0, LATEST
        for page in view.pages_before(watch.name, last, most // _FEWEST_IN_A_PAGE + 1):
            found, begin = found + page.entries, min(begin, page.first_time)
            if found >= most:
                first = max(first, begin)
                break
    entries = _in_order(b"".join([*view.pages(watch.name, first, last), watch.open_page]))
    start, stop = entries["time"].searchsorted([first, last + 1])
    return entries[start if most is None else max(start, stop - most) : stop]


def _in_order(content: bytes) -> Entries:
    entries = np.frombuffer(content, ENTRY)
    time = entries["time"]
    return entries if (time[1:] > time[:-1]).all() else entries[time.argsort(kind="stable")]


def newest_time(info: DatasetInfo) -> int:
    return int(np.datetime64(info.last_time, "us").astype(np.int64))


def iso_time(time: int) -> str:
    return iso_times(np.array([time], "datetime64[us]"))[0]
