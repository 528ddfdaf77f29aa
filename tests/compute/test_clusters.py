import numpy as np
import pytest
from scipy.spatial.distance import cdist

from barlens.compute import clusters as module
from barlens.compute.clusters import LISTED, Partition
from barlens.compute.distances import Points

SHAPES = [(7, 1, 2), (93, 7, 33), (2500, 17, 2), (400, 161, 93)]


def make(count, width, clusters, compute):
    """Far from the origin, where the dot-product shortcut cancels."""
    rng = np.random.default_rng(count)
    rows, centers = (rng.normal(1000, 1, (n, width)).astype(np.float32) for n in (count, clusters))
    points = Points(rows, clusters, compute)
    return Partition(points, rng.integers(clusters, size=count), clusters), rows, centers


@pytest.mark.parametrize("shape", SHAPES)
def test_nearest_and_all_distances(shape, every_compute):
    partition, rows, centers = make(*shape, every_compute)
    expected = cdist(rows, centers, "sqeuclidean")
    nearest, distance = partition.points.nearest(centers)
    np.testing.assert_array_equal(nearest, expected.argmin(1))
    np.testing.assert_allclose(distance, expected.min(1), rtol=1e-5)
    np.testing.assert_allclose(partition.points.between(rows, centers), expected, rtol=1e-5)


def test_ties_go_to_the_lower_index(every_compute):
    rng = np.random.default_rng(0)
    rows, centers = (rng.integers(4, size=(n, 3)).astype(np.float32) for n in (200, 70))
    nearest = Points(rows, 70, every_compute).nearest(centers)[0]
    np.testing.assert_array_equal(nearest, cdist(rows, centers, "sqeuclidean").argmin(1))


@pytest.mark.parametrize("shape", SHAPES)
def test_means(shape, every_compute):
    partition, rows, centers = make(*shape, every_compute)
    expected = centers.copy()
    for cluster in np.unique(partition.assignment):
        expected[cluster] = rows[partition.assignment == cluster].mean(axis=0, dtype=np.float64)
    np.testing.assert_allclose(partition.means(centers), expected, rtol=2e-7)


@pytest.mark.parametrize("moved", [0, 1, 100, 400])
def test_means_updated_from_moved_rows_equal_fresh_ones(moved, every_compute, monkeypatch):
    monkeypatch.setattr(module, "_FEW_VALUES", 0)
    earlier, _, centers = make(400, 19, 93, every_compute)
    assignment = earlier.assignment.copy()
    assignment[:moved] = np.arange(moved) % 7
    later, means = Partition(earlier.points, assignment, 93), earlier.means(centers)
    np.testing.assert_allclose(later.updated_means(earlier, means), later.means(means), rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_rivals_are_the_nearest_of_each_clusters_list(shape, every_compute, monkeypatch):
    monkeypatch.setattr(module, "_PACKED_VALUES", 100_000)
    partition, rows, centers = make(*shape, every_compute)
    count = len(centers)
    lists = np.full((count, LISTED), -1, np.int32)
    lists[:, :count] = (np.arange(count)[:, None] + np.arange(min(count, LISTED))) % count
    members = np.argsort(partition.assignment, kind="stable")
    distances = cdist(rows[members], centers, "sqeuclidean")
    row_lists = lists[partition.assignment[members], :count]
    listed = np.take_along_axis(distances, row_lists, axis=1)

    rivals = partition.rivals(centers, lists)
    np.testing.assert_allclose(rivals.own_distance, listed[:, 0], rtol=1e-5)
    np.testing.assert_allclose(rivals.distance, listed[:, 1:].min(1), rtol=1e-4)
    expected = row_lists[np.arange(len(rows)), 1 + listed[:, 1:].argmin(1)]
    np.testing.assert_array_equal(rivals.cluster, expected)


@pytest.mark.parametrize("width", [3, 37])
def test_a_split_parts_two_blobs_and_gives_the_fall_in_error(width, every_compute):
    rows = np.random.default_rng(0).normal(size=(100, width)).astype(np.float32)
    rows[:20] += 30
    rows[70:] = 5
    assignment = np.repeat([0, 1], [70, 30])
    partition = Partition(Points(rows, 2, every_compute), assignment, 2)
    means = partition.means(rows[[0, 70]])

    leaves, gains = partition.splits(means, np.array([1, 0]), seeds=np.array([70, 3]))
    whole, first, second = (
        len(part) * part.var(axis=0).sum() for part in (rows[:70], rows[:20], rows[20:70])
    )
    assert np.flatnonzero(leaves).tolist() == list(range(20))
    assert gains == pytest.approx([0, whole - first - second], rel=1e-4)
