"""Each query's shortlist of rows, and the nearest of those that were measured.

A shortlist holds lower bounds on squared distances, and their rows. A row whose bound reaches its
query's limit cannot be a neighbour.
"""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel, shared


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
    queries: In,
    found: In,
    estimates: In,
    slacks: In,
    top: int,
    skipped: In,
    ceilings: Out,
    spare: Out,
    limits: Out,
    bounds: Out,
    rows: Out,
    counts: Out,
) -> None:
    """Shortlist the pairs `found` among the rows from `top`.

    `ceilings` are max-heaps of each query's least upper bounds, or empty if there are none.
    """
    for pair in range(len(queries)):
        query, row = queries[pair], top + found[pair]
        estimate, slack = np.float64(estimates[pair]), np.float64(slacks[pair])
        if row == skipped[query] or estimate - slack >= limits[query]:
            continue
        bounds[query, counts[query]], rows[query, counts[query]] = estimate - slack, row
        counts[query] += 1
        if ceilings.shape[1] and estimate + slack < ceilings[query, 0]:
            _sift(ceilings[query], spare, 0, estimate + slack, row)
            limits[query] = min(limits[query], np.nextafter(ceilings[query, 0], np.inf))


@kernel
def take_lowest(
    most: int, above: int, limits: In, bounds: Out, rows: Out, counts: Out, pairs: Out
) -> int:
    """Prune the shortlists longer than `above`, and move `most` rows of any still so to `pairs`."""
    taken = 0
    for query in range(len(counts)):
        if counts[query] <= above:
            continue
        own_bounds, own_rows, limit = bounds[query], rows[query], limits[query]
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
def admit(
    queries: In,
    rows: In,
    distances: In,
    tie: float,
    floor: float,
    limits: Out,
    nearest: Out,
    nearest_rows: Out,
) -> None:
    """Keep each query's least distances, as a max-heap. A row must beat them by the share `tie`.

    No distance is below `floor`.
    """
    for pair in range(len(distances)):
        query = queries[pair]
        if distances[pair] < nearest[query, 0]:
            _sift(nearest[query], nearest_rows[query], 0, distances[pair], rows[pair])
            furthest = nearest[query, 0]
            limit = min(limits[query], furthest - tie * abs(furthest))
            limits[query] = limit if furthest > floor else -np.inf
