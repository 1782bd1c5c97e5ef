import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import lowdim
from lowdim.clustering.weighted import Weighted
from lowdim.neighbors.scaled import Scaled
from lowdim.runtime.threads import Workers


def assert_consistent(clusters, X):
    """Each label is a nearest centre, and the inertia is theirs."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    squares = cdist(X, clusters.centers.astype(np.float64), "sqeuclidean")
    slack = 1e-14 * np.square(X).sum(axis=1).max()
    own = squares[np.arange(len(X)), clusters.labels]
    np.testing.assert_allclose(own, squares.min(axis=1), 1e-9, slack)
    assert clusters.inertia == pytest.approx(own.sum(), 1e-9, len(X) * slack)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array, np.float16])
def test_blobs_are_found_in_a_small_space(store):
    X, truth = make_blobs(1000, 600, centers=8, cluster_std=12, random_state=0)
    clusters = lowdim.kmeans(X := store(X.astype(np.float32)), 8)
    assert (clusters.k < 100, adjusted_rand_score(truth, clusters.labels)) == (True, 1)
    assert_consistent(clusters, X)
    means = [X[clusters.labels == label].astype(float).mean(axis=0) for label in range(8)]
    np.testing.assert_allclose(clusters.centers, means, atol=1e-5)
    np.testing.assert_array_equal(clusters.predict(X[::-1]), clusters.labels[::-1])


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.standard_normal((1500, 400)) / np.arange(1, 401) ** 0.5 + 1e4,
        lambda rng: rng.standard_normal((1500, 400)),
        lambda rng: rng.random((1500, 5)),
        lambda rng: sparse.random_array((1500, 3000), density=0.01, rng=rng, format="csr"),
    ],
    ids=["decaying and far away", "noise", "small d", "sparse"],
)
def test_inertia_is_near_scikit_learns(rng, make):
    X = make(rng)
    ours = [lowdim.kmeans(X, 12, seed=seed) for seed in range(3)]
    theirs = [KMeans(12, random_state=seed).fit(X).inertia_ for seed in range(3)]
    assert np.median([each.inertia for each in ours]) < 1.01 * np.median(theirs)
    assert_consistent(ours[0], X)


@pytest.mark.parametrize(
    ("d", "store"), [(6, np.asarray), (6, sparse.csr_array), (200, np.asarray), (6, np.float16)]
)
def test_a_sample_of_many_rows_misses_no_far_group(d, store):
    X, truth = make_blobs([30_000, 9000, 1000, 2, 1], d, random_state=0)
    X[truth == 3] += 900
    X[truth == 4] -= 900
    clusters = lowdim.kmeans(X := store(X.astype(np.float32)), 5, max_iter=1)
    assert adjusted_rand_score(truth, clusters.labels) == 1
    assert_consistent(clusters, X)


def test_a_weighted_sample_is_unbiased(rng):
    X, workers = rng.standard_t(3, (50_000, 3)), Workers()
    rows = Weighted.of(Scaled.of(X, "X", "euclidean", workers), np.ones(len(X)), workers)
    some = rows.sample(10_000, rng, workers).sample(4000, rng, workers)
    assert 3000 < some.data.n < 5000
    assert some.weights.sum() == pytest.approx(len(X), 0.05)
    assert some.weights @ some.data.lengths == pytest.approx(np.square(X).sum(), 0.05)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    st.integers(0, 2**32),
    st.sampled_from([(1, 1), (6, 2), (50, 17), (300, 250)]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([1e-30, 1, 1e30]),
    st.sampled_from([0, 0.01, 0.5]),
    st.sampled_from([np.asarray, sparse.csc_array]),
)
def test_any_small_input(seed, shape, dtype, size, density, store):
    rng = np.random.default_rng(seed)
    X = (rng.integers(1, 4, shape) * (rng.random(shape) < density) * size).astype(dtype)
    count = int(rng.integers(1, min(shape[0], 20) + 1))
    clusters = lowdim.kmeans(store(X), count, seed=seed)
    assert (clusters.centers.shape, clusters.centers.dtype) == ((count, shape[1]), dtype)
    assert len(set(clusters.labels)) == min(count, len(np.unique(X, axis=0)))
    assert_consistent(clusters, X)


def test_the_seed_decides_and_threads_do_not(rng):
    X = rng.standard_normal((3000, 500), np.float32)
    one, two = (lowdim.kmeans(X, 5, seed=1, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(one.centers, two.centers)
    assert lowdim.kmeans(X, 5, seed=2).inertia != one.inertia


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="2 distinct clusters, not 3"):
        assert lowdim.kmeans([[0, 1], [0, 1], [5, 5], [5, 5]], 3).inertia == 0


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_equal_rows_share_a_label_when_centres_coincide(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(7, size=50_000)
    with pytest.warns(ConvergenceWarning, match="7 distinct clusters, not 12"):
        clusters = lowdim.kmeans(rng.standard_normal((7, 200)).astype(np.float32)[truth], 12)
    assert adjusted_rand_score(truth, clusters.labels) == 1


def test_bad_input():
    frame = pd.DataFrame({"a": [0, 0, 9], "b": [9, 8, 0]})
    clusters = lowdim.kmeans(frame, 2)
    np.testing.assert_array_equal(clusters.predict(frame[["b", "a"]]), clusters.labels)
    with pytest.raises(ValueError, match="3 columns but the centres have 2"):
        clusters.predict(np.ones((1, 3)))
    with pytest.raises(ValueError, match="n_clusters is 4 but X has only 3 rows"):
        lowdim.kmeans(frame, 4)
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        lowdim.kmeans([[0, np.nan]], 1)
