from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlxtend.frequent_patterns import association_rules, fpgrowth

from barlens.errors import LimitError
from barlens.models.stages.rules import mining
from tests.support.rules import described, fit, graded, key, meets


def mlxtend_rules(values, label, side, min_support, min_confidence, max_length):
    """For whole-number values that are their own sections."""
    columns = {
        f"{feature} {section}": column == section
        for feature, column in enumerate(values.T)
        for section in np.unique(column)
    }
    frame = pd.DataFrame({**columns, side: label})
    itemsets = fpgrowth(frame, min_support, use_colnames=True, max_len=max_length + 1)
    if itemsets.empty:
        return {}
    with np.errstate(all="ignore"):
        rules = association_rules(itemsets, len(frame), min_threshold=min_confidence)
    return {
        (side, frozenset(tuple(map(int, item.split())) for item in rule.antecedents)): (
            rule.support,
            rule.confidence,
            rule.lift,
        )
        for rule in rules.itertuples()
        if rule.consequents == {side}
    }


def assert_equal_to_mlxtend(values, buy, sell, compute, **limits):
    sections = int(values.max()) + 1
    rules = fit(values, buy, sell, compute=compute, sections=sections, prune=False, **limits)
    found = {key(rule): (rule.support, rule.confidence, rule.lift) for rule in described(rules)}
    expected = mlxtend_rules(values, buy, "buy", **limits)
    expected |= mlxtend_rules(values, sell, "sell", **limits)
    assert found.keys() == expected.keys()
    assert len(found) == len(rules.confidence)
    np.testing.assert_allclose([found[rule] for rule in expected], [*expected.values()], 1e-14)
    return found


def whole_numbers(rng, rows, features, sections):
    values = rng.integers(0, sections, (rows, features))
    values[0], values[1] = 0, sections - 1
    return values


@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([10, 20, 50, 100, 131]),
    features=st.integers(1, 4),
    sections=st.integers(2, 3),
    min_support=st.sampled_from([0.01, 0.05, 0.07, 0.1, 0.14, 0.3]),
    min_confidence=st.sampled_from([0, 0.3, 0.5, 0.6, 0.75, 1]),
    max_length=st.integers(1, 4),
)
def test_unpruned_rules_equal_mlxtends(
    compute, seed, rows, features, sections, min_support, min_confidence, max_length
):
    rng = np.random.default_rng(seed)
    values = whole_numbers(rng, rows, features, sections)
    buy, sell = rng.random(rows) < 0.5, rng.random(rows) < 0.2 + 0.6 * (values[:, 0] == 0)
    limits = {"min_support": min_support, "min_confidence": min_confidence}
    assert_equal_to_mlxtend(values, buy, sell, compute, max_length=max_length, **limits)


def test_thresholds_equal_to_a_rules_own_figures_round_as_mlxtends_do(numpy_compute):
    rng = np.random.default_rng(0)
    values = whole_numbers(rng, 100, 3, 2)
    buy, sell = rng.random((2, 100)) < 0.5
    for rule in described(fit(values, buy, sell, sections=2, prune=False))[::2]:
        limits = {"min_support": rule.support, "min_confidence": rule.confidence, "max_length": 3}
        assert_equal_to_mlxtend(values, buy, sell, numpy_compute, **limits)


def test_a_rule_exactly_on_both_thresholds_is_kept():
    values, buy = [[0]] * 4 + [[1]] * 12, [1, 1] + [0] * 14
    for support, confidence, count in (0.125, 0.5, 1), (0.126, 0.5, 0), (0.125, 0.501, 0):
        rules = fit(values, buy, prune=False, min_support=support, min_confidence=confidence)
        assert len(rules.confidence) == count


def test_a_search_in_many_batches_finds_the_same(compute, monkeypatch):
    monkeypatch.setattr(mining, "_BATCH", 7)
    rng = np.random.default_rng(3)
    values = whole_numbers(rng, 400, 5, 2)
    limits = {"min_support": 0.02, "min_confidence": 0.4, "max_length": 4}
    assert assert_equal_to_mlxtend(values, *(rng.random((2, 400)) < 0.5), compute, **limits)


def test_pruned_rules_beat_the_base_rate_and_their_shorter_rules():
    values, buy, sell, _ = graded(6000)
    sell |= (values[:, [0, 3, 4]] < 0.25).all(axis=1)
    rules = described(fit(values, buy, sell, sections=4, min_support=0.005))
    assert {len(rule.conditions) for rule in rules} == {1, 2, 3}
    for rule in rules:
        label = buy if rule.side == "buy" else sell
        assert rule.decides > 0
        for length in range(len(rule.conditions)):
            for conditions in combinations(rule.conditions, length):
                shorter = rule.model_copy(update={"conditions": conditions})
                assert rule.confidence > label[meets(shorter, values)].mean()


def test_pruning_keeps_the_best_max_rules():
    values, buy, _, _ = graded(6000)
    every, few = (described(fit(values, buy, sections=4, max_rules=most)) for most in (100, 2))
    assert len(every) > len(few) == 2
    assert key(few[0]) == key(every[0])


def test_more_unpruned_rules_than_max_rules_is_an_error():
    values, buy, _, _ = graded(500)
    count = len(fit(values, buy, prune=False).confidence)
    assert len(fit(values, buy, prune=False, max_rules=count).confidence) == count
    with pytest.raises(LimitError, match=r"max_rules .* buy") as refusal:
        fit(values, buy, prune=False, max_rules=count - 1)
    assert refusal.value.code == "too_many_rules"


def test_a_search_with_too_many_candidates_names_what_to_change(compute):
    rng = np.random.default_rng(0)
    values, buy = rng.integers(0, 2, (200, 700)), rng.random(200) < 0.5
    with pytest.raises(LimitError, match=r"min_support.*max_length to 2.*select") as refusal:
        fit(values, buy, compute=compute)
    assert refusal.value.code == "search_too_large"


@pytest.mark.parametrize("limit", ["MAX_CANDIDATE_WORDS", "MAX_KEPT_ITEMSETS"])
def test_the_budget_also_bounds_work_on_long_tables_and_memory(monkeypatch, limit):
    monkeypatch.setattr(mining, limit, 100)
    values, buy, _, _ = graded(500)
    with pytest.raises(LimitError, match="min_support"):
        fit(values, buy, min_support=0.001)
