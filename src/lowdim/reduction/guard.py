"""The guard against rounding.

An image is off by a small share of its row's length. That matters only to *fragile* pairs, whose
distance is tiny beside their lengths. The guard seeks them, and measures what rounding does.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from lowdim.errors import InputError, OutputOverflowError, RoundingError
from lowdim.geometry.fingerprints import Fingerprints, hashes_of
from lowdim.maps.applying import project
from lowdim.maps.identity import Identity
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.planning.solve import plan
from lowdim.reduction import rounding
from lowdim.rows import base
from lowdim.rows.base import Rows, Sink
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT32, FLOAT64, Array, Points
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_FRAGILE = 32  # a pair is fragile if it is closer than this many rounding errors over eps
_LEAST_MEASURED, _SAMPLED = 1024, 256  # pairs: of a whole list, and of one that was cut short
_TIGHTEST_EPS, _LOOSEST_EPS = 0.01, 0.5  # where none was stated
_BATCH_BYTES = 1 << 22
_HEADROOM = 16  # a sum may be this many times its row's length


class Promise(NamedTuple):
    """The eps that rounding is held against."""

    eps: float
    is_binding: bool  # it was asked for, so breaking it is an error

    @classmethod
    def of(cls, plan: Plan, is_binding: bool) -> "Promise":
        return cls(plan.eps or _LOOSEST_EPS, is_binding)

    @classmethod
    def of_map(cls, projection: Projection, is_binding: bool) -> "Promise":
        """A saved random map has no eps. None that it was planned for is below one pair's."""
        if projection.fit is not None or projection.family == Identity.name:
            return cls(getattr(projection.fit, "eps", None) or _LOOSEST_EPS, is_binding)
        eps = plan(2, projection.d, k=projection.k, family=projection.family).eps
        return cls(min(max(eps or 1, _TIGHTEST_EPS), _LOOSEST_EPS), is_binding)


def _failure(pair: Array, ratio: float, dtype: np.dtype[Any], eps: float) -> RoundingError:
    first, second = sorted(map(int, pair))
    message = (
        f"rows {first} and {second} differ too little for {dtype} rounding at the size of their "
        f"values, so eps = {eps:.4g} cannot be kept; subtract the column means, or merge "
        "near-duplicates"
    )
    return RoundingError(message, (first, second), float(ratio))


def _windows(k: int, eps: float, dtype: np.dtype[Any]) -> list[float]:
    """Errors, as shares of a distance, that make a pair fragile. Later ones find fewer pairs."""
    worst_case, typical = eps / _FRAGILE, rounding.tolerable_error(k, eps)
    # Past float64 there is only refusal, so it gets the benefit of what was measured.
    return [worst_case, typical] + ([4 * typical, 16 * typical] if dtype == FLOAT64 else [])


class _Fetched(NamedTuple):
    pairs: Array
    points: Points
    places: Array  # of the pairs' rows among `points`


def _fetch(rows: Rows, pairs: Array) -> _Fetched:
    if rows.held is not None:
        return _Fetched(pairs, rows.held, pairs)
    numbers, places = np.unique(pairs, return_inverse=True)
    return _Fetched(pairs, rows.take(numbers), places.reshape(-1, 2))


def _has_hash(wanted: Array, block: Points) -> Array:
    """Mark the first row with each of the `wanted` hashes."""
    hashes, firsts = np.unique(hashes_of(block), return_index=True)
    marks = np.zeros(block.shape[0], bool)
    marks[firsts[np.isin(hashes, wanted)]] = True
    return marks


def _fetch_close(rows: Rows, pairs: Array, pairs_hashes: Array) -> _Fetched:
    """Lazy rows may come in another order each time. They are then found by their hashes."""
    fetched = _fetch(rows, pairs)
    if not rows.is_lazy or np.array_equal(hashes_of(fetched.points)[fetched.places], pairs_hashes):
        return fetched
    wanted = np.unique(pairs_hashes)
    numbers, points = rows.find(functools.partial(_has_hash, wanted))
    hashes, firsts = np.unique(hashes_of(points), return_index=True)
    if len(hashes) < len(wanted):
        raise InputError(f"{rows.name} has other rows each time it is computed; persist it first")
    places = firsts[hashes.searchsorted(pairs_hashes)]
    return _Fetched(numbers[places], points, places)


class Guard:
    """Watches over one set of rows. They are read once for each precision."""

    def __init__(self, rows: Rows, workers: Workers) -> None:
        self._rows, self._workers = rows, workers.during("checking the rounding")
        self._prints: dict[np.dtype[Any], Fingerprints] = {}

    def _start(self, projection: Projection) -> Fingerprints:
        dtype = projection.dtype_for(self._rows.dtype)
        self._prints.clear()  # the next need their memory
        self._prints[dtype] = Fingerprints(self._rows, dtype, rounding.gain(projection))
        return self._prints[dtype]

    def fingerprints(self, projection: Projection) -> Fingerprints:
        known = self._prints.get(projection.dtype_for(self._rows.dtype))
        if known is not None and known.count == self._rows.shape[0]:
            return known
        return self._start(projection).read(self._rows, self._workers)

    def project(self, projection: Projection, into: Sink | None) -> Rows:
        """Return the images. A file's blocks are fingerprinted as they pass, sparing a reading."""
        rows = self._rows
        if rows.held is not None or rows.is_lazy or not self._applies(projection):
            return project(projection, rows, self._workers, into)
        prints = self._start(projection)

        def also(block: Points, workers: Workers) -> None:
            prints.read(MemoryRows(block), workers)

        return project(projection, rows, self._workers, into, also)

    def _applies(self, projection: Projection) -> bool:
        return projection.family != Identity.name and self._rows.shape[0] > 1

    def review(self, projection: Projection, promise: Promise) -> tuple[str, ...]:
        """`require`, but float64's failure is only returned if the promise is not binding."""
        try:
            self.require(projection, promise.eps)
        except RoundingError as error:
            if promise.is_binding or projection.dtype_for(self._rows.dtype) == FLOAT32:
                raise
            return (f"Not every distance is kept: {error}.",)
        return ()

    def require(
        self, projection: Projection, eps: float, suspect: tuple[int, int] | None = None
    ) -> None:
        """Raise RoundingError unless this precision serves every pair, `suspect` first of all."""
        rows, dtype = self._rows, projection.dtype_for(self._rows.dtype)
        if not self._applies(projection):
            return
        if suspect is not None and not rows.is_lazy:
            self._require_kept(projection, eps, _fetch(rows, np.array([suspect])))
        prints = self.fingerprints(projection)
        if dtype == FLOAT32 and prints.longest * _HEADROOM > float(np.finfo(dtype).max):
            raise OutputOverflowError(f"the sums of {rows.name} overflow float32")
        most = max(rows.shape[0], _LEAST_MEASURED)
        if rows.held is None:  # their rows are fetched in one reading
            most = min(most, max(16, base.height(rows.row_bytes)))
        error = rounding.error_share(prints.most_terms, rows.is_sparse, projection.k, dtype)
        for turn, window in enumerate(_windows(projection.k, eps, dtype)):
            close = prints.close_pairs(error / window, most if turn else min(most, _LEAST_MEASURED))
            some = slice(None if close.complete else _SAMPLED)
            if len(close.rows):
                fetched = _fetch_close(rows, close.rows[some], close.hashes[some])
                self._require_kept(projection, eps, fetched)
            if close.complete:
                return
        raise _failure(close.rows[0], math.nan, dtype, eps)

    def _require_kept(self, projection: Projection, eps: float, fetched: _Fetched) -> None:
        dtype, workers = projection.dtype_for(self._rows.dtype), self._workers.silent()
        pairs, points, places = fetched
        at_once = max(16, int(_BATCH_BYTES / (self._rows.row_bytes + 8 * projection.k)))
        for some in blocks(len(pairs), at_once):
            first, second = points[places[some, 0]], points[places[some, 1]]
            ratios, spoiled = rounding.measure(projection, dtype, first, second, eps, workers)
            if spoiled.any():
                at = spoiled.argmax()
                raise _failure(pairs[some][at], ratios[at], dtype, eps)
