"""Squared distances and inner products of rows, summed in float64."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel, reducing_kernel


@reducing_kernel
def sum_squared_differences(x: In, first: In, second: In, out: Out) -> None:
    for pair in range(len(out)):
        a, b, total = x[first[pair]], x[second[pair]], 0.0
        for c in range(len(a)):
            difference = np.float64(a[c]) - np.float64(b[c])
            total += difference * difference
        out[pair] = total


@kernel
def sum_squared_differences_sparse(
    indptr: In, columns: In, values: In, first: In, second: In, out: Out
) -> None:
    """The same for sorted CSR rows, by merging them."""
    for pair in range(len(out)):
        a, a_end = indptr[first[pair]], indptr[first[pair] + 1]
        b, b_end = indptr[second[pair]], indptr[second[pair] + 1]
        total = 0.0
        while a < a_end or b < b_end:
            take_a = a < a_end and (b == b_end or columns[a] <= columns[b])
            take_b = b < b_end and (a == a_end or columns[b] <= columns[a])
            difference = (values[a] if take_a else 0.0) - (values[b] if take_b else 0.0)
            total += difference * difference
            a, b = a + take_a, b + take_b
        out[pair] = total


@kernel
def centre_rows(x: In, left: int, centre: In, scale: float, out: Out) -> None:
    """Set `out` to ``(x - centre) * scale`` from column `left` on, rounding once."""
    for row in range(len(out)):
        source, target = x[row, left:], out[row]
        for c in range(len(centre)):
            target[c] = (np.float64(source[c]) - centre[c]) * scale


@reducing_kernel
def add_squared_lengths(x: In, totals: Out) -> None:
    for row in range(len(x)):
        values, total = x[row], 0.0
        for c in range(len(values)):
            total += np.float64(values[c]) * np.float64(values[c])
        totals[row] += total


@kernel
def add_sparse_products(a: In, a_values: In, b: In, b_values: In, gram: Out) -> None:
    """Add the inner products of two blocks, each a list of (column, row) sorted by column."""
    start = 0
    for i in range(len(a)):
        while start < len(b) and b[start, 0] < a[i, 0]:
            start += 1
        target, value, j = gram[a[i, 1]], a_values[i], start
        while j < len(b) and b[j, 0] == a[i, 0]:
            target[np.uintp(b[j, 1])] += value * b_values[j]
            j += 1
