import json

import numpy as np
import pandas as pd
import pytest
from hard_rows import DATA, LADDERS, using
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import lowdim
from lowdim.clustering import seeding
from lowdim.clustering.partition import Partition
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.matching import Matcher
from lowdim.runtime.threads import Workers


def assert_consistent(clusters, X, weights=1):
    """Each label is a nearest centre, and the inertia is theirs."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    is_cosine = clusters.metric == "cosine"
    squares = cdist(X, clusters.centers.astype(float), "cosine" if is_cosine else "sqeuclidean")
    squares, slack = np.nan_to_num(squares, nan=1), 1e-14 * is_cosine
    own = squares[np.arange(len(X)), clusters.labels]
    np.testing.assert_allclose(own, squares.min(axis=1), 1e-10, slack)
    assert clusters.inertia == pytest.approx((own * weights).sum(), 1e-10, len(X) * slack)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array, np.float16])
def test_faint_blobs_are_found(store):
    X, truth = make_blobs(1000, 600, centers=8, cluster_std=12, random_state=0)
    clusters = lowdim.kmeans(X := store(X.astype(np.float32)), 8)
    assert adjusted_rand_score(truth, clusters.labels) == 1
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
    weights = rng.random(len(X)) + 0.1
    rows = seeding.Weighted(Matcher(geometry_of(X, workers), workers), weights)
    chosen, standing_for = seeding.sample(rows, 10, 4000, rng)
    assert 3000 < len(chosen) < 5000
    for values in (np.ones(len(X)), np.square(X).sum(axis=1)):
        assert standing_for @ values[chosen] == pytest.approx(weights @ values, 0.05)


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


def blobs(sizes, d, spread, rng, noise=1.0):
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = spread * rng.standard_normal((len(sizes), d))
    return centres[labels] + noise * rng.standard_normal((len(labels), d)), labels


def inertia_of(X, labels):
    X = np.asarray(X, np.float64)
    groups = (X[labels == label] - X[labels == label][0] for label in np.unique(labels))
    return sum(np.square(group - group.mean(axis=0)).sum() for group in groups)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(
    shape=st.sampled_from([(9, 3), (200, 60), (500, 5)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    store=st.sampled_from([np.asarray, sparse.csr_array]),
    ladder=st.sampled_from(LADDERS),
    seed=st.integers(0, 2**32),
)
def test_labels_and_inertia_are_true_on_hard_numbers(
    kind, metric, shape, dtype, store, ladder, seed
):
    rng = np.random.default_rng(seed)
    X = DATA[kind](rng, rng.standard_normal(shape)).astype(dtype)
    X[0, 0] = 1  # cosine needs one direction
    weights, count = rng.random(len(X)) + 0.01, int(rng.integers(1, 9))
    with using(ladder):
        clusters = lowdim.kmeans(store(X), count, metric=metric, sample_weight=weights, seed=seed)
        np.testing.assert_array_equal(clusters.predict(store(X)), clusters.labels)
    assert_consistent(clusters, X, weights)
    if metric == "euclidean":
        assert len(set(clusters.labels)) == min(count, len(np.unique(X, axis=0)))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("large", [1e6, 1.7e9, 1e15, 9.96921e36, 1e165])
@pytest.mark.parametrize("where", ["every row", "half the rows", "one row"])
def test_one_large_column_hides_no_cluster(store, large, where, rng):
    X, truth = blobs([150] * 5, 60, 2, rng)
    X = np.hstack([X, np.zeros((len(X), 2500 * (store is not np.asarray)))])
    is_large = {"every row": truth >= 0, "half the rows": np.arange(750) % 2 == 0}.get(
        where, np.arange(750) == 0
    )
    X[:, 0] = large * is_large
    truth = truth + 5 * is_large
    clusters = lowdim.kmeans(store(X), len(set(truth)))
    assert adjusted_rand_score(truth, clusters.labels) == 1
    assert clusters.inertia == pytest.approx(inertia_of(X, truth), 1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "spread"),
    [([4000] * 10 + [3] * 10, 100), (np.maximum(2000 // np.arange(1, 151), 3), 4)],
    ids=["tiny and far", "uneven"],
)
def test_every_planted_cluster_gets_a_centre(sizes, spread, seed, rng):
    X, truth = blobs(sizes, 50, spread, rng)
    assert lowdim.kmeans(X, len(sizes), seed=seed).inertia < 1.001 * inertia_of(X, truth)


def test_twenty_distinct_rows_among_many_each_get_a_cluster(rng):
    X, truth = blobs([5000] * 10 + [1] * 10, 16, 1, rng, noise=0)
    clusters = lowdim.kmeans(X.astype(np.float32), 20)
    assert (adjusted_rand_score(truth, clusters.labels), clusters.inertia) == (1, 0)


def test_centres_that_end_without_rows_are_moved(rng, monkeypatch):
    def all_in_one_cluster(rows, *_):
        return Partition(rows, np.zeros(len(X), np.int32), np.ones(len(X)), Workers()), 1

    monkeypatch.setattr("lowdim.clustering.kmeans.train", all_in_one_cluster)
    X = rng.standard_normal((12, 3), np.float32).repeat(2, 0)
    for count in (2, 7, 12):
        clusters = lowdim.kmeans(X, count)
        assert len(set(clusters.labels)) == count
        assert_consistent(clusters, X)


def test_more_starts_find_less_inertia(rng):
    X = rng.standard_t(3, (600, 4))
    once, often = (
        np.array([lowdim.kmeans(X, 25, seed=seed, n_init=n_init).inertia for seed in range(6)])
        for n_init in (1, 10)
    )
    assert (often <= once * 1.001).all()
    assert often.mean() < 0.995 * once.mean()


def test_max_iter_bounds_the_steps(rng):
    X = rng.random((5000, 2))
    short, long = (lowdim.kmeans(X, 30, max_iter=most) for most in (2, 300))
    assert short.steps == 2 < long.steps
    assert long.inertia < short.inertia


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_a_weight_counts_as_so_many_rows(store, size, rng):
    X, truth = blobs([30] * 4, 8, 30, rng)
    counts = rng.integers(0, 5, len(X))
    X[counts == 0] += 500  # and must not draw a centre
    weighted = lowdim.kmeans(store(X), 4, sample_weight=counts * size)
    repeated = X.repeat(counts, 0), truth.repeat(counts)
    assert weighted.inertia / size == pytest.approx(inertia_of(*repeated))
    assert_consistent(weighted, X, counts * size)


def test_a_heavy_row_draws_its_centre():
    clusters = lowdim.kmeans([[0], [1], [10], [14]], 2, sample_weight=[3, 1, 1, 1e9])
    assert sorted(clusters.centers.ravel()) == pytest.approx([0.25, 14])


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 1], "each of the 3 rows"),
        ([[1], [1], [1]], "each of the 3 rows"),
        ([1, -2, 1], "row 1 has -2"),
        ([1, 1, np.nan], "row 2 has nan"),
        ([0, 0, 0], "zero for every row"),
        ([1, 1e-200, 1], "span more than"),
        (["a", "b", "c"], "real numbers"),
        ([10**400] * 3, "real numbers"),
        (np.ma.array([1, 1, 1], mask=[0, 1, 0]), "masked"),
    ],
)
def test_bad_weights(weights, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        lowdim.kmeans(np.eye(3), 2, sample_weight=weights)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_cosine_clusters_by_direction_alone(store, rng):
    truth = np.arange(300) % 3
    directions = np.eye(20)[truth] + 0.05 * rng.standard_normal((300, 20))
    X = np.vstack([directions * rng.lognormal(0, 5, (300, 1)), np.zeros((2, 20))])
    clusters = lowdim.kmeans(store(X), 3, metric="cosine")
    assert adjusted_rand_score(truth, clusters.labels[:300]) == 1
    assert_consistent(clusters, X)
    units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    sums = np.array([units[clusters.labels[:300] == label].sum(axis=0) for label in range(3)])
    np.testing.assert_allclose(clusters.centers, sums / np.linalg.norm(sums, axis=1)[:, None])


def test_cosine_says_when_directions_run_out():
    with pytest.warns(ConvergenceWarning, match="2 distinct clusters, not 3.*directions"):
        lowdim.kmeans(np.float32([[1, 3], [2, 6], [3, 9], [5, 0]]), 3, metric="cosine")
    assert abs(lowdim.kmeans([[0, 2], [0, -2]], 1, metric="cosine").centers).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="no direction"):
        lowdim.kmeans(np.zeros((3, 2)), 1, metric="cosine")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_estimator_gives_the_librarys_result_and_true_distances(metric, store, rng):
    X, weights = blobs([40] * 3, 10, 3, rng)[0], rng.random(120)
    X[:, 0] += 1.7e9 * (metric == "euclidean")
    model = lowdim.sklearn.KMeans(3, metric=metric, random_state=4)
    distances = model.fit_transform(store(X), sample_weight=weights)
    expected = lowdim.kmeans(store(X), 3, metric=metric, sample_weight=weights, seed=4)
    np.testing.assert_array_equal(model.cluster_centers_, expected.centers)
    np.testing.assert_allclose(distances, cdist(X, expected.centers, metric), 1e-8)
    assert model.score(store(X), sample_weight=weights) == pytest.approx(-expected.inertia)


@pytest.mark.parametrize(
    "line",
    [
        "both.csv --weight-column w",
        "german.csv --weight-column w",
        "both.parquet --weight-column w",
        "points.csv --weights w.npy",
        "points.csv --weights w.csv",
    ],
)
def test_the_command_takes_weights_and_a_metric(line, run, rng):
    frame = pd.DataFrame(rng.integers(1, 99, (30, 3)) / 4, columns=list("abc"))
    weights = rng.integers(1, 9, 30) / 2
    expected = lowdim.kmeans(frame, 3, metric="cosine", sample_weight=weights)
    frame.to_csv("points.csv", index=False)
    np.save("w.npy", weights)
    frame["w"] = weights
    frame[["w"]].to_csv("w.csv", index=False)
    frame.to_csv("both.csv", index=False)
    frame.to_csv("german.csv", index=False, sep=";", decimal=",")
    frame.to_parquet("both.parquet")
    found = json.loads(run(f"cluster {line} -c 3 --metric cosine -o out.csv --json")[1])
    assert found["inertia"] == pytest.approx(expected.inertia, 1e-5)
    assert pd.read_csv("out.csv")["cluster"].tolist() == expected.labels.tolist()


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ("id,w\nc,1\nb,2\na,5\n", "point 0 has id 'a' in x.csv, but 'c' in w.csv"),
        ("0\n1.5\n2.5\n1\n", "w.csv has 4 weights for 3 points"),
        ("w\n1\n-2\n1\n", "the weights in w.csv must be finite and not negative"),
        ("1,5\n7,5\n1,5\n", "decimal commas"),
    ],
)
def test_the_command_names_what_is_wrong_with_weights(weights, cause, run, tmp_path):
    (tmp_path / "x.csv").write_text("id,x,y\na,0.5,1\nb,2,1\nc,9,4\n")
    (tmp_path / "w.csv").write_text(weights)
    status, _, error = run("cluster x.csv -c 2 --weights w.csv -o out.csv")
    assert status == 2
    assert cause in error
