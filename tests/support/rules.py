import numpy as np

from barlens.compute.backend import Compute
from barlens.models.stages.rules.fit import fit_rules
from barlens.models.stages.rules.stage import RuleParams


def fit(values, buy, sell=None, gap=0, compute=None, **params):
    labels = np.column_stack([buy, np.zeros(len(buy)) if sell is None else sell]).astype(bool)
    values = np.asarray(values, np.float64)
    rules, _ = fit_rules(
        values, labels, gap, RuleParams(**params), compute or Compute(), lambda _: None
    )
    rules.check(values.shape[1])
    return rules


def described(rules):
    """Features are named by their numbers."""
    return rules.describe([str(number) for number in range(len(rules.cut_counts))])


def key(rule):
    return rule.side, frozenset((int(each.feature), each.section) for each in rule.conditions)


def meets(rule, values):
    """Which rows meet a rule, going only by what it says."""
    met = np.ones(len(values), bool)
    for condition in rule.conditions:
        column = values[:, int(condition.feature)]
        if condition.low is not None:
            met &= column >= condition.low
        if condition.high is not None:
            met &= column < condition.high
    return met


def graded(rows, seed=0):
    """Values, buy and sell labels, and their true chances, which rise with three features."""
    rng = np.random.default_rng(seed)
    values = rng.random((rows, 5))
    chances = np.column_stack([values[:, 0] * values[:, 1], 0.1 + 0.7 * (values[:, 2] > 0.6)])
    return values, *(rng.random((rows, 2)) < chances).T, chances
