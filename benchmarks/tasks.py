"""Nearest neighbours, end to end: projecting, tuning and building are all timed."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import lowdim
from benchmarks import datasets, faiss_peer
from benchmarks.harness import blas_kernels, duration, header, line, race, report, timed, uncached

COUNT = 10


def brute_force(X, Q):
    return NearestNeighbors(n_neighbors=COUNT, algorithm="brute").fit(X).kneighbors(Q)


def flat_search(X, Q):
    faiss_peer.call(faiss_peer.hold, X, Q)
    return lambda: faiss_peer.call(faiss_peer.flat_search, COUNT)


def recall_meter(X, Q):
    """Return a function from indices to their recall, by distances in float64."""
    X, Q = X.astype(np.float64), None if Q is None else Q.astype(np.float64)
    furthest = brute_force(X, Q)[0][:, -1]

    def recall(indices):
        hits = 0
        for column in indices.T:
            gaps = X[column] - (X if Q is None else Q)
            squares = gaps.multiply(gaps) if sparse.issparse(gaps) else np.square(gaps, out=gaps)
            hits += np.sum(np.ravel(squares.sum(axis=1)) <= furthest**2 * (1 + 1e-9) + 1e-9)
        return hits / indices.size

    return recall


def neighbours(work, X, Q, target, beside_faster):
    ours, recall = uncached(lambda: lowdim.NeighborIndex(X).query(Q, COUNT)), recall_meter(X, Q)
    work += f", recall {recall(ours()[1]):.4f}"
    peers = {"scikit-learn": lambda: brute_force(X, Q)}
    if not sparse.issparse(X):
        peers["FAISS flat"] = flat_search(X, Q)
        if (found := recall(peers["FAISS flat"]())) < 0.99:
            raise SystemExit(f"wrong result: FAISS has recall {found:.4f}")
    mine, *theirs = race(ours, *peers.values(), patience=12)
    for name, taken in zip(peers, theirs, strict=True):
        report(work, name, mine, taken, target if beside_faster or name == "scikit-learn" else None)
    return recall


def beside_graph(name, X, Q, recall):
    """Each one's time to build and to answer, at the least efSearch that has recall 0.99."""
    index, search = (
        lowdim.NeighborIndex(X),
        partial(faiss_peer.call, faiss_peer.graph_search, COUNT),
    )
    faiss_peer.call(faiss_peer.hold, X, Q)
    builds = timed(index.tune)[0], timed(lambda: faiss_peer.call(faiss_peer.build_graph))[0]
    for breadth in (16, 24, 32, 48, 64, 96, 128, 256, 512):
        if (found := recall(search(breadth))) >= 0.99:
            break
    each = np.array(race(lambda: index.query(Q, COUNT), lambda: search(breadth))) / len(Q)
    even = f"{(builds[1] - builds[0]) / (each[0] - each[1]):,.0f}" if each[1] < each[0] else "never"
    costs = (
        f"{duration(once)} + {duration(more)}" for once, more in zip(builds, each, strict=True)
    )
    line(name, *costs, f"{found:.4f} at efSearch {breadth}", even)


def run():
    patches, fashion, fortunes = map(datasets.load, ("patches", "fashion", "fortunes"))
    train, test = fashion[:60_000], fashion[60_000:]
    noise = np.random.default_rng(0).standard_normal((25_000, 1024), np.float32)
    header()
    neighbours("neighbours of every row of `patches`", patches, None, 4, True)
    recall = neighbours("`fashion`, 10,000 in 60,000", train, test, 2.5, True)
    minilm = datasets.load("minilm")
    neighbours("`minilm`, 2,000 in 28,000", minilm[2000:], minilm[:2000], None, False)
    neighbours("every row of `fortunes`", fortunes, None, 1 / 1.2, False)
    neighbours("noise, 5,000 in 20,000 x 1,024", noise[5000:], noise[:5000], 1 / 1.2, False)
    print()
    header("data", "lowdim: build + a query", "FAISS HNSW", "its recall", "queries to break even")
    beside_graph("`fashion`, 60,000 rows", train, test, recall)
    rest, some = patches[1000:], patches[:1000]
    beside_graph("`patches`, 4,000 rows", rest, some, recall_meter(rest, some))
    print(f"\nBLAS in FAISS's process: {faiss_peer.call(blas_kernels)}")
