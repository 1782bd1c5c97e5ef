"""What `compress` promises: sizes, recall, intervals, and bytes that depend on the row alone."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hard_rows import DATA
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import lowdim

METRICS = ["euclidean", "cosine", "inner_product"]


def embeddings(n, d=64, seed=0):
    """Clusters with a decaying spectrum, away from the origin."""
    fixed, random = np.random.default_rng(d), np.random.default_rng(seed)
    X = fixed.standard_normal((20, d))[random.integers(20, size=n)] + random.standard_normal((n, d))
    basis = np.linalg.qr(fixed.standard_normal((d, d)))[0]
    return (X / np.arange(1, d + 1) ** 0.5 @ basis + 0.2).astype(np.float32)


def true_values(Q, X, metric):
    Q, X = (np.asarray(Z, np.longdouble) for Z in (Q, X))
    if metric == "inner_product":
        return Q @ X.T
    if metric == "euclidean":
        return np.sqrt(np.square(Q[:, None] - X).sum(axis=2))
    norms = [np.sqrt(np.square(Z).sum(axis=1, keepdims=True)) for Z in (Q, X)]
    Q, X = (Z / np.where(size, size, 1) for Z, size in zip((Q, X), norms, strict=True))
    return np.where(norms[0] * norms[1].T, np.square(Q[:, None] - X).sum(axis=2) / 2, 1)


def recall_of(codes, X, Q):
    Q, X, metric = Q.astype(float), X.astype(float), codes.metric
    scores = -Q @ X.T if metric == "inner_product" else cdist(Q, X, metric)
    found = np.take_along_axis(scores, lowdim.NeighborIndex(codes).query(Q)[1], 1)
    return np.mean(found <= np.sort(scores)[:, [9]])


def is_inside(codes, X, Q, confidence=0.99):
    truth, (_, low, high) = true_values(Q, X, codes.metric), codes.distances(Q, confidence)
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize("size", [6, 9, 24, 57])
def test_the_size_counts_all_that_is_stored(size, tmp_path):
    codes = lowdim.compress(embeddings(2000), bytes_per_row=size)
    assert codes.data.shape == (len(codes), codes.bytes_per_row) == (2000, size)
    codes.save(tmp_path / "codes.lowdim")
    assert 0 < (tmp_path / "codes.lowdim").stat().st_size - codes.nbytes < 3000
    assert str(codes).startswith(f"512.0 kB to {codes.nbytes / 1000:.1f} kB")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("wanted", [0.7, 0.95])
def test_fresh_queries_get_the_recall_that_was_asked_in_few_bytes(metric, wanted):
    X, Q = embeddings(6000), embeddings(2000, seed=1)
    codes = lowdim.compress(X, wanted, metric=metric)
    found = recall_of(codes, X, Q)
    assert found >= wanted - 0.005
    assert codes.recall == pytest.approx(found, abs=0.015)
    smaller = lowdim.compress(X, bytes_per_row=int(0.8 * codes.bytes_per_row), metric=metric)
    assert smaller.recall < wanted


def test_recall_is_measured_among_all_rows_and_not_a_sample(monkeypatch):
    monkeypatch.setattr("lowdim.compression.holding_out._MOST_SAMPLE", 500)
    monkeypatch.setattr("lowdim.compression.ranking.BLOCK_VALUES", 1 << 16)
    X = embeddings(12_000)
    codes = lowdim.compress(X, bytes_per_row=16)
    assert codes.recall == pytest.approx(recall_of(codes, X, embeddings(1500, seed=1)), abs=0.02)


def test_equal_rows_count_as_the_same_neighbour():
    X = embeddings(50).repeat(40, axis=0)
    assert lowdim.compress(X, bytes_per_row=69).recall > 0.95


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("copies", [2, 11])
def test_copies_of_a_query_do_not_flatter_the_recall(metric, copies):
    X = np.tile(embeddings(800), (copies, 1))
    assert recall_of(lowdim.compress(X, 0.9, metric=metric), X, embeddings(1000, seed=1)) > 0.895


@pytest.mark.parametrize("metric", METRICS)
def test_one_row_many_times_over_costs_the_others_nothing(metric):
    X = np.vstack([embeddings(1000), embeddings(1, seed=3).repeat(1500, 0)])
    for seed in range(4):
        assert lowdim.compress(X, bytes_per_row=69, metric=metric, seed=seed).recall > 0.98


def test_too_few_rows_to_measure_get_the_largest_size():
    assert lowdim.compress(embeddings(11)).bytes_per_row > 64


def share_inside_over_seeds(metric, size, confidence):
    """For each kind of query, over rows like and unlike the fitted ones."""
    X, random = embeddings(400), np.random.default_rng(2)
    rows = np.vstack([X[:40], np.eye(20, 64), 1e6 * X[:5], 1e-9 * X[:5], 0 * X[:1]])
    near = rows + 1e-3 * random.standard_normal(rows.shape)
    kinds = embeddings(20, seed=1), np.eye(64), 1e12 * X[:9], np.zeros((1, 64)), near
    shares = []
    for seed in range(12):
        encoder = lowdim.compress(X, bytes_per_row=size, metric=metric, seed=seed).encoder
        with warnings.catch_warnings(action="ignore", category=lowdim.DriftWarning):
            codes = encoder.encode(rows)
        inside = [is_inside(codes, rows, Q, confidence) for Q in kinds]
        shares.append([*(each.mean() for each in inside), inside[-1].diagonal().mean()])
    return np.mean(shares, axis=0)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("size", "confidence"), [(9, 0.99), (24, 0.99), (70, 0.99), (24, 0.7)])
def test_intervals_hold_for_any_query_and_row(metric, size, confidence):
    assert (share_inside_over_seeds(metric, size, confidence) >= confidence).all()


@pytest.mark.filterwarnings("ignore::lowdim.DriftWarning")
def test_intervals_fail_without_a_random_rotation(monkeypatch, rng):
    """Unrotated, the signs of these rows all err the same way, and the query lies along it."""
    X, rows, Q = rng.standard_normal((40, 200)), 99 * np.eye(200) + 1, np.full((1, 200), 99)

    def share_inside():
        encoders = (lowdim.compress(X, bytes_per_row=30, seed=seed).encoder for seed in range(5))
        return np.mean([is_inside(each.encode(rows), rows, Q) for each in encoders])

    assert share_inside() >= 0.99
    monkeypatch.setattr("lowdim.compression.model._orthonormal_rows", lambda G: np.eye(*G.shape))
    monkeypatch.setattr("numpy.linalg.eigh", lambda M: (M.diagonal(), np.eye(len(M))))
    assert share_inside() < 0.5


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [16, 48, 120])
def test_intervals_are_narrow_and_estimates_unbiased(metric, size):
    X, Q = embeddings(1500, 128), embeddings(40, 128, seed=1)
    estimate, low, high = lowdim.compress(X, bytes_per_row=size, metric=metric).distances(Q)
    errors = estimate - true_values(Q, X, metric)
    assert np.mean(high - low) < 10 * errors.std()
    assert abs(errors.mean()) < 0.1 * errors.std()


def test_a_search_for_the_size_pays_for_its_choice_of_rotations():
    X = embeddings(1000)
    searched = lowdim.compress(X, 0.8)
    given = lowdim.compress(X, bytes_per_row=searched.bytes_per_row)
    wide, usual = (
        np.mean(np.subtract(*each.distances(X[:20])[:0:-1])) for each in (searched, given)
    )
    assert wide / usual == pytest.approx(np.sqrt(np.log(1600) / np.log(200)), 0.03)


@pytest.mark.parametrize("metric", METRICS)
@given(
    kind=st.sampled_from(list(DATA)),
    shape=st.sampled_from([(2, 2), (30, 3), (100, 2), (60, 17), (200, 40)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    size=st.sampled_from([8, 15, 1000]),
    seed=st.integers(0, 2**32),
)
def test_hard_numbers_stay_inside_their_intervals(metric, kind, shape, dtype, size, seed):
    random = np.random.default_rng(seed)
    X = DATA[kind](random, random.standard_normal(shape)).astype(dtype)
    codes = lowdim.compress(X, bytes_per_row=size, metric=metric, seed=seed)
    assert is_inside(codes, X, X[:20], 1 - 1e-12).all()
    count = min(3, len(X))
    estimates, (values, rows) = (
        codes.distances(X[:5])[0],
        lowdim.NeighborIndex(codes).query(X[:5], count),
    )
    assert np.isfinite(values).all()
    assert rows.shape == (len(estimates), count)


@pytest.mark.parametrize("metric", METRICS)
def test_the_index_ranks_by_the_estimates(metric):
    X, Q = embeddings(1500), embeddings(30, seed=1)
    X[7] = Q[3] = 0
    codes = lowdim.compress(X, bytes_per_row=20, metric=metric)
    index, sign = lowdim.NeighborIndex(codes), -1 if metric == "inner_product" else 1
    (values, rows), estimates = index.query(Q, 10), codes.distances(Q)[0]
    np.testing.assert_allclose(values, sign * np.sort(sign * estimates)[:, :10], atol=1e-4)
    np.testing.assert_allclose(values, np.take_along_axis(estimates, rows, 1), atol=1e-4)
    assert (index.last_search.method, index.last_search.recall) == ("codes", codes.recall)
    assert (index.query(None, 3)[1] != np.arange(1500)[:, None]).all()
    assert index.last_search.recall is None


@pytest.mark.parametrize("metric", METRICS)
def test_a_rows_bytes_depend_on_that_row_alone(metric):
    X = embeddings(9000, 100)
    codes = lowdim.compress(X, bytes_per_row=61, metric=metric)
    order, encode = np.random.default_rng(0).permutation(9000), codes.encoder.encode
    np.testing.assert_array_equal(encode(X[order], threads=1).data, codes[order].data)
    for same in (np.asfortranarray(X), X.astype(float), da.from_array(X, (777, 30))):
        np.testing.assert_array_equal(encode(same, threads=3).data, codes.data)
    for row in range(0, 9000, 301):
        np.testing.assert_array_equal(encode(X[[row]]).data, codes[row].data)
    assert (codes[:5].recall, encode(X[:5]).recall) == (None, None)


@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.int64, bool])
def test_any_type_decodes_to_about_its_rows(dtype, rng):
    X = (rng.integers(0, 2, (500, 30)) * rng.integers(1, 100, 30)).astype(dtype)
    X[:, 4], X[9] = 1, 0
    decoded = lowdim.compress(X, bytes_per_row=36).decode()
    assert decoded.dtype == np.float32
    assert np.linalg.norm(decoded - X) < 0.02 * np.linalg.norm(X - X.mean(axis=0, dtype=float))


@pytest.mark.parametrize("change", ["offset", "huge", "tiny", "one far value", "far groups"])
def test_sizes_and_offsets_cost_no_recall(change):
    X = embeddings(2000).astype(float)
    usual = lowdim.compress(X, bytes_per_row=32).recall
    far = {"one far value": np.arange(2000) == 5, "far groups": np.arange(2000) % 2}.get(change, 0)
    X[:, 0] += 1e7 * far
    X = X * {"huge": 1e150, "tiny": 1e-150}.get(change, 1) + 1e9 * (change == "offset")
    assert lowdim.compress(X, bytes_per_row=32).recall > usual - 0.02


def test_wide_rows_get_leading_directions_and_a_random_rest(rng, monkeypatch):
    monkeypatch.setattr("lowdim.compression.model._MOST_ROTATION_VALUES", 3000 * 200)
    X = rng.standard_normal((600, 3000)) / np.arange(1, 3001) ** 0.8
    codes = lowdim.compress(X, 0.8)
    assert codes.encoder.nbytes < 3000 * 220 * 4
    assert is_inside(codes, X, np.vstack([X[:5], np.eye(5, 3000, 2900)])).mean() >= 0.99


def test_drift_is_told_and_its_absence_is_not(rng):
    encoder = lowdim.compress(embeddings(3000), bytes_per_row=24).encoder
    fresh = embeddings(3000, seed=1)
    with warnings.catch_warnings(action="error"):
        for rows in (fresh, *np.split(fresh, 100), *np.split(fresh[:100], 100)):
            encoder.encode(rows)
    for drifted in (
        fresh[:, ::-1],
        fresh + 0.3,
        fresh / 20,
        np.vstack([fresh, fresh[:900] * 3]),
        fresh[:1] * 9,
    ):
        with pytest.warns(lowdim.DriftWarning, match="recall will be lower"):
            encoder.encode(drifted)


def test_the_seed_decides_and_threads_do_not():
    X = embeddings(3000)
    one, two = (lowdim.compress(X, 0.8, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(one.data, two.data)
    assert not np.array_equal(lowdim.compress(X, 0.8, seed=1).data[:, :8], one.data[:, :8])


def test_small_inputs_are_told_when_there_is_no_gain(rng):
    assert "no gain in size" in str(lowdim.compress(rng.random((20, 300), np.float32)))


def test_frames_are_matched_by_name_and_parts_keep_their_ids():
    frame = pd.DataFrame(embeddings(100, 3), columns=list("abc"))
    codes = lowdim.compress(frame, bytes_per_row=8, ids=[f"p{row}" for row in range(100)])
    np.testing.assert_array_equal(codes.encoder.encode(frame[list("cab")]).data, codes.data)
    numbers = np.arange(100)
    numbered = codes.encoder.encode(frame, ids=numbers)
    numbers.fill(0)
    assert numbered.ids[-1] == 99
    assert codes[[7, -1]].ids.tolist() == ["p7", "p99"]
    assert (len(codes[frame["a"].to_numpy() > 99]), len(codes[-1]), len(codes[::2])) == (0, 1, 50)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: lowdim.compress(sparse.csr_array(X)), r"is sparse.*lowdim\.reduce"),
        (lambda X: lowdim.compress(np.ones((3, 16_385))), r"16,385 columns.*lowdim\.reduce"),
        (lambda X: lowdim.compress(X[:, :1]), "two rows and two columns"),
        (lambda X: lowdim.compress(X, 0.9, bytes_per_row=9), "not both"),
        (lambda X: lowdim.compress(X, 1), "recall must be"),
        (lambda X: lowdim.compress(X, bytes_per_row=5), "at least 6"),
        (lambda X: lowdim.compress(np.where(X[70, 3] == X, np.nan, X)), "NaN at row 70, column 3"),
        (lambda X: lowdim.compress(X + 1e200 * (np.arange(100) == 77)[:, None]), "row 77 of X"),
        (lambda X: lowdim.compress(X.astype(float) * 1e-60).decode(), "too little to decode"),
        (lambda X: lowdim.compress(X, ids=[1]), "1 ids for 100 rows"),
        (lambda X: lowdim.compress(X).distances(X[:, :5]), "5 columns but the codes have 64"),
        (lambda X: lowdim.compress(X).distances(X.astype(float) * 1e200), "so far from the others"),
        (lambda X: lowdim.NeighborIndex(lowdim.compress(X), metric="cosine"), "made for euclidean"),
        (
            lambda X: lowdim.NeighborIndex(lowdim.compress(X), 0.99),
            "recall that `compress` measured",
        ),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(embeddings(100))


def test_a_recall_that_no_size_reaches_is_an_error(rng):
    X = np.eye(400) + 1e-7 * rng.random((400, 400))  # all distances agree to seven digits
    with pytest.raises(ValueError, match="reach a recall of only"):
        lowdim.compress(X, 0.9)


def test_reduce_points_to_compress_when_it_gains_no_bytes():
    X = embeddings(50, 384).astype(np.float16)
    assert "lowdim.compress" in str(lowdim.reduce(X, k=300))
    assert "lowdim.compress" not in str(lowdim.reduce(X, k=100))
