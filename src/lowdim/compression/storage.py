"""The descriptions of an encoder and of codes. docs/codes.md defines the format."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from lowdim.compression.allocation import Run
from lowdim.compression.factors import MOST_CENTRES, factor_bytes
from lowdim.compression.tables import Tables
from lowdim.compression.units import METRICS, Units
from lowdim.errors import InputError, InputTypeError
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT32, FLOAT64, Array
from lowdim.rows.spool import DenseFile, closing_later
from lowdim.runtime import archives, scalars
from lowdim.runtime.archives import Description

VERSION = 1
_FIELDS = ["metric", "exponent", "runs", "bytes_per_row", "draws", "usual_errors", "columns"]
_ARRAYS = ["origin", "centres", "centre_units", "rotation"]


class Fitted(NamedTuple):
    tables: Tables
    draws: int  # the rotations were chosen among at most this many
    usual_errors: tuple[float, float]  # the 90% and 99% quantiles, of rows that were held out
    columns: tuple[str, ...] | None


class About(NamedTuple):
    """What is known of a whole set of codes."""

    input_bytes: int | None = None
    recall: float | None = None
    recall_error: float | None = None
    n_neighbors: int | None = None
    queries: int | None = None


def input_bytes(rows: Rows) -> int:
    return rows.shape[0] * rows.width * rows.dtype.itemsize


def checked_ids(ids: Any, n: int) -> Any:
    """Return the ids as an Arrow column, or None."""
    if ids is None:
        return None
    import pyarrow as pa

    try:
        is_arrow = isinstance(ids, pa.Array | pa.ChunkedArray)
        copy = (
            ids
            if is_arrow
            else np.array(np.asarray(ids))
            if hasattr(ids, "__array__")
            else list(ids)
        )
        column = pa.table({"id": copy})["id"]
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise InputTypeError(
            f"ids must be a list of values of one type, as Arrow holds them: {error}"
        ) from error
    if len(column) != n:
        raise InputError(f"there are {len(column):,} ids for {n:,} rows")
    return column


def describe_fitted(fitted: Fitted) -> Description:
    tables, units = fitted.tables, fitted.tables.units
    values = units.metric, units.exponent, tables.runs, tables.bytes_per_row, *fitted[1:]
    arrays = units.origin, tables.centre_values, tables.centre_units, tables.rotation
    fields = zip([*_FIELDS, *_ARRAYS], [*values, *arrays], strict=True)
    return {"version": VERSION} | dict(fields)


def _finite(description: Description, name: str, shape: tuple[int, ...], dtype: Any) -> Array:
    array = np.ascontiguousarray(description[name], dtype)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"its {name} is not a finite array of shape {shape}")
    return array


def _runs(description: Description) -> tuple[Run, ...]:
    runs = tuple(
        Run(
            scalars.integer("a run's width", width, 2),
            scalars.integer("a run's coordinates", coded, 1, width),
            scalars.integer("a run's bits", bits, 1, 8),
        )
        for width, coded, bits in description["runs"]
    )
    if not runs or any(run.coded < run.width for run in runs[:-1]):
        raise InputError("its runs are not valid")
    return runs


def restore_fitted(description: Description, kind: str, more: Collection[str] = ()) -> Fitted:
    archives.version_of(description, kind, VERSION)
    archives.require_fields(description, [*_FIELDS, *_ARRAYS, *more], ["ids"])
    metric, runs = scalars.choice("metric", description["metric"], METRICS), _runs(description)
    d, centres = sum(run.width for run in runs), np.asarray(description["centres"])
    count = scalars.integer("the number of centres", len(centres), 1, MOST_CENTRES)
    least = factor_bytes(metric, len(runs)) + sum(run.code_bytes for run in runs)
    exponent = scalars.integer("exponent", description["exponent"], -1000, 1000)
    tables = Tables(
        Units(metric, _finite(description, "origin", (d,), FLOAT64), exponent),
        _finite(
            description, "centres", (count, d), np.int8 if centres.dtype == np.int8 else FLOAT64
        ),
        _finite(description, "centre_units", (count,), FLOAT64),
        _finite(description, "rotation", (sum(run.coded for run in runs), d), FLOAT32),
        runs,
        scalars.integer("bytes_per_row", description["bytes_per_row"], least),
    )
    (usual, rare), columns = map(float, description["usual_errors"]), description["columns"]
    draws = scalars.integer("draws", description["draws"])
    return Fitted(tables, draws, (usual, rare), None if columns is None else tuple(columns))


def describe_codes(data: Rows, about: About, ids: Any) -> Description:
    described = about._asdict() | {"codes": archives.InBlocks(data.shape, data.dtype, data.blocks)}
    if ids is None:
        return described
    import pyarrow as pa

    table, sink = pa.table({"id": ids}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return described | {"ids": np.frombuffer(sink.getvalue(), np.uint8)}


def restore_codes(description: Description, size: int) -> tuple[Rows, About, Any]:
    stored, ids = description["codes"], description.get("ids")
    if stored.dtype != np.uint8 or stored.shape[1:] != (size,):
        raise InputError(f"its codes are not rows of {size:,} bytes")
    data: Rows = (
        MemoryRows(stored)
        if isinstance(stored, np.ndarray)
        else DenseFile(closing_later(stored.file), *stored[1:])
    )
    if ids is not None:
        import pyarrow as pa

        column = pa.ipc.open_stream(pa.py_buffer(ids)).read_all()["id"]
        column.validate(full=True)
        ids = checked_ids(column, data.shape[0])
    return data, About(*(description[name] for name in About._fields)), ids
