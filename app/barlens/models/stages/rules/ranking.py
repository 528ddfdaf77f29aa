"""Puts one side's rules in the order in which they decide.

A rule decides only the rows that no better rule has taken, so those are the rows that it is scored
on. Its plain confidence would flatter a broad rule whose best rows go to narrower ones.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from barlens.arrays import Flags, Float64, Indices, Int32
from barlens.compute.backend import Compute
from barlens.compute.itemsets import pack_rows
from barlens.models.stages.rules.mining import Found
from barlens.models.stages.rules.sections import Codes, Sections
from barlens.models.stages.rules.trees import NO_ITEM, NO_RULE, PrefixTrees
from barlens.models.statistics import lower_bound

# Each pick scores every rule again. Past either limit, the rest follow by their latest scores.
_MOST_PICKS = 500
_MOST_SCORES = 10_000_000


def rank_rules(
    found: Found,
    sections: Sections,
    codes: Codes,
    label: Flags,
    bound_z: float,
    prune: bool,
    compute: Compute,
) -> Found:
    """Picks, again and again, the rule with the best lower bound on the rows still undecided.

    The scores never rise. Rules left with no hits are pruned, or else come last with a score of 0.
    """
    if not len(found):
        return found
    ranked, scores, sizes, undecided = _pick(found, sections, codes, label, bound_z, compute)
    picks = np.count_nonzero(sizes)
    if picks < len(ranked):
        left = codes.compress(undecided, axis=1), label[undecided]
        rest = _score_in_order(found.paths[ranked[picks:]], sections, *left, bound_z)
        scores[picks:], sizes[picks:] = rest
    ranked, scores, sizes = ranked[sizes > 0], scores[sizes > 0], sizes[sizes > 0]
    # A rule's score can rise when others take its worst rows.
    scores = isotonic_regression(scores, weights=sizes, increasing=False).x
    if prune:
        # Such a rule would show a high confidence beside rows that never have the label.
        ranked, scores = ranked[scores > 0], scores[scores > 0]
    else:
        ranked = np.append(ranked, np.delete(np.arange(len(found)), ranked))
        scores = np.append(scores, np.zeros(len(ranked) - len(scores)))
    return Found(found.paths[ranked], scores)


def _pick(
    found: Found, sections: Sections, codes: Codes, label: Flags, bound_z: float, compute: Compute
) -> tuple[Indices, Float64, Indices, Flags]:
    """Rule numbers in order, their scores, how many rows each took, and the rows not taken.

    Rules that were still waiting at the limit come last, and have taken no rows.
    """
    trees = _one_tree(found.paths)
    counts = _count(trees, sections, codes, label, compute)
    undecided = np.ones(len(label), np.bool_)
    waiting = np.arange(len(found))
    waiting_scores = lower_bound(counts[0], counts[1], bound_z)
    picks, scores, sizes = [], [], []
    for _ in range(min(_MOST_PICKS, _MOST_SCORES // len(found))):
        if not len(waiting):
            break
        picks.append(waiting[waiting_scores.argmax()])
        taken = np.flatnonzero(undecided & _meets(found.paths[picks[-1]], sections, codes))
        scores.append(waiting_scores.max())
        sizes.append(len(taken))
        undecided[taken] = False
        counts -= _count(trees, sections, codes.take(taken, axis=1), label[taken], compute)
        waiting = np.flatnonzero(counts[1])
        waiting_scores = lower_bound(counts[0, waiting], counts[1, waiting], bound_z)
    ranked = np.append(picks, waiting[np.argsort(-waiting_scores, kind="stable")])
    padding = 0, len(waiting)
    return ranked, np.pad(scores, padding), np.pad(sizes, padding), undecided


def _score_in_order(
    paths: Int32, sections: Sections, codes: Codes, label: Flags, bound_z: float
) -> tuple[Float64, Indices]:
    """Each rule's score, and the rows that it decides. Neighbours out of order share a score."""
    trees = _one_tree(paths)
    deciding = trees.decide(sections.bitsets(codes, trees.used_items), len(label))[:, 0]
    decided = deciding != NO_RULE
    sizes = np.bincount(deciding[decided], minlength=len(paths))
    active = np.flatnonzero(sizes)
    hits = np.bincount(deciding[decided & label], minlength=len(paths))[active]
    ends = isotonic_regression(hits / sizes[active], weights=sizes[active], increasing=False).blocks
    hits, matches = np.add.reduceat([hits, sizes[active]], ends[:-1], axis=1)
    scores = np.zeros(len(paths))
    scores[active] = np.repeat(lower_bound(hits, matches, bound_z), np.diff(ends))
    return scores, sizes


def _one_tree(paths: Int32) -> PrefixTrees:
    return PrefixTrees.from_paths([paths, paths[:0]])


def _count(
    trees: PrefixTrees, sections: Sections, codes: Codes, label: Flags, compute: Compute
) -> Indices:
    """(2, rules): the rows that meet each rule and have the label, and all that meet it."""
    bitsets = sections.bitsets(codes, trees.used_items)
    counts = trees.count(bitsets & pack_rows(label[None]), compute), trees.count(bitsets, compute)
    return np.take(counts, trees.rule_node, axis=1)


def _meets(path: Int32, sections: Sections, codes: Codes) -> Flags:
    meets: Flags = np.logical_and.reduce(sections.holds(codes, path[path != NO_ITEM]))
    return meets
