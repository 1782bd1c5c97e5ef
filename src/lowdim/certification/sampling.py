"""Some of the pairs: how many, a uniform sample for the confidence bound, and others to refute."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from lowdim.certification.near import near_pairs
from lowdim.certification.tally import Band, Tally, judge
from lowdim.geometry.distances import Distances, distances_of
from lowdim.geometry.fingerprints import Fingerprints
from lowdim.geometry.ratios import uniform_pairs
from lowdim.rows import base
from lowdim.rows.base import ALL, Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers

ALL_PAIRS_WORK = 1e12  # multiply-adds: about 12 seconds on two cores
_PAIR_OVERHEAD = 300  # a pair's interval costs as much as this many multiply-adds
_SAMPLE_WORK, _LEAST_SAMPLE, _MOST_SAMPLE = 2e9, 10_000, 1_000_000
_LEAST_GATHERED = 100
_MOST_READ = 100_000  # pairs, where each row is a read from a file or from Dask
_DRAWN_AT_ONCE, _JUDGED_AT_ONCE = 1 << 18, 1 << 14
_GROUP_ROWS = 1 << 16
_CLOSE_SHARES = 2.0 ** -np.arange(10, 50, 4)  # of their lengths; the widest that has few pairs


def violating_share_bound(violations: int, pairs: int, confidence: float) -> float:
    """The Clopper-Pearson upper limit for the share of all pairs that violate."""
    if violations == pairs:
        return 1.0
    return float(special.betaincinv(violations + 1, pairs - violations, confidence))


def _judge_all(x: Distances, y: Distances, pairs: Array, band: Band, workers: Workers) -> Tally:
    tallies: list[Tally] = []

    def check(part: slice) -> None:
        first, second = np.ascontiguousarray(pairs[part].T)
        tallies.append(judge(x, y, first, second, band))

    seconds = len(pairs) * (x.width + y.width) * 1e-9
    workers.silent().each(check, blocks(len(pairs), _JUDGED_AT_ONCE), seconds)
    return sum(tallies, Tally())


class Sides:
    """The same points before and after. Lazy ones are gathered if all will be read."""

    def __init__(self, x: Rows, y: Rows, every_pair: bool, band: Band, workers: Workers) -> None:
        self._x, self._y, self._band, self._workers = x, y, band, workers
        self.n, self._row_bytes = x.shape[0], x.row_bytes + y.row_bytes
        self.distances: tuple[Distances, Distances] | None = None
        if x.is_lazy or y.is_lazy:
            few = math.comb(self.n, 2) <= _LEAST_GATHERED
            if not (every_pair or few or base.fits_in_memory(self.n * self._row_bytes)):
                return
            if x.is_lazy and y.is_lazy:
                before, after = x.take_beside(y, ALL)
                x, y = MemoryRows(before, x.name), MemoryRows(after, y.name)
        self.distances = distances_of(x, workers.silent()), distances_of(y, workers.silent())

    def sample_size(self) -> int | None:
        """How many pairs to draw by default, or None to check them all."""
        if self.distances is None:
            return min(_MOST_READ, max(_LEAST_GATHERED, int(base.HELD_BYTES / self._row_bytes)))
        x, y = self.distances
        width = x.width + y.width
        if math.comb(self.n, 2) * (width + _PAIR_OVERHEAD) <= ALL_PAIRS_WORK:
            return None
        most = _MOST_SAMPLE if x.is_held and y.is_held else _MOST_READ
        count = max(_LEAST_SAMPLE, min(int(_SAMPLE_WORK / (width + 1)), most))
        return count if count < math.comb(self.n, 2) else None

    def _judge(self, pairs: Array) -> Tally:
        if not len(pairs):
            return Tally()
        if self.distances is not None:
            return _judge_all(*self.distances, pairs, self._band, self._workers)
        rows, places = np.unique(pairs, return_inverse=True)
        x, y = (
            distances_of(MemoryRows(points, f"the sample of {side.name}"), self._workers.silent())
            for points, side in zip(
                self._x.take_beside(self._y, rows), (self._x, self._y), strict=True
            )
        )
        return _judge_all(x, y, places.reshape(-1, 2), self._band, self._workers).renumbered(rows)

    def check_uniform(self, count: int, seed: int) -> Tally:
        """Check `count` pairs drawn uniformly, with replacement."""
        total = Tally()
        for part in blocks(count, _DRAWN_AT_ONCE):
            random = np.random.default_rng([seed, 0, part.start])
            total += self._judge(uniform_pairs(self.n, length(part), random))
            self._workers.report(part.stop / count)
        return total

    def _groups(self) -> Iterator[tuple[Distances, Distances, range]]:
        """Yield adjacent rows that are in memory: all at once if they are there already."""
        if self.distances is None:
            return
        x, y = self.distances
        if x.is_held and y.is_held:
            yield x, y, range(self.n)
            return
        for rows in blocks(self.n, max(2, min(_GROUP_ROWS, base.height(self._row_bytes)))):
            yield x.part(rows), y.part(rows), range(rows.start, rows.stop)

    def check_near(self, seed: int, fingerprints: Callable[[], Fingerprints]) -> tuple[Tally, int]:
        """Check near neighbours in each group, and the closest pairs of all. Return their count."""
        total, count, widest = Tally(), 0, 0
        workers = self._workers.during("checking neighbours")
        for x, y, rows in self._groups():
            pairs = near_pairs(x, y, seed, workers.silent())
            total += _judge_all(x, y, pairs, self._band, workers).renumbered(rows)
            count, widest = count + len(pairs), max(widest, len(rows))
            workers.report(rows.stop / self.n)
        if widest < self.n:
            most = min(_JUDGED_AT_ONCE, self.sample_size() or 1)
            for share in _CLOSE_SHARES:
                close = fingerprints().close_pairs(share, most)
                if close.complete:
                    break
            across = close.rows[np.ptp(close.rows // max(1, widest), axis=1) > 0]
            total, count = total + self._judge(across), count + len(across)
        return total, count
