"""A block of rows in memory, in a form that kernels can trust."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowdim.errors import InputError, InputTypeError
from lowdim.runtime.blocks import row_blocks

Array: TypeAlias = NDArray[Any]
Csr: TypeAlias = "sparse.csr_array[Any, tuple[int, int]]"
Points: TypeAlias = "Array | Csr"
"""Two dimensions, a real dtype, at least one row and column; if CSR, valid and canonical."""

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Place(NamedTuple):
    """Where a block lies in what the user gave."""

    name: str = "X"
    top: int = 0
    left: int = 0

    def of(self, row: int, column: int) -> str:
        return f"row {self.top + row}, column {self.left + column} (counted from 0)"


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smaller of float32 and float64 that holds values of this type."""
    return FLOAT32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else FLOAT64


def check_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "c":
        raise InputTypeError(
            f"{name} holds complex values; put the real and imaginary parts in separate columns"
        )
    if dtype.kind not in "fiub":
        kind = "text" if dtype.kind in "UST" else f"values of type {dtype}"
        kind = "Python objects, and a pickle is never loaded" if dtype.hasobject else kind
        raise InputTypeError(f"{name} holds {kind}; convert it to real numbers first")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"{name} must have a row for each point, but its shape is {shape}; "
            "reshape it to (points, features)"
        )
    if 0 in shape:
        raise InputError(f"{name} has no {'columns' if shape[0] else 'rows'}: its shape is {shape}")


def dense(points: Points) -> Array:
    return points if isinstance(points, np.ndarray) else np.asarray(points.toarray())


def stacked(parts: list[Points], axis: int = 0) -> Points:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, axis)
    return (sparse.hstack if axis else sparse.vstack)(list(map(sparse.csr_array, parts)), "csr")


def first_where(points: Points, test: Callable[[Array], Array]) -> tuple[Any, int, int] | None:
    """Return the value, row and column of the first stored value that passes `test`."""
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
    owner = int(points.indptr.searchsorted(at, "right")) - 1
    return points.data[at], owner, int(points.indices[at])


def require_finite(points: Points, place: Place) -> None:
    found = first_where(points, lambda block: ~np.isfinite(block))
    if found:
        value, row, column = found
        raise InputError(
            f"{place.name} has {'NaN' if np.isnan(value) else 'infinity'} at "
            f"{place.of(row, column)}; fill it in or drop the row"
        )
