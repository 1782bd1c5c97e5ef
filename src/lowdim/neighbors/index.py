"""The index that users hold: it validates, picks a way to search, and says which it took."""

from typing import Any, Self

import numpy as np

from lowdim.errors import InputError
from lowdim.geometry.arrays import in_row_order
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import beside, geometry_of
from lowdim.geometry.frame import METRICS
from lowdim.geometry.search import Found, Queries, Searcher
from lowdim.neighbors import migration, storage, tree, tuning
from lowdim.neighbors.embedding import ProvenEmbedding, SmallSpace, SplitEmbedding
from lowdim.neighbors.report import Search
from lowdim.planning.solve import plan
from lowdim.rows.door import all_points, as_rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array, Points
from lowdim.runtime import archives, scalars
from lowdim.runtime.costs import PRODUCT_SECONDS
from lowdim.runtime.files import Destination, PathLike
from lowdim.runtime.threads import Progress, Workers, thread_limit

_QUERIES_PER_AUDIT = 50
_RETUNING = 10  # choose again when this many times the expected queries have come
_MANY = 1_000_000


class NeighborIndex(archives.Saved):
    """Nearest neighbours among the rows of `X`, with their true distances.

    Rows are shortlisted in a small space and measured in the original one. The small space is
    built by the first query that repays it, or by `tune`; until then the search is exact.

    Parameters
    ----------
    X : array, memory map, SciPy sparse matrix, frame or Codes
        It is usually not copied, so it must not change. Codes give estimated distances, in their
        own metric and with the recall that `compress` measured.
    recall : float
        The least share of the true neighbours to find. 1 always searches exactly.
    metric : {"euclidean", "cosine"}
    proven : bool
        Use a planned map for `eps` instead, so that all the answers of a call are exact with
        probability ``1 - delta``. A larger eps scans less and measures more.
    seed : int
    threads : int, optional

    Attributes
    ----------
    last_search : Search or None
        How the latest call was answered, and the recall that it measured.

    Examples
    --------
    >>> distances, indices = NeighborIndex([[0, 0], [3, 4], [9, 9]]).query([[3, 3]], n_neighbors=2)
    >>> indices.tolist(), distances.round(2).tolist()
    ([[1, 0]], [[1.0, 4.24]])
    """

    FORMAT = archives.INDEX

    def __new__(cls, X: Any = None, *_: Any, **__: Any) -> Any:
        if getattr(type(X), "FORMAT", None) != archives.CODES:
            return super().__new__(cls)
        from lowdim.neighbors.coded import CodesIndex

        return super().__new__(CodesIndex)

    def __init__(
        self,
        X: Any,
        recall: float = 0.99,
        *,
        metric: str = "euclidean",
        proven: bool = False,
        eps: float = 0.5,
        delta: float = 0.01,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self._set_options(recall, metric, proven, eps, delta, seed, threads)
        with thread_limit(self.threads):
            rows = as_rows(X)
            self._hold(all_points(rows), rows.columns)

    def _set_options(
        self,
        recall: float,
        metric: str,
        proven: bool,
        eps: float,
        delta: float,
        seed: int,
        threads: int | None,
    ) -> None:
        self.recall = scalars.share("recall", recall)
        self.metric, self.proven = scalars.choice("metric", metric, METRICS), bool(proven)
        self.eps, self.delta = scalars.fraction("eps", eps), scalars.fraction("delta", delta)
        self.seed, self.threads = scalars.seed(seed), scalars.threads(threads)

    def _hold(self, points: Points, columns: tuple[str, ...] | None) -> None:
        self.last_search: Search | None = None
        self._columns = columns
        self._data = geometry_of(in_row_order(points), Workers(self.threads), self.metric)
        self._searcher = Searcher(self._data)
        self._small: SmallSpace | None = None
        self._tree: tree.Tree | None = None
        self._asked = self._expected = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self._data.n, self._data.d

    def __repr__(self) -> str:
        return f"<NeighborIndex of {self.shape[0]:,} x {self.shape[1]:,}, {self.metric}>"

    def query(
        self, Q: Any = None, n_neighbors: int = 10, *, progress: Progress | None = None
    ) -> tuple[Array, Array]:
        """Return the distances and the indices of each query's neighbours, nearest first.

        Without `Q`, the queries are the indexed rows, and a row is not its own neighbour.
        """
        workers = Workers(self.threads, progress, "searching")
        source = self._data if Q is None else self._queries(Q, workers)
        queries = Queries(source, np.arange(source.n), own=Q is None)
        self._asked += source.n
        size = min(source.n // _QUERIES_PER_AUDIT, tuning.MOST_SAMPLE)
        found = self._answer(
            queries, self._count(n_neighbors, queries.own), size, self._asked, workers
        )
        return self._data.frame.distances(found.squares), found.rows

    def tune(self, n_neighbors: int = 10, *, queries: int = _MANY) -> Search:
        """Build now what suits this many `queries`, and try it on a sample of the indexed rows."""
        own = tuning.own_sample(self._data, self.seed)
        count, volume = self._count(n_neighbors, True), scalars.integer("queries", queries)
        self._expected = 0
        self._answer(own, count, len(own.rows), volume, Workers(self.threads))
        assert self.last_search is not None
        return self.last_search

    def save(self, path: Destination, *, points: bool = True) -> None:
        """Write the index. With ``points=False`` the rows are left out, and `load` needs them."""
        archives.write(path, self._describe(points), always_npz=True)

    @classmethod
    def load(cls, path: PathLike, X: Any = None, *, threads: int | None = None) -> Self:
        """Read an index that `save` wrote. `X`, which may be a memory map, stands for its rows."""
        unread = () if X is None else storage.ROW_FIELDS
        with archives.loading(path, cls.FORMAT, skipping=unread) as description:
            return cls._restore(description, X, threads)

    def _describe(self, with_points: bool = True) -> archives.Description:
        embedding = self._small and self._small.embedding
        split = embedding if isinstance(embedding, SplitEmbedding) else None
        split = split and split.rescaled(1 / storage.centre_scale(self._data.frame))
        options = {name: getattr(self, name) for name in storage.OPTIONS}
        stored = storage.Stored(self._data.points, options, self._columns, self._expected, split)
        return storage.describe(stored, with_points)

    @classmethod
    def _restore(
        cls, description: archives.Description, X: Any = None, threads: int | None = None
    ) -> Self:
        index = object.__new__(cls)
        index._take_over(storage.restore(description, X), threads)
        return index

    def _take_over(self, stored: storage.Stored, threads: int | None) -> None:
        self._set_options(**stored.options, threads=threads)
        self._hold(stored.points, stored.columns)
        if stored.embedding is not None:
            embedding = stored.embedding.rescaled(storage.centre_scale(self._data.frame))
            self._small = SmallSpace(self._data, embedding, Workers(self.threads))
        self._asked = stored.expected
        # A proven map follows from the seed, and is drawn again by the next query.
        self._expected = 0 if self.proven else stored.expected

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._describe(), None, self.threads)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._take_over(migration.stored_in(state), state["threads"])

    def _queries(self, Q: Any, workers: Workers) -> Geometry:
        with thread_limit(self.threads):
            points = all_points(as_rows(Q, "Q", columns=self._columns))
        if points.shape[1] != self._data.d:
            raise InputError(
                f"Q has {points.shape[1]:,} columns but the index has {self._data.d:,}"
            )
        return beside(self._data.frame, MemoryRows(points, "Q"), workers)

    def _count(self, n_neighbors: int, own: bool) -> int:
        count, others = scalars.integer("n_neighbors", n_neighbors), self.shape[0] - own
        if count > others:
            kind = "other rows" if own else "rows"
            raise InputError(f"n_neighbors is {count:,} but the index has only {others:,} {kind}")
        return count

    def _answer(
        self, queries: Queries, count: int, size: int, volume: int, workers: Workers
    ) -> Found:
        """Search for `queries`, checking `size` of them, where `volume` are expected in all."""
        total, recall, small = len(queries.rows), None, None
        if tree.suits(self._data, volume):
            self._tree = self._tree or tree.Tree(self._data)
        elif self.proven:
            small = self._proven_space(total, volume, workers)
        elif self.recall < 1:
            small, recall = self._tuned_space(queries, count, size, volume, workers)
        if self._tree is not None:
            found = self._tree.find(queries, count, workers)
        else:
            found = self._searcher.find(queries, count, workers, small)
        shortlist = float(found.measured.mean())
        self.last_search = (
            Search("exact", total, self._data.d, shortlist, recall=1.0)
            if small is None
            else Search(
                "proven" if self.proven else "projected",
                total,
                small.embedding.k,
                shortlist,
                fallbacks=int(found.passed_on.sum()),
                recall=recall,
                sample=0 if recall is None else size,
                delta=self.delta if self.proven else None,
            )
        )
        return found

    @property
    def _exact_seconds(self) -> float:
        return self._data.n * self._data.pair_seconds(self._data.precisions[0])

    def _tuned_space(
        self, queries: Queries, count: int, size: int, volume: int, workers: Workers
    ) -> tuple[SmallSpace | None, float | None]:
        """Return the small space, if one pays, and its recall on these queries, if measured."""
        data, searcher, small = self._data, self._searcher, self._small
        choosing = volume > _RETUNING * self._expected and tuning.may_pay(
            data, volume, self._exact_seconds
        )
        measurable = size >= tuning.LEAST_SAMPLE
        if not choosing and (small is None or not measurable):
            return small, None
        if not measurable:  # the indexed rows stand in for the queries
            queries, count = tuning.own_sample(data, self.seed), min(count, data.n - 1)
            size = max(tuning.LEAST_SAMPLE, volume // _QUERIES_PER_AUDIT)
        sample = tuning.Sample.of(searcher, queries, size, count, self.seed, workers)
        if choosing:
            seconds = self._exact_seconds
            chosen = tuning.choose(data, sample, volume, seconds, self.recall, self.seed, workers)
            small = SmallSpace(data, chosen, workers.during("projecting")) if chosen else None
            self._small, self._expected = small, volume
        if small is None:
            return None, None
        small, recall = tuning.audit(searcher, small, sample, self.recall, workers)
        self._small = small or self._small
        return small, recall if measurable else None

    def _proven_space(self, total: int, volume: int, workers: Workers) -> SmallSpace | None:
        data, small = self._data, self._small
        if small is None or total > self._expected:
            covered = max(total, data.n)
            planned = plan(data.n, data.d, self.eps, self.delta, queries=covered)
            scanning = data.n * tuning.scanning_seconds(planned.k)
            building = (
                (data.n + volume) * data.points.size / data.n * planned.k * PRODUCT_SECONDS / 2
            )
            if building + volume * scanning > volume * self._exact_seconds:
                return None
            proven = ProvenEmbedding(data, planned, self.seed, workers.silent())
            small = SmallSpace(data, proven, workers.during("projecting"))
            self._small, self._expected = small, covered
        return small
