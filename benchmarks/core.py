"""The Rademacher kernels, on real data."""

import numpy as np
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import lowdim
from benchmarks import datasets
from benchmarks.harness import (
    header,
    peak_bytes,
    race,
    report,
    require_product,
    uncached,
)


def beside_blas(X, k, target, family="rademacher"):
    projection = lowdim.Projection(X.shape[1], k, family)
    matrix = projection.matrix(X.dtype)
    require_product(projection, X, projection.apply(X))
    times = race(uncached(lambda: projection.apply(X)), lambda: X @ matrix.T)
    report(f"{family}, `patches` to {k:,}, {X.dtype}", "`X @ A.T`", *times, target)


def beside_scikit_learn(name, X, k, gaussian_target, sparse_target):
    ours = uncached(lambda: lowdim.Projection(X.shape[1], k).apply(X))
    require_product(lowdim.Projection(X.shape[1], k), X, ours())
    mine, gaussian, sparse = race(
        ours,
        lambda: GaussianRandomProjection(k).fit_transform(X),
        lambda: SparseRandomProjection(k, dense_output=True).fit_transform(X),
    )
    work = f"create and apply, `{name}` to {k:,}"
    report(work, "scikit-learn Gaussian", mine, gaussian, gaussian_target)
    report(work, "scikit-learn sparse", mine, sparse, sparse_target)
    return peak_bytes(ours) - X.shape[0] * k * 4


def run():
    patches = datasets.load("patches")
    header()
    for dtype in (np.float32, np.float64):
        for k, target in ((2048, 3.5), (512, 2.8), (256, 2.2)):
            beside_blas(patches.astype(dtype), k, target)
    beside_scikit_learn("patches", patches, 2048, 5, 3)
    extra = beside_scikit_learn("fortunes", datasets.load("fortunes"), 1024, 20, 20)
    print(f"\n`fortunes` takes {extra / 1e6:.0f} MB above its input and output.")
