import numpy as np
import pytest

from barlens.errors import InvalidInputError, LimitError
from barlens.market.series import Series
from barlens.market.table import Table
from barlens.models.checks import checked_plan
from barlens.models.request import Training
from barlens.models.stages.kmeans.stage import ClusterRates
from barlens.models.stages.scale import Scale
from barlens.models.training.train import should_activate
from barlens.serving.learned import cluster_table
from tests.support.markets import MOVE_LABELS
from tests.support.models import SOURCE, fit, matrix, planted, with_columns
from tests.support.searches import hinted_walk

LABELS = {"buy": "buy", "sell": "sell"}


def test_bars_get_the_defaults_that_forecast_well(walk, numpy_compute):
    info = fit(walk, numpy_compute, "fptree", params={"max_length": 2}).info
    assert (len(info.features), info.bars_needed, info.select.top) == (162, 220, 8)
    assert info.params.items() >= {"sections": 5, "binning": "quantile", "max_length": 2}.items()
    assert (info.holdout, info.label.type, info.training.rows) == (0.2, "fractal", 1500 - 220)
    assert {"lower_low", "higher_high"} <= set(info.training.selected)
    assert info.serves == ["weights", "probability"]


def test_the_article_preset_yields_to_what_is_given(walk, numpy_compute):
    fields = {"preset": "article", "recipe": {"window": 2}, "params": {"epochs": 1}}
    info = fit(walk, numpy_compute, "perceptron", **fields).info
    assert (len(info.features), info.scale, info.select) == (16, "none", None)
    assert info.params.items() >= {"inputs": "softmax", "hidden": [300] * 3, "epochs": 1}.items()


def test_nothing_after_to_is_seen(walk, numpy_compute):
    end = str(walk.time[999])
    cut, bounded = (
        fit(walk.take(slice(1000)), numpy_compute, "kmeans"),
        fit(walk, numpy_compute, "kmeans", to=end),
    )
    assert np.datetime64(bounded.info.trained_until) == walk.time[999]
    np.testing.assert_equal(dict(cluster_table(bounded)), dict(cluster_table(cut)))


def test_a_date_alone_ends_with_its_day():
    assert str(Training(kind="frel", to="2024.01.31").end) == "2024-01-31 23:59:59.999999"
    assert str(Training(kind="frel", to="2024-01-31T00:00").end) == "2024-01-31 00:00:00"


def test_scaling_equals_numpy_far_from_zero(numpy_compute):
    table = with_columns(planted(), x1=1e9 + planted().columns["x1"])
    model = fit(table, numpy_compute, "frel", **LABELS)
    scale, rows = model.pipeline.get(Scale), matrix(table, model)
    np.testing.assert_allclose(scale.mean, rows.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(scale.deviation, rows.std(axis=0), rtol=1e-9)


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_centres_keep_their_digits_and_units(compute, scale):
    table = Table({"x": 1e8 + np.array([0.0, 1, 10, 11])})
    clusters = cluster_table(fit(table, compute, "kmeans", scale=scale))
    np.testing.assert_allclose(np.sort(np.ravel(clusters.centers)) - 1e8, [0.5, 10.5], atol=1e-5)


def test_default_clusters_never_outnumber_the_distinct_rows(numpy_compute):
    table = Table({"x": np.arange(300.0) % 3})
    assert fit(table, numpy_compute, "kmeans").info.params["clusters"] == 3
    with pytest.raises(InvalidInputError, match="distinct"):
        fit(table, numpy_compute, "kmeans", params={"clusters": 4})


def test_cluster_rates_on_noise_stay_near_the_base_rate(numpy_compute):
    table = with_columns(planted(1000), buy=planted(1000, seed=1).columns["buy"])
    rates = fit(table, numpy_compute, "kmeans", buy="buy", exclude=["sell"]).pipeline.get(
        ClusterRates
    )
    assert np.abs(rates.rates[:, 0] - table.columns["buy"].mean()).max() < 0.1
    assert not rates.rates[:, 1].any()


@pytest.mark.parametrize("kind", ["kmeans", "fptree"])
def test_one_training_row_in_200_is_unfamiliar(kind, numpy_compute):
    table = planted(4000)
    model = fit(table, numpy_compute, kind, **LABELS)
    _, unfamiliar = model.pipeline.forecast(matrix(table, model), numpy_compute)
    _, fresh = model.pipeline.forecast(matrix(planted(4000, seed=1), model), numpy_compute)
    assert 8 <= unfamiliar.sum() <= 20
    assert fresh.mean() < 0.025
    _, unfamiliar = model.pipeline.forecast(np.array([[0.0, 0, 0, 9], [0, 0, 0, 0]]), numpy_compute)
    assert unfamiliar.tolist() == [True, False]


def test_the_hole_between_clusters_is_unfamiliar(numpy_compute):
    table = Table({"x": planted().columns["x0"] + np.arange(400) % 2 * 100})
    flow = fit(table, numpy_compute, "kmeans").pipeline.run(
        "softmax", np.array([[50.0]]), numpy_compute
    )
    assert flow.unfamiliar[0]


def test_a_feature_that_gives_the_label_away_is_named(numpy_compute):
    (warning,) = fit(planted(), numpy_compute, "fptree", **LABELS).info.warnings
    assert "away: 'x0'." in warning


def test_if_skill_activates_only_a_model_with_skill(numpy_compute):
    request = Training(kind="fptree", activate="if_skill")
    noise = with_columns(planted(1000), x0=planted(1000, seed=1).columns["x0"])
    assert should_activate(request, fit(planted(1000), numpy_compute, "fptree", **LABELS))
    assert not should_activate(request, fit(noise, numpy_compute, "fptree", **LABELS))


def test_progress_only_rises(numpy_compute):
    shares = []
    fit(planted(), numpy_compute, "perceptron", lambda _, share: shares.append(share), **LABELS)
    assert shares == sorted(shares)
    assert 0 <= shares[0] < 0.9 < shares[-1] <= 1


@pytest.mark.parametrize(
    ("kind", "fields", "code", "named"),
    [
        ("fptree", {}, "no_labels", "`buy`"),
        ("frel", {}, "no_target", "`target`"),
        ("kmeans", {"select": {"top": 2}}, "no_target", "`target`"),
        ("fptree", {"buy": "Buy"}, "unknown_column", "Did you mean 'buy'"),
        ("fptree", {"buy": "x1"}, "bad_label", "Row 1 of 'x1'"),
        ("fptree", {"buy": [0, 1]}, "wrong_length", "400 rows"),
        ("fptree", {"buy": "buy", "columns": ["x0", "buy"]}, "label_among_features", "'buy'"),
        ("kmeans", {"params": {"clusters": 401}}, "too_few_rows", "401 `clusters`"),
        ("kmeans", {"recipe": {}}, "not_bars", "open, high"),
        ("kmeans", {"from": "2020-01-01"}, "no_time_column", "`from`"),
        ("kmeans", {"activate": "if_skill"}, "no_holdout", "if_skill"),
        ("kmeans", {"exclude": ["x9"]}, "unknown_column", "'x9'"),
    ],
)
def test_a_request_that_cannot_work_is_refused_before_training(kind, fields, code, named):
    with pytest.raises(InvalidInputError) as refusal:
        checked_plan(Training(kind=kind, **fields), [Series(planted(), SOURCE)], 10**9)
    assert refusal.value.code == code
    assert named in refusal.value.detail


def test_one_label_before_the_holdout_is_refused(numpy_compute):
    with pytest.raises(InvalidInputError, match="`holdout`") as refusal:
        fit(planted(), numpy_compute, "fptree", buy=[0] * 399 + [1])
    assert refusal.value.code == "one_class"


def test_the_matrix_limit_counts_features_not_columns(walk):
    with pytest.raises(LimitError, match="BARLENS_MAX_MATRIX_VALUES"):
        checked_plan(Training(kind="kmeans"), [Series(walk, SOURCE)], 1280 * 162 - 1)
    checked_plan(Training(kind="kmeans"), [Series(walk, SOURCE)], 1280 * 162)


def test_a_model_that_learned_nothing_says_so(numpy_compute):
    model = fit(planted(), numpy_compute, "fptree", params={"min_support": 0.9}, **LABELS)
    assert any("the same forecast" in warning for warning in model.info.warnings)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda t: with_columns(t, x1=np.append(t.columns["x1"][1:], 1000)), "'x1 in row 400'"),
        (lambda t: t.take(np.random.default_rng(0).integers(400, size=400)), "copies"),
        (
            lambda t: with_columns(t, buy=np.arange(400.0) // 20 % 2, sell=np.zeros(400)),
            "`horizon`",
        ),
    ],
)
def test_data_that_would_mislead_is_named(numpy_compute, spoil, words):
    clean, spoiled = (
        fit(t, numpy_compute, "kmeans", **LABELS) for t in (planted(), spoil(planted()))
    )
    assert words in " ".join(spoiled.info.warnings)
    assert words not in " ".join(clean.info.warnings)


def test_rules_on_own_columns_of_bars_find_an_edge_in_a_long_tailed_one(numpy_compute):
    bars = hinted_walk(3000, seed=0, size=0.001)
    bars = with_columns(bars, y=bars.columns["y"] ** 7)
    fields = {"label": MOVE_LABELS["barrier"], "columns": ["x", "y"], "refit": False}
    info = fit(bars, numpy_compute, "fptree", **fields).info
    assert info.report.overall.direction_gain_interval[0] > 0
    assert info.select is None
