"""Some of the pairs: how many, a uniform sample for the confidence bound, and others to refute."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from lowdim.certification.all_pairs import check_all
from lowdim.certification.near import near_pairs
from lowdim.certification.tally import Band, Tally, judge
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.fingerprints import Fingerprints
from lowdim.geometry.ratios import uniform_pairs
from lowdim.rows import base
from lowdim.rows.base import ALL, Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers

ALL_PAIRS_WORK = 5e12  # multiply-adds: about 6 seconds on two cores with VNNI
_PAIR_OVERHEAD = 300  # a pair's interval costs as much as this many multiply-adds
_SAMPLE_WORK, _LEAST_SAMPLE, _MOST_SAMPLE = 2e9, 10_000, 1_000_000
_LEAST_GATHERED = 100
_MOST_READ = 100_000  # pairs, where each row is a read from a file or from Dask
_DRAWN_AT_ONCE, _JUDGED_AT_ONCE = 1 << 18, 1 << 14
_STEP_SECONDS = 3e-3
_FEW_PAIRS = 1000  # all are summed directly
_LEAST_FOR_QUANTILES, _MOST_FOR_QUANTILES, _QUANTILE_WORK = 300, 20_000, 3e7
_GROUP_ROWS = 1 << 16
_CLOSE_SHARES = 2.0 ** -np.arange(10, 50, 4)  # of their lengths; the widest that has few pairs


def violating_share_bound(violations: int, pairs: int, confidence: float) -> float:
    """The Clopper-Pearson upper limit for the share of all pairs that violate."""
    if violations == pairs:
        return 1.0
    return float(special.betaincinv(violations + 1, pairs - violations, confidence))


class Judged(NamedTuple):
    tally: Tally
    ratios: Array  # of the pairs of distinct rows, in no order


def _judge_all(x: Geometry, y: Geometry, pairs: Array, band: Band, workers: Workers) -> Judged:
    found = [(Tally(), np.empty(0))]

    def check(part: slice) -> None:
        first, second = np.ascontiguousarray(pairs[part].T)
        found.append(judge(x, y, first, second, band))

    seconds = x.exact_seconds + y.exact_seconds
    parts = blocks(len(pairs), min(_JUDGED_AT_ONCE, int(_STEP_SECONDS / seconds) + 1))
    workers.silent().each(check, parts, len(pairs) * seconds)
    tallies, ratios = zip(*found, strict=True)
    return Judged(sum(tallies, Tally()), np.concatenate(ratios))


class Sides:
    """The same points before and after. Lazy ones are gathered if all will be read."""

    def __init__(self, x: Rows, y: Rows, every_pair: bool, band: Band, workers: Workers) -> None:
        self._x, self._y, self._band, self._workers = x, y, band, workers
        self.n, self._row_bytes = x.shape[0], x.row_bytes + y.row_bytes
        self.geometries: tuple[Geometry, Geometry] | None = None
        if x.is_lazy or y.is_lazy:
            few = math.comb(self.n, 2) <= _LEAST_GATHERED
            if not (every_pair or few or base.fits_in_memory(self.n * self._row_bytes)):
                return
            if x.is_lazy and y.is_lazy:
                before, after = x.take_beside(y, ALL)
                x, y = MemoryRows(before, x.name), MemoryRows(after, y.name)
        self.geometries = geometry_of(x, workers.silent()), geometry_of(y, workers.silent())

    def sample_size(self) -> int | None:
        """How many pairs to draw by default, or None to check them all."""
        if self.geometries is None:
            return min(_MOST_READ, max(_LEAST_GATHERED, int(base.HELD_BYTES / self._row_bytes)))
        x, y = self.geometries
        width = x.width + y.width
        if math.comb(self.n, 2) * (width + _PAIR_OVERHEAD) <= ALL_PAIRS_WORK:
            return None
        most = _MOST_SAMPLE if x.is_held and y.is_held else _MOST_READ
        count = max(_LEAST_SAMPLE, min(int(_SAMPLE_WORK / (width + 1)), most))
        return count if count < math.comb(self.n, 2) else None

    def _judge(self, pairs: Array) -> Judged:
        if not len(pairs):
            return Judged(Tally(), np.empty(0))
        if self.geometries is not None:
            return _judge_all(*self.geometries, pairs, self._band, self._workers)
        rows, places = np.unique(pairs, return_inverse=True)
        x, y = (
            geometry_of(MemoryRows(points, f"the sample of {side.name}"), self._workers.silent())
            for points, side in zip(
                self._x.take_beside(self._y, rows), (self._x, self._y), strict=True
            )
        )
        tally, ratios = _judge_all(x, y, places.reshape(-1, 2), self._band, self._workers)
        return Judged(tally.renumbered(rows), ratios)

    def check_uniform(self, count: int, seed: int) -> Judged:
        """Check `count` pairs drawn uniformly, with replacement. Only the first ratios are kept."""
        total, kept = Tally(), np.empty(0)
        for part in blocks(count, _DRAWN_AT_ONCE):
            random = np.random.default_rng([seed, 0, part.start])
            tally, ratios = self._judge(uniform_pairs(self.n, length(part), random))
            total, kept = total + tally, kept if part.start else ratios
            self._workers.report(part.stop / count)
        return Judged(total, kept)

    def check_every_pair(self, seed: int) -> tuple[Judged, bool]:
        """Check all pairs. Return also whether the ratios are only those of a uniform sample."""
        assert self.geometries is not None
        (x, y), total = self.geometries, math.comb(self.n, 2)
        if total <= _FEW_PAIRS:
            every = self._judge(np.column_stack(np.triu_indices(self.n, 1)))
            self._workers.report(1)
            return every, False
        affordable = min(total // 200, int(_QUANTILE_WORK / (x.width + y.width + 1)))
        count = min(max(affordable, _LEAST_FOR_QUANTILES), _MOST_FOR_QUANTILES)
        sample = self._judge(uniform_pairs(self.n, count, np.random.default_rng([seed, 0, 0])))
        tally = check_all(x, y, self._band, sample.tally, self._workers)
        return Judged(tally, sample.ratios), True

    def _groups(self) -> Iterator[tuple[Geometry, Geometry, range]]:
        """Yield adjacent rows that are in memory: all at once if they are there already."""
        if self.geometries is None:
            return
        x, y = self.geometries
        if x.is_held and y.is_held:
            yield x, y, range(self.n)
            return
        for rows in blocks(self.n, max(2, min(_GROUP_ROWS, base.height(self._row_bytes)))):
            yield x[rows], y[rows], range(rows.start, rows.stop)

    def check_near(self, seed: int, fingerprints: Callable[[], Fingerprints]) -> tuple[Tally, int]:
        """Check near neighbours in each group, and the closest pairs of all. Return their count."""
        total, count, widest = Tally(), 0, 0
        workers = self._workers.during("checking neighbours")
        for x, y, rows in self._groups():
            pairs = near_pairs(x, y, seed, workers.silent())
            total += _judge_all(x, y, pairs, self._band, workers).tally.renumbered(rows)
            count, widest = count + len(pairs), max(widest, len(rows))
            workers.report(rows.stop / self.n)
        if widest < self.n:
            most = min(_JUDGED_AT_ONCE, self.sample_size() or 1)
            for share in _CLOSE_SHARES:
                close = fingerprints().close_pairs(share, most)
                if close.complete:
                    break
            across = close.rows[np.ptp(close.rows // max(1, widest), axis=1) > 0]
            total, count = total + self._judge(across).tally, count + len(across)
        return total, count
