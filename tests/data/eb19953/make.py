"""Save one of everything. Run in this folder, with release eb19953 on PYTHONPATH."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import lowdim
from lowdim.sklearn import KMeans, NeighborsTransformer, RandomProjection
from lowdim.torch import RandomProjection as Layer

assert lowdim.__version__ == "0.2.0", "these files stand for that release alone"

FAMILIES = ["rademacher", "gaussian", "achlioptas", "orthogonal", "sparse", "hadamard"]
random, answers = np.random.default_rng(0), {}


def keep(name, value):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    if hasattr(value, "save"):
        value.save(f"{name}.lowdim")


def keep_index(name, index, queries):
    answers[f"{name} distances"], answers[f"{name} indices"] = index.query(queries, 3)
    keep(name, index)


X = answers["X"] = (random.standard_normal((40, 30)) / np.arange(1, 31)).astype(np.float32)
frame = pd.DataFrame(X).add_prefix("x")
maps = {family: lowdim.Projection(30, 12, family, seed=7) for family in FAMILIES}
maps["identity"] = lowdim.Projection(30, 32, "identity")
maps["named"] = lowdim.reduce(frame, k=12).projection
fitted = lowdim.reduce(X, eps=0.3, smallest=True)
maps["fitted"] = fitted.projection
maps["fitted-named"] = lowdim.reduce(frame, eps=0.3, smallest=True).projection
for name, projection in maps.items():
    answers[f"map-{name}"] = projection.apply(X)
    keep(f"map-{name}", projection)
for name in ("rademacher", "fitted"):
    torch.save(Layer(maps[name]).state_dict(), f"layer-{name}.pt")
keep("reduction", fitted)

sketch = lowdim.Sketch(lowdim.Projection(2**63, 16, seed=3))
sketch.update([5, 2**60, 5], [10, 4, -7])
answers["sketch"] = sketch.vector
keep("sketch", sketch)

keep_index("index-exact", lowdim.NeighborIndex(frame, 0.9, metric="cosine", threads=1), X[:5] + 1)
keep_index("index-sparse", lowdim.NeighborIndex(sparse.csr_array(X * (X > 0.5))), X[:5])
keep_index("index-proven", lowdim.NeighborIndex(X, proven=True, eps=0.4, seed=2), X[:5] + 1)
lowdim.NeighborIndex(X).save("index-bare.lowdim", points=False)
huge = answers["huge"] = random.integers(2**60, 2**61, (9, 3))
keep_index("index-huge", lowdim.NeighborIndex(huge), huge[:5] * 1.01)
flat = answers["flat"] = random.integers(0, 256, (2000, 3), np.uint8)
tree = lowdim.NeighborIndex(flat)
tree.tune(3)
keep_index("index-tree", tree, flat[:5] + 0.3)

factors = random.standard_normal((1000, 6)) @ random.standard_normal((6, 144))
wide = (8 * factors + random.standard_normal(factors.shape)).astype(np.int8)
projected = lowdim.NeighborIndex(wide, 0.95, seed=5)
lowdim.neighbors.tuning._WORTHWHILE = np.inf  # rows this few never repay a small space
assert projected.tune(3).method == "projected"
answers["wide queries"] = wide[:5] + 0.3
keep_index("index-projected", projected, answers["wide queries"])

estimators = {
    "projection": RandomProjection(12, compute_inverse_components=True, random_state=1),
    "smallest": RandomProjection(eps=0.3, smallest=True, random_state=1),
    "neighbors": NeighborsTransformer(n_neighbors=3, random_state=1),
    "kmeans": KMeans(3, random_state=1),
}
for name, estimator in estimators.items():
    result = estimator.fit(frame).transform(frame)
    answers[f"estimator-{name}"] = result.toarray() if sparse.issparse(result) else result
    keep(f"estimator-{name}", estimator)
np.savez_compressed("answers.npz", **answers)
