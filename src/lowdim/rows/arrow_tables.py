"""Arrow's tables and columns of vectors as rows. Polars converts to them without a copy."""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from lowdim.errors import InputError, InputTypeError
from lowdim.rows import values
from lowdim.rows.points import Array, Place

_SHORT_DECIMAL = 11  # digits; such decimals differ by far more than float64 rounds


def is_number(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def is_list_of_numbers(kind: Any) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests) and is_number(kind.value_type)


def is_vector(kind: Any) -> bool:
    return is_list_of_numbers(getattr(kind, "storage_type", kind))  # as of a tensor column


def first_null(column: Any) -> int:
    return int(column.is_null().index(True).as_py())


def _refuse_null(place: Place, row: int, column: int) -> NoReturn:
    raise InputError(
        f"{place.name} has no value at {place.of(row, column)}; fill it in or drop the row"
    )


def _numbers(column: Any) -> Array:
    """Return a column that has no nulls. Long decimals stay Python's, to be checked."""
    if pa.types.is_decimal(column.type) and column.type.precision <= _SHORT_DECIMAL:
        column = column.cast(pa.float64())
    return np.asarray(column.to_numpy(zero_copy_only=False))


def column_values(column: Any, place: Place, exact: bool) -> Array:
    """Return a column of vectors as rows, and a column of numbers as one vector."""
    import pyarrow.compute as pc

    if is_number(column.type):
        return values.as_array(_numbers(column), place, exact)
    if not is_vector(column.type):
        raise InputTypeError(f"{place.name} holds {column.type}, not vectors of real numbers")
    column = column.cast(getattr(column.type, "storage_type", column.type))
    if column.null_count:
        values.refuse_missing_vector(place, first_null(column))
    lengths = pc.list_value_length(column).to_numpy()
    width = int(lengths[0]) if len(lengths) else 0
    uneven = np.flatnonzero(lengths != width)
    if uneven.size:
        raise InputError(
            f"{place.name} must have rows of equal length, but row {place.top + uneven[0]} "
            f"(counted from 0) has {lengths[uneven[0]]:,} values and the first has {width:,}"
        )
    flat = pc.list_flatten(column)
    if flat.null_count:
        _refuse_null(place, *divmod(first_null(flat), width))
    return values.as_array(_numbers(flat).reshape(len(column), width), place, exact)


def table_values(table: Any, place: Place, exact: bool) -> tuple[Array, Sequence[Any] | None]:
    """Return a table's rows, and the labels of their columns."""
    labels, kinds = table.schema.names, table.schema.types
    vectors = [at for at, kind in enumerate(kinds) if is_vector(kind)]
    if vectors:
        chosen = values.only_vector_column(vectors, labels, place.name)
        rows, loose = column_values(table.column(chosen), place, exact), sum(map(is_number, kinds))
        return values.require_vectors_outweigh(rows, labels[chosen], loose, place.name), None
    for at, column in enumerate(table.columns):
        if not is_number(kinds[at]):
            values.refuse_column(place.name, labels[at], kinds[at])
        if column.null_count:
            _refuse_null(place, first_null(column), at)
    if len(table) and len(set(kinds)) == 1 and kinds[0] in (pa.float32(), pa.float64()):
        batch = pa.table(table).combine_chunks().to_batches()[0]
        return np.asarray(batch.to_tensor()), labels  # many times quicker than column by column
    return values.from_columns(list(map(_numbers, table.columns)), place, exact), labels


def polars_values(frame: Any, place: Place, exact: bool) -> tuple[Array, Sequence[Any] | None]:
    polars, kinds = sys.modules["polars"], set(frame.dtypes)
    if kinds <= {polars.Float32, polars.Float64}:
        return frame.to_numpy(), frame.columns  # many times quicker than column by column
    # Arrow has no integers of 128 bits.
    as_decimals = {kind: polars.Decimal(38, 0) for kind in kinds if str(kind).endswith("Int128")}
    return table_values(frame.cast(as_decimals).to_arrow(), place, exact)
