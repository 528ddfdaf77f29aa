"""Computes a graph's features, in two phases so that rows need not be held.

First the series that look back in time are computed, each only as far back as it is read, and
kept end to end in one array. What remains is arithmetic within a row. It is done when rows are
asked for, with one NumPy call for many nodes that do the same thing.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from barlens.arrays import Float64, Indices, blocks
from barlens.errors import InvalidInputError
from barlens.market.features.graph import Node
from barlens.market.features.primitives import PRIMITIVES
from barlens.market.features.primitives.windows import sliding_windows
from barlens.tensors import Recording, Tensor

Tap = tuple[Node, int]
"""A series, and how many bars ago."""


class NoOnnxFormError(Exception):
    """With the node, and the reason."""


class _Step(NamedTuple):
    node: Node
    compute: Callable[..., Any]
    inputs: list[tuple[Node, int | None]]
    """Each with how many values it gives beyond the step's own. None to give it as it is."""
    extra: int | None
    """How many values it needs before the first row's. None for all that it can give."""
    spent: list[Node]
    """The series that no later step reads."""


class _Batch(NamedTuple):
    operation: str
    compute: Callable[..., Any]
    inputs: list[slice | Indices]
    outputs: slice


class Evaluation:
    """`nodes` has each node after its inputs."""

    def __init__(self, nodes: list[Node], outputs: list[Node]) -> None:
        in_series = _series_nodes(nodes)
        in_rows = [node for node in nodes if node not in in_series and _is_arithmetic(node)]
        groups = _alike(in_rows)
        # In the order of their use, most operands are neighbours, and need no gathering.
        operands = [each for group in groups for side in _sides(group) for each in side] + outputs
        given = dict.fromkeys(operands).keys() - set(in_rows)
        ordered = [node for node in dict.fromkeys(operands) if node in given]
        tapped = [node for node in ordered if node.constant is None]
        numbers = [node for node in ordered if node.constant is not None]
        lines = [*tapped, *numbers, *(node for group in groups for node in group)]
        line_of = {node: line for line, node in enumerate(lines)}

        def lines_of(some: list[Node]) -> slice | Indices:
            return _index([line_of[node] for node in some])

        self._lines = len(lines)
        self._numbers = np.array([node.constant for node in numbers])
        self._batches = [
            _Batch(
                group[0].operation,
                PRIMITIVES[group[0].operation].compute,
                [lines_of(side) for side in _sides(group)],
                slice(line_of[group[0]], line_of[group[-1]] + 1),
            )
            for group in groups
        ]
        self._outputs = np.array([line_of[node] for node in outputs])
        self._plan_series(nodes, [_tap(node) for node in tapped])

    def _plan_series(self, nodes: list[Node], taps: list[Tap]) -> None:
        lags: dict[Node, int] = defaultdict(int)
        for series, lag in taps:
            lags[series] = max(lags[series], lag)
        ends = np.cumsum(list(lags.values()), dtype=np.int64).tolist()
        # Each is kept from `place * rows + start`, with `lag` values before the first row's.
        self._kept = {
            series: (place, ends[place] - lag, lag)
            for place, (series, lag) in enumerate(lags.items())
        }
        self._all_lags = sum(lags.values())
        self._places = np.array([self._kept[series][0] for series, _ in taps], np.int64)
        self._starts = np.array([ends[self._kept[each][0]] - lag for each, lag in taps], np.int64)
        self._steps = _steps(nodes, lags)
        self._constants = {node: node.constant for node in nodes if node.constant is not None}

    @np.errstate(all="ignore")
    def series(self, leaves: Mapping[Node, Float64], rows: int) -> Float64:
        """What the newest `rows` rows are made from."""
        kept = np.empty(len(self._kept) * rows + self._all_lags)
        known: dict[Node, Any] = {**leaves, **self._constants}
        for node, compute, inputs, extra, spent in self._steps:
            if inputs:
                known[node] = compute(*_operands(known, inputs, extra, rows), *node.settings)
            if where := self._kept.get(node):
                start, size = where[0] * rows + where[1], rows + where[2]
                kept[start : start + size] = known[node][-size:]
            for each in spent:
                del known[each]
        return kept

    @np.errstate(all="ignore")
    def newest_row(self, leaves: Mapping[Node, Float64]) -> Float64:
        """(1, features). A live signal needs no more, and so only the ends of the series."""
        lines = np.empty(self._lines)
        lines[: len(self._starts)] = self.series(leaves, 1)[self._places + self._starts]
        return self._complete(lines, self._numbers)[None]

    @np.errstate(all="ignore")
    def rows(self, kept: Float64, rows: int, wanted: range | Indices) -> Float64:
        """The `wanted` of the `rows` that `kept` was made for. A range must go in steps of 1."""
        starts = self._places * rows + self._starts
        taps = len(starts)
        result = np.empty((len(wanted), len(self._outputs)))
        for block in blocks(len(wanted), self._lines):
            part = wanted[block]
            lines = np.empty((self._lines, len(part)))
            if not isinstance(part, range):
                lines[:taps] = kept[starts[:, None] + part]
            elif taps:
                lines[:taps] = sliding_windows(kept, len(part))[starts + part.start]
            result[block] = self._complete(lines, self._numbers[:, None]).T
        return result

    def onnx(self, recording: Recording, leaves: Mapping[Node, Tensor]) -> Tensor:
        """`newest_row`, for an exported file. It may raise `NoOnnxFormError`."""
        known = {**leaves, **{node: recording.constant(n) for node, n in self._constants.items()}}
        for node, _, inputs, extra, _ in self._steps:
            if inputs:
                operands = _operands(known, inputs, extra, 1)
                try:
                    known[node] = PRIMITIVES[node.operation].onnx(*operands, *node.settings)
                except InvalidInputError as error:
                    raise NoOnnxFormError(node, error.detail) from None
        lines = recording.constant(self._numbers)
        if self._kept:
            first, *rest = (known[series][-1 - lag :] for series, (*_, lag) in self._kept.items())
            lines = first.join(*rest).take(self._places + self._starts).join(lines)
        numbers = np.arange(self._lines)
        for batch in self._batches:
            sides = (lines.take(numbers[each]) for each in batch.inputs)
            lines = lines.join(PRIMITIVES[batch.operation].onnx(*sides))
        return lines.take(self._outputs[None])

    def _complete(self, lines: Float64, numbers: Float64) -> Float64:
        """The features' lines, from those of the series. A line has a node's value in each row."""
        lines[len(self._starts) :][: len(numbers)] = numbers
        for _, compute, inputs, outputs in self._batches:
            if isinstance(compute, np.ufunc):
                compute(*[lines[each] for each in inputs], out=lines[outputs])
            else:
                lines[outputs] = compute(*[lines[each] for each in inputs])
        return lines.take(self._outputs, axis=0)


def _is_arithmetic(node: Node) -> bool:
    return bool(node.inputs) and PRIMITIVES[node.operation].reach is None


def _tap(node: Node) -> Tap:
    return (node.inputs[0], node.settings[0]) if node.operation == "lag" else (node, 0)


def _series_nodes(nodes: list[Node]) -> set[Node]:
    """Those whose earlier values are read."""
    found: set[Node] = set()
    for node in reversed(nodes):
        if node in found or not _is_arithmetic(node):
            found.update(node.inputs)
    return found


def _alike(nodes: list[Node]) -> list[list[Node]]:
    """Groups that can each be done in one call, in a working order.

    The node with the longest way still to go is next, with all like it whose inputs are ready.
    """
    height: dict[Node, int] = defaultdict(int)
    for node in reversed(nodes):
        for each in node.inputs:
            height[each] = max(height[each], height[node] + 1)
    waiting, groups = dict.fromkeys(nodes), []
    while waiting:
        ready = [node for node in waiting if waiting.keys().isdisjoint(node.inputs)]
        operation = max(ready, key=height.__getitem__).operation
        groups.append([node for node in ready if node.operation == operation])
        for node in groups[-1]:
            del waiting[node]
    return groups


def _sides(group: list[Node]) -> list[list[Node]]:
    """All the first inputs, all the second…"""
    return [list(side) for side in zip(*(node.inputs for node in group), strict=True)]


def _index(lines: list[int]) -> slice | Indices:
    first = lines[0]
    if lines == list(range(first, first + len(lines))):
        return slice(first, first + len(lines))
    return slice(first, first + 1) if set(lines) == {first} else np.array(lines)


def _steps(nodes: list[Node], lags: Mapping[Node, int]) -> list[_Step]:
    extras: dict[Node, float] = dict(lags)
    steps: list[_Step] = []
    for node in reversed(nodes):
        if node not in extras or node.constant is not None:
            continue
        inputs = _reaches(node)
        spent = [each for each in dict(inputs) if each not in extras]
        for each, more in inputs:
            need = math.inf if more is None else extras[node] + more
            extras[each] = max(extras.get(each, 0), need)
        extra = None if extras[node] == math.inf else int(extras[node])
        compute = PRIMITIVES[node.operation].compute if inputs else np.asarray
        steps.append(_Step(node, compute, inputs, extra, spent))
    read = {each for step in steps for each, _ in step.inputs}
    for step in steps:
        step.spent.extend({step.node} - read)
    return steps[::-1]


def _reaches(node: Node) -> list[tuple[Node, int | None]]:
    if not node.inputs:
        return []
    primitive = PRIMITIVES[node.operation]
    reach = primitive.reach(*node.settings) if primitive.reach else 0
    return [
        (each, None if primitive.reads_all or each.constant is not None else 0 if place else reach)
        for place, each in enumerate(node.inputs)
    ]


def _operands(
    known: Mapping[Node, Any], inputs: list[tuple[Node, int | None]], extra: int | None, rows: int
) -> list[Any]:
    size = _most_values(known, inputs) if extra is None else rows + extra
    return [known[each] if more is None else known[each][-size - more :] for each, more in inputs]


def _most_values(known: Mapping[Node, Any], inputs: list[tuple[Node, int | None]]) -> int:
    size = min([len(known[each]) - more for each, more in inputs if more is not None], default=1)
    if size < 1:
        raise InvalidInputError(
            "wrong_spacing", "These bars are closer together than the recipe's. Send its timeframe."
        )
    return size
