"""Fits a rule set: mines all the rows, and calibrates on trial searches that saw only some."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Rows
from barlens.compute.backend import Compute
from barlens.compute.itemsets import Bitsets, pack_rows
from barlens.errors import LimitError
from barlens.models.progress import Progress
from barlens.models.rules.calibration import UNMATCHED, fit_calibration, rows_per_observation
from barlens.models.rules.found import Found
from barlens.models.rules.mining import Search
from barlens.models.rules.params import RuleParams
from barlens.models.rules.ranking import rank_rules
from barlens.models.rules.ruleset import RuleSet
from barlens.models.rules.sections import Codes, Sections, fit_sections
from barlens.models.rules.trees import NO_RULE, SIDES, PrefixTrees
from barlens.models.splits import spread_split

# The z of a lower bound that holds 19 times in 20.
_CAUTION = 1.645
# A small table holds out less at a time, or its trials would miss the rules that it has.
_SMALL_TABLE_ROWS = 300
_HELD_SHARE, _SMALL_HELD_SHARE = 0.3, 0.1
# Until this many rows have been held out, the held blocks move along and the trial is repeated.
_ENOUGH_HELD_ROWS = 5000


def fit_rules(
    values: Rows, labels: Flags, gap: int, params: RuleParams, compute: Compute, progress: Progress
) -> RuleSet:
    """From `values` (n, features) in their own units, and `labels` (n, 2), in time order."""
    sections, codes = fit_sections(values, params.sections, params.binning)
    splits = _trial_splits(len(labels), gap)
    miner = _Miner(sections, codes, labels, params, compute, progress, 1 + len(splits))
    found = miner.mine()
    trees = PrefixTrees.from_paths([side.paths for side in found])

    held_scores, held_labels = np.empty((0, len(SIDES))), labels[:0]
    for mined, held in splits:
        held_scores = np.concatenate([held_scores, miner.trial(mined, held)])
        held_labels = np.concatenate([held_labels, labels[held]])
    probabilities, unmatched = [], []
    for side, label in enumerate(labels.T):
        calibration = fit_calibration(
            held_scores[:, side],
            held_labels[:, side],
            label.mean(),
            rows_per_observation(label, gap),
        )
        probabilities.append(calibration.apply(found[side].scores))
        unmatched.append(calibration.unmatched)

    bitsets = sections.bitsets(codes, trees.used_items)
    matches, hits = _node_counts(trees, bitsets, labels)
    deciding = trees.decide(bitsets, len(labels))
    progress(1.0)
    return RuleSet(
        cuts=sections.cuts,
        cut_counts=sections.cut_counts,
        node_parent=trees.parent,
        node_item=trees.item,
        rule_node=trees.rule_node,
        node_matches=matches,
        node_hits=hits,
        rule_decided=np.bincount(deciding[deciding != NO_RULE], minlength=len(trees.rule_node)),
        rule_probability=np.concatenate(probabilities),
        unmatched_probability=np.array(unmatched),
    )


@dataclass
class _Miner:
    sections: Sections
    codes: Codes
    labels: Flags
    params: RuleParams
    compute: Compute
    progress: Progress
    runs: int
    searches_done: int = 0

    def mine(self) -> list[Found]:
        """Each side's rules on all the rows."""
        return [
            self._ranked(self.codes, label, None if self.params.prune else side)
            for side, label in zip(SIDES, self.labels.T, strict=True)
        ]

    def trial(self, mined: Indices, held: Indices) -> Float64:
        """(held, 2): the score of each held row's deciding rule, of those found in other rows."""
        codes = self.codes.take(mined, axis=1)
        found = [self._ranked(codes, label) for label in self.labels[mined].T]
        trees = PrefixTrees.from_paths([side.paths for side in found])
        bitsets = self.sections.bitsets(self.codes.take(held, axis=1), trees.used_items)
        scores = np.concatenate([*(side.scores for side in found), [UNMATCHED]])
        return scores[trees.decide(bitsets, len(held))]

    def _ranked(self, codes: Codes, label: Flags, complete_side: str | None = None) -> Found:
        """The best `max_rules`. If a side is named, leaving any of its rules out is an error."""
        params, searches = self.params, self.runs * len(SIDES)
        # A trial's rule gets the score that the same rates would earn on all the rows.
        caution = _CAUTION * math.sqrt(len(label) / len(self.labels))
        search = Search(self.sections, codes, label, params, caution, self.compute)
        batches = search.rules(lambda done: self.progress((self.searches_done + done) / searches))
        if complete_side:
            batches = _within_max_rules(batches, params.max_rules, complete_side)
        found = Found.best_of(batches, params.max_rules, params.max_length)
        self.searches_done += 1
        return rank_rules(found, self.sections, codes, label, caution, params.prune)


def _within_max_rules(batches: Iterator[Found], max_rules: int, side: str) -> Iterator[Found]:
    count = 0
    for batch in batches:
        count += len(batch)
        if count > max_rules:
            raise LimitError(
                "too_many_rules",
                f"There are more than max_rules ({max_rules:,}) {side} rules. Turn prune on, raise "
                "max_rules, min_support or min_confidence, or lower max_length.",
            )
        yield batch


def _trial_splits(rows: int, gap: int) -> list[tuple[Indices, Indices]]:
    """Pairs of rows to mine and rows to hold out. None if there are too few rows for both."""
    share = _HELD_SHARE if rows > _SMALL_TABLE_ROWS else _SMALL_HELD_SHARE
    mined, held = spread_split(rows, share, gap)
    if not len(mined) or not len(held):
        return []
    period = rows / (np.count_nonzero(np.diff(held) > 1) + 1)
    splits = []
    fresh = np.ones(rows, np.bool_)
    for trial in range(min(round(1 / share), math.ceil(_ENOUGH_HELD_ROWS / len(held)))):
        shift = round(trial * period * share)
        moved = (held + shift) % rows
        # Rounding can hold a row out twice, and it is still only one observation.
        if fresh[moved].any():
            splits.append(((mined + shift) % rows, moved[fresh[moved]]))
        fresh[moved] = False
    return splits


def _node_counts(trees: PrefixTrees, bitsets: Bitsets, labels: Flags) -> tuple[Indices, Indices]:
    """For each node: the rows that reach it, and those of them that have its tree's label."""
    matches = trees.count(bitsets)
    hits = np.choose(trees.side, [trees.count(bitsets & label) for label in pack_rows(labels.T)])
    matches[: len(SIDES)], hits[: len(SIDES)] = len(labels), labels.sum(axis=0)
    return matches, hits
