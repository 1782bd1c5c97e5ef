"""Between Arrow's columns and rows of points. Arrow's own conversions would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lowdim.rows.points import Array


def dtype_of(kind: Any) -> np.dtype[Any]:
    """The NumPy type for a numeric Arrow type; booleans are bytes and decimals are float64."""
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return np.dtype(np.uint8 if pa.types.is_boolean(kind) else np.float64)
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.byte_width}")


def as_vector(values: Any, dtype: np.dtype[Any]) -> Array:
    """View an array without nulls, converting it first if need be."""
    kind = pa.from_numpy_dtype(dtype)
    values = values if values.type == kind else values.cast(kind, safe=False)
    return np.frombuffer(
        values.buffers()[1] or b"", dtype, len(values), values.offset * dtype.itemsize
    )


def as_rows(columns: Any, dtype: np.dtype[Any]) -> Array:
    """Return a table's or a batch's numbers as rows, with NaN for nulls."""
    kind = pa.from_numpy_dtype(dtype)
    if not columns.num_rows:
        return np.empty((0, columns.num_columns), dtype)
    if any(each != kind for each in columns.schema.types):
        columns = columns.cast(
            pa.schema([(name, kind) for name in columns.schema.names]), safe=False
        )
    batch = columns.combine_chunks().to_batches()[0] if isinstance(columns, pa.Table) else columns
    return np.asarray(batch.to_tensor(null_to_nan=dtype.kind == "f"))


def from_vector(values: Array) -> Any:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def from_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), *map(pa.py_buffer, (ends, b"".join(encoded))))
