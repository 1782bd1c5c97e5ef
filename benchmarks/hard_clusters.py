"""Inputs on which k-means goes wrong easily, each with its number of clusters."""

import numpy as np
from scipy import sparse


def blobs(sizes, d, spread, random, noise=1.0):
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = spread * random.standard_normal((len(sizes), d))
    return centres[labels] + noise * random.standard_normal((len(labels), d))


def inputs(random):
    X = blobs([100] * 3, 40, 2, random) * (random.random((300, 40)) < 0.3)
    X[:, 0] = 1.7e9 + random.random(300)
    yield "CSR, one column near 1.7e9", sparse.csr_array(X), 5
    X = blobs([400] * 5, 256, 1, random)
    X[:, 0] = 1e6 * (np.arange(len(X)) % 2)
    yield "one large column", X, 10
    X = blobs([500] * 10, 300, 1, random).astype(np.float32)
    X[0, 7] = 1e7
    yield "one far value", X, 11
    X = blobs([10_000] * 10 + [5] * 10, 32, 100, random).astype(np.float32)
    yield "ten tiny far clusters among 100,000 rows", X, 20
    sizes = np.maximum(6000 // np.arange(1, 201), 3)
    yield "200 uneven clusters", blobs(sizes, 64, 3, random).astype(np.float32), 200
    sizes = np.ceil(random.lognormal(4, 2, 100)).astype(int)
    yield "100 very uneven clusters, 16 columns", blobs(sizes, 16, 10, random), 100
    many = np.maximum(6000 // np.arange(1, 1001), 3)
    yield "1,000 uneven clusters", blobs(many, 64, 3, np.random.default_rng(1)), 1000
    yield "600 clusters of 60,000 rows in a cube", np.random.default_rng(2).random((60_000, 3)), 600
    yield "50 overlapping clusters", blobs(sizes[:50] + 20, 128, 0.5, random), 50
    yield "8 faint clusters in 600 columns", blobs([125] * 8, 600, 0.45, random), 8
    yield "30 faint clusters in 2,000 columns", blobs([100] * 30, 2000, 0.3, random), 30
    yield "heavy tails", random.standard_t(2, (20_000, 20)), 40
    yield "uniform in a square", random.random((20_000, 2)), 100
    yield "three clusters on a line, asked for 4", blobs([30_000, 300, 30], 1, 30, random), 4
    yield "150 clusters of 400 rows", random.standard_normal((400, 3)), 150
    yield "one lognormal column", np.random.default_rng(3).lognormal(size=(50_000, 1)), 8
    yield "binary", (random.random((5000, 60)) < 0.05).astype(np.uint8), 25
