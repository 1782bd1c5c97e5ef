"""Arrays, lists and the columns of a frame, as an array of numbers."""

import decimal
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from lowdim.errors import InputError, InputTypeError
from lowdim.rows import exactness
from lowdim.rows.points import FLOAT64, Array, Place

_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def _require_array_like(data: Any, name: str) -> None:
    """NumPy would walk through any other object with a length, which can take minutes."""
    if isinstance(data, Sequence | Real) or any(hasattr(data, each) for each in _ARRAY_PROTOCOLS):
        return
    kind = type(data)
    raise InputTypeError(
        f"{name} must be an array, a sparse matrix, a frame or a tensor, got a "
        f"{kind.__module__.partition('.')[0]} {kind.__name__}; convert it to one of those first"
    )


def from_objects(objects: Array, place: Place, exact: bool) -> Array:
    """Return Python's numbers, decimals included, as float64."""
    kinds = set(map(type, objects.flat))
    for kind in kinds:
        if not issubclass(kind, Real | np.bool_ | decimal.Decimal):
            value = next(value for value in objects.flat if type(value) is kind)
            raise InputTypeError(f"{place.name} must hold real numbers, but holds {value!r:.60}")
    try:
        rounded = objects.astype(FLOAT64)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{place.name} has a value that float64 cannot hold: {error}") from error
    if exact and objects.ndim in (1, 2) and not kinds <= {float, bool}:
        exactness.require_exact_objects(np.atleast_2d(objects), np.atleast_2d(rounded), place)
    return rounded


def as_array(data: Any, place: Place, exact: bool) -> Array:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InputError(f"{place.name} has masked values; fill them or drop their rows first")
    _require_array_like(data, place.name)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{place.name} must have rows of equal length: {error}") from error
    if array.dtype == object:
        if array.ndim == 1 and array.size and np.ndim(array[0]) == 1:  # an array of vectors
            return as_array(list(array), place, exact)
        return from_objects(array, place, exact)
    if exact and isinstance(data, Sequence) and array.dtype == FLOAT64:
        largest = max(array.max(initial=0), -array.min(initial=0))
        if largest >= exactness.ALWAYS_EXACT:  # NumPy may have rounded integers among floats
            return from_objects(np.array(data, object), place, exact)
    return array


def require_exact_columns(columns: Iterable[tuple[int, Array]], place: Place) -> None:
    """Check numbered columns of integers before they join floats."""
    for at, column in columns:
        if column.dtype.kind in "iu":
            exactness.require_exact(column[:, None], place._replace(left=place.left + at))


def from_columns(columns: list[Array], place: Place, exact: bool) -> Array:
    """Return columns of several types, Python's own numbers among them, as rows."""
    dtype = np.result_type(np.bool_, *{column.dtype for column in columns})
    if exact and dtype.kind == "f":
        require_exact_columns(enumerate(columns), place)
    rows = np.array(columns, dtype, ndmin=2).T
    return from_objects(rows, place, exact) if dtype.hasobject else rows


def refuse_column(name: str, label: Any, kind: Any) -> NoReturn:
    raise InputTypeError(
        f"column {label!r} of {name} holds {kind}, not real numbers; drop it or make it the index"
    )


def refuse_missing_vector(place: Place, row: int) -> NoReturn:
    raise InputError(f"{place.name} has no vector at row {place.top + row} (counted from 0)")


def require_vectors_outweigh(vectors: Array, label: Any, loose: int, name: str) -> Array:
    """A few numbers beside vectors are ids or counts. Beside many, the vectors may be that."""
    if vectors.ndim == 2 and loose > vectors.shape[1]:
        raise InputError(
            f"{name} has {loose:,} columns of numbers beside the vectors of {vectors.shape[1]:,} "
            f"in column {label!r}; pass only those columns that are the points"
        )
    return vectors


def only_vector_column(found: Sequence[int], labels: Sequence[Any], name: str) -> int:
    if len(found) > 1:
        listed = ", ".join(repr(labels[at]) for at in found[:4])
        raise InputError(f"{name} has several columns of vectors ({listed}); pass only one")
    return found[0]
