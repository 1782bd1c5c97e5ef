"""The ways in which a typed column holds vectors, beside plain lists of numbers."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats import cells
from lowdim.formats.text import vector_fault, vectors_in
from lowdim.rows import arrow_tables
from lowdim.rows.points import Place, Points
from lowdim.rows.sparse import as_csr

_SPARK_FIELDS = ["type", "size", "indices", "values"]
_LEAST_PACKED = 100  # bytes; hashes are shorter
_LEAST_NUMBERS = 2


def is_spark(kind: Any) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def is_typed(kind: Any) -> bool:
    return arrow_tables.is_vector(kind) or is_spark(kind)


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def are_in_text(column: Any) -> bool:
    classes = cells.classes_of(column.drop_null()) if is_text(column.type) else np.zeros(1)
    return bool(2 * np.count_nonzero(classes == cells.VECTOR) > len(classes))


def may_be_packed(column: Any) -> bool:
    """Whether a column that is not read as vectors could be some all the same."""
    kind = str(column.type)
    if is_text(column.type):
        return bool(
            np.isin(cells.classes_of(column.drop_null()), (cells.VECTOR, cells.PACKED)).any()
        )
    if kind.endswith("binary") or kind.startswith("fixed_size_binary"):
        return (pc.min(pc.binary_length(column)).as_py() or 0) >= _LEAST_PACKED
    # Lists of lists, lists of numerals, and records with a number for each feature.
    examples = column[:8].to_pylist() if pa.types.is_nested(column.type) else []
    return any(len(re.findall(r"\d\.\d", str(each))) >= _LEAST_NUMBERS for each in examples)


def other_width(row: int, width: int, expected: int) -> InputError:
    return InputError(f"row {row} (counted from 0) has {width:,} values, and not {expected:,}")


def _spark_rows(vectors: Any, top: int) -> Any:
    """Spark keeps each row as a dense or a sparse vector, whichever is shorter."""
    kinds, sizes, indices, values = vectors.combine_chunks().flatten()
    lengths, is_dense = np.asarray(pc.list_value_length(values)), np.asarray(kinds) == 1
    widths = np.where(is_dense, lengths, np.asarray(sizes.fill_null(0)))
    uneven = np.flatnonzero(widths != widths[0])
    if uneven.size:
        raise other_width(top + uneven[0], widths[uneven[0]], widths[0])
    ends = np.append(0, np.cumsum(lengths))
    columns = np.arange(ends[-1]) - np.repeat(ends[:-1], lengths)
    columns[np.repeat(~is_dense, lengths)] = indices.filter(~is_dense).flatten()
    rows = sparse.csr_array((values.flatten(), columns, ends), (len(lengths), widths[0]))
    return as_csr(rows, "it")


def rows_of(column: Any, top: int) -> Points:
    if is_spark(column.type):
        return _spark_rows(column, top)
    if not is_text(column.type):
        return arrow_tables.column_values(column, Place("it", top), exact=True)
    texts = column.to_pylist()
    rows = vectors_in(texts)
    if rows is None:
        raise vector_fault(texts, None, [f"row {top + at}" for at in range(len(texts))])
    return rows
