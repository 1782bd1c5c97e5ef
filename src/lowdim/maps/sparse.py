"""Kane and Nelson's blocks: every column has `sparsity` signs, one in each block of rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from lowdim.bounds.sparse_moments import SparseBound
from lowdim.maps import streams
from lowdim.maps.family import Family
from lowdim.maps.pieces import csr_piece, csr_row_blocks, panel_blocks
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries, indices, shifted
from lowdim.rows.points import Array, Csr
from lowdim.runtime.blocks import Axis, blocks, ceil_div, grid, length, round_up
from lowdim.runtime.threads import Task, Workers

_SLAB = 2304  # columns whose panel stays in L2; the output's bits depend on this number
_MOST_CALLS = 64  # in one task, which bounds its slots
_SLOT_SECONDS = 1e-9  # one non-zero of the map, for a panel of dense rows or one sparse value


def _sparsity(spec: Spec) -> int:
    assert spec.sparsity is not None
    return spec.sparsity


def _edges(spec: Spec) -> Array:
    """Each block's first row, and then k, up to a whole number of Philox calls."""
    sparsity = _sparsity(spec)
    return np.asarray(np.arange(round_up(sparsity, 4) + 1).clip(0, sparsity) * spec.k // sparsity)


def _size(spec: Spec) -> float:
    """Of a non-zero entry, which makes the variance 1."""
    return math.sqrt(spec.k / _sparsity(spec))


def _slots(spec: Spec, edges: Array, calls: slice, columns: Array) -> Array:
    """Return the slots of some Philox calls, with rows counted from the first of their blocks."""
    from lowdim.kernels.cpu.buckets import fill_slots

    slots, own = np.empty((length(calls), 4, len(columns)), np.uint32), edges[4 * calls.start :]
    fill_slots(spec.seed, streams.SPARSE, calls.start, columns, own - own[0], slots)
    return slots.reshape(-1, len(columns))


class Sparse(Family):
    name = "sparse"
    bound = SparseBound()
    has_free_columns = True
    needs_sorted_rows = False

    def complete(self, spec: Spec) -> Spec:
        default = min(spec.k, max(8, round(spec.k / 32)))
        return dataclasses.replace(spec, sparsity=spec.sparsity or default)

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        edges, values = _edges(spec), np.array([-_size(spec), _size(spec)], dtype)

        def draw(rows: slice, columns: Array) -> Array:
            first, last = (edges.searchsorted([rows.start, rows.stop - 1], "right") - 1) // 4
            slots = _slots(spec, edges, slice(first, last + 1), columns)
            # Rows outside the tile go to a spare row at either end.
            row = (slots >> 1).astype(np.int64) + (edges[4 * first] - rows.start + 1)
            tile = np.zeros((length(rows) + 2, len(columns)), dtype)
            tile[row.clip(0, len(tile) - 1), np.arange(len(columns))] = values[slots & 1]
            return tile[1:-1]

        return Entries(draw, cost=30)

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu import buckets, jit, panels

        (n, d), lanes, edges = x.shape, panels.rows_per_panel(out.dtype), _edges(spec)
        threads = workers.count(ceil_div(n, lanes) * d * (_sparsity(spec) + 8) * _SLOT_SECONDS)
        calls, scale = len(edges) // 4, spec.scale * _size(spec)
        down = Axis(n, lanes, max(4096, (1 << 22) // d), 48)  # sorting costs as much as 48 rows
        cells = grid(down, Axis(calls, 1, _MOST_CALLS, 2), threads)

        def task(rows: slice, own: slice) -> Task:
            outputs = slice(edges[4 * own.start], edges[4 * own.stop])
            lines = length(outputs) + round_up(min(d, _SLAB), panels.STAGED)
            scratch = jit.aligned(lines * lanes, out.dtype)
            for slab in blocks(d, _SLAB):
                slots = _slots(spec, edges, own, indices(shifted(slab, offset)))
                starts, members = (
                    np.zeros(length(outputs) + 3, np.uint32),
                    np.empty(slots.size, np.uint16),
                )
                buckets.sort_by_row(slots, starts, members)
                for part, block in panel_blocks(x, rows, slab, out.dtype):
                    add, target = slab.start > 0, out[part, outputs]
                    buckets.project_dense(block, starts, members, scale, add, scratch, target)
                    yield block.size / x.size * length(own) / calls

        workers.run((task(*cell) for cell in cells), min(threads, len(cells)))

    def apply_sparse(self, spec: Spec, x: Csr, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu import buckets, philox

        edges, scale = _edges(spec), spec.scale * _size(spec)
        seconds = (x.nnz * _sparsity(spec) + out.size / 4) * _SLOT_SECONDS

        def project(rows: slice) -> None:
            indptr, columns, values = csr_piece(x, rows, offset, out.dtype)
            owners, target = np.repeat(np.arange(length(rows)), np.diff(indptr)), out[rows]
            target.fill(0)
            seed, stream, slots = spec.seed, streams.SPARSE, philox.scratch_words()
            buckets.project_sparse(owners, columns, values, seed, stream, edges, slots, target)
            with np.errstate(all="ignore"):
                target *= scale

        # Enough parts that each one's output stays in cache between the three passes over it.
        parts = max(workers.count(seconds), out.size >> 17)
        workers.each(project, csr_row_blocks(x, parts), seconds)
