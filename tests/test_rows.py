"""Every way in gives the right rows, or a quick and clear error."""

from decimal import Decimal

import anndata
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import worst_distortion
from scipy import sparse
from scipy.spatial.distance import cdist

import lowdim
from lowdim.sklearn import KMeans, NeighborsTransformer, RandomProjection

X = np.random.default_rng(0).integers(-999, 999, (30, 12)) / 4
NAMES = [f"g{at}" for at in range(12)]
FRAME = pd.DataFrame(X, columns=NAMES)
LISTS = pa.array(X.tolist())


def cells(matrix):
    frames = {"obs": [f"c{at}" for at in range(30)], "var": NAMES}
    return anndata.AnnData(matrix, **{axis: pd.DataFrame(index=at) for axis, at in frames.items()})


NAMED = {
    "pandas": FRAME,
    "pandas of decimals": FRAME.map(Decimal),
    "pandas of Arrow's decimals": pl.from_pandas(FRAME)
    .cast(pl.Decimal(20, 2))
    .to_pandas(use_pyarrow_extension_array=True),
    "pandas, nullable": FRAME.astype("Float64"),
    "pandas, sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "Polars": pl.from_pandas(FRAME),
    "Polars of decimals": pl.from_pandas(FRAME).cast(pl.Decimal(9, 2)),
    "Arrow table": pa.table(FRAME),
    "Arrow table with an index": pa.table(FRAME.set_axis(np.arange(30) ** 2)),
    "Arrow batch": pa.record_batch(FRAME),
    "AnnData": cells(X),
    "AnnData, sparse": cells(sparse.csr_matrix(X)),
    "AnnData view": cells(sparse.csc_matrix(X))[:, :],
    "AnnData of Dask": cells(da.from_array(X, 7)),
    "Dask frame": dd.from_pandas(FRAME, 3),
}
UNNAMED = {
    "long doubles": X.astype(np.longdouble),
    "long doubles, sparse": sparse.csr_array(X.astype(np.longdouble)),
    "long doubles in Dask": da.from_array(X.astype(np.longdouble), 7),
    "lists of decimals": FRAME.map(Decimal).to_numpy().tolist(),
    "series of arrays": pd.Series(list(X)),
    "series of lists": pd.Series(X.tolist()),
    "series of Arrow's lists": pd.Series(LISTS, dtype=pd.ArrowDtype(LISTS.type)),
    "array of arrays": pd.Series(list(X)).to_numpy(),
    "pandas with vectors": pd.DataFrame({"id": range(30), "tags": [["a"]] * 30, "v": list(X)}),
    "Polars lists": pl.Series(X.tolist()),
    "Polars arrays": pl.DataFrame({"text": ["a"] * 30, "v": X}),
    "Arrow lists, sliced": pa.array([[0.0], *X.tolist()])[1:],
    "Arrow chunks": pa.chunked_array([LISTS[:4], LISTS[4:]]),
    "Arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "Arrow with vectors": pa.table({"n": range(30), "v": LISTS}),
}


@pytest.mark.parametrize("kind", NAMED | UNNAMED)
def test_every_job_sees_the_same_rows(kind):
    data, p = (NAMED | UNNAMED)[kind], lowdim.Projection(12, 5)
    np.testing.assert_allclose(np.asarray(p.apply(data)), X @ p.matrix().T, atol=1e-9)
    assert lowdim.certify(data, X).distortion < 1e-12
    result = lowdim.reduce(data, k=5)
    assert result.projection.columns == (tuple(NAMES) if kind in NAMED else None)
    assert result.certificate.distortion == pytest.approx(
        worst_distortion(X, np.asarray(result.points))
    )
    np.testing.assert_allclose(
        lowdim.NeighborIndex(data).query(data, 2)[0], np.sort(cdist(X, X))[:, :2]
    )
    clusters = lowdim.kmeans(data, 3)
    assert clusters.inertia == pytest.approx(cdist(X, clusters.centers, "sqeuclidean").min(1).sum())
    model = RandomProjection(5).fit(data)
    np.testing.assert_allclose(model.transform(data), X @ model.components_.T, atol=1e-9)


def test_an_anndata_object_on_disk(tmp_path):
    cells(sparse.csr_matrix(X)).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert lowdim.certify(backed, X).distortion < 1e-12
    assert lowdim.certify(backed[3:9], X[3:9]).distortion < 1e-12


BACKWARDS = FRAME[NAMES[::-1]]


@pytest.mark.parametrize(
    "data",
    [
        BACKWARDS.assign(note="text"),
        BACKWARDS.assign(extra=0.5).rename(columns={"extra": 7}),
        pl.from_pandas(BACKWARDS),
        pa.table(BACKWARDS),
        cells(X)[:, ::-1],
        dd.from_pandas(BACKWARDS, 2),
    ],
    ids=range(6),
)
def test_columns_are_matched_by_name(data):
    p = lowdim.reduce(FRAME, k=5).projection
    np.testing.assert_allclose(np.asarray(p.apply(data)), p.apply(X), atol=1e-9)
    assert lowdim.NeighborIndex(FRAME).query(data, 1)[1].ravel().tolist() == list(range(30))
    clusters = lowdim.kmeans(FRAME, 3)
    np.testing.assert_array_equal(clusters.predict(data), clusters.labels)


@pytest.mark.parametrize("labels", [NAMES, [7, *NAMES[1:]], range(2010, 2022)], ids=str)
def test_any_labels_are_names_in_a_frame_and_in_a_series(labels):
    frame = pd.DataFrame(X, columns=labels)
    p = lowdim.reduce(frame, k=5).projection
    np.testing.assert_allclose(p.apply(frame.iloc[:, ::-1]), p.apply(X), atol=1e-9)
    np.testing.assert_allclose(p.apply(frame.iloc[3, ::-1]), p.apply(X[3]), atol=1e-9)
    np.testing.assert_allclose(p.apply(pd.DataFrame(X)), p.apply(X))  # these have no names
    with pytest.raises(ValueError, match="lacks 1 of the 12"):
        p.apply(frame.rename(columns={frame.columns[2]: 99}))
    with pytest.raises(ValueError, match="several columns named"):
        p.apply(pd.concat([frame, frame.iloc[:, :1] + 1], axis=1))


def test_names_hold_in_lists_of_series_and_in_blocks_of_columns():
    p, rows = lowdim.reduce(FRAME, k=5).projection, [row for _, row in BACKWARDS.iterrows()]
    for data in (rows, pd.Series(dict(enumerate(rows)))):
        np.testing.assert_allclose(p.apply(data), p.apply(X), atol=1e-9)
    np.testing.assert_allclose(
        p.apply(BACKWARDS.iloc[:, :4], offset=8), p.apply(X[:, 8:], offset=8)
    )


def test_repeated_names_are_taken_only_in_their_first_order():
    frame = FRAME.rename(columns={"g3": "g0"})
    p = lowdim.reduce(frame, k=5).projection
    np.testing.assert_allclose(p.apply(frame), p.apply(X), atol=1e-9)
    with pytest.raises(ValueError, match="several columns named 'g0'"):
        p.apply(frame.iloc[:, ::-1])


def test_an_estimator_matches_labels_that_are_not_text():
    frame = pd.DataFrame(X, columns=range(2010, 2022))
    model = RandomProjection(5).fit(frame)
    np.testing.assert_allclose(model.transform(frame.iloc[:, ::-1]), model.transform(X), atol=1e-9)


def test_an_estimator_takes_categories_but_not_beside_large_integers():
    frame = FRAME.assign(g=pd.Categorical([1] * 30))
    assert RandomProjection(5).fit_transform(frame).shape == (30, 5)
    with pytest.raises(TypeError, match="column 'g'"):
        RandomProjection(5).fit(frame.assign(t=2**60 + np.arange(30)))


def test_sparse_booleans_beside_floats():
    flags = pd.get_dummies(np.arange(30), sparse=True)
    frame = flags.assign(x=pd.arrays.SparseArray(X[:, 0], fill_value=0.0))
    assert lowdim.certify(frame, np.c_[np.eye(30), X[:, 0]]).distortion < 1e-12


def test_an_estimator_holds_anndata_to_its_names():
    with pytest.raises(ValueError, match="same order"):
        RandomProjection(5).fit(cells(X)).transform(cells(X)[:, ::-1])


def test_a_sparse_frame_keeps_its_zeros():
    frame = pd.DataFrame(X * (X > 0)).astype(pd.SparseDtype(float, 0))
    points = lowdim.reduce(frame, k=12).points
    assert points.sparse.density < 0.7
    np.testing.assert_array_equal(points.to_numpy(), X * (X > 0))


LARGE = [2**60, 2**60 + 1, 2**60 + 100]
MIXED = {"t": LARGE, "x": [0.0, 0.0, 0.0]}
TOO_FINE = {
    "array": np.array(LARGE)[:, None],
    "the largest": np.array([[0], [2**63 - 1], [5]]),
    "sparse": sparse.csr_array(np.array(LARGE)[:, None]),
    "lists": [[value, 0.5] for value in LARGE],
    "beyond 64 bits": [[value << 20 | 1] for value in LARGE],
    "pandas": pd.DataFrame(MIXED),
    "pandas, signed and not": pd.DataFrame({"t": LARGE, "u": np.zeros(3, np.uint64)}),
    "pandas, nullable": pd.DataFrame(MIXED).convert_dtypes(),
    "pandas, objects": pd.DataFrame(MIXED, dtype=object),
    "pandas, sparse": pd.DataFrame(
        {k: pd.arrays.SparseArray(v, fill_value=0) for k, v in MIXED.items()}
    ),
    "Polars": pl.DataFrame(MIXED),
    "Polars, 128 bits": pl.DataFrame(MIXED).cast({"t": pl.Int128}),
    "Arrow": pa.table(MIXED),
    "Dask frame": dd.from_pandas(pd.DataFrame(MIXED), 2),
    "Dask array": da.from_array(np.array(LARGE)[:, None]),
    "decimals": [[Decimal(1) + Decimal(at) / 10**20] for at in range(3)],
}
if np.finfo(np.longdouble).nmant > 60:
    TOO_FINE["long doubles"] = np.array(LARGE, np.longdouble)[:, None] / 2**60
JOBS = {
    "certify": lambda data: lowdim.certify(data, np.zeros((3, 1)), 0.1),
    "reduce": lambda data: lowdim.reduce(data, k=1),
    "index": lowdim.NeighborIndex,
    "kmeans": lambda data: lowdim.kmeans(data, 2),
    "estimator": RandomProjection(1).fit,
    "graph": NeighborsTransformer(n_neighbors=1).fit,
    "k-means estimator": KMeans(2).fit,
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kind", TOO_FINE)
def test_numbers_that_float64_would_merge_are_refused(job, kind):
    with pytest.raises(ValueError, match="float64 cannot hold"):
        JOBS[job](TOO_FINE[kind])


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npy"])
@pytest.mark.parametrize("command", ["reduce -k 1 --no-check", "neighbors -n 1", "cluster -c 2"])
def test_such_numbers_in_a_file(run, name, command):
    frame = pd.DataFrame({"x": [0.5, 0.5, 0.5], "t": LARGE})
    frame.to_csv("a.csv", index=False), frame.to_parquet("a.parquet"), np.save("a", frame[["t"]])
    status, _, message = run(f"{command} {name} -o out.npy")
    assert (status, "float64 cannot hold" in message) == (2, True)


def test_large_numbers_that_lose_nothing_that_matters_are_taken():
    thirds = X.astype(np.longdouble) / 3
    tenths = [[Decimal(int(value)) / 10 for value in row] for row in 4 * X]
    shifted = pd.DataFrame((4 * X).astype(np.int64) << 50).assign(x=0.5)
    for data, factor in ((thirds, 1 / 3), (tenths, 0.4), (shifted, 2.0**52)):
        assert lowdim.certify(data, X * factor).distortion < 1e-12


class Endless:
    def __len__(self):
        return 10**9

    def __getitem__(self, at):
        raise AssertionError("it was walked through")


@pytest.mark.parametrize(
    ("data", "error", "cause"),
    [
        (Endless(), TypeError, "got a test_rows Endless"),
        (pl.from_pandas(FRAME).lazy(), TypeError, "polars LazyFrame"),
        (cells(None), ValueError, "no X"),
        (pd.Series([X[0], None]), ValueError, "no vector at row 1"),
        (pd.Series([X[0], X[1, 1:]]), ValueError, "equal length"),
        (pa.array([[1.0], None]), ValueError, "no vector at row 1"),
        (pa.array([[1.0], [1.0, 2.0]]), ValueError, "row 1 .* has 2 values"),
        (pa.array([[1.0, 2.0], [1.0, None]]), ValueError, "row 1, column 1"),
        (pa.table({"a": LISTS, "b": LISTS}), ValueError, "several columns of vectors"),
        (pl.DataFrame({"a": [1, 2], "b": [3, None]}), ValueError, "row 1, column 1"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), TypeError, "column 'b'"),
        (FRAME.where(X > 0).astype(pd.SparseDtype(float)), ValueError, "gaps are NaN"),
        (FRAME.assign(box=[[1, 2]] * 30), ValueError, "12 columns of numbers beside"),
        ([[10**400], [1]], ValueError, "float64 cannot hold"),
    ],
    ids=range(14),
)
def test_what_is_not_rows(data, error, cause):
    with pytest.raises(error, match=cause):
        lowdim.reduce(data, k=1)
