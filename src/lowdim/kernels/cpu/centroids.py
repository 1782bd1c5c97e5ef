"""The two loops of Lloyd's algorithm that BLAS does not cover."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel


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
    x: In, rows: In, old: In, new: In, scale: float, left: int, right: int, sums: Out
) -> None:
    """Move some columns of `rows` between the clusters' sums. An `old` of -1 is no cluster."""
    for at in range(len(rows)):
        values, gaining = x[rows[at], left:right], sums[new[at], left:right]
        for c in range(len(values)):
            gaining[c] += np.float64(values[c]) * scale
        if old[at] >= 0:
            losing = sums[old[at], left:right]
            for c in range(len(values)):
                losing[c] -= np.float64(values[c]) * scale
