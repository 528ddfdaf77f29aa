"""What a rule search learns, and how it answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from barlens.arrays import Flags, Float64, Indices, blocks, require_array
from barlens.compute.itemsets import pack_rows
from barlens.models.stages.rules.sections import MAX_SECTIONS, Sections
from barlens.models.stages.rules.trees import NO_RULE, SIDES, PrefixTrees
from barlens.schema import Schema
from barlens.tensors import Tensor

MAX_LENGTH = 10

_COMPARED_VALUES = 1 << 18
_SIDE_NUMBERS = np.arange(len(SIDES))


class Condition(Schema):
    """Holds where `low` <= value < `high`, in the feature's own units."""

    feature: str
    section: int
    """From 0."""

    low: float | None
    """Null in a feature's first section, which takes every lower value."""

    high: float | None
    """Null in a feature's last section, which takes every higher value."""


class Rule(Schema):
    side: Literal["buy", "sell"]
    conditions: list[Condition]
    support: float
    """The share of training rows that meet the conditions and have the label."""

    confidence: float
    """Of the training rows that meet the conditions, the share that have the label."""

    lift: float
    """The confidence over the label's base rate."""

    decides: float
    """The share of training rows for which this is the first of its side's rules that they meet."""

    probability: float
    """What such a row gets: unlike `confidence`, it is for those rows alone, and is calibrated."""


@dataclass(frozen=True)
class RuleSet:
    """The arrays of `Sections` and `PrefixTrees`, with counts and probabilities."""

    cuts: Float64
    cut_counts: Indices
    node_parent: Indices
    node_item: Indices
    rule_node: Indices

    node_matches: Indices
    """(nodes,): the training rows that hold the path's items. At a root, all of them."""

    node_hits: Indices
    """(nodes,): those of them that have the tree's label."""

    rule_decided: Indices
    """(rules,): the training rows that each decides."""

    rule_probability: Float64
    """(rules,)"""

    unmatched_probability: Float64
    """(2,): for a row that meets none of a side's rules."""

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.cuts, self.cut_counts)

    @cached_property
    def trees(self) -> PrefixTrees:
        return PrefixTrees(self.node_parent, self.node_item, self.rule_node)

    @cached_property
    def confidence(self) -> Float64:
        """(rules,)"""
        return self.node_hits[self.rule_node] / self.node_matches[self.rule_node]

    @property
    def rule_sides(self) -> list[int]:
        """For each rule, 0 for buy and 1 for sell."""
        sides: list[int] = self.trees.side[self.rule_node].tolist()
        return sides

    def predict(self, values: Float64) -> tuple[Float64, Indices]:
        """From (n, features): buy and sell's probabilities and deciding rules, each (n, 2)."""
        features, low, high = self._used_bounds
        if len(values) == 1:
            row = values[0].take(features)
            deciding = np.array([self.trees.decide_one((low <= row) & (row < high))])
        else:
            deciding = np.empty((len(values), len(SIDES)), np.int64)
            for block in blocks(len(values), len(features), _COMPARED_VALUES):
                columns = np.ascontiguousarray(values[block].T)[features]
                bitsets = pack_rows((low[:, None] <= columns) & (columns < high[:, None]))
                deciding[block] = self.trees.decide(bitsets, columns.shape[1])
        return self._probabilities[deciding, _SIDE_NUMBERS], deciding

    def onnx(self, values: Tensor) -> Tensor:
        """The probabilities of `predict`."""
        features, low, high = self._used_bounds
        # One more item, which every row holds.
        columns = values.take(np.append(features, 0), axis=1)
        holds = (columns >= np.append(low, -np.inf)) & (columns < np.append(high, np.inf))
        buy, sell = (
            values.constant(self._probabilities[:, side]).take(deciding)
            for side, deciding in enumerate(self.trees.decide_onnx(holds))
        )
        return buy.join(sell, axis=1)

    def describe(self, names: Sequence[str], numbers: Iterable[int] | None = None) -> list[Rule]:
        """These rules, or all: buy's from the best down, then sell's."""
        numbers = range(len(self.rule_node)) if numbers is None else numbers
        return [self._rule(number, names) for number in numbers]

    def check(self, width: int) -> None:
        """Raises ValueError unless these could be rules on `width` features."""
        self._check_sections(width)
        self._check_trees()
        for counts in self.node_hits, self.node_matches:
            require_array(counts, np.int64, len(self.node_parent))
        hits, matches, below = self.node_hits, self.node_matches, slice(len(SIDES), None)
        _require((hits >= 0) & (hits <= matches) & (matches > 0), "a node's counts are impossible")
        for counts in hits, matches:
            shrinks = counts[below] <= counts[self.node_parent[below]]
            _require(shrinks & (counts[below] > 0), "a node's counts do not fit its parent's")
        require_array(decided := self.rule_decided, np.int64, len(self.rule_node))
        _require((decided >= 0) & (decided <= matches[self.rule_node]), "a rule decides too much")
        require_array(self.rule_probability, np.float64, len(self.rule_node))
        require_array(self.unmatched_probability, np.float64, len(SIDES))
        chances = self._probabilities
        _require((chances >= 0) & (chances <= 1), "a probability is not between 0 and 1")

    def _check_sections(self, width: int) -> None:
        require_array(self.cut_counts, np.int64, width)
        _require((self.cut_counts >= 0) & (self.cut_counts < MAX_SECTIONS), "too many sections")
        require_array(self.cuts, np.float64, int(self.cut_counts.sum()))
        _require(self.sections.low < self.sections.high, "a feature's cuts do not rise")

    def _check_trees(self) -> None:
        nodes, roots = self.node_parent.size, len(SIDES)
        parent, item, rule_node = self.node_parent, self.node_item, self.rule_node
        for array, length in (
            (parent, max(nodes, roots)),
            (item, nodes),
            (rule_node, rule_node.size),
        ):
            require_array(array, np.int64, length)
        _require((parent[:roots] == -1) & (item[:roots] == -1), "the trees have no roots")
        parent, item = parent[roots:], item[roots:]
        _require((parent >= 0) & (parent < np.arange(roots, nodes)), "a node has no parent")
        _require(np.diff(parent) >= 0, "the nodes are not in breadth-first order")
        _require((item >= 0) & (item < len(self.sections.feature)), "a node has no such item")
        deepest = nodes - 1
        for _ in range(MAX_LENGTH):
            deepest = self.node_parent[deepest] if deepest >= roots else deepest
        _require(deepest < roots, "a tree is too deep")
        _require((rule_node >= roots) & (rule_node < nodes), "a rule has no such node")
        _require(np.bincount(rule_node) <= 1, "a rule is repeated")
        _require(np.diff(self.trees.side[rule_node]) >= 0, "buy's rules do not come first")

    def _rule(self, number: int, names: Sequence[str]) -> Rule:
        node = self.rule_node[number]
        root = self.trees.side[node]
        rows = self.node_matches[root]
        return Rule(
            side=SIDES[root],
            conditions=[self._condition(item, names) for item in self.trees.path(node)],
            support=self.node_hits[node] / rows,
            confidence=self.confidence[number],
            lift=self.confidence[number] / (self.node_hits[root] / rows),
            decides=self.rule_decided[number] / rows,
            probability=self.rule_probability[number],
        )

    def _condition(self, item: int, names: Sequence[str]) -> Condition:
        low, high = float(self.sections.low[item]), float(self.sections.high[item])
        return Condition(
            feature=names[self.sections.feature[item]],
            section=int(self.sections.section[item]),
            low=None if low == -np.inf else low,
            high=None if high == np.inf else high,
        )

    @cached_property
    def _used_bounds(self) -> tuple[Indices, Float64, Float64]:
        items, sections = self.trees.used_items, self.sections
        return sections.feature[items], sections.low[items], sections.high[items]

    @cached_property
    def _probabilities(self) -> Float64:
        """(rules + 1, 2), by deciding rule and side."""
        table = np.empty((len(self.rule_node) + 1, len(SIDES)))
        table[:NO_RULE], table[NO_RULE] = self.rule_probability[:, None], self.unmatched_probability
        return table


def _require(holds: Flags | np.bool_ | bool, otherwise: str) -> None:
    if not np.all(holds):
        raise ValueError(otherwise)
