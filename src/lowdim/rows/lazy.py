"""Dask arrays and frames as rows. Tasks carry a function, such as a seed's map, and one thread.

A graph with a shuffle gives another order of rows each time that it runs. So rows that must match
are always computed together, from the same tasks.
"""

import abc
import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lowdim.errors import InputError, InputTypeError
from lowdim.rows import base, names, pandas_frames
from lowdim.rows.base import ALL, BlockFunction, Rows, Sink
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import (
    FLOAT64,
    Array,
    Place,
    Points,
    check_dtype,
    check_shape,
    dense,
    stacked,
)
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Workers, default_threads, thread_limit

AsBlock: TypeAlias = Callable[[Any, Place], Points]
_UNKNOWN = -1  # the first row of a block, before the rows are counted


def _place(name: str, top: int, left: int = 0) -> Place:
    return Place(f"a block of {name}", 0, left) if top == _UNKNOWN else Place(name, top, left)


def _delayed(function: Callable[..., Any], *arguments: Any) -> Any:
    return sys.modules["dask"].delayed(function)(*arguments)


def _compute(*tasks: Any) -> Any:
    alone = {"num_workers": 1} if default_threads() == 1 else {}  # a cluster ignores it
    return sys.modules["dask"].compute(*tasks, **alone)


class _Step(NamedTuple):
    """A function of blocks, as a task runs it."""

    function: BlockFunction
    width: int
    dtype: np.dtype[Any]
    threads: int
    as_block: AsBlock
    name: str

    def run(self, block: Any, top: int, left: int) -> Array:
        if 0 in block.shape:
            return np.zeros((block.shape[0], self.width), self.dtype)
        place = _place(self.name, top, left)
        with thread_limit(self.threads):
            result = self.function(self.as_block(block, place), place, Workers(self.threads))
        return dense(result).astype(self.dtype, copy=False)

    def on_array_block(self, block: Any, top: Array, left: Array) -> Array:
        """The block's share of its rows' results, with a middle axis to add along."""
        return self.run(block, int(top[0]), int(left[0]))[:, None]

    def on_partition(self, part: Any) -> Any:
        result = self.run(part, _UNKNOWN, 0)
        return pandas_frames.as_frame(result, part.index, names.output_names(self.width))


def _add(shares: Any, axis: Any = None, keepdims: bool = True, **_: Any) -> Any:
    """Dask's own sum would copy every share twice."""
    total = functools.reduce(np.add, shares) if isinstance(shares, list) else shares
    return total if keepdims else total[:, 0]


def _as_points(as_block: AsBlock, name: str, top: int, blocks: list[Any]) -> list[Points]:
    lefts = np.cumsum([0, *(block.shape[1] for block in blocks[:-1])]).tolist()
    placed = zip(blocks, lefts, strict=True)
    return [as_block(block, Place(name, top, left)) for block, left in placed if block.shape[1]]


def _take(parts: list[Points], rows: slice | Array) -> Points:
    return stacked([part[rows] for part in parts], axis=1)


def _find(parts: list[Points], test: Callable[[Points], Array], top: int) -> tuple[Array, Points]:
    return base.found_in(stacked(parts, axis=1), test, top)


class DaskRows(Rows):
    is_lazy = True
    collection: Any
    _as_block: AsBlock
    _grid: list[list[Any]]  # delayed blocks: a list for each run of rows
    _heights: tuple[int, ...]  # counted only when a plan or a check needs them
    _lefts: Sequence[int]

    @functools.cached_property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        shape = int(sum(self._heights)), self.width
        check_shape(shape, self.name)
        return shape

    @functools.cached_property
    def stored_values(self) -> int:  # type: ignore[override]
        """An estimate from the first rows."""
        first = self.take(slice(0, 1000))
        return int(first.size / first.shape[0] * self.shape[0])

    @property
    def sparse_bytes(self) -> None:
        return None

    @abc.abstractmethod
    def _mapped(self, step: _Step) -> "DaskRows": ...

    def _step(self, function: BlockFunction, width: int, dtype: Any, workers: Workers) -> _Step:
        # Dask runs a task on each core, so more threads within one would only fight.
        return _Step(function, width, dtype, workers.threads or 1, self._as_block, self.name)

    def map_blocks(
        self,
        function: BlockFunction,
        width: int,
        dtype: np.dtype[Any],
        workers: Workers,
        *,
        stays_sparse: bool = False,
        into: Sink | None = None,
    ) -> "DaskRows":
        return self._mapped(self._step(function, width, dtype, workers))

    def _runs(self) -> Iterator[tuple[list[Any], slice]]:
        """Yield each run of rows that is not empty: its blocks, and its rows."""
        top = 0
        for blocks, height in zip(self._grid, self._heights, strict=True):
            if height:
                yield blocks, slice(top, top + height)
            top += height

    def _points(self, blocks: list[Any], top: int) -> Any:
        return _delayed(functools.partial(_as_points, self._as_block, self.name, top), blocks)

    def scan(self, function: BlockFunction, width: int, workers: Workers) -> Iterator[Array]:
        step = self._step(function, width, FLOAT64, workers)
        batch, size = [], 0
        for blocks, rows in self._runs():
            placed = zip(blocks, self._lefts, strict=True)
            shares = [_delayed(step.run, block, rows.start, left) for block, left in placed]
            batch.append(_delayed(_add, shares))
            size += (rows.stop - rows.start) * width * FLOAT64.itemsize
            if not base.fits_in_memory(size) or rows.stop == self.shape[0]:
                yield from _compute(*batch)
                batch, size = [], 0
                workers.report(rows.stop / self.shape[0])

    def find(self, test: Callable[[Points], Array]) -> tuple[Array, Points]:
        found = [
            _delayed(_find, self._points(blocks, rows.start), test, rows.start)
            for blocks, rows in self._runs()
        ]
        return base.joined(_compute(*found))

    def _pieces(self, wanted: Array) -> list[Any]:
        """Return delayed pieces that hold these rows, which are distinct and in order."""
        pieces = []
        for blocks, rows in self._runs():
            own = wanted[slice(*wanted.searchsorted([rows.start, rows.stop]))] - rows.start
            if len(own):
                chosen = ALL if len(own) == rows.stop - rows.start else own
                pieces.append(_delayed(_take, self._points(blocks, rows.start), chosen))
        return pieces

    def take(self, rows: slice | Array, columns: slice = ALL) -> Points:
        (points,) = _gather([self], rows)
        return points if columns == ALL else points[:, columns]

    def take_beside(self, other: Rows, rows: slice | Array) -> tuple[Points, Points]:
        self._require_room(len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows))
        if not isinstance(other, DaskRows):
            return super().take_beside(other, rows)
        own, others = _gather([self, other], rows)
        return own, others

    def whole(self) -> Points:
        self._require_room(self.shape[0])
        return self.take(ALL)

    def _require_room(self, count: int) -> None:
        what = f"gathering {count:,} rows of a Dask collection on one machine"
        require_memory(int(2 * count * self.row_bytes), what, "work on fewer, or reduce it first")

    def seekable(self) -> Rows:
        return MemoryRows(self.whole(), self.name)

    def wrap(self, result: Rows) -> Any:
        assert isinstance(result, DaskRows)
        return result.collection[0] if self.is_vector else result.collection


def _gather(sides: list[DaskRows], rows: slice | Array) -> list[Points]:
    rows = np.arange(*rows.indices(sides[0].shape[0])) if isinstance(rows, slice) else rows
    distinct, places = np.unique(rows, return_inverse=True)
    computed = _compute(*(side._pieces(distinct) for side in sides))
    in_order = np.array_equal(distinct, rows)
    return [points if in_order else points[places] for points in map(stacked, computed)]


class DaskArrayRows(DaskRows):
    def __init__(self, array: Any, name: str, as_block: AsBlock) -> None:
        check_shape(array.shape, name)
        check_dtype(array.dtype, name)
        if math.isnan(array.shape[-1]):
            raise InputError(
                f"the width of {name} is unknown; call its compute_chunk_sizes() first"
            )
        self.is_vector = array.ndim == 1
        self.collection = array[None] if self.is_vector else array
        self.name, self.dtype, self._as_block = name, array.dtype, as_block
        self.is_sparse = not isinstance(array._meta, np.ndarray)
        self._lefts = np.cumsum([0, *self.collection.chunks[1][:-1]]).tolist()

    @property
    def width(self) -> int:
        return int(self.collection.shape[1])

    @functools.cached_property
    def _grid(self) -> list[list[Any]]:  # type: ignore[override]
        # Optimising would give the blocks other names than they have in a result's graph.
        grid: list[list[Any]] = self.collection.to_delayed(optimize_graph=False).tolist()
        return grid

    @functools.cached_property
    def _heights(self) -> tuple[int, ...]:  # type: ignore[override]
        array = self.collection
        unknown = math.isnan(array.shape[0])
        return tuple((array.copy().compute_chunk_sizes() if unknown else array).chunks[0])

    def gathered(self) -> Rows:
        from_array, chunks = sys.modules["dask.array"].from_array, (self._heights, -1)
        return MemoryRows(
            self.whole(), self.name, lambda points: from_array(points, chunks, asarray=False)
        )

    def in_whole_rows(self) -> Rows:
        return DaskArrayRows(self.collection.rechunk({1: -1}), self.name, self._as_block)

    def _mapped(self, step: _Step) -> DaskRows:
        dask_array, array = sys.modules["dask.array"], self.collection
        tops = np.nan_to_num(np.cumsum([0, *array.chunks[0][:-1]]), nan=_UNKNOWN).astype(np.int64)
        tops, lefts = (dask_array.from_array(np.array(each), 1) for each in (tops, self._lefts))
        shares = dask_array.blockwise(
            *(step.on_array_block, "ijk", array, "ij", tops, "i", lefts, "j"),
            new_axes={"k": step.width},
            adjust_chunks={"i": array.chunks[0], "j": 1},
            align_arrays=False,
            meta=np.empty((0, 0, 0), step.dtype),
            token="lowdim",
        )
        meta = np.empty((0, 0), step.dtype)
        sums = dask_array.reduction(
            shares, _add, _add, axis=1, dtype=step.dtype, concatenate=False, meta=meta
        )
        result = DaskArrayRows(sums, "Y", self._as_block)
        if "_heights" in vars(self):
            result._heights = self._heights
        return result


def _in_columns(as_block: AsBlock, labels: Any, part: Any, place: Place) -> Points:
    """A merge can leave a partition's columns in another order than the frame's."""
    return as_block(part if part.columns.equals(labels) else part[labels], place)


class DaskFrameRows(DaskRows):
    _lefts = (0,)

    def __init__(self, frame: Any, example: Any, name: str, as_block: AsBlock) -> None:
        """`example` is a pandas frame that shows the types, and the width of any vectors."""
        self.collection, self._example, self.name, self._convert = frame, example, name, as_block
        self._as_block = functools.partial(_in_columns, as_block, example.columns)
        points, labels = pandas_frames.frame_values(example, Place(name), exact=False)
        check_shape((1, points.shape[1]), name)
        self.dtype, self._width = points.dtype, int(points.shape[1])
        self.columns, self.is_sparse = names.names_of(labels), not isinstance(points, np.ndarray)
        self._make_parts: Callable[[], list[Any]] = frame.to_delayed

    @classmethod
    def of(
        cls, frame: Any, name: str, columns: Sequence[str] | None, as_block: AsBlock
    ) -> "DaskFrameRows":
        frame = frame.to_frame() if frame.ndim == 1 else frame
        order = names.positions_of(columns, frame.columns.tolist(), name)
        frame = frame if order is None else frame[frame.columns[order].tolist()]
        example = frame._meta
        texts = [label for label, dtype in example.dtypes.items() if dtype == "string"]
        if len(texts) == len(example.columns) == 1:
            raise InputTypeError(
                f"column {texts[0]!r} of {name} holds text; if it held vectors, make the frame "
                'with Dask\'s setting "dataframe.convert-string" off'
            )
        if any(dtype.kind == "O" for dtype in example.dtypes):  # only a value shows what they are
            heads = (part.head(1) for part in frame.partitions)
            example = next((head for head in heads if len(head)), example)
        return cls(frame, example, name, as_block)

    @property
    def width(self) -> int:
        return self._width

    @functools.cached_property
    def _grid(self) -> list[list[Any]]:  # type: ignore[override]
        # Made once: optimising joins partitions, and differently for each thing that is asked.
        return [[part] for part in self._make_parts()]

    @functools.cached_property
    def _heights(self) -> tuple[int, ...]:  # type: ignore[override]
        counts = [_delayed(len, part) for (part,) in self._grid]
        return tuple(_compute(*counts))

    def gathered(self) -> Rows:
        self._require_room(self.shape[0])
        (frame,) = _compute(self.collection)  # its index and its values, from one run

        def container(points: Points) -> Any:
            result = pandas_frames.as_frame(
                dense(points), frame.index, names.output_names(points.shape[1])
            )
            from_pandas = sys.modules["dask.dataframe"].from_pandas
            return from_pandas(result, self.collection.npartitions, sort=False)

        return MemoryRows(self._as_block(frame, Place(self.name)), self.name, container)

    def _unoptimised(self) -> "DaskFrameRows":
        rows = DaskFrameRows(self.collection, self._example, self.name, self._convert)
        rows._make_parts = functools.partial(self.collection.to_delayed, optimize_graph=False)
        return rows

    def beside(self, other: Rows) -> tuple[Rows, Rows]:
        if not isinstance(other, DaskFrameRows):
            return self, other
        return self._unoptimised(), other._unoptimised()  # so that they share their shuffle

    def _mapped(self, step: _Step) -> DaskRows:
        empty = step.on_partition(self.collection._meta)
        frame = self.collection.map_partitions(step.on_partition, meta=empty)
        result = DaskFrameRows(frame, empty, "Y", self._convert)
        result._make_parts = lambda: [_delayed(step.on_partition, part) for (part,) in self._grid]
        if "_heights" in vars(self):
            result._heights = self._heights
        return result
