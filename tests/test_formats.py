"""Every format, written by its own library, and read whole or in many blocks."""

import gzip
import pickle
import struct
import sys
from pathlib import Path

import anndata
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import scipy.io
import zarr
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import lowdim

X = np.random.default_rng(0).integers(1, 9, (150, 90)).astype(np.float32)
X[np.random.default_rng(1).random(X.shape) < 0.5] = 0
IDS, NAMES = [f"row {at}" for at in range(150)], tuple(f"x{at}" for at in range(90))
FRAME = pd.DataFrame(X, IDS, NAMES)
CSR = sparse.csr_matrix(X)


def h5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def h5ad(matrix):
    def write(path):
        frames = pd.DataFrame(index=IDS), pd.DataFrame(index=list(NAMES))
        anndata.AnnData(matrix, *frames, obsm={"pca": X[:, :2]}).write_h5ad(
            path, compression="gzip"
        )

    return write


def tenx(path):
    parts = {f"matrix/{name}": getattr(CSR, name) for name in ("data", "indices", "indptr")}
    names = {"matrix/barcodes": np.array(IDS, "S"), "matrix/features/id": np.array(NAMES, "S")}
    h5(path, **parts, **names, **{"matrix/shape": [90, 150]})


def parquet_folder(path):
    Path(path).mkdir()
    for part in range(15):
        FRAME[10 * part : 10 * part + 10].to_parquet(f"{path}/part.{part}.parquet")


def market_gz(path):
    with gzip.open(path, "wb") as file:
        scipy.io.mmwrite(file, CSR.tocsc().astype(int), comment="one\n" * 200)


def fvecs(path):
    np.hstack([np.full((150, 1), 90, "<i4").view("<f4"), X]).tofile(path)


def lists(kind):
    return lambda path: pq.write_table(pa.table({"id": IDS, "v": pa.array(list(X), kind)}), path)


def bfloat16(path):
    safetensors.numpy.save_file({"w": X.astype(ml_dtypes.bfloat16), "bias": X[0]}, path)


# A name, its writer, and whether it holds ids and column names.
FORMATS = {
    "c.npy": (lambda path: np.save(path, X), 0, 0),
    "fortran.npy": (lambda path: np.save(path, np.asfortranarray(X, ">f2")), 0, 0),
    "dense.npz": (lambda path: np.savez_compressed(path, X=X, y=X[0]), 0, 0),
    "fortran.npz": (lambda path: np.savez(path, np.asfortranarray(X)), 0, 0),
    "csr.npz": (lambda path: sparse.save_npz(path, CSR), 0, 0),
    "csc.npz": (lambda path: sparse.save_npz(path, CSR.tocsc()), 0, 0),
    "coo.npz": (lambda path: sparse.save_npz(path, CSR.tocoo()), 0, 0),
    "a.tsv.gz": (lambda path: FRAME.to_csv(path, sep="\t"), 1, 1),
    "columns.parquet": (FRAME.to_parquet, 1, 1),
    "mixed.parquet": (FRAME.astype({"x3": "int64", "x5": "uint8"}).to_parquet, 1, 1),
    "lists.parquet": (lists(pa.list_(pa.float32())), 1, 0),
    "fixed.parquet": (lists(pa.list_(pa.float32(), 90)), 1, 0),
    "folder": (parquet_folder, 1, 1),
    "a.mtx.gz": (market_gz, 0, 0),
    "dense.mtx": (lambda path: scipy.io.mmwrite(path, X), 0, 0),
    "svm0": (lambda path: dump_svmlight_file(X, np.ones(150), path, comment="hello"), 0, 0),
    "svm1": (lambda path: dump_svmlight_file(X, np.ones(150), path, zero_based=False), 0, 0),
    "a.h5": (lambda path: h5(path, **{"group/x": X, "y": X[0]}), 0, 0),
    "dense.h5ad": (h5ad(X), 1, 1),
    "csr.h5ad": (h5ad(CSR), 1, 1),
    "csc.h5ad": (h5ad(CSR.tocsc()), 1, 1),
    "a.fvecs": (fvecs, 0, 0),
    "a.safetensors": (bfloat16, 0, 0),
    "a.zarr": (lambda path: zarr.create_array(path, data=X, chunks=(40, 40)), 0, 0),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["one block", "many blocks"])
def _either_size(request):
    if request.param == "many blocks":
        request.getfixturevalue("tiny_blocks")


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_points(name):
    write, has_ids, has_names = FORMATS[name]
    write(name)
    table, projection = lowdim.read(name), lowdim.Projection(90, 40)
    np.testing.assert_allclose(projection.apply(table).points, X @ projection.matrix().T, atol=1e-4)
    np.testing.assert_array_equal(table, X)
    assert table.columns == (NAMES if has_names else None)
    assert not has_ids or table.ids.tolist() == IDS
    turned = lowdim.read(name, transpose=True)
    np.testing.assert_array_equal(turned, X.T)
    assert not has_names or (turned.columns, tuple(turned.ids)) == (tuple(IDS), NAMES)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("name", ["c.npy", "csr.npz", "csr.h5ad"])
def test_columns_are_chosen_in_any_format(name):
    FORMATS[name][0](name)
    table = lowdim.read(name, ids=-1, drop="1:2")
    np.testing.assert_array_equal(table, X[:, 2:-1])
    np.testing.assert_array_equal(table.ids, X[:, -1])


def test_containers():
    h5ad(X)("a.h5ad")
    assert "--dataset can choose obsm/pca" in str(lowdim.read("a.h5ad"))
    table = lowdim.read("a.h5ad", dataset="obsm/pca")
    assert (table.shape, table.columns, table.ids.tolist()) == ((150, 2), None, IDS)
    tenx("10x.h5")
    table = lowdim.read("10x.h5", transpose=True)
    assert (np.array_equal(table, X), table.columns, table.ids.tolist()) == (True, NAMES, IDS)
    h5("two.h5", train=X, test=X[:5])
    with pytest.raises(ValueError, match=r"2 arrays \(test, train\); choose one with --dataset"):
        lowdim.read("two.h5")
    assert lowdim.read("two.h5", dataset="/test").shape == (5, 90)


def test_a_symmetric_market_file_is_filled_in(tiny_blocks):
    scipy.io.mmwrite("a.mtx", sparse.coo_array(X.T @ X), symmetry="symmetric")
    np.testing.assert_array_equal(lowdim.read("a.mtx"), X.T @ X)


def test_svmlight_is_never_shifted_for_a_map(run):
    lowdim.Projection(5, 2).save("map")
    Path("test").write_text("+1 2:1 3:4\n-1 1:2\n")
    assert "--first-index" in run("apply map test -o out.npy")[2]
    for first, rows in (
        (0, [[0, 0, 1, 4, 0], [0, 2, 0, 0, 0]]),
        (1, [[0, 1, 4, 0, 0], [2, 0, 0, 0, 0]]),
    ):
        assert run(f"apply map test -o out.csv --force --first-index {first}")[0] == 0
        out = pd.read_csv("out.csv")
        np.testing.assert_allclose(out.iloc[:, 1:], lowdim.load("map").apply(rows))
        assert out.label.tolist() == [1, -1]


@pytest.mark.parametrize(
    "name", [name for name in FORMATS if name not in ("folder", "a.zarr", "svm0", "svm1")]
)
@pytest.mark.parametrize("share", [0, 0.021, 0.61])
def test_a_file_that_is_cut_short_is_refused(run, name, share):
    FORMATS[name][0](name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    status, _, message = run(f"reduce {name} -o out.npy -k 5")
    assert (status, f"cannot read {name}" in message, Path("out.npy").exists()) == (2, True, False)


def npy_claiming(shape):
    def write(path):
        with open(path, "wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )

    return write


def hollow_h5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (10**9, 10**3), "f4", chunks=(100, 100))


def outside_h5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (2, 2), "u1", external=[("in.npy", 0, 4)])


def text(content):
    return lambda path: Path(path).write_bytes(content)


def wild_indices(path):
    np.savez(path, format="csr", shape=[1, 3], data=[1.0], indices=[7], indptr=[0, 1])


MARKET = b"%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.npy", npy_claiming((10**15, 10**15)), "cut short"),
        ("a.h5", hollow_h5, "but stores only 0"),
        ("a.h5", outside_h5, "other files"),
        ("a.mtx", text(MARKET + b"999999999999999 5 1\n1 1 1\n"), "the limits are"),
        ("a.mtx", text(MARKET + b"99999999999 5 1\n1 1 1\n"), "of memory"),
        ("a.mtx", text(MARKET + b"5 5 999999999999\n1 1 1\n"), "cut short"),
        ("a.mtx", text(MARKET + b"%\n5 5 2\n1 1 1\n9 1 1\n"), "line 5"),
        ("a.mtx", text(MARKET + b"5 5 2\n1 1 1\n2 1 0,5\n"), "line 4 has ','"),
        (
            "a.mtx",
            text(MARKET.replace(b"real", b"integer") + b"5 5 1\n1 1 2.7\n"),
            "line 3 has '.'",
        ),
        ("a.mtx", text(MARKET.replace(b"real", b"pattern") + b"5 5 1\n1 1 7\n"), "more than the 2"),
        ("a.fvecs", text(struct.pack("<if", 2**31 - 1, 1)), "cut short"),
        ("a.fvecs", text(struct.pack("<ifif", 1, 1, 2, 1)), "row 1"),
        ("a.safetensors", text(struct.pack("<Q", 2**60) + b"{}"), "header"),
        ("a.npz", wild_indices, "malformed sparse"),
        ("a.npz", lambda path: np.savez(path, np.array([[{}]])), "pickle is never loaded"),
        ("a.pkl", text(pickle.dumps(X)), "pickle is never loaded"),
        ("a.svm", text(b"1 1:2\n0 1:2 3:x\n"), "line 2"),
        ("a.svm", text(b"1 1:2\n0 1:nan\n"), "NaN at row 1"),
        ("a.parquet", pd.DataFrame({"a": [1, None], "b": 2}).to_parquet, "'a' is empty at row 1"),
        (
            "a.parquet",
            pd.DataFrame({"v": [[1, 2], [3]]}).to_parquet,
            "row 1 (counted from 0) has 1",
        ),
        (
            "a.parquet",
            pd.DataFrame({"v": [[1, 2], [3, None]]}).to_parquet,
            "no value at row 1, column 1",
        ),
        ("a.parquet", pd.DataFrame({"v": [[1]], "w": [[2]]}).to_parquet, "--features"),
    ],
)
def test_bad_files_are_refused_by_cause(run, name, write, cause):
    write(name)
    status, _, message = run(f"reduce {name} -o out.npy -k 1")
    assert (status, Path("out.npy").exists()) == (2, False)
    assert cause in message


def test_a_missing_extra_names_its_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert 'pip install "lowdim[hdf5]"' in run("reduce in.npy -o out.h5")[2]


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("out.csv", pd.read_csv),
        ("out.tsv.gz", lambda path: pd.read_csv(path, sep="\t")),
        ("out.parquet", pd.read_parquet),
        ("out.h5", None),
    ],
)
def test_outputs_carry_labels_and_read_back(run, name, load):
    FRAME.assign(batch=range(150), lowdim0="taken").to_parquet("in.parquet")
    assert run(f"reduce in.parquet -o {name} -k 30 --save-map map --id batch")[0] == 0
    expected = lowdim.load("map").apply(X)
    if load:
        frame = load(name)
        np.testing.assert_array_equal(frame.iloc[:, 3:].to_numpy(np.float32), expected)
        assert frame.iloc[7, :3].tolist() == [7, "taken", "row 7"]
    table = lowdim.read(name)
    np.testing.assert_array_equal(table.points.astype(np.float32), expected)
    assert table.labels["batch"].astype(int).tolist() == list(range(150))
    assert table.labels["__index_level_0__"].tolist() == IDS


def test_embeddings_stay_a_column_of_lists(run):
    FORMATS["lists.parquet"][0]("in.parquet")
    assert run("reduce in.parquet -o out.parquet -k 30 --save-map map")[0] == 0
    out = pd.read_parquet("out.parquet")
    assert out.id.tolist() == IDS
    np.testing.assert_array_equal(np.stack(out.v), lowdim.load("map").apply(X))


def test_formulas_stay_text(run):
    ids = ["=1+1", "+A1", "-2+3", "@x", "\t=y", " =z", "-1", "a=b"]
    pd.DataFrame({"=name": ids, "a": np.arange(8) ** 2, "b": 1.5}).to_parquet("in.parquet")
    assert run("reduce in.parquet -o out.csv -k 1")[0] == 0
    assert pd.read_csv("out.csv")["'=name"].tolist() == [f"'{each}" for each in ids[:6]] + ids[6:]


def test_apply_matches_columns_by_name(run):
    FRAME.to_csv("train.csv")
    assert run("reduce train.csv -o train.npy -k 20 --save-map map")[0] == 0
    shuffled = FRAME.iloc[:, ::-1].assign(extra=np.nan)
    shuffled.to_csv("test.csv")
    shuffled.fillna(0).T.to_csv("turned.csv")
    for arguments in ("test.csv", "turned.csv --transpose"):
        status, summary, _ = run(f"apply map {arguments} -o test.npy --force")
        assert (status, "Left out: extra" in summary) == (0, True)
        np.testing.assert_array_equal(np.load("test.npy"), np.load("train.npy"))
    np.testing.assert_allclose(lowdim.load("map").apply(shuffled), np.load("train.npy"), atol=1e-4)
    FRAME.rename(columns={"x4": "y"}).to_csv("test.csv")
    assert "lacks 1 of the 90 columns needed, such as 'x4'" in run("apply map test.csv -o o.npy")[2]
