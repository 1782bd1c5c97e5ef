"""The distances that a fit must keep: stored while there is room, and otherwise estimated again."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.operand import Operand, Probe
from lowdim.geometry.stored import StoredTile
from lowdim.geometry.triangle import Tile
from lowdim.kernels.cpu.pairs import measure_ratios
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers

TILE = 1024
STORED_TILES = 256  # 1 GiB
# The likely error of a distance that is not summed directly. What is stored is never checked again.
_ACCURACY, _STORED_ACCURACY = 0.006, 0.001
_LEAST_DISTANCE = 1e-37  # its inverse is still a float32


class Pairs(NamedTuple):
    first: Array
    second: Array
    weights: Array  # 1 / the original squared distance; 0 for equal rows

    @classmethod
    def of(cls, first: Array, second: Array, squares: Array) -> "Pairs":
        weights = (squares > 0) / np.maximum(squares, _LEAST_DISTANCE)
        return cls(first.astype(np.int32), second.astype(np.int32), weights.astype(np.float32))

    def where(self, which: Array | slice) -> "Pairs":
        return Pairs(*(column[which] for column in self))

    def distinct(self) -> "Pairs":
        return self.where(self.weights > 0)

    def errors(self, y: Array) -> Array:
        """How far from 1 each ratio is under the images `y`."""
        ratios = np.empty(len(self.weights))
        measure_ratios(y, *self, ratios)
        errors = np.nan_to_num(np.abs(ratios - 1), nan=np.inf, posinf=np.inf)
        return np.where(self.weights > 0, errors, 0)


NO_PAIRS = Pairs.of(*np.empty((3, 0)))


class Originals:
    def __init__(self, x: Geometry, workers: Workers) -> None:
        self._x, self._workers, self._parts = x, workers, blocks(x.n, TILE)
        ends = itertools.combinations_with_replacement(self._parts, 2)
        self._tiles = sorted(itertools.starmap(Tile, ends), key=lambda tile: tile.rows.start)
        self._stored: dict[tuple[int, int], StoredTile] = {}
        self._prepare(len(x.precisions) // 3)  # past 8 bits, as stored distances are made once
        self._for_tiles(self._store, self._tiles[:STORED_TILES])
        if len(self._tiles) > STORED_TILES:
            self._prepare(0)

    def _prepare(self, level: int) -> None:
        self._operand = self._x.prepare(self._x.precisions[level], self._workers)
        self._probes = [self._operand.probe(self._x[part]) for part in self._parts]

    def _for_tiles(self, function: Callable[[Tile], None], tiles: list[Tile]) -> None:
        seconds = sum(tile.size for tile in tiles) * (self._operand.pair_seconds + 5e-9)
        self._workers.each(lambda at: function(tiles[at.start]), blocks(len(tiles), 1), seconds)

    def _prepared(self, tile: Tile) -> tuple[Operand, Probe]:
        stored = self._stored.get((tile.queries.start, tile.rows.start))
        if stored is not None:
            return stored[0 : length(tile.rows)], stored.first_queries(length(tile.queries))
        probe = self._probes[tile.queries.start // TILE]
        if len(probe.facts) != length(tile.queries):
            probe = self._operand.probe(self._x[tile.queries])
        return self._operand[tile.rows], probe

    def squares(self, first: Array, second: Array) -> Array:
        return self._x.exact(first, second)

    def exact(self, first: Array, second: Array) -> Pairs:
        return Pairs.of(first, second, self.squares(first, second))

    def _store(self, tile: Tile) -> None:
        operand, probe = self._prepared(tile)
        stored = StoredTile(length(tile.queries), length(tile.rows))
        for queries, rows, squares, slacks in operand.below(probe):
            rough = np.flatnonzero(slacks * operand.likely_share >= _STORED_ACCURACY * squares)
            exact = self.squares(*tile.numbered(np.stack([queries[rough], rows[rough]])))
            squares[rough] = np.where(exact > 0, np.maximum(exact, _LEAST_DISTANCE), np.inf)
            stored.squares[queries, rows] = squares
        self._stored[tile.queries.start, tile.rows.start] = stored

    def least_square(self, most: float) -> float:
        """The least squared distance that is not zero, or `most` if that is less."""
        found = [most]

        def search(tile: Tile) -> None:
            operand, probe = self._prepared(tile)
            for pairs in operand.below(probe, most):
                squares = self.squares(*tile.numbered(np.stack(pairs[:2])))
                found.append(squares[squares > 0].min(initial=most))

        self._for_tiles(search, self._tiles)
        return float(min(found))

    def strained(
        self, tile: Tile, after: Operand, after_probe: Probe, threshold: float
    ) -> tuple[Pairs, Array]:
        """Return the pairs of distinct rows whose ratio may be further than `threshold` from 1.

        With them comes the likely error of each one's weight, as a share of it.
        """
        operand, probe = self._prepared(tile)
        queries, rows, squares, slacks = operand.strained(
            probe, after, after_probe, threshold, tile.gap
        )
        first, second = queries + tile.queries.start, rows + tile.rows.start
        slacks *= operand.likely_share
        rough = np.flatnonzero(slacks > _ACCURACY * squares)
        squares[rough], slacks[rough] = self.squares(first[rough], second[rough]), 0
        pairs, doubts = (
            Pairs.of(first, second, squares),
            slacks / np.maximum(squares, _LEAST_DISTANCE),
        )
        return (pairs, doubts) if squares.all() else (pairs.distinct(), doubts[pairs.weights > 0])
