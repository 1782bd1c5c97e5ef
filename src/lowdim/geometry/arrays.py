"""Blocks of rows in the forms that kernels read, and their lengths."""

import numpy as np

from lowdim.kernels.cpu import distances
from lowdim.rows.points import FLOAT32, FLOAT64, Array, Points, working_dtype
from lowdim.runtime.memory import is_mapped


def is_readable(points: Points) -> bool:
    if not isinstance(points, np.ndarray):
        return False
    known = points.dtype in (FLOAT32, FLOAT64) or points.dtype.kind in "iub"
    return known and points.dtype.isnative and points.flags.c_contiguous and points.flags.aligned


def readable(points: Points) -> Array:
    """Return the rows dense, and in a form that kernels read."""
    array = points if isinstance(points, np.ndarray) else np.asarray(points.toarray())
    return array if is_readable(array) else array.astype(working_dtype(array.dtype), "C")


def in_row_order(points: Points) -> Points:
    """Copy columns that are in memory into rows, which are gathered many times faster."""
    by_rows = not isinstance(points, np.ndarray) or abs(points.strides[1]) <= points.itemsize
    return points if by_rows or is_mapped(points) else np.ascontiguousarray(points)


def norms_of(points: Points) -> Array:
    """The rows' lengths, even if their squares leave float64."""
    n, d = points.shape
    norms = np.empty(n)
    if isinstance(points, np.ndarray):
        distances.measure_norms(readable(points).ravel(), np.arange(n + 1) * d, norms)
    else:
        distances.measure_norms(points.data.astype(FLOAT64), points.indptr.astype(np.int64), norms)
    return norms


def squared_lengths(rows: Array) -> Array:
    totals = np.zeros(len(rows))
    distances.add_squared_lengths(rows, totals)
    return totals
