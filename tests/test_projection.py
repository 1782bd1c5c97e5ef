"""One contract, for every family and every form of input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_product
from scipy import sparse

import lowdim
from lowdim import Projection
from lowdim.maps import cache
from lowdim.maps.families import BOUNDS

FAMILIES = list(BOUNDS)
INDEPENDENT = ["gaussian", "rademacher", "achlioptas"]
BY_COLUMN = [*INDEPENDENT, "sparse"]
OWN_KERNELS = ["rademacher", "achlioptas", "sparse", "hadamard"]
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "every other": lambda x: np.repeat(np.repeat(x, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unaligned, read-only": lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(
        x.shape
    ),
    "CSR": sparse.csr_array,
}
each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
@given(
    n=st.integers(1, 70),
    d=st.integers(1, 400),
    k=st.integers(1, 300),
    dtype=st.sampled_from([np.float32, np.float64]),
    layout=st.sampled_from(list(LAYOUTS)),
    magnitude=st.sampled_from([1e-30, 1.0, 1e30]),
    seed=st.integers(0, 2**64 - 1),
)
def test_apply_and_adjoint_are_the_matrix(family, n, d, k, dtype, layout, magnitude, seed):
    p = Projection(d, min(k, d) if family == "orthogonal" else k, family, seed)
    random = np.random.default_rng(seed)
    X, Y = ((random.standard_normal((n, w)) * magnitude).astype(dtype) for w in (d, p.k))
    projected, lifted = p.apply(LAYOUTS[layout](X)), p.adjoint(LAYOUTS[layout](Y))
    assert projected.dtype == lifted.dtype == dtype
    assert_product(projected, X, p.matrix())
    assert_product(lifted, Y, p.matrix().T)


@each_family
@pytest.mark.parametrize(
    ("n", "d", "k"), [(35, 9500, 300), (2, 70_000, 130), (2500, 60, 40), (9, 40_000, 27)]
)
def test_shapes_of_several_slabs(family, n, d, k, rng):
    p, X = Projection(d, k, family), rng.standard_normal((n, d), np.float32)
    assert_product(p.apply(X), X, p.matrix())
    assert_product(p.apply(sparse.csr_array(X)), X, p.matrix())
    Y = rng.standard_normal((n, k), np.float32)
    assert_product(p.adjoint(Y), Y, p.matrix().T)


@pytest.mark.parametrize("family", BY_COLUMN)
def test_more_outputs_than_one_tile(family, rng):
    p, X = Projection(4700, 7200, family), rng.standard_normal((20, 4700), np.float32)
    matrix = p.matrix()
    assert_product(p.apply(X), X, matrix)
    assert_product(p.apply(sparse.csr_array(X[:3])), X[:3], matrix)
    Y = rng.standard_normal((5, 7200), np.float32)
    assert_product(p.adjoint(Y), Y, matrix.T)


@each_family
@pytest.mark.parametrize(
    ("given_type", "result_type"),
    [(t, np.float32) for t in (bool, np.uint8, np.int8, np.int16, np.uint16, np.float16)]
    + [(t, np.float64) for t in (np.int32, np.uint32, np.int64, np.uint64, np.longdouble, object)],
)
def test_other_types_go_to_the_smaller_exact_float(family, given_type, result_type, rng):
    p, X = Projection(90, 70, family), rng.integers(0, 100, (20, 90)).astype(given_type)
    assert p.apply(X).dtype == result_type
    assert_product(p.apply(X), X, p.matrix())


@each_family
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
def test_every_sparse_format_gives_the_same_bits(family, form, kind, rng):
    X = sparse.random_array((12, 80), density=0.05, rng=rng, dtype=np.float32)
    p = Projection(80, 50, family)
    Y = p.apply(kind(X).asformat(form))
    assert type(Y) is np.ndarray
    assert_product(Y, X, p.matrix())
    np.testing.assert_array_equal(Y, p.apply(X))


@each_family
def test_repeated_and_unsorted_entries_add_up_and_stay_as_given(family):
    X = sparse.csr_array(([1.0, 2.0, 4.0], [7, 2, 7], [0, 3, 3]), shape=(2, 9))
    p = Projection(9, 5, family)
    assert_product(p.apply(X), X, p.matrix())
    assert X.indices.tolist() == [7, 2, 7]
    assert not p.apply(sparse.csr_array((3, 9))).any()


@pytest.mark.parametrize("family", BY_COLUMN)
def test_sparse_input_is_never_made_dense(family):
    d = 2**62
    X = sparse.csr_array(([2.0, 3.0], [5, d - 1], [0, 1, 2]), shape=(2, d))
    p = Projection(d, 64, family)
    np.testing.assert_allclose(p.apply(X), [p.apply([2.0], offset=5), p.apply([3.0], offset=d - 1)])


@each_family
def test_one_vector(family, rng):
    p, x = Projection(100, 40, family), rng.standard_normal(100)
    for vector in (x, x.tolist(), sparse.coo_array(x)):
        assert_product(p.apply(vector), x, p.matrix())
    assert p.adjoint(np.ones(40)).shape == (100,)


@each_family
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_column_blocks_add_up(family, store, rng):
    p, X = Projection(10_000, 64, family), rng.standard_normal((4, 10_000))
    cuts = [(0, 3000), (3000, 3001), (3001, 10_000)]
    total = sum(p.apply(store(X[:, a:b]), offset=a) for a, b in cuts)
    assert_product(total, X, p.matrix())
    assert_product(p.adjoint(total, offset=3001, width=50), total, p.matrix()[:, 3001:3051].T)


@pytest.mark.parametrize("family", INDEPENDENT)
def test_appending_features_or_outputs_keeps_the_rest(family):
    small, large = (Projection(d, k, family, scale=1) for d, k in [(50, 130), (77, 300)])
    np.testing.assert_array_equal(small.matrix(), large.matrix()[:130, :50])


@pytest.mark.parametrize("family", OWN_KERNELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("k", [20, 700])
def test_bits_do_not_depend_on_threads_or_row_blocks(family, dtype, store, k, rng, monkeypatch):
    monkeypatch.setattr("lowdim.kernels.cpu.processor.matches_blas_vectors", lambda: True)
    monkeypatch.setattr("lowdim.maps.achlioptas._LEAST_LOOKUP_K", 1)
    X = rng.standard_normal((90, 5000)).astype(dtype)
    X[rng.random(X.shape) > np.geomspace(0.001, 1, 90)[:, None]] = 0
    p, X = Projection(5000, k, family), store(X)
    whole = p.apply(X, threads=1)
    assert_product(whole, X, p.matrix())
    for threads in (2, 3, 7):
        np.testing.assert_array_equal(p.apply(X, threads=threads), whole)
    for rows in (slice(89, 90), slice(40, 43), slice(5, 38)):
        np.testing.assert_array_equal(p.apply(X[rows]), whole[rows])


def test_blas_serves_where_kernels_lack_vectors(rng, monkeypatch):
    monkeypatch.setattr("lowdim.kernels.cpu.processor.matches_blas_vectors", lambda: False)
    p, X = Projection(300, 200), rng.standard_normal((20, 300))
    assert_product(p.apply(X), X, p.matrix())


@each_family
def test_out(family, rng):
    p, X = Projection(64, 64, family), rng.standard_normal((40, 64))
    expected = p.apply(X)
    for out in (np.full((40, 64), np.nan), np.empty((64, 40)).T, X):
        assert p.apply(X, out=out) is out
        np.testing.assert_array_equal(out, expected)


@each_family
def test_seeds_decide_and_the_global_generator_is_left_alone(family):
    def draw(seed):
        cache.clear()
        return Projection(50, 20, family, seed).matrix()

    first = draw(1)
    np.random.seed(5)  # noqa: NPY002
    np.testing.assert_array_equal(draw(1), first)
    assert not np.allclose(draw(2), first)
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002


def test_orthogonal_rows_are_orthogonal_even_when_square():
    for d, k in [(300, 300), (300, 269), (700, 130)]:
        A = Projection(d, k, "orthogonal").matrix()
        np.testing.assert_allclose(A @ A.T, np.eye(k) * d / k, atol=1e-12)


def test_frames_keep_their_index(rng):
    frame = pd.DataFrame(rng.standard_normal((3, 8), np.float32), index=["a", "b", "c"])
    frame[8] = [True, False, True]
    p = Projection(9, 4)
    result = p.apply(frame)
    assert list(result.index) == ["a", "b", "c"]
    assert result.to_numpy().dtype == np.float32
    assert_product(result.to_numpy(), frame.to_numpy(float), p.matrix())


def test_identity_pads_and_keeps_sparse_input_sparse(rng):
    p, X = Projection(5, 8, "identity"), rng.integers(0, 3, (4, 5))
    expected = np.hstack([X, np.zeros((4, 3))])
    np.testing.assert_array_equal(p.apply(X), expected)
    np.testing.assert_array_equal(p.apply(sparse.coo_array(X)).toarray(), expected)
    np.testing.assert_array_equal(p.apply(sparse.coo_array(X), out=np.ones((4, 8))), expected)
    np.testing.assert_array_equal(
        p.apply(X[:, :2], offset=0) + p.apply(X[:, 2:], offset=2), expected
    )
    np.testing.assert_array_equal(p.adjoint(expected), X)
    np.testing.assert_array_equal(p.matrix(), np.eye(8, 5))


def test_a_huge_map_is_never_held():
    X, p = np.ones((2, 10**7), np.float32), lowdim.Projection(10**7, 1024)
    p.apply(X[:, :10], offset=0)  # compile first
    tracemalloc.start()
    Y = p.apply(X, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 128e6
    assert np.square(Y[0]).sum() == pytest.approx(10**7, rel=0.2)


def test_progress_rises_to_one(rng):
    seen = []
    Projection(5000, 300).apply(rng.random((100, 5000)), progress=lambda *args: seen.append(args))
    shares = [share for _, share in seen]
    assert {stage for stage, _ in seen} == {"projecting"}
    assert shares == sorted(shares)
    assert shares[-1] == 1
