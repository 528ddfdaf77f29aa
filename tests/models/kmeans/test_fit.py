import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from barlens.compute.distances import Points
from barlens.errors import InvalidInputError
from barlens.models.stages.kmeans.descent import Descent
from barlens.models.stages.kmeans.fit import fit_kmeans
from barlens.models.stages.kmeans.stage import KMeansParams
from tests.support.market_data import real_bars, standardised_windows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def centred(rows):
    rows = np.asarray(rows, np.float64).reshape(len(rows), -1)
    return (rows - rows.mean(axis=0)).astype(np.float32)


def fit(rows, clusters, compute, seed=0, progress=lambda done: None, **params):
    params = KMeansParams(clusters=clusters, **params)
    return fit_kmeans(rows, params, np.random.default_rng(seed), compute, progress)


def assert_exact(rows, found):
    distances = cdist(rows, found.centers, "sqeuclidean")
    assigned = distances[np.arange(len(rows)), found.assignment]
    np.testing.assert_allclose(assigned, distances.min(1), rtol=1e-5)
    assert found.mean_squared_distance == pytest.approx(assigned.mean(), rel=1e-4, abs=0)
    assert len(np.unique(found.assignment)) == len(found.centers)


def sample(kind):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(4000, 24))
    return centred(
        {
            "noise": noise,
            "blobs": noise + 4 * rng.normal(size=(60, 24))[rng.integers(60, size=4000)],
            "heavy tails": noise.cumsum(axis=1) * rng.lognormal(size=(4000, 1)),
            "plane": rng.random((4000, 2)),
        }[kind]
    )


def test_a_case_worked_by_hand(compute):
    found = fit(centred(1e8 + np.array([0, 1, 10, 11])), 2, compute)
    assert found.centers[found.assignment, 0].tolist() == [-5, -5, 5, 5]
    assert found.mean_squared_distance == 0.25


@pytest.mark.parametrize("kind", ["noise", "blobs", "heavy tails", "plane"])
def test_within_one_percent_of_scikit_learn(kind, every_compute):
    rows = sample(kind)
    found = fit(rows, 60, every_compute)
    assert_exact(rows, found)
    converged = KMeans(60, random_state=0).fit(rows).inertia_ / len(rows)
    assert found.mean_squared_distance <= 1.01 * converged


@pytest.mark.parametrize("market", ["eurusd_h1", "btcusdt_h1"])
def test_within_one_percent_of_scikit_learn_on_real_bars(market, market_data, opencl):
    rows = standardised_windows(real_bars(market_data, market), rows=12_000)
    converged = KMeans(100, random_state=0).fit(rows).inertia_ / len(rows)
    assert fit(rows, 100, opencl).mean_squared_distance <= 1.01 * converged


@given(seed=st.integers(0, 10_000), max_iter=st.sampled_from([1, 2, 3, 100]))
def test_small_tables_full_of_ties_and_repeats(seed, max_iter, compute):
    rng = np.random.default_rng(seed)
    rows = centred(rng.integers(4, size=(rng.integers(1, 120), rng.integers(1, 5))))
    distinct = len(np.unique(rows, axis=0))
    for clusters in (distinct, int(rng.integers(1, distinct + 1))):
        found = fit(rows, clusters, compute, seed, max_iter=max_iter)
        assert_exact(rows, found)
        assert found.iterations <= max_iter
    with pytest.raises(
        InvalidInputError, match=f"at most {distinct} distinct|at most {len(rows)} "
    ):
        fit(rows, distinct + 1, compute, seed)


def test_without_a_tolerance_it_ends_at_a_fixed_point_of_lloyds_iteration(compute):
    rows = sample("noise")[:1500]
    found = fit(rows, 40, compute, tol=0, max_iter=1000)
    means = [rows[found.assignment == cluster].mean(axis=0) for cluster in range(40)]
    assert found.iterations < 1000
    np.testing.assert_allclose(found.centers, means, atol=1e-5)


def test_one_outlier_does_not_blur_the_other_rows(compute):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[:100] += 8
    rows[-1] = 1e6
    rows = centred(rows)
    found = fit(rows, 3, compute)
    assert_exact(rows, found)
    assert sorted(np.bincount(found.assignment)) == [1, 99, 100]


@pytest.mark.parametrize("seed", range(2))
def test_a_start_from_a_sample_is_as_good_and_finds_the_far_row_that_it_missed(seed, compute):
    blobs = np.arange(13_000) % 3
    rows = np.random.default_rng(seed).normal(size=(13_000, 20)) + 3 * blobs[:, None]
    found = fit(centred(rows), 3, compute, seed)
    assert found.iterations == 1
    best = np.mean([rows[blobs == blob].var(axis=0).sum() for blob in range(3)])
    assert found.mean_squared_distance == pytest.approx(best, rel=1e-4)

    rows[77] = 5000
    found = fit(centred(rows), 3, compute, seed)
    assert_exact(centred(rows), found)
    assert np.bincount(found.assignment).min() == 1


def test_distinct_rows_too_rare_for_a_sample_still_get_their_centres(compute):
    found = fit(centred([0] * 13_000 + [1, 2]), 3, compute)
    assert sorted(np.bincount(found.assignment)) == [1, 1, 13_000]


@pytest.mark.parametrize("exponent", [-100, -24, 50])
def test_units_do_not_matter(exponent, compute):
    rows = sample("blobs")[:500]
    plain, scaled = fit(rows, 9, compute), fit(np.ldexp(rows, exponent), 9, compute)
    np.testing.assert_array_equal(scaled.assignment, plain.assignment)
    np.testing.assert_array_equal(scaled.centers, np.ldexp(plain.centers, exponent))


@pytest.mark.parametrize("value", [1e20, np.inf, np.nan])
def test_overflow_is_refused_with_its_row(value, compute):
    rows = sample("plane")
    rows[17, 1] = value
    with pytest.raises(InvalidInputError, match=r"Row 17 .* column 1") as raised:
        fit(rows, 5, compute)
    assert raised.value.code == "overflow"


def test_an_empty_cluster_gets_a_new_centre(compute):
    rows = centred([0, 1, 10, 11, 20, 21])
    far_off = np.array([[0], [100], [200]], np.float32)
    descent = Descent(Points(rows, 3, compute), far_off, np.zeros(6, np.int64), tol=0)
    descent.exact_step(np.random.default_rng(0))
    assert set(descent.assignment) == {0, 1, 2}


@pytest.mark.parametrize("copies", [1, 3000])
def test_a_spare_centre_moves_to_two_blobs_that_share_one(copies, compute):
    rows = centred([0, 1, 2, 3, 100, 101, 200, 201] * copies)
    stuck = np.array([0, 0, 1, 1, 2, 2, 2, 2] * copies)
    descent = Descent(Points(rows, 3, compute), rows[[0, 2, 4]], stuck, tol=0)
    while descent.nearby_step():
        pass
    assert descent.error == pytest.approx(copies * (5 + 0.5 + 0.5), rel=1e-3)


def test_the_seed_decides_the_result_and_the_rows_stay_as_they_were(compute):
    rows = sample("noise")
    first, again, other = (fit(rows, 40, compute, seed).centers for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    np.testing.assert_array_equal(rows, sample("noise"))


def test_progress_rises_to_one(numpy_compute):
    shares = []
    fit(sample("noise"), 70, numpy_compute, progress=shares.append)
    assert len(shares) > 3
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize(("rows", "clusters"), [(5, 2), (1000, 50), (93_000, 500)])
def test_default_clusters(rows, clusters):
    assert KMeansParams().cluster_count(rows) == clusters


@pytest.mark.parametrize("params", [{"clusters": 0}, {"max_iter": 0}, {"tol": -1}])
def test_params_have_bounds(params):
    with pytest.raises(ValidationError):
        KMeansParams(**params)
