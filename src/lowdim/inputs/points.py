"""Turning what callers pass into rows that kernels can trust."""

from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowdim.inputs import containers
from lowdim.inputs.sources import Indexable, Source, Stored, as_source, blocks_of
from lowdim.inputs.sparse import as_csr
from lowdim.runtime.blocks import row_blocks

Array: TypeAlias = NDArray[Any]
Csr: TypeAlias = "sparse.csr_array[Any, tuple[int, int]]"
Points: TypeAlias = "Array | Csr"
"""Two dimensions, a real dtype, at least one row and column; if CSR, valid and canonical."""

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smaller of float32 and float64 that holds values of this type."""
    return FLOAT32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else FLOAT64


def _as_array(data: Any, name: str) -> Array:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values; fill them or drop their rows first")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from error
    if array.dtype != object:
        return array
    for value in array.flat:
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"{name} must hold real numbers, but holds {value!r:.60}")
    return array.astype(np.float64)


def check_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "c":
        raise TypeError(
            f"{name} holds complex values; put the real and imaginary parts in separate columns"
        )
    if dtype.kind not in "fiub":
        kind = "text" if dtype.kind in "UST" else f"values of type {dtype}"
        kind = "Python objects, and a pickle is never loaded" if dtype.hasobject else kind
        raise TypeError(f"{name} holds {kind}; convert it to real numbers first")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(
            f"{name} must have a row for each point, but its shape is {shape}; "
            "reshape it to (points, features)"
        )
    if 0 in shape:
        raise ValueError(f"{name} has no {'columns' if shape[0] else 'rows'}: its shape is {shape}")


def as_points_or_vector(data: Any, name: str = "X") -> tuple[Points, bool]:
    """Return `data` as rows, without copying a dense array, and whether it was one vector."""
    plain = type(data) is np.ndarray  # the usual case skips the questions below
    points = data if plain else containers.values_of(data, name)
    is_sparse = not plain and sparse.issparse(points)
    if not is_sparse:
        points = _as_array(points, name)
    check_dtype(points.dtype, name)
    check_shape(points.shape, name)
    is_vector = points.ndim == 1
    if is_sparse:
        return as_csr(points, name), is_vector
    return points[None] if is_vector else points, is_vector


def as_points(data: Any, name: str = "X") -> Points:
    """Return `data` as rows. One vector is refused: it could be a row or a column."""
    points, is_vector = as_points_or_vector(data, name)
    if is_vector:
        raise ValueError(
            f"{name} must have a row for each point, but is one vector of {points.shape[1]:,} "
            "values; for a single point use reshape(1, -1)"
        )
    return points


def as_indexable(data: Any, name: str) -> Indexable:
    """`as_points`, but rows that are too many to hold stay in their file."""
    rows = source.indexable() if (source := as_source(data)) else data
    return rows if isinstance(rows, Stored) else as_points(rows, name)


def _find(points: Indexable, test: Callable[[Array], Array]) -> tuple[Any, int, int] | None:
    """Return the value, row and column of the first stored value that passes `test`."""
    if isinstance(points, Stored):
        top = 0
        for block in blocks_of(points):
            if hit := _find(block, test):
                return hit[0], top + hit[1], hit[2]
            top += block.shape[0]
        return None
    if isinstance(points, np.ndarray):
        for rows in row_blocks(*points.shape):
            found = test(points[rows])
            if found.any():
                row, column = np.unravel_index(found.argmax(), found.shape)
                return points[rows][row, column], rows.start + int(row), int(column)
        return None
    found = test(points.data)
    if not found.any():
        return None
    at = found.argmax()
    return points.data[at], int(points.indptr.searchsorted(at, "right")) - 1, points.indices[at]


def require_finite(points: Indexable, name: str = "X", top: int = 0, left: int = 0) -> None:
    """`top` and `left` are the place of `points` in what the user gave."""
    found = _find(points, lambda block: ~np.isfinite(block))
    if found:
        value, row, column = found
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(value) else 'infinity'} at row {top + row}, "
            f"column {left + column} (counted from 0); fill it in or drop the row"
        )


def require_exact_in_float64(points: Indexable, name: str = "X") -> None:
    """Refuse values that float64 would round: a check would then speak of other points."""
    if points.dtype.itemsize < (9 if points.dtype.kind == "f" else 8):
        return
    with np.errstate(all="ignore"):
        found = _find(points, lambda block: block.astype(np.float64).astype(block.dtype) != block)
    if found:
        require_finite(points, name)
        value, row, column = found
        raise ValueError(
            f"{name} has {value!s} at row {row}, column {column}, which float64 cannot hold "
            "exactly; subtract a common offset, or accept the rounding with astype(float)"
        )


def sparse_bytes(points: "Points | Source") -> int | None:
    """The size of sparse rows; None if they are dense."""
    if isinstance(points, Source):
        return points.sparse_bytes
    if isinstance(points, np.ndarray):
        return None
    return int(points.data.nbytes + points.indices.nbytes + points.indptr.nbytes)
