"""Each feature through each interface, on inputs that have no target, and compilation apart."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from sklearn.random_projection import GaussianRandomProjection

import lowdim
from benchmarks.harness import duration, header, line, race, require_product, uncached
from benchmarks.tasks import COUNT, flat_search, recall_meter

QUICK = {"rounds": 3, "patience": 2}


def mixture(n, d, random):
    """Overlapping clusters whose directions matter less and less."""
    X = random.standard_normal((30, d), np.float32)[random.integers(30, size=n)]
    X += random.standard_normal((n, d), np.float32)
    return X / np.arange(1, d + 1, dtype=np.float32) ** 0.6


def inputs(random):
    yield "300 x 500", mixture(300, 500, random)
    yield "100,000 x 4", mixture(100_000, 4, random)
    yield "40,000 x 96", mixture(40_000, 96, random)
    yield "30,000 x 1,536", mixture(30_000, 1536, random)
    yield "1,500 x 60,000", mixture(1500, 60_000, random)
    words = random.zipf(1.3, (20_000, 60)) % 300_000
    places = np.repeat(np.arange(20_000, dtype=np.int32), 60), words.ravel().astype(np.int32)
    yield "20,000 x 300,000, sparse", sparse.csr_array((random.random(words.size, "f4"), places))


def beside_peers(name, X):
    Q, dense = X[:2000] * np.float32(1.1), not sparse.issparse(X)
    searches = [
        lambda: lowdim.NeighborIndex(X).query(Q, COUNT)[1],
        lambda: NearestNeighbors(n_neighbors=COUNT, n_jobs=-1).fit(X).kneighbors(Q),
        *([flat_search(X, Q)] if dense else []),
    ]
    recall = recall_meter(X, Q)(searches[0]())
    mine, *theirs = race(*searches, **QUICK)
    speed_ups = [f"{each / mine:.2f}x" for each in theirs] + [""] * (not dense)

    def inertia(fit):
        return lambda: inertias.append(np.median([fit(seed) for seed in range(3)]))

    inertias, _ = [], lowdim.kmeans(X, 12)
    ours, peer = race(
        inertia(lambda seed: lowdim.kmeans(X, 12, seed=seed).inertia),
        inertia(lambda seed: KMeans(12, random_state=seed).fit(X).inertia_),
        rounds=1,
    )
    clustering = duration(ours / 3), f"{peer / ours:.2f}x", f"{inertias[0] / inertias[1] - 1:+.2%}"
    line(name, duration(mine), *speed_ups, f"{recall:.4f}", *clustering)


def command(folder, *arguments, env=None):
    words = [sys.executable, "-m", "lowdim", *map(str, arguments), "--force"]
    return lambda: subprocess.run(words, cwd=folder, env=env, check=True, capture_output=True)


def through_interfaces(X, k, folder):
    np.save(folder / "in.npy", X)
    frame, tensor, lazy = (
        pd.DataFrame(X),
        torch.from_numpy(X),
        da.from_array(X, ("auto", -1), name=False).persist(),
    )
    p, estimators = lowdim.Projection(X.shape[1], k), lowdim.sklearn
    require_product(p, X, p.apply(X))
    containers = X, frame, tensor, lazy
    features = {
        f"project to {k}": (
            lambda data: np.asarray(p.apply(data)),
            lambda: estimators.RandomProjection(k, family="rademacher").fit_transform(X),
            ("reduce", "-k", k, "--family", "rademacher", "--no-check"),
            lambda: GaussianRandomProjection(k).fit_transform(X),
        ),
        "reduce and check": (
            lambda data: np.asarray(lowdim.reduce(data, eps=0.5).points),
            None,
            ("reduce", "--eps", 0.5),
            None,
        ),
        "neighbours": (
            lambda data: lowdim.NeighborIndex(data).query(),
            lambda: estimators.NeighborsTransformer(n_neighbors=COUNT).fit_transform(X),
            ("neighbors",),
            lambda: NearestNeighbors(n_neighbors=COUNT).fit(X).kneighbors(),
        ),
        "k-means": (
            lambda data: lowdim.kmeans(data, 12),
            lambda: estimators.KMeans(12, random_state=0).fit(X),
            ("cluster", "-c", 12),
            lambda: KMeans(12, random_state=0).fit(X),
        ),
    }
    for name, (call, estimator, (verb, *options), peer) in features.items():
        calls = [lambda data=data, call=call: call(data) for data in containers]
        calls += [estimator, command(folder, verb, "in.npy", "-o", "out.npy", *options), peer]
        given = [uncached(each) for each in calls if each]
        race(*given[:-1], rounds=1, pause=0)  # compiles
        times = iter(race(*given, **QUICK))
        line(
            f"{name}, {len(X):,} x {X.shape[1]:,}",
            *(duration(next(times)) if each else "" for each in calls),
        )


def first_calls(folder):
    header("command, on 3,000 x 2,000", "first ever", "second", "compiling")
    for verb, *options in (("reduce", "--eps", 0.3), ("neighbors",), ("cluster", "-c", 12)):
        env = os.environ | {"NUMBA_CACHE_DIR": str(folder / verb)}
        run = command(folder, verb, "in.npy", "-o", "out.npy", *options, env=env)
        first, second = race(run, run, rounds=1)
        line(f"`{verb}`", *map(duration, (first, second, first - second)))


def run():
    random = np.random.default_rng(1)
    searching = "2,000 queries", "beside scikit-learn", "beside FAISS", "recall"
    header("input", *searching, "12 clusters", "beside scikit-learn", "inertia")
    for name, X in inputs(random):
        beside_peers(name, X)
    print()
    header("work", "array", "frame", "tensor", "Dask", "estimator", "command", "scikit-learn")
    with tempfile.TemporaryDirectory() as name:
        for n, d, k in ((200, 700, 100), (12_000, 5000, 600)):
            through_interfaces(mixture(n, d, random), k, Path(name))
        print()
        np.save(Path(name) / "in.npy", mixture(3000, 2000, random))
        first_calls(Path(name))
