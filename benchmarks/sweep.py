"""Create and apply a Rademacher map on many shapes, beside the faster of scikit-learn's classes."""

import functools
import itertools
import math
import statistics
import time

import numpy as np
from scipy import sparse
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from benchmarks.harness import duration, header, line, race, require_close, uncached
from lowdim import Projection

ROWS, WIDTHS, OUTPUTS = (1, 16, 1000, 100_000), (100, 3000, 10**5, 10**7), (8, 90, 1024, 16_384)
FORMS = ("float32", "float64", "uint8", "float32, Fortran", "sparse 1%", "sparse 0.01%")
# Cells are left out above these, which keeps a run within memory and a few minutes.
MOST_VALUES, MOST_WORK, MOST_PEER_ENTRIES = 3e8, 5e11, 5e7


def make(n, d, form):
    random = np.random.default_rng(0)
    if form.startswith("sparse"):
        return sparse.random_array(
            (n, d), density=density(form), dtype=np.float32, rng=random
        ).tocsr()
    if form == "uint8":
        return random.integers(0, 256, (n, d), np.uint8)
    X = random.random((n, d), form.partition(",")[0])
    return X.reshape(d, n).T if form.endswith("Fortran") else X


def density(form):
    return float(form[len("sparse ") : -1]) / 100 if form.startswith("sparse") else 1


def check(X, p, Y):
    """Compare the first outputs of the last row with a float64 product by drawn entries."""
    row = sparse.csr_array(X[[-1]], dtype=np.float64)
    if row.nnz:
        head = Projection(p.d, 4, scale=p.scale)  # raising k only appends outputs
        require_close(Y[-1, :4], (row @ head.matrix().T)[0], 1e-3)


@functools.cache
def fitted_peers(d, k):
    """Time each class's `fit` once for a shape, on one row: it can take many seconds."""
    peers, row = {"sparse": SparseRandomProjection(k, dense_output=True)}, np.ones((1, d))
    if d * k <= MOST_PEER_ENTRIES:
        peers["Gaussian"] = GaussianRandomProjection(k)
    return {
        name: (peer, *race(functools.partial(peer.fit, row), patience=0.2, pause=0))
        for name, peer in peers.items()
    }


def measure(X, k):
    d, dtype = X.shape[1], np.float32 if X.dtype == np.float32 else np.float64
    ours = uncached(lambda: Projection(d, k).apply(X))
    check(X, Projection(d, k), ours())
    pause = 0.1 if X.size * k > 1e5 else 0
    (mine,), totals = race(ours, rounds=3, patience=0.3, pause=0), []
    for name, (peer, fit) in fitted_peers(d, k).items():
        peer.components_ = peer.components_.astype(dtype)  # as `fit` on X would leave them
        (transform,) = race(functools.partial(peer.transform, X), rounds=3, patience=0.2, pause=0)
        totals.append((fit + transform, name))
    time.sleep(pause)
    return mine, *min(totals)


def run():
    header("n", "d", "k", "input", "lowdim", "peer", "faster peer", "speed-up")
    ratios = []
    for d, n, form in itertools.product(WIDTHS, ROWS, FORMS):
        values = n * d * density(form)
        if not 1 <= values <= MOST_VALUES * math.sqrt(density(form)):
            continue
        X = make(n, d, form)
        for k in OUTPUTS:
            work = max(values, 8 * d) * k if density(form) == 1 else 10 * values * k
            if k < d and work <= MOST_WORK and n * k <= MOST_VALUES and d * k < 1e11:
                mine, peer, name = measure(X, k)
                ratios.append(peer / mine)
                line(n, d, k, form, duration(mine), duration(peer), name, f"{ratios[-1]:.2f}x")
    print(
        f"\n{len(ratios)} cells: geometric mean {statistics.geometric_mean(ratios):.1f}x, "
        f"worst {min(ratios):.2f}x, {sum(ratio < 1 for ratio in ratios)} slower than the peer."
    )
