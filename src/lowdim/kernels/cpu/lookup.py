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
    load32,
    load_line,
    multiply_add,
    pick,
    store,
)

TABLES = 6  # per pass over the sums: 24 KiB, which leaves room in a 32 KiB L1
SIGN_GROUP = 6  # columns per table; 7 wins only above 4,096 outputs, 5 only below 512
TERNARY_GROUP = 4
ENTRIES = 81  # the room for each table
RUN = 32  # outputs per Philox word

# The signs of a first and then of a second column in their four sums, twice over.
_PAIR_SIGNS = np.array([-1, 1, -1, 1] * 2 + [-1, -1, 1, 1] * 2, np.float32)


@inlined
def _signed_sums(staged: Out, column: int) -> tuple[Any, ...]:
    """The four sums of two columns; bit c of the position gives column c a plus."""
    lanes = line_lanes(staged)
    a, b = load_line(staged, column * lanes), load_line(staged, (column + 1) * lanes)
    return a * -1 - b, a - b, b - a, a + b


@inlined
def _tabulate_signs(staged: Out, first: int, tables: Out, table: int) -> None:
    lanes, low = line_lanes(tables), _signed_sums(staged, first)
    middle, high = _signed_sums(staged, first + 2), _signed_sums(staged, first + 4)
    for h in range(4):
        for m in range(4):
            at, rest = table * ENTRIES + 16 * h + 4 * m, middle[m] + high[h]
            for i in range(4):
                store(tables, (at + i) * lanes, low[i] + rest)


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
def _pair_sums(row: StridedIn, first: int) -> Any:
    """`_signed_sums` of one row, as the lanes of one vector."""
    a = row[np.uintp(first)] if first < len(row) else np.float32(0)
    b = row[np.uintp(first + 1)] if first + 1 < len(row) else np.float32(0)
    return multiply_add(load8(_PAIR_SIGNS, 8), b, load8(_PAIR_SIGNS, 0) * a)


@inlined
def _pick_entries(pairs: Any, codes: Any, byte: int) -> Any:
    """The entries of every fourth output of a run, from output `byte` on."""
    rest = pick(pairs[1], codes, 8 * byte + 2) + pick(pairs[2], codes, 8 * byte + 4)
    return pick(pairs[0], codes, 8 * byte) + rest


@inlined
def _pick_run(pairs: Out, codes: In, at: int, table: int) -> tuple[Any, ...]:
    own = load8(pairs, 24 * table), load8(pairs, 24 * table + 8), load8(pairs, 24 * table + 16)
    run = load32(codes, at + table * RUN)
    a, b = _pick_entries(own, run, 0), _pick_entries(own, run, 1)
    return a, b, _pick_entries(own, run, 2), _pick_entries(own, run, 3)


@kernel
def project_singly(
    x: StridedIn, codes: In, scale: float, add: bool, scratch: Out, out: StridedOut
) -> None:
    """`project_panels` for a few float32 rows, which would leave most of a panel empty.

    Here the lanes are outputs, which pick from the sums of two columns in a register (AVX2 only).
    The order of the additions is the same, so a row gets the same bits from both kernels.
    """
    width, runs, factor = TABLES * SIGN_GROUP, codes.shape[1], np.float32(scale)
    pairs = scratch[-np.intp(scratch.ctypes.data) % 32 // 4 :]
    sums = pairs[4 * width :]
    for row in range(len(x)):
        for j in range(runs * RUN):
            sums[j] = 0
        for step in range(len(codes)):
            for c in range(0, width, 2):
                store(pairs, 4 * c, _pair_sums(x[row], step * width + c))
            for run in range(runs):
                at = (step * runs + run) * TABLES * RUN
                a, b, c, d = _pick_run(pairs, codes, at, 0)
                for table in range(1, TABLES):
                    more = _pick_run(pairs, codes, at, table)
                    a, b, c, d = a + more[0], b + more[1], c + more[2], d + more[3]
                totals = a, b, c, d
                for byte in range(4):
                    at = run * RUN + 8 * byte
                    store(sums, at, load8(sums, at) + totals[byte])
        for j in range(out.shape[1]):
            value = sums[np.uintp((j & -RUN) + 8 * (j & 3) + (j >> 2 & 7))] * factor
            out[row, j] = out[row, j] + value if add else value
