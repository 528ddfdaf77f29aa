from dataclasses import replace

import numpy as np
import pytest

from barlens.models.report.baseline import fit_baseline


def fractal_like(rows, seed):
    """Labels, cues and the true probabilities. The sides differ, so that a mix-up shows."""
    rng = np.random.default_rng(seed)
    flags, distances = rng.random((rows, 2)) < 0.5, rng.random((rows, 2)) * [1, 3]
    truth = flags * np.column_stack([distances[:, 0], 1 - distances[:, 1] / 3])
    return rng.random((rows, 2)) < truth, np.stack([flags, distances], axis=2), truth


def test_without_cues_the_naive_forecast_is_the_base_rate():
    baseline = fit_baseline(np.array([[1, 0], [0, 0], [1, 0], [1, 0]], dtype=bool), None)
    baseline.check()
    assert baseline.naive(None, 2).tolist() == [[0.75, 0], [0.75, 0]]


def test_the_table_finds_each_sides_rates_on_new_rows():
    labels, cues, _ = fractal_like(40_000, seed=0)
    _, new_cues, truth = fractal_like(2000, seed=1)
    baseline = fit_baseline(labels, cues)
    baseline.check()
    naive = baseline.naive(new_cues, 2000)
    assert np.abs(naive - truth).max() < 0.08
    assert not naive[new_cues[:, :, 0] == 0].any()


def test_a_thin_table_is_never_certain_of_a_flagged_row():
    labels, cues, _ = fractal_like(40, seed=0)
    naive = fit_baseline(labels, cues).naive(cues, 40)[cues[:, :, 0] == 1]
    assert naive.min() > 0.1
    assert naive.max() < 0.9


def test_a_flat_market_gives_a_valid_table():
    baseline = fit_baseline(np.zeros((5, 2), dtype=bool), np.zeros((5, 2, 2)))
    baseline.check()
    assert baseline.naive(np.ones((1, 2, 2)), 1).tolist() == [[0, 0]]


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
