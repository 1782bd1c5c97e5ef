import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lowdim
from lowdim.maps import cache
from lowdim.runtime import container
from lowdim.runtime.threads import Workers, default_threads


def _blas_threads_when_limited():
    with threadpool_limits(1):
        return {library["num_threads"] for library in threadpool_info()}


@pytest.mark.parametrize("family", ["rademacher", "gaussian"])
def test_many_callers_at_once_leave_blas_as_it_was(family, rng):
    p, X = lowdim.Projection(3000, 256, family), rng.random((200, 3000))
    expected, before = p.apply(X), threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(p.apply, [X] * 18):
            np.testing.assert_allclose(result, expected, atol=1e-12)
        assert threadpool_info() == before
        # Nor may a call keep other threads from setting limits of their own.
        p.apply(X)
        assert pool.submit(_blas_threads_when_limited).result() == {1}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(rng):
    p, X = lowdim.Projection(3000, 256), rng.random((200, 3000))
    expected = p.apply(X, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(p.apply, [X], {"threads": 2}).get(timeout=60)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_stops_the_other_threads(failing):
    def task(index):
        if index == failing:
            raise KeyboardInterrupt
        while True:
            yield 0

    with pytest.raises(KeyboardInterrupt):
        Workers().run(map(task, range(2)), 2)


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert default_threads() == 1


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY", 20_000)
    cache.clear()
    first = cache.cached(0, lambda: np.zeros(1000))
    assert cache.cached(0, lambda: np.ones(1000)) is first
    for key in (1, 2):
        cache.cached(key, lambda: np.zeros(1000))
    assert cache.cached(0, lambda: np.ones(1000)).all()


def test_fresh_processes_compile_at_once_and_then_hit_the_cache(tmp_path):
    program = """
import sys, numpy, lowdim
p, X = lowdim.Projection(9, 4, "gaussian"), numpy.eye(9, dtype=sys.argv[1])
assert numpy.allclose(p.apply(X).T, p.matrix(X.dtype)) and abs(p.matrix(X.dtype)).min() > 0
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}

    def log_of(dtype):
        return subprocess.check_output([sys.executable, "-c", program, dtype], env=env, text=True)

    with ThreadPoolExecutor(3) as pool:
        assert "".join(pool.map(log_of, ["f4", "f8", "f4"])).count("data saved") >= 2
        assert all("data saved" not in log for log in pool.map(log_of, ["f4", "f8"]))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_under_joblib(backend, rng):
    p, X = lowdim.Projection(3000, 256), rng.random((400, 3000))  # loky hands over a read-only map
    halves = joblib.Parallel(2, backend=backend)(map(joblib.delayed(p.apply), (X[:200], X[200:])))
    np.testing.assert_array_equal(np.vstack(halves), p.apply(X))


CHECKED_CALL = """
import numpy, lowdim
def call():
    p, X = lowdim.Projection(9, 4, "gaussian"), numpy.eye(9)
    assert numpy.allclose(p.apply(X).T, p.matrix()) and abs(p.matrix()).min() > 0
"""


def test_a_fork_while_another_thread_compiles(tmp_path):
    program = """
import os, signal, threading, time
from lowdim.kernels.cpu import jit, normals, philox
def compile_slowly():
    with jit.global_compiler_lock:
        started.set(), time.sleep(0.3)
started = threading.Event()
threading.Thread(target=compile_slowly).start(), started.wait()
if not os.fork():
    signal.alarm(60), call(), os._exit(0)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", CHECKED_CALL + program], check=True)


def test_from_an_install_with_nowhere_to_cache(tmp_path):
    copy = tmp_path / "lowdim"
    shutil.copytree(
        Path(lowdim.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file where each folder would go stops even root, as permissions would not.
    blocked = copy / "kernels/cpu/__pycache__"
    blocked.touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "x"))
    program = f"{CHECKED_CALL}call(); assert lowdim.__file__.startswith({str(copy)!r})"
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | nowhere, cwd=tmp_path, check=True
    )
    assert not list(tmp_path.rglob("*.nbc"))


def python(program, **variables):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def _flip_bytes(content):
    middle = len(content) // 4
    return (
        content[:middle]
        + bytes(255 - byte for byte in content[middle:][:64])
        + content[middle + 64 :]
    )


@pytest.mark.parametrize(
    ("ending", "damage"),
    [("nbc", lambda content: b""), ("nbc", _flip_bytes), ("nbi", lambda content: content[:40])],
    ids=["emptied", "overwritten", "index cut short"],
)
def test_a_damaged_kernel_cache_is_rebuilt(tmp_path, ending, damage):
    def log():
        done = python(f"{CHECKED_CALL}call()", NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")
        assert done.returncode == 0, done.stderr
        return done.stdout

    log()
    for file in tmp_path.rglob(f"*.{ending}"):
        file.write_bytes(damage(file.read_bytes()))
    assert "data saved" in log()
    assert "data saved" not in log()


def test_a_later_numba_is_used_through_its_public_cache_alone(tmp_path):
    later = "import numba; numba.version_info = numba.version_info._replace(full=(9, 0, 0))"
    for expected in ("data saved", "data loaded"):
        program = f"{later}{CHECKED_CALL}call()"
        done = python(program, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")
        assert (done.returncode, expected in done.stdout) == (0, True), done.stderr


def test_a_disabled_compiler_is_named():
    assert (
        "unset NUMBA_DISABLE_JIT" in python(f"{CHECKED_CALL}call()", NUMBA_DISABLE_JIT="1").stderr
    )


@pytest.mark.parametrize("before", ["", "job()"], ids=["first use", "later use"])
def test_a_thread_that_outlives_the_main_one_can_project(before):
    program = f"""
import threading, numpy, lowdim
p = lowdim.Projection(4000, 256)
def job():
    print(len(p.apply(numpy.ones((600, 4000), "f4"), threads=2)))
{before}
threading.Thread(target=lambda: (threading.main_thread().join(), job())).start()
"""
    done = python(program)
    assert done.stdout.split() == ["600"] * (1 + bool(before)), done.stderr


def test_one_thread_means_one(tmp_path, rng):
    path = str(tmp_path / "a.parquet")
    pd.DataFrame(rng.random((300, 700))).add_prefix("x").to_parquet(path)
    program = f"""
import threading, numpy, lowdim, lowdim.rows.base
lowdim.rows.base.BLOCK_BYTES = 1 << 18
X, table = numpy.random.default_rng(0).random((600, 3000)), lowdim.read({path!r})
lowdim.reduce(X, eps=0.5, smallest=True, effort=0, threads=1).projection.apply(X, threads=1)
lowdim.certify(table, lowdim.reduce(table, eps=0.5, threads=1).points, threads=1)
lowdim.NeighborIndex(X, threads=1).query(), lowdim.kmeans(X, 5, threads=1)
print(threading.active_count())
"""
    done = python(program)
    assert done.stdout.strip() == "1", done.stderr


def test_reading_leaves_the_csv_modules_limit_alone(tmp_path):
    (tmp_path / "a.csv").write_text(f"text,a,b\n{'long ' * 50_000},1.5,2\nshort,3.5,4\n")
    program = f"""
import csv, lowdim
print(lowdim.read({str(tmp_path / "a.csv")!r}).points.tolist(), csv.field_size_limit())
"""
    assert python(program).stdout.strip() == "[[1.5, 2.0], [3.5, 4.0]] 131072"


CONTAINERS = {
    "version 2": {
        "membership": "0::/pod/job",
        "pod/job/memory.max": "max",
        "pod/job/cpu.max": "max 100000",
        "pod/memory.max": "900000000",
        "pod/memory.current": "700000000",
        "pod/memory.stat": "anon 5\nactive_file 40000000\ninactive_file 60000000",
        "pod/cpu.max": "50000 100000",
    },
    "version 1, which shows only its own group": {
        "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        "memory/memory.limit_in_bytes": "900000000",
        "memory/memory.usage_in_bytes": "700000000",
        "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100000000",
        "cpu/cpu.cfs_quota_us": "100000",
        "cpu/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_the_limits_are_a_containers_own(kind, tmp_path, monkeypatch):
    for name, content in CONTAINERS[kind].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(container, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(container, "MOUNT", tmp_path)
    monkeypatch.setattr(container, "most_cores", container.most_cores.__wrapped__)
    assert default_threads() == 1
    with pytest.raises(MemoryError, match=r"needs 400.0 MB of memory and only 300.0 MB"):
        lowdim.Projection(10**6, 50).matrix()
