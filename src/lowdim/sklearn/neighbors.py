"""In place of `KNeighborsTransformer`."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from lowdim.neighbors.index import NeighborIndex
from lowdim.runtime import scalars
from lowdim.sklearn.base import Transformer


class NeighborsTransformer(Transformer):
    """Turn rows into a sparse graph of their nearest training rows, for ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        As in scikit-learn, "distance" finds one neighbour more, since a training row finds itself.
    n_neighbors : int
    metric, recall
        As in `lowdim.NeighborIndex`.
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    index_ : NeighborIndex
    n_samples_fit_ : int
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "euclidean",
        recall: float = 0.99,
        random_state: Any = None,
    ) -> None:
        self.mode, self.n_neighbors, self.metric = mode, n_neighbors, metric
        self.recall, self.random_state = recall, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._count()
        points = self._validated(X, fitting=True)
        self.index_ = NeighborIndex(points, self.recall, metric=self.metric, seed=self._seed())
        self.n_samples_fit_ = self._n_features_out = points.shape[0]
        return self

    def transform(self, X: Any) -> Any:
        points, count = self._validated(X, fitting=False), self._count()
        distances, indices = self.index_.query(points, count)
        values = distances.ravel() if self.mode == "distance" else np.ones(indices.size)
        parts = values, indices.ravel(), np.arange(0, indices.size + 1, count)
        return sparse.csr_matrix(parts, shape=(len(indices), self.n_samples_fit_))

    def _count(self) -> int:
        mode = scalars.choice("mode", self.mode, ("distance", "connectivity"))
        return scalars.integer("n_neighbors", self.n_neighbors) + (mode == "distance")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
