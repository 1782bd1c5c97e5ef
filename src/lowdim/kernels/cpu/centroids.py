"""The loops of Lloyd's algorithm that BLAS does not cover."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel
from lowdim.kernels.cpu.simd import line_lanes, load8, multiply_add, prefetch, store

_AHEAD = 24  # non-zeros: about as many misses as a core keeps in flight


@kernel
def multiply_sparse(indptr: In, columns: In, values: In, by_column: In, out: Out) -> None:
    """Add to `out` some CSR rows times `by_column`, whose rows are rarely in cache."""
    count, last = by_column.shape[1], indptr[-1] - 1
    for row in range(len(out)):
        for at in range(indptr[row], indptr[row + 1]):
            later = columns[np.uintp(min(at + _AHEAD, last))] * count
            for c in range(0, min(count, 32) + line_lanes(by_column) - 1, line_lanes(by_column)):
                prefetch(by_column, later + c)
            column, value = columns[np.uintp(at)], values[np.uintp(at)]
            for c in range(0, count & ~7, 8):
                own, total = load8(by_column, column * count + c), load8(out, row * count + c)
                store(out, row * count + c, multiply_add(own, value, total))
            for c in range(count & ~7, count):
                out[row, np.uintp(c)] += value * by_column[np.uintp(column), np.uintp(c)]


@kernel
def pick_centres(products: In, halves: In, labels: Out, scores: Out) -> None:
    """For each column of `products`, find the row where ``halves - products`` is least.

    Points run along the vectors, so there is no horizontal minimum and no branch.
    """
    for point in range(len(labels)):
        labels[point], scores[point] = 0, np.inf
    for centre in range(len(halves)):
        own, half, label = products[centre], halves[centre], np.int32(centre)
        for point in range(len(labels)):
            score, best, previous = half - own[point], scores[point], labels[point]
            labels[point] = label if score < best else previous
            scores[point] = score if score < best else best


@kernel
def move_rows(
    x: In, rows: In, old: In, new: In, scales: In, left: int, right: int, sums: Out
) -> None:
    """Move some columns of `rows` between the clusters' sums. An `old` of -1 is no cluster."""
    for at in range(len(rows)):
        values, gaining = x[rows[at], left:right], sums[new[at], left:right]
        scale = scales[at]
        for c in range(len(values)):
            gaining[c] += np.float64(values[c]) * scale
        if old[at] >= 0:
            losing = sums[old[at], left:right]
            for c in range(len(values)):
                losing[c] -= np.float64(values[c]) * scale
