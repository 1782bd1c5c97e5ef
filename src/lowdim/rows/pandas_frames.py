"""pandas's frames and series as rows, and back. A caller who has one has loaded pandas."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lowdim.errors import InputError, InputTypeError
from lowdim.rows import exactness, values
from lowdim.rows.points import FLOAT64, Array, Place, Points


def holds_vectors(column: Any) -> bool:
    """Whether a column is one of vectors, going by its type or by its first value."""
    if hasattr(column.dtype, "pyarrow_dtype"):
        from lowdim.rows.arrow_tables import is_vector

        return is_vector(column.dtype.pyarrow_dtype)
    if column.dtype != object:
        return False
    first: Any = next(iter(column.dropna()), None)
    if not (isinstance(first, list | tuple) or getattr(first, "ndim", 0) == 1):
        return False
    return len(first) > 0 and not isinstance(next(iter(first)), str)  # a list of tags is no vector


def column_vectors(column: Any, place: Place, exact: bool) -> Array:
    if hasattr(column.dtype, "pyarrow_dtype"):
        from lowdim.rows.arrow_tables import column_values

        return column_values(column.array.__arrow_array__(), place, exact)
    missing = np.flatnonzero(column.isna())
    if missing.size:
        values.refuse_missing_vector(place, int(missing[0]))
    return values.as_array(column.tolist(), place, exact)


def column_numbers(column: Any, place: Place) -> Array:
    """Return a column of any numeric type, with NaN where it is empty."""
    dtype, pandas = column.dtype, sys.modules["pandas"]
    if dtype.kind in "fiub":
        gaps = column.hasnans and not isinstance(dtype, np.dtype)
        return np.asarray(column.to_numpy(FLOAT64, na_value=np.nan) if gaps else column.to_numpy())
    if pandas.api.types.is_object_dtype(dtype) or str(dtype).startswith("decimal"):
        objects = np.asarray(column.to_numpy(object, na_value=np.nan))
        try:
            values.from_objects(objects, place, exact=False)
        except InputTypeError:
            values.refuse_column(place.name, column.name, dtype)
        return objects
    values.refuse_column(place.name, column.name, dtype)


def _require_exact_integers(frame: Any, dtypes: list[np.dtype[Any]], place: Place) -> None:
    distinct = set(dtypes)
    if len(distinct) > 1 and any(map(exactness.may_round, distinct)):
        wide = [at for at, dtype in enumerate(dtypes) if exactness.may_round(dtype)]
        values.require_exact_columns(((at, frame.iloc[:, at].to_numpy()) for at in wide), place)


def frame_values(frame: Any, place: Place, exact: bool) -> tuple[Points, Sequence[Any] | None]:
    """Return a frame's rows, and the labels of their columns."""
    labels, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    distinct, sparse_dtype = set(dtypes), sys.modules["pandas"].SparseDtype
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in distinct):
        if exact:
            _require_exact_integers(frame, dtypes, place)
        return frame.to_numpy(np.result_type(np.bool_, *distinct)), labels
    if all(isinstance(dtype, sparse_dtype) and dtype.kind in "fiub" for dtype in distinct):
        fills = np.array([dtype.fill_value for dtype in distinct], FLOAT64)
        if not fills.any():
            if exact:
                _require_exact_integers(frame, [dtype.subtype for dtype in dtypes], place)
            common = sparse_dtype(np.result_type(np.uint8, *(each.subtype for each in distinct)), 0)
            return (frame if len(distinct) == 1 else frame.astype(common)).sparse.to_coo(), labels
        if np.isnan(fills).all() and frame.sparse.density < 1:
            raise InputError(
                f"{place.name} is a sparse frame whose gaps are NaN, as from_spmatrix leaves them "
                "in pandas 3.0; if they are zeros, pass its fillna(0)"
            )
    columns = [column for _, column in frame.items()]
    vectors = [at for at, column in enumerate(columns) if holds_vectors(column)]
    if vectors:
        chosen = values.only_vector_column(vectors, labels, place.name)
        rows = column_vectors(columns[chosen], place, exact)
        loose = sum(dtype.kind in "fiub" for dtype in dtypes)
        return values.require_vectors_outweigh(rows, labels[chosen], loose, place.name), None
    numbers = [column_numbers(column, place) for column in columns]
    return values.from_columns(numbers, place, exact), labels


def as_frame(points: Points, index: Any, columns: Any = None) -> Any:
    frame_type = sys.modules["pandas"].DataFrame
    if isinstance(points, np.ndarray):
        return frame_type(points, index=index, columns=columns, copy=False)
    frame = frame_type.sparse.from_spmatrix(points, index=index)
    has_zeros = frame.dtypes.iloc[0].fill_value == 0  # pandas 3.0 fills the gaps with NaN
    return frame if has_zeros else frame.fillna(0)
