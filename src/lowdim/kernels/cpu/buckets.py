"""The sparse family: each column adds itself, with a sign, to one row in every block.

A *slot* is twice that row, plus one for a positive sign. `edges` holds each block's first row and
then k; past the last block it repeats k, and such empty blocks are skipped.
"""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, Seed, StridedIn, StridedOut, inlined, kernel
from lowdim.kernels.cpu.panels import STAGED, deliver, stage
from lowdim.kernels.cpu.philox import COLUMNS_AT_ONCE, draw_block
from lowdim.kernels.cpu.simd import line_lanes, load_line, multiply_add, store, zero_like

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


@kernel
def sort_by_row(slots: In, starts: Out, members: Out) -> None:
    """List each row's columns, as twice the column plus one for a positive sign.

    Row r gets ``members[starts[r]:starts[r + 1]]``. `starts` comes zeroed, with room to spare.
    """
    for block in range(len(slots)):
        for slot in slots[block]:
            starts[np.uintp(slot >> 1) + np.uintp(2)] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for block in range(len(slots)):
        own = slots[block]
        for column in range(len(own)):
            cursor = np.uintp(own[column] >> 1) + np.uintp(1)
            members[np.uintp(starts[cursor])] = 2 * column + (own[column] & 1)
            starts[cursor] += 1


@inlined
def _add_member(staged: Out, member: int, total: Any) -> Any:
    column = load_line(staged, (np.intp(member) >> 1) * line_lanes(staged))
    return multiply_add(column, _SIGNS[np.uintp(member & 1)], total)


@kernel
def project_dense(
    x: StridedIn, starts: In, members: In, scale: float, add: bool, scratch: Out, out: StridedOut
) -> None:
    """Multiply `x` by a sorted matrix, a panel of rows with each vector operation.

    Each output gathers its columns in registers; scattering them would be bound by stores.
    """
    lanes, k = line_lanes(scratch), out.shape[1]
    sums, staged = scratch, scratch[k * lanes :]
    for top in range(0, len(x), lanes):
        for left in range(0, x.shape[1], STAGED):
            stage(x, top, left, staged[left * lanes :])
        for j in range(k):
            own = members[starts[j] : starts[j + 1]]
            even = odd = zero_like(load_line(staged, 0))
            for i in range(len(own) >> 1):
                even = _add_member(staged, own[2 * i], even)
                odd = _add_member(staged, own[2 * i + 1], odd)
            if len(own) & 1:
                even = _add_member(staged, own[len(own) - 1], even)
            store(sums, j * lanes, even + odd)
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
