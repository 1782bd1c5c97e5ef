"""Timing, checking and printing, shared by the suites."""

import time
import tracemalloc

import numpy as np
from scipy import sparse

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


def uncached(function):
    """Make `function` draw its map afresh on every call."""

    def call():
        cache.clear()
        return function()

    return call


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


def squared_distances(X):
    """All pairs' squared distances in float64, without lowdim."""
    X = X.astype(np.float64)
    X = X if sparse.issparse(X) else X - X.mean(axis=0)
    gram = (X @ X.T).toarray() if sparse.issparse(X) else X @ X.T
    first, second = np.triu_indices(len(gram), 1)
    lengths = gram.diagonal()[first] + gram.diagonal()[second]
    distances = lengths - 2 * gram[first, second]
    for pair in np.flatnonzero(distances < 1e-6 * lengths):  # cancellation: sum these directly
        difference = X[[first[pair]]] - X[[second[pair]]]
        values = difference.data if sparse.issparse(X) else difference
        distances[pair] = np.square(values).sum()
    return distances


def ratio_range(X, Y):
    before, after = squared_distances(X), squared_distances(Y)
    ratios = after[before > 0] / before[before > 0]
    return ratios.min(), ratios.max()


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
