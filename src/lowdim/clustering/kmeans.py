"""k-means as users call it: validation, and labels that are true for the centres as delivered."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lowdim.clustering.assigning import assign, centres_beside, inertia_of
from lowdim.clustering.partition import furthest_rows
from lowdim.clustering.seeding import Weighted
from lowdim.clustering.training import train
from lowdim.clustering.weights import checked_weights
from lowdim.errors import InputError
from lowdim.geometry.arrays import in_row_order
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.frame import METRICS
from lowdim.geometry.matching import Match, Matcher
from lowdim.rows.door import all_points, as_rows
from lowdim.rows.points import Array, Points, dense, working_dtype
from lowdim.rows.sparse import squeeze_columns
from lowdim.runtime import scalars
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Progress, Workers, serial_blas, thread_limit


@dataclasses.dataclass(frozen=True, eq=False)
class Clusters:
    """The result of `kmeans`.

    Attributes
    ----------
    labels : ndarray
        Each row's nearest centre.
    centers : ndarray
        Under cosine they have length 1.
    inertia : float
        The weighted sum of the rows' squared distances to their centres, or of their cosine
        distances.
    k : int
        The dimension in which the clusters were found.
    steps : int
        The steps of Lloyd's algorithm on all rows.
    metric : str
    """

    labels: Array = dataclasses.field(repr=False)
    centers: Array = dataclasses.field(repr=False)
    inertia: float
    k: int
    steps: int
    _columns: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    metric: str = "euclidean"

    def predict(self, X: Any, *, threads: int | None = None) -> Array:
        """Return the nearest centre of each row of `X`."""
        return assign(self.centers, as_rows(X, columns=self._columns), self.metric, None, threads)[
            0
        ]

    def __str__(self) -> str:
        sizes = np.bincount(self.labels, minlength=len(self.centers))
        kind = ", in cosine distances" if self.metric == "cosine" else ""
        return (
            f"{len(self.labels):,} points in {len(sizes):,} clusters of {sizes.min():,} to "
            f"{sizes.max():,}.\nInertia{kind}: {self.inertia:.6g}."
        )


def _used_columns(points: Points) -> tuple[Points, Array | slice]:
    """Drop the columns that sparse rows never use, as dense centres would pay for them."""
    if isinstance(points, np.ndarray) or not points.nnz or not np.isfinite(points.data).all():
        return points, slice(None)
    used, columns = squeeze_columns(points)
    shape = points.shape[0], len(used)
    return sparse.csr_array((points.data, columns, points.indptr), shape), used


def _in_users_units(rows: Geometry, dtype: np.dtype[Any]) -> Array:
    return np.ldexp(dense(rows.scaled()), rows.frame.exponent).astype(dtype)


def _deliver(
    rows: Weighted, centres: Geometry, count: int, dtype: np.dtype[Any], workers: Workers
) -> tuple[Array, Match]:
    """Round the centres, and move any that then has no row onto a row that is off its own."""
    (matcher, weights), data = rows, rows.matcher.rows
    centers = _in_users_units(centres, dtype)[np.minimum(np.arange(count), centres.n - 1)]
    if data.frame.metric == "cosine":  # where a cluster's rows cancel, any direction is as good
        centers[~centers.any(axis=1)] = _in_users_units(data[np.array([weights.argmax()])], dtype)
    # Under cosine, a row's own direction moves as it is rounded.
    least = (4 * np.finfo(dtype).eps) ** 2 if data.frame.metric == "cosine" else 0
    while True:
        match = matcher.nearest(centres_beside(data, centers, workers), exact=True)
        empty = np.flatnonzero(np.bincount(match.labels, weights, count) == 0)
        if not len(empty):
            return centers, match
        off = np.where((weights > 0) & (match.squares > least), match.squares, 0)
        chosen = furthest_rows(match.labels, off, len(empty))
        if not len(chosen):
            return centers, match
        centers[empty[: len(chosen)]] = _in_users_units(data[chosen], dtype)


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    metric: str = "euclidean",
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
    n_init: int | None = None,
    max_iter: int = 300,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Clusters:
    """Split the rows of `X` into clusters with little squared distance to their centres.

    Parameters
    ----------
    X : array, memory map, SciPy sparse matrix or frame
    n_clusters : int
    metric : {"euclidean", "cosine"}
        Cosine clusters by direction alone. A zero row is at distance 1 from every centre.
    sample_weight : array of shape (n,), optional
        How many rows each stands for. One of weight 0 gets a label, and moves no centre.
    seed : int
    n_init : int, optional
        How many starts to try, of which the best is kept. By default one, or three for many rows
        of few columns.
    max_iter : int
        The most steps of Lloyd's algorithm on all rows.

    Examples
    --------
    >>> clusters = kmeans([[0, 0], [0, 2], [9, 0], [9, 2]], n_clusters=2)
    >>> sorted(clusters.centers.tolist()), clusters.inertia
    ([[0.0, 1.0], [9.0, 1.0]], 4.0)
    """
    count, seed = scalars.integer("n_clusters", n_clusters), scalars.seed(seed)
    starts = None if n_init is None else scalars.integer("n_init", n_init)
    most, metric = scalars.integer("max_iter", max_iter), scalars.choice("metric", metric, METRICS)
    workers = Workers(scalars.threads(threads), progress, "clustering")
    with thread_limit(workers.threads):
        given = as_rows(X)
        points = in_row_order(all_points(given))
    (n, d), dtype = points.shape, working_dtype(points.dtype)
    if count > n:
        raise InputError(f"n_clusters is {count:,} but X has only {n:,} rows")
    weights, (points, used) = checked_weights(sample_weight, n), _used_columns(points)
    size = count * (8 * d + 64 * points.shape[1])
    require_memory(size, f"{count:,} dense centres", "use fewer clusters")
    data = geometry_of(points, workers, metric)
    with serial_blas():
        pulls = np.ldexp(weights, 1 - math.frexp(weights.max())[1]) * ~data.offsets
        rows = counted = Weighted(Matcher(data, workers), pulls)
        if not pulls.any():
            raise InputError("every row of X that has a weight is zero, and so has no direction")
        if not pulls.all():
            counted = Weighted(Matcher(data[np.flatnonzero(pulls)], workers), pulls[pulls > 0])
        partition, steps = train(counted, count, starts, most, seed, workers)
        narrow, match = _deliver(rows, partition.centres, count, dtype, workers)
    centers = np.zeros((count, d), dtype)
    centers[:, used] = narrow
    if (found := np.count_nonzero(np.bincount(match.labels, pulls))) < count:
        from sklearn.exceptions import ConvergenceWarning

        kind = "directions" if metric == "cosine" else "rows"
        weighed = " with a weight" if not weights.all() else ""
        message = f"found {found:,} distinct clusters, not {count:,}: X has no more distinct {kind}"
        warnings.warn(message + weighed, ConvergenceWarning, stacklevel=2)
    inertia = inertia_of(data.frame, match.squares, weights)
    return Clusters(match.labels, centers, inertia, d, steps, given.columns, metric)
