"""What every kind must do, on both back ends."""

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from barlens.errors import InvalidInputError
from barlens.market.table import Table
from barlens.models.file import dump_model, load_model
from barlens.models.stages.frel.stage import Selection
from tests.support.models import KINDS, answers, fit, matrix, planted, with_columns

LABELS = {"buy": "buy", "sell": "sell"}

pytestmark = pytest.mark.parametrize("kind", KINDS)


def arrays(model):
    stored = safetensors.numpy.load(dump_model(model))
    return {
        k: v.tobytes()
        for k, v in stored.items()
        if not k.startswith(("manifest", "checksum", "trades"))
    }


def assert_learned_x0(model, compute):
    if "probability" in model.info.serves:
        fresh = planted(features=len(model.info.features), seed=9)
        probabilities, _ = model.pipeline.forecast(matrix(fresh, model), compute)
        buy = fresh.columns["buy"]
        assert np.mean((probabilities[:, 0] - buy) ** 2) < 0.6 * buy.var()
    else:
        assert model.pipeline.get(Selection).frel.weights.argmax() == 0


def test_a_saved_model_answers_identically(kind, compute):
    table = planted()
    model = fit(table, compute, kind, **LABELS)
    loaded, rows = load_model(dump_model(model)), matrix(table, model)
    assert loaded.info == model.info
    assert np.array_equal(answers(loaded, rows, compute), answers(model, rows, compute))
    assert_learned_x0(loaded, compute)


def test_the_same_seed_gives_the_same_arrays(kind, compute):
    first, second = (fit(planted(), compute, kind, seed=3, **LABELS) for _ in range(2))
    assert arrays(first) == arrays(second)


def test_a_row_alone_answers_as_in_a_batch(kind, compute):
    model = fit(planted(), compute, kind, **LABELS)
    rows = matrix(planted(93, seed=5), model)
    alone = np.vstack([answers(model, row[None], compute) for row in rows])
    np.testing.assert_allclose(alone, answers(model, rows, compute), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_a_constant_column_counts_for_nothing(kind, compute, scale):
    table = with_columns(planted(), x3=np.full(400, 0.1))
    model = fit(table, compute, kind, scale=scale, **LABELS)
    rows = matrix(table, model)
    moved = rows + np.array([0, 0, 0, 1e6])
    assert np.array_equal(answers(model, moved, compute), answers(model, rows, compute))
    assert any("constant" in warning and "'x3'" in warning for warning in model.info.warnings)


def test_one_feature(kind, compute):
    assert_learned_x0(fit(planted(features=1), compute, kind, **LABELS), compute)


def test_a_table_sorted_by_label(kind, compute):
    table = planted()
    table = table.take(np.argsort(table.columns["buy"], kind="stable"))
    model = fit(table, compute, kind, **LABELS)
    assert_learned_x0(model, compute)
    if model.info.report:
        assert any("sorted" in warning for warning in model.info.warnings)


def test_units_do_not_matter(kind, compute):
    table = planted()
    rescaled = with_columns(table, x0=table.columns["x0"] * 2.0**-40, x1=table.columns["x1"] * 1024)
    plain, other = (fit(data, compute, kind, **LABELS) for data in (table, rescaled))
    np.testing.assert_allclose(
        answers(other, matrix(rescaled, other), compute),
        answers(plain, matrix(table, plain), compute),
        atol=1e-6,
    )


def test_rows_with_empty_cells_are_left_out_and_counted(kind, compute):
    table = planted()
    holes = table.take(np.arange(400))
    holes.columns["x1"][[0, 7]] = holes.columns["sell"][[7, 50]] = np.nan
    model = fit(holes, compute, kind, holdout=0, **LABELS)
    clean = fit(
        table.take(np.delete(np.arange(400), [0, 7, 50])), compute, kind, holdout=0, **LABELS
    )
    assert (model.info.training.rows, model.info.training.rows_left_out) == (397, 3)
    rows = matrix(table, model)
    np.testing.assert_allclose(answers(model, rows, compute), answers(clean, rows, compute))


@settings(max_examples=25)
@given(data=st.data())
def test_few_odd_rows_give_a_sound_model_or_a_named_cause(kind, compute, data):
    rows = data.draw(st.integers(1, 14))
    values = st.sampled_from([0.0, 1.0, -1.0, 1e-30, 1e30, 3.5, 1e8 + 1])
    columns = {f"x{n}": st.lists(values, min_size=rows, max_size=rows) for n in range(2)}
    columns["side"] = st.lists(st.sampled_from([-1.0, 0.0, 1.0]), min_size=rows, max_size=rows)
    table = Table({name: np.array(data.draw(column)) for name, column in columns.items()})
    causes = {"too_few_rows", "one_class", "constant_features", "no_neighbours"}
    try:
        model = load_model(dump_model(fit(table, compute, kind, side="side")))
    except InvalidInputError as error:
        outcome = error.code
    else:
        is_sound = np.isfinite(answers(model, matrix(table, model), compute)).all()
        outcome = "sound" if is_sound else "not finite"
    assert outcome in {"sound", *causes}


def test_without_refit_the_holdout_cannot_reach_the_arrays(kind, compute, walk):
    fields = {"refit": False, "holdout": 0.2, "label": {"type": "return"}}
    model = fit(walk, compute, kind, **fields)
    first_held = len(walk) - 12 - round(0.2 * (len(walk) - (model.info.bars_needed - 1) - 12))
    noisy = walk.take(np.arange(len(walk)))
    noise = np.random.default_rng(0).uniform(0.998, 1.002, len(walk) - first_held)
    for price in ("open", "high", "low", "close"):
        noisy.columns[price][first_held:] *= noise
    assert arrays(fit(noisy, compute, kind, **fields)) == arrays(model)
    assert arrays(fit(noisy, compute, kind, **fields | {"refit": True})) != arrays(model)
    assert np.datetime64(model.info.trained_until) < walk.time[first_held - 19]
