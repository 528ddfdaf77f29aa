"""The usable rows of a table, each with what followed it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from barlens.arrays import ChosenRows, Flags, Float64, Indices, Rows, Times
from barlens.errors import InvalidInputError
from barlens.market.column_names import list_names
from barlens.market.features.recipe import Recipe
from barlens.market.labels import forward_returns, fractal_cues, label_bars
from barlens.market.period import Period
from barlens.market.table import Table
from barlens.models.inputs import (
    column_of,
    complete_rows,
    feature_rows,
    history_rows,
    require_bars,
    require_usable,
    warm_up_rows,
)
from barlens.models.plan import Plan
from barlens.models.request import Column, Outcomes


@dataclass(frozen=True)
class Examples:
    """Every array has one entry an example, oldest first."""

    numbers: Indices
    """Each example's row in the table."""
    time: Times | None
    labels: Flags | None
    """(examples, 2): buy, sell."""
    target: Float64 | None
    returns: Float64 | None
    cues: Float64 | None
    """What the naive forecast of a fractal goes by."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: slice | Flags) -> Self:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in arrays.items() if v is not None})

    def before(self, later: "Examples", gap: int) -> Self:
        """Those that a model may learn from if it is to be scored on `later`."""
        stop = self.numbers.searchsorted(later.numbers[0] - gap)
        if self.time is not None and later.time is not None:
            # Where several symbols share each time, the gap counts times and not rows.
            firsts = np.flatnonzero(np.append(True, self.time[1:] != self.time[:-1]))
            kept_times = self.time[firsts].searchsorted(later.time[0]) - gap
            stop = min(stop, firsts[max(0, kept_times)])
        return self.take(slice(stop))

    @property
    def rows_per_time(self) -> int:
        """Above 1 in a table of several symbols, whose rows at one time move together."""
        if self.time is None:
            return 1
        return round(len(self) / (1 + np.count_nonzero(np.diff(self.time))))


@dataclass(frozen=True)
class Material:
    """A table, with the examples that a plan finds in it."""

    plan: Plan
    table: Table
    examples: Examples
    incomplete_rows: int
    """Left out for an empty feature or label."""

    def features(self) -> "ExampleFeatures":
        recipe = self.plan.recipe
        start = max(0, int(self.examples.numbers[0]) - history_rows(recipe))
        rows = feature_rows(self.table.take(slice(start, None)), self.plan.features, recipe)
        return ExampleFeatures(rows, start + warm_up_rows(recipe))


@dataclass(frozen=True)
class ExampleFeatures:
    rows: Rows
    first_number: int

    def of(self, examples: Examples) -> Rows:
        return ChosenRows(self.rows, examples.numbers - self.first_number)


def gather(
    plan: Plan, table: Table, period: Period, outcomes: Outcomes, target: Column | None = None
) -> Material:
    """Nothing after the period is seen, not even by a label. Bars before it warm indicators up."""
    if plan.recipe or plan.label:
        require_bars(table)
    wanted = period.rows_of(table)
    labels = _own_labels(table, outcomes) if outcomes.has_labels else None
    targets, returns = _values(table, "target", target), _values(table, "returns", outcomes.returns)
    table = table.take(slice(wanted.stop))

    candidates = np.arange(len(table)) >= max(wanted.start, warm_up_rows(plan.recipe))
    cues = None
    if labels is None and plan.label:
        recipe = plan.recipe or Recipe()
        labels = label_bars(table, plan.label, recipe)
        candidates &= ~np.isnan(labels[:, 0])
        cues = fractal_cues(table, recipe) if plan.label.type == "fractal" else None
    if returns is None and table.kind == "bars":
        returns = forward_returns(table, plan.horizon)

    usable = candidates & complete_rows(table, plan.features, plan.recipe)
    for known in (targets, *(() if labels is None else labels.T)):
        if known is not None:
            usable &= ~np.isnan(known[: len(table)])
    numbers = np.flatnonzero(usable)
    incomplete = int(np.count_nonzero(candidates)) - len(numbers)
    if not len(numbers):
        raise _no_examples(plan, table, incomplete)
    examples = Examples(
        numbers=numbers,
        time=None if table.time is None else table.time[numbers],
        labels=None if labels is None else labels[numbers] == 1,
        target=None if targets is None else targets[numbers],
        returns=None if returns is None else returns[numbers],
        cues=None if cues is None else cues[numbers],
    )
    return Material(plan, table, examples, incomplete)


def emptiest_columns(table: Table) -> str:
    counts = {name: int(np.isnan(values).sum()) for name, values in table.columns.items()}
    return list_names(sorted(filter(counts.get, counts), key=lambda name: -counts[name]), most=3)


def _no_examples(plan: Plan, table: Table, incomplete: int) -> InvalidInputError:
    if incomplete:
        return InvalidInputError(
            "too_few_rows",
            f"All {incomplete} rows have an empty feature or label. The emptiest columns are "
            f"{emptiest_columns(table)}: fill or `exclude` them.",
        )
    return InvalidInputError(
        "too_few_bars",
        f"The first example needs {warm_up_rows(plan.recipe) + 1} bars for its features and "
        f"{plan.horizon} more for its label, and the period gives none out of {len(table)} bars.",
    )


def _values(table: Table, field: str, column: Column | None) -> Float64 | None:
    if column is None:
        return None
    if isinstance(column, str):
        return column_of(table, column)
    if len(column) != len(table):
        raise InvalidInputError(
            "wrong_length",
            f"`{field}` has {len(column)} values, and the data has {len(table)} rows.",
        )
    values = np.array(column, np.float64)
    require_usable(values, f"{field}[{{}}]".format)
    return values


def _own_labels(table: Table, outcomes: Outcomes) -> Float64:
    """(rows, 2) as 0, 1 or NaN. A side that is not given never holds."""
    if outcomes.side is not None:
        side = _label_values(table, "side", outcomes.side, (-1, 0, 1))
        return np.maximum(np.column_stack([side, -side]), 0)
    buy = _label_values(table, "buy", outcomes.buy, (0, 1))
    return np.column_stack([buy, _label_values(table, "sell", outcomes.sell, (0, 1))])


def _label_values(
    table: Table, field: str, column: Column | None, allowed: tuple[int, ...]
) -> Float64:
    values = _values(table, field, column)
    if values is None:
        return np.zeros(len(table))
    wrong = np.flatnonzero(~np.isin(values, allowed) & ~np.isnan(values))
    if len(wrong):
        row = wrong[0]
        place = f"Row {row + 1} of {column!r}" if isinstance(column, str) else f"{field}[{row}]"
        raise InvalidInputError(
            "bad_label", f"{place} is {values[row]:g}, and `{field}` takes only {list(allowed)}."
        )
    return values
