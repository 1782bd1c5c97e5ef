"""The files that embedding and single-cell users have, written by their own libraries."""

import gzip
import json
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import scipy.io
import torch
import zarr
from sample_table import GENES, IDS, X, lines_of
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import lowdim

pytestmark = pytest.mark.usefixtures("in_a_folder")

COUNTS = np.abs(X).astype(np.uint8)
NOTES = pd.DataFrame({"id": IDS, "text": 'one, "two"\n3', "n_tokens": np.arange(150) ** 2})
RECORDS = NOTES.assign(embedding=X.tolist())
WORDS = ['"so', ". . .", 'it"', '"', "1984", "a\u2028b", *IDS[6:]]


def words(counts, names=WORDS):
    lines = [" ".join([word, *map(str, row), ""]) for word, row in zip(names, X, strict=True)]
    return lambda path: Path(path).write_text(
        "\n".join(["150 24"] * counts + lines) + "\n", "utf-8"
    )


def spark(path):
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    kind = pa.struct([*fields.items(), ("values", pa.list_(pa.float64()))])
    rows = [
        {"type": 0, "size": 24, "indices": row.nonzero()[0], "values": row[row != 0]}
        if at > 100
        else {"type": 1, "values": row}
        for at, row in enumerate(X)
    ]
    table = pa.table({"id": IDS, "label": np.arange(150.0) % 2, "features": pa.array(rows, kind)})
    pq.write_table(table, path, row_group_size=40)


def hugging_face(path):
    Path(path).mkdir()
    table, names = pa.table(RECORDS), ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    parts = dict(zip(names, (table[:70], table[70:]), strict=True)) | {"cache-1.arrow": table}
    for name, part in parts.items():
        with pa.ipc.new_stream(f"{path}/{name}", table.schema) as writer:
            writer.write_table(part, 30)
    Path(path, "state.json").write_text(
        json.dumps({"_data_files": [{"filename": n} for n in names]})
    )


def shards(path):
    Path(path).mkdir()
    for at in range(15):
        np.save(f"{path}/part_{at}.npy", X[10 * at : 10 * at + 10].astype("f4" if at else "f2"))


def cells(matrix, **more):
    obs = pd.DataFrame({"kind": pd.Categorical(["a", "b"] * 75), "n": range(150)}, IDS)
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=GENES), obsm={"umap": X[:, :2]}, **more)


def tenx_folder(path):
    Path(path).mkdir()
    with gzip.open(f"{path}/matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(X.T))
    Path(path, "barcodes.tsv").write_text("\n".join(IDS) + "\n")
    Path(path, "features.tsv.gz").write_bytes(gzip.compress("\tx\n".join([*GENES, ""]).encode()))


def user_block(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["x"] = X


def printed(show, **options):
    return lambda path: NOTES.assign(v=list(map(show, X))).to_csv(path, index=False, **options)


NODES = list(map(str, np.random.default_rng(0).permutation(150)))
TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(150, 4, 6))
FORMATS = {
    "lists.csv": (printed(lambda row: str(row.tolist())), IDS),
    "lists.tsv.gz": (printed(lambda row: str(row.tolist()), sep="\t"), IDS),
    "numpy.csv": (printed(str), IDS),
    "numpy repr.csv": (printed(repr), IDS),
    "numpy scalars.csv": (printed(lambda row: str(list(row))), IDS),
    "postgres.csv": (printed(lambda row: "{" + ",".join(map(str, row)) + "}"), IDS),
    "tuples.csv": (printed(lambda row: str(tuple(row.tolist()))), IDS),
    "joined.tsv": (printed(lambda row: ",".join(map(str, row)), sep="\t"), IDS),
    "alone.csv": (lambda path: RECORDS.embedding.to_csv(path, index=False), None),
    "a.jsonl": (lambda path: RECORDS.to_json(path, orient="records", lines=True), IDS),
    "lines.json.gz": (lambda path: RECORDS.to_json(path, orient="records", lines=True), IDS),
    "no ending": (lines_of(RECORDS.to_dict("records")), IDS),
    "array.json": (lambda path: RECORDS.to_json(path, orient="records", indent=2), IDS),
    "matrix.json": (lambda path: Path(path).write_text(json.dumps(X.tolist())), None),
    "vectors.jsonl": (lines_of(X.tolist()), None),
    "nested.jsonl": (
        lines_of([{"data": {"id": n, "v": v}} for n, v in RECORDS[["id", "embedding"]].to_numpy()]),
        IDS,
    ),
    "loose.jsonl": (lambda path: pd.DataFrame(X).to_json(path, orient="records", lines=True), None),
    "text.parquet": (NOTES.assign(v=list(map(json.dumps, X.tolist()))).to_parquet, IDS),
    "python.jsonl": (
        lines_of(
            {
                "id": IDS[at],
                "title": "\ud83d" if at % 9 else np.nan,
                "about": {"page": at if at > 99 else "iv"},
                "v": row,
            }
            for at, row in enumerate(X.tolist())
        ),
        IDS,
    ),
    "a.feather": (RECORDS.to_feather, IDS),
    "polars.arrow": (pl.DataFrame({"id": IDS, "v": X}).write_ipc, IDS),
    "data set": (hugging_face, IDS),
    "tensors.parquet": (lambda path: pq.write_table(pa.table({"v": TENSORS}), path), None),
    "spark.parquet": (spark, IDS),
    "glove.txt": (words(False), WORDS),
    "fasttext.vec": (words(True), WORDS),
    "nodes.txt": (words(True, NODES), NODES),
    "savetxt.emb": (lambda path: np.savetxt(path, X), None),
    "tabs.vec": (lambda path: pd.DataFrame(X, IDS).to_csv(path, sep="\t", header=False), IDS),
    "shards": (shards, None),
    "dense.zarr": (cells(X).write_zarr, IDS),
    "csr.zarr": (cells(sparse.csr_matrix(X)).write_zarr, IDS),
    "csc.zarr": (cells(sparse.csc_matrix(X)).write_zarr, IDS),
    "10x": (tenx_folder, IDS),
    "double.safetensors": (lambda path: safetensors.numpy.save_file({"w": X}, path), None),
    "matlab.mat": (user_block, None),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_it_is_read_with_no_options_and_every_command_takes_it(name, run):
    write, ids = FORMATS[name]
    write(name)
    table = lowdim.read(name)
    np.testing.assert_array_equal(table, X)
    assert (None if table.ids is None else table.ids.tolist()) == ids
    name = Path(name).rename(name.replace(" ", "-"))
    assert run(f"reduce {name} -o out.parquet -k 9 --save-map map")[0] == 0
    np.testing.assert_allclose(lowdim.read("out.parquet"), lowdim.load("map").apply(X), atol=1e-4)
    for command in (
        "neighbors -n 2 -o n.csv",
        "cluster -c 2 -o c.h5",
        "apply map -o a.h5ad",
        "apply map -o a.h5",
    ):
        assert run(f"{command} {name}")[0] == 0


@pytest.mark.parametrize("ending", ["fbin", "u8bin", "i8bin", "fvecs", "bvecs", "ivecs"])
def test_the_files_of_vector_benchmarks(ending):
    rows = COUNTS[:128].astype(
        {"fb": "<f4", "fv": "<f4", "iv": "<i4", "i8": "i1"}.get(ending[:2], "u1")
    )
    content = np.array(rows.shape, "<u4").tobytes() + rows.tobytes()
    if ending.endswith("vecs"):
        content = b"".join((24).to_bytes(4, "little") + row.tobytes() for row in rows)
    Path(f"a.{ending}").write_bytes(content)
    np.testing.assert_array_equal(lowdim.read(f"a.{ending}").points, rows, strict=True)
    for damaged in (content[:-1], content + b"\0"):
        Path(f"b.{ending}").write_bytes(damaged)
        with pytest.raises(ValueError, match="that it claims"):
            lowdim.read(f"b.{ending}")


def test_10x_gives_cells_with_or_without_transpose():
    tenx_folder("10x")
    for transpose in (False, True):
        table = lowdim.read("10x", transpose=transpose)
        assert (table.shape, table.columns) == (X.shape, tuple(GENES))
    assert "its rows are genes" in str(lowdim.read("10x/matrix.mtx.gz"))


def test_anndata_in_and_out(run):
    cells(sparse.csr_matrix(X)).write_h5ad("a.h5ad")
    assert "--id can carry these columns of obs: kind, n" in str(lowdim.read("a.h5ad"))
    assert run("reduce a.h5ad -o out.h5ad -k 9 --id kind,n --drop g0 --save-map map")[0] == 0
    saved = anndata.read_h5ad("out.h5ad")
    pd.testing.assert_frame_equal(saved.obs, cells(X).obs)
    np.testing.assert_allclose(
        saved.obsm["X_lowdim"], lowdim.load("map").apply(X[:, 1:]), atol=1e-9
    )
    again = lowdim.read("out.h5ad")
    assert (again.shape, again.ids.tolist()) == ((150, 9), IDS)


def two_kinds(path):
    np.savez(path, images=np.zeros((150, 4, 4)), onehot=np.eye(150))


def delta(path):
    Path(path, "_delta_log").mkdir(parents=True)
    RECORDS.to_parquet(f"{path}/part-0.parquet")


def two_series(path):
    shards(path)
    np.save(f"{path}/score_0.npy", X[0])


def text(content):
    return lambda path: Path(path).write_text(content)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.pt", lambda path: torch.save(torch.ones(3, 3), path), "PyTorch.*safetensors"),
        ("model.bin", lambda path: torch.save(torch.ones(3, 3), path), "PyTorch"),
        ("table", delta, "Delta table.*export"),
        ("a.mat", lambda path: scipy.io.savemat(path, {"x": X}), "MATLAB.*-v7.3"),
        ("a.csv.xz", NOTES.to_csv, "xz"),
        ("a.csv", RECORDS.to_parquet, "it is a .parquet file"),
        ("a.h5ad", cells(None).write_h5ad, "no X; choose among obsm/umap"),
        ("a.npz", two_kinds, "images, onehot.*--dataset"),
        ("a.json", RECORDS.to_json, "one JSON object"),
        ("a.json", text("[[1, 2], [3, 4]"), "cut short"),
        ("a.jsonl", text('{"v": [1, 2]}\n{"v": [3]}\n'), "row 1"),
        ("a.jsonl", text('{"v": [1, 2]}\n{"w": 3}\n'), "'v' is empty at row 1"),
        ("a.csv", text('v\n"[1, 2]"\n"[1, 2, 3]"\n'), "line 3 has 3 values"),
        ("a.csv", text('v\n"[1. 2. ... 9.]"\n'), "line 2 was shortened"),
        ("a.csv", text("a,[1,2,3,4]\nb,[5,6,7,8]\n"), r"'\[1'"),
        ("a.csv", RECORDS.assign(other=X.tolist()).to_csv, "embedding, other with --features"),
        ("a.vec", text("a 0.1 0.2\nb 3 0.4 0.5\nc 0.7 0.8\n"), "line 2 has 3 values"),
        ("a.jsonl", text('{"v": [1, 2]}\n\n{"v": [3, 4}\n'), "line 3 is not"),
        (
            "a.parquet",
            NOTES.assign(v=[row.tobytes() for row in X]).to_parquet,
            "v may hold the vectors",
        ),
        ("a.parquet", NOTES.assign(v=X[:, None].tolist()).to_parquet, "v may hold the vectors"),
        ("a.csv", NOTES.assign(v=X.astype(str).tolist()).to_csv, "v may hold the vectors"),
        ("a.csv", NOTES.assign(v=["[1, 2]", "error", "error"] * 50).to_csv, "v may hold the"),
        ("a.csv", pd.DataFrame(X).assign(at="(40.7, -74.0)").to_csv, "--features 2:25 for the"),
        (
            "a.csv",
            pd.DataFrame(X).assign(t=1.7e9 + np.arange(150) * 1e4 + 0.5).to_csv,
            "t would swamp",
        ),
        ("a.txt", text("sample 400.0 400.5 401.0\na 0.3 0.2 0.3\nb 0.4 0.1 0.6\n"), "header"),
        ("mixed", two_series, "differ by more than their numbers"),
        ("a.vec", text("3 2\na 0.5 1.5\nb 0.1 0.2\n"), "claims 3 words, but it has 2"),
        ("a.vec", text("a 0.5 1.5\nb 0.1 0.2 0.3\nc 0.1 0.2\n"), "line 2 has 3 values"),
    ],
)
def test_what_is_not_read_is_refused_by_its_true_name(name, write, cause):
    write(name)
    with pytest.raises(ValueError, match=cause):
        lowdim.read(name).points  # noqa: B018


def test_word_vectors_in_any_order_and_with_options():
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(WORDS, X, strict=True)]
    odd = ["# " + " ".join(map(str, X[0])), "<pad>" + " 0" * 24]
    for order in (odd + lines, odd[::-1] + lines, lines + odd):
        Path("a.txt").write_text("\n".join(order), "utf-8")
        assert lowdim.read("a.txt").shape == (152, 24)
    words(True, IDS)("a.vec")
    assert lowdim.read("a.vec", ids="word").ids.tolist() == IDS
    np.testing.assert_array_equal(lowdim.read("a.vec", features="2:9"), X[:, :8])


def test_a_parquet_folder_names_its_other_files_and_follows_links():
    for folder, rows in (("parts", RECORDS[:70]), ("elsewhere", RECORDS[70:])):
        Path(folder).mkdir()
        rows.to_parquet(f"{folder}/0.parquet", index=False)
    Path("parts/more").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../parts")
    Path("parts/README.md").write_text("About")
    np.save("parts/mean.npy", X[0])
    table = lowdim.read("parts")
    np.testing.assert_array_equal(table, X)
    assert table.left_out == ("README.md", "mean.npy")


def test_a_zipped_zarr_store():
    with zarr.storage.ZipStore("a.zarr.zip", mode="w") as store:
        zarr.create_array(store, name="X", data=X)
    np.testing.assert_array_equal(lowdim.read("a.zarr.zip"), X)


def test_a_parquet_folder_is_as_pandas_sees_it():
    frame = pd.DataFrame(X, columns=GENES).assign(site=["north", "south", "east"] * 50, year=2020)
    frame.to_parquet("parts", partition_cols=["site", "year"], index=False)
    part = next(Path("parts/site=north").rglob("*.parquet"))
    part.rename(part.with_name("000000_0"))
    table, expected = lowdim.read("parts"), pd.read_parquet("parts")
    np.testing.assert_array_equal(table, expected[GENES])
    assert {name: ids.tolist() for name, ids in table.labels.items()} == expected[
        ["site", "year"]
    ].to_dict("list")


@pytest.mark.parametrize("second", [[None] * 75, pd.Categorical(["a"] * 75)], ids=["null", "codes"])
def test_parts_whose_types_differ(second):
    Path("parts").mkdir()
    frame, many = pd.DataFrame(X, columns=GENES), ["a", *map(str, range(300))]
    first = pd.Categorical(["a"] * 75, many) if second[0] else ["a"] * 75
    frame[:75].astype("f4").assign(note=first).to_parquet("parts/0.parquet", index=False)
    frame[75:].assign(note=second).to_parquet("parts/1.parquet.gzip", index=False)
    table = lowdim.read("parts")
    np.testing.assert_array_equal(table, X)
    assert table.ids.tolist() == ["a"] * 75 + list(second)


@pytest.mark.parametrize("comment", [None, "it states its base"])
def test_two_svmlight_files_count_alike(run, comment):
    data = np.abs(X[:20]) + 1
    data[:, 0] = 0  # the first feature is unused
    queries = data[:5].copy()
    queries[0, 0], queries[:, -1] = 1e-3, 0  # here it is used, and the last is not
    for name, rows in (("data.svm", data), ("q.svm", queries)):
        dump_svmlight_file(
            rows, np.zeros(len(rows)), name, comment=comment, query_id=range(len(rows))
        )
    near = "neighbors data.svm --queries q.svm -n 1 -o out.npy"
    assert run("reduce data.svm -o small.npy -k 5 --save-map map")[0] == 0
    if comment is None:
        for command in (near, "apply map q.svm -o out.npy"):
            assert "pass --first-index 0" in run(command)[2]
        near += " --first-index 0"
    assert run(near)[0] == 0
    distances = np.linalg.norm(queries[:, None] - data, axis=2)
    assert np.load("out.npy").ravel().tolist() == distances.argmin(axis=1).tolist()
    assert lowdim.read("data.svm").left_out == ("qid",)
