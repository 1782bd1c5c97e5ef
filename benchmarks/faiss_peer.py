"""FAISS, and the other compiled peers, in a process of its own.

Its wheel shares an OpenMP runtime with scikit-learn's. Once it is loaded, scikit-learn's search and
k-means run on one core, which would flatter us.
"""

import functools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

_held = {}


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def call(function, *arguments):
    """Run one of the functions below in that process."""
    return _worker().submit(function, *arguments).result()


def hold(X, Q=None):
    """Hand the data over once, so that copying it is not timed."""
    import faiss

    _held.update(faiss=faiss, X=X, Q=Q)


def flat_search(count):
    X, Q = _held["X"], _held["Q"]
    index = _held["faiss"].IndexFlatL2(X.shape[1])
    index.add(X)
    return index.search(X, count + 1)[1][:, 1:] if Q is None else index.search(Q, count)[1]


def build_graph():
    _held["graph"] = _held["faiss"].IndexHNSWFlat(_held["X"].shape[1], 32)
    _held["graph"].add(_held["X"])


def graph_search(count, breadth):
    _held["graph"].hnsw.efSearch = breadth
    return _held["graph"].search(_held["Q"], count)[1]


def _timed_clusters(fit):
    """Return the time to get centres and labels, and then their inertia in float64."""
    X, start = _held["X"], time.perf_counter()
    centres, labels = fit(X)
    seconds = time.perf_counter() - start
    return seconds, np.square(X - centres[labels], dtype=np.float64).sum()


def faiss_clusters(count, seed):
    def fit(X):
        model = _held["faiss"].Kmeans(X.shape[1], count, seed=seed, min_points_per_centroid=1)
        model.train(X)
        return model.centroids, model.index.search(X, 1)[1].ravel()

    return _timed_clusters(fit)


def super_clusters(count, seed):
    from superkmeans import SuperKMeans

    def fit(X):
        model = SuperKMeans(count, X.shape[1], sampling_fraction=1.0, seed=seed)
        centres = model.train(X)
        return centres, model.assign_training_points(X, centres)

    return _timed_clusters(fit)


def quantised(recipe, count):
    """Return an index's bytes a row, its times to train and to encode, and its neighbours."""
    X, faiss = _held["X"], _held["faiss"]
    index = faiss.index_factory(X.shape[1], recipe)
    if recipe.startswith("OPQ"):  # its default of 50 rounds takes many minutes
        faiss.downcast_VectorTransform(index.chain.at(0)).niter = 10
    start = time.perf_counter()
    index.train(X)
    trained = time.perf_counter()
    index.add(X)
    times = trained - start, time.perf_counter() - trained
    return index.sa_code_size(), *times, index.search(_held["Q"], count)[1]


def turbo(bits, count):
    """The same for turbovec, which ranks by inner product."""
    from turbovec import TurboQuantIndex

    X = _held["X"]
    index, start = TurboQuantIndex(X.shape[1], bits), time.perf_counter()
    index.calibrate(X[:2048])
    trained = time.perf_counter()
    index.add(X)
    times = trained - start, time.perf_counter() - trained
    return X.shape[1] * bits // 8 + 4, *times, index.search(_held["Q"], count)[1]
