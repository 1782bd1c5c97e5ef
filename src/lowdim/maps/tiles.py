"""Products with a map that is drawn a tile at a time: BLAS for dense rows, a kernel for sparse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowdim.maps import cache
from lowdim.maps.pieces import panel_blocks
from lowdim.maps.spec import Spec
from lowdim.rows.points import Array, Csr
from lowdim.rows.sparse import squeeze_columns
from lowdim.runtime.blocks import Axis, blocks, grid, length, round_up, row_blocks
from lowdim.runtime.costs import BLAS_SECONDS, MEMORY_SECONDS
from lowdim.runtime.threads import Task, Workers, serial_blas

ALIGNMENT = 128  # tiles start at a multiple of this row, a whole block in every family
TILE = 1 << 22  # entries: enough for BLAS to reach its peak, 16 MB of float32
LONGEST = 2048  # rows of a tile, and of the data multiplied by it in one step
_IMAGES = 1 << 14  # columns held at once for sparse rows: 8 MB of float32


@dataclass(frozen=True)
class Entries:
    """A source of tiles: ``draw(rows, columns)`` for a slice of rows and int64 columns."""

    draw: Callable[[slice, Array], Array]
    cost: float  # of an entry, in multiply-adds
    stored: Array | None = None

    @classmethod
    def of(cls, matrix: Array) -> "Entries":
        return cls(lambda rows, columns: matrix[rows][:, columns], 8, matrix)

    @classmethod
    def drawn(
        cls,
        fill: Callable[..., None],
        rows_per_block: int,
        seed: int,
        stream: int,
        dtype: np.dtype[Any],
        cost: float,
    ) -> "Entries":
        """Tiles from a kernel that fills rows from a first Philox block on."""
        from lowdim.kernels.cpu.philox import scratch_words

        def draw(rows: slice, columns: Array) -> Array:
            tile = np.empty((round_up(length(rows), 4), len(columns)), dtype)  # normals come in 4s
            fill(seed, stream, rows.start // rows_per_block, columns, scratch_words(), tile)
            return tile[: length(rows)]

        return cls(draw, cost)

    def span(self, spec: Spec, dtype: np.dtype[Any], rows: slice, columns: slice) -> Array:
        """Return the tile of adjacent columns."""
        if self.stored is not None:
            return self.stored[rows, columns]
        if spec.d * spec.k > cache.SMALL_MAP:
            return self.draw(rows, indices(columns))
        key = (spec, "tile", dtype, rows.start, rows.stop, columns.start, columns.stop)
        return cache.cached(key, lambda: self.draw(rows, indices(columns)))


def indices(part: slice) -> Array:
    return np.arange(length(part), dtype=np.int64) + np.int64(part.start)


def shifted(part: slice, offset: int) -> slice:
    return slice(part.start + offset, part.stop + offset)


def _multiply(
    x: Array,
    tile_of: Callable[[slice, slice], Array],
    cost: float,
    scale: float,
    out: Array,
    workers: Workers,
) -> None:
    """Set `out` to ``scale * x @ B``, where ``tile_of(inner, outputs)`` is that part of B."""
    (n, width), outputs = x.shape, out.shape[1]
    threads = workers.count(width * ((n + cost) * outputs * BLAS_SECONDS + n * MEMORY_SECONDS))
    cells = grid(Axis(n, 1, n, cost), Axis(outputs, ALIGNMENT, LONGEST, 24), threads)

    def task(rows: slice, columns: slice) -> Task:
        least_rows = min(512, length(columns))  # BLAS packs the tile again for every block
        for inner in blocks(width, round_up(min(TILE // length(columns), 16_384), ALIGNMENT)):
            tile = tile_of(inner, columns)
            for part, block in panel_blocks(x, rows, inner, out.dtype, LONGEST, least_rows):
                target = out[part, columns]
                with np.errstate(all="ignore"):
                    if inner.start == 0:
                        np.matmul(block, tile, out=target)
                    else:
                        target += block @ tile
                    if inner.stop == width:
                        target *= scale
                yield block.size / x.size * length(columns) / outputs

    with serial_blas():
        workers.run((task(*cell) for cell in cells), min(threads, len(cells)))


def apply_dense(
    spec: Spec, entries: Entries, x: Array, offset: int, out: Array, workers: Workers
) -> None:
    def tile_of(inner: slice, outputs: slice) -> Array:
        return entries.span(spec, out.dtype, outputs, shifted(inner, offset)).T

    _multiply(x, tile_of, entries.cost, spec.scale, out, workers)


def adjoint(
    spec: Spec, entries: Entries, y: Array, offset: int, out: Array, workers: Workers
) -> None:
    def tile_of(inner: slice, outputs: slice) -> Array:
        return entries.span(spec, out.dtype, inner, shifted(outputs, offset))

    _multiply(y, tile_of, entries.cost, spec.scale, out, workers)


def fill_matrix(
    spec: Spec, entries: Entries, out: Array, workers: Workers, offset: int = 0
) -> None:
    def fill(columns: slice) -> None:
        rows, wanted = slice(0, spec.k), shifted(columns, offset)
        stored = entries.stored
        tile = entries.draw(rows, indices(wanted)) if stored is None else stored[:, wanted]
        np.multiply(tile, spec.scale, out=out[:, columns])

    workers.each(fill, row_blocks(out.shape[1], spec.k, TILE // 4), out.size * 2e-9)


def apply_sparse(
    spec: Spec, entries: Entries, x: Csr, offset: int, out: Array, workers: Workers
) -> None:
    """Draw each column that the data uses, once."""
    from lowdim.kernels.cpu.scatter import RUN, add_images

    used, renumbered = squeeze_columns(x)
    used, n = used + offset, len(out)
    values, indptr = np.require(x.data, out.dtype, ["C", "A"]), x.indptr.astype(np.int64)
    threads = workers.count(spec.k * (x.nnz / 4 + n + 8 * len(used)) * MEMORY_SECONDS)
    redrawing = n * min(1, 32 * len(used) / (x.nnz + n))  # its cost, in rows
    cells = grid(Axis(n, 1, n, redrawing), Axis(spec.k, ALIGNMENT, ALIGNMENT, 0), threads)

    def task(rows: slice, outputs: slice) -> Task:
        cursors, ends, target = indptr[rows].copy(), indptr[1:][rows], out[rows, outputs]
        width = round_up(length(outputs), RUN)
        images, sums = (
            np.zeros((min(len(used), _IMAGES), width), out.dtype),
            np.empty(width, out.dtype),
        )
        target.fill(0)
        for some in blocks(len(used), _IMAGES):
            for few in blocks(length(some), 496):  # turned while in cache; no power of two
                tile = entries.draw(outputs, used[some][few])
                np.multiply(tile.T, spec.scale, out=images[few, : length(outputs)])
            drawn = images[: length(some)]
            add_images(cursors, ends, renumbered, values, some.start, drawn, sums, target)
            yield length(some) / len(used) / len(cells)

    workers.run((task(*cell) for cell in cells), min(threads, len(cells)))
