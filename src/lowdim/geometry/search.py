"""Filter and refine: measure rows in the order of their bounds, until none left could be nearer."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import stored_like
from lowdim.geometry.operand import TIE
from lowdim.geometry.precision import Precision
from lowdim.geometry.spaces import ExactSpace, Space
from lowdim.kernels.cpu import shortlists
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Task, Workers, serial_blas

_ENTRIES = 1 << 21  # in one thread's shortlists
_TALLEST, _TALLEST_WIDE = 288, 576  # queries in a task
_FIRST_TILE = 1024  # rows, all of which are shortlisted in a space without upper bounds
_FEW_QUERIES = 64  # fewer than this for each thread, and the threads share out the rows instead


class Queries(NamedTuple):
    """Some of the rows of `source`. If they are the data's `own`, none finds itself."""

    source: Geometry
    rows: Array
    own: bool = False

    def some(self, which: slice | Array) -> "Queries":
        return self._replace(rows=self.rows[which])

    def geometry(self) -> Geometry:
        """The rows, which are in order: a view if they are adjacent."""
        first, last = int(self.rows[0]), int(self.rows[-1])
        return self.source[slice(first, last + 1) if last - first < len(self.rows) else self.rows]


class Found(NamedTuple):
    squares: Array  # (queries, neighbours), ascending
    rows: Array
    measured: Array  # for each query, how many rows were measured
    passed_on: Array  # for each query, whether it needed a later space


def _tiles(shard: slice, first: int, widest: int) -> Iterator[slice]:
    """Tiles grow as the limits tighten; all of the first is listed."""
    start = shard.start
    while start < shard.stop:
        stop = min(start + min(widest, max(first, 3 * (start - shard.start))), shard.stop)
        yield slice(start, stop)
        start = stop


class _Block:
    """The shortlists of some queries, over some rows."""

    def __init__(self, space: Space, queries: Queries, found: Found, budget: float) -> None:
        self._space, self._found, self._budget = space, found, budget
        self._own = queries.rows if queries.own else None
        self._queries = stored_like(queries.geometry(), space.data)
        self._count = found.rows.shape[1]
        self._floor = 0.0 if space.data.given_offsets is None else -np.inf
        self._limits = np.full(self._queries.n, np.inf)

    @staticmethod
    def patience(data: Geometry, count: int) -> int:
        """The shortlist worth measuring early for a tighter limit; dearer on long rows."""
        return max(16 * count, min(4096, max(512, data.points.size // data.n)))

    def search(self, shard: slice) -> Task:
        space, size, count = self._space, self._queries.n, self._count
        patience = self.patience(space.data, count)
        widest = min(space.tile_rows(size), length(shard))
        first = max(4 * count, 4096 // size) if space.has_upper_bounds else _FIRST_TILE
        shape = size, min(patience + widest, length(shard))
        self._lists = np.empty(shape), np.empty(shape, np.int64), np.zeros(size, np.int64)
        ceilings = np.full((size, count if space.has_upper_bounds else 0), np.inf)
        skipped = np.full(size, -1) if self._own is None else self._own
        known = skipped, ceilings, np.empty(count, np.int64), self._limits
        probe = space.probe(self._queries, self._own)
        for tile in _tiles(shard, round_up(first, space.alignment), widest):
            if self._found.passed_on.all():
                yield (shard.stop - tile.start) * size
                return
            for pairs in space.operand(tile).below(probe, self._limits):
                shortlists.collect(*pairs, tile.start, *known, *self._lists)
            yield from self._refine(patience if tile.stop < shard.stop else 0)
            yield length(tile) * size

    def _refine(self, above: int) -> Task:
        """Measure in rounds of growing size, until no shortlist is longer than `above`."""
        found, counts, most = self._found, self._lists[2], self._count
        for turn in itertools.count():
            if counts.max() <= above:
                return
            pairs = np.empty((2, len(counts) * min(most, counts.max())), np.int64)
            taken = shortlists.take_lowest(most, above, self._limits, *self._lists, pairs)
            first, second = pairs[0, :taken], pairs[1, :taken]
            squares = self._queries.exact(first, second, self._space.data)
            shortlists.admit(
                first, second, squares, TIE, self._floor, self._limits, found.squares, found.rows
            )
            found.measured[:] += np.bincount(first, minlength=len(counts))
            if turn > 3:
                self._pass_on((counts > above) & (found.measured + counts > self._budget))
            most = int((self._count / 2 + 2) * 1.4**turn)
            yield 0

    def _pass_on(self, which: Array) -> None:
        self._found.passed_on[which] = True
        self._limits[which] = -np.inf  # nothing more is shortlisted
        self._lists[2][which] = 0


def _search(space: Space, queries: Queries, count: int, budget: float, workers: Workers) -> Found:
    data, total = space.data, len(queries.rows)
    per_query = (data.n + 50) * space.pair_seconds + count * data.exact_seconds
    threads = workers.count((total + 8) * per_query)  # a lone query waits for memory
    shard_count = min(threads, data.n // (4 * count) + 1) if total < _FEW_QUERIES * threads else 1
    shards = blocks(data.n, round_up(ceil_div(data.n, shard_count), space.alignment))
    wide = space.pair_seconds > 8e-9  # reading the rows then outweighs leaving the cache
    dense_values = math.inf if data.is_thin else (1 << 23) // data.d
    entries = _ENTRIES // min(_Block.patience(data, count) + _FIRST_TILE, data.n)
    tallest = max(_TALLEST_WIDE if wide else _TALLEST, (1 << 18) // (data.n + 32))
    height = int(max(1, min(tallest, dense_values, entries)))
    rounds = round_up(ceil_div(total, height), threads if len(shards) == 1 else 1)
    parts = blocks(total, ceil_div(total, rounds))

    require_memory(48 * len(shards) * total * count, "the answer", "ask for fewer at a time")
    shape = len(shards), total
    squares, rows = np.full((*shape, count), np.inf), np.full((*shape, count), -1)
    all_found = Found(squares, rows, np.zeros(shape, np.int64), np.zeros(shape, bool))

    def task(part: slice, shard: int) -> Task:
        found = Found(*(array[shard, part] for array in all_found))
        for pairs in _Block(space, queries.some(part), found, budget).search(shards[shard]):
            yield pairs / total / data.n

    cells = list(itertools.product(parts, range(len(shards))))
    with serial_blas():
        workers.run(itertools.starmap(task, cells), min(threads, len(cells)))
    squares, rows = np.hstack(list(squares)), np.hstack(list(rows))
    order = np.lexsort((rows, squares))[:, :count]
    squares, rows = (np.take_along_axis(array, order, 1) for array in (squares, rows))
    return Found(squares, rows, all_found.measured.sum(axis=0), all_found.passed_on.max(axis=0))


class Searcher:
    """Searches in ever more faithful spaces: a small one if given, then each precision in turn.

    A query moves on when measuring its shortlist would take longer than the next space.
    """

    def __init__(self, data: Geometry) -> None:
        self.data = data
        self._exact: dict[Precision, ExactSpace] = {}

    def find(
        self, queries: Queries, count: int, workers: Workers, small: Space | None = None
    ) -> Found:
        return self._find(queries, count, workers, small, self.data.precisions)

    def _find(
        self,
        queries: Queries,
        count: int,
        workers: Workers,
        space: Space | None,
        precisions: tuple[Precision, ...],
    ) -> Found:
        data, budget = self.data, math.inf
        if space is None:
            if precisions[0] not in self._exact:
                self._exact[precisions[0]] = ExactSpace(data, precisions[0], workers)
            space, precisions = self._exact[precisions[0]], precisions[1:]
        if precisions:
            share = max(data.pair_seconds(precisions[0]) / data.exact_seconds, 0.02)
            budget = 8 * count + 64 + data.n * share
        found = _search(space, queries, count, budget, workers)
        left = np.flatnonzero(found.passed_on)
        if len(left):
            later = self._find(queries.some(left), count, workers, None, precisions)
            found.squares[left], found.rows[left] = later.squares, later.rows
        return found
