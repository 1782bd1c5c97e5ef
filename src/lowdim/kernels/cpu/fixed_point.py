"""Inner products of float32 rows in 16-bit integers, which x86 multiplies faster than floats.

Each row is scaled to length _LENGTH and rounded. No value then leaves 16 bits, nor any sum 32, so
the sums are exact and all the error is in that rounding, which `error_share` bounds.
"""

import math

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, aligned, reducing, reducing_kernel, shared
from lowdim.kernels.cpu.simd import (
    REGISTER_BYTES,
    add_pair_products,
    as_float32,
    load_transposed,
    load_two_registers,
    store,
    zero_like,
)
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up

_CHUNK = 512  # columns at once: a panel then fits L1
_LENGTH = 32_700
_UNDERFLOW = _CHUNK * float(np.finfo(np.float32).tiny)  # the most that a squared length loses
_PANEL, _GROUP = REGISTER_BYTES // 2, 6  # rows and queries at once: twelve registers hold sums


def error_share(columns: int) -> float:
    """A product is off by at most this share of its two rows' lengths multiplied."""
    moved = math.sqrt(min(columns, _CHUNK)) / 2 / _LENGTH
    return 2.01 * moved


@reducing
def _round_row(values: In, out: Out) -> np.float32:
    """Return what 1 stands for in `out`."""
    total = np.float32(_UNDERFLOW)
    for c in range(len(values)):
        total += values[c] * values[c]
    scale = np.float32(_LENGTH) / np.sqrt(total)
    for c in range(len(values)):
        out[c] = np.int32(np.rint(values[c] * scale))
    return np.float32(np.float32(1) / scale)


@reducing_kernel
def _round_rows(x: In, left: int, right: int, out: Out, units: Out) -> None:
    for row in range(len(x)):
        units[row] = _round_row(x[row, left:right], out[row])


@shared
def _multiply_panel(
    queries: In, query_units: In, panel: In, units: In, add: bool, top: int, edge: Out, out: Out
) -> None:
    count, width = out.shape
    row_units = load_two_registers(units, 0)
    for first in range(0, count, _GROUP):
        q0, q1, q2 = queries[first], queries[first + 1], queries[first + 2]
        q3, q4, q5 = queries[first + 3], queries[first + 4], queries[first + 5]
        s0 = s1 = s2 = s3 = s4 = s5 = zero_like(load_two_registers(panel, 0))
        for pair in range(len(q0)):
            line = load_two_registers(panel, pair * _PANEL)
            s0, s1 = add_pair_products(line, q0[pair], s0), add_pair_products(line, q1[pair], s1)
            s2, s3 = add_pair_products(line, q2[pair], s2), add_pair_products(line, q3[pair], s3)
            s4, s5 = add_pair_products(line, q4[pair], s4), add_pair_products(line, q5[pair], s5)
        sums = s0, s1, s2, s3, s4, s5
        for i in range(_GROUP):
            if first + i >= count:
                break
            products = as_float32(sums[i]) * row_units * query_units[first + i]
            at = (first + i) * width + top
            if top + _PANEL <= width:
                store(out, at, load_two_registers(out, at) + products if add else products)
            else:
                store(edge, 0, products)
                for j in range(width - top):
                    out[first + i, top + j] = edge[j] + (out[first + i, top + j] if add else 0)


@reducing_kernel
def _multiply(
    queries: In,
    query_units: In,
    x: In,
    left: int,
    right: int,
    add: bool,
    rounded: Out,
    pairs: In,
    panel: Out,
    units: Out,
    edge: Out,
    out: Out,
) -> None:
    """`pairs` is `rounded` as int32, and `panel` its transpose."""
    stride = pairs.shape[1]
    for top in range(0, len(x), _PANEL):
        for row in range(min(_PANEL, len(x) - top)):
            units[row] = _round_row(x[top + row, left:right], rounded[row])
        for half in range(0, _PANEL, 8):
            for pair in range(0, stride, 8):
                columns = load_transposed(pairs, half * stride + pair, stride)
                for i in range(8):
                    store(panel, (pair + i) * _PANEL + half, columns[i])
        _multiply_panel(queries, query_units, panel, units, add, top, edge, out)


class Rounded:
    """Some columns of C-ordered queries, ready to multiply on one thread."""

    def __init__(self, queries: In, columns: slice) -> None:
        width, height = length(columns), round_up(len(queries), _GROUP)
        self._chunks = []
        for part in blocks(width, ceil_div(width, ceil_div(width, _CHUNK))):
            values = np.zeros((height, round_up(length(part), 2)), np.int16)
            units, left = np.zeros(height, np.float32), columns.start
            _round_rows(queries, left + part.start, left + part.stop, values, units)
            self._chunks.append((part, values.view(np.int32), units))

    def multiply(self, rows: In, left: int, add: bool, out: Out) -> None:
        """Set or add to `out` the products with the columns of `rows` from `left` on."""
        for part, queries, units in self._chunks:
            rounded = np.zeros((_PANEL, round_up(length(part), 16)), np.int16)
            pairs, (row_units, edge) = rounded.view(np.int32), np.zeros((2, _PANEL), np.float32)
            scratch = rounded, pairs, aligned(pairs.size, np.int32), row_units, edge
            columns = left + part.start, left + part.stop
            _multiply(queries, units, rows, *columns, add or part.start > 0, *scratch, out)
