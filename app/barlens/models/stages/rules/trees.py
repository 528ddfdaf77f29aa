"""The buy and sell prefix trees, and the walk that finds each row's deciding rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Flags, Indices, Int32, blocks
from barlens.compute.backend import Compute
from barlens.compute.itemsets import ROWS_PER_WORD, Bitsets, ItemsetCounter, Itemsets, count_bits
from barlens.tensors import Tensor

SIDES = ("buy", "sell")
NO_ITEM = -1
NO_RULE = -1

# A walk holds this many words, one for each node and 64 rows, at once; or else a line a node.
_WALK_WORDS = 1 << 18
_CACHE_LINE_WORDS = 8

_Bits = TypeVar("_Bits", np.bool_, np.uint64)


@dataclass(frozen=True)
class PrefixTrees:
    """Both trees' nodes, breadth first. Node 0 is the root of buy, and node 1 of sell.

    A rule is the path from a root to a node. Buy's rules are numbered first, then sell's, each
    from the best down.
    """

    parent: Indices
    """(nodes,), ascending. A root's is -1."""

    item: Indices
    """(nodes,). A root's is -1."""

    rule_node: Indices
    """(rules,)"""

    @classmethod
    def from_paths(cls, paths: Sequence[Int32]) -> Self:
        """For each side: (rules, max_length) items, best rule first, padded with NO_ITEM."""
        node = np.repeat(np.arange(len(SIDES)), [len(side) for side in paths])
        parents, items = [np.full(len(SIDES), -1)], [np.full(len(SIDES), NO_ITEM)]
        for column in np.concatenate(paths).T:
            goes_on = column != NO_ITEM
            edges, child = np.unique(node[goes_on] << 32 | column[goes_on], return_inverse=True)
            node[goes_on] = sum(map(len, parents)) + child
            parents.append(edges >> 32)
            items.append(edges & 0xFFFFFFFF)
        return cls(np.concatenate(parents), np.concatenate(items), node)

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth below the roots."""
        starts = [len(SIDES)]
        while starts[-1] < len(self.parent):
            starts.append(int(np.searchsorted(self.parent, starts[-1])))
        return [slice(*ends) for ends in pairwise(starts)]

    @cached_property
    def side(self) -> Indices:
        """(nodes,): the root above each."""
        side = np.arange(len(self.parent))
        for level in self.levels:
            side[level] = side[self.parent[level]]
        return side

    @cached_property
    def used_items(self) -> Indices:
        """The items that a walk asks about, in the order that it takes them."""
        return np.unique(self.item[len(SIDES) :])

    def path(self, node: int) -> list[int]:
        """Its items, from the root down."""
        items = []
        while node >= len(SIDES):
            items.append(int(self.item[node]))
            node = self.parent[node]
        return items[::-1]

    def decide_one(self, holds: Flags) -> list[int]:
        """Each side's best matching rule, given which of `used_items` a row holds."""
        matched = self._reached(holds).take(self.rule_node)
        deciding = []
        for rules in self._rules_by_side:
            first = rules.start + int(matched[rules].argmax()) if rules.stop > rules.start else None
            deciding.append(first if first is not None and matched[first] else NO_RULE)
        return deciding

    def decide(self, bitsets: Bitsets, rows: int) -> Indices:
        """(rows, 2): each side's best matching rule, given the bitsets of `used_items`."""
        deciding = np.full((bitsets.shape[1], ROWS_PER_WORD, len(SIDES)), NO_RULE)
        for words, reached in self._walk(bitsets):
            for side, rules in enumerate(self._rules_by_side):
                rule, word, bit = _first_bits(reached.take(self.rule_node[rules], axis=0))
                deciding[words.start + word, bit, side] = rules.start + rule
        return deciding.reshape(-1, len(SIDES))[:rows]

    def decide_onnx(self, holds: Tensor) -> Iterator[Tensor]:
        """Each side's (rows, 1) deciding rules. `holds` ends with an item that every row holds."""
        places = np.where(self.item == NO_ITEM, len(self.used_items), self._item_places)
        for root, rules in enumerate(self._rules_by_side):
            # The root stands last, as a rule without conditions.
            nodes = np.append(self.rule_node[rules], root)
            matched = holds.take(places[nodes], axis=1)
            for _ in self.levels[1:]:
                nodes = np.maximum(self.parent[nodes], 0)
                matched &= holds.take(places[nodes], axis=1)
            numbers = np.append(np.arange(rules.start, rules.stop), NO_RULE)
            yield holds.constant(numbers).take(matched.astype(np.int32).apply("ArgMax", axis=1))

    def count(self, bitsets: Bitsets, compute: Compute) -> Indices:
        """(nodes,): the rows that reach each node below the roots, given the same bitsets."""
        # Ranking makes hundreds of small counts, for which a walk takes the fewest calls.
        if len(self.parent) * bitsets.shape[1] <= _WALK_WORDS:
            return count_bits(self._reached(bitsets)).astype(np.int64)
        counter, counts = ItemsetCounter(bitsets, compute), np.zeros(len(self.parent), np.int64)
        for level, itemsets in zip(self.levels, self._itemsets, strict=True):
            counts[level] = counter.count(itemsets)
        return counts

    @cached_property
    def _itemsets(self) -> list[Itemsets]:
        """Each level's paths, in the places of `used_items`."""
        itemsets, paths, above = [], np.empty((len(SIDES), 0), np.int32), 0
        for level in self.levels:
            parents, items = self.parent[level] - above, self._item_places[level].astype(np.int32)
            itemsets.append(Itemsets.from_pairs(paths, parents, items))
            paths, above = np.column_stack((paths[parents], items)), level.start
        return itemsets

    def _walk(self, bitsets: Bitsets) -> Iterator[tuple[slice, Bitsets]]:
        """For each block of words, the rows that reach each node."""
        nodes = len(self.parent)
        for words in blocks(bitsets.shape[1], nodes, max(_WALK_WORDS, nodes * _CACHE_LINE_WORDS)):
            yield words, self._reached(bitsets[:, words])

    def _reached(self, holds: NDArray[_Bits]) -> NDArray[_Bits]:
        """A row reaches a node if it reaches the parent and holds the node's item."""
        if not len(holds):
            return np.zeros((len(SIDES), *holds.shape[1:]), holds.dtype)
        reached = holds.take(self._item_places, axis=0)
        for level in self.levels[1:]:
            reached[level] &= reached.take(self.parent[level], axis=0)
        return reached

    @cached_property
    def _item_places(self) -> Indices:
        return np.searchsorted(self.used_items, self.item)

    @cached_property
    def _rules_by_side(self) -> tuple[slice, slice]:
        buy_rules = int(np.count_nonzero(self.side[self.rule_node] == 0))
        return slice(0, buy_rules), slice(buy_rules, len(self.rule_node))


def _first_bits(bitsets: Bitsets) -> tuple[Indices, Indices, Indices]:
    """For each row that is in any of the bitsets: the first that has it, its word and its bit."""
    seen = np.bitwise_or.accumulate(bitsets, axis=0)
    bitsets[1:] &= ~seen[:-1]
    places = np.flatnonzero(bitsets != 0)
    bits = np.flatnonzero(np.unpackbits(bitsets.take(places).view(np.uint8)).view(np.bool_))
    first, word = np.divmod(places[bits // ROWS_PER_WORD], bitsets.shape[1])
    return first, word, bits % ROWS_PER_WORD
