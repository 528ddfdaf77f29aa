"""Columns of the user's own that know the future."""

from collections.abc import Iterator, Sequence

import numpy as np

from barlens.arrays import Float64, Indices
from barlens.market.column_names import list_names
from barlens.market.quality.fault import Fault
from barlens.market.table import PRICE_COLUMNS, Table

_NEWEST_ROWS = 20_000
# A correlation with the coming return. The best real signals reach about 0.2.
_IMPLAUSIBLE = 0.5
# The share that an indicator of a longer timeframe reaches, of what that bar's own move would.
_UNSHIFTED = 0.6
_STANDARD_ERRORS = 7


def looking_ahead(
    table: Table, names: Sequence[str], rows: range, returns: Float64 | None, horizon: int
) -> Iterator[Fault]:
    """`returns` follow each of the table's rows over `horizon` rows. Only `rows` are tested."""
    names = [name for name in names if table.kind != "bars" or name not in PRICE_COLUMNS]
    if unfinished := [name for name in names if _ends_early(table.columns[name])]:
        yield Fault(
            "looks_ahead",
            f"Only the newest rows lack {list_names(unfinished)}, so it seems to be computed from "
            "later rows, as a centred average is. Shift it, or `exclude` it.",
            weight="doubt",
        )
    part = slice(max(rows.start, rows.stop - _NEWEST_ROWS), rows.stop)
    outcomes = [] if returns is None else [(returns[part], horizon)]
    close = table.columns["close"][part] if "close" in table.columns else None
    if close is not None and (table.time is None or np.diff(table.time[part]).all()):
        outcomes.append((np.diff(close, append=np.nan), 1))
    else:
        close = None
    prescient = [
        name
        for name in names
        if name not in unfinished
        and any(_foretells(table.columns[name][part], close, *each) for each in outcomes)
    ]
    if prescient:
        yield Fault(
            "looks_ahead",
            f"{list_names(prescient)} foretells returns better than anything real does. A value "
            "from a longer timeframe must be shifted to when its bar closed. Shift it, or "
            "`exclude` it.",
            weight="doubt",
        )


def _ends_early(values: Float64) -> bool:
    """Whether it is empty at the end for longer than it ever is after its first value."""
    if not np.isnan(values[-1]):
        return False
    known = np.flatnonzero(~np.isnan(values))
    return len(known) > 1 and bool(len(values) - known[-1] > np.diff(known).max())


def _foretells(values: Float64, close: Float64 | None, returns: Float64, horizon: int) -> bool:
    if _explains(values, [] if close is None else [close], returns, _IMPLAUSIBLE, horizon):
        return True
    starts, stops = _longer_bars(values)
    if not len(starts):
        return False
    length = float(np.mean(stops - starts))
    least, overlap = _UNSHIFTED * np.sqrt(1 - 1 / length), max(1, horizon / length)
    # The move of a longer bar's first row is known by then, and often holds a night's gap.
    known = [returns[np.maximum(starts - horizon, 0)]]
    if close is not None:
        known = [close[starts], close[starts - 1]]
    totals = np.append(0, np.nan_to_num(returns).cumsum())
    rest = totals[stops - 1] - totals[starts] if horizon < length - 1 else returns[starts]
    return _explains(values[starts], known, rest, least, overlap)


def _longer_bars(values: Float64) -> tuple[Indices, Indices]:
    """The rows at which each starts and stops, if the value changes at a fixed interval."""
    changes = 1 + np.flatnonzero(np.abs(np.diff(values)) > 0)
    runs = np.diff(changes)
    counts = np.bincount(runs, minlength=3)
    length = 2 + int(counts[2:].argmax())
    # A session cuts its first and last one short.
    regular = max(counts[::length].sum(), np.sort(counts)[-3:].sum())
    if counts[length] <= counts[1] or regular < 0.7 * len(runs):
        return changes[:0], changes[:0]
    # Two in a row may have the same value.
    bars = np.maximum(1, runs // length)
    within = np.arange(bars.sum()) - np.repeat(bars.cumsum() - bars, bars)
    starts = np.repeat(changes[:-1], bars) + length * within
    return starts, np.append(starts[1:], changes[-1])


def _explains(
    values: Float64, known: list[Float64], returns: Float64, least: float, overlap: float
) -> bool:
    """By regression on its last three values, which undoes most smoothing.

    Beside what is `known`, since a price level tells only by its distance from the close. What
    that alone explains does not count.
    """
    lags = [each[lag : len(each) - 2 + lag] for each in (*known, values) for lag in range(3)]
    if len(values) < 50:
        return False
    matrix = np.array([*lags, returns[2:]])
    matrix = matrix[:, ~np.isnan(matrix).any(axis=0)]
    if matrix.shape[1] < 50:
        return False
    # One wild return must not decide it.
    matrix[-1] = matrix[-1].clip(*np.quantile(matrix[-1], [0.01, 0.99]))
    matrix -= matrix.mean(axis=1, keepdims=True)
    matrix /= np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-300)
    products = matrix @ matrix.T

    def unexplained(count: int) -> float:
        weights = np.linalg.lstsq(products[:count, :count], products[:count, -1], rcond=1e-13)[0]
        return float(products[-1, -1] - weights @ products[:count, -1])

    without = unexplained(3 * len(known)) if known else products[-1, -1]
    needed = max(least**2, _STANDARD_ERRORS**2 * overlap / matrix.shape[1])
    return bool(
        without > 1e-9 * products[-1, -1] and unexplained(len(lags)) < (1 - needed) * without
    )
