"""Turns a table, or lists of numbers, into a model's unscaled feature rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from barlens.arrays import ChosenRows, Flags, Float64, Indices, Rows, Times, blocks
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles, list_names
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import BarRows, bar_features
from barlens.market.table import LARGEST_VALUE, Table
from barlens.market.times import is_recent, times_from_numbers

_FEW_VALUES = 10_000
_METATRADER_EMPTY_VALUE = 1.79e308


def require_usable(values: Float64, place: Callable[..., str]) -> None:
    """Refuses values too large to be data. `place` puts a value's indices into words."""
    # For one row, one call is quicker than three.
    if values.size < _FEW_VALUES and np.vdot(values, values) <= LARGEST_VALUE**2:
        return
    too_large = np.abs(values) > LARGEST_VALUE
    if not too_large.any():
        return
    position = tuple(np.argwhere(too_large)[0])
    cause = (
        "MetaTrader's EMPTY_VALUE: the indicator was not ready. Wait for it, or leave the row out."
        if abs(values[position]) >= _METATRADER_EMPTY_VALUE
        else f"past the limit of {LARGEST_VALUE:g}. Check how it was computed."
    )
    raise InvalidInputError(
        "value_too_large", f"{place(*position)} is {values[position]:g}, which is {cause}"
    )


def rows_as_matrix(rows: Sequence[Sequence[float]], width: int) -> Float64:
    for number, row in enumerate(rows):
        if len(row) != width:
            raise InvalidInputError(
                "wrong_width", f"rows[{number}] has {len(row)} values, and {width} are expected."
            )
    matrix = np.asarray(rows, np.float64)
    require_usable(matrix, "rows[{}][{}]".format)
    return matrix


def columns_as_table(columns: dict[str, Float64]) -> Table:
    """A column that is named as time, and holds epochs, is the rows' time and no feature."""
    roles, names = find_roles(list(columns)), list(columns)
    for name in (names[place] for place in roles.get("time", []) + roles.get("date", [])):
        time = times_from_numbers(columns[name])
        if len(columns) > 1 and is_recent(time).all():
            table = Table({other: columns[other] for other in names if other != name}, time)
            is_late = time[1:] <= time[:-1] if table.kind == "bars" else time[1:] < time[:-1]
            if is_late.any():
                raise InvalidInputError(
                    "bad_time",
                    f"The {name!r} of rows[{is_late.argmax() + 1}] is not after the row before. "
                    "Send `rows` oldest first.",
                )
            return table
    return Table(columns)


def column_of(table: Table, name: str) -> Float64:
    if name not in table.columns:
        by_lower_case = {known.lower(): known for known in table.columns}
        similar = get_close_matches(name.lower(), by_lower_case, n=1)
        hint = f" Did you mean {by_lower_case[similar[0]]!r}?" if similar else ""
        raise InvalidInputError(
            "unknown_column",
            f"The data has no numeric column {name!r}. It has {list_names(table.columns)}.{hint}",
        )
    values = table.columns[name]
    require_usable(values, lambda row: f"Row {row + 1} of column {name!r}")
    return values


def history_rows(recipe: Recipe | None) -> int:
    """After this many bars, features equal those from the whole history to the last digits."""
    return recipe.history if recipe else 0


def complete_rows(
    table: Table, features: Sequence[str], recipe: Recipe | None, wanted: range
) -> Indices:
    """The numbers of the wanted rows that have a value for every feature.

    Formulas are not computed here: `FeatureRows.defined` tells where they have no value.
    """
    if recipe:
        return np.arange(max(wanted.start, recipe.bars_needed - 1), wanted.stop)
    complete = np.ones(len(wanted), np.bool_)
    for name in features:
        complete &= ~np.isnan(column_of(table, name)[wanted.start : wanted.stop])
    return wanted.start + np.flatnonzero(complete)


@dataclass(frozen=True)
class FeatureRows:
    """Feature rows under the numbers of the table's rows that they belong to."""

    rows: Rows
    first_number: int

    def at(self, numbers: Indices) -> Rows:
        return ChosenRows(self.rows, numbers - self.first_number)

    def defined(self, numbers: Indices) -> Flags:
        """For some complete rows, oldest first: whether every formula has a value.

        If none of the rows passes, that is refused, naming a formula.
        """
        if not isinstance(self.rows, BarRows) or not len(numbers):
            return np.ones(len(numbers), np.bool_)
        rows = numbers - self.first_number
        defined: Flags = self.rows.defined(int(rows[0]))[rows - rows[0]]
        if not defined.any():
            self.rows.require_defined(int(rows[-1]))
        return defined


def feature_rows(
    table: Table, features: Sequence[str], recipe: Recipe | None, wanted: range
) -> FeatureRows:
    """Those of the wanted rows. No later row is read, and no more history than they need."""
    table = table.take(slice(max(0, wanted.start - history_rows(recipe)), wanted.stop))
    if recipe:
        require_bars(table)
    rows = bar_features(table, recipe) if recipe else column_matrix(table, features)
    return FeatureRows(rows, wanted.stop - rows.shape[0])


def column_matrix(table: Table, names: Sequence[str]) -> Float64:
    columns = [column_of(table, name) for name in names]
    matrix = np.empty((len(table), len(columns)))
    # By blocks, since writing a whole column across a wide matrix misses the cache on every row.
    for block in blocks(len(table), len(columns), 1 << 20):
        matrix[block] = np.array([column[block] for column in columns]).T
    return matrix


def emptiest_columns(table: Table) -> str:
    counts = {name: int(np.isnan(values).sum()) for name, values in table.columns.items()}
    return list_names(sorted(filter(counts.get, counts), key=lambda name: -counts[name]), most=3)


def require_bars(table: Table) -> Times:
    """Returns their times."""
    if table.time is None or table.kind != "bars":
        raise InvalidInputError(
            "not_bars",
            "This needs bars, with time, open, high, low and close, but the data is a table of "
            f"{list_names(table.columns)}.",
        )
    return table.time
