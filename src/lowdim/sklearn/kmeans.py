"""In place of scikit-learn's `KMeans`."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.metrics import euclidean_distances

from lowdim.clustering.kmeans import assign, kmeans
from lowdim.rows.points import Array
from lowdim.sklearn.base import Transformer


class KMeans(ClusterMixin, Transformer):
    """`lowdim.kmeans` as an estimator.

    Parameters
    ----------
    n_clusters, max_iter : int
    n_init : int or "auto"
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    cluster_centers_, labels_, inertia_
        In the original space.
    n_iter_ : int
        The steps in the original space.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_init: Any = "auto",
        max_iter: int = 300,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.n_init = n_clusters, n_init
        self.max_iter, self.random_state = max_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        points, starts = (
            self._validated(X, fitting=True),
            None if self.n_init == "auto" else self.n_init,
        )
        found = kmeans(
            points, self.n_clusters, seed=self._seed(), n_init=starts, max_iter=self.max_iter
        )
        self.cluster_centers_, self.labels_ = found.centers, found.labels
        self.inertia_, self.n_iter_, self._n_features_out = (
            found.inertia,
            found.steps,
            self.n_clusters,
        )
        return self

    def predict(self, X: Any) -> Array:
        points = self._validated(X, fitting=False)
        return assign(self.cluster_centers_, points)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the sum of the rows' squared distances to their nearest centres."""
        points = self._validated(X, fitting=False)
        return -assign(self.cluster_centers_, points)[1]

    def transform(self, X: Any) -> Array:
        """Return each row's distance to every centre."""
        return np.asarray(
            euclidean_distances(self._validated(X, fitting=False), self.cluster_centers_)
        )
