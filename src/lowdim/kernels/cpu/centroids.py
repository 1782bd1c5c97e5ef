"""The loops of k-means over its clusters' sums and sizes."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedOut, kernel
from lowdim.kernels.cpu.simd import line_lanes, prefetch

_ROWS_AHEAD = 2


@kernel
def add_rows(x: In, rows: In, targets: In, factors: In, left: int, right: int, sums: Out) -> None:
    """Add some columns of `rows`, each times its factor, to the `targets` among the sums."""
    for at in range(len(rows)):
        later = rows[min(at + _ROWS_AHEAD, len(rows) - 1)]
        for c in range(left, min(right, left + 1024), line_lanes(x)):
            prefetch(x, later * x.shape[1] + c)
        values, target, factor = x[rows[at], left:right], sums[targets[at], left:right], factors[at]
        for c in range(len(values)):
            target[c] += np.float64(values[c]) * factor


@kernel
def add_sparse_rows(
    indptr: In, columns: In, values: In, rows: In, targets: In, factors: In, sums: StridedOut
) -> None:
    for at in range(len(rows)):
        for place in range(indptr[rows[at]], indptr[rows[at] + 1]):
            sums[targets[at], columns[place]] += values[place] * factors[at]


@kernel
def move_eagerly(
    labels: Out, squares: In, runners_up: In, second_squares: In, old: In, weights: In, sizes: In
) -> float:
    """Give a row that would stay to its second centre, if that pays once both centres follow.

    Return the sum of those gains.
    """
    total = 0.0
    for row in range(len(labels)):
        weight, own, other = weights[row], sizes[labels[row]], sizes[runners_up[row]]
        leaving = squares[row] * own * (other + weight)
        joining = second_squares[row] * other * (own - weight)
        if leaving > joining and labels[row] == old[row] != runners_up[row] and own > 1.5 * weight:
            labels[row] = runners_up[row]
            total += weight * (leaving - joining) / ((own - weight) * (other + weight))
    return total
