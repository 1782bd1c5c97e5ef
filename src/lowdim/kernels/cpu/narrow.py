"""Dense rows times up to 32 rows of signs: too few to repay a table, and BLAS would pack the data.

The lanes are outputs, so the data is read once, where it lies, at the speed of memory.
"""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedIn, StridedOut, kernel
from lowdim.kernels.cpu.simd import load8, multiply_add, store

ROWS = 6  # at once: as many sums as AVX2 has registers for in float64
_FORTRAN_COLUMNS = 8  # at once: their lines stay in L1 even if they share a set


@kernel
def project_narrow(
    x: StridedIn, words: In, byte_signs: In, scale: float, add: bool, sums: Out, out: StridedOut
) -> None:
    """`sums` is zeroed, with whole groups of ROWS rows and whole vectors of outputs.

    Each sum runs from left to right however the columns are grouped, so order cannot change bits.
    """
    (n, d), width, last = x.shape, sums.shape[1], len(x) - 1
    at_once = d if x.strides[1] <= x.strides[0] or n <= ROWS else _FORTRAN_COLUMNS
    for left in range(0, d, at_once):
        for top in range(0, n, ROWS):
            x0, x1, x2 = x[top], x[min(top + 1, last)], x[min(top + 2, last)]
            x3, x4, x5 = x[min(top + 3, last)], x[min(top + 4, last)], x[min(top + 5, last)]
            for j in range(0, width, 8):
                at = top * width + j
                s0, s1, s2 = load8(sums, at), load8(sums, at + width), load8(sums, at + 2 * width)
                at += 3 * width
                s3, s4, s5 = load8(sums, at), load8(sums, at + width), load8(sums, at + 2 * width)
                for column in range(left, min(left + at_once, d)):
                    c = np.uintp(column)
                    signs = load8(byte_signs, (np.intp(words[c]) >> j & 255) * 8)
                    s0, s1 = multiply_add(signs, x0[c], s0), multiply_add(signs, x1[c], s1)
                    s2, s3 = multiply_add(signs, x2[c], s2), multiply_add(signs, x3[c], s3)
                    s4, s5 = multiply_add(signs, x4[c], s4), multiply_add(signs, x5[c], s5)
                totals = s0, s1, s2, s3, s4, s5
                for i in range(ROWS):
                    store(sums, (top + i) * width + j, totals[i])
    factor = out.dtype.type(scale)
    for row in range(n):
        for j in range(out.shape[1]):
            out[row, j] = out[row, j] + sums[row, j] * factor if add else sums[row, j] * factor
