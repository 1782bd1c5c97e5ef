"""Dense rows times a matrix of signs, by table look-up.

Six input columns have only 64 signed sums. Tabulated for a panel of rows that fills a cache line
(16 of float32), one vector load and add replaces six multiply-adds.

A *code* is one byte: the table entry that one output takes from one group of columns. Codes are
laid out as (step, run of 32 outputs, table, output in the run).
"""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedIn, StridedOut, inlined, kernel
from lowdim.kernels.cpu.simd import (
    line_lanes,
    load8,
    load_line,
    load_transposed,
    multiply_add,
    pick,
    prefetch,
    store,
)

TABLES = 6  # per pass over the sums: 24 KiB, which leaves room in a 32 KiB L1
GROUP = 6  # columns per table; 7 wins only above 4,096 outputs, 5 only below 512
ENTRIES = 1 << GROUP
RUN = 32  # outputs per Philox word
STAGED = 4 * TABLES * GROUP  # columns transposed at once: whole steps and whole vectors

# Row c, lane e: the sign of column c in entry e of a half table.
_HALF_SIGNS = ((np.arange(8) >> np.arange(3)[:, None] & 1) * 2 - 1).astype(np.float32)


@inlined
def _stage(x: StridedIn, top: int, left: int, staged: Out) -> None:
    """Copy a panel of `x` so that each column is one line. Beyond `x` it holds zeros."""
    lanes = line_lanes(staged)
    rows, columns = min(lanes, x.shape[0] - top), min(STAGED, x.shape[1] - left)
    down, across = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    done_rows = done_columns = 0
    if rows < lanes or columns < STAGED:
        for i in range(STAGED * lanes):
            staged[i] = 0
    if across == 1:
        done_rows, done_columns = rows & ~7, columns & ~7
        for r in range(0, done_rows, 8):
            for c in range(0, done_columns, 8):
                block = load_transposed(x, (top + r) * down + left + c, down)
                for i in range(8):
                    store(staged, (c + i) * lanes + r, block[i])
    elif down == 1 and rows == lanes:
        done_rows, done_columns = rows, columns
        for c in range(columns):
            store(staged, c * lanes, load_line(x, (left + c) * across + top))
    for r in range(rows):
        for c in range(done_columns if r < done_rows else 0, columns):
            staged[np.uintp(c * lanes + r)] = x[np.uintp(top + r), np.uintp(left + c)]


@inlined
def _fetch_ahead(x: StridedIn, top: int, left: int, lanes: int) -> None:
    """Start loading the columns of a later step: too many streams for the hardware to spot."""
    down, across = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    if left >= x.shape[1]:
        top, left = top + lanes, left - x.shape[1]
    if across == 1:
        for r in range(top, top + lanes):
            for c in range(left, left + TABLES * GROUP, lanes):
                prefetch(x, r * down + c)
    else:
        for c in range(left, left + TABLES * GROUP):
            prefetch(x, c * across + top + lanes - 1)


@inlined
def _signed_sums(staged: Out, column: int) -> tuple[Any, ...]:
    """The eight sums of three columns; bit c of the position gives column c a plus."""
    lanes = line_lanes(staged)
    at = column * lanes
    a, b, c = (
        load_line(staged, at),
        load_line(staged, at + lanes),
        load_line(staged, at + 2 * lanes),
    )
    mm, pm, mp, pp = a * -1 - b, a - b, b - a, a + b
    return mm - c, pm - c, mp - c, pp - c, mm + c, pm + c, mp + c, pp + c


@inlined
def _tabulate_signs(staged: Out, first: int, tables: Out, table: int) -> None:
    lanes = line_lanes(tables)
    low, high = _signed_sums(staged, first), _signed_sums(staged, first + 3)
    for i in range(8):
        for j in range(8):
            store(tables, (table * ENTRIES + i * 8 + j) * lanes, low[j] + high[i])


@inlined
def _add_one(words: tuple[int, ...], byte: int, tables: Out, sums: Out, first: int) -> None:
    lanes = line_lanes(tables)
    total = load_line(tables, (words[0] >> 8 * byte & 127) * lanes)
    for t in range(1, TABLES):
        total = total + load_line(tables, (t * ENTRIES + (words[t] >> 8 * byte & 127)) * lanes)
    at = (first + byte) * lanes
    store(sums, at, load_line(sums, at) + total)


@inlined
def _add_entries(codes: In, step: int, tables: Out, sums: Out) -> None:
    """Add each output's entries to its sum. Codes come eight to a word, as loads are the limit."""
    for eighth in range(codes.shape[1] * RUN // 8):
        c, part, first = codes[step, eighth >> 2], eighth & 3, 8 * eighth
        words = c[0, part], c[1, part], c[2, part], c[3, part], c[4, part], c[5, part]
        # Unrolled by hand: constant shifts save a third of the integer work.
        _add_one(words, 0, tables, sums, first)
        _add_one(words, 1, tables, sums, first)
        _add_one(words, 2, tables, sums, first)
        _add_one(words, 3, tables, sums, first)
        _add_one(words, 4, tables, sums, first)
        _add_one(words, 5, tables, sums, first)
        _add_one(words, 6, tables, sums, first)
        _add_one(words, 7, tables, sums, first)


@inlined
def _deliver(sums: Out, scale: Any, add: bool, out: StridedOut, top: int) -> None:
    """Write the scaled sums to a panel of `out`, whose rows are contiguous, or add them to it."""
    lanes = line_lanes(sums)
    rows, k, down = min(lanes, len(out) - top), out.shape[1], out.strides[0] // out.itemsize
    for r in range(0, rows & ~7, 8):
        for j in range(0, k & ~7, 8):
            block = load_transposed(sums, j * lanes + r, lanes)
            for i in range(8):
                at = (top + r + i) * down + j
                store(out, at, load8(out, at) + block[i] * scale if add else block[i] * scale)
    for r in range(rows):
        for j in range(k & ~7 if r < rows & ~7 else 0, k):
            value = sums[np.uintp(j * lanes + r)] * scale
            out[top + r, j] = out[top + r, j] + value if add else value


@kernel
def project_panels(
    x: StridedIn, codes: In, scale: float, add: bool, scratch: Out, out: StridedOut
) -> None:
    """Multiply `x` by the coded matrix. `codes` is viewed as int64."""
    lanes, width = line_lanes(scratch), TABLES * GROUP
    tables, staged = scratch, scratch[TABLES * ENTRIES * lanes :]
    sums = staged[STAGED * lanes :]
    for top in range(0, len(x), lanes):
        for i in range(codes.shape[1] * RUN * lanes):
            sums[i] = 0
        for step in range(len(codes)):
            first = step * width % STAGED
            if first == 0:
                _stage(x, top, step * width, staged)
            _fetch_ahead(x, top, step * width + STAGED, lanes)
            for table in range(TABLES):
                _tabulate_signs(staged, first + table * GROUP, tables, table)
            _add_entries(codes, step, tables, sums)
        _deliver(sums, out.dtype.type(scale), add, out, top)


def scratch_lines(outputs: int) -> int:
    """The cache lines of scratch space that the kernels need for this many outputs."""
    return TABLES * ENTRIES + STAGED + outputs + RUN


@inlined
def _half_table(values: Out, first: int) -> Any:
    """`_signed_sums` of one row, as the lanes of one vector."""
    total = load8(_HALF_SIGNS, 0) * values[np.uintp(first)]
    total = multiply_add(load8(_HALF_SIGNS, 8), values[np.uintp(first + 1)], total)
    return multiply_add(load8(_HALF_SIGNS, 16), values[np.uintp(first + 2)], total)


@inlined
def _pick_entries(halves: Out, codes: In, at: int, table: int) -> Any:
    code = load8(codes, at + table * RUN)
    return pick(load8(halves, 16 * table), code, 0) + pick(load8(halves, 16 * table + 8), code, 3)


@kernel
def project_singly(
    x: StridedIn, codes: In, scale: float, add: bool, scratch: Out, out: StridedOut
) -> None:
    """`project_panels` for a few float32 rows, which would leave most of a panel empty.

    Here the lanes are outputs, and a half table is one register. The sums are formed in the same
    order, so a row gets the same bits from both kernels.
    """
    width, factor = TABLES * GROUP, np.float32(scale)
    halves, values, sums = scratch, scratch[128:], scratch[256:]
    for row in range(len(x)):
        for j in range(codes.shape[1] * RUN):
            sums[j] = 0
        for step in range(len(codes)):
            for c in range(width):
                column = step * width + c
                values[c] = x[row, np.uintp(column)] if column < x.shape[1] else 0
            for half in range(2 * TABLES):
                store(halves, 8 * half, _half_table(values, 3 * half))
            for run in range(codes.shape[1]):
                for part in range(0, RUN, 8):
                    at = (step * codes.shape[1] + run) * TABLES * RUN + part
                    total = _pick_entries(halves, codes, at, 0)
                    for table in range(1, TABLES):
                        total = total + _pick_entries(halves, codes, at, table)
                    store(sums, run * RUN + part, load8(sums, run * RUN + part) + total)
        for j in range(out.shape[1]):
            out[row, j] = out[row, j] + sums[j] * factor if add else sums[j] * factor
