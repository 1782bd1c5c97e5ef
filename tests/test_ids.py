"""Ids reach every output unchanged."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from sample_table import GENES, IDS, X, lines_of

import lowdim

pytestmark = pytest.mark.usefixtures("in_a_folder")

LARGE = [None, *(2**60 + at for at in range(1, 150))]
KEYS = {
    "large, with a null": pd.Index(pd.array(LARGE, "Int64"), name="key"),
    "unsigned": pd.Index(np.arange(150, dtype=np.uint64) ** 2 + np.uint64(2**63), name="key"),
    "booleans": pd.Index(np.arange(150) % 3 == 0, name="key"),
    "a range": pd.RangeIndex(1000, 1300, 2, name="key"),
    "categories": pd.CategoricalIndex(["b", "a", "c"] * 50, name="key"),
}


def _hdf5_ids(path):
    with h5py.File(path) as file:
        values = file["labels/0"][:].tolist()
    return [value.decode() if isinstance(value, bytes) else value for value in values]


@pytest.mark.parametrize("kind", KEYS)
def test_ids_arrive_unchanged_in_every_output(kind, run):
    pd.DataFrame(X, KEYS[kind], GENES).to_parquet("a.parquet")
    expected = [None if each is pd.NA else each for each in KEYS[kind].tolist()]
    as_text = ["" if each is None else str(each) for each in expected]
    assert lowdim.read("a.parquet").ids.tolist() == expected
    for name in ("out.parquet", "out.csv", "out.h5", "out.h5ad"):
        assert run(f"reduce a.parquet -k 5 -o {name}")[0] == 0
    assert run("neighbors a.parquet -n 1 -o near.parquet")[0] == 0
    for column in (pq.read_table("out.parquet")["key"], pq.read_table("near.parquet")["query_id"]):
        assert (column.to_pylist(), column.type) == (expected, pa.array(KEYS[kind]).type)
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False).key
    assert written.tolist() == [each.lower() for each in as_text]
    assert _hdf5_ids("out.h5") == (as_text if None in expected else expected)
    saved = anndata.read_h5ad("out.h5ad").obs.key.tolist()
    assert [None if each is pd.NA else each for each in saved] == expected


def test_ids_in_json_stay_as_they_are():
    ids = {"day": "2024-01-01", "hash": 2**64 - 1, "big": 2**60 + 1}
    lines_of([ids | {"v": row} for row in X.tolist()])("a.jsonl")
    assert {name: own[7] for name, own in lowdim.read("a.jsonl").labels.items()} == ids
    lines_of([{"doc": ids | {"v": row}} for row in X.tolist()])("a.jsonl")
    assert [own[7] for own in lowdim.read("a.jsonl").labels.values()] == list(ids.values())


def test_hdf5_results_hold_the_ids_and_an_impossible_label_is_named(run):
    lines_of(
        {"id": name, "about": {}, "v": row} for name, row in zip(IDS, X.tolist(), strict=True)
    )("a.jsonl")
    for command in ("cluster -c 2", "neighbors -n 2"):
        assert run(f"{command} a.jsonl -o out.h5 --force")[0] == 0
        with h5py.File("out.h5") as file:
            assert file["ids"].asstr()[:].tolist() == IDS
    status, _, message = run("reduce a.jsonl -k 5 -o out.parquet")
    assert (status, "--drop" in message) == (2, True)
