import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lowdim
from lowdim.maps import cache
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
