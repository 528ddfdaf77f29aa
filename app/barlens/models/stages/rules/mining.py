"""Finds one side's rules, a length at a time.

Itemsets grow only while they are frequent among the label's own rows. The other rows are counted
only for those that are.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Int32
from barlens.compute.backend import Compute
from barlens.compute.itemsets import ROWS_PER_WORD, ItemsetCounter, Itemsets, count_bits
from barlens.errors import LimitError
from barlens.models.stages.fitting import Progress
from barlens.models.stages.rules.sections import Codes, Sections
from barlens.models.stages.rules.stage import RuleParams
from barlens.models.stages.rules.trees import NO_ITEM
from barlens.models.statistics import lower_bound

# Itemsets are counted about this many at a time, which bounds the memory that a level takes.
_BATCH = 1 << 20

# Among few candidates, a rule's lower bound is one that holds 19 times in 20. The luckiest of many
# has a z² of about 2 ln(candidates). Ours grows a little slower, because candidates overlap and
# calibration catches the rest.
_LEAST_Z = 1.645
_FEW_CANDIDATES = 100
_Z_SQUARED_GROWTH = 1.5

MAX_CANDIDATES = 200_000_000
MAX_CANDIDATE_WORDS = 200_000_000_000
MAX_KEPT_ITEMSETS = 4_000_000


@dataclass(frozen=True)
class Found:
    """Some rules of one side."""

    paths: Int32
    """(rules, max_length): items in descending support, padded with NO_ITEM."""

    scores: Float64

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def best_of(cls, batches: Iterable[Self], most: int, max_length: int) -> Self:
        """Highest score first, and earlier first among equals. Holds few more than `most`."""
        held = [cls(np.empty((0, max_length), np.int32), np.empty(0))]
        for batch in batches:
            held.append(batch)
            if sum(map(len, held)) > 2 * most:
                held = [cls._merged(held, most)]
        return cls._merged(held, most)

    @classmethod
    def _merged(cls, batches: list[Self], most: int) -> Self:
        scores = np.concatenate([batch.scores for batch in batches])
        order = np.argsort(-scores, kind="stable")[:most]
        return cls(np.concatenate([batch.paths for batch in batches])[order], scores[order])


@dataclass(frozen=True)
class _Level:
    """The frequent itemsets of one length, in lexical order."""

    itemsets: Int32
    """(itemsets, length)"""

    parents: Int32
    """Each one without its last item, as a number in the level before."""

    confidence: Float64

    def find(self, parents: Indices, items: Int32) -> Indices:
        return np.searchsorted(self._keys, parents << 32 | items)

    @cached_property
    def _keys(self) -> Indices:
        return self.parents.astype(np.int64) << 32 | self.itemsets[:, -1]


class Search:
    """`codes` and `label` cover the same rows. They are this `share` of the training rows."""

    def __init__(
        self,
        sections: Sections,
        codes: Codes,
        label: Flags,
        params: RuleParams,
        share: float,
        compute: Compute,
    ) -> None:
        self._params = params
        self._share = share
        self._rows = len(label)
        self._least_hits = _least_hits(params.min_support, self._rows)
        self.budget = SearchBudget(words=-(-self._rows // ROWS_PER_WORD))

        varying = np.flatnonzero(sections.cut_counts[sections.feature])
        labelled = sections.bitsets(codes.compress(label, axis=1), varying)
        hits = count_bits(labelled)
        # Rarest first: a rare item's few frequent pairs then make few longer candidates.
        order = np.argsort(hits, kind="stable")[np.count_nonzero(hits < self._least_hits) :]
        self._items = varying[order].astype(np.int32)
        others = sections.bitsets(codes.compress(~label, axis=1), self._items)
        self._labelled = ItemsetCounter(labelled[order], compute)
        self._others = ItemsetCounter(others, compute)

        base_rate = np.array([np.count_nonzero(label) / self._rows])
        self._levels = [_Level(np.empty((1, 0), np.int32), np.zeros(1, np.int32), base_rate)]

    @property
    def bound_z(self) -> float:
        """The z of a rule's lower bound, given how many itemsets have been tried so far.

        A rule gets the bound that the same rates would earn on all the training rows.
        """
        excess = math.log(max(1, self.budget.candidates / _FEW_CANDIDATES))
        return math.sqrt(self._share * (_LEAST_Z**2 + _Z_SQUARED_GROWTH * excess))

    def rules(self, progress: Progress) -> Iterator[Found]:
        """In batches, shorter rules first. Raises LimitError before a level that is too large."""
        for length in range(1, self._params.max_length + 1):
            begin, end, extensions = self._candidates()
            total = int(np.sum(end - begin, dtype=np.int64))
            if not total:
                return
            self.budget.spend(total, length)
            prefixes = self._levels[-1].itemsets
            grown = []
            for batch in _batches(end - begin):
                candidates = Itemsets(prefixes[batch], extensions, begin[batch], end[batch])
                parents, items, hits, matches = self._count_frequent(candidates)
                parents += batch.start
                if length < self._params.max_length:
                    self.budget.keep(len(items), length)
                    grown.append((parents, items, hits / matches))
                yield self._rules_among(parents, items, hits, matches)
                # The last level is nearly all of the work.
                progress(batch.stop / len(prefixes) if length == self._params.max_length else 0.0)
            if grown:
                parents, items, confidence = map(np.concatenate, zip(*grown, strict=True))
                itemsets = np.column_stack([prefixes[parents], items])
                self._levels.append(_Level(itemsets, parents, confidence))

    def _candidates(self) -> tuple[Int32, Int32, Int32]:
        """Each of the longest itemsets so far is extended by its later siblings' last items."""
        level = self._levels[-1]
        if len(self._levels) == 1:
            items = np.arange(len(self._items), dtype=np.int32)
            return np.zeros(1, np.int32), np.array([len(items)], np.int32), items
        begin = np.arange(1, len(level.parents) + 1, dtype=np.int32)
        end = np.cumsum(np.bincount(level.parents), dtype=np.int32)[level.parents]
        return begin, end, np.ascontiguousarray(level.itemsets[:, -1])

    def _count_frequent(self, candidates: Itemsets) -> tuple[Int32, Int32, Int32, Int32]:
        """Of the frequent ones: prefix number, last item, rows with the label, and all rows."""
        hits = self._labelled.count(candidates)
        frequent = np.flatnonzero(hits >= self._least_hits)
        parents, items = candidates.expand(frequent)
        misses = self._others.count(Itemsets.from_pairs(candidates.prefixes, parents, items))
        hits = hits[frequent]
        return parents, items, hits, hits + misses

    def _rules_among(self, parents: Int32, items: Int32, hits: Int32, matches: Int32) -> Found:
        kept = np.flatnonzero(is_confident(hits, matches, self._rows, self._params.min_confidence))
        bounds = lower_bound(hits[kept], matches[kept], self.bound_z)
        itemsets = np.column_stack([self._levels[-1].itemsets[parents[kept]], items[kept]])
        if self._params.prune:
            clear = self._beating_shorter_rules(itemsets, bounds)
            bounds, itemsets = bounds[clear], itemsets[clear]
        paths = np.full((len(bounds), self._params.max_length), NO_ITEM, np.int32)
        paths[:, : itemsets.shape[1]] = self._items[itemsets[:, ::-1]]
        return Found(paths, bounds)

    def _beating_shorter_rules(self, itemsets: Int32, bounds: Float64) -> Indices:
        """Those whose bound passes the confidence of every subset, the empty one included."""
        left = np.arange(len(itemsets))
        length = itemsets.shape[1]
        for shorter in range(length):
            for places in combinations(range(length), shorter):
                if len(left):
                    left = left[bounds[left] > self._confidence(itemsets[left][:, places])]
        return left

    def _confidence(self, itemsets: Int32) -> Float64:
        """Of itemsets that are in a finished level."""
        numbers = np.zeros(len(itemsets), np.int64)
        for level, items in zip(self._levels[1:], itemsets.T, strict=False):
            numbers = level.find(numbers, items)
        return self._levels[itemsets.shape[1]].confidence[numbers]


def is_confident(hits: Int32, matches: Int32, rows: int, min_confidence: float) -> Flags:
    """Goes from supports back to counts as mlxtend does, so as to round the same way in a tie."""
    return (hits / rows * rows) / (matches / rows * rows) >= min_confidence


def _least_hits(min_support: float, rows: int) -> int:
    """Rounds as mlxtend's FP-growth does, which tests both the count and the share."""
    count = math.ceil(min_support * rows)
    return count if count / rows >= min_support else count + 1


def _batches(sizes: Int32) -> Iterator[slice]:
    """Consecutive slices whose sizes add up to about one batch each."""
    starts = np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // _BATCH)) + 1
    return (slice(*ends) for ends in pairwise([0, *starts.tolist(), len(sizes)]))


@dataclass
class SearchBudget:
    """For one side's search in bitsets of this many words."""

    words: int
    candidates: int = 0
    kept: int = 0

    def spend(self, candidates: int, length: int) -> None:
        """Call before counting them."""
        self.candidates += candidates
        most = min(MAX_CANDIDATES, MAX_CANDIDATE_WORDS // self.words)
        if self.candidates > most:
            raise _too_large(
                f"Rules of {length} conditions need {self.candidates:,} itemsets counted, and the "
                f"limit on this many rows is {most:,}",
                length,
            )

    def keep(self, itemsets: int, length: int) -> None:
        """Call before holding frequent itemsets for the next level."""
        self.kept += itemsets
        if self.kept > MAX_KEPT_ITEMSETS:
            cause = f"Over {MAX_KEPT_ITEMSETS:,} itemsets of up to {length} conditions are frequent"
            raise _too_large(cause, length + 1)


def _too_large(cause: str, length: int) -> LimitError:
    return LimitError(
        "search_too_large",
        f"{cause}. Raise min_support, lower max_length to {max(1, length - 1)}, or use fewer "
        'features: "select": {"top": 8} keeps the best.',
    )
