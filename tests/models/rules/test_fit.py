from dataclasses import astuple

import numpy as np
import pytest

from barlens.models.stages.rules import ranking
from barlens.models.stages.rules.calibration import trial_splits
from barlens.models.stages.rules.fit import fit_rules
from barlens.models.stages.rules.stage import RuleParams
from tests.support.rules import described, fit, graded, key, meets

pruned_or_not = pytest.mark.parametrize("prune", [True, False])


@pruned_or_not
def test_figures_count_all_the_training_rows(prune):
    values, buy, sell, _ = graded(3000)
    rules = described(fit(values, buy, sell, gap=5, sections=4, min_support=0.01, prune=prune))
    undecided = {"buy": np.ones(3000, bool), "sell": np.ones(3000, bool)}
    assert {rule.side for rule in rules} == {"buy", "sell"}
    for rule in rules:
        label, met = buy if rule.side == "buy" else sell, meets(rule, values)
        assert rule.support == (label & met).mean() >= 0.01
        assert rule.confidence == label[met].mean() >= 0.3
        assert rule.lift == pytest.approx(rule.confidence / label.mean())
        assert rule.decides == (met & undecided[rule.side]).mean()
        undecided[rule.side] &= ~met
        supports = [
            (meets(rule.model_copy(update={"conditions": [each]}), values) & label).sum()
            for each in rule.conditions
        ]
        assert supports == sorted(supports, reverse=True)


@pruned_or_not
@pytest.mark.parametrize("most_picks", [500, 3])
def test_probabilities_are_calibrated_on_new_rows(prune, most_picks, monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_PICKS", most_picks)
    values, buy, sell, _ = graded(20_000)
    rules = fit(values, buy, sell, sections=5, min_support=0.002, prune=prune)
    new, _, _, chances = graded(20_000, seed=1)
    for predicted, chance in zip(rules.predict(new)[0].T, chances.T, strict=True):
        tenth = (predicted * 10).astype(int)
        assert np.abs(np.bincount(tenth, predicted - chance)).sum() / len(new) < 0.02
        assert np.mean((predicted - chance) ** 2) < 0.3 * chance.var()


def test_a_broad_rule_is_judged_on_the_rows_left_to_it():
    rng = np.random.default_rng(0)
    values = rng.random((8000, 3)) < [0.5, 0.7, 0.2]
    a, b, c = values.T
    rules = fit(values, rng.random(8000) < np.where(a & b, 0.95, 0.5 * c))
    chances = rules.predict(np.array([[1.0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 0, 0]]))[0][:, 0]
    np.testing.assert_allclose(chances, [0.95, 0.5, 0.5, 0], atol=0.06)


@pruned_or_not
@pytest.mark.parametrize("rows", [40, 150, 400])
def test_noise_stays_near_the_base_rate(prune, rows):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        buy = rng.random(rows) < 0.4
        rules = fit(rng.random((rows, 6)), buy, prune=prune)
        assert np.abs(rules.predict(rng.random((500, 6)))[0][:, 0] - buy.mean()).mean() < 0.03


def test_lucky_rules_among_many_do_not_crowd_out_a_real_one():
    rng = np.random.default_rng(0)
    values, new = rng.random((2, 600, 30))
    buy = rng.random(600) < 0.6 * (values[:, 0] > 0.6)
    rules = fit(values, buy, sections=5, binning="quantile", min_support=0.002)
    assert np.abs(rules.predict(new)[0][:, 0] - 0.6 * (new[:, 0] > 0.6)).mean() < 0.08


def test_overlapping_labels_are_not_taken_for_independent_evidence():
    def distance_from_base_rate(seed, gap):
        noise = np.random.default_rng(seed).normal(size=(5, 1539))
        *columns, move = (np.convolve(each, np.ones(40), "valid") for each in noise)
        values = np.column_stack(columns)
        rules = fit(values, move > 0, gap=gap, sections=3, binning="quantile")
        return np.abs(rules.predict(values)[0][:, 0] - np.mean(move > 0)).mean()

    told, untold = ([distance_from_base_rate(seed, gap) for seed in range(6)] for gap in (80, 0))
    assert np.mean(told) < 0.02 < np.mean(untold)


@pruned_or_not
@pytest.mark.parametrize("rows", [40, 100, 400])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_clean_rule_in_a_small_table_is_found_and_trusted(prune, rows, is_sorted):
    values = np.random.default_rng(rows).integers(0, 2, (rows, 4)).astype(float)
    if is_sorted:
        values = values[np.argsort(values[:, 0] * values[:, 1], kind="stable")]
    buy = values[:, 0] * values[:, 1] == 1
    rules = fit(values, buy, values[:, 2] == 0, gap=1, prune=prune)
    assert key(described(rules)[0]) == ("buy", {(0, 9), (1, 9)})
    probabilities = rules.predict(np.array([[1.0, 1, 1, 0], [0, 1, 0, 1]]))[0]
    np.testing.assert_allclose(probabilities, [[1, 0], [0, 1]], atol=0.2)


def test_one_feature_with_a_threshold():
    values = np.random.default_rng(0).random((120, 1))
    rules = fit(values, values[:, 0] > 0.5)
    probabilities = rules.predict(np.array([[-5], [0.2], [0.8], [5]]))[0][:, 0]
    np.testing.assert_allclose(probabilities, [0, 0, 1, 1], atol=0.1)


@pruned_or_not
def test_constant_columns_count_for_nothing(prune):
    values, buy, sell, _ = graded(600)
    padded = np.column_stack([values, np.full(600, 7)])
    rules = fit(padded, buy, sell, prune=prune)
    assert described(rules) == described(fit(values, buy, sell, prune=prune))
    only = fit(padded[:, 5:], buy, sell, prune=prune)
    assert only.predict(np.array([[1.0], [7]]))[0].tolist() == [[buy.mean(), sell.mean()]] * 2


@pruned_or_not
def test_a_side_that_never_or_always_holds(prune):
    values = graded(200)[0]
    rules = fit(values, np.zeros(200), np.ones(200), prune=prune)
    assert (rules.predict(values)[0] == [0, 1]).all()


@pruned_or_not
@pytest.mark.parametrize("rows", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("gap", [0, 21])
def test_a_few_rows_earn_no_confidence(prune, rows, gap):
    values, buy = np.arange(rows, dtype=float)[:, None] % 2, np.arange(rows) % 2
    probabilities = fit(values, buy, gap=gap, prune=prune).predict(values)[0]
    np.testing.assert_allclose(probabilities[:, 0], buy.mean(), atol=0.25)


def test_every_back_end_gives_the_same_arrays_and_steady_progress(opencl, numpy_compute):
    values, *labels, _ = graded(2000)
    params, shares = RuleParams(sections=4, min_support=0.005), []
    first, _ = fit_rules(values, np.column_stack(labels), 3, params, opencl, shares.append)
    second, _ = fit_rules(values, np.column_stack(labels), 3, params, numpy_compute, lambda _: None)
    np.testing.assert_equal(astuple(first), astuple(second))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


@pytest.mark.parametrize(("rows", "gap"), [(10, 0), (47, 0), (300, 1), (2000, 5), (50_000, 21)])
def test_trials_hold_out_no_row_twice_and_keep_their_distance(rows, gap):
    splits = trial_splits(rows, gap, candidates=1000)
    every_held = np.concatenate([held for _, held in splits])
    assert len(set(every_held)) == len(every_held) >= min(5000, 0.8 * rows)
    for mined, held in splits:
        near = (held[:, None] + np.arange(-gap, gap + 1)) % rows
        assert not np.isin(near, mined).any()


def test_a_costly_search_is_tried_only_once():
    assert len(trial_splits(100, 0, candidates=10**8)) == 1
