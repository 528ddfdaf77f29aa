from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barlens.compute.itemsets import pack_rows
from barlens.models.stages.rules import ruleset, trees
from barlens.models.stages.rules.ruleset import RuleSet
from tests.support.rules import described, fit, graded, meets


@pytest.fixture(scope="module", params=[True, False], ids=["pruned", "unpruned"])
def rules(request):
    values, buy, sell, _ = graded(3000)
    return fit(values, buy, sell, sections=4, min_support=0.005, prune=request.param)


def rows_in_and_out_of_range(rules, count):
    rng = np.random.default_rng(count)
    on_cuts = rules.cuts.reshape(5, -1).T
    return np.concatenate([on_cuts, rng.uniform(-0.5, 1.5, (count, 5)), [[1e308] * 5]])


@pytest.mark.parametrize("count", [0, 60, 333])
def test_the_first_rule_that_a_row_meets_gives_its_probability(rules, count, monkeypatch):
    monkeypatch.setattr(ruleset, "_COMPARED_VALUES", 3000)
    values = rows_in_and_out_of_range(rules, count)
    deciding = np.full((len(values), 2), -1)
    probabilities = np.tile(rules.unmatched_probability, (len(values), 1))
    for number, rule in reversed(list(enumerate(described(rules)))):
        place = meets(rule, values), trees.SIDES.index(rule.side)
        deciding[place], probabilities[place] = number, rule.probability
    np.testing.assert_equal(rules.predict(values), (probabilities, deciding))


def test_a_row_gets_the_same_answer_alone_and_in_a_long_batch(rules, monkeypatch):
    monkeypatch.setattr(trees, "_WALK_WORDS", 1)
    values = rows_in_and_out_of_range(rules, 1100)
    alone = zip(*(rules.predict(row[None]) for row in values), strict=True)
    np.testing.assert_equal(rules.predict(values), tuple(map(np.concatenate, alone)))
    assert rules.predict(values[:0])[0].shape == (0, 2)


def test_earlier_rules_never_have_lower_probabilities(rules):
    for side in trees.SIDES:
        chances = [rule.probability for rule in described(rules) if rule.side == side]
        assert chances == sorted(chances, reverse=True)


def test_only_end_sections_are_open(rules):
    for condition in (each for rule in described(rules) for each in rule.conditions):
        assert (condition.low is None) == (condition.section == 0)
        assert (condition.high is None) == (condition.section == 3)


def test_chosen_rules_can_be_described(rules):
    every = rules.describe("abcde")
    assert rules.describe("abcde", np.array([4, 1])) == [every[4], every[1]]
    assert rules.confidence.tolist() == [rule.confidence for rule in every]


@pytest.mark.parametrize("name", [field.name for field in fields(RuleSet)])
def test_an_array_of_the_wrong_form_is_refused(rules, name):
    array = getattr(rules, name)
    for wrong in array[:-1], array[:0], array[None], array[0, ...], array.astype("f4"), -array - 1:
        with pytest.raises(ValueError):  # noqa: PT011
            replace(rules, **{name: wrong}).check(5)


def test_another_width_is_refused(rules):
    with pytest.raises(ValueError, match="expected"):
        rules.check(4)


@settings(max_examples=150)
@given(
    name=st.sampled_from([field.name for field in fields(RuleSet)]),
    place=st.integers(0, 10_000),
    value=st.integers(-2, 30) | st.sampled_from([2**62, -(2**63)]),
)
def test_a_damaged_rule_set_is_refused_or_still_answers(rules, name, place, value):
    array = getattr(rules, name).copy()
    array[place % len(array)] = value
    damaged = replace(rules, **{name: array})
    try:
        damaged.check(5)
    except ValueError:
        return
    for values in np.zeros((1, 5)), rows_in_and_out_of_range(rules, 9):
        probabilities, _ = damaged.predict(values)
        assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert all(0 < rule.confidence <= 1 for rule in described(damaged))


@pytest.mark.parametrize("walk_words", [1, 1 << 20])
def test_a_node_counts_the_rows_that_hold_its_path(compute, walk_words, monkeypatch):
    monkeypatch.setattr(trees, "_WALK_WORDS", walk_words)
    rng = np.random.default_rng(0)
    paths = rng.integers(9, size=(2, 40, 3), dtype=np.int32)
    paths[:, ::3, 2] = paths[:, ::6, 1] = trees.NO_ITEM
    both, flags = trees.PrefixTrees.from_paths(paths), rng.random((9, 333)) < 0.7
    expected = [flags[both.path(node)].all(axis=0).sum() for node in range(2, len(both.parent))]
    assert both.count(pack_rows(flags[both.used_items]), compute)[2:].tolist() == expected
