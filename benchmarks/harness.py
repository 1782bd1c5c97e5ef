"""Timing, checking and printing, shared by the suites."""

import time
import tracemalloc

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_info

from lowdim.maps import cache

PAUSE = 0.15  # BLAS threads spin after a call, and would slow the next contender


def race(*contenders, rounds=5, patience=8.0, pause=PAUSE):
    """Return each one's best time. They take turns, so that noise falls on all alike.

    A contender sits out once it has used `patience` seconds.
    """
    times = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, taken in zip(contenders, times, strict=True):
            if sum(taken) < patience:
                time.sleep(pause)
                start = time.perf_counter()
                contender()
                taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def uncached(function):
    """Make `function` draw its map afresh on every call."""

    def call():
        cache.clear()
        return function()

    return call


def blas_kernels():
    """A BLAS that does not know the processor, or is told another, flatters us."""
    found = [each for each in threadpool_info() if each["user_api"] == "blas"]
    return ", ".join(f"{each['version']} ({each.get('architecture')})" for each in found)


def peak_bytes(function):
    """The most memory that `function` held at once, its result included. Kernels allocate none."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def require_close(actual, expected, tolerance=1e-4):
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    if not error < tolerance:
        raise SystemExit(f"wrong result: relative error {error:.1e}")


def require_product(projection, X, Y, rows=16):
    """Compare some rows of `Y` with the product by `matrix()`, in float64."""
    some = np.unique(np.linspace(0, X.shape[0] - 1, rows).astype(int))
    require_close(Y[some], X[some].astype(np.float64) @ projection.matrix().T)


def squared_distances(X, rows):
    """The float64 squared distances from `rows` to all rows of X, without lowdim."""
    is_sparse = sparse.issparse(X)
    squares = (
        np.asarray(X.multiply(X).sum(axis=1)).ravel() if is_sparse else np.square(X).sum(axis=1)
    )
    gram = (X[rows] @ X.T).toarray() if is_sparse else X[rows] @ X.T
    lengths = squares[rows, None] + squares
    distances = lengths - 2 * gram
    for i, j in np.argwhere(distances < 1e-6 * lengths):  # cancellation: sum these directly
        difference = X[[rows.start + i]] - X[[j]]
        distances[i, j] = np.square(difference.data if is_sparse else difference).sum()
    return distances


def ratio_range(X, Y):
    X, Y = (
        Z.astype(np.float64) if sparse.issparse(Z) else Z - Z.mean(0, np.float64) for Z in (X, Y)
    )
    least, most = np.inf, 0
    for top in range(0, len(Y), 1000):
        before, after = (squared_distances(Z[top:], slice(0, 1000)) for Z in (X, Y))
        ratios = after[before > 0] / before[before > 0]
        least, most = ratios.min(initial=least), ratios.max(initial=most)
    return least, most


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    names = names or ("work", "beside", "lowdim", "peer", "speed-up", "target")
    line(*names)
    line(*["---"] * len(names))


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def report(work, beside, ours, theirs, target=None):
    ratio = theirs / ours
    verdict = "" if target is None else f"{target:.3g}x{'' if ratio >= target else ', missed'}"
    line(work, beside, duration(ours), duration(theirs), f"{ratio:.2f}x", verdict)
