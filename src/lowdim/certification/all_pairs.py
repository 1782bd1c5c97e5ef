"""Every pair, a tile at a time.

Inner products in float32 give each ratio an interval. Only the pairs whose interval leaves the
verdict or an extreme open are summed directly, so the result is that of a float64 computation.
"""

import itertools
import math
import threading
from typing import Any

import numpy as np

from lowdim.certification.tally import Band, Tally, judge
from lowdim.geometry.distances import Distances
from lowdim.kernels.cpu.intervals import bound_ratios, mark_unsettled
from lowdim.rows.points import FLOAT32, FLOAT64, Array
from lowdim.runtime.blocks import blocks, ceil_div, length
from lowdim.runtime.threads import Task, Workers, serial_blas

TILE = 1280  # rows a side: BLAS is at its peak, and a thread holds about 50 MB
TIE = 1e-10  # a pair that could beat an extreme only by this share is not summed again
_DIRECT_COST = 12  # of a pair summed directly, in pairs of a float64 Gram matrix
_DIRECT_AT_ONCE = 1 << 16


def _unsettled(
    x: Distances, y: Distances, first: slice, second: slice, band: Band, dtype: np.dtype[Any]
) -> tuple[Array, int]:
    """Return the tile's flat positions that need a direct sum, and the others' violations."""
    before, after = x.products(first, second, dtype), y.products(first, second, dtype)
    power = 2 * (after.exponent - before.exponent)
    if abs(power) > 900:  # the two sides' sizes are so far apart that intervals would overflow
        every = np.ones(before.gram.shape, bool)
        return np.flatnonzero(np.triu(every, 1) if first == second else every), 0
    bound_ratios(*before[:3], *after[:3], math.ldexp(1, power), first == second)
    lower, upper = before.gram.ravel(), after.gram.ravel()
    least, most = np.fmin.reduce(upper), np.fmax.reduce(lower)  # certain; NaN is skipped
    marks = np.empty(len(lower), bool)
    violations = mark_unsettled(lower, upper, *band, least * (1 - TIE), most * (1 + TIE), marks)
    for at in (upper == least).argmax(), (lower == most).argmax():
        if not marks[at] and not np.isnan(lower[at]):
            marks[at] = True
            violations -= bool(upper[at] < band.low or lower[at] > band.high)
    return np.flatnonzero(marks), violations


def check_all(x: Distances, y: Distances, band: Band, workers: Workers) -> Tally:
    threads = workers.count(x.n**2 / 2 * (x.width + y.width + 200) * 25e-12)
    sides = max(ceil_div(x.n, TILE), math.ceil(math.sqrt(2 * threads)) if threads > 1 else 1)
    parts = blocks(x.n, ceil_div(x.n, sides))
    total, lock = Tally(), threading.Lock()

    def task(first: slice, second: slice) -> Task:
        nonlocal total
        size = length(first) * length(second) / (2 if first == second else 1)
        positions, violations = _unsettled(x, y, first, second, band, FLOAT32)
        if len(positions) * _DIRECT_COST > size + 64:
            yield 0
            positions, violations = _unsettled(x, y, first, second, band, FLOAT64)
        if len(positions) > 8 * x.n:  # summing them is dearer than hashing every row
            x.expect_duplicates()
            y.expect_duplicates()
        tally = Tally(violations=violations)
        for some in blocks(len(positions), _DIRECT_AT_ONCE):
            down, across = np.divmod(positions[some], length(second))
            tally += judge(x, y, down + first.start, across + second.start, band)
            yield 0
        with lock:
            total += tally
        yield size / (x.n**2 / 2)

    # The half-size tiles on the diagonal come last, which evens out the threads.
    tiles = itertools.chain(itertools.combinations(parts, 2), zip(parts, parts, strict=True))
    with serial_blas():
        workers.run(itertools.starmap(task, tiles), threads)
    return total
