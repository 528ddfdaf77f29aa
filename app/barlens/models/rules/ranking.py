"""Puts one side's rules in the order in which they decide.

A rule decides only the rows that no better rule has taken, so those are the rows that it is scored
on. Its plain confidence would flatter a broad rule whose best rows go to narrower ones.
"""

import numpy as np

from barlens.arrays import Flags, Indices
from barlens.compute.itemsets import Int32, pack_rows
from barlens.models.rules.found import Found, lower_bound
from barlens.models.rules.sections import Codes, Sections
from barlens.models.rules.trees import NO_ITEM, PrefixTrees

# Each pick scores every rule again. Past either limit, the rest follow by their latest scores.
_MOST_PICKS = 500
_MOST_SCORES = 10_000_000


def rank_rules(
    found: Found, sections: Sections, codes: Codes, label: Flags, caution: float, prune: bool
) -> Found:
    """Picks, again and again, the rule with the best lower bound on the rows still undecided.

    The scores never rise. Rules left with no rows are pruned, or else come last with a score of 0.
    """
    if len(found) < 2:
        return found
    trees = PrefixTrees.from_paths([found.paths, found.paths[:0]])

    def count(codes: Codes, label: Flags) -> Indices:
        bitsets = sections.bitsets(codes, trees.used_items)
        counts = trees.count(bitsets & pack_rows(label[None])), trees.count(bitsets)
        return np.take(counts, trees.rule_node, axis=1)

    counts = count(codes, label)
    undecided = np.ones(len(label), np.bool_)
    waiting, waiting_scores = np.arange(len(found)), found.scores
    order, scores = [], []
    for _ in range(min(_MOST_PICKS, _MOST_SCORES // len(found))):
        if not len(waiting):
            break
        order.append(waiting[waiting_scores.argmax()])
        scores.append(waiting_scores.max())
        taken = np.flatnonzero(undecided & _meets(found.paths[order[-1]], sections, codes))
        undecided[taken] = False
        counts -= count(codes.take(taken, axis=1), label[taken])
        waiting = np.flatnonzero(counts[1])
        waiting_scores = lower_bound(counts[0, waiting], counts[1, waiting], caution)

    rest = np.argsort(-waiting_scores, kind="stable")
    ranked = np.append(order, waiting[rest]).astype(np.int64)
    idle = ranked[:0] if prune else np.setdiff1d(np.arange(len(found)), ranked)
    return Found(
        found.paths[np.append(ranked, idle)],
        np.minimum.accumulate(np.concatenate([scores, waiting_scores[rest], np.zeros(len(idle))])),
    )


def _meets(path: Int32, sections: Sections, codes: Codes) -> Flags:
    items = path[path != NO_ITEM]
    meets: Flags = np.logical_and.reduce(sections.holds(codes, items))
    return meets
