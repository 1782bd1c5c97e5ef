"""Each row's nearest in its leaf of a random tree, for rows of a few coordinates."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, reducing, reducing_kernel
from lowdim.kernels.cpu.simd import (
    lanes_below,
    line_lanes,
    load_wide,
    lowest_bit,
    prefetch,
    store,
    wide_lanes,
    zero_like,
)

_AHEAD = 12  # rows fetched early, as they lie scattered
LEAF = 256  # rows, at most, in whole pairs of vectors
SKETCH = 32  # coordinates of a row


@reducing
def _along(points: In, row: int, origin: int, chord: In) -> float:
    total = 0.0
    for c in range(SKETCH):
        total += (points[row, c] - points[origin, c]) * chord[c]
    return total


@reducing
def _gap(points: In, a: int, b: int) -> float:
    total = 0.0
    for c in range(SKETCH):
        total += abs(points[a, c] - points[b, c])
    return total


@reducing
def _split(points: In, members: Out, chord: Out) -> int:
    """Cut across the chord of two members, at a third, and return the size of the first side.

    The members start in random order, so any are a random choice.
    """
    count = len(members)
    origin, one_end, other_end = members[count // 2], members[count // 4], members[count * 3 // 4]
    for c in range(SKETCH):
        chord[c] = points[one_end, c] - points[other_end, c]
    below = 0
    for at in range(count):
        row, later = members[at], members[min(at + _AHEAD, count - 1)]
        for c in range(0, SKETCH, line_lanes(points)):
            prefetch(points, later * SKETCH + c)
        is_below = _along(points, row, origin, chord) < 0
        members[at], members[below] = members[below], row
        below += is_below
    return below if below else count // 2


@reducing
def _search_leaf(points: In, members: In, local: Out, gaps: Out, nearest: Out) -> None:
    count, largest, lanes = len(members), 1e-300, wide_lanes(local)
    for row in members:
        for c in range(SKETCH):
            largest = max(largest, abs(points[row, c] - points[members[0], c]))
    for at, row in enumerate(members):  # near 1 in size, and so safe in float32
        for c in range(SKETCH):
            local[c, at] = (points[row, c] - points[members[0], c]) / largest
    for at in range(count):
        least, best = np.float32(np.inf), at
        for left in range(0, count, 2 * lanes):
            low = high = zero_like(load_wide(local, 0))
            for c in range(SKETCH):
                a = load_wide(local, c * LEAF + left) - local[c, at]
                b = load_wide(local, c * LEAF + left + lanes) - local[c, at]
                low, high = low + a * a, high + b * b
            nearer = lanes_below(low, least) | lanes_below(high, least) << lanes
            store(gaps, 0, low)
            store(gaps, lanes, high)
            while nearer:
                lane = lowest_bit(nearer)
                nearer &= nearer - 1
                if gaps[lane] < least and left + lane < count and left + lane != at:
                    least, best = gaps[lane], left + lane
        row, found = members[at], members[best]
        if nearest[row] == row or _gap(points, row, found) < _gap(points, row, nearest[row]):
            nearest[row] = found


@reducing_kernel
def find_nearest(
    points: In, order: Out, ends: Out, chord: Out, local: Out, gaps: Out, nearest: Out
) -> None:
    """Improve `nearest` for the rows in `order`, which is random. `ends` is room for a stack."""
    start, depth = 0, 0
    ends[0] = len(order)
    while depth >= 0:
        members = order[start : ends[depth]]
        if len(members) > LEAF and depth + 1 < len(ends):
            ends[depth + 1] = start + _split(points, members, chord)
            depth += 1
        else:
            _search_leaf(points, members[:LEAF], local, gaps, nearest)
            start, depth = ends[depth], depth - 1
