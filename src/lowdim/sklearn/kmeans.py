"""In place of scikit-learn's `KMeans`."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from lowdim.clustering.assigning import assign, distances
from lowdim.clustering.kmeans import kmeans
from lowdim.rows.points import Array, working_dtype
from lowdim.sklearn.base import Transformer


class KMeans(ClusterMixin, Transformer):
    """`lowdim.kmeans` as an estimator.

    Parameters
    ----------
    n_clusters, max_iter : int
    metric : {"euclidean", "cosine"}
    n_init : int or "auto"
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    cluster_centers_, labels_, inertia_
        As in `lowdim.Clusters`.
    n_iter_ : int
        The steps of Lloyd's algorithm on all rows.
    """

    metric = "euclidean"  # pickles from release 0.2.0 have none

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        n_init: Any = "auto",
        max_iter: int = 300,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.metric, self.n_init = n_clusters, metric, n_init
        self.max_iter, self.random_state = max_iter, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        found = kmeans(
            self._validated(X, fitting=True),
            self.n_clusters,
            metric=self.metric,
            sample_weight=sample_weight,
            seed=self._seed(),
            n_init=None if self.n_init == "auto" else self.n_init,
            max_iter=self.max_iter,
        )
        self.cluster_centers_, self.labels_ = found.centers, found.labels
        self.inertia_, self.n_iter_ = found.inertia, found.steps
        self._n_features_out = self.n_clusters
        return self

    def predict(self, X: Any) -> Array:
        points = self._validated(X, fitting=False)
        return assign(self.cluster_centers_, points, self.metric)[0]

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of the rows, each at its nearest centre."""
        points = self._validated(X, fitting=False)
        return -assign(self.cluster_centers_, points, self.metric, sample_weight)[1]

    def transform(self, X: Any) -> Array:
        """Return each row's distance to every centre, in the metric."""
        points = self._validated(X, fitting=False)
        found = distances(self.cluster_centers_, points, self.metric)
        return found.astype(working_dtype(points.dtype), copy=False)
