"""The index of codes: it ranks rows by their estimated distances."""

from typing import Any

import numpy as np

from lowdim.compression import ranking
from lowdim.compression.codes import Codes
from lowdim.errors import InputError
from lowdim.geometry.search import Searcher
from lowdim.neighbors.index import NeighborIndex
from lowdim.neighbors.report import Search
from lowdim.rows.points import Array, Place
from lowdim.runtime import archives, scalars
from lowdim.runtime.blocks import blocks
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Progress, Workers, thread_limit

_KEPT_VALUES = 1 << 24  # decoded, in float64; more rows are decoded again for each call


class CodesIndex(NeighborIndex):
    """What `NeighborIndex(codes)` gives."""

    def __init__(
        self,
        X: Codes,
        recall: float | None = None,
        *,
        metric: str | None = None,
        proven: bool = False,
        threads: int | None = None,
        **unused: Any,
    ) -> None:
        if recall is not None or proven or unused:
            raise InputError("codes have the recall that `compress` measured, and take no options")
        if metric not in (None, X.metric):
            raise InputError(f"these codes were made for {X.metric}, and not for {metric}")
        self._codes, self.metric, self.threads = X, X.metric, scalars.threads(threads)
        self.last_search = None
        self._kept: list[Searcher] = []

    @property
    def shape(self) -> tuple[int, int]:
        return self._codes.shape

    def _best(self, probes: Array, count: int, workers: Workers) -> ranking.Ranked:
        (n, d), codes = self.shape, self._codes
        searchers = ranking.coded_blocks(codes._tables, codes._data, workers)
        if not self._kept and n * d <= _KEPT_VALUES:
            self._kept = list(searchers)
        return ranking.best_rows(self._kept or searchers, n, probes, count, workers)

    def query(
        self, Q: Any = None, n_neighbors: int = 10, *, progress: Progress | None = None
    ) -> tuple[Array, Array]:
        """Return estimated distances, or inner products, and indices, with the best first.

        Without `Q`, the queries are the decoded rows, and a row is not its own neighbour.
        """
        codes, is_own, workers = (
            self._codes,
            Q is None,
            Workers(self.threads, progress, "searching"),
        )
        count, units = self._count(n_neighbors, is_own), codes._tables.units
        with thread_limit(self.threads):
            rows = None if is_own else codes.encoder._rows(Q, "Q")
            total = len(codes) if rows is None else rows.shape[0]
            require_memory(16 * total * count, "the answer", "ask for fewer at a time")
            distances, indices = np.empty((total, count)), np.empty((total, count), np.int64)
            for part in blocks(total, ranking.BLOCK_VALUES // max(self.shape[1], 4 * count)):
                points = codes._decoded(part, False, workers) if rows is None else rows.take(part)
                probes = units.probes(points, Place("Q", part.start))
                share = workers.part(part.start / total, part.stop / total)
                found = self._best(probes.values, count + is_own, share)
                if is_own:
                    own = np.arange(part.start, part.stop)
                    found = found.without(own - part.start, own, count)
                distances[part], indices[part] = units.from_scores(probes, found.scores), found.rows
        self.last_search = self._search(total, count, is_own)
        return distances, indices

    def _search(self, queries: int, count: int, is_own: bool) -> Search:
        about = self._codes._about
        is_measured = about.n_neighbors == count and not is_own
        recall, sample = (about.recall, about.queries or 0) if is_measured else (None, 0)
        return Search("codes", queries, self.shape[1], 0.0, recall=recall, sample=sample)

    def tune(self, n_neighbors: int = 10, *, queries: int = 0) -> Search:
        """Codes need no tuning. Return what was measured of them."""
        return self._search(0, self._count(n_neighbors, False), False)

    def _describe(self, with_points: bool = True) -> archives.Description:
        raise InputError(
            "an index of codes holds nothing else; save the codes, and index them again"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return NeighborIndex, (self._codes,), {"threads": self.threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.threads = state["threads"]
