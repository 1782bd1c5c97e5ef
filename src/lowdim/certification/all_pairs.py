"""Every pair, a tile at a time.

Cheap products give each ratio an interval. Only the pairs whose interval leaves the verdict or an
extreme open are summed directly, so the result is that of a float64 computation.
"""

import math
import threading
from collections.abc import Iterator

import numpy as np

from lowdim.certification.tally import Band, Tally, judge
from lowdim.geometry.base import Geometry
from lowdim.geometry.ladder import Ladder
from lowdim.geometry.operand import TIE
from lowdim.geometry.triangle import Side, Tile, strips
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers, serial_blas

_DIRECT_AT_ONCE = 1 << 16


def _ends(tally: Tally) -> tuple[float, float]:
    if tally.least is None or tally.negated_most is None:
        return math.inf, -math.inf
    return tally.least.value, -tally.negated_most.value


def _widened(ends: tuple[float, float], share: float) -> tuple[float, float]:
    return ends[0] * (1 - share), ends[1] * (1 + share)


class _Check:
    """What the tasks of one check share. The more they have found, the less is left open."""

    def __init__(self, x: Geometry, y: Geometry, band: Band, sample: Tally) -> None:
        self._x, self._y, self._band, self._sample = x, y, band, sample
        self._tally, self._lock = Tally(), threading.Lock()
        self._ladder = Ladder([x, y])

    def _settled_ranges(self) -> Array:
        """The ratios of scaled distances that are no new extreme: in the band, below, above."""
        ends = _ends(self._tally), _widened(_ends(self._sample), TIE / 2)
        least, most = min(each[0] for each in ends), max(each[1] for each in ends)
        ranges = np.array([self._band, (-math.inf, self._band.low), (self._band.high, math.inf)])
        ranges[:, 0], ranges[:, 1] = ranges[:, 0].clip(least, None), ranges[:, 1].clip(None, most)
        ranges[ranges[:, 0] > ranges[:, 1]] = math.inf, -math.inf
        with np.errstate(all="ignore"):
            return np.asarray(
                np.ldexp(ranges, 2 * (self._x.frame.exponent - self._y.frame.exponent))
            )

    def _add(self, tally: Tally) -> None:
        with self._lock:
            self._tally += tally

    def _open_pairs(self, sides: list[Side], tile: Tile) -> Array:
        """Count the tile's certain violations, and return the pairs that need a direct sum."""
        tried = []
        for rung in self._ladder.climb():
            tried.append(rung)
            before, after = (
                side.prepared(tile, each) for side, each in zip(sides, rung.precisions, strict=True)
            )
            room = rung.room(length(tile.queries), length(tile.rows))
            found = before[0].unsettled(before[1], *after, self._settled_ranges(), tile.gap, room)
            if found is not None:
                break
        assert found is not None  # the last rung has room for all
        self._ladder.record(tried, found[0].shape[1] / tile.size)
        self._add(Tally(violations=found[1]))
        return found[0]

    def _judge(self, sides: list[Side], tile: Tile, pairs: Array) -> Tally:
        x, y = self._x, self._y
        if x.is_held and y.is_held:
            if pairs.shape[1] >= min(8 * x.n, _DIRECT_AT_ONCE):  # hashing every row is cheaper
                x.expect_duplicates()
                y.expect_duplicates()
            first, second = tile.numbered(pairs)
            return judge(x, y, first, second, self._band)[0]
        # Reading a file's rows one by one would take ten times as long.
        (x, x_strip), (y, y_strip) = (side.in_memory(tile) for side in sides)
        strip = sides[0].rows
        second = pairs[1] + tile.rows.start - strip.start
        tally = judge(x, y, pairs[0], second, self._band, (x_strip, y_strip))[0]
        return tally.renumbered(
            range(tile.queries.start, tile.queries.stop), range(strip.start, strip.stop)
        )

    def run(self, sides: list[Side], tiles: list[Tile]) -> Iterator[float]:
        for tile in tiles:
            pairs = self._open_pairs(sides, tile)
            for some in blocks(pairs.shape[1], _DIRECT_AT_ONCE):
                self._add(self._judge(sides, tile, pairs[:, some]))
                yield 0
            yield tile.pairs

    def result(self) -> Tally:
        """Which ties with the sample's extremes were summed depends on timing, so those stand."""
        tally, sample = self._tally, self._sample
        (least, most), (low, high) = _ends(tally), _widened(_ends(sample), TIE)
        return Tally(
            tally.duplicates,
            tally.violations,
            tally.least if least < low or sample.least is None else sample.least,
            tally.negated_most if most > high or sample.least is None else sample.negated_most,
        )


def check_all(x: Geometry, y: Geometry, band: Band, sample: Tally, workers: Workers) -> Tally:
    """The extremes of a `sample` spare most pairs a second look."""
    check = _Check(x, y, band, sample)
    with serial_blas():
        for strip in strips([x, y], workers):
            strip.run(check.run)
    return check.result()
