"""The step-down test, against `arch` and against what it promises."""

import numpy as np
import pytest
from arch.bootstrap import StepM
from scipy.signal import lfilter

from barlens.market.synthetic import random_walk
from barlens.research.searches.luck import DRAWS, allow_for_luck, scores
from tests.support.searches import QUICK, Search, hinted_walk


def picked_by_arch(daily, seed, size=0.05):
    test = StepM(np.zeros(daily.shape[1]), -daily.T, size, None, DRAWS, "circular", seed=seed)
    test.compute()
    return test.superior_models


def made_up_days(seed, trials=12, days=230):
    """Related, fat-tailed, idle on many days, and from clear losers to clear winners."""
    rng = np.random.default_rng(seed)
    noise = rng.standard_t(4, (trials, days)) + rng.standard_t(4, days)
    edges = np.linspace(-0.8, 1.2, trials)[rng.permutation(trials), None]
    return (lfilter([1], [1, -0.2], noise) + edges) * (rng.random((trials, days)) < 0.6)


@pytest.mark.parametrize(("seed", "days"), [(0, 230), (1, 225), (2, 61), (3, 400)])
def test_it_picks_the_trials_that_arch_does(seed, days):
    daily = made_up_days(seed, days=days)
    p_values = allow_for_luck(daily, seed).p_values
    assert 0 < np.count_nonzero(p_values < 0.2) < len(daily)
    for size in (0.05, 0.2):
        assert np.flatnonzero(p_values < size).tolist() == picked_by_arch(daily, seed, size)


def test_a_searchs_own_p_values_are_archs(numpy_compute):
    mixes = [f"{share} * y + w" for share in (0, 0.1, 0.2, 0.3, 0.5, 1)]
    search = Search(hinted_walk(3000, 4), numpy_compute, vary={"recipe.add.move": mixes})
    daily = np.vstack([tried.evidence.daily for tried in search.tried])
    trials = search.result.trials
    passed = {trial.values["recipe.add.move"] for trial in trials if trial.p_value < 0.05}
    trading = np.flatnonzero(daily.any(axis=1))
    assert 0 < len(passed) < len(trading)
    assert passed == {mixes[trading[place]] for place in picked_by_arch(daily[trading], seed=0)}


def test_trials_without_trades_have_p_1_and_change_no_other():
    daily = made_up_days(5)
    padded = allow_for_luck(np.vstack([np.zeros((2, daily.shape[1])), daily]), 0).p_values
    assert padded.tolist() == [1, 1, *allow_for_luck(daily, 0).p_values]
    assert allow_for_luck(np.zeros((3, 50)), 0).p_values.tolist() == [1, 1, 1]
    assert allow_for_luck(np.array([[1.0, 2.0]]), 0).p_values.tolist() == [1]


def test_more_trials_raise_the_bar_and_copies_do_not():
    noise = np.random.default_rng(0).normal(size=(60, 200))
    noise[0] += 0.17 - noise[0].mean()
    alone, copied, among = (allow_for_luck(d, 0) for d in (noise[:1], noise[[0] * 9], noise))
    assert alone.p_values[0] == copied.p_values[0] < 0.05 < among.p_values[0]
    # The median of the largest of 60 normal values is 2.27.
    assert alone.usual_best == pytest.approx(0, abs=0.15)
    assert among.usual_best == pytest.approx(2.27, abs=0.3)


def test_a_single_lucky_trade_proves_nothing():
    daily = np.zeros((1, 300))
    daily[0, 100] = 500
    assert scores(daily)[0] == pytest.approx(1, abs=0.05)
    assert allow_for_luck(daily, 0).p_values[0] > 0.05


def test_random_walks_are_not_proven(numpy_compute):
    """benchmarks/bench_search.py does this on 100 walks."""
    train = QUICK | {"label": {"type": "return", "atr_multiple": 0}}
    vary = {"label.horizon": [1, 3], "threshold": [0, 0.5, 0.51]}
    walks = (random_walk(1500, seed) for seed in range(6))
    results = [Search(walk, numpy_compute, train, vary=vary, folds=2).result for walk in walks]
    assert all(result.trials[0].trades.count for result in results)
    assert not any(result.proven for result in results)
