import json
import os
import signal
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import sparse as pydata_sparse
import zarr
from oracles import worst_distortion
from scipy import sparse

import lowdim
from lowdim.formats.cluster import open_job, replacing_folder
from lowdim.formats.options import Options
from lowdim.runtime.threads import Workers

X = np.random.default_rng(0).standard_normal((120, 900), np.float32)
X[np.abs(X) < 1] = 0
BLOCKS = {"dense": np.asarray, "scipy": sparse.csr_array, "pydata": pydata_sparse.COO.from_numpy}


def refuse(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("family", ["rademacher", "orthogonal", "hadamard"])
@pytest.mark.parametrize("chunks", [(50, -1), (-1, 400), ((70, 0, 50), (1, 899))])
@pytest.mark.parametrize("kind", BLOCKS)
def test_apply_is_lazy_and_agrees(kind, chunks, family):
    p, lazy = lowdim.Projection(900, 64, family), da.from_array(X, chunks).map_blocks(BLOCKS[kind])
    with dask.config.set(scheduler=refuse):
        Y = p.apply(lazy)
    assert (Y.shape, Y.dtype, Y.chunks[0]) == ((120, 64), np.float32, lazy.chunks[0])
    np.testing.assert_allclose(Y.compute(), X @ p.matrix().T, atol=1e-4)


def test_tasks_carry_a_seed_and_use_one_thread(monkeypatch):
    Y = lowdim.Projection(10**6, 4096, "gaussian").apply(da.ones((10, 10**6), chunks=(5, 500_000)))
    assert len(cloudpickle.dumps(dict(Y.__dask_graph__()))) < 20_000
    counts, run = set(), Workers.run
    monkeypatch.setattr(Workers, "run", lambda *given: counts.add(given[2]) or run(*given))
    lowdim.Projection(5000, 512).apply(da.ones((600, 5000), chunks=(300, -1))).compute()
    assert counts == {1}


def test_unknown_heights_and_one_vector():
    lazy, p, kept = da.from_array(X, (50, 500)), lowdim.Projection(900, 64), X[:, 0] == 0
    np.testing.assert_allclose(
        p.apply(lazy[lazy[:, 0] == 0]).compute(), p.apply(X[kept]), atol=1e-4
    )
    assert lowdim.reduce(lazy[lazy[:, 0] == 0], eps=0.5).plan.n == kept.sum()
    np.testing.assert_allclose(p.apply(lazy[3]).compute(), p.apply(X[3]), atol=1e-4)


def test_frames_keep_their_index_and_match_by_name():
    frame = pd.DataFrame(X, np.arange(120) * 2).add_prefix("x")
    lazy = dd.from_pandas(frame, npartitions=4)
    result, local = lowdim.reduce(lazy, eps=0.5), lowdim.reduce(frame, eps=0.5)
    expected = local.points.add_prefix("lowdim")
    pd.testing.assert_frame_equal(result.points.compute(), expected, atol=1e-4)
    later = lazy.loc[151:].assign(note="text")[["note", *frame.columns[::-1]]]
    with dask.config.set(scheduler=refuse):
        images = result.projection.apply(later)
    pd.testing.assert_frame_equal(images.compute(), expected.loc[151:], atol=1e-4)
    pd.testing.assert_series_equal(images.lowdim3.compute(), expected.lowdim3.loc[151:], atol=1e-4)


@pytest.mark.parametrize("kind", BLOCKS)
def test_a_large_collection_is_sampled(kind, monkeypatch):
    lazy = da.from_array(X, (50, 400)).map_blocks(BLOCKS[kind])
    assert lowdim.reduce(lazy, eps=0.5).certificate.exact
    monkeypatch.setattr("lowdim.rows.base.HELD_BYTES", 0)
    result = lowdim.reduce(lazy, eps=0.5)
    found, Y = result.certificate, result.points.compute()
    assert (found.ok, found.exact, found.violating_share < 0.1) == (True, False, True)
    pair = list(found.worst_pair)
    assert found.distortion == pytest.approx(worst_distortion(X[pair], Y[pair]))
    ours, local = (lowdim.certify(before, Y, pairs=500) for before in (lazy, X))
    assert (ours.worst_pair, ours.distortion) == (local.worst_pair, pytest.approx(local.distortion))
    assert lowdim.certify(lazy, result.points * 2, 0.5).ok is False


FRAME = pd.DataFrame(X[:, :300]).add_prefix("x").assign(key=np.arange(120) * 7 % 120)
RESHAPED = {
    "shuffled": lambda lazy: lazy.assign(key=lazy.key % 7).set_index("key"),
    "merged": lambda lazy: lazy.merge(
        dd.from_pandas(FRAME[["key", "x0"]].rename(columns={"x0": "y"}), 3), on="key"
    ).drop(columns="key"),
    "dropped": lambda lazy: lazy[list(FRAME.columns[:40])],
}


@pytest.mark.parametrize("held", [0, 1 << 30], ids=["sampled", "whole"])
@pytest.mark.parametrize("change", RESHAPED)
def test_a_reshaped_frame_is_checked_against_its_own_rows(change, held, tmp_path, monkeypatch):
    monkeypatch.setattr("lowdim.rows.base.HELD_BYTES", held)
    dd.from_pandas(FRAME, 6).to_parquet(tmp_path)
    lazy = RESHAPED[change](dd.read_parquet(tmp_path))
    same = lowdim.Projection(len(lazy.columns), len(lazy.columns), "identity")
    for _ in range(3):
        assert lowdim.certify(lazy, same.apply(lazy)).distortion == 0
    result = lowdim.reduce(lazy, eps=0.6)
    assert (result.plan.n, result.draws, result.certificate.ok) == (120, 1, True)


def test_twins_are_found_in_a_frame_whose_order_changes(monkeypatch):
    monkeypatch.setattr("lowdim.rows.base.HELD_BYTES", 0)
    rows = X.copy()
    rows[90] = rows[5]
    rows[90, rows[5].argmax()] = np.nextafter(rows[5].max(), np.float32(np.inf))
    for given, dtype in ((X, np.float32), (rows, np.float64)):
        lazy = dd.from_pandas(pd.DataFrame(given), 3)
        lazy = lazy.map_partitions(lambda part: part.sample(frac=1), meta=lazy._meta)
        assert set(lowdim.reduce(lazy, eps=0.5).points.dtypes) == {np.dtype(dtype)}
        array = lazy.to_dask_array(lengths=True)
        assert lowdim.reduce(array, eps=0.5, check=False).points.dtype == dtype


@pytest.mark.parametrize("options", [{}, {"smallest": True, "effort": 0}])
def test_a_projected_frame_is_a_frame_that_parquet_takes(options, tmp_path):
    frame = pd.DataFrame(X, np.arange(120)[::-1] * 2)
    result = lowdim.reduce(dd.from_pandas(frame, 3, sort=False), eps=0.5, **options)
    result.points.to_parquet(tmp_path)
    saved = pd.read_parquet(tmp_path)
    assert saved.index.tolist() == frame.index.tolist()
    assert worst_distortion(X, saved) <= 0.5


def test_a_column_of_vectors(tmp_path):
    pd.DataFrame({"text": "a", "vector": list(X)}).to_parquet(tmp_path / "a.parquet")
    lazy, p = dd.read_parquet(tmp_path / "a.parquet"), lowdim.Projection(900, 8)
    for given in (lazy, lazy.vector):
        np.testing.assert_allclose(p.apply(given).compute(), p.apply(X), atol=1e-4)


def test_the_guard_on_a_cluster(cluster, run, tiny_blocks):
    rows = X.copy()
    rows[:, 0] = 1.7e9
    zarr.create_array("in.zarr", data=rows, chunks=(25, 300))
    command = f"reduce in.zarr -o out.zarr --eps 0.5 --scheduler {cluster.scheduler_address}"
    assert run(f"{command} --no-check")[0] == 0
    assert worst_distortion(rows, zarr.open("out.zarr")[:]) <= 0.5


def test_bad_input():
    bad, p = X.copy(), lowdim.Projection(900, 8)
    bad[77, 555] = np.nan
    with pytest.raises(ValueError, match="NaN at row 77, column 555"):
        p.apply(da.from_array(bad, (50, 400))).compute()
    with pytest.raises(ValueError, match="899 columns"):
        p.apply(da.from_array(X[:, 1:]))
    with pytest.raises(ValueError, match="of memory"):
        lowdim.NeighborIndex(da.ones((10**9, 10**4), chunks=(10**7, -1)))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.mark.parametrize("source", ["in.zarr", "in.parquet"])
def test_compress_runs_on_a_cluster(cluster, run, source):
    rows = np.ascontiguousarray(X[:, :40])
    zarr.create_array("in.zarr", data=rows, chunks=(25, 30))
    frame = pd.DataFrame(rows).add_prefix("x").assign(name=[f"p{at}" for at in range(120)])
    frame.to_parquet("in.parquet", row_group_size=50)
    where = f"--scheduler {cluster.scheduler_address}"
    assert run(f"compress {source} -o a.lowdim --bytes 20 {where}")[0] == 0
    assert run(f"compress {source} -o b.lowdim --like a.lowdim {where}")[0] == 0
    here = lowdim.compress(rows, bytes_per_row=20)
    for codes in map(lowdim.load, ("a.lowdim", "b.lowdim")):
        np.testing.assert_array_equal(codes.data, here.data)
        assert codes.ids is None if source == "in.zarr" else codes.ids[119] == "p119"


def test_a_worker_is_killed_half_way(cluster, tmp_path):
    def die_once(block, block_id=None):
        if block_id[0] == 6 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy, p = (
        da.from_array(X, (10, -1)).map_blocks(die_once, meta=X[:0]),
        lowdim.Projection(900, 64),
    )
    with distributed.Client(cluster):
        np.testing.assert_allclose(p.apply(lazy).compute(), p.apply(X), atol=1e-4)
    assert (tmp_path / "died").exists()


def test_the_command_on_parquet(cluster, run):
    frame = pd.DataFrame({"id": [f"doc {at}" for at in range(120)], "embedding": list(X)})
    Path("in").mkdir()
    for part in range(3):
        frame[40 * part : 40 * part + 40].to_parquet(f"in/{part}.parquet", row_group_size=9)
    command = f"reduce in -o out --eps 0.5 --save-map map --scheduler {cluster.scheduler_address}"
    status, text, _ = run(f"{command} --json")
    assert (status, json.loads(text)["certificate"]["ok"]) == (0, True)
    out = pd.read_parquet("out")
    assert list(out.id) == list(frame.id)
    np.testing.assert_allclose(np.stack(out.embedding), lowdim.reduce(X, eps=0.5).points, atol=1e-4)
    assert run("check in out --eps 0.5")[0] == run(f"{command} --force")[0] == 0

    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert "--force" in run(command)[2]
    assert "holds an input" in run(command.replace("-o out", "-o . --force"))[2]
    Path("out/notes.txt").write_text("mine")
    assert "not replaced" in run(f"{command} --force")[2]
    Path("out/notes.txt").unlink()
    pd.DataFrame({"id": ["last"], "embedding": [X[0] + np.inf]}).to_parquet("in/3.parquet")
    status, _, message = run(f"{command} --force --no-check")
    Path("in/3.parquet").unlink()
    assert status == 2
    assert "infinity at row 120" in message
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("kind", ["parquet", "zarr"])
def test_tasks_that_outlive_a_failure_leave_nothing(tmp_path, monkeypatch, kind):
    source, late = tmp_path / f"in.{kind}", []
    if kind == "zarr":
        zarr.create_array(source, data=X)
    else:
        pd.DataFrame({"embedding": list(X)}).to_parquet(source)
    job, remove = open_job(source, Options()), os.rmdir

    def postpone(graph, keys, **_):
        late.append(lambda: dask.get(graph, keys))
        raise KeyboardInterrupt

    def write_late():
        with pytest.raises(FileNotFoundError):
            late[0]()

    def write_then_remove(*arguments, **options):
        monkeypatch.undo()
        write_late()
        remove(*arguments, **options)

    monkeypatch.setattr(os, "rmdir", write_then_remove)
    with dask.config.set(scheduler=postpone), pytest.raises(KeyboardInterrupt):  # noqa: SIM117
        with replacing_folder(tmp_path / "out") as folder:
            job.store(job.rows.collection, folder)
    write_late()
    assert list(tmp_path.iterdir()) == [source]


def test_the_command_on_zarr(cluster, run, tiny_blocks):
    zarr.create_array("in.zarr", data=X, chunks=(25, 300))
    assert run(f"reduce in.zarr -o out.zarr -k 99 --scheduler {cluster.scheduler_address}")[0] == 0
    np.testing.assert_allclose(zarr.open("out.zarr")[:], lowdim.reduce(X, k=99).points, atol=1e-4)
