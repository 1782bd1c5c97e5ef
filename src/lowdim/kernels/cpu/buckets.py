"""The sparse family: each column adds itself, with a sign, to one row in every block.

A *slot* is twice that row, plus one for a positive sign. `edges` holds each block's first row and
then k; past the last block it repeats k, and such empty blocks are skipped.
"""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, Seed, StridedIn, StridedOut, inlined, kernel
from lowdim.kernels.cpu.panels import STAGED, deliver, fetch_ahead, stage
from lowdim.kernels.cpu.philox import COLUMNS_AT_ONCE, draw_block
from lowdim.kernels.cpu.simd import line_lanes, load_line, multiply_add, store

BLOCKS_PER_CALL = 4
_SIGNS = np.array([-1, 1], np.float32)


@inlined
def _draw_slots(seed: Seed, stream: int, call: int, columns: In, edges: In, slots: Out) -> None:
    """Fill `slots` for the four blocks of one Philox call. Rows count from ``edges[0]``."""
    draw_block(seed, stream, call, columns, slots)
    for block in range(BLOCKS_PER_CALL):
        top, height = np.uint32(edges[block]), np.uint32(edges[block + 1] - edges[block])
        words = slots[block]
        for i in range(len(columns)):
            row = np.uint32(np.uint64(words[i] >> 1) * np.uint64(height) >> np.uint64(31))
            words[i] = 2 * (top + row) + (words[i] & 1)


@kernel
def fill_slots(seed: Seed, stream: int, first_call: int, columns: In, edges: In, out: Out) -> None:
    """Fill `out`, of shape (calls, 4, columns)."""
    for call in range(len(out)):
        own_edges = edges[call * BLOCKS_PER_CALL :]
        _draw_slots(seed, stream, first_call + call, columns, own_edges, out[call])


@inlined
def _add(column: object, slot: int, sums: Out) -> None:
    at = (np.intp(slot) >> 1) * line_lanes(sums)
    store(sums, at, multiply_add(column, _SIGNS[np.uintp(slot & 1)], load_line(sums, at)))


@kernel
def project_dense(
    x: StridedIn, slots: In, scale: float, add: bool, scratch: Out, out: StridedOut
) -> None:
    """Multiply `x` by the matrix in `slots`, a panel of rows with each vector operation.

    Four blocks at a time, whose sums stay in L1. Empty blocks land in one spare sum.
    """
    lanes = line_lanes(scratch)
    staged, sums = scratch, scratch[STAGED * lanes :]
    for top in range(0, len(x), lanes):
        for i in range((out.shape[1] + 1) * lanes):
            sums[i] = 0
        for left in range(0, x.shape[1], STAGED):
            stage(x, top, left, staged)
            fetch_ahead(x, top, left + STAGED, STAGED, lanes)
            for call in range(len(slots)):
                own = slots[call]
                a, b, c, d = own[0, left:], own[1, left:], own[2, left:], own[3, left:]
                for i in range(min(STAGED, x.shape[1] - left)):
                    column = load_line(staged, i * lanes)
                    _add(column, a[i], sums)
                    _add(column, b[i], sums)
                    _add(column, c[i], sums)
                    _add(column, d[i], sums)
        deliver(sums, out.dtype.type(scale), add, out, top)


@kernel
def project_sparse(
    rows: In, columns: In, values: In, seed: Seed, stream: int, edges: In, slots: Out, out: Out
) -> None:
    """Add each non-zero to its row of `out`, drawing its slots on the fly."""
    for start in range(0, len(values), COLUMNS_AT_ONCE):
        end = start + COLUMNS_AT_ONCE
        some_rows, some_columns, weights = rows[start:end], columns[start:end], values[start:end]
        for call in range(len(edges) // BLOCKS_PER_CALL):
            own_edges = edges[call * BLOCKS_PER_CALL :]
            _draw_slots(seed, stream, call, some_columns, own_edges, slots)
            for block in range(BLOCKS_PER_CALL):
                if own_edges[block] < own_edges[block + 1]:
                    own = slots[block]
                    for i in range(len(weights)):
                        signed = weights[i] * _SIGNS[np.uintp(own[i] & 1)]
                        out[np.uintp(some_rows[i]), np.uintp(own[i] >> 1)] += signed
