"""A quick pass over all pairs, which steers the fit. The verdict is always `certify`'s."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from lowdim.fitting.originals import NO_PAIRS, TILE, Originals, Pairs
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import plain
from lowdim.geometry.precision import Precision, fine_precision
from lowdim.geometry.ratios import uniform_pairs
from lowdim.geometry.triangle import Tile
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_NEAR = 0.55  # of eps: pairs further from 1 are watched, if there is room
_SAMPLE = 20_000  # pairs, which tell how far from 1 the watched ones begin
_CROWDED = 4  # times its share of the watched pairs, that one tile may have

Result = TypeVar("Result")


class Scan(NamedTuple):
    active: Pairs
    distortion: float  # exact where it is near eps or above; otherwise it may read low
    violations: int


class _Images:
    """The rows y, prepared to find the pairs whose ratio may be far from 1."""

    def __init__(self, y: Array, originals: Originals, workers: Workers) -> None:
        self._y, self._originals, self._workers = y, originals, workers
        self._rows = plain(y)
        precision = fine_precision(y.shape[1]) if y.dtype == FLOAT32 else Precision.FLOAT64
        self._operand = self._rows.prepare(precision, workers)
        self._parts = blocks(len(y), TILE)
        self._probes = [self._operand.probe(self._rows[part]) for part in self._parts]

    def strained(self, tile: Tile, threshold: float, eps: float) -> tuple[Pairs, Array]:
        """Return the tile's pairs that may be past `threshold`, and how far they are from 1."""
        after = self._operand[tile.rows], self._probes[tile.queries.start // TILE]
        pairs, doubts = self._originals.strained(tile, *after, threshold)
        errors = pairs.errors(self._y)
        # Only the last few violations need certainty.
        doubtful = np.flatnonzero(np.abs(errors - eps) < doubts)
        if 0 < len(doubtful) < TILE:
            exact = self._originals.exact(pairs.first[doubtful], pairs.second[doubtful])
            pairs.weights[doubtful], errors[doubtful] = exact.weights, exact.errors(self._y)
        return pairs, errors

    def each_tile(self, function: Callable[[Tile], Result], first_row: int = 0) -> list[Result]:
        """Call `function` on each tile that has pairs with a row from `first_row` on."""
        ends = itertools.combinations_with_replacement(self._parts, 2)
        tiles = [Tile(queries, rows) for queries, rows in ends if rows.stop > first_row]
        results: dict[int, Result] = {}

        def visit(number: slice) -> None:
            results[number.start] = function(tiles[number.start])

        seconds = sum(tile.size for tile in tiles) * 2 * self._operand.pair_seconds
        self._workers.each(visit, blocks(len(tiles), 1), seconds)
        return [results[number] for number in range(len(tiles))]


class Scanner:
    """Compares rows y with the first rows of `x`, which are in the same units."""

    def __init__(
        self, x: Geometry, width: int, random: np.random.Generator, workers: Workers
    ) -> None:
        self.originals, self._workers = Originals(x, workers), workers
        self._active_per_row = min(max(width // 16, 60), 120)  # they cost about what a product does
        count = min(_SAMPLE, 4 * math.comb(x.n, 2))
        drawn = uniform_pairs(x.n, count, random) if count else np.empty((0, 2), np.int64)
        self._sample = self.originals.exact(*np.ascontiguousarray(drawn.T, np.int32)).distinct()

    def _sampled_errors(self, y: Array) -> Array:
        return self._sample.where(self._sample.second < len(y)).errors(y)

    def least_violations(self, y: Array, eps: float) -> float:
        """What a scan would almost surely find, by a sample and at no cost."""
        errors = self._sampled_errors(y)
        count = int(np.count_nonzero(errors > eps))
        share = max(0, count - 3 * math.sqrt(count)) / max(1, len(errors))
        return max(share * math.comb(len(y), 2), min(count, 1))

    def count_outside(self, y: Array, eps: float, seen: int) -> tuple[int, int, float]:
        """Count the pairs outside eps: of two rows from `seen` on, and of one such and an earlier.

        Return also the distortion of all those pairs.
        """
        images = _Images(y, self.originals, self._workers)

        def count(tile: Tile) -> tuple[int, int, float]:
            pairs, errors = images.strained(tile, eps / 8, eps)
            errors[pairs.second < seen] = 0
            own = int(np.count_nonzero(errors[pairs.first >= seen] > eps))
            return own, int(np.count_nonzero(errors > eps)) - own, float(errors.max(initial=0))

        own, across, worst = zip(*images.each_tile(count, seen), strict=True)
        return sum(own), sum(across), max(worst)

    def scan(self, y: Array, eps: float, enough: float = math.inf) -> Scan:
        """Find the pairs of `y` that are near or past an edge of the band; the worst, if many.

        It stops early, and so reads low, once it has seen more than `enough` violations.
        """
        share, sample = min(1, 2 * self._active_per_row / len(y)), self._sampled_errors(y)
        crowded = float(np.quantile(sample, 1 - share, method="lower")) if len(sample) else 0
        threshold = min(max(_NEAR * eps, crowded), 1e3)
        images, seen = _Images(y, self.originals, self._workers), 0

        def scan_tile(tile: Tile) -> Scan:
            nonlocal seen
            if seen > enough:
                return Scan(NO_PAIRS, 0, 0)
            pairs, errors = images.strained(tile, threshold, eps)
            violations, room = (
                int(np.count_nonzero(errors > eps)),
                int(_CROWDED * share * tile.pairs) + 64,
            )
            if len(errors) > room:
                pairs = pairs.where(np.sort(np.argpartition(errors, -room)[-room:]))
            seen += violations
            return Scan(pairs, float(errors.max(initial=0)), violations)

        pairs, errors, counts = zip(*images.each_tile(scan_tile), strict=True)
        violations = sum(counts)
        if threshold > eps:  # then not all were listed
            violations = max(violations, math.ceil((sample > eps).mean() * math.comb(len(y), 2)))
        return Scan(Pairs(*map(np.concatenate, zip(*pairs, strict=True))), max(errors), violations)
