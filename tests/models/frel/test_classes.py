import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from barlens.errors import InvalidInputError
from barlens.models.stages.frel.fit import bin_target


@pytest.mark.parametrize(
    ("target", "bins", "classes"),
    [
        ([0.3, -1, 2, 0.1], 2, [1, 0, 1, 0]),
        ([0, 0, 0, 0, 0, 0, 0, 1], 2, [0, 0, 0, 0, 0, 0, 0, 1]),
        ([0, 1, 1, 1, 1, 1, 1, 1], 2, [0, 1, 1, 1, 1, 1, 1, 1]),
        ([-1, 0, 0, 0, 0, 0, 0, 1], 3, [0, 1, 1, 1, 1, 1, 1, 2]),
        ([0, 0, 0, 0, 0, 0, 1, 2, 3, 4], 3, [0, 0, 0, 0, 0, 0, 1, 1, 2, 2]),
        ([1, 2, 3, 4, 9, 9, 9, 9, 9, 9, 9, 9], 3, [0, 0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2]),
        ([0.0, -0.0, 1e-300, 2e-300], 2, [0, 0, 1, 1]),
    ],
)
def test_cases_worked_by_hand(target, bins, classes):
    assert bin_target(np.array(target, float), bins).tolist() == classes


@given(st.lists(st.integers(0, 12), min_size=2, max_size=80), st.integers(2, 8))
def test_bins_are_ordered_and_all_used_and_never_split_a_tie(values, bins):
    target = np.array(values, float)
    assume(len(set(values)) >= bins)
    classes = bin_target(target, bins)
    assert set(classes) == set(range(bins))
    assert all(target[classes == c].max() < target[classes > c].min() for c in range(bins - 1))


@given(st.integers(20, 500), st.integers(2, 20))
def test_without_ties_counts_differ_by_at_most_one(rows, bins):
    target = np.random.default_rng(0).normal(size=rows)
    assert np.ptp(np.bincount(bin_target(target, bins))) <= 1


def test_ties_that_leave_too_few_bins_are_refused():
    with pytest.raises(InvalidInputError, match="Set target_bins to 2") as refusal:
        bin_target(np.array([0.0, 1, 0, 1]), 3)
    assert refusal.value.code == "too_few_bins"


def test_a_constant_target_is_refused():
    with pytest.raises(InvalidInputError, match="target") as refusal:
        bin_target(np.ones(9), 2)
    assert refusal.value.code == "one_class"
