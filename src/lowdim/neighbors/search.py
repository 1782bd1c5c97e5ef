"""Filter and refine: measure rows in the order of their bounds, until none left could be nearer."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowdim.kernels.cpu import shortlists
from lowdim.neighbors.products import Precision
from lowdim.neighbors.scaled import Scaled, squared_distances
from lowdim.neighbors.spaces import TILE, Space, exact_space, first_precision, measuring_seconds
from lowdim.rows.points import FLOAT32, FLOAT64, Array
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Task, Workers, serial_blas

_PRODUCTS = 1 << 18  # in a tile: about the size of L2
_ENTRIES = 1 << 21  # in one thread's shortlists
_FEW_QUERIES = 64  # fewer than this for each thread, and the threads share out the rows instead
_LONGEST_IN_FLOAT32 = 1e30


class Queries(NamedTuple):
    """Some of the rows of `source`. If they are the data's `own`, none finds itself."""

    source: Scaled
    rows: Array
    own: bool = False

    def some(self, which: slice | Array) -> "Queries":
        return self._replace(rows=self.rows[which])

    def scaled(self) -> Scaled:
        """The rows, which are in order: a view if they are adjacent."""
        first, last = int(self.rows[0]), int(self.rows[-1])
        return self.source[slice(first, last + 1) if last - first < len(self.rows) else self.rows]


class Found(NamedTuple):
    squares: Array  # (queries, neighbours), ascending
    rows: Array
    measured: Array  # for each query, how many rows were measured
    passed_on: Array  # for each query, whether it needed a later space


def _tiles(shard: slice, widest: int) -> Iterator[slice]:
    """Tiles grow as the limits tighten; all of the first is shortlisted."""
    start = shard.start
    while start < shard.stop:
        stop = min(start + min(widest, max(TILE, 3 * (start - shard.start))), shard.stop)
        yield slice(start, stop)
        start = stop


class _Block:
    """The shortlists of some queries, over some rows."""

    def __init__(self, space: Space, queries: Queries, found: Found, budget: float) -> None:
        self._space, self._found, self._budget = space, found, budget
        self._own = queries.rows if queries.own else None
        self._queries = queries.scaled() if space.data.is_sparse else queries.scaled().dense()
        self._count = found.rows.shape[1]

    @staticmethod
    def patience(data: Scaled, count: int) -> int:
        """The shortlist worth measuring early for a tighter limit; dearer on long rows."""
        return max(16 * count, min(4096, max(512, data.points.size // data.n)))

    def search(self, shard: slice) -> Task:
        space, found, size = self._space, self._found, self._queries.n
        patience = self.patience(space.data, self._count)
        widest = min(round_up(_PRODUCTS // size, TILE), length(shard))
        shape = size, min(patience + widest, length(shard))
        self._lists = np.empty(shape), np.empty(shape, np.int64), np.zeros(size, np.int64)
        products = np.empty(size * widest + shortlists.LANES, space.dtype)
        skipped = np.full(size, -1) if self._own is None else self._own
        with np.errstate(all="ignore"):
            lengths, multiply = space.probe(self._queries, self._own)
        lengths += self._queries.extras
        if space.dtype == FLOAT32:
            self._pass_on(~(np.abs(lengths) < _LONGEST_IN_FLOAT32))
        for tile in _tiles(shard, widest):
            if found.passed_on.all():
                yield (shard.stop - tile.start) * size
                return
            with np.errstate(all="ignore"):
                multiply(tile, products[: size * length(tile)].reshape(size, -1))
            known = space.halves, lengths, skipped, found.squares
            shortlists.collect(products, tile.start, length(tile), *known, *self._lists)
            yield from self._refine(patience if tile.stop < shard.stop else 0)
            yield length(tile) * size

    def _refine(self, above: int) -> Task:
        """Measure in rounds of growing size, until no shortlist is longer than `above`."""
        found, counts, most = self._found, self._lists[2], self._count
        for turn in itertools.count():
            if counts.max() <= above:
                return
            pairs = np.empty((2, len(counts) * min(most, counts.max())), np.int64)
            taken = shortlists.take_lowest(most, above, found.squares, *self._lists, pairs)
            first, second = pairs[0, :taken], pairs[1, :taken]
            squares = squared_distances(self._queries, self._space.data, first, second)
            shortlists.admit(first, second, squares, found.squares, found.rows)
            found.measured[:] += np.bincount(first, minlength=len(counts))
            if turn > 3:
                self._pass_on((counts > above) & (found.measured + counts > self._budget))
            most = int((self._count / 2 + 2) * 1.4**turn)
            yield 0

    def _pass_on(self, which: Array) -> None:
        self._found.passed_on[which] = True
        self._found.squares[which, 0] = self._lists[2][which] = 0  # nothing more is shortlisted


def _search(space: Space, queries: Queries, count: int, budget: float, workers: Workers) -> Found:
    data, total = space.data, len(queries.rows)
    per_query = (data.n + 50) * space.pair_seconds + count * measuring_seconds(data)
    threads = workers.count((total + 8) * per_query)  # a lone query waits for memory
    shard_count = min(threads, data.n // (4 * count) + 1) if total < _FEW_QUERIES * threads else 1
    shards = blocks(data.n, round_up(ceil_div(data.n, shard_count), space.alignment))
    wide = space.pair_seconds > 8e-9  # packing a tile for BLAS then outweighs leaving the cache
    dense_values = math.inf if data.is_thin else (1 << 23) // data.d
    entries = _ENTRIES // min(_Block.patience(data, count) + TILE, data.n)
    tallest = max(512 if wide else 256, _PRODUCTS // (data.n + 32))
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

    def __init__(self, data: Scaled) -> None:
        self.data = data
        self._exact: dict[Precision, Space] = {}

    @functools.cached_property
    def _first(self) -> Precision:
        return first_precision(self.data)

    def exact(self, queries: int, workers: Workers, after: Space | None = None) -> Space:
        if queries < _FEW_QUERIES and self.data.points.dtype == FLOAT64:
            precision = Precision.FLOAT64  # too few to repay converting the rows
        elif after is not None and after in self._exact.values():
            precision = Precision(after.precision + 1)
        elif min(queries, self.data.n // 4) < _FEW_QUERIES:
            precision = Precision.FLOAT32
        else:
            precision = self._first
        if precision not in self._exact:
            self._exact[precision] = exact_space(self.data, precision, workers)
        return self._exact[precision]

    def find(
        self, queries: Queries, count: int, workers: Workers, space: Space | None = None
    ) -> Found:
        space = space or self.exact(len(queries.rows), workers)
        budget = math.inf if space.dtype == FLOAT64 else 8 * count + 64 + self.data.n / 12
        found = _search(space, queries, count, budget, workers)
        left = np.flatnonzero(found.passed_on)
        if len(left):
            later = self.find(
                queries.some(left), count, workers, self.exact(len(left), workers, space)
            )
            found.squares[left], found.rows[left] = later.squares, later.rows
        return found
