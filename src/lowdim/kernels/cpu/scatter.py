"""Sparse rows times a stored tile, added in place (SciPy would allocate an output a tile)."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedOut, kernel
from lowdim.kernels.cpu.simd import load8, multiply_add, store, zero_like

RUN = 32  # outputs summed in registers; tiles are padded to a multiple of it


@kernel
def add_images(
    cursors: Out,
    ends: In,
    columns: In,
    values: In,
    first: int,
    images: In,
    sums: Out,
    out: StridedOut,
) -> None:
    """Add to each row its non-zeros in the columns from `first` that `images` covers.

    Each row's cursor moves past those, so that the next tile starts there.
    """
    width, limit = images.shape[1], first + len(images)
    for row in range(len(out)):
        start = end = cursors[row]
        while end < ends[row] and columns[np.uintp(end)] < limit:
            end += 1
        if start == end:
            continue
        cursors[row] = end
        own_columns, weights = columns[start:end], values[start:end]
        for j in range(0, width, RUN):
            a = b = c = d = zero_like(load8(images, 0))
            for i in range(len(weights)):
                at, weight = (own_columns[i] - first) * width + j, weights[i]
                a = multiply_add(load8(images, at), weight, a)
                b = multiply_add(load8(images, at + 8), weight, b)
                c = multiply_add(load8(images, at + 16), weight, c)
                d = multiply_add(load8(images, at + 24), weight, d)
            parts = a, b, c, d
            for i in range(4):
                store(sums, j + 8 * i, parts[i])
        down = row * (out.strides[0] // out.itemsize)
        for j in range(0, out.shape[1] & ~7, 8):
            store(out, down + j, load8(out, down + j) + load8(sums, j))
        for j in range(out.shape[1] & ~7, out.shape[1]):
            out[row, j] += sums[j]
