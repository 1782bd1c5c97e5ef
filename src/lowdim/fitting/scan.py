"""A quick pass over all pairs, which steers the fit. The verdict is always `certify`'s."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from lowdim.geometry.distances import Distances
from lowdim.kernels.cpu.pairs import LEAST_DISTANCE, fill_weights, mark_strained, measure_ratios
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers

TILE = 1024
KEPT_BYTES = 1 << 30  # of original distances; tiles beyond this are computed again in each scan
_ACCURACY = 0.003  # of an original distance
_NEAR = 0.55  # of eps: pairs further from 1 are watched, if there is room


class Pairs(NamedTuple):
    first: Array
    second: Array
    weights: Array  # 1 / the original squared distance

    def ratios(self, y: Array) -> Array:
        ratios = np.empty(len(self.weights))
        measure_ratios(y, *self, ratios)
        return ratios


class Scan(NamedTuple):
    active: Pairs
    distortion: float  # exact where it is near eps or above; otherwise it may read low
    violations: int


class Scanner:
    """Compares rows y with the rows of `x`, in units of 2**exponent.

    The first `fitted_rows` can be scanned alone.
    """

    def __init__(
        self, x: Distances, fitted_rows: int, exponent: int, width: int, workers: Workers
    ) -> None:
        self._x, self._exponent, self._workers = x, exponent, workers
        self._active_per_row = min(max(width // 16, 60), 120)  # they cost about what a product does
        self._parts = blocks(fitted_rows, TILE) + blocks(x.n, TILE, fitted_rows)
        self._first_unseen = len(blocks(fitted_rows, TILE))
        self._kept: dict[tuple[int, int], Array] = {}

    def distances(self, first: Array, second: Array) -> Array:
        direct = self._x.squared_distances(first, second)
        return np.asarray(np.ldexp(direct, 2 * (self._x.exponent - self._exponent)))

    def largest_weight(self) -> float:
        tiles, found = list(itertools.combinations_with_replacement(self._parts, 2)), [0.0]
        self._workers.each(
            lambda number: found.append(float(self._weights(*tiles[number.start]).max())),
            blocks(len(tiles), 1),
            self._x.n**2 / 2 * (self._x.width + 300) * 25e-12,
        )
        return max(found)

    def _weights(self, first: slice, second: slice) -> Array:
        key = first.start, second.start
        if key in self._kept:
            return self._kept[key]
        gram, a, b, exponent = self._x.products(first, second, FLOAT32)
        weights, scale = np.empty(gram.shape, FLOAT32), 4.0 ** min(exponent - self._exponent, 500)
        fill_weights(gram, a, b, _ACCURACY, scale, weights)
        weights = np.triu(weights, 1) if first == second else weights
        if weights.min() < 0:
            down, across = np.nonzero(weights < 0)
            direct = self.distances(down + first.start, across + second.start)
            weights[down, across] = (direct > 0) / np.maximum(direct, LEAST_DISTANCE)
        if len(self._kept) * 4 * TILE**2 < KEPT_BYTES:
            self._kept[key] = weights
        return np.asarray(weights)

    def count_outside(self, y: Array, eps: float, among_unseen: bool) -> tuple[int, float]:
        """Count the unseen rows' pairs outside eps, with each other or with the fitted rows.

        Return also the distortion of those pairs.
        """
        seen, unseen = self._parts[: self._first_unseen], self._parts[self._first_unseen :]
        among = itertools.combinations_with_replacement(unseen, 2)
        count, worst = 0, 0.0
        for first, second in among if among_unseen else itertools.product(seen, unseen):
            weights = self._weights(first, second)
            down, across = (each.astype(np.int32) for each in np.nonzero(weights))
            pairs = Pairs(down + first.start, across + second.start, weights[down, across])
            errors = np.abs(pairs.ratios(y) - 1)
            count, worst = count + int((errors > eps).sum()), max(worst, errors.max(initial=0))
        return count, float(worst)

    def _room(self, pairs: int, rows: int) -> int:
        """How many of a tile's pairs may be watched."""
        return 2 * self._active_per_row * pairs // rows + 64

    def scan(self, y: Array, eps: float, enough: float = math.inf) -> Scan:
        """Find the pairs of `y` that are near or past an edge of the band; the worst, if many.

        It stops early, and so reads low, once it has seen more than `enough` violations.
        """
        near = _NEAR * eps
        parts = [part for part in self._parts if part.stop <= len(y)]
        tiles = list(itertools.combinations_with_replacement(parts, 2))
        lengths = np.einsum("ij,ij->i", y, y)
        rounding = 4 * float(np.finfo(y.dtype).eps)
        results: dict[int, tuple[Pairs, float, int]] = {}
        seen = 0

        def scan_tile(number: slice) -> None:
            nonlocal seen
            if seen > enough:
                return
            first, second = tiles[number.start]
            weights = self._weights(first, second)
            marks, gram = np.empty(weights.shape, bool), y[first] @ y[second].T
            ends, room = (lengths[first], lengths[second]), self._room(weights.size, len(y))
            # Raise the threshold until about as many are left as there is room to watch.
            threshold, outside = near, mark_strained(gram, *ends, weights, eps, 0.0, marks)
            while mark_strained(gram, *ends, weights, threshold * 1.2, 0.0, marks) > room:
                if (threshold := threshold * 1.2) > 1e3:
                    break
            mark_strained(gram, *ends, weights, threshold, rounding, marks)
            found = np.flatnonzero(marks).astype(np.int32)
            down, across = np.divmod(found, length(second))
            pairs = Pairs(down + first.start, across + second.start, weights.ravel()[found])
            errors = np.nan_to_num(np.abs(pairs.ratios(y) - 1), nan=np.inf, posinf=np.inf)
            violations = int((errors > eps).sum()) if threshold <= eps else max(outside, 1)
            if len(found) > room:
                worst = np.sort(np.argpartition(errors, -room)[-room:])
                pairs = Pairs(*(column[worst] for column in pairs))
            results[number.start] = pairs, errors.max(initial=0), violations
            seen += violations

        seconds = len(y) ** 2 / 2 * (y.shape[1] + 100) * 25e-12
        self._workers.each(scan_tile, blocks(len(tiles), 1), seconds)
        pairs, errors, violations = zip(*map(results.__getitem__, sorted(results)), strict=True)
        active = Pairs(*map(np.concatenate, zip(*pairs, strict=True)))
        return Scan(active, float(max(errors)), sum(violations))
