import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import worst_distortion
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import lowdim


@pytest.mark.parametrize(("source", "read"), [("in.npy", np.load), ("in.npz", sparse.load_npz)])
def test_reduce_apply_check(run, source, read):
    status, text, _ = run(f"reduce {source} -o out.npy --eps 0.4 --save-map map.json")
    assert (status, "Certified: all 780 pairs" in text) == (0, True)
    distortion = worst_distortion(read(source), np.load("out.npy"))
    assert distortion <= 0.4
    assert run(f"apply map.json {source} -o again.npz")[0] == 0
    np.testing.assert_array_equal(np.load("again.npz")["points"], np.load("out.npy"))
    status, text, _ = run(f"check {source} again.npz --eps 0.4 --json")
    assert (status, json.loads(text)["distortion"]) == (0, pytest.approx(distortion))
    status, text, _ = run(f"check {source} out.npy --eps 0.01")
    assert (status, text.startswith("Failed")) == (1, True)


def test_json_results(run):
    result = json.loads(run("reduce in.npy -o out.npy -k 100 --no-check --seed 4 --json")[1])
    assert (result["projection"]["seed"], result["plan"]["k"], result["certificate"]) == (
        4,
        100,
        None,
    )
    plan = json.loads(run("plan -n 10000 -d 16384 --eps 0.2 --explain --json")[1])
    assert (plan["k"], plan["reduces"], "Union bound" in plan["explanation"]) == (2374, True, True)
    assert json.loads(run("plan in.npz --json")[1])["n"] == 40


def test_the_identity_keeps_a_sparse_file_sparse(run):
    assert (
        run("reduce in.npz -o out.npz -k 2000")[0]
        == run("reduce in.npz -o out.npy -k 2000")[0]
        == 0
    )
    expected = sparse.load_npz("in.npz").toarray()
    np.testing.assert_array_equal(sparse.load_npz("out.npz").toarray(), expected)
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_failed_distances_write_nothing(run):
    status, text, message = run("reduce in.npy -o out.npy --eps 0.1 -k 4")
    assert (status, text, "rows" in message, Path("out.npy").exists()) == (1, "", True, False)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("reduce missing.npy -o out.npy", "missing.npy: No such file"),
        ("reduce short.npy -o out.npy", "cut short"),
        ("reduce short.npz -o out.npy", "cannot read short.npz"),
        ("reduce text.npy -o out.npy", "not a .npy file"),
        ("reduce pickled.npy -o out.npy", "Python objects"),
        ("reduce two.npz -o out.npy", "2 arrays (a, b)"),
        ("reduce nan.npy -o out.npy", "NaN at row 1, column 0"),
        ("reduce in.npy -o out.npy --eps 2", "eps must be"),
        ("reduce in.npy -o in.npy --force", "also an input"),
        ("reduce in.npy -o link.npy --force", "also an input"),
        ("reduce in.npy -o nan.npy", "--force"),
        ("reduce in.npy -o out.npy --save-map out.npy", "two outputs"),
        ("reduce in.npy -o nowhere/out.npy", "folder does not exist"),
        ("reduce in.npy -o out.doc", "what format"),
        ("reduce in.npy", "--output"),
        ("apply in.npy in.npy -o out.npy", "cannot load a map"),
        ("check in.npy nan.npy", "40 rows"),
        ("reduce vector.npy -o out.npy", "one vector"),
        ("plan -n 5", "both -n and -d"),
    ],
)
def test_bad_input_exits_2_and_touches_nothing(run, command, cause):
    for suffix in ("npy", "npz"):
        Path(f"short.{suffix}").write_bytes(Path(f"in.{suffix}").read_bytes()[:1000])
    Path("text.npy").write_text("1,2,3\n4,5,6\n")
    Path("link.npy").symlink_to("in.npy")
    np.save("pickled.npy", np.array([[{}]]))
    np.save("vector.npy", [1, 2, 3])
    np.save("nan.npy", [[1.0], [np.nan]])
    np.savez("two.npz", a=[[1]], b=[[2]])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, text, message = run(command)
    assert (status, text) == (2, "")
    assert cause in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_force_replaces(run):
    Path("out.npy").write_text("old")
    assert run("reduce in.npy -o out.npy -k 50 --force")[0] == 0
    assert np.load("out.npy").shape == (40, 50)


@pytest.mark.parametrize("kind", [ValueError, TypeError, KeyError, EOFError])
def test_an_internal_error_is_not_called_bad_input(run, monkeypatch, kind):
    def fail(*_, **__):
        raise kind("a bug")

    monkeypatch.setattr("lowdim.maps.product.Product.fill", fail)
    status, _, message = run("reduce in.npy -o out.npy --eps 0.5")
    assert status == 3
    assert "Traceback" in message
    assert "Internal error" in message
    assert not Path("out.npy").exists()


def test_ctrl_c_exits_130(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("lowdim.reduce", interrupt)
    assert run("reduce in.npy -o out.npy")[0] == 130


def test_a_terminal_gets_a_progress_bar(run):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "lowdim", "reduce", "in.npy", "-o", "out.npy", "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=writer, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(writer)
        drawn = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(reader, 1 << 16):
                drawn += chunk
        assert json.load(process.stdout)["certificate"]["ok"]
    assert b"checking" in drawn


def test_demo(run):
    status, text, _ = run("demo --json")
    result = json.loads(text)
    assert (status, result["certificate"]["ok"], result["certificate"]["exact"]) == (0, True, True)
    assert result["plan"]["k"] < result["plan"]["d"] / 10


def test_a_fitted_map_is_checked_when_applied(run, rng):
    command = "reduce in.npy -o out.npy --eps 0.3 --smallest --save-map map --report out.html"
    status, text, _ = run(f"{command} --json")
    assert (status, json.loads(text)["plan"]["proven"]) == (0, False)
    assert "Certified: all 780 pairs" in Path("out.html").read_text()
    assert run("apply map in.npy -o again.npy")[0] == 0
    np.testing.assert_array_equal(np.load("again.npy"), np.load("out.npy"))
    np.save("new.npy", rng.standard_normal((40, 2000)))
    status, text, _ = run("apply map new.npy -o unseen.npy")
    assert (status, "Failed" in text, Path("unseen.npy").exists()) == (1, True, False)
    assert run("apply map new.npy -o unseen.npy --no-check")[0] == 0
    assert run("check new.npy unseen.npy --eps 0.3 --report check.html")[0] == 1
    assert "Failed" in Path("check.html").read_text()


def test_ctrl_c_in_a_search_writes_the_best_so_far(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lowdim.fitting.search.refine", interrupt)
    status, text, _ = run("reduce in.npy -o out.npy --eps 0.5 --smallest")
    assert (status, "interrupted" in text) == (130, True)
    assert worst_distortion(np.load("in.npy"), np.load("out.npy")) <= 0.5


def test_neighbors(run):
    frame = pd.DataFrame(np.load("in.npy")[:, :5], [f"p{at}" for at in range(40)], list("abcde"))
    frame.to_csv("in.csv")
    (frame[3:9] * 1.1)[list("edcba")].to_parquet("queries.parquet")
    distances, indices = NearestNeighbors().fit(frame).kneighbors(frame[3:9] * 1.1, 2)
    status, text, _ = run("neighbors in.csv --queries queries.parquet -n 2 -o out.csv")
    assert (status, "Exact" in text) == (0, True)
    out = pd.read_csv("out.csv")
    assert out.neighbor.tolist() == indices.ravel().tolist()
    assert out.iloc[3, :5].tolist() == [1, 2, indices[1, 1], "p4", f"p{indices[1, 1]}"]
    np.testing.assert_allclose(out.distance, distances.ravel(), 1e-5)
    assert json.loads(run("neighbors in.npz --metric cosine -o out.npz --json")[1])["recall"] == 1
    expected = NearestNeighbors(metric="cosine").fit(sparse.load_npz("in.npz")).kneighbors(None, 10)
    np.testing.assert_allclose(np.load("out.npz")["distances"], expected[0])
    assert (
        "5 columns but in.npy takes 2,000" in run("neighbors in.npy --queries in.csv -o o.npz")[2]
    )


def test_cluster(run):
    Path("in.csv").write_text("name,x,y\na,0,0\nb,9,0\nc,0,2\nd,9,2\n")
    status, text, _ = run("cluster in.csv --clusters 2 -o out.csv --centers centers.csv --json")
    assert (status, json.loads(text)["inertia"]) == (0, 4)
    out, centers = pd.read_csv("out.csv"), pd.read_csv("centers.csv")
    assert (list(out), list(centers), out.name.tolist()) == (
        ["name", "cluster"],
        ["x", "y"],
        list("abcd"),
    )
    assert centers.x[out.cluster].tolist() == [0, 9, 0, 9]
    assert run("cluster in.csv -c 2 -o out.npy")[0] == 0
    assert np.load("out.npy").tolist() == out.cluster.tolist()
    assert "only 4 rows" in run("cluster in.csv -c 5 -o five.npy")[2]


def test_one_vector_is_applied_as_one_vector(run):
    lowdim.Projection(3, 2).save("map")
    np.save("vector.npy", [1, 2, 3])
    assert run("apply map vector.npy -o out.npy")[0] == 0
    np.testing.assert_array_equal(
        np.load("out.npy"), lowdim.load("map").apply([1, 2, 3]), strict=True
    )
