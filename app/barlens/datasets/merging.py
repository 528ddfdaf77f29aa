"""Whether new rows may join a dataset, and where they go among its rows."""

import numpy as np

from barlens.arrays import Times
from barlens.datasets.info import DatasetInfo
from barlens.errors import InvalidInputError
from barlens.market.column_names import list_names
from barlens.market.files import Reading
from barlens.market.spacing import (
    DAY,
    HOUR,
    bar_spacing,
    describe_spacing,
    require_spacing,
    wrong_spacing,
)
from barlens.market.table import Table
from barlens.market.times import MICROSECONDS, in_microseconds, iso_times

_BARS_THAT_SETTLE_SPACING = 32
_TIMEFRAMES = (300, 900, 1800, HOUR, 4 * HOUR, DAY)


def fitted_to(info: DatasetInfo, reading: Reading) -> Table:
    """The new rows under the dataset's column names."""
    columns = reading.table.columns
    if reading.named:
        # A text column is read as numbers when the new rows leave it blank.
        ignored = set(info.set_aside).difference(info.columns)
        columns = {name: values for name, values in columns.items() if name not in ignored}
    elif reading.table.kind == "bars":
        # Vendors differ in what follows the volume, so without names it has no place.
        columns = {name: values for name, values in columns.items() if name in info.columns}
    elif info.kind == "table" and len(columns) == len(info.columns):
        columns = dict(zip(info.columns, columns.values(), strict=True))
    new = Table(columns, reading.table.time)
    _require_fitting_columns(info, new)
    return new


def _require_fitting_columns(info: DatasetInfo, new: Table) -> None:
    """New bars may lack columns beyond the prices. A table's rows need every column."""
    if info.has_time != (new.time is not None):
        having, lacking = ("has", "have none") if info.has_time else ("has no", "have them")
        raise _mismatch(info, f"It {having} times, and the new rows {lacking}")
    missing = [name for name in info.columns if name not in new.columns]
    if missing and "table" in (info.kind, new.kind):
        raise _mismatch(info, f"The new rows lack {_listed(missing)}")
    known = set(info.columns)
    if unknown := [name for name in new.columns if name not in known]:
        raise _mismatch(info, f"It has no {_listed(unknown)}")


def merge(stored: Table, new: Table) -> Table:
    """In time order. A new bar overwrites the columns that it has of a bar at the same time."""
    if stored.time is None or new.time is None:
        return join(stored, new)
    if stored.kind == "table":
        order = np.argsort(np.concatenate([stored.time, new.time]), kind="stable")
        return join(stored, new).take(order)
    time = np.sort(np.concatenate([stored.time, new.time]), kind="stable")
    time = time[np.append(True, time[1:] != time[:-1])]
    stored_rows, new_rows = time.searchsorted(stored.time), time.searchsorted(new.time)
    columns = {name: np.full(len(time), np.nan) for name in stored.columns}
    for name, values in columns.items():
        values[stored_rows] = stored.columns[name]
        if name in new.columns:
            values[new_rows] = new.columns[name]
    return Table(columns, time)


def join(first: Table, second: Table) -> Table:
    columns = {
        name: np.concatenate([values, second.columns[name]])
        for name, values in first.columns.items()
    }
    if first.time is None or second.time is None:
        return Table(columns)
    return Table(columns, np.concatenate([first.time, second.time]))


def checked_spacing(info: DatasetInfo, stored: Table, new: Table, merged: Table) -> int | None:
    """The dataset's spacing after the merge. `stored` holds the rows around the new ones."""
    if info.kind == "table" or stored.time is None or new.time is None or merged.time is None:
        return None
    if not _is_settled(info, stored.time):
        return bar_spacing(merged.time)
    require_spacing(new.time, info.spacing_seconds)
    if info.spacing_seconds:
        _require_same_grid(stored.time, new.time, info.spacing_seconds)
    # One bar has no spacing of its own, and bars on a shifted grid have the right one. Both show
    # against their neighbours, as gaps of a length that the stored bars never have.
    first, last = merged.time.searchsorted(new.time[[0, -1]])
    seam = merged.time[max(first - 1, 0) : last + 2]
    if not np.isin(np.diff(seam), np.diff(stored.time)).all():
        require_spacing(seam, info.spacing_seconds)
    return info.spacing_seconds


def _require_same_grid(stored: Times, new: Times, spacing: int) -> None:
    """Catches what a few bars cannot show by their gaps alone."""
    stored_seconds, seconds = (in_microseconds(time) // MICROSECONDS for time in (stored, new))
    step = int(np.diff(seconds).min(initial=DAY + 1))
    is_timeframe = step in _TIMEFRAMES and step > spacing and not (seconds % step).any()
    # In a quiet market, short bars can be a few minutes apart by chance.
    passes_over_bars = len(new) > 1 and ((stored > new[0]) & (stored < new[1])).any()
    if is_timeframe and (passes_over_bars or step > HOUR):
        raise wrong_spacing(step, spacing)
    offsets = np.unique(stored_seconds % spacing)
    is_one_grid = spacing <= HOUR and len(offsets) == 1 and len(stored) >= _BARS_THAT_SETTLE_SPACING
    if is_one_grid and (seconds % spacing != offsets[0]).all():
        raise InvalidInputError(
            "wrong_spacing",
            f"The bar at {iso_times(new[:1])[0]} falls between the dataset's, which are "
            f"{describe_spacing(spacing)} apart. Send that timeframe, with each bar's open time.",
        )


def _is_settled(info: DatasetInfo, time: Times) -> bool:
    """A dataset's first two bars may lie either side of a weekend."""
    if info.rows >= _BARS_THAT_SETTLE_SPACING:
        return True
    spacing = np.timedelta64(info.spacing_seconds or 0, "s")
    return bool(np.count_nonzero(np.diff(time) == spacing) >= 2)


def _mismatch(info: DatasetInfo, fault: str) -> InvalidInputError:
    return InvalidInputError(
        "columns_mismatch",
        f"Dataset '{info.name}' holds {_listed(info.columns)}. {fault}. "
        "Send the same columns, or replace the dataset with PUT.",
    )


def _listed(names: list[str]) -> str:
    return f"{'column' if len(names) == 1 else 'columns'} {list_names(names)}"
