"""Fits a rule set: mines all the rows, and calibrates on trial searches that saw only some."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Rows
from barlens.compute.backend import Compute
from barlens.compute.itemsets import count_bits, pack_rows
from barlens.errors import LimitError
from barlens.models.progress import Progress
from barlens.models.rules.calibration import UNMATCHED, fit_calibration, rows_per_observation
from barlens.models.rules.mining import Search
from barlens.models.rules.params import RuleParams
from barlens.models.rules.ranking import Found
from barlens.models.rules.ruleset import RuleSet
from barlens.models.rules.sections import Codes, Sections, fit_sections
from barlens.models.rules.trees import SIDES, PrefixTrees
from barlens.models.splits import spread_split

_CAUTION = 1.96
_HELD_SHARE = 0.3
# Until this many rows have been held out, the held blocks move along and the trial is repeated.
_ENOUGH_HELD_ROWS = 5000
_MOST_TRIALS = 3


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

    matches, hits = _node_counts(trees, sections, codes, labels)
    progress(1.0)
    return RuleSet(
        cuts=sections.cuts,
        cut_counts=sections.cut_counts,
        node_parent=trees.parent,
        node_item=trees.item,
        rule_node=trees.rule_node,
        node_matches=matches,
        node_hits=hits,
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
        return [self._best(self._within_max_rules(side)) for side in range(len(SIDES))]

    def trial(self, mined: Indices, held: Indices) -> Float64:
        """(held, 2): the score of each held row's deciding rule, of those found in other rows."""
        codes = self.codes.take(mined, axis=1)
        found = [self._best(self._search(codes, label)) for label in self.labels[mined].T]
        trees = PrefixTrees.from_paths([side.paths for side in found])
        bitsets = self.sections.bitsets(self.codes.take(held, axis=1), trees.used_items)
        scores = np.concatenate([*(side.scores for side in found), [UNMATCHED]])
        return scores[trees.decide(bitsets, len(held))]

    def _within_max_rules(self, side: int) -> Iterator[Found]:
        count = 0
        for batch in self._search(self.codes, self.labels[:, side]):
            count += len(batch)
            if count > self.params.max_rules and not self.params.prune:
                raise LimitError(
                    "too_many_rules",
                    f"There are more than max_rules ({self.params.max_rules:,}) {SIDES[side]} "
                    "rules. Turn prune on, raise max_rules, min_support or min_confidence, or "
                    "lower max_length.",
                )
            yield batch

    def _search(self, codes: Codes, label: Flags) -> Iterator[Found]:
        # A trial's rule gets the score that the same rates would earn on all the rows.
        caution = _CAUTION * math.sqrt(len(label) / len(self.labels))
        search = Search(self.sections, codes, label, self.params, caution, self.compute)
        searches = self.runs * len(SIDES)
        yield from search.rules(lambda done: self.progress((self.searches_done + done) / searches))
        self.searches_done += 1

    def _best(self, batches: Iterator[Found]) -> Found:
        return Found.best_of(batches, self.params.max_rules, self.params.max_length)


def _trial_splits(rows: int, gap: int) -> list[tuple[Indices, Indices]]:
    """Pairs of rows to mine and rows to hold out. None if there are too few rows for both."""
    mined, held = spread_split(rows, _HELD_SHARE, gap)
    if not len(mined) or not len(held):
        return []
    period = rows / (np.count_nonzero(np.diff(held) > 1) + 1)
    trials = min(_MOST_TRIALS, math.ceil(_ENOUGH_HELD_ROWS / len(held)))
    shifts = {round(trial * period / _MOST_TRIALS) for trial in range(trials)}
    return [((mined + shift) % rows, (held + shift) % rows) for shift in sorted(shifts)]


def _node_counts(
    trees: PrefixTrees, sections: Sections, codes: Codes, labels: Flags
) -> tuple[Indices, Indices]:
    """For each node: the rows that reach it, and those of them that have its tree's label."""
    label_bits = pack_rows(labels.T)
    matches, hits = np.zeros((2, len(trees.parent)), np.int64)
    for words, reached in trees.walk(sections.bitsets(codes, trees.used_items)):
        matches += count_bits(reached)
        hits += count_bits(reached & label_bits[trees.side, words])
    matches[: len(SIDES)], hits[: len(SIDES)] = len(labels), labels.sum(axis=0)
    return matches, hits
