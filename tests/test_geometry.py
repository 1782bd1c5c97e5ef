"""The contract of every geometry, metric and precision: lower <= exact <= upper."""

import numpy as np
import pytest
from hard_rows import DATA
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lowdim
from lowdim.geometry.choose import beside, geometry_of, stored_like
from lowdim.geometry.packed import multiplier, transpose_into
from lowdim.geometry.precision import Precision
from lowdim.geometry.triangle import strips
from lowdim.runtime.threads import Workers

WORKERS = Workers(1)
CASES = [
    (store, precision)
    for store in (np.asarray, sparse.csr_array)
    for precision in Precision
    if store is sparse.csr_array or precision != Precision.SPARSE
]
every_case = pytest.mark.parametrize(
    ("store", "precision"), CASES, ids=[f"{store.__name__}-{each.value}" for store, each in CASES]
)


def true_squares(Q, X, frame):
    """By the definition, in long double."""
    Q, X = Q.astype(np.longdouble), X.astype(np.longdouble)
    if frame.metric == "euclidean":
        return np.square(np.ldexp(Q[:, None] - X, -frame.exponent)).sum(axis=2)
    q_norms, x_norms = (np.sqrt(np.square(Z).sum(axis=1, keepdims=True)) for Z in (Q, X))
    Q, X = Q / np.where(q_norms, q_norms, 1), X / np.where(x_norms, x_norms, 1)
    return np.square(Q[:, None] - X).sum(axis=2) + (q_norms == 0) + (x_norms == 0).T


def all_pairs(operand, probe, *limits):
    return [np.concatenate(each) for each in zip(*operand.below(probe, *limits), strict=True)]


@every_case
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(
    kind=st.sampled_from(list(DATA)),
    shape=st.sampled_from([(2, 1), (70, 3), (55, 37), (131, 64), (20, 2100), (6, 9000)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    size=st.sampled_from([1, 1, 1e-9, 1e6]),
    seed=st.integers(0, 2**32),
)
def test_every_distance_is_within_its_slack(
    store, precision, metric, kind, shape, dtype, size, seed
):
    random = np.random.default_rng(seed)
    X = (DATA[kind](random, random.standard_normal(shape)) * size).astype(dtype)
    Q = np.vstack([X[:50], X[:3] * dtype(1.001), np.zeros_like(X[:1])])
    rows = geometry_of(store(X), WORKERS, metric)
    queries = stored_like(beside(rows.frame, Q, WORKERS), rows)
    operand = rows.prepare(precision, WORKERS)
    probe = operand.probe(queries)
    first, second, estimates, slacks = all_pairs(operand, probe)
    assert sorted(first * len(X) + second) == list(range(len(Q) * len(X)))
    exact = queries.exact(first, second, rows)
    truth = true_squares(Q, X, rows.frame)[first, second]
    scaling = (shape[1] + 10) * 2.0**-52 * (metric == "cosine")  # of a row, to length 1
    unit_rounding = scaling * (2 * np.sqrt(truth) + scaling)
    assert (abs(exact - truth) <= 1e-12 * truth + unit_rounding).all()
    assert (estimates - slacks <= exact).all()
    assert (exact <= estimates + slacks).all()

    table = np.empty((len(Q), len(X)))
    table[first, second] = exact
    found, own = operand.nearest(probe), np.arange(len(X))
    assert (abs(table[found.labels, own] - found.squares) <= found.slacks).all()
    assert (abs(table[found.runners_up, own] - found.second_squares) <= found.second_slacks).all()
    table[found.labels, own] = table[found.runners_up, own] = np.inf
    assert (found.rivals <= table.min(axis=0)).all()


@every_case
def test_slacks_are_as_narrow_as_the_docs_say(store, precision, rng):
    rows = geometry_of(store(rng.standard_normal((100, 384))), WORKERS)
    operand = rows.prepare(precision, WORKERS)
    first, second, estimates, slacks = all_pairs(operand, operand.probe(rows))
    widest = {"int8": 0.04, "int16": 5e-4, "float32": 5e-5}.get(precision.value, 1e-12)
    assert (slacks < widest * estimates)[first != second].all()


def test_the_slack_of_bytes_is_nearly_reached():
    """Rounding moves these two rows straight towards each other."""
    row = np.r_[127.0, np.full(999, 100.49)]
    rows = geometry_of(np.array([row, -row]), WORKERS)
    operand = rows.prepare(Precision.INT8, WORKERS)
    *_, estimates, slacks = all_pairs(operand, operand.probe(rows[:1]))
    assert 0.9 < (4 * row @ row - estimates[1]) / slacks[1] <= 1


@pytest.mark.parametrize("precision", [Precision.INT8, Precision.INT16])
def test_the_widest_rows_do_not_overflow_their_sums(precision):
    X = np.float32([[1], [-1], [1], [-1]]).repeat(1 << 20, axis=1)
    rows = geometry_of(X, WORKERS)
    operand = rows.prepare(precision, WORKERS)
    first, second, estimates, slacks = all_pairs(operand, operand.probe(rows))
    assert (abs(estimates - 2**22 * ((first + second) % 2)) <= slacks).all()
    assert slacks.max() < 0.03 * 2**22


@every_case
def test_limits_keep_every_pair_below_them(store, precision, rng):
    X = rng.standard_normal((1500, 20))
    rows = geometry_of(store(X), WORKERS)
    operand, truth = rows.prepare(precision, WORKERS), true_squares(X[:200], X, rows.frame)
    query_limits, row_limits = rng.uniform(20, 90, 200), rng.uniform(20, 90, 1500)
    first, second, *_ = all_pairs(operand, operand.probe(rows[:200]), query_limits, row_limits)
    listed, limits = np.zeros(truth.shape, bool), np.minimum.outer(query_limits, row_limits)
    listed[first, second] = True
    assert listed[truth < limits].all()
    assert not listed[truth > 1.1 * limits].any()


@given(n=st.integers(1, 700), strip_bytes=st.sampled_from([3000, 30_000, 1 << 26]))
def test_tiles_hold_each_pair_once(n, strip_bytes):
    counts = np.zeros((n, n), int)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowdim.geometry.triangle.STRIP_BYTES", strip_bytes)
        found = list(strips([geometry_of(np.ones((n, 2)), WORKERS)], WORKERS))
    for tile in (tile for strip in found for tiles in strip.groups for tile in tiles):
        own = np.triu(np.ones_like(counts[tile]), tile.gap + 1)
        assert tile.pairs == own.sum()
        counts[tile] += own
    np.testing.assert_array_equal(counts, np.triu(np.ones((n, n)), 1))


def test_a_few_far_rows_do_not_move_the_centre(rng):
    X = rng.standard_normal((16, 5)) + 100
    X[[0, 9]] = 1e9, 1e20, 0, 0, 0
    np.testing.assert_allclose(geometry_of(X, WORKERS).frame.centre, 100, atol=2)


@given(
    shape=st.tuples(st.integers(1, 150), st.sampled_from([1, 7, 64, 1500]), st.integers(1, 60)),
    dtype=st.sampled_from([np.float32, np.float64]),
    four_digits=st.booleans(),
)
def test_a_packed_matrix_multiplies(shape, dtype, four_digits):
    random, (n, d, k) = np.random.default_rng(shape), shape
    matrix, rows = (random.standard_normal((count, d)).astype(dtype) for count in (n, k))
    out = np.zeros((n, k + 3), dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowdim.geometry.packed._LEAST_VALUES", 0)
        transpose_into(multiplier(matrix, four_digits, WORKERS)(rows), out, WORKERS)
    lengths = np.outer(np.linalg.norm(matrix, axis=1), np.linalg.norm(rows, axis=1))
    error = abs(out[:, :k] - matrix.astype(float) @ rows.T) / lengths
    assert error.max() < (2e-4 if four_digits else 2e-6)
    assert not out[:, k:].any()


JOBS = {
    "certify": lambda X: lowdim.certify(X, X[:, 1:] / 2).min_ratio,
    "index": lambda X: lowdim.NeighborIndex(X).query(X[5:6], 2)[0][0, 1],
    "kmeans": lambda X: lowdim.kmeans(X, 1).inertia,
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constant", [1e160, 1e250])
def test_a_huge_constant_column_changes_nothing(job, store, constant, rng):
    X = rng.standard_normal((60, 8))
    X[:, 0] = 0
    expected = JOBS[job](store(X))
    X[:, 0] = constant
    assert JOBS[job](store(X)) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_distances_that_float64_cannot_hold_together_are_refused(store, rng):
    X = rng.standard_normal((60, 8))
    X[0, 0] = -np.finfo(float).max
    for job in (JOBS["certify"], JOBS["index"], lambda X: lowdim.kmeans(X, 4)):
        with pytest.raises(ValueError, match="stands for missing data"):
            job(store(X))
