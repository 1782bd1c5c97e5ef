"""Each query's shortlist of rows, and the nearest of those that were measured.

A shortlist holds lower bounds on squared distances, and their rows. Nearly every row fails the
query's limit, so 32 are compared at once and only the bits of those that pass are visited.
"""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, inlined, kernel, shared
from lowdim.kernels.cpu.simd import lanes_below, load32, lowest_bit

LANES = 32
TIE = 1e-10  # a row that could be nearer only by this share is not measured


@inlined
def _limit(furthest: float) -> float:
    return furthest * (1 - TIE) if furthest > 0 else -np.inf


@shared
def _sift(values: Out, rows: Out, at: int, value: float, row: int) -> None:
    """Put an entry into a max-heap, in place of the one `at`."""
    while 2 * at + 1 < len(values):
        child = 2 * at + 1
        child += child + 1 < len(values) and values[child + 1] > values[child]
        if values[child] <= value:
            break
        values[at], rows[at], at = values[child], rows[child], child
    values[at], rows[at] = value, row


@kernel
def collect(
    products: In,
    start: int,
    width: int,
    halves: In,
    lengths: In,
    skipped: In,
    nearest: In,
    bounds: Out,
    rows: Out,
    counts: Out,
) -> None:
    """Shortlist the rows from `start` whose ``lengths + 2 * (halves - products)`` is low enough.

    `products` is flat. It and `halves` run on for LANES values, which are read and ignored.
    """
    for query in range(len(counts)):
        length, count, top = lengths[query], counts[query], query * width
        limit = halves.dtype.type((_limit(nearest[query, 0]) - length) / 2)
        for left in range(0, width, LANES):
            passing = lanes_below(
                load32(halves, start + left) - load32(products, top + left), limit
            )
            while passing:
                at = left + lowest_bit(passing)
                passing &= passing - 1
                if at < width and start + at != skipped[query]:
                    gap = halves[np.uintp(start + at)] - products[np.uintp(top + at)]
                    bounds[query, np.uintp(count)] = length + 2 * np.float64(gap)
                    rows[query, np.uintp(count)] = start + at
                    count += 1
        counts[query] = count


@kernel
def take_lowest(
    most: int, above: int, nearest: In, bounds: Out, rows: Out, counts: Out, pairs: Out
) -> int:
    """Prune the shortlists longer than `above`, and move `most` rows of any still so to `pairs`."""
    taken = 0
    for query in range(len(counts)):
        if counts[query] <= above:
            continue
        own_bounds, own_rows, limit = bounds[query], rows[query], _limit(nearest[query, 0])
        count = counts[query] if limit == np.inf else 0
        for at in range(count, counts[query]):
            bound = own_bounds[at]
            own_bounds[np.uintp(count)], own_rows[np.uintp(count)] = bound, own_rows[at]
            count += bound < limit
        rest = max(0, count - most) if count > above else count
        lowest, lowest_rows = own_bounds[rest:count], own_rows[rest:count]
        if 0 < rest < count:
            for at in range(len(lowest) // 2, -1, -1):
                _sift(lowest, lowest_rows, at, lowest[at], lowest_rows[at])
            for at in range(rest):
                bound, row = own_bounds[at], own_rows[at]
                if bound < lowest[0]:
                    own_bounds[at], own_rows[at] = lowest[0], lowest_rows[0]
                    _sift(lowest, lowest_rows, 0, bound, row)
        for row in lowest_rows:
            pairs[0, taken], pairs[1, taken] = query, row
            taken += 1
        counts[query] = rest
    return taken


@kernel
def admit(queries: In, rows: In, distances: In, nearest: Out, nearest_rows: Out) -> None:
    """Keep each query's least distances, as a max-heap."""
    for pair in range(len(distances)):
        query = queries[pair]
        if distances[pair] < nearest[query, 0]:
            _sift(nearest[query], nearest_rows[query], 0, distances[pair], rows[pair])
