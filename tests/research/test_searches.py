"""What a search finds, shares and refuses, without a service."""

from unittest.mock import Mock

import numpy as np
import pytest
from pydantic import ValidationError

from barlens.errors import BarlensError
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.times import iso_times
from barlens.models.memo import Memo
from barlens.models.stages.frel import fit as frel
from barlens.models.stages.kmeans import fit as kmeans
from barlens.models.training import gathering
from barlens.research.evaluations import walk_forward
from barlens.research.request import EvaluationRequest, plan_walk_forward
from barlens.research.searches.request import SearchRequest
from tests.support.markets import dipping_walk
from tests.support.models import no_progress, with_columns
from tests.support.searches import QUICK, Search, as_series, hinted_walk

HINTED = hinted_walk(2000, seed=1)
HINTS = {"recipe.add.move": list("wxyz")}
SELECTING = QUICK | {
    "recipe": {"base": "none", "add": {name: f"1 * {name}" for name in "wxy"}},
    "select": {"top": 2, "bootstraps": 1, "bootstrap_size": 100},
}


@pytest.fixture
def search(numpy_compute):
    def search(datasets=HINTED, train=QUICK, folds=2, **options):
        return Search(datasets, numpy_compute, train, folds=folds, **options)

    return search


def seeing(column, **fields):
    return QUICK | {"recipe": {"base": "none", "add": {"move": column}}} | fields


def spliced(early, late, row):
    """`late` goes on from `early`'s price at `row`."""
    scale = early.columns["close"][row - 1] / late.columns["open"][row]
    moved = {name: (late.columns[name] * scale).round(5) for name in PRICE_COLUMNS}
    return early.take(slice(row)).join(with_columns(late, **moved).take(slice(row, None)))


def test_an_edge_that_one_trial_sees_is_found_and_costs_can_eat_it(search):
    result = search(vary=HINTS).result
    assert result.proven
    assert [trial.p_value < 0.05 for trial in result.trials] == [True, False, False, False]
    assert result.best == seeing("y")
    assert result.trials[0].trades.mean_bps > result.luck.rare_bps > result.luck.usual_bps
    assert (result.final.start, result.final.in_sample_rows) == (result.locked_from, 0)
    for words in ("4 variants were tried", "By luck alone", "On the locked rows, from 2020-04-"):
        assert words in result.verdict
    assert not search(train=QUICK | {"cost_bps": 8}, vary=HINTS).result.proven


def test_changing_the_locked_rows_changes_no_trial(search):
    turned = hinted_walk(2000, seed=1, size=-0.0004)
    changed = with_columns(spliced(HINTED, turned, 1600), spread=np.repeat([1.0, 9], [1600, 400]))
    train = {"kind": "fptree", "dataset": "market", "label": {"type": "barrier"}, "select": None}
    train |= {"recipe": {"base": "none", "add": {"hint": "1 * y"}}, "threshold": 0.1}
    vary = {"label.horizon": [2, 30], "label.type": ["barrier", "return"]}
    before, after = (
        search(bars, train, vary=vary).result
        for bars in (with_columns(HINTED, spread=np.ones(2000)), changed)
    )
    assert before.locked_from == iso_times(HINTED.time[[1600]])[0]
    assert sum(trial.trades.count > 0 for trial in before.trials) >= 2
    assert (before.trials, before.best, before.luck) == (after.trials, after.best, after.luck)
    assert before.final != after.final


def test_an_edge_that_ends_at_the_lock_is_not_proven(search):
    result = search(spliced(HINTED, hinted_walk(2000, 1, -0.0004), 1600), vary=HINTS).result
    assert result.trials[0].p_value < 0.05
    assert result.final.trades.mean_bps < 0
    assert not result.proven


def test_drift_is_no_edge(search):
    result = search(random_walk(2000, 2, drift=3e-4), QUICK | {"threshold": 0.5}).result
    assert result.trials[0].trades.mean_bps > 1
    assert result.trials[0].p_value > 0.05


def test_a_doubt_on_the_folds_or_the_locked_rows_stands(search):
    free = search(train=seeing("y", cost_bps=None)).result
    assert (free.trials[0].p_value < 0.05, free.proven) == (True, False)
    assert [doubt.code for doubt in free.doubts] == ["no_costs"]
    assert free.doubts[0].detail in free.verdict

    by_hour = seeing("hour", params={"clusters": 24}, threshold=0.8)
    dipping = search(dipping_walk(1600, 3, hour=0), by_hour, folds=4).result
    assert (dipping.trials[0].p_value < 0.05, dipping.final.doubts) == (True, [])
    assert ([doubt.code for doubt in dipping.doubts], dipping.proven) == (["few_hours"], False)

    short = search(hinted_walk(400, 1, 0.002), seeing("y")).result
    assert "few_days" in [doubt.code for doubt in short.doubts]


def test_a_handful_of_winning_trades_proves_nothing(search):
    # A cue on three of the folds' bars and on one locked bar, each before a small rise.
    bars = random_walk(2000, 1)
    rises = np.flatnonzero(bars.columns["close"][1:] > 1.0003 * bars.columns["open"][1:])
    cued = [*rises[rises < 500][::3], *rises[rises.searchsorted([700, 1000, 1300, 1800])]]
    cue = np.isin(np.arange(2000), cued).astype(float)
    train = seeing("1 * cue", params={"clusters": 2}, threshold=0.7)

    result = search(with_columns(bars, cue=cue), train).result

    assert (result.trials[0].trades.count, result.final.trades.count) == (3, 1)
    assert result.trials[0].p_value < 0.05
    assert (result.proven, [doubt.code for doubt in result.doubts]) == (False, ["few_trades"])


def test_a_trial_is_the_walk_forward_that_an_evaluation_makes(search, numpy_compute):
    # So that the evaluation's equal shares of its examples fall on the search's dates.
    bars = hinted_walk(1500, seed=1)
    found = search(bars, seeing("y"))
    last_time = iso_times(bars.time[[1199]])[0]
    request = EvaluationRequest(train=seeing("y", to=last_time), folds=2)
    data = [as_series("market", bars)]
    plan = plan_walk_forward(request, data, 10**9)
    report, _ = walk_forward(request, plan, data, numpy_compute, no_progress)
    trial = found.result.trials[0]
    assert dict(trial.trades).items() <= dict(report.trades).items()
    skills = report.buy.brier_skill, report.sell.brier_skill
    assert trial.brier_skill == pytest.approx(np.mean(skills), rel=0.01)


def test_the_dates_are_shared_whatever_the_warm_up_horizon_or_dataset(search):
    markets = {"long": random_walk(2600, 1), "late": random_walk(2400, 2).take(slice(400, None))}
    vary = {
        "datasets": [["long"], ["late"], ["long", "late"]],
        "label.horizon": [1, 40],
        "recipe.add.slow": [None, "close / sma(close, 300)"],
    }
    found = search(markets, QUICK | {"threshold": 0}, vary=vary)
    result, time = found.result, markets["long"].time
    assert [trial.error for trial in result.trials] == [None] * 12
    # They share bars 400 to 2,400, and the slowest has warmed up by bar 699.
    assert [*result.folds_from, result.locked_from] == iso_times(time[[1132, 1566, 2000]])
    assert len({tried.evidence.daily.shape for tried in found.tried}) == 1
    assert "dataset" not in result.best


def test_every_kind_can_be_a_trial(search):
    vary = {"kind": ["kmeans", "fptree", "perceptron"], "threshold": [None, 0.55]}
    train = {name: value for name, value in seeing("y").items() if name not in ("kind", "params")}
    found = search(train=train, vary=vary)
    assert len(found.fits) == 3
    assert all(trial.p_value < 0.05 for trial in found.result.trials)


def test_a_table_is_searched_by_its_own_labels_and_returns(search):
    x, noise, coin = np.random.default_rng(0).normal(size=(3, 1500))
    returns = (0.3 * x + noise) / 1000
    columns = {"x": x, "coin": coin, "side": np.sign(returns), "gain": returns}
    train = {"kind": "kmeans", "dataset": "market", "side": "side", "returns": "gain"}
    train |= {"cost_bps": 0, "params": {"clusters": 6}}
    table = Table(columns, HINTED.time[:1500])
    result = search(table, train, vary={"columns": [["coin"], ["x"]]}).result
    assert (result.proven, result.best["columns"]) == (True, ["x"])


def test_trials_rank_by_score_then_without_trades_then_failed(search):
    vary = {"recipe.add.move": ["log(-close)", "y"], "threshold": [1, 0]}
    result = search(train=QUICK | {"cost_bps": 50}, vary=vary).result
    assert [tuple(trial.values.values()) for trial in result.trials] == [
        ("y", 0),
        ("y", 1),
        ("log(-close)", 1),
        ("log(-close)", 0),
    ]
    assert [trial.p_value for trial in result.trials[1:]] == [1, 1, 1]
    assert "4 variants were tried, of which 2 failed" in result.verdict


def test_a_search_whose_trials_all_fail_says_why_and_opens_no_lock(search):
    result, files, opening = search(train=seeing("log(-close)")).conclusion
    assert (result.best, result.final, result.proven, files, opening) == (
        None,
        None,
        False,
        {},
        None,
    )
    assert "'move' has no value" in result.verdict


def test_trials_outlast_locked_rows_that_cannot_be_scored(search):
    hint = np.where(np.arange(2000) < 1600, HINTED.columns["y"], np.nan)
    result = search(with_columns(HINTED, y=hint), seeing("y")).result
    assert (result.trials[0].p_value < 0.05, result.final, result.proven) == (True, None, False)
    assert "could not be scored on the locked rows" in result.verdict


def test_trials_share_features_labels_selections_and_clusters(search, monkeypatch):
    steps = {
        "feature_rows": gathering,
        "label_bars": gathering,
        "fit_frel": frel,
        "fit_kmeans": kmeans,
    }
    for name, module in steps.items():
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    vary = {"label.atr_multiple": [0, 0.5], "select.top": [1, 2], "params.epochs": [1, 2]}
    found = search(train=SELECTING | {"kind": "perceptron"}, vary=vary | {"threshold": [0, 0.5]})
    assert (len(found.tried), len(found.request.trials())) == (8, 16)
    counts = {name: getattr(module, name).call_count for name, module in steps.items()}
    assert counts == {"feature_rows": 1, "label_bars": 2, "fit_frel": 4, "fit_kmeans": 8}


def test_neither_the_order_nor_the_memo_changes_a_result(search):
    markets = {"market": HINTED, "copy": HINTED, "other": hinted_walk(2000, 2)}
    vary = {"dataset": list(markets), "select.top": [1, 2]}
    train = SELECTING | {"kind": "perceptron", "params": {"epochs": 2, "clusters": 4}}
    alone = search(markets, train, vary=vary, folds=1, memo=Memo(0)).conclusion
    for room in (1 << 27, 200_000):
        backward = search(markets, train, vary=vary, folds=1, memo=Memo(room))
        backward.tried = [backward.run(fit) for fit in reversed(backward.fits)][::-1]
        assert backward.conclusion == alone


def test_the_memo_keeps_within_its_bytes():
    memo, made = Memo(20_000), []
    for name in "abacab":
        memo.get(lambda name=name: name, lambda name=name: made.append(name) or np.zeros(1000))
    assert made == list("abcb")
    assert memo.get(lambda: "huge", lambda: np.zeros(10**4)).size == 10**4
    assert memo.get(lambda: "huge", lambda: None) is None


def test_earlier_searches_are_known_by_their_market_and_dates(search):
    longer, train = hinted_walk(2001, seed=1), seeing("close - open")
    bars = longer.take(slice(2000))
    first = search(bars, train)

    def counted(table):
        again = search({"renamed": table}, train | {"dataset": "renamed"}, earlier=[first, first])
        return again.result.earlier_searches, again.result.verdict

    doubled = with_columns(bars, **{name: 2 * bars.columns[name] for name in PRICE_COLUMNS})
    on_another_clock = Table(bars.columns, bars.time + np.timedelta64(2, "h"))
    assert "No earlier search" in first.result.verdict
    for same in (longer, doubled, on_another_clock, bars.take(slice(None, None, 4))):
        count, verdict = counted(same)
        assert (count, "2 earlier searches had already opened" in verdict) == (2, True)
    count, verdict = counted(random_walk(2000, seed=9))
    assert (count, "2 did in other markets" in verdict) == (0, True)
    count, verdict = counted(bars.take(slice(1500)))
    assert (count, "other markets" in verdict) == (0, False)


def test_values_go_into_their_fields():
    train = {"name": "x", "dataset": "a", "label": {"type": "return"}, "select": "auto"}
    request = SearchRequest(train=train | {"recipe": {"add": {"old": "1", "kept": "2"}}})
    values = {"label.horizon": 4, "label": {"type": "barrier"}, "select.top": 3, "datasets": ["b"]}
    assert request.fields_with(values | {"recipe.add.old": None, "recipe.add.1.5 atr": "3"}) == {
        "label": {"type": "barrier", "horizon": 4},
        "select": {"top": 3},
        "datasets": ["b"],
        "recipe": {"add": {"kept": "2", "1.5 atr": "3"}},
    }
    assert request.train["recipe"] == {"add": {"old": "1", "kept": "2"}}


@pytest.mark.parametrize(
    "field",
    ["from", "to", "end", "cost_bps", "daily_cost_bps", "spread", "holdout", "refit", "seed"],
)
def test_some_fields_cannot_vary(field):
    with pytest.raises(ValidationError, match=f"`{field}` cannot vary"):
        SearchRequest(train=QUICK, vary={field: [0, 1]})


@pytest.mark.parametrize(
    ("fields", "vary", "code", "words"),
    [
        ({}, {"label.horizon": [1, 0]}, "invalid_request", "trial 2 (label.horizon = 0): `label."),
        ({}, {"threshold": [0.5, 2]}, "invalid_request", "trial 2 (threshold = 2): `threshold`"),
        ({}, {"horizn": [1]}, "invalid_request", "`horizn` is not a known field"),
        ({}, {"kind": ["kmeans", "fptree"]}, "invalid_request", '"fptree"): `params.clusters`'),
        ({"params": {}}, {"kind": ["kmeans", "frel"]}, "not_served", "trial 2"),
        ({}, {"recipe.add.x": ["close", "sma(close"]}, "bad_formula", "trial 2"),
        ({}, {"recipe.add.x": ["close", "clse"]}, "unknown_column", "trial 2"),
        ({}, {"recipe.add.x": ["close", "sma(close, 1700)"]}, "too_few_bars", "trial 2"),
        ({}, {"params.clusters": [8, 900]}, "too_few_rows", "rows before the first fold"),
        ({}, {"label.horizon": [1, 450]}, "too_few_rows", "trial 2"),
        ({}, {"dataset": ["market", "later"]}, "no_shared_period", "market ends at"),
        ({}, {"dataset": ["market", "untimed"]}, "no_time_column", "trial 2"),
        ({"dataset": None}, {}, "no_data", "In `train`: "),
        ({"trades": "my_ea"}, {}, "not_searchable", "`trades`"),
        ({"returns": [0.0] * 2000}, {}, "not_searchable", "as lists"),
        ({}, {"threshold": [0.5] * 40, "label.horizon": [1] * 26}, "too_many_trials", "1,040"),
    ],
)
def test_the_whole_grid_is_checked_first(search, fields, vary, code, words):
    later = Table(HINTED.columns, HINTED.time + np.timedelta64(700, "D"))
    markets = {"market": HINTED, "later": later, "untimed": Table(HINTED.columns)}
    with pytest.raises(BarlensError) as refusal:
        search(markets, QUICK | fields, vary=vary)
    assert (refusal.value.code, words in refusal.value.detail) == (code, True), refusal.value
