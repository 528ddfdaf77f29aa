from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from barlens.compute.backend import Compute
from barlens.compute.softmax import Centers
from barlens.errors import InvalidInputError


def formula(rows, centers):
    distances = cdist(rows, centers.astype(np.float64), "sqeuclidean")
    largest = distances.max(axis=1, keepdims=True)
    weights = np.exp(1 - distances / np.where(largest > 0, largest, 1))
    return distances.argmin(1), distances.min(1), weights / weights.sum(axis=1, keepdims=True)


def assert_same(found, expected):
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-12)
    if len(found) == 3:
        np.testing.assert_allclose(found[2], expected[2], rtol=1e-5)


def assert_follows_formula(rows, centers, compute):
    centers = np.asarray(centers, np.float32)
    model = Centers(centers)
    for some in (rows, rows[:1], rows[-1:]):
        expected = formula(some, centers)
        assert_same(model.softmax(some, compute), expected)
        assert_same(model.nearest(some, compute), expected)


def test_a_case_worked_by_hand(compute):
    centers = Centers(np.array([[0, 0], [3, 4]], np.float32))
    cluster, distance, softmax = centers.softmax(np.array([[0.0, 0.0]]), compute)
    assert (cluster.tolist(), distance.tolist()) == ([0], [0.0])
    assert softmax[0] == pytest.approx([np.e / (np.e + 1), 1 / (np.e + 1)])


@pytest.mark.parametrize(
    ("count", "width", "clusters"),
    [
        (1, 1, 1),
        (7, 1, 2),
        (93, 7, 93),
        (9, 17, 33),
        (65, 160, 500),
        (11, 1000, 31),
        (2100, 3, 2000),
    ],
)
def test_awkward_sizes(count, width, clusters, every_compute):
    rng = np.random.default_rng(count)
    rows, centers = rng.normal(size=(count, width)), rng.normal(size=(clusters, width))
    assert_follows_formula(rows, centers, every_compute)


@given(
    seed=st.integers(0, 1000),
    unit=st.sampled_from([1e-30, 1e-7, 1, 1e7, 1e30]),
    offset=st.sampled_from([0, 1e3, 1e6]),
    outlier=st.sampled_from([1, 1e3, 1e6]),
    reach=st.sampled_from([1e-3, 1, 1e4]),
)
def test_any_unit_offset_or_outlier(seed, unit, offset, outlier, reach, compute):
    rng = np.random.default_rng(seed)
    width, clusters = rng.integers(1, 40, size=2)
    centers, rows = rng.normal(size=(clusters, width)), reach * rng.normal(size=(30, width))
    centers[0] *= outlier
    assert_follows_formula((rows + offset) * unit, (centers + offset) * unit, compute)


def test_ties_go_to_the_lower_index_and_near_ties_to_the_nearer(every_compute):
    centers = np.random.default_rng(0).permutation(np.tile(np.arange(40.0), 2))[:, None]
    halfway = np.arange(39)[:, None] + 0.5
    for shift in (0, 1e-12, -1e-12):
        assert_follows_formula(halfway + shift, centers, every_compute)


def test_coinciding_centres_give_a_uniform_softmax(compute):
    rows = np.array([[2.0, 2.0], [2.0, 9.0], [2.0, 2 + 1e-15]])
    assert_follows_formula(rows, np.full((5, 2), 2), compute)


def test_no_rows(compute):
    softmax = Centers(np.eye(3, dtype=np.float32)).softmax(np.empty((0, 3)), compute)[2]
    assert softmax.shape == (0, 3)


def test_a_device_without_doubles_leaves_the_work_to_numpy():
    rows = np.random.default_rng(0).normal(size=(9, 4))
    pool = SimpleNamespace(has_doubles=False, family="gpu", max_buffer_bytes=1 << 30)
    assert_follows_formula(rows, rows[:3] + 1, Compute("opencl", pool))


def test_ties_and_overflows_in_later_blocks(compute, monkeypatch):
    for name in ("SCORE_BLOCK_VALUES", "_DEVICE_BLOCK_VALUES"):
        monkeypatch.setattr(f"barlens.compute.softmax.{name}", 41 * 7)
    centers, rows = np.arange(40.0)[:, None], np.arange(39)[:, None] + 0.5 + 1e-12
    assert_follows_formula(rows, centers, compute)
    rows[[23, 37]] = 1e30
    with pytest.raises(InvalidInputError, match="Row 23 "):
        Centers(centers.astype(np.float32)).nearest(rows, compute)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e25, 1.7976931348623157e308, -np.inf, np.nan])
@pytest.mark.parametrize("count", [1, 5])
def test_overflow_is_refused_with_its_row(value, count, compute):
    rows = np.zeros((count, 3))
    rows[-1, 1] = value
    with pytest.raises(InvalidInputError, match=f"Row {count - 1} ") as raised:
        Centers(np.eye(3, dtype=np.float32)).softmax(rows, compute)
    assert raised.value.code == "overflow"


def test_one_row_under_auto_never_touches_the_pool():
    unusable = Compute("auto", pool=object())
    centers = np.random.default_rng(0).normal(size=(2000, 300))
    model, row = Centers(centers.astype(np.float32)), centers[17:18]
    assert model.softmax(row, unusable)[0] == model.nearest(row, unusable)[0] == 17


def test_many_threads_on_several_models(opencl):
    rng = np.random.default_rng(0)
    centers = [rng.normal(size=(clusters, 9)).astype(np.float32) for clusters in (5, 50, 130)]
    models = [Centers(each) for each in centers]

    def ask(number):
        rows = np.random.default_rng(number).normal(size=(1 + number % 11, 9))
        assert_same(models[number % 3].softmax(rows, opencl), formula(rows, centers[number % 3]))

    with ThreadPoolExecutor(32) as threads:
        list(threads.map(ask, range(600)))
