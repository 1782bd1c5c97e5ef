"""Panels: as many rows as fill a cache line, turned so that each column is one vector."""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import Out, StridedIn, StridedOut, inlined, kernel
from lowdim.kernels.cpu.simd import (
    LINE_BYTES,
    line_lanes,
    load8,
    load_line,
    load_transposed,
    prefetch,
    store,
)

STAGED = 144  # columns turned at once: whole vectors, and whole steps of every look-up


def rows_per_panel(dtype: np.dtype[Any]) -> int:
    return LINE_BYTES // dtype.itemsize


@inlined
def stage(x: StridedIn, top: int, left: int, staged: Out) -> None:
    """Copy a panel of `x` so that each column is one line. Beyond `x` it holds zeros."""
    lanes = line_lanes(staged)
    rows, columns = min(lanes, x.shape[0] - top), min(STAGED, x.shape[1] - left)
    down, across = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    done_rows = done_columns = 0
    if rows < lanes or columns < STAGED:
        for i in range(STAGED * lanes):
            staged[i] = 0
    if across == 1:
        done_rows, done_columns = rows & ~7, columns & ~7
        for r in range(0, done_rows, 8):
            for c in range(0, done_columns, 8):
                block = load_transposed(x, (top + r) * down + left + c, down)
                for i in range(8):
                    store(staged, (c + i) * lanes + r, block[i])
    elif down == 1 and rows == lanes:
        done_rows, done_columns = rows, columns
        for c in range(columns):
            store(staged, c * lanes, load_line(x, (left + c) * across + top))
    for r in range(rows):
        for c in range(done_columns if r < done_rows else 0, columns):
            staged[np.uintp(c * lanes + r)] = x[np.uintp(top + r), np.uintp(left + c)]


@inlined
def fetch_ahead(x: StridedIn, top: int, left: int, width: int, lanes: int) -> None:
    """Start loading the columns of a later step: too many streams for the hardware to spot."""
    down, across = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    if left >= x.shape[1]:
        top, left = top + lanes, left - x.shape[1]
    if across == 1:
        for r in range(top, top + lanes):
            for c in range(left, left + width, lanes):
                prefetch(x, r * down + c)
    else:
        # Memory serves adjacent lines much faster, so each column in turn fetches for four panels.
        for c in range(left, left + width):
            for ahead in range(4 if (c + top // lanes) & 3 == 0 else 1):
                prefetch(x, c * across + top + (ahead + 1) * lanes - 1)


@inlined
def deliver(sums: Out, scale: Any, add: bool, out: StridedOut, top: int) -> None:
    """Write the scaled sums to a panel of `out`, whose rows are contiguous, or add them to it."""
    lanes = line_lanes(sums)
    rows, k, down = min(lanes, len(out) - top), out.shape[1], out.strides[0] // out.itemsize
    for r in range(0, rows & ~7, 8):
        for j in range(0, k & ~7, 8):
            block = load_transposed(sums, j * lanes + r, lanes)
            for i in range(8):
                at = (top + r + i) * down + j
                store(out, at, load8(out, at) + block[i] * scale if add else block[i] * scale)
    for r in range(rows):
        for j in range(k & ~7 if r < rows & ~7 else 0, k):
            value = sums[np.uintp(j * lanes + r)] * scale
            out[top + r, j] = out[top + r, j] + value if add else value


@kernel
def transpose(x: StridedIn, out: StridedOut) -> None:
    """Set the top left of `out` to the transpose of `x`. Both have contiguous rows."""
    (rows, columns), down, out_down = (
        x.shape,
        x.strides[0] // x.itemsize,
        out.strides[0] // x.itemsize,
    )
    for top in range(0, rows, 64):
        bottom = min(top + 64, rows)
        for c in range(0, columns & ~7, 8):
            for r in range(top, bottom & ~7, 8):
                block = load_transposed(x, r * down + c, down)
                for i in range(8):
                    store(out, (c + i) * out_down + r, block[i])
        for r in range(top, bottom):
            for c in range(columns & ~7 if r < rows & ~7 else 0, columns):
                out[c, r] = x[r, c]
