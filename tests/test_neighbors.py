import pickle

import numpy as np
import pandas as pd
import pytest
from hard_rows import LADDERS, using
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import lowdim
from lowdim import NeighborIndex
from lowdim.geometry.choose import beside
from lowdim.geometry.precision import Precision
from lowdim.kernels.cpu.sparse_products import Usage
from lowdim.neighbors import tuning
from lowdim.runtime.threads import Workers


def structured(rng, n=3000, d=400):
    """Rows with a decaying spectrum, as real features have."""
    basis = np.linalg.qr(np.random.default_rng(d).standard_normal((d, d)))[0]
    return ((rng.standard_normal((n, d)) / np.arange(1, d + 1)) @ basis).astype(np.float32)


def all_distances(X, Q, metric):
    X, Q = (np.asarray(Z.toarray() if sparse.issparse(Z) else Z, np.float64) for Z in (X, Q))
    return np.nan_to_num(cdist(Q, X, metric), nan=1)  # a zero row is at cosine distance 1


def recall_of(answer, X, Q=None, metric="euclidean"):
    """Check that the distances are true and ordered, and return the share of true neighbours."""
    distances, indices = answer
    truth = all_distances(X, X if Q is None else Q, metric)
    if Q is None:
        np.fill_diagonal(truth, np.inf)
    slack = 1e-12 if metric == "cosine" else 0
    np.testing.assert_allclose(distances, np.take_along_axis(truth, indices, 1), 1e-9, slack)
    assert (np.diff(distances) >= 0).all()
    assert all(len(set(row)) == len(row) for row in indices)
    furthest = np.sort(truth)[:, [indices.shape[1] - 1]]
    return np.mean(distances <= furthest * (1 + 1e-9) + slack)


@pytest.fixture(autouse=True)
def exact_search_at_the_speed_of_floats(monkeypatch):
    """In bytes, rows as few as these would be searched exactly, on some processors."""
    seconds = property(
        lambda index: index.shape[0] * Precision.FLOAT32.pair_seconds(index.shape[1])
    )
    monkeypatch.setattr(NeighborIndex, "_exact_seconds", seconds)


@pytest.fixture(scope="module")
def X():
    return structured(np.random.default_rng(1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("own", [True, False])
def test_a_small_space_meets_the_recall(X, rng, metric, own):
    index, Q = NeighborIndex(X, metric=metric), None if own else structured(rng, 1000)
    assert index.tune().recall >= 0.99
    assert recall_of(index.query(Q), X, Q, metric) >= 0.99
    search = index.last_search
    assert (search.method, search.k < 200, search.shortlist < 100) == ("projected", True, True)
    assert (search.recall >= 0.99, search.sample >= 16) == (True, True)


def test_many_queries_build_the_small_space_and_few_do_not(rng):
    index = NeighborIndex(X := structured(rng, 6000, 1500))
    index.query(X[:20])
    assert index.last_search.method == "exact"
    index.query()
    assert index.last_search.method == "projected"
    index.query(X[:20])
    assert (index.last_search.method, index.last_search.recall) == ("projected", None)


@pytest.mark.parametrize("kind", ["noise", "shifted", "huge", "tiny", "spikes", "minor directions"])
def test_queries_unlike_the_data_keep_the_recall(X, rng, kind):
    noise = rng.standard_normal((300, X.shape[1]))
    leading = np.linalg.svd(X, full_matrices=False)[2][:150]
    Q = {
        "noise": noise / 20,
        "shifted": X[:300] + noise[0] / 10,
        "huge": noise * 1e30,
        "tiny": noise * 1e-30,
        "spikes": X[:300] + np.eye(300, X.shape[1]),
        "minor directions": noise - noise @ leading.T @ leading,
    }[kind]
    index = NeighborIndex(X)
    index.tune()
    assert recall_of(index.query(Q), X, Q) >= 0.99


@pytest.mark.parametrize(("margin", "method"), [(-10, "projected"), (-50, "exact")])
def test_the_audit_catches_a_margin_that_is_too_narrow(X, monkeypatch, margin, method):
    index = NeighborIndex(X)
    index.tune()
    index._small = index._small.with_margin(margin)
    assert recall_of(index.query(X[:300] * 1.5), X, X[:300] * 1.5) < 0.99  # too few to audit
    monkeypatch.setattr(tuning, "_WIDEST_MARGIN", margin + 18)
    assert recall_of(index.query(), X) >= 0.99
    assert index.last_search.method == method


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.standard_normal((2500, 300)),
        lambda rng: sparse.random_array((2500, 3000), density=0.003, rng=rng),
        lambda rng: rng.standard_normal((2500, 20)),
        lambda rng: rng.integers(0, 4, (2500, 3)),
    ],
    ids=["noise", "sparse", "small d", "tree with duplicates"],
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_where_projecting_cannot_win_the_search_is_exact(rng, make, metric):
    index = NeighborIndex(X := make(rng), metric=metric)
    assert index.tune().method == "exact"
    Q = None if X.shape[1] < 100 else sparse.csr_array(X)[:200]
    assert recall_of(index.query(Q), X, Q, metric) == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_proven_mode_is_exact(rng, seed):
    X, Q = structured(rng, 1200, 1500), rng.standard_normal((60, 1500)) / 300
    index = NeighborIndex(X, proven=True, eps=0.5, seed=seed)
    planned = lowdim.plan(1200, 1500, 0.5, queries=1200)
    assert (index.tune().k, planned.proven) == (planned.k, True)
    Q[30:] += X[:30]
    assert recall_of(index.query(Q), X, Q) == 1
    assert (index.last_search.method, index.last_search.fallbacks < 60) == ("proven", True)
    assert "probability 0.99" in str(index.last_search)


def share_of_false_bounds(index, Q):
    """How often the small space puts a row further from a query than it is."""
    space = index._small
    probe = space.probe(beside(index._data.frame, Q, Workers()), None)
    truth, false = cdist(Q, index._data.points, "sqeuclidean"), 0
    for queries, rows, estimates, slacks in space.operand(slice(0, index.shape[0])).below(probe):
        false += np.count_nonzero(estimates - slacks > truth[queries, rows])
    return false / truth.size


def test_a_proven_space_never_overstates_a_distance(rng):
    index = NeighborIndex(rng.standard_normal((1200, 1500)), proven=True)
    assert index.tune().method == "proven"
    assert share_of_false_bounds(index, rng.standard_normal((100, 1500))) == 0


@pytest.mark.parametrize("recall", [0.6, 0.9, 0.999])
def test_the_recall_that_is_asked_sets_how_often_a_bound_fails(X, rng, recall):
    index = NeighborIndex(X, recall)
    assert index.tune().method == "projected"
    share = share_of_false_bounds(index, structured(rng, 300))
    assert (1 - recall) / 30 < share < 1 - recall


@pytest.mark.parametrize("spread", [1, 0.1, 0.01, 1e-4])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("ladder", LADDERS, ids=str)
def test_each_precision_leads_to_the_exact_answer(rng, spread, metric, ladder):
    X = rng.standard_normal((3, 131)).repeat(300, 0) + spread * rng.standard_normal((900, 131))
    with using(ladder):
        index = NeighborIndex(X := X.astype(np.float32), metric=metric, recall=1)
        distances = index.query()[0]
    expected = np.sort(all_distances(X, X, metric))[:, 1:11]
    np.testing.assert_allclose(distances, expected, 1e-9, 1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_text_with_common_and_rare_words(rng, metric):
    counts = rng.poisson(4 / np.arange(1, 1501) ** 1.1, (1200, 1500)) * rng.random((1200, 1500))
    X, Q = sparse.csr_array(counts[100:]), sparse.csr_array(counts[:100])
    assert 5 < len(Usage.of(X).common) < 30
    assert recall_of(NeighborIndex(X, metric=metric).query(Q), X, Q, metric) == 1


def test_close_rows_far_from_the_rest_are_told_apart(rng):
    X = np.repeat(rng.standard_normal((3, 200)) * 1e4, 600, axis=0)
    X += rng.standard_normal(X.shape) * 1e-3
    assert recall_of(NeighborIndex(X).query(), X) == 1


STORAGES = {
    "plain": lambda X: X,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "sparse": lambda X: sparse.coo_array(X.astype(np.result_type(X, np.float32))),
    "frame": pd.DataFrame,
}


@given(
    st.integers(0, 2**32),
    st.sampled_from([(2, 1), (7, 3), (40, 33), (1100, 9), (30, 1100)]),
    st.sampled_from(["float16", "float32", "float64", "uint8"]),
    st.sampled_from([1e-30, 1, 1e30]),
    st.sampled_from([0.01, 0.5, 1]),
    st.tuples(*[st.sampled_from(list(STORAGES))] * 2),
    st.sampled_from(["euclidean", "cosine"]),
    st.booleans(),
)
def test_any_small_input_is_answered_exactly(
    seed, shape, dtype, size, density, storages, metric, own
):
    rng, rows = np.random.default_rng(seed), (shape[0] + 5, shape[1])
    values = rng.integers(1, 4, rows) * (rng.random(rows) < density)  # with ties and zero rows
    values = (values * (size if dtype in ("float32", "float64") else 1)).astype(dtype)
    X, Q, count = values[5:], None if own else values[:9], int(rng.integers(1, min(shape[0], 50)))
    index = NeighborIndex(STORAGES[storages[0]](X), metric=metric)
    answer = index.query(None if own else STORAGES[storages[1]](Q), count)
    assert recall_of(answer, X, Q, metric) == 1


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_squares_beyond_float64(rng, size):
    X = rng.standard_normal((50, 20))
    distances, indices = NeighborIndex(X * size).query()
    assert recall_of((distances / size, indices), X) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_answers_as_scikit_learn_does(rng, metric):
    X = rng.standard_normal((30, 6))
    X[[3, 4]], X[8] = 0, X[7]
    peer, index = NearestNeighbors(metric=metric).fit(X), NeighborIndex(X, metric=metric)
    for Q, count in ((None, 29), (X[:10].copy(), 30)):
        np.testing.assert_allclose(
            index.query(Q, count)[0], peer.kneighbors(Q, count)[0], atol=1e-7
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: NeighborIndex(X).query(X, 6), "only 5 rows"),
        (lambda X: NeighborIndex(X).query(None, 5), "only 4 other rows"),
        (lambda X: NeighborIndex(X).query(X, 0), "at least 1"),
        (lambda X: NeighborIndex(X).query(X[:, :2], 1), "2 columns but the index has 3"),
        (lambda X: NeighborIndex(X).query(X[0], 1), "reshape"),
        (lambda X: NeighborIndex(X).query(X * np.nan, 1), "Q has NaN at row 0"),
        (lambda X: NeighborIndex(X).query(X * 1e200, 1), "so far away"),
        (lambda X: NeighborIndex(X * np.inf), "X has infinity"),
        (lambda X: NeighborIndex(X, recall=99), "recall must be"),
        (lambda X: NeighborIndex(X, metric="manhattan"), "euclidean, cosine"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(np.ones((5, 3)))


def test_frames_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.random((20, 3)), columns=["a", "b", "c"])
    index = NeighborIndex(frame)
    assert index.query(frame[["c", "a", "b"]], 1)[1].ravel().tolist() == list(range(20))
    with pytest.raises(ValueError, match=r"lacks 1 of the 3 columns.*'c'"):
        index.query(frame.rename(columns={"c": "z"}))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_memory_map_saved_and_loaded(X, tmp_path, dtype):
    np.save(tmp_path / "X.npy", X.astype(dtype))
    mapped, Q = np.load(tmp_path / "X.npy", mmap_mode="r"), X[:100] * 1.2
    index = NeighborIndex(mapped, metric="cosine", seed=3)
    index.tune()
    expected = index.query(Q)
    assert recall_of(expected, mapped, Q, "cosine") >= 0.99
    index.save(tmp_path / "whole")
    index.save(tmp_path / "light", points=False)
    assert (tmp_path / "light").stat().st_size < mapped.nbytes / 10
    copies = NeighborIndex.load(tmp_path / "whole"), NeighborIndex.load(tmp_path / "light", mapped)
    for copy in (*copies, pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(copy.query(Q), expected)
        assert copy.last_search == index.last_search
    with pytest.raises(ValueError, match="without its rows"):
        NeighborIndex.load(tmp_path / "light")
    with pytest.raises(ValueError, match="not the 3,000 x 400 rows"):
        NeighborIndex.load(tmp_path / "light", mapped[::-1])
    with pytest.raises(ValueError, match=r"NeighborIndex\.load"):
        lowdim.load(tmp_path / "light")
    assert lowdim.load(tmp_path / "whole").shape == mapped.shape
    (tmp_path / "short").write_bytes((tmp_path / "whole").read_bytes()[:5000])
    with pytest.raises(ValueError, match="not a whole file"):
        NeighborIndex.load(tmp_path / "short")


def test_a_version_1_file_of_sparse_rows_opens(tmp_path):
    description = b"""{"format": "lowdim index", "version": 1, "recall": 0.99,
        "metric": "euclidean",
        "proven": false, "eps": 0.5, "delta": 0.01, "seed": 0, "shape": [2, 3], "columns": null,
        "digest": "9aba3953f80fd46471101bd07a28b5847e58d8e59d584263f9cabe217325d267",
        "expected": 9, "width": 2, "margin": 2.5}"""
    rows = {"points_data": [3.0, 4.0], "points_indices": [0, 2], "points_indptr": [0, 1, 2]}
    small = {"centre": np.zeros(3), "basis": np.eye(3, 1, dtype=np.float32)}
    np.savez(tmp_path / "index.npz", description=np.frombuffer(description, "u1"), **rows, **small)
    index = NeighborIndex.load(tmp_path / "index.npz")
    assert (index.query(None, 1)[0].tolist(), index.last_search.k) == ([[5], [5]], 4)
    index.save(tmp_path / "again")
    assert NeighborIndex.load(tmp_path / "again").query([[3, 0, 1]], 1)[0].tolist() == [[1]]


def test_threads_and_progress(X):
    shares = []
    answer = NeighborIndex(X, threads=2).query(
        X[:9], progress=lambda _, share: shares.append(share)
    )
    np.testing.assert_array_equal(answer, NeighborIndex(X, threads=1).query(X[:9]))
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_rows_too_many_to_keep_packed_are_searched_exactly(X, monkeypatch):
    monkeypatch.setattr("lowdim.geometry.spaces.can_spare", lambda size: False)
    assert recall_of(NeighborIndex(X, recall=1).query(X[:70] * 1.1), X, X[:70] * 1.1) == 1


@pytest.mark.parametrize("size", [1e-12, 1e9])
def test_a_saved_centre_is_in_the_units_of_the_format(X, size, tmp_path):
    X = (X + 1) * np.float32(size)
    X[0] *= 100
    index = NeighborIndex(X)
    search = index.tune()
    index.save(tmp_path / "index.npz")
    unit = 2.0 ** np.ceil(np.log2(np.linalg.norm(X.astype(float), axis=1).max()))
    centre = np.load(tmp_path / "index.npz")["centre"] * unit
    np.testing.assert_allclose(centre / size, 1, atol=0.1)
    again = lowdim.load(tmp_path / "index.npz")
    again.query()
    assert again.last_search.shortlist < 2 * search.shortlist
