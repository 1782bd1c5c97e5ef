"""Dense rows times a matrix of signs, or of signs and zeros, by table look-up.

Six input columns have only 64 signed sums. Tabulated for a panel of rows that fills a cache line
(16 of float32), one vector load and add replaces six multiply-adds. With zeros too, four columns
have 81 sums.

A *code* is one byte: the table entry that one output takes from one group of columns. Codes are
laid out as (step, run of 32 outputs, table, output in the run).
"""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedIn, StridedOut, inlined, kernel
from lowdim.kernels.cpu.panels import STAGED, deliver, fetch_ahead, stage
from lowdim.kernels.cpu.simd import (
    line_lanes,
    load8,
    load_line,
    multiply_add,
    pick,
    store,
)

TABLES = 6  # per pass over the sums: 24 KiB, which leaves room in a 32 KiB L1
SIGN_GROUP = 6  # columns per table; 7 wins only above 4,096 outputs, 5 only below 512
TERNARY_GROUP = 4
ENTRIES = 3**TERNARY_GROUP  # the room for each table
RUN = 32  # outputs per Philox word

# Row c, lane e: the sign of column c in entry e of a half table.
_HALF_SIGNS = ((np.arange(8) >> np.arange(3)[:, None] & 1) * 2 - 1).astype(np.float32)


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
def _ternary_sums(staged: Out, column: int) -> tuple[Any, ...]:
    """The nine sums of two columns, with the weights -1, 0, 1 as digits, first column lowest."""
    lanes = line_lanes(staged)
    a, b = load_line(staged, column * lanes), load_line(staged, (column + 1) * lanes)
    no_a, no_b = a - a, b - b  # not a constant: a NaN must reach the output
    return a * -1 - b, no_a - b, a - b, no_b - a, no_a + no_b, a + no_b, b - a, no_a + b, a + b


@inlined
def _tabulate_ternary(staged: Out, first: int, tables: Out, table: int) -> None:
    lanes = line_lanes(tables)
    low, high = _ternary_sums(staged, first), _ternary_sums(staged, first + 2)
    for i in range(9):
        for j in range(9):
            store(tables, (table * ENTRIES + i * 9 + j) * lanes, low[j] + high[i])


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


@kernel
def project_panels(
    x: StridedIn, codes: In, group: int, scale: float, add: bool, scratch: Out, out: StridedOut
) -> None:
    """Multiply `x` by the coded matrix. `codes` is viewed as int64."""
    lanes, width = line_lanes(scratch), TABLES * group
    tables, staged = scratch, scratch[TABLES * ENTRIES * lanes :]
    sums = staged[STAGED * lanes :]
    for top in range(0, len(x), lanes):
        for i in range(codes.shape[1] * RUN * lanes):
            sums[i] = 0
        for step in range(len(codes)):
            first = step * width % STAGED
            if first == 0:
                stage(x, top, step * width, staged)
            fetch_ahead(x, top, step * width + STAGED, width, lanes)
            for table in range(TABLES):
                if group == SIGN_GROUP:
                    _tabulate_signs(staged, first + table * group, tables, table)
                else:
                    _tabulate_ternary(staged, first + table * group, tables, table)
            _add_entries(codes, step, tables, sums)
        deliver(sums, out.dtype.type(scale), add, out, top)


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
    width, factor = TABLES * SIGN_GROUP, np.float32(scale)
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
