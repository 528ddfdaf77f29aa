"""The one function from bars to feature rows, for training and for serving."""

from functools import lru_cache

import numpy as np

from barlens.arrays import Flags, Float64, Indices, blocks
from barlens.errors import InvalidInputError
from barlens.market.features.evaluation import NoOnnxFormError
from barlens.market.features.graph import Node
from barlens.market.features.recipe import Program, Recipe
from barlens.market.table import LARGEST_VALUE, PRICE_COLUMNS, Table
from barlens.market.times import MICROSECONDS, in_microseconds, iso_times
from barlens.tensors import Tensor, refuse_export


def bar_features(bars: Table, recipe: Recipe) -> "BarRows":
    """(len(bars) - bars_needed + 1, features). Row i ends at bar i + bars_needed - 1."""
    program = recipe.program
    program.require_columns(bars.columns)
    if len(bars) < program.bars_needed:
        raise InvalidInputError(
            "too_few_bars",
            f"{program.bars_needed} closed bars are needed, since the features look that far "
            f"back, but there are {len(bars)}.",
        )
    return BarRows(bars, program)


def onnx_features(bars: Tensor, columns: list[str], recipe: Recipe) -> Tensor:
    """(1, features) from (bars_needed, columns). The first column is the time, in seconds."""
    program = recipe.program
    leaves = {node: _column_onnx(bars, columns, node.settings[0]) for node in program.columns}
    if program.time:
        leaves[program.time] = bars.take(0, axis=1)
    try:
        return program.evaluation.onnx(bars.recording, leaves)
    except NoOnnxFormError as error:
        node, reason = error.args
        refuse_export(f"The formula {program.first_reader(node)!r} cannot be exported: {reason}")


def series_of(bars: Table, formula: str) -> Float64:
    """(bars,): one formula of the prices, with 0 until there are enough bars."""
    program, values = _program_of(formula), np.zeros(len(bars))
    if len(bars) >= program.bars_needed:
        values[program.bars_needed - 1 :] = BarRows(bars, program)[:][:, 0]
    return values


@lru_cache
def _program_of(formula: str) -> Program:
    return Recipe(base="none", add={"series": formula}).program


class BarRows:
    """Rows are built when asked for: held whole, they would be many times the size of the bars."""

    def __init__(self, bars: Table, program: Program) -> None:
        self._bars, self._program = bars, program
        self.shape = (len(bars) - program.bars_needed + 1, len(program.names))
        self._computed: Float64 | None = None
        self._checked: dict[range, Float64] = {}
        """The last block that `defined` built. For a live signal that is all there is to build."""

    def __getitem__(self, rows: slice | Indices, /) -> Float64:
        """An undefined value is NaN, or too large: see `defined`."""
        count = self.shape[0]
        if not isinstance(rows, slice):
            if len(rows) and not -count <= rows.min() <= rows.max() < count:
                raise IndexError(f"there are only {count} rows")
            return self._program.evaluation.rows(self._series, count, rows % count)
        wanted = range(count)[rows]
        if wanted.step != 1:
            return self[np.array(wanted, np.int64)]
        if (built := self._checked.get(wanted)) is not None:
            return built
        if wanted == range(count - 1, count):
            return self._program.evaluation.newest_row(self._leaves())
        return self._program.evaluation.rows(self._series, count, wanted)

    def defined(self, first: int = 0) -> Flags:
        """For each row from `first` on, whether every feature has a value."""
        defined = np.ones(self.shape[0] - first, np.bool_)
        if not self._program.always_defined:
            for part in blocks(len(defined), self.shape[1]):
                start, stop = first + part.start, first + part.stop
                rows = self[start:stop]
                self._checked = {range(start, stop): rows}
                defined[part] = _is_value(rows).all(axis=1)
        return defined

    def require_defined(self, row: int) -> Float64:
        """(1, features): that row. Negative counts from the end."""
        row %= self.shape[0]
        values = self[row : row + 1]
        if self._program.always_defined or (known := _is_value(values[0])).all():
            return values
        time = iso_times(self._bars.times[[row - self.shape[0]]])[0]
        raise InvalidInputError(
            "undefined_feature",
            f"The feature {self._program.names[known.argmin()]!r} has no value at the bar of "
            f"{time}: its formula reads an empty cell, divides by 0, or takes the log or root of "
            "too small a number. Fill the cell, or say what then holds with fill(x, 0).",
        )

    @property
    def _series(self) -> Float64:
        # In Python 3.11, `cached_property` would let only one instance at a time compute its own.
        if self._computed is None:
            self._computed = self._program.evaluation.series(self._leaves(), self.shape[0])
        return self._computed

    def _leaves(self) -> dict[Node, Float64]:
        bars = self._bars
        leaves = {node: _column(bars, node.settings[0]) for node in self._program.columns}
        if self._program.time:
            leaves[self._program.time] = in_microseconds(bars.times) / MICROSECONDS
        return leaves


def _column(bars: Table, name: str) -> Float64:
    """MetaTrader writes an empty cell as a huge number, which would pass any comparison."""
    values = bars.columns[name]
    return values if name in PRICE_COLUMNS else np.where(_is_value(values), values, np.nan)


def _column_onnx(bars: Tensor, columns: list[str], name: str) -> Tensor:
    values = bars.take(columns.index(name, 1), axis=1)
    return values if name in PRICE_COLUMNS else is_value_onnx(values).choose(values, np.nan)


def _is_value(values: Float64) -> Flags:
    return np.abs(values) <= LARGEST_VALUE


def is_value_onnx(values: Tensor) -> Tensor:
    return abs(values) <= LARGEST_VALUE
