"""The Rademacher kernels and the check, on real data."""

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import lowdim
from benchmarks import datasets
from benchmarks.harness import (
    header,
    peak_bytes,
    race,
    ratio_range,
    report,
    require_close,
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


def certify(X):
    Y = lowdim.Projection(X.shape[1], 2048).apply(X)

    def peer():
        before, after = (euclidean_distances(Z, squared=True) for Z in (X, Y))
        with np.errstate(all="ignore"):
            ratios = after / before
        return np.nanmin(ratios), np.nanmax(ratios)

    def ours(n=None):
        return lowdim.certify(X[:n], Y[:n], 0.2, pairs="all")

    found = ours()
    require_close(np.array([found.min_ratio, found.max_ratio]), np.array(ratio_range(X, Y)), 1e-9)
    report("`certify`, all pairs of `patches`", "`euclidean_distances`", *race(ours, peer), 2.5)
    return peak_bytes(lambda: ours(2500)), peak_bytes(ours)


def run():
    patches = datasets.load("patches")
    header()
    for dtype in (np.float32, np.float64):
        for k, target in ((2048, 3.5), (512, 2.8), (256, 2.2)):
            beside_blas(patches.astype(dtype), k, target)
    beside_scikit_learn("patches", patches, 2048, 5, 3)
    extra = beside_scikit_learn("fortunes", datasets.load("fortunes"), 1024, 20, 20)
    half, whole = certify(patches)
    print(f"\n`fortunes` takes {extra / 1e6:.0f} MB above its input and output.")
    print(f"`certify` takes {half / 1e6:.0f} MB for 2,500 rows and {whole / 1e6:.0f} MB for 5,000.")
