import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lowdim
from lowdim import Projection
from lowdim.maps.families import BOUNDS

X = np.ones((4, 50))
CALLS = {
    "apply": lambda data: Projection(50, 40).apply(data),
    "reduce": lambda data: lowdim.reduce(data, eps=0.5),
    "certify X": lambda data: lowdim.certify(data, X),
    "certify Y": lambda data: lowdim.certify(X, data),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def _with(value):
    data = X.copy()
    data[2, 17] = value
    return data


@each_call
@pytest.mark.parametrize(
    ("data", "error", "cause"),
    [
        (_with(np.nan), ValueError, "NaN at row 2, column 17"),
        (sparse.csc_array(_with(-np.inf)), ValueError, "infinity at row 2, column 17"),
        (pd.DataFrame(_with(np.nan)).astype("Float64"), ValueError, "NaN at row 2, column 17"),
        (np.ma.masked_equal(_with(5), 5), ValueError, "masked"),
        (X.astype(complex), TypeError, "complex"),
        (sparse.csr_array(X.astype(complex)), TypeError, "complex"),
        (X.astype(str), TypeError, "text"),
        (X.astype(str).astype(object), TypeError, "holds '1.0'"),
        (X.astype("datetime64[s]"), TypeError, "datetime"),
        (pd.DataFrame({"name": ["a"], "x": [1]}), TypeError, "column 'name'"),
        (None, TypeError, "None"),
        (np.ones((0, 50)), ValueError, "no rows"),
        (np.ones((4, 0)), ValueError, "no columns"),
        (np.ones((4, 5, 10)), ValueError, "reshape"),
        ([[1, 2], [3]], ValueError, "equal length"),
    ],
)
def test_bad_data(call, data, error, cause):
    with pytest.raises(error, match=cause):
        call(data)


@pytest.mark.parametrize("family", [*BOUNDS, "identity"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("k", [1, 50])
def test_no_family_lets_a_bad_value_through(family, store, value, k):
    for seed in range(4):
        p = Projection(50, 50 if family == "identity" else k, family, seed)
        with pytest.raises(ValueError, match="row 2, column 17"):
            p.apply(store(_with(value)))


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN at row 0"), (-np.inf, "infinity"), (3e38, "overflow")]
)
def test_bad_values_in_sparse_rows_with_a_large_output(value, cause):
    rows = sparse.csr_array((np.float32([value, value]), ([0, 0], [1, 2])), shape=(3000, 9))
    with pytest.raises(ValueError, match=cause):
        Projection(9, 100).apply(rows)


@each_call
@pytest.mark.parametrize(
    ("form", "field", "position", "value"),
    [
        ("csr", "indices", 3, 50),
        ("csr", "indices", 3, -1),
        ("csr", "indptr", 1, 10**6),
        ("csr", "indptr", -1, 10**6),
        ("csr", "indptr", -1, 0),
        ("csc", "indices", 3, 10**6),
        ("bsr", "indices", 0, 10**6),
        ("coo", "row", 3, 10**6),
        ("coo", "col", 3, -5),
    ],
)
def test_malformed_sparse_indices(call, form, field, position, value):
    data = sparse.csr_array(X).asformat(form)
    getattr(data, field)[position] = value
    with pytest.raises(ValueError, match="malformed sparse"):
        call(data)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: lowdim.reduce(X, eps=0), ValueError, "eps must be above 0"),
        (lambda: lowdim.reduce(X, eps=20), ValueError, "got 20"),
        (lambda: lowdim.reduce(X, eps=np.nan), ValueError, "eps"),
        (lambda: lowdim.reduce(X, eps="0.1"), TypeError, "eps"),
        (lambda: lowdim.reduce(X, delta=1), ValueError, "delta"),
        (lambda: lowdim.reduce(X, k=0), ValueError, "k must be at least 1"),
        (lambda: lowdim.reduce(X, k=2.5), TypeError, "k must be an integer"),
        (lambda: lowdim.reduce(X, seed=-1), ValueError, "seed"),
        (lambda: lowdim.reduce(X, family="normal"), ValueError, "one of auto, gaussian"),
        (lambda: lowdim.reduce(X[0]), ValueError, "one vector"),
        (lambda: lowdim.reduce([[2**60], [2**60 + 1]]), ValueError, "row 1.*cannot hold"),
        (lambda: lowdim.certify(X, X[:3]), ValueError, "4 rows and Y has 3"),
        (lambda: lowdim.certify(X, X, pairs="some"), ValueError, "pairs"),
        (lambda: Projection(60, 5).apply(X), ValueError, "50 columns.*60.*offset"),
        (lambda: Projection(60, 5).apply(X, offset=11), ValueError, "run past"),
        (lambda: Projection(60, 5).adjoint(X), ValueError, "k is 5"),
        (lambda: Projection(50, 5).apply(X, out=np.empty((4, 6))), ValueError, "shape"),
        (lambda: Projection(50, 5).apply(X, out=np.empty((4, 5), "f4")), TypeError, "float64"),
        (lambda: Projection(50, 5).apply(X, threads=0), ValueError, "threads"),
        (lambda: Projection(50, 40).apply(np.float32(X * 3e38)), ValueError, "overflow float32"),
        (lambda: Projection(5, 6, "orthogonal"), ValueError, "at most d"),
        (lambda: Projection(5, 3, sparsity=2), ValueError, "no sparsity"),
        (lambda: Projection(5, 3, scale=0), ValueError, "scale"),
        (lambda: Projection(1, 10**9).apply(np.ones((10**5, 1))), ValueError, "800.0 TB"),
        (lambda: Projection(10**12, 1000).matrix(), ValueError, "of memory"),
        (lambda: Projection(10**9, 10**5, "orthogonal").apply(X, offset=0), ValueError, "memory"),
    ],
)
def test_bad_arguments(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
