"""The one way in for rows, and the only place that asks what the caller passed.

Other libraries are looked up, never imported: a caller who passes their objects has loaded them.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.rows import exactness, names, pandas_frames, tensors, values
from lowdim.rows.base import Rows
from lowdim.rows.lazy import DaskArrayRows, DaskFrameRows
from lowdim.rows.memory import Container, MemoryRows
from lowdim.rows.points import FLOAT64, Array, Place, Points, check_dtype, check_shape
from lowdim.rows.sparse import as_csr
from lowdim.runtime.threads import Workers


@dataclasses.dataclass(slots=True)
class _Opened:
    """What a container held."""

    values: Any
    labels: Sequence[Any] | None = None  # of the columns
    index: Any = None
    container: Container | None = None


@dataclasses.dataclass(slots=True)
class _Request:
    place: Place
    columns: Sequence[str] | None
    exact: bool

    def order(self, labels: Sequence[Any]) -> list[int] | None:
        return names.positions_of(self.columns, labels, self.place.name)


def _open_pandas_frame(frame: Any, request: _Request) -> _Opened:
    if request.columns is not None:
        order = request.order(frame.columns.tolist())
        frame = frame if order is None else frame.iloc[:, order]
    points, labels = pandas_frames.frame_values(frame, request.place, request.exact)
    container = functools.partial(pandas_frames.as_frame, index=frame.index)
    return _Opened(points, labels, frame.index, container)


def _open_pandas_series(series: Any, request: _Request) -> _Opened:
    if len(series) and _is(series.iloc[0], "pandas", "Series"):
        return _open_pandas_frame(
            sys.modules["pandas"].DataFrame(list(series), series.index), request
        )
    if pandas_frames.holds_vectors(series):
        return _open_pandas_frame(series.to_frame(), dataclasses.replace(request, columns=None))
    order = None if request.columns is None else request.order(series.index.tolist())
    series = series if order is None else series.iloc[order]
    return _Opened(pandas_frames.column_numbers(series, request.place), series.index.tolist())


def _polars_frame(points: Points) -> Any:
    columns = names.output_names(points.shape[1])
    return sys.modules["polars"].from_numpy(points, columns, orient="row")


def _open_polars_frame(frame: Any, request: _Request) -> _Opened:
    from lowdim.rows.arrow_tables import polars_values

    order = request.order(frame.columns)
    frame = frame if order is None else frame[:, order]
    return _Opened(*polars_values(frame, request.place, request.exact), container=_polars_frame)


def _open_polars_series(series: Any, request: _Request) -> _Opened:
    return _Opened(_open_arrow_column(series.to_arrow(), request).values, container=_polars_frame)


def _open_arrow_table(table: Any, request: _Request) -> _Opened:
    from lowdim.rows.arrow_tables import table_values

    indexes = (table.schema.pandas_metadata or {}).get("index_columns", ())
    table = table.select([at for at, name in enumerate(table.schema.names) if name not in indexes])
    order = request.order(table.schema.names)
    table = table if order is None else table.select(order)
    return _Opened(*table_values(table, request.place, request.exact))


def _open_arrow_column(column: Any, request: _Request) -> _Opened:
    from lowdim.rows.arrow_tables import column_values

    return _Opened(column_values(column, request.place, request.exact))


def _open_anndata(cells: Any, request: _Request) -> _Opened:
    matrix, labels = cells.X, cells.var_names.tolist()
    if matrix is None:
        raise InputError(
            f"{request.place.name} is an AnnData object with no X; pass the matrix that you mean, "
            "from its layers or obsm"
        )
    if cells.isbacked and not cells.is_view:
        matrix = matrix[:]
    order = request.order(labels)
    if order is not None:
        matrix, labels = matrix[:, order], [labels[at] for at in order]
    return _Opened(matrix, labels, cells.obs_names)


def _open_tensor(tensor: Any, request: _Request) -> _Opened:
    tensors.check_tensor(tensor, request.place.name)
    from_numpy, device = sys.modules["torch"].from_numpy, tensor.device
    return _Opened(tensors.host_values(tensor), container=lambda rows: from_numpy(rows).to(device))


def _open_pydata_sparse(matrix: Any, request: _Request) -> _Opened:
    check_shape(matrix.shape, request.place.name)
    if matrix.fill_value != 0:
        return _Opened(matrix.todense())
    rows = matrix.asformat("coo")
    return _Opened(sparse.coo_array((rows.data, tuple(rows.coords)), shape=rows.shape))


_OPENERS: tuple[tuple[str, str, Callable[[Any, _Request], _Opened]], ...] = (
    ("pandas", "DataFrame", _open_pandas_frame),
    ("pandas", "Series", _open_pandas_series),
    ("polars", "DataFrame", _open_polars_frame),
    ("polars", "Series", _open_polars_series),
    ("pyarrow", "Table", _open_arrow_table),
    ("pyarrow", "RecordBatch", _open_arrow_table),
    ("pyarrow", "Array", _open_arrow_column),
    ("pyarrow", "ChunkedArray", _open_arrow_column),
    ("anndata", "AnnData", _open_anndata),
    ("torch", "Tensor", _open_tensor),
    ("sparse", "SparseArray", _open_pydata_sparse),  # the kind of block that Dask prefers
)


def _is(data: Any, module: str, kind: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def _open(data: Any, request: _Request) -> _Opened:
    if isinstance(data, list | tuple) and data and _is(data[0], "pandas", "Series"):
        opened = _open_pandas_frame(sys.modules["pandas"].DataFrame(data), request)
        return _Opened(opened.values, opened.labels)
    if type(data) is not np.ndarray:
        for module, kind, opener in _OPENERS:
            if _is(data, module, kind):
                return opener(data, request)
    return _Opened(data)


def _in_memory(opened: _Opened, request: _Request) -> MemoryRows:
    points, place = opened.values, request.place
    is_sparse = sparse.issparse(points)
    if not is_sparse and (type(points) is not np.ndarray or points.dtype.hasobject):
        points = values.as_array(points, place, request.exact)
    check_dtype(points.dtype, place.name)
    check_shape(points.shape, place.name)
    is_vector = points.ndim == 1
    if is_sparse:
        points = as_csr(points, place.name)
    elif is_vector:
        points = points[None]
    if request.exact:
        exactness.require_exact(points, place)
    rows = MemoryRows(_without_long_doubles(points), place.name, opened.container)
    rows.is_vector = is_vector
    return rows


def _without_long_doubles(points: Points) -> Points:
    if points.dtype.itemsize <= FLOAT64.itemsize:
        return points
    with np.errstate(over="ignore"):
        return points.astype(FLOAT64)


def _block_of(block: Any, place: Place, exact: bool) -> Points:
    """Return one block of a Dask collection as points."""
    request = _Request(place, None, exact)
    return _in_memory(_open(block, request), request).held


def _check_block(block: Points, place: Place, _: Workers) -> Array:
    exactness.require_exact(block, place)
    return np.empty((block.shape[0], 0))


def _any_rows(data: Any, request: _Request) -> Rows:
    name, as_block = request.place.name, functools.partial(_block_of, exact=request.exact)
    if isinstance(data, Rows):
        rows = data.select(request.columns)
        if request.exact and exactness.may_round(rows.dtype):
            for _ in rows.scan(_check_block, 1, Workers(1)):
                pass
        return rows
    if _is(data, "dask.dataframe", "DataFrame") or _is(data, "dask.dataframe", "Series"):
        return DaskFrameRows.of(data, name, request.columns, as_block)
    opened = _open(data, request)
    if _is(opened.values, "dask.array", "Array"):
        rows = DaskArrayRows(opened.values, name, as_block)
    else:
        rows = _in_memory(opened, request)
    rows.columns, rows.index = names.names_of(opened.labels), opened.index
    return rows


def as_rows(
    data: Any,
    name: str = "X",
    *,
    columns: Sequence[str] | None = None,
    exact: bool = True,
    or_vector: bool = False,
) -> Rows:
    """Return `data` as rows, without copying a dense array.

    Parameters
    ----------
    columns : sequence of str, optional
        Take these, in this order, if the data has names.
    exact : bool
        Refuse numbers that float64 would change.
    or_vector : bool
        Take one vector as a row. Otherwise it is refused, as it could be a row or a column.
    """
    rows = _any_rows(data, _Request(Place(name), columns, exact))
    if rows.is_vector and not or_vector and not isinstance(data, Rows):
        raise InputError(
            f"{name} must have a row for each point, but is one vector of {rows.width:,} "
            "values; for a single point use reshape(1, -1)"
        )
    return rows


def all_points(rows: Rows) -> Points:
    """Return the rows at once, for work that reads all of them again and again."""
    return _without_long_doubles(rows.whole())
