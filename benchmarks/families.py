"""Each family beside its best peer; single vectors; memory; growth with size."""

import faiss
import numpy as np
from scipy import sparse
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.core import beside_blas
from benchmarks.harness import header, line, peak_bytes, race, report, require_product, uncached
from lowdim import Projection
from lowdim.maps.families import BOUNDS

RANDOM = np.random.default_rng(0)


def hadamard():
    X, p = RANDOM.standard_normal((4000, 16_384), np.float32), Projection(16_384, 2048, "hadamard")
    rotation, gaussian = faiss.HadamardRotation(p.d, 1), GaussianRandomProjection(p.k).fit(X)
    require_product(p, X, p.apply(X))
    ours, *peers = race(
        lambda: p.apply(X), lambda: rotation.apply(X), lambda: gaussian.transform(X)
    )
    work = "hadamard, 4,000 x 16,384 to 2,048"
    report(work, "FAISS `HadamardRotation`", ours, peers[0], 6)
    report(work, "scikit-learn Gaussian `transform`", ours, peers[1], 25)
    X, p = RANDOM.standard_normal((4000, 16_385), np.float32), Projection(16_385, 2048, "hadamard")
    rotation = faiss.HadamardRotation(p.d, 1)
    require_product(p, X, p.apply(X))
    times = race(lambda: p.apply(X), lambda: rotation.apply(X))
    report("hadamard, 4,000 x 16,385 to 2,048", "FAISS `HadamardRotation`", *times)


def sparse_family(X):
    p, peer = Projection(X.shape[1], 2048, "sparse"), SparseRandomProjection(2048).fit(X)
    require_product(p, X, p.apply(X))
    times = race(lambda: p.apply(X), lambda: peer.transform(X))
    report("sparse, `patches` to 2,048", "scikit-learn sparse `transform`", *times, 6)


def orthogonal():
    p, x = Projection(4096, 1024, "orthogonal"), np.ones(4096, np.float32)
    times = race(uncached(lambda: p.apply(x)), lambda: faiss.RandomRotationMatrix(p.d, p.k).init(1))
    require_product(p, x[None], p.apply(x)[None])
    report("create orthogonal, 4,096 to 1,024", "FAISS `RandomRotationMatrix.init`", *times, 2)


def one_vector(threads, target, calls=2000):
    p, x = Projection(4096, 512), RANDOM.standard_normal(4096, np.float32)
    matrix = p.matrix(np.float32)
    require_product(p, x[None], p.apply(x)[None])
    with threadpool_limits(threads):
        ours, peer = race(
            lambda: [p.apply(x, threads=threads) for _ in range(calls)],
            lambda: [matrix @ x for _ in range(calls)],
        )
    work = f"one vector, 4,096 to 512, {threads} thread{'s' * (threads > 1)}"
    report(work, "`A @ x`", ours / calls, peer / calls, target)


def growth(family):
    p = Projection(2048, 512, family)
    X = RANDOM.standard_normal((50_000, p.d), np.float32)
    S = sparse.random_array((50_000, p.d), density=0.1, format="csr", dtype=np.float32, rng=RANDOM)
    thin = sparse.random_array(S.shape, density=0.01, format="csr", dtype=np.float32, rng=RANDOM)
    inputs = X[:5000], X, S[:5000], S, thin
    few, many, few_sparse, many_sparse, thinner = race(*(lambda x=x: p.apply(x) for x in inputs))
    ratios = many / few, many_sparse / few_sparse, many_sparse / thinner
    line(family, *(f"{ratio:.1f}x" for ratio in ratios))


def run():
    patches = datasets.load("patches")
    header()
    hadamard()
    sparse_family(patches)
    beside_blas(patches, 2048, 2, "achlioptas")
    beside_blas(patches, 2048, 1 / 1.15, "gaussian")
    orthogonal()
    one_vector(1, 2)
    one_vector(2, 1)
    X = np.ones((16, 10**7), np.float32)
    extra = peak_bytes(lambda: Projection(10**7, 1024).apply(X))
    print(f"\n16 x 10,000,000 to 1,024 takes {extra / 1e6:.0f} MB above its input.\n")
    header("time, when tenfold", "dense rows", "sparse rows", "non-zeros in a row")
    for family in BOUNDS:
        growth(family)
