"""Independent signs: proven like the Gaussian, a bit an entry, and the fastest to apply."""

import itertools
from typing import Any

import numpy as np

from lowdim.bounds.comparison import ComparisonBound
from lowdim.maps import streams
from lowdim.maps.family import Family
from lowdim.maps.pieces import ROW_WORK, csr_piece, csr_row_blocks, panel_blocks
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries, indices, shifted
from lowdim.rows.points import Array, Csr
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up
from lowdim.runtime.threads import Task, Workers

_NARROW_K = 32  # one word of signs; about here, tables start to repay their building
_NARROW_SLAB = 16_384  # columns summed from zero; the output's bits depend on this number
_SPARSE_OUTPUTS = 1024  # at once: their words and sums stay near L1
_SPARSE_SECONDS = 40e-12  # one non-zero for one output


def _apply_narrow(spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
    from lowdim.kernels.cpu.narrow import PANEL, project
    from lowdim.kernels.cpu.philox import draw_blocks
    from lowdim.kernels.cpu.signs import byte_signs

    (n, d), width, table = x.shape, round_up(spec.k, 8), byte_signs(out.dtype)
    threads = workers.count(n * (d + 32) * width * _SPARSE_SECONDS)
    parts = blocks(n, round_up(ceil_div(n, threads), PANEL))

    def task(rows: slice) -> Task:
        for slab in blocks(d, _NARROW_SLAB):
            words, add = np.empty((1, 4, length(slab)), np.uint32), slab.start > 0
            draw_blocks(spec.seed, streams.RADEMACHER, 0, indices(shifted(slab, offset)), words)
            for part, block in panel_blocks(x, rows, slab, out.dtype, in_place=2048):
                project(block, words[0, 0], table, spec.scale, add, out[part])
                yield block.size / x.size

    workers.run(map(task, parts), len(parts))


class Rademacher(Family):
    name = "rademacher"
    bound = ComparisonBound("independent signs", order=3)
    has_free_columns = True
    needs_sorted_rows = False

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        from lowdim.kernels.cpu.signs import ROWS_PER_BLOCK, fill_signs

        return Entries.drawn(fill_signs, ROWS_PER_BLOCK, spec.seed, streams.RADEMACHER, dtype, 20)

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        import lowdim.maps.lookup as lookup
        from lowdim.kernels.cpu.processor import matches_blas_vectors

        if spec.k <= _NARROW_K:
            _apply_narrow(spec, x, offset, out, workers)
        elif matches_blas_vectors():
            lookup.apply_dense(spec, lookup.SIGNS, x, offset, out, workers)
        else:
            super().apply_dense(spec, x, offset, out, workers)

    def apply_sparse(self, spec: Spec, x: Csr, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu.philox import scratch_words
        from lowdim.kernels.cpu.signs import ROWS_PER_BLOCK, byte_signs, project_sparse

        n = len(out)
        work = x.nnz * (spec.k + 64) + ROW_WORK * n * (spec.k + 8)
        threads = workers.count(work * _SPARSE_SECONDS)
        at_once = round_up(
            min(_SPARSE_OUTPUTS, ceil_div(spec.k * n, threads), spec.k), ROWS_PER_BLOCK
        )
        row_blocks = csr_row_blocks(x, 4 * threads if threads > 1 else 1)
        cells = list(itertools.product(row_blocks, blocks(spec.k, at_once)))

        def task(rows: slice, outputs: slice) -> Task:
            if cleared := length(outputs) <= ROWS_PER_BLOCK:  # quicker than short rows one by one
                out[rows, outputs].fill(0)
            project_sparse(
                *csr_piece(x, rows, offset, out.dtype),
                spec.seed,
                streams.RADEMACHER,
                outputs.start // ROWS_PER_BLOCK,
                spec.scale,
                byte_signs(out.dtype),
                scratch_words(ceil_div(length(outputs), ROWS_PER_BLOCK)),
                np.empty(at_once, out.dtype),
                cleared,
                out[rows, outputs],
            )
            yield 1 / len(cells)

        workers.run(itertools.starmap(task, cells), min(threads, len(cells)))
