from dataclasses import replace

import numpy as np
import pytest

from barlens.market.labels import ReturnLabel
from barlens.models.report.baseline import fit_baseline, naive_cues


def fractal_like(rows, seed):
    """Labels, cues and the true probabilities. The sides differ, so that a mix-up shows."""
    rng = np.random.default_rng(seed)
    flags, distances = rng.random((rows, 2)) < 0.5, rng.random((rows, 2)) * [1, 3]
    truth = flags * np.column_stack([distances[:, 0], 1 - distances[:, 1] / 3])
    return rng.random((rows, 2)) < truth, np.stack([flags, distances], axis=2), truth


def test_without_cues_the_naive_forecast_is_the_base_rate():
    baseline = fit_baseline(np.array([[1, 0], [0, 0], [1, 0], [1, 0]], dtype=bool), None)
    baseline.check()
    assert baseline.naive(None, np.zeros((2, 2), bool)).tolist() == [[0.75, 0], [0.75, 0]]


def test_the_table_finds_each_sides_rates_on_new_rows():
    labels, cues, _ = fractal_like(40_000, seed=0)
    new_labels, new_cues, truth = fractal_like(2000, seed=1)
    baseline = fit_baseline(labels, cues)
    baseline.check()
    naive = baseline.naive(new_cues, new_labels)
    assert np.abs(naive - truth).max() < 0.08
    assert not naive[new_cues[:, :, 0] == 0].any()


def test_a_thin_table_is_never_certain_of_a_flagged_row():
    labels, cues, _ = fractal_like(40, seed=0)
    naive = fit_baseline(labels, cues).naive(cues, labels)[cues[:, :, 0] == 1]
    assert naive.min() > 0.1
    assert naive.max() < 0.9


def test_a_flat_market_gives_a_valid_table():
    baseline = fit_baseline(np.zeros((5, 2), dtype=bool), np.zeros((5, 2, 2)))
    baseline.check()
    assert baseline.naive(np.ones((1, 2, 2)), np.zeros((1, 2), bool)).tolist() == [[0, 0]]


def moves_by_the_clock(rows, seed):
    """Three moves in four are up. They are likelier in the afternoon, and after a calm."""
    rng = np.random.default_rng(seed)
    hours, calm = np.arange(rows) % 24, rng.random(rows)
    truth = (0.1 + 0.4 * (hours >= 12) + 0.3 * (calm > 0.6))[:, None] * [0.75, 0.25]
    draw = rng.random(rows)
    labels = np.column_stack([draw < truth[:, 0], draw > 1 - truth[:, 1]])
    return labels, np.column_stack([hours, calm])[:, None], truth


@pytest.mark.parametrize("hours_ahead", [0, 7])
def test_the_table_of_moves_knows_their_size_on_any_clock_and_not_their_side(hours_ahead):
    baseline = fit_baseline(*moves_by_the_clock(60_000, seed=0)[:2])
    baseline.check()
    labels, cues, truth = moves_by_the_clock(3000, seed=1)
    cues[:, 0, 0] = (cues[:, 0, 0] + hours_ahead) % 24
    naive = baseline.naive(cues, labels)
    assert np.abs(naive - truth).mean() < 0.012
    assert np.ptp(naive[:, 0] / naive[:, 1]) < 1e-9


def test_a_model_without_a_table_of_moves_still_meets_one():
    labels, cues, truth = moves_by_the_clock(30_000, seed=0)
    assert np.abs(fit_baseline(labels, None).naive(cues, labels) - truth).mean() < 0.015


def test_the_cues_of_moves_are_the_hour_and_the_long_range_over_the_atr(walk):
    high, low, close = (walk.columns[name] for name in ("high", "low", "close"))
    true_range = np.maximum(high[1:], close[:-1]) - np.minimum(low[1:], close[:-1])
    hour, calm = naive_cues(walk, ReturnLabel(), 14)[-1, 0]
    assert hour == walk.time[-1].item().hour
    assert calm == pytest.approx(true_range[-120:].mean() / true_range[-14:].mean())


@pytest.mark.parametrize(
    "damage",
    [
        {"base_rates": np.array([0.5, 1.5])},
        {"base_rates": np.array([0.5])},
        {"edges": np.zeros((2, 30))},
        {"table": np.full((2, 20), np.nan)},
        {"table": np.empty((0, 20))},
    ],
)
def test_check_refuses_damaged_arrays(damage):
    labels, cues, _ = fractal_like(100, seed=0)
    with pytest.raises(ValueError, match=r"array|rates"):
        replace(fit_baseline(labels, cues), **damage).check()
