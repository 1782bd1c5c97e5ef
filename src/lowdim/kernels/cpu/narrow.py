"""Dense rows times up to 32 rows of signs: too few to repay a table, and BLAS would pack the data.

The data is read once, where it lies. The lanes are outputs or, in Fortran order, rows. Either way
each sum runs from left to right, so the order cannot change bits.
"""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedIn, StridedOut, aligned, inlined, kernel
from lowdim.kernels.cpu.simd import load8, load_wide, multiply_add, prefetch, store, wide_lanes
from lowdim.runtime.blocks import round_up

PANEL = 16  # rows: whole vectors of any width
_ROWS = 6  # at once: as many sums as AVX2 has registers for in float64
_FORTRAN_COLUMNS = 8  # at once: their lines stay in L1 even if they share a set


@inlined
def _deliver(sums: StridedIn, scale: float, add: bool, out: StridedOut) -> None:
    factor = out.dtype.type(scale)
    for row in range(len(out)):
        for j in range(out.shape[1]):
            out[row, j] = out[row, j] + sums[row, j] * factor if add else sums[row, j] * factor


@kernel
def _project_rows(
    x: StridedIn, words: In, byte_signs: In, scale: float, add: bool, sums: Out, out: StridedOut
) -> None:
    """`sums` is zeroed, with whole groups of _ROWS rows and whole vectors of outputs."""
    (n, d), width, last = x.shape, sums.shape[1], len(x) - 1
    at_once = d if x.strides[1] <= x.strides[0] or n <= _ROWS else _FORTRAN_COLUMNS
    for left in range(0, d, at_once):
        for top in range(0, n, _ROWS):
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
                for i in range(_ROWS):
                    store(sums, (top + i) * width + j, totals[i])
    _deliver(sums, scale, add, out)


@inlined
def _load_four(sums: Out, at: int, step: int) -> tuple[Any, ...]:
    a, b = load_wide(sums, at), load_wide(sums, at + step)
    return a, b, load_wide(sums, at + 2 * step), load_wide(sums, at + 3 * step)


@kernel
def _project_fortran(
    x: StridedIn, words: In, byte_signs: In, scale: float, add: bool, sums: Out, out: StridedOut
) -> None:
    """The same for whole panels of adjacent rows. `sums` is (outputs, a little over the rows)."""
    (n, d), (width, stride), across = x.shape, sums.shape, x.strides[1] // x.itemsize
    for left in range(0, d, _FORTRAN_COLUMNS):
        for top in range(0, n, wide_lanes(x)):
            for j in range(0, width, 8):
                at = j * stride + top
                s0, s1, s2, s3 = _load_four(sums, at, stride)
                s4, s5, s6, s7 = _load_four(sums, at + 4 * stride, stride)
                for column in range(left, min(left + _FORTRAN_COLUMNS, d)):
                    prefetch(x, (column + _FORTRAN_COLUMNS) * across + top)
                    rows = load_wide(x, column * across + top)
                    signs = byte_signs[(np.intp(words[np.uintp(column)]) >> j & 255) * 8 :]
                    s0, s1 = multiply_add(rows, signs[0], s0), multiply_add(rows, signs[1], s1)
                    s2, s3 = multiply_add(rows, signs[2], s2), multiply_add(rows, signs[3], s3)
                    s4, s5 = multiply_add(rows, signs[4], s4), multiply_add(rows, signs[5], s5)
                    s6, s7 = multiply_add(rows, signs[6], s6), multiply_add(rows, signs[7], s7)
                totals = s0, s1, s2, s3, s4, s5, s6, s7
                for i in range(8):
                    store(sums, at + i * stride, totals[i])
    _deliver(sums.T, scale, add, out)


def project(x: StridedIn, words: In, signs: In, scale: float, add: bool, out: StridedOut) -> None:
    """Set or add to `out` the product with the signs that `words` spell, a word for each column."""
    width, common = round_up(out.shape[1], 8), (words, signs, scale, add)
    repays_turning = x.strides[0] == x.itemsize < x.strides[1] and x.shape[1] >= 8 * width
    turned = len(x) // PANEL * PANEL if repays_turning else 0
    if turned:
        sums = aligned(width * (turned + PANEL), out.dtype).reshape(width, -1)
        sums.fill(0)
        _project_fortran(x[:turned], *common, sums, out[:turned])
    if turned < len(x):
        sums = np.zeros((round_up(len(x) - turned, _ROWS), width), out.dtype)
        _project_rows(x[turned:], *common, sums, out[turned:])
