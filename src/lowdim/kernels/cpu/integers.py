"""Rows rounded to 8 or 16 bits, and their inner products, which are exact.

Rows are packed once into panels, where one load gives the same word of `PANEL` rows. Six queries
meet a panel in registers, so the loop does little but multiply.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from lowdim.kernels.cpu.distances import centre_row
from lowdim.kernels.cpu.jit import In, Out, StridedIn, inlined, kernel, shared
from lowdim.kernels.cpu.lanes import (
    PANEL,
    add_products,
    as_int32,
    converted,
    if_below,
    lane_max,
    load_lanes,
    load_words,
    store_narrowed,
)
from lowdim.kernels.cpu.simd import (
    lane_sum,
    line_lanes,
    load_line,
    load_transposed,
    multiply_add,
    prefetch,
    store,
    zero_like,
)

# What is known of each prepared row. It stands for its values times its unit.
LENGTH, UNIT, ALLOWANCE, ERROR, OFFSET = range(5)
FACTS = 5

LONGEST = 1e30  # squared; float32 does not serve a longer row
BLOCK = 48  # queries whose sums with a panel are held at once, in L1
_CHUNK = 512  # words: so much of a panel stays in L2 while the block passes
_ROOT_OF_INT32 = 46_300  # no two rows of this length have a product that overflows
_LEAST_UNIT = 2.0**-60  # the product of two is a normal float32
_LINE = 16  # float32 values
_ROUNDING = 2.0**-24


@inlined
def _measure(values: In) -> tuple[float, float]:
    """Return the largest magnitude and the squared length."""
    peaks = squares = zero_like(load_line(values, 0))
    for c in range(0, len(values), _LINE):
        line = load_line(values, c)
        square = line * line
        peaks, squares = if_below(peaks, square, square, peaks), squares + square
    return math.sqrt(np.float64(lane_max(peaks))), lane_sum(squares)


@inlined
def _round(
    values: In, factor: np.float32, out: Out, x: In, later_row: int
) -> tuple[int, int, float]:
    """Return the integers' sum, their squared length, and that of what rounding changed.

    Meanwhile it fetches a later row of `x`, as memory would otherwise stand idle.
    """
    changes = zero_like(load_line(values, 0))
    totals = squares = as_int32(changes)
    for c in range(0, len(values), _LINE):
        for step in range(0, _LINE, line_lanes(x)):
            prefetch(x, later_row * x.shape[1] + c + step)
        scaled = load_line(values, c) * factor
        wholes = as_int32(scaled)
        store_narrowed(out, c, wholes)
        change = scaled - converted(wholes, values)
        totals, squares = totals + wholes, squares + wholes * wholes
        changes = multiply_add(change, change, changes)
    return lane_sum(totals), lane_sum(squares), lane_sum(changes)


@kernel
def round_rows(
    x: In, scales: StridedIn, centre: In, values: Out, out: Out, totals: Out, facts: Out
) -> None:
    """Round ``x * scales - centre`` into `out`, and fill in each row's length, unit and error.

    `values` is float32 scratch for one row, padded with zeros to whole lines. A row that is too
    long, or is not finite, becomes zero, with an infinite error.
    """
    width, top = len(values), (1 << 8 * out.itemsize - 1) - 1
    inexact = 1 + (width + 256) * 2 * _ROUNDING  # of a sum of squares in float32
    longest = (_ROOT_OF_INT32 - math.sqrt(width) / 2) / inexact
    ahead = 1 + 512 // width
    for row in range(len(x)):
        centre_row(x[row], scales[row], centre, values)
        peak, squared = _measure(values)
        is_far = not squared < LONGEST
        if is_far:
            for c in range(width):
                values[c] = peak = squared = 0
        norm = math.sqrt(np.float64(squared))
        unit = np.float32(max(peak / top, norm / longest, _LEAST_UNIT))
        totals[row], whole, changed = _round(values, np.float32(1) / unit, out[row], x, row + ahead)
        error = inexact * (unit * math.sqrt(np.float64(changed)) + 4 * _ROUNDING * norm)
        facts[row, LENGTH] = np.float64(unit) * unit * whole
        facts[row, UNIT] = unit
        facts[row, ERROR] = np.inf if is_far else error


@kernel
def pack_panels(words: In, flipped: int, panels: Out) -> None:
    """Turn rows of words, a multiple of eight wide, into panels, with the bits `flipped`."""
    count, stride = panels.shape[1], words.shape[1]
    for panel in range(len(panels)):
        for left in range(0, count, 8):
            for lane in range(0, PANEL, 8):
                columns = load_transposed(words, (panel * PANEL + lane) * stride + left, stride)
                for i in range(8):
                    if left + i < count:
                        at = (panel * count + left + i) * PANEL + lane
                        store(panels, at, columns[i] ^ np.int32(flipped))


@inlined
def _sums_so_far(query: In, left: int, sums: In, place: int) -> Any:
    """A query's last word undoes the 128 that makes a panel's bytes unsigned."""
    own = load_words(sums, place * PANEL)
    return own if left else zero_like(own) + query[len(query) - 1]


@shared
def _multiply_panel(queries: In, first: int, last: int, rows: In, panel: int, sums: Out) -> None:
    own, count, step = rows[panel], rows.shape[1], rows.shape[2]
    for left in range(0, count, _CHUNK):
        for at in range(0, last - first, 6):
            q, end = first + at, last - 1  # a short group repeats its last query
            q0, q1, q2 = queries[q], queries[min(q + 1, end)], queries[min(q + 2, end)]
            q3, q4 = queries[min(q + 3, end)], queries[min(q + 4, end)]
            q5 = queries[min(q + 5, end)]
            s0, s1 = _sums_so_far(q0, left, sums, at), _sums_so_far(q1, left, sums, at + 1)
            s2, s3 = _sums_so_far(q2, left, sums, at + 2), _sums_so_far(q3, left, sums, at + 3)
            s4, s5 = _sums_so_far(q4, left, sums, at + 4), _sums_so_far(q5, left, sums, at + 5)
            # Each group fetches one line of every word in the next chunk, or in the next panel.
            ahead = min(_CHUNK, count) * step + (at // 6 * line_lanes(own)) % step
            for word in range(left, min(left + _CHUNK, count)):
                prefetch(own, word * step + ahead)
                line, w = load_words(own, word * step), np.uintp(word)
                s0, s1 = add_products(s0, line, q0[w]), add_products(s1, line, q1[w])
                s2, s3 = add_products(s2, line, q2[w]), add_products(s3, line, q3[w])
                s4, s5 = add_products(s4, line, q4[w]), add_products(s5, line, q5[w])
            group = s0, s1, s2, s3, s4, s5
            for i in range(6):
                store(sums, (at + i) * PANEL, group[i])


@kernel
def write_products(
    queries: In,
    rows: In,
    query_facts: In,
    row_facts: In,
    sums: Out,
    start: int,
    stop: int,
    out: Out,
) -> None:
    """Set the columns of `out` for some panels to the queries' products with their rows."""
    for panel in range(start, stop):
        units = load_lanes(row_facts, (panel * FACTS + UNIT) * PANEL)
        for first in range(0, len(out), BLOCK):
            last = min(first + BLOCK, len(out))
            _multiply_panel(queries, first, last, rows, panel, sums)
            for query in range(first, last):
                products = converted(load_lanes(sums, (query - first) * PANEL), out) * units
                store(
                    out, query * out.shape[1] + panel * PANEL, products * query_facts[query, UNIT]
                )


@kernel
def multiply_in_order(queries: In, rows: In, sums: Out, out: Out) -> None:
    """Set `out` to the products of float64 queries with panels, which are half as wide."""
    for first in range(0, len(out), BLOCK):
        last = min(first + BLOCK, len(out))
        for panel in range(len(rows)):
            _multiply_panel(queries, first, last, rows, panel, sums)
            for query in range(first, last):
                at = query * out.shape[1] + panel * rows.shape[2]
                store(out, at, load_words(sums, (query - first) * PANEL))


@inlined
def _copy_products(products: In, first: int, last: int, rows: In, panel: int, sums: Out) -> None:
    for query in range(first, last):
        at = query * products.shape[1] + panel * PANEL
        store(sums, (query - first) * PANEL, load_lanes(products, at))


def multiply(queries: In, first: int, last: int, rows: In, panel: int, sums: Out) -> None:
    """In a kernel: set `sums` to the products of up to `BLOCK` queries with a panel.

    If `queries` are floats, they are a tile of products that BLAS has computed already.
    """
    raise TypeError("only kernels can call this")


@overload(multiply, jit_options={"_nrt": False, "forceinline": True}, strict=False)
def _(queries: Any, first: Any, last: Any, rows: Any, panel: Any, sums: Any) -> Any:
    way = _copy_products if isinstance(queries.dtype, types.Float) else _multiply_panel
    return lambda queries, first, last, rows, panel, sums: way(
        queries, first, last, rows, panel, sums
    )
