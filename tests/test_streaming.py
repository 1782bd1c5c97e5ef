"""Files larger than a block: the same results, bounded memory, and nothing lost."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import worst_distortion
from scipy import sparse

import lowdim
from lowdim.kernels.cpu.processor import matches_blas_vectors

COMMAND = [sys.executable, "-m", "lowdim"]


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("family", ["auto", "orthogonal", "hadamard"])
@pytest.mark.parametrize(("name", "load"), [("in.npy", np.load), ("in.npz", sparse.load_npz)])
def test_a_streamed_file_agrees_with_memory(run, name, load, family):
    expected = lowdim.reduce(load(name), eps=0.4, family=family)
    result = json.loads(run(f"reduce {name} -o out.npy --eps 0.4 --family {family} --json")[1])
    same_bits = family == "auto" and matches_blas_vectors()  # otherwise BLAS does the product
    np.testing.assert_allclose(np.load("out.npy"), expected.points, atol=0 if same_bits else 2e-5)
    assert result["certificate"]["exact"]
    assert result["certificate"]["distortion"] == pytest.approx(
        expected.certificate.distortion, 1e-4
    )
    sampled = json.loads(run(f"check {name} out.npy --pairs 300 --json")[1])
    in_memory = lowdim.certify(load(name), np.load("out.npy"), pairs=300)
    assert (sampled["distortion"], *sampled["worst_pair"]) == (
        in_memory.distortion,
        *in_memory.worst_pair,
    )


def test_tiles_of_a_file_that_fit_in_a_block(run, monkeypatch):
    monkeypatch.setattr("lowdim.rows.base.HELD_BYTES", 0)
    monkeypatch.setattr("lowdim.geometry.triangle.STRIP_BYTES", 1 << 19)
    np.save("in.npy", X := np.random.default_rng(0).standard_normal((150, 2000), np.float32))
    found = lowdim.certify(lowdim.read("in.npy"), X[:, ::2] * 2**0.5)
    assert found == lowdim.certify(X, X[:, ::2] * 2**0.5)
    assert found.distortion == pytest.approx(worst_distortion(X, X[:, ::2] * 2**0.5))


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("pair", [(700, 701), (3, 1990)], ids=["adjacent", "far apart"])
@pytest.mark.parametrize(
    "store", [np.save, lambda name, X: sparse.save_npz(name, sparse.csr_array(X))]
)
def test_a_sampled_check_of_a_file_finds_one_close_pair(run, rng, monkeypatch, pair, store):
    monkeypatch.setattr("lowdim.certification.sampling.ALL_PAIRS_WORK", 0)
    monkeypatch.setattr("lowdim.certification.sampling._MOST_READ", 0)
    X = rng.standard_normal((2000, 150), np.float32)
    X[pair[1]] = X[pair[0]]
    X[pair[1], 0] = np.nextafter(X[pair[0], 0], np.inf)
    with open("close", "wb") as file:
        store(file, X)
    status, text, _ = run("reduce close -o out.npy --eps 0.8")
    assert (status, "Sampled" in text, f"rows {pair[0]} and {pair[1]}" in text) == (0, True, True)
    assert np.load("out.npy").dtype == np.float64


def test_a_map_too_large_to_cache_is_drawn_once(run, tiny_blocks, monkeypatch):
    from lowdim.maps import cache, orthogonal

    draws, draw = [], orthogonal._draw
    cache.clear()
    monkeypatch.setattr(cache, "CAPACITY", 10)
    monkeypatch.setattr(orthogonal, "_draw", lambda *given: draws.append(1) or draw(*given))
    assert (run("reduce in.npy -o out.npy -k 50 --family orthogonal --no-check")[0], draws) == (
        0,
        [1],
    )


def peak_memory(*arguments):
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    script = f"{report}; from lowdim.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, check=True
    )
    return int(done.stdout.split(b"VmHWM:")[1].split()[0]) * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_file(run):
    assert run("reduce in.npy -o out.npy -k 64")[0] == 0  # compiles
    np.lib.format.open_memmap("big.npy", "w+", np.float32, (45_000, 6000))[::997, 0] = 1
    assert (
        peak_memory("reduce", "big.npy", "-o", "small.npy", "-k", "64") < 600e6 < 45_000 * 6000 * 4
    )
    assert np.count_nonzero(np.load("small.npy").any(axis=1)) == 46


def snapshot():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("output", ["out.npy", "out.csv", "out.parquet", "out.h5"])
def test_a_bad_last_row_leaves_the_old_output(run, output):
    X = np.load("in.npy")
    X[-1, -1] = np.nan
    np.save("in.npy", X)
    Path(output).write_text("old")
    before = snapshot()
    status, _, message = run(f"reduce in.npy -o {output} -k 99 --force --no-check --save-map map")
    assert (status, "NaN at row 39, column 1999" in message, snapshot()) == (2, True, before)


@pytest.mark.parametrize("output", ["out.npy", "out.npz", "out.csv", "out.parquet", "out.h5"])
def test_a_failed_write_leaves_the_old_output(run, output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # as a full disk does

    Path(output).write_text("old")
    assert run("reduce in.npy -o first.npy -k 500 --no-check")[0] == 0  # compiles
    before = snapshot()
    command = [*COMMAND, "reduce", "in.npy", "-o", output, "-k", "500", "--no-check", "--force"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert (done.returncode, done.stderr, snapshot()) == (
        2,
        f"Error: {output}: File too large\n",
        before,
    )


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_nothing_behind(run, sent, status):
    Path("out.npy").write_text("old")
    before = snapshot()
    command = [*COMMAND, "reduce", "-", "-o", "out.npy", "--force"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"1.5,2.5\n" * 200_000)  # returns once most of it has been read
        process.stdin.flush()
        time.sleep(0.1)
        process.send_signal(sent)
        assert (process.communicate(timeout=60)[1].strip(), process.returncode) == (b"", status)
    assert snapshot() == before


def test_standard_input(run):
    frame = pd.DataFrame(np.load("in.npy")[:, :300]).add_prefix("x")
    frame.to_csv("in.csv.gz")
    command = [*COMMAND, "reduce", "-", "-o", "out.npy", "--eps", "0.5"]
    subprocess.run(command, input=Path("in.csv.gz").read_bytes(), check=True, capture_output=True)
    np.testing.assert_allclose(np.load("out.npy"), lowdim.reduce(frame, eps=0.5).points, atol=1e-4)
    with open("out.npy", "rb") as source:
        done = subprocess.run([*command, "--force"], stdin=source, capture_output=True)
    assert b"also an input" in done.stderr


def test_an_output_made_meanwhile_is_not_replaced(run, monkeypatch):
    real = lowdim.reduce
    monkeypatch.setattr(
        lowdim, "reduce", lambda *a, **k: Path("out.npy").write_text("x") and real(*a, **k)
    )
    assert (run("reduce in.npy -o out.npy -k 9")[0], Path("out.npy").read_text()) == (2, "x")


def test_permissions_and_space_are_checked_first(run, monkeypatch, tiny_blocks):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    assert "its disk has only 1.0 kB free" in run("reduce in.npy -o out.npy -k 500")[2]
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "not writable" in run("reduce missing.npy -o out.npy")[2]
