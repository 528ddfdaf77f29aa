import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from barlens.compute.neighbours import NO_NEIGHBOUR, LabelledPoints, NeighbourSearch


def random_points(rows, features, gap=0, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    positions = np.cumsum(rng.integers(1, 4, rows))
    values = rng.normal(size=(rows, features))
    return LabelledPoints(values, rng.integers(classes, size=rows), positions, gap)


def nearest(compute, rows, classes, weights, positions=None, gap=0):
    positions = np.arange(len(rows)) if positions is None else np.array(positions)
    points = LabelledPoints(np.array(rows, float), np.array(classes), positions, gap)
    return NeighbourSearch(points, compute).nearest(np.array(weights, float)).tolist()


def assert_nearest_in_float64(found, points, weights):
    distances = cdist(points.rows, points.rows, "cityblock", w=weights)
    identical = (points.rows[:, None] == points.rows).all(axis=2)
    overlapping = abs(points.positions[:, None] - points.positions) < points.gap
    same_class = points.classes[:, None] == points.classes
    rounding = 1e-6 * weights @ np.ptp(points.rows, axis=0)
    for neighbours, wanted in zip(found, (same_class, ~same_class), strict=True):
        allowed = np.where(wanted & ~identical & ~overlapping, distances, np.inf)
        reached = allowed[np.arange(len(neighbours)), neighbours]
        has_one = np.isfinite(allowed).any(axis=1)
        np.testing.assert_array_equal(neighbours != NO_NEIGHBOUR, has_one)
        np.testing.assert_allclose(reached[has_one], allowed.min(axis=1)[has_one], 0, rounding)


def changing_weights(features):
    """Equal, all different, mostly at one floor, and with one feature removed."""
    varied = np.exp(np.random.default_rng(1).uniform(-3, 4, features))
    floored = np.where(np.arange(features) % 5 == 1, varied, np.exp(-3))
    return [np.ones(features), varied, floored, floored * (np.arange(features) > 0), 3 * floored]


@pytest.mark.parametrize(
    ("rows", "features"), [(1, 1), (2, 3), (7, 93), (33, 1), (93, 7), (64, 1000), (611, 17)]
)
@pytest.mark.parametrize("gap", [0, 21])
def test_matches_float64_at_awkward_sizes(every_compute, rows, features, gap):
    points = random_points(rows, features, gap)
    finder = NeighbourSearch(points, every_compute)
    for weights in changing_weights(features):
        assert_nearest_in_float64(finder.nearest(weights), points, weights)


def test_rows_too_many_to_store_their_distances(every_compute, monkeypatch):
    monkeypatch.setattr("barlens.compute.neighbours._MOST_STORED_ROWS", 100)
    points = random_points(501, 30, gap=5)
    finder = NeighbourSearch(points, every_compute)
    for weights in changing_weights(30):
        assert_nearest_in_float64(finder.nearest(weights), points, weights)


@given(
    rows=st.integers(2, 400),
    features=st.integers(1, 20),
    levels=st.sampled_from([2, 5, 1000]),
    gap=st.integers(0, 30),
    seed=st.integers(0, 1000),
)
def test_the_device_and_numpy_agree_exactly_even_on_ties(
    opencl, numpy_compute, rows, features, levels, gap, seed
):
    rng = np.random.default_rng(seed)
    values = rng.integers(levels, size=(rows, features)) / 7
    points = LabelledPoints(values, rng.integers(3, size=rows), np.arange(rows), gap)
    on_device, on_host = NeighbourSearch(points, opencl), NeighbourSearch(points, numpy_compute)
    for weights in changing_weights(features):
        np.testing.assert_array_equal(on_device.nearest(weights), on_host.nearest(weights))


def test_weights_decide_who_is_nearest(every_compute):
    rows, classes = [[0, 0], [1, 0], [0, 1], [3, 0], [0, 3]], [0, 0, 0, 1, 1]
    for weights, expected in [([1, 2], [1, 3]), ([2, 1], [2, 4])]:
        hits, misses = nearest(every_compute, rows, classes, weights)
        assert [hits[0], misses[0]] == expected


def test_ties_go_to_the_lowest_row(every_compute):
    # Rows of the identity are all equally far apart.
    hits, misses = nearest(every_compute, np.eye(350), np.arange(350) % 2, np.ones(350))
    assert hits == [2, 3] + [0, 1] * 174
    assert misses == [1, 0] * 175


def test_identical_rows_are_not_neighbours(every_compute):
    hits, misses = nearest(every_compute, [[0.0], [-0.0], [0.0], [4], [5]], [0, 0, 1, 0, 1], [1])
    assert hits == [3, 3, 4, 0, 2]
    assert misses == [4, 4, 3, 4, 3]


def test_rows_that_differ_only_in_a_removed_feature_are_neighbours(every_compute):
    hits, _ = nearest(every_compute, [[0, 0], [0, 9], [1, 0]], [0, 0, 0], [1, 0])
    assert hits == [1, 0, 0]


def test_rows_exactly_a_gap_apart_are_neighbours(every_compute):
    hits, misses = nearest(every_compute, [[0], [1], [2]], [0, 0, 0], [1], [100, 120, 121], gap=21)
    assert hits == [2, NO_NEIGHBOUR, 0]
    assert misses == [NO_NEIGHBOUR] * 3


@pytest.mark.parametrize(("scale", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e8)])
def test_units_and_offsets_change_nothing(every_compute, scale, offset):
    rows, classes = np.array([[0.0], [1], [10], [11], [13]]), [0, 1, 0, 1, 0]
    found = nearest(every_compute, rows * scale + offset, classes, [1])
    assert found == [[2, 3, 4, 1, 2], [1, 0, 3, 2, 3]]


@pytest.mark.parametrize("outlier", [1e6, -1e6])
def test_an_outlier_does_not_blur_the_other_rows(every_compute, outlier):
    points = random_points(200, 3)
    weights = np.ones(3)
    expected = NeighbourSearch(points, every_compute).nearest(weights)
    rows = np.vstack([points.rows, [outlier, 0, 0]])
    with_outlier = LabelledPoints(rows, np.append(points.classes, 0), np.arange(201), 0)
    found = NeighbourSearch(with_outlier, every_compute).nearest(weights)
    assert (found[:, :200] == expected).mean() > 0.99
