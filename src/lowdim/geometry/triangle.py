"""All pairs of some rows, cut into tiles. The cuts depend on the rows alone, never on threads."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

from lowdim.geometry.base import Geometry
from lowdim.geometry.dense_operands import packed_bytes
from lowdim.geometry.operand import Operand, Probe
from lowdim.geometry.precision import Precision
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, length, round_up
from lowdim.runtime.threads import Task, Workers

STRIP_BYTES = 64 << 20  # of rows that are prepared at once
TALLEST = 576  # queries in a tile: whole blocks of the kernel, whose bytes stay in L2
_QUERY_BYTES = 32 << 20


class Tile(NamedTuple):
    queries: slice
    rows: slice

    @property
    def gap(self) -> int:
        """A pair counts if its row's place in the tile is above its query's plus this."""
        return int(self.queries.start - self.rows.start)

    @property
    def size(self) -> int:
        return length(self.queries) * length(self.rows)

    @property
    def pairs(self) -> int:
        def under(queries: int, rows: int) -> int:  # pairs of a query and a later row
            both = min(queries, rows)
            return both * rows - both * (both + 1) // 2

        (top, bottom), (left, right) = ((each.start, each.stop) for each in self)
        return under(bottom, right) - under(top, right) - under(bottom, left) + under(top, left)

    def numbered(self, pairs: Array) -> tuple[Array, Array]:
        """Turn places in the tile into the numbers of rows."""
        return pairs[0] + self.queries.start, pairs[1] + self.rows.start


class Side:
    """A strip of one geometry's rows. Those rounded to integers are kept for all its tiles."""

    def __init__(self, geometry: Geometry, rows: slice, workers: Workers) -> None:
        self.geometry, self.rows, self._strip = geometry, rows, geometry[rows]
        self._queries: Geometry | None = None
        self.first = self._strip.prepare(geometry.precisions[0], workers)
        self.width = length(rows)  # of the grid that tiles keep to
        self._cells: dict[tuple[Precision, int], Operand] = {}
        self._probes: dict[Precision, Probe] = {}

    def for_one_task(self) -> Self:
        """A copy for tiles that have the same queries."""
        own = copy.copy(self)
        own._probes, own._queries = {}, None
        return own

    def _operand(self, rows: slice, precision: Precision) -> Operand:
        top = self.rows.start
        if precision == self.first.precision:
            return self.first[rows.start - top : rows.stop - top]
        if not precision.is_integer:
            return self.geometry[rows].prepare(precision, Workers(1))
        top = rows.start - (rows.start - top) % self.width
        if (precision, top) not in self._cells:
            cell = self.geometry[top : rows.stop]
            self._cells[precision, top] = cell.prepare(precision, Workers(1))
        return self._cells[precision, top][rows.start - top : rows.stop - top]

    def in_memory(self, tile: Tile) -> tuple[Geometry, Geometry]:
        """Return the tile's queries, and the whole strip."""
        self._queries = self._queries or self.geometry[tile.queries]
        return self._queries, self._strip

    def prepared(self, tile: Tile, precision: Precision) -> tuple[Operand, Probe]:
        """Return the tile's rows and its queries."""
        operand = self._operand(tile.rows, precision)
        if precision not in self._probes:
            self._probes[precision] = operand.probe(self.in_memory(tile)[0])
        return operand, self._probes[precision]


class Strip(NamedTuple):
    """Adjacent rows, with their tiles against all earlier rows and each other."""

    sides: list[Side]
    groups: list[list[Tile]]  # the tiles of a group have the same queries
    workers: Workers

    def run(self, task: Callable[[list[Side], list[Tile]], Iterator[float]]) -> None:
        """Call `task` on each group. It yields the numbers of pairs that it has done."""
        pairs = sum(tile.pairs for tiles in self.groups for tile in tiles)
        seconds = pairs * sum(side.first.pair_seconds for side in self.sides)
        threads = max(1, min(self.workers.count(seconds), len(self.groups)))

        def in_shares(tiles: list[Tile]) -> Task:
            for done in task([side.for_one_task() for side in self.sides], tiles):
                yield done / max(pairs, 1)

        self.workers.run(map(in_shares, self.groups), threads)


def _bytes_per_row(geometry: Geometry) -> float:
    prepared = packed_bytes(geometry, geometry.precisions[0]) / geometry.n
    is_copied = geometry.rows.is_sparse or not geometry.is_held
    return prepared + geometry.row_bytes * is_copied


def strips(geometries: Sequence[Geometry], workers: Workers) -> Iterator[Strip]:
    """Cut the pairs of rows that each of these geometries has a version of."""
    n = geometries[0].n
    is_integer = all(each.precisions[0].is_integer for each in geometries)
    least = 96 if is_integer else min(384, max(48, n // 3))  # BLAS needs taller tiles
    height = min(TALLEST, max(least, round_up(n // 32, 48)))
    height = min(height, max(6, int(_QUERY_BYTES / sum(map(_bytes_per_row, geometries)))))
    for rows in blocks(n, max(height, int(STRIP_BYTES / sum(map(_bytes_per_row, geometries))))):
        sides = [Side(each, rows, workers) for each in geometries]
        alignment = max(side.first.alignment for side in sides)
        width = round_up(min(side.first.tile_rows(height) for side in sides), alignment)
        for side in sides:
            side.width = width
        cells, groups = blocks(rows.stop, width, rows.start), []
        for queries in blocks(rows.stop - 1, height):
            left = queries.start - (queries.start - rows.start) % alignment
            later = (slice(max(left, cell.start), cell.stop) for cell in cells if cell.stop > left)
            groups.append([Tile(queries, part) for part in later])
        before, after = (
            math.comb(end, 2) / max(1, math.comb(n, 2)) for end in (rows.start, rows.stop)
        )
        yield Strip(sides, groups, workers.part(before, after))
