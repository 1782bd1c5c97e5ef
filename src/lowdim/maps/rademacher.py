"""Independent signs: proven like the Gaussian, a bit an entry, and the fastest to apply."""

import functools
import itertools
from typing import Any

import numpy as np

from lowdim.bounds.comparison import ComparisonBound
from lowdim.inputs.points import Array, Csr
from lowdim.maps import streams
from lowdim.maps.family import Family
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries, indices
from lowdim.runtime.blocks import blocks, ceil_div, length
from lowdim.runtime.threads import Task, Workers

LEAST_LOOKUP_K = 32  # below this, building a table of 64 costs more than BLAS's whole product
_SPARSE_OUTPUTS = 1024  # at once: their words and sums stay near L1
_SPARSE_SECONDS = 40e-12  # one non-zero for one output


def _words(*leading: int) -> Array:
    from lowdim.kernels.cpu.signs import COLUMNS_AT_ONCE

    return np.empty((*leading, 4, COLUMNS_AT_ONCE), np.uint32)


@functools.cache
def _byte_signs(dtype: np.dtype[Any]) -> Array:
    """For each byte, its eight signs."""
    from lowdim.kernels.cpu.jit import aligned

    table = aligned(256 * 8, dtype)
    table[:] = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little") * 2.0 - 1
    return table


class Rademacher(Family):
    name = "rademacher"
    bound = ComparisonBound("independent signs", order=3)

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        from lowdim.kernels.cpu.signs import ROWS_PER_BLOCK, fill_signs

        def draw(rows: slice, columns: Array) -> Array:
            tile, block = (
                np.empty((length(rows), len(columns)), dtype),
                rows.start // ROWS_PER_BLOCK,
            )
            fill_signs(spec.seed, streams.RADEMACHER, block, columns, _words(), tile)
            return tile

        return Entries(draw, cost=20)

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu import jit, signs
        from lowdim.maps import lookup

        def fill_codes(outputs: slice, columns: slice, codes: Array) -> None:
            block = outputs.start // signs.ROWS_PER_BLOCK
            signs.fill_codes(
                spec.seed, streams.RADEMACHER, block, indices(columns), _words(), codes
            )

        if spec.k >= LEAST_LOOKUP_K and jit.matches_blas_vectors():
            lookup.apply_dense(spec, fill_codes, x, offset, out, workers)
        else:
            super().apply_dense(spec, x, offset, out, workers)

    def apply_sparse(self, spec: Spec, x: Csr, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu.signs import ROWS_PER_BLOCK, project_sparse

        n, work = len(out), x.indptr + 4 * np.arange(len(out) + 1)  # a row costs 4 non-zeros
        threads = workers.count(int(work[-1]) * spec.k * _SPARSE_SECONDS)
        parts = max(4 * threads if threads > 1 else 1, int(work[-1]) >> 18)
        edges = np.unique(work.searchsorted(np.linspace(0, work[-1], parts + 1)))
        at_once = min(_SPARSE_OUTPUTS, ceil_div(spec.k, ceil_div(threads, n)))
        count = ceil_div(at_once, ROWS_PER_BLOCK)
        cells = [
            (slice(top, end), outputs)
            for top, end in itertools.pairwise(edges)
            for outputs in blocks(spec.k, count * ROWS_PER_BLOCK)
        ]

        def task(rows: slice, outputs: slice) -> Task:
            indptr = x.indptr[rows.start : rows.stop + 1].astype(np.int64)
            stored = slice(indptr[0], indptr[-1])
            project_sparse(
                indptr - indptr[0],
                np.add(x.indices[stored], offset, dtype=np.int64),
                np.require(x.data[stored], out.dtype, ["C", "A"]),
                spec.seed,
                streams.RADEMACHER,
                outputs.start // ROWS_PER_BLOCK,
                spec.scale,
                _byte_signs(out.dtype),
                _words(ceil_div(length(outputs), ROWS_PER_BLOCK)),
                np.empty(count * ROWS_PER_BLOCK, out.dtype),
                out[rows, outputs],
            )
            yield 1 / len(cells)

        workers.run((task(*cell) for cell in cells), min(threads, len(cells)))
