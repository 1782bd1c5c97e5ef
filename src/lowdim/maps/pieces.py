"""Handing kernels the input a piece at a time, in the form that they read fastest."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from lowdim.rows.points import Array, Csr
from lowdim.runtime.blocks import blocks, length, round_up

ROW_WORK = 4  # a sparse row costs as much as this many non-zeros, even if it has none
_MOST_NON_ZEROS = 1 << 18  # in a piece


def is_readable(block: Array, dtype: np.dtype[Any]) -> bool:
    """Whether kernels and BLAS can read the block where it lies."""
    in_order = dtype.itemsize in block.strides and min(block.strides) >= 0
    return block.dtype == dtype and in_order and block.flags.aligned


def readable(block: Array, dtype: np.dtype[Any]) -> Array:
    return block if is_readable(block, dtype) else block.astype(dtype)


def panel_blocks(
    x: Array,
    rows: slice,
    columns: slice,
    dtype: np.dtype[Any],
    in_place: int = 256,
    converted: int = 1,
) -> Iterator[tuple[slice, Array]]:
    """Yield whole panels of rows: as many as stay in cache, or the given least number of them."""
    least = in_place if is_readable(x, dtype) else converted
    at_once = round_up(max((1 << 18) // length(columns), least), 16)
    for part in blocks(rows.stop, at_once, rows.start):
        yield part, readable(x[part, columns], dtype)


def csr_row_blocks(x: Csr, parts: int) -> list[slice]:
    """Cut the rows into blocks of equal work: `parts` of them, or more if they would be long."""
    if parts == 1 and x.nnz < _MOST_NON_ZEROS:
        return [slice(0, x.shape[0])]
    n = x.shape[0]
    marks = np.append(np.arange(0, n, n // 4096 + 1), n)  # where a cut may fall
    work = x.indptr[marks] + ROW_WORK * marks
    cuts = np.linspace(0, work[-1], max(parts, work[-1] // _MOST_NON_ZEROS) + 1)
    edges = marks[np.unique(work.searchsorted(cuts))].tolist()
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def csr_piece(x: Csr, rows: slice, offset: int, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
    """Return some rows' indptr, the map's columns for their non-zeros, and their values."""
    stored = slice(x.indptr[rows.start], x.indptr[rows.stop])
    indptr = np.subtract(x.indptr[rows.start : rows.stop + 1], stored.start, dtype=np.int64)
    columns = np.add(x.indices[stored], offset, dtype=np.int64)
    return indptr, columns, np.require(x.data[stored], dtype, ["C", "A"])
