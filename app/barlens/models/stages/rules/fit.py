"""Fits a rule set: mines all the rows, and calibrates on trial searches that saw only some."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, MappedRows, Rows
from barlens.compute.backend import Compute
from barlens.compute.itemsets import Bitsets, pack_rows
from barlens.errors import LimitError
from barlens.models.stages.fitting import Fitting, Progress, part_of_step
from barlens.models.stages.frel.stage import Selection
from barlens.models.stages.rules.calibration import UNMATCHED, Trials, trial_splits
from barlens.models.stages.rules.mining import Found, Search
from barlens.models.stages.rules.ranking import rank_rules
from barlens.models.stages.rules.ruleset import RuleSet
from barlens.models.stages.rules.sections import Codes, Sections, fit_sections
from barlens.models.stages.rules.stage import RuleParams, Rules
from barlens.models.stages.rules.trees import NO_RULE, SIDES, PrefixTrees


def fit_rule_stage(fitting: Fitting, progress: Progress) -> Rules:
    values = fitting.features
    if selection := fitting.pipeline.find(Selection):
        values = MappedRows(values, lambda raw: raw[:, selection.kept], len(selection.kept))
    params = RuleParams(**fitting.params)
    ruleset, trials = fit_rules(
        values, fitting.labels, fitting.gap, params, fitting.compute, progress
    )
    fitting.validate = trials.validated
    fitting.facts["rules"] = len(ruleset.confidence)
    return Rules(ruleset)


def fit_rules(
    values: Rows, labels: Flags, gap: int, params: RuleParams, compute: Compute, progress: Progress
) -> tuple[RuleSet, Trials]:
    """From `values` (n, features) in their own units, and `labels` (n, 2), in time order."""
    sections, codes = fit_sections(values, params.sections, params.binning)
    miner = _Miner(sections, codes, labels, params, compute)
    found = miner.mine(part_of_step(progress, 0, 2))
    trials = _try_out(miner, gap, part_of_step(progress, 1, 2))
    calibrations = trials.calibrations(trials.rows)

    trees = PrefixTrees.from_paths([side.paths for side in found])
    bitsets = sections.bitsets(codes, trees.used_items)
    matches, hits = _node_counts(trees, bitsets, labels, compute)
    deciding = trees.decide(bitsets, len(labels))
    progress(1.0)
    ruleset = RuleSet(
        cuts=sections.cuts,
        cut_counts=sections.cut_counts,
        node_parent=trees.parent,
        node_item=trees.item,
        rule_node=trees.rule_node,
        node_matches=matches,
        node_hits=hits,
        rule_decided=np.bincount(deciding[deciding != NO_RULE], minlength=len(trees.rule_node)),
        rule_probability=np.concatenate(
            [each.apply(side.scores) for each, side in zip(calibrations, found, strict=True)]
        ),
        unmatched_probability=np.array([each.unmatched for each in calibrations]),
    )
    return ruleset, trials


@dataclass
class _Miner:
    sections: Sections
    codes: Codes
    labels: Flags
    params: RuleParams
    compute: Compute
    candidates: int = 0
    """The itemsets that its searches have counted so far."""

    def mine(self, progress: Progress) -> list[Found]:
        """Each side's rules on all the rows."""
        return self._both_sides(self.codes, self.labels, progress, complete=not self.params.prune)

    def trial(self, mined: Indices, held: Indices, progress: Progress) -> Float64:
        """(held, 2): the score of each held row's deciding rule, of those found in other rows."""
        codes = self.codes.take(mined, axis=1)
        found = self._both_sides(codes, self.labels[mined], progress, complete=False)
        trees = PrefixTrees.from_paths([side.paths for side in found])
        bitsets = self.sections.bitsets(self.codes.take(held, axis=1), trees.used_items)
        scores = np.concatenate([*(side.scores for side in found), [UNMATCHED]])
        return scores[trees.decide(bitsets, len(held))]

    def _both_sides(
        self, codes: Codes, labels: Flags, progress: Progress, complete: bool
    ) -> list[Found]:
        """The best `max_rules` of each, ranked. If `complete`, leaving one out is an error."""
        params, sections, share = self.params, self.sections, len(labels) / len(self.labels)
        ranked = []
        for side, label in enumerate(np.ascontiguousarray(labels.T)):
            search = Search(sections, codes, label, params, share, self.compute)
            batches = search.rules(part_of_step(progress, side, len(SIDES)))
            if complete:
                batches = _within_max_rules(batches, params.max_rules, SIDES[side])
            found = Found.best_of(batches, params.max_rules, params.max_length)
            ranking = search.bound_z, params.prune, self.compute
            ranked.append(rank_rules(found, sections, codes, label, *ranking))
            self.candidates += search.budget.candidates
        return ranked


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


def _try_out(miner: _Miner, gap: int, progress: Progress) -> Trials:
    labels = miner.labels
    splits = trial_splits(len(labels), gap, miner.candidates)
    scores = np.full(labels.shape, np.nan)
    for number, (mined, held) in enumerate(splits):
        scores[held] = miner.trial(mined, held, part_of_step(progress, number, len(splits)))
    return Trials(np.flatnonzero(~np.isnan(scores[:, 0])), scores, labels, gap)


def _node_counts(
    trees: PrefixTrees, bitsets: Bitsets, labels: Flags, compute: Compute
) -> tuple[Indices, Indices]:
    """For each node: the rows that reach it, and those of them that have its tree's label."""
    matches = trees.count(bitsets, compute)
    by_label = [trees.count(bitsets & label, compute) for label in pack_rows(labels.T)]
    hits = np.choose(trees.side, by_label)
    matches[: len(SIDES)], hits[: len(SIDES)] = len(labels), labels.sum(axis=0)
    return matches, hits
