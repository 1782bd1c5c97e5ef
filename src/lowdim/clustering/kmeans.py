"""Cluster in a small space, lift the centres, and polish them in the original one."""

import dataclasses
import itertools
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from lowdim.clustering import seeding
from lowdim.clustering.lloyd import Centres, Lloyd, nearest_centres
from lowdim.clustering.weighted import Weighted
from lowdim.errors import InputError
from lowdim.neighbors.embedding import SplitEmbedding, leading_directions
from lowdim.neighbors.scaled import Scaled, in_row_order
from lowdim.neighbors.search import Queries, Searcher
from lowdim.rows.door import all_points, as_rows
from lowdim.rows.points import FLOAT64, Array, working_dtype
from lowdim.rows.sparse import squeeze_columns
from lowdim.runtime import scalars
from lowdim.runtime.memory import allocate, require_memory
from lowdim.runtime.threads import Progress, Workers, serial_blas, thread_limit

_TOLERANCE = 5e-5  # a step's gain, as a share of the inertia, at which to stop
_POLISH_TOLERANCE = 5e-4  # full-size steps cost many times more
_SMALL_STEPS = 300
_LEAST_SAMPLE, _SAMPLE_PER_CENTRE, _MOST_SAMPLE_VALUES = 12_000, 400, 1 << 28


@dataclasses.dataclass(frozen=True, eq=False)
class Clusters:
    """The result of `kmeans`, in the original space.

    Attributes
    ----------
    labels : ndarray
        Each row's nearest centre.
    centers : ndarray
    inertia : float
        The sum of the rows' squared distances to their centres.
    k : int
        The dimension in which the clusters were first found; d where projecting would not pay.
    steps : int
        The steps of Lloyd's algorithm in the original space.
    """

    labels: Array = dataclasses.field(repr=False)
    centers: Array = dataclasses.field(repr=False)
    inertia: float
    k: int
    steps: int
    _columns: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)

    def predict(self, X: Any, *, threads: int | None = None) -> Array:
        """Return the nearest centre of each row of `X`."""
        return assign(self.centers, as_rows(X, columns=self._columns), threads)[0]

    def __str__(self) -> str:
        (count, d), sizes = (
            self.centers.shape,
            np.bincount(self.labels, minlength=len(self.centers)),
        )
        found = f", found in {self.k:,} dimensions and polished in {d:,}" if self.k < d else ""
        return (
            f"{len(self.labels):,} points in {count:,} clusters of {sizes.min():,} to "
            f"{sizes.max():,}{found}.\nInertia in the original space: {self.inertia:.6g}."
        )


def _assign(data: Scaled, centers: Array, workers: Workers) -> tuple[Array, float]:
    """Return the labels and the inertia for the centres as delivered, decided in float64."""
    unit = data.unit or 1.0
    if data.is_sparse:
        centres = Centres.of(data, np.multiply(centers, unit, dtype=FLOAT64, order="F"))
        labels, scores = nearest_centres(data, centres, workers)
        squares = np.maximum(data.lengths + 2 * scores, 0)
    else:
        searcher = Searcher(Scaled.of(centers, "the centres", "euclidean", workers, unit))
        found = searcher.find(Queries(data, np.arange(data.n)), 1, workers)
        firsts: dict[bytes, int] = {}  # a tie between equal centres must not split equal rows
        names = [firsts.setdefault(row.tobytes(), at) for at, row in enumerate(centers)]
        labels, squares = np.array(names, np.int32)[found.rows[:, 0]], found.squares
    return labels, float(squares.sum()) / unit / unit


def assign(centers: Array, X: Any, threads: int | None = None) -> tuple[Array, float]:
    """Return the nearest centre of each row of `X`, and the sum of the squared distances."""
    workers = Workers(scalars.threads(threads))
    with thread_limit(workers.threads):
        points = in_row_order(all_points(as_rows(X)))
    if points.shape[1] != centers.shape[1]:
        raise InputError(
            f"X has {points.shape[1]:,} columns but the centres have {centers.shape[1]:,}"
        )
    unit = Scaled.of(centers, "the centres", "euclidean", workers).unit
    return _assign(Scaled.of(points, "X", "euclidean", workers, unit), centers, workers)


def _small_space(rows: Weighted, count: int, seed: int, workers: Workers) -> Weighted:
    """Return the rows to cluster first: `rows` itself where a step would not be much cheaper."""
    data = rows.data
    stored = int(data.points.size / data.n * (5 if data.is_sparse else 1))
    directions = min(max(32, 3 * count // 2), 128, stored // 4)
    width = min(max(32, count), 128, stored // 8)
    if data.is_thin or width < 24 or data.n < 24 * directions:
        return rows
    basis = leading_directions(data, directions, np.random.default_rng([seed, 0]), workers)
    embedding = SplitEmbedding(data.centre, basis, width, seed, margin=0)
    coordinates = embedding.embed_all(data, workers.during("projecting"))[0]
    small = Scaled.of(np.ascontiguousarray(coordinates[:, :-1]), "X", "euclidean", workers)
    return Weighted.of(small, rows.weights, workers)


def _sample(rows: Weighted, count: int, seed: int, workers: Workers) -> Weighted:
    """Return enough rows to place the centres: `rows` itself unless they are far more."""
    data, wanted = rows.data, max(_LEAST_SAMPLE, _SAMPLE_PER_CENTRE * count)
    too_large = wanted * data.points.size / data.n > _MOST_SAMPLE_VALUES
    if data.is_thin or too_large or data.n < 3 * wanted:
        return rows
    return rows.sample(wanted, np.random.default_rng([seed, 2]), workers)


def _best_start(
    rows: Weighted, count: int, starts: int, most: int, seed: int, workers: Workers
) -> tuple[Lloyd, int]:
    """Run Lloyd's algorithm from several starts, and return the best run and its steps."""
    runs: list[tuple[Lloyd, int]] = []
    for start in range(starts):
        lloyd = Lloyd(rows, count, workers.silent())
        random = np.random.default_rng([seed, 1, start])
        centres = seeding.spread_centres(rows, count, random, workers)
        steps = sum(1 for _ in itertools.islice(lloyd.steps(_TOLERANCE, centres), most))
        runs = [min([*runs, (lloyd, steps)], key=lambda run: run[0].inertia)]
        workers.report((start + 1) / starts)
    return runs[0]


def _cluster(
    data: Scaled, count: int, starts: int | None, most: int, seed: int, workers: Workers
) -> tuple[Array, int, int]:
    """Return the centres in scaled units, the dimension searched first, and the full-size steps."""
    rows = Weighted.of(data, np.ones(data.n), workers)
    some = _sample(rows, count, seed, workers)
    small = _small_space(some, count, seed, workers)
    if small is rows:
        lloyd, steps = _best_start(rows, count, starts or 1, most, seed, workers)
        return lloyd.centres, data.d, steps
    starts = starts or min(4, max(1, data.d // (12 * small.data.d)))  # while they are cheap
    rough, _ = _best_start(small, count, starts, _SMALL_STEPS, seed, workers)
    lloyd, first = Lloyd(some, count, workers.silent()), None
    lloyd.move_to(rough.labels)
    if some is not rows:
        lloyd, first = Lloyd(rows, count, workers.silent()), lloyd.centres
    steps, polishing = 0, workers.during("polishing")
    for _ in itertools.islice(lloyd.steps(_POLISH_TOLERANCE, first), most):
        steps += 1
        polishing.report(1 - 0.7**steps)
    polishing.report(1)
    return lloyd.centres, small.data.d, steps


def kmeans(
    X: Any,
    n_clusters: int,
    *,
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
    n_clusters, seed : int
    n_init : int, optional
        How many starts to try. By default up to four, where the small space makes them cheap.
    max_iter : int
        The most steps in the original space.

    Examples
    --------
    >>> clusters = kmeans([[0, 0], [0, 2], [9, 0], [9, 2]], n_clusters=2)
    >>> sorted(clusters.centers.tolist()), clusters.inertia
    ([[0.0, 1.0], [9.0, 1.0]], 4.0)
    """
    count, seed = scalars.integer("n_clusters", n_clusters), scalars.seed(seed)
    starts = None if n_init is None else scalars.integer("n_init", n_init)
    most = scalars.integer("max_iter", max_iter)
    workers = Workers(scalars.threads(threads), progress, "clustering")
    with thread_limit(workers.threads):
        rows = as_rows(X)
        points = in_row_order(all_points(rows))
    n, d = points.shape
    if count > n:
        raise InputError(f"n_clusters is {count:,} but X has only {n:,} rows")
    data = Scaled.of(points, "X", "euclidean", workers)
    used: Any = slice(None)
    if not isinstance(points, np.ndarray) and points.nnz:  # unused columns would cost time too
        used, columns = squeeze_columns(points)
        squeezed = sparse.csr_array((points.data, columns, points.indptr), (n, len(used)))
        data = dataclasses.replace(data, points=squeezed)
    require_memory(48 * count * data.d, f"{count:,} dense centres", "use fewer clusters")
    centers = allocate(count, d, working_dtype(points.dtype))
    with serial_blas():
        centres, k, steps = _cluster(data, count, starts, most, seed, workers)
    centers[:] = 0
    centers[:, used] = centres / data.unit
    labels, inertia = _assign(data, np.ascontiguousarray(centers[:, used]), workers.silent())
    if (found := len(np.unique(labels))) < count:
        from sklearn.exceptions import ConvergenceWarning

        message = f"found {found:,} distinct clusters, not {count:,}; X may have repeated rows"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Clusters(labels, centers, inertia, d if k == data.d else k, steps, rows.columns)
