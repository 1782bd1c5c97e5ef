"""k-means beside its peers: time on real data, and inertia on inputs that are hard."""

import time
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

import lowdim
from benchmarks import datasets, faiss_peer, hard_clusters
from benchmarks.harness import PAUSE, blas_kernels, duration, header, line, report, timed

SEEDS = range(5)


def ours(X, count, seed):
    seconds, found = timed(lambda: lowdim.kmeans(X, count, seed=seed))
    if not sparse.issparse(X):
        inertia = np.square(X - found.centers[found.labels].astype(np.float64)).sum()
        if not abs(found.inertia - inertia) <= 1e-9 * inertia:
            raise SystemExit(f"wrong result: inertia {found.inertia}, and not {inertia}")
    return seconds, found.inertia


def scikit_learn(X, count, seed):
    return timed(lambda: KMeans(count, random_state=seed).fit(X).inertia_)


def in_turns(contenders, count):
    """Return each one's times and inertias, as (contenders, 2, seeds), after a run to warm up."""
    runs = [[time.sleep(PAUSE) or each(count, seed) for each in contenders] for seed in (9, *SEEDS)]
    return np.array(runs[1:]).transpose(1, 2, 0)


def beside_peers(name, count, targets):
    X = datasets.load(name)
    peers = {
        "scikit-learn": partial(scikit_learn, X),
        "FAISS": partial(faiss_peer.call, faiss_peer.faiss_clusters),
        "SuperKMeans": partial(faiss_peer.call, faiss_peer.super_clusters),
    }
    if not sparse.issparse(X):
        faiss_peer.call(faiss_peer.hold, X)
    runs = in_turns([partial(ours, X), *map(peers.get, targets)], count)
    (mine, inertia), *theirs = np.median(runs, axis=2)
    for (peer, target), (taken, other) in zip(targets.items(), theirs, strict=True):
        work = f"{count:,} clusters of `{name}`, inertia {inertia / other - 1:+.2%}"
        report(work, peer, mine, taken, target)


def run():
    header()
    beside_peers("minilm", 1000, {"SuperKMeans": 2, "FAISS": None})
    for name in ("minilm", "fashion"):
        for count in (10, 30, 100):
            beside_peers(name, count, {"FAISS": 1})
    beside_peers("fashion", 10, {"scikit-learn": None})
    beside_peers("patches", 20, {"scikit-learn": 10, "FAISS": 3})
    beside_peers("fortunes", 20, {"scikit-learn": None})
    print()
    header("input", "clusters", "inertia beside scikit-learn's", "time", "speed-up")
    for name, X, count in hard_clusters.inputs(np.random.default_rng(0)):
        wide = (X.toarray() if sparse.issparse(X) else X).astype(np.float64)
        runs = in_turns([partial(ours, X), partial(scikit_learn, wide)], count)
        (mine, inertia), (taken, other) = runs.mean(axis=2)
        line(
            name,
            f"{count:,}",
            f"{inertia / other - 1:+.1%}",
            duration(mine),
            f"{taken / mine:.1f}x",
        )
    print(f"\nBLAS in the peers' process: {faiss_peer.call(blas_kernels)}")
