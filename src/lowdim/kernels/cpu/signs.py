"""The Rademacher family's signs, 128 to a Philox call: as entries, as codes, and on the fly."""

import functools
from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, Seed, StridedOut, aligned, inlined, kernel
from lowdim.kernels.cpu.lookup import RUN, SIGN_GROUP, TABLES
from lowdim.kernels.cpu.philox import COLUMNS_AT_ONCE, draw_block
from lowdim.kernels.cpu.simd import load8, multiply_add, spread_bits, store, zero_like

ROWS_PER_BLOCK = 128


@functools.lru_cache(64)
def byte_signs(dtype: np.dtype[Any], size: float = 1.0) -> In:
    """For each byte, its eight signs times `size`."""
    table = aligned(256 * 8, dtype)
    table[:] = np.where(
        np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little"), size, -size
    )
    return table


@kernel
def fill_signs(
    seed: Seed, stream: int, first_block: int, columns: In, words: Out, out: Out
) -> None:
    """Fill `out` with +1 and -1."""
    for top in range(0, len(out), ROWS_PER_BLOCK):
        for left in range(0, len(columns), COLUMNS_AT_ONCE):
            some = columns[left : left + COLUMNS_AT_ONCE]
            draw_block(seed, stream, first_block + top // ROWS_PER_BLOCK, some, words)
            for row in range(min(ROWS_PER_BLOCK, len(out) - top)):
                source, target = words[row // 32], out[top + row, left:]
                mask = np.uint32(1 << row % 32)
                for i in range(len(some)):
                    target[i] = 1 if source[i] & mask else -1


@kernel
def fill_codes(
    seed: Seed, stream: int, first_block: int, columns: In, words: Out, codes: Out
) -> None:
    """Fill the look-up `codes` of `columns`, which are whole steps."""
    width, runs = TABLES * SIGN_GROUP, codes.shape[1]
    for left in range(0, len(columns), COLUMNS_AT_ONCE):
        some = columns[left : left + COLUMNS_AT_ONCE]
        for run in range(runs):
            if run % 4 == 0:
                draw_block(seed, stream, first_block + run // 4, some, words)
            source = words[run % 4]
            for step in range(len(some) // width):
                for table in range(TABLES):
                    last = step * width + table * SIGN_GROUP + SIGN_GROUP - 1
                    code = spread_bits(source[np.uintp(last)])
                    for back in range(1, SIGN_GROUP):
                        code = code + code + spread_bits(source[np.uintp(last - back)])
                    at = ((left // width + step) * runs + run) * TABLES + table
                    store(codes, at * RUN, code)


@inlined
def _signed_sums(weights: In, words: In, byte_signs: In) -> tuple[Any, ...]:
    """For 32 outputs, the sums of the weights, each with the signs that its word spells."""
    a = b = c = d = zero_like(load8(byte_signs, 0))
    for i in range(len(weights)):
        weight, bits = weights[i], np.intp(words[i])
        a = multiply_add(load8(byte_signs, (bits & 255) * 8), weight, a)
        b = multiply_add(load8(byte_signs, (bits >> 8 & 255) * 8), weight, b)
        c = multiply_add(load8(byte_signs, (bits >> 16 & 255) * 8), weight, c)
        d = multiply_add(load8(byte_signs, (bits >> 24) * 8), weight, d)
    return a, b, c, d


@kernel
def project_sparse(
    indptr: In,
    columns: In,
    values: In,
    seed: Seed,
    stream: int,
    first_block: int,
    scale: float,
    byte_signs: In,
    words: Out,
    sums: Out,
    cleared: bool,
    out: StridedOut,
) -> None:
    """Multiply CSR rows by signs that are drawn for their non-zeros alone.

    Signs are drawn for a window of non-zeros that spans rows, so short rows fill the vectors too.
    A row is summed in pieces counted from its own start, so its neighbours cannot change its bits.
    `words` is (blocks, 4, COLUMNS_AT_ONCE) scratch and `sums` holds those blocks' outputs.
    """
    k, factor = out.shape[1], out.dtype.type(scale)
    down = out.strides[0] // out.itemsize
    runs, window_start, window_end = (k + RUN - 1) // RUN, 0, 0
    for row in range(len(out)):
        first, last = indptr[row], indptr[row + 1]
        if (start := first) == last:
            zeros = 0 if cleared else k  # by vectors: a plain loop would call memset for each row
            for j in range(zeros >> 3):
                store(out, row * down + 8 * j, zero_like(load8(sums, 0)))
            for j in range(zeros & ~7, zeros):
                out[row, np.uintp(j)] = 0
            continue
        while start < last:
            end = min(start + COLUMNS_AT_ONCE, last)
            if end > window_end:
                window_start, window_end = start, start + COLUMNS_AT_ONCE
                for block in range(len(words)):
                    window = columns[window_start:window_end]
                    draw_block(seed, stream, first_block + block, window, words[block])
            weights = values[np.uintp(start) : np.uintp(end)]
            for run in range(runs):
                drawn = words[run >> 2, run & 3, np.uintp(start - window_start) :]
                parts = _signed_sums(weights, drawn, byte_signs)
                for i in range(4):
                    j, total = run * RUN + 8 * i, parts[i]
                    if start > first:
                        total = load8(sums, j) + total
                    if end == last and j + 8 <= k:
                        store(out, row * down + j, total * factor)
                    else:
                        store(sums, j, total)
            start = end
        for j in range(k & ~7, k):
            out[row, np.uintp(j)] = sums[np.uintp(j)] * factor
