"""Dask arrays and data frames as sources. Tasks carry the map, which is a seed, and one thread."""

import functools
import math
from typing import Any

import dask
import numpy as np
from scipy import sparse

from lowdim.inputs import containers
from lowdim.inputs.points import Array, Points, as_points, check_dtype, check_shape, require_finite
from lowdim.inputs.sources import Source
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Progress


def _project_block(block: Any, top: Any, left: Any, projection: Any, threads: int) -> Array:
    """Return one block's share of its rows' images, with a middle axis to sum along."""
    out = np.empty((block.shape[0], projection.k), projection.dtype_for(block.dtype))
    if not block.shape[0] or not block.shape[1]:
        return np.zeros_like(out)[:, None]
    try:
        projection.apply(block, offset=int(left[0]), out=out, threads=threads)
    except ValueError:
        name = "X" if top[0] >= 0 else "a block of X"
        require_finite(as_points(block), name, max(0, int(top[0])), int(left[0]))
        raise
    return out[:, None]


def _add(shares: Any, axis: Any = None, keepdims: bool = True, **_: Any) -> Any:
    """Dask's own sum would copy every share twice."""
    total = functools.reduce(np.add, shares) if isinstance(shares, list) else shares
    return total if keepdims else total[:, 0]


def _project_partition(frame: Any, projection: Any, threads: int, empty: Any) -> Any:
    if not len(frame):
        return empty
    out = np.empty((len(frame), projection.k), empty.dtypes.iloc[0])
    return containers.like(frame, projection.apply(frame, out=out, threads=threads))


def _stacked(parts: list[Points], axis: int) -> Points:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, axis) if len(parts) > 1 else parts[0]
    return (sparse.hstack if axis else sparse.vstack)(list(map(sparse.csr_array, parts)), "csr")


def _take_rows(row_of_blocks: list[Any], rows: Any) -> Points:
    return _stacked([as_points(block)[rows] for block in row_of_blocks if block.shape[1]], 1)


class Chunked(Source):
    is_lazy = True

    def __init__(self, collection: Any, heights: tuple[int, ...] | None = None) -> None:
        self.collection, self._is_frame = collection, hasattr(collection, "columns")
        if not (self._is_frame or hasattr(collection, "numblocks")):
            raise TypeError(
                f"X must be a Dask array or data frame, got a {type(collection).__name__}"
            )
        if heights is not None:
            self._heights = heights
        if self._is_frame:
            self.columns = containers.names_of(collection._meta)
        else:
            check_shape(collection.shape, "X")
            check_dtype(collection.dtype, "X")
            if math.isnan(collection.shape[-1]):
                raise ValueError("the width of X is unknown; call its compute_chunk_sizes() first")

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        sample = (
            containers.values_of(self.collection._meta, "X") if self._is_frame else self.collection
        )
        dtype: np.dtype[Any] = sample.dtype
        return dtype

    @functools.cached_property
    def _heights(self) -> tuple[int, ...]:
        """The rows in each block, counted only when a plan or a check needs them."""
        if self._is_frame:
            return tuple(self.collection.map_partitions(len).compute())
        if self.collection.ndim == 1:
            raise ValueError("X must have a row for each point, but is one vector")
        unknown = math.isnan(self.collection.shape[0])
        return tuple(
            (self.collection.copy().compute_chunk_sizes() if unknown else self.collection).chunks[0]
        )

    @functools.cached_property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        shape = int(sum(self._heights)), int(self.collection.shape[1])
        check_shape(shape, "X")
        return shape

    @functools.cached_property
    def row_bytes(self) -> float:
        """The size of a row; for sparse blocks, the mean over the first rows."""
        if self._is_frame or isinstance(self.collection._meta, np.ndarray):
            return float(self.shape[1] * self.dtype.itemsize)
        (first,) = gather([self], np.arange(min(self.shape[0], 1000)))
        return float(16 * first.size / first.shape[0] + 8)

    def like(self, values: Any) -> Any:
        if isinstance(values, Chunked):
            return values.collection
        import dask.array

        return dask.array.from_array(values, (self._heights, -1), asarray=False)

    def project(self, projection: Any, threads: int | None, progress: Progress | None) -> "Chunked":
        # Dask runs a task on each core, so more threads within one would only fight.
        lazy = self._project_frame if self._is_frame else self._project_array
        return Chunked(lazy(projection, threads or 1), vars(self).get("_heights"))

    def _project_frame(self, projection: Any, threads: int) -> Any:
        order = containers.in_order(self.collection._meta, projection.columns, "X").columns
        frame = (
            self.collection
            if len(order) == self.collection.shape[1]
            else self.collection[list(order)]
        )
        projection.require_width(len(order))
        dtype = projection.dtype_for(Chunked(frame).dtype)
        empty = containers.like(frame._meta, np.empty((0, projection.k), dtype))
        return frame.map_partitions(
            lambda part: _project_partition(part, projection, threads, empty), meta=empty
        )

    def _project_array(self, projection: Any, threads: int) -> Any:
        import dask.array

        array = self.collection[None] if self.collection.ndim == 1 else self.collection
        projection.require_width(array.shape[1])
        tops, lefts = (
            dask.array.from_array(
                np.nan_to_num(np.cumsum([0, *sizes[:-1]]), nan=-1).astype(np.int64), 1
            )
            for sizes in array.chunks
        )
        shares = dask.array.blockwise(
            *(_project_block, "ijk", array, "ij", tops, "i", lefts, "j"),
            new_axes={"k": projection.k},
            adjust_chunks={"i": array.chunks[0], "j": 1},
            align_arrays=False,
            meta=np.empty((0, 0, 0), projection.dtype_for(array.dtype)),
            token="lowdim-apply",
            projection=projection,
            threads=threads,
        )
        images = dask.array.reduction(
            shares,
            _add,
            _add,
            axis=1,
            dtype=shares.dtype,
            concatenate=False,
            meta=np.empty((0, 0), shares.dtype),
        )
        return images[0] if self.collection.ndim == 1 else images

    def lazy_rows(self, rows: Array) -> list[Any]:
        """Return delayed pieces that hold these rows, which are in order."""
        grid = self.collection.to_delayed()
        grid = [[part] for part in grid] if self._is_frame else grid.tolist()
        ends = np.cumsum(self._heights)
        groups = np.split(rows, np.searchsorted(rows, ends[:-1]))
        return [
            dask.delayed(_take_rows)(
                blocks, slice(None) if len(own) == size else own - (end - size)
            )
            for blocks, own, end, size in zip(grid, groups, ends, self._heights, strict=True)
            if len(own)
        ]

    def take(self, rows: Array) -> Points:
        return gather([self], rows)[0]

    def indexable(self) -> Points:
        size, way_out = int(self.shape[0] * self.row_bytes), "work on a sample, or reduce it first"
        require_memory(2 * size, "gathering a Dask collection on one machine", way_out)
        return self.take(np.arange(self.shape[0]))


def gather(sides: list[Any], rows: Array) -> list[Points]:
    """Return these rows of each side. All are computed together, so a shared input is read once."""
    lazy = [side.lazy_rows(rows) if isinstance(side, Chunked) else [] for side in sides]
    return [
        _stacked(parts, 0) if parts else side[rows]
        for side, parts in zip(sides, dask.compute(*lazy), strict=True)
    ]
