"""Rows in plain files: the user's own, or temporary ones that vanish with the process."""

import collections
import contextlib
import functools
import itertools
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.rows import base
from lowdim.rows.base import ALL, BlockFunction, Rows, Sink
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array, Csr, Points, stacked
from lowdim.rows.sparse import as_csr
from lowdim.runtime.blocks import blocks
from lowdim.runtime.memory import describe_bytes
from lowdim.runtime.pipeline import ahead, mapped
from lowdim.runtime.threads import Workers

_SEEKING = threading.Lock()
_WORTH_MAPPING = 1 << 20  # bytes; less is quicker to copy


class FileRows(Rows):
    """Rows that are read a block at a time, and whose results go to a file too."""

    def gathered(self) -> Rows:
        return MemoryRows(self.whole(), self.name, lambda points: self.wrap(MemoryRows(points)))

    def map_blocks(
        self,
        function: BlockFunction,
        width: int,
        dtype: np.dtype[Any],
        workers: Workers,
        *,
        stays_sparse: bool = False,
        into: Sink | None = None,
    ) -> Rows:
        n, most, target = self.shape[0], None, None
        if not stays_sparse:
            most = base.height(width * dtype.itemsize)
            _require_disk(n * width * dtype.itemsize, self.scratch)
            if into is not None:
                target = Spool(None, into.start((width,) if self.is_vector else (n, width), dtype))

        def results() -> Iterator[Points]:
            for block, place in ahead(self.placed_blocks(most)):
                yield function(block, place, workers.silent())
                workers.report((place.top + block.shape[0]) / n)

        return spooled(results(), self.scratch, target)


def _require_disk(size: int, folder: Path | None) -> None:
    if size <= base.BLOCK_BYTES:
        return
    free = shutil.disk_usage(folder or tempfile.gettempdir()).free
    if size > free:
        raise InputError(
            f"the output needs {describe_bytes(size)} and its disk has only "
            f"{describe_bytes(free)} free"
        )


class DenseFile(FileRows):
    """Rows one after another in an open file, from `offset` on."""

    def __init__(self, file: IO[bytes], offset: int, shape: tuple[int, int], dtype: Any) -> None:
        self.name, self._file, self._offset = "it", file, offset
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._row_bytes = shape[1] * self.dtype.itemsize
        if offset + shape[0] * self._row_bytes > os.fstat(file.fileno()).st_size:
            raise InputError(f"it is cut short of the {shape[0]:,} x {shape[1]:,} that it claims")

    def _map(self, rows: range, **how: int) -> Array:
        start = self._offset + rows.start * self._row_bytes
        slack, size = start % mmap.ALLOCATIONGRANULARITY, len(rows) * self._row_bytes
        if not size:
            return np.empty((len(rows), self.shape[1]), self.dtype)
        mapping = mmap.mmap(self._file.fileno(), slack + size, offset=start - slack, **how)
        return np.ndarray((len(rows), self.shape[1]), self.dtype, mapping, slack)

    def _read(self, at: int, into: Array) -> None:
        if hasattr(os, "preadv"):  # which threads and forks can share
            size = os.preadv(self._file.fileno(), [into.data], self._offset + at)
        else:
            with _SEEKING:
                position = self._file.tell()
                self._file.seek(self._offset + at)
                size = self._file.readinto(into.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
                self._file.seek(position)
        if size < into.nbytes:
            raise InputError("a file became shorter while it was being read")

    def __getitem__(self, rows: slice) -> Array:
        return self.take(rows)

    def take(self, rows: Any, columns: Any = ALL) -> Array:
        rows = range(self.shape[0])[rows] if isinstance(rows, slice) else np.asarray(rows).tolist()
        columns = range(*columns.indices(self.shape[1]))
        adjacent = isinstance(rows, range) and rows.step == 1 and len(columns) == self.shape[1]
        if adjacent and len(rows) * self._row_bytes >= _WORTH_MAPPING:
            if hasattr(mmap, "MAP_POPULATE"):
                return self._map(
                    rows, flags=mmap.MAP_SHARED | mmap.MAP_POPULATE, prot=mmap.PROT_READ
                )
            return self._map(rows, access=mmap.ACCESS_READ)
        out = np.empty((len(rows), len(columns)), self.dtype)
        for row, target in [(rows.start, out)] if adjacent else zip(rows, out, strict=True):
            self._read(row * self._row_bytes + columns.start * self.dtype.itemsize, target)
        return out

    def whole(self) -> Array:
        return self._map(range(self.shape[0]), access=mmap.ACCESS_READ)


class SparseFile(FileRows):
    """CSR rows whose three arrays are anything that can be sliced. They are checked as read."""

    is_sparse = True

    def __init__(self, data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> None:
        self.name = "it"
        self._data, self._indices, self._indptr = data, indices, indptr
        self.shape, self.dtype = shape, np.dtype(data.dtype)
        self.stored_values = int(data.shape[0])
        if indptr.shape[0] != shape[0] + 1 or indices.shape[0] != self.stored_values:
            raise InputError(f"its sparse arrays do not suit a shape of {shape}")

    def take(self, rows: slice | Array, columns: slice = ALL) -> Csr:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            indptr = np.ravel(self._indptr[start : stop + 1]).astype(np.int64)
            if not 0 <= indptr[0] <= indptr[-1] <= self.stored_values:
                raise InputError("its rows point outside its values")
            runs, indptr = [slice(indptr[0], indptr[-1])], indptr - indptr[0]
        else:
            runs = [slice(*np.ravel(self._indptr[row : row + 2]).tolist()) for row in rows]
            indptr = np.cumsum([0, *(run.stop - run.start for run in runs)])
        data, indices = (
            np.concatenate([np.ravel(array[run]) for run in runs])
            for array in (self._data, self._indices)
        )
        return as_csr(
            sparse.csr_array((data, indices, indptr), (len(indptr) - 1, self.shape[1])), "it"
        )

    def whole(self) -> Csr:
        arrays = (array.whole().ravel() for array in (self._data, self._indices, self._indptr))
        return sparse.csr_array(tuple(arrays), shape=self.shape)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # a full disk has been reported by now
        file.close()


def closing_later(file: IO[bytes]) -> IO[bytes]:
    """Return a handle that closes `file` when the last rows that read it are gone."""
    handle: Any = _Handle(file)
    weakref.finalize(handle, _discard, file)
    return handle  # type: ignore[no-any-return]


class _Handle:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class Spool:
    """A file that arrays are appended to: `file`, or a temporary one in `folder`."""

    def __init__(self, folder: Path | None, file: IO[bytes] | None = None) -> None:
        self.file = file or closing_later(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self._start, self._rows, self._is_kept = self.file.tell(), 0, file is not None

    def append(self, array: Array) -> DenseFile:
        """Write rows, or a vector as one column, and return where they lie."""
        array = np.ascontiguousarray(array[:, None] if array.ndim == 1 else array)
        offset = self.file.tell()
        self.file.write(array.reshape(-1).view(np.uint8).data)
        self.file.flush()
        if self._is_kept and hasattr(os, "posix_fadvise") and array.size:
            # Starts the writing to disk now, so that little is left for the final fsync.
            os.posix_fadvise(self.file.fileno(), offset, array.nbytes, os.POSIX_FADV_DONTNEED)
        self._rows, self._width, self._dtype = self._rows + len(array), array.shape[1], array.dtype
        return DenseFile(self.file, offset, (len(array), self._width), self._dtype)

    def keep(self, block: Points) -> Rows:
        if isinstance(block, np.ndarray):
            return self.append(block)
        data, indices, indptr = map(self.append, (block.data, block.indices, block.indptr))
        return SparseFile(data, indices, indptr, block.shape)

    def all_rows(self) -> DenseFile:
        return DenseFile(self.file, self._start, (self._rows, self._width), self._dtype)


def held_if_small(rows: Rows) -> Rows:
    return MemoryRows(rows.whole()) if base.fits_in_memory(rows.shape[0] * rows.row_bytes) else rows


def spooled(parts: Iterable[Points], folder: Path | None, into: Spool | None = None) -> Rows:
    """Join blocks of rows; sparse ones may vary in width. A lone block needs no file."""
    parts = iter(parts)
    first = list(itertools.islice(parts, 1 if into else 2))
    if not first:
        raise InputError("it has no rows")
    if len(first) == 1 and into is None:
        return MemoryRows(first[0])
    is_dense, values = isinstance(first[0], np.ndarray), into or Spool(folder)
    every = itertools.chain((first.pop(0) for _ in range(len(first))), parts)
    if is_dense:
        collections.deque(mapped(values.append, every, 1), 0)  # while the next block is made
        rows = held_if_small(values.all_rows())
        # Windows renames no file that is mapped.
        return MemoryRows(rows.held.copy()) if into and rows.held is not None else rows
    indices, indptr, n, d, size = Spool(folder), Spool(folder), 0, 0, 0
    indptr.append(np.zeros(1, np.int64))
    for block in map(sparse.csr_array, every):
        values.append(block.data)
        indices.append(block.indices.astype(np.int64))
        indptr.append(block.indptr[1:].astype(np.int64) + size)
        n, d, size = n + block.shape[0], max(d, block.shape[1]), size + block.nnz
    return held_if_small(
        SparseFile(values.all_rows(), indices.all_rows(), indptr.all_rows(), (n, d))
    )


def merged(
    runs: Iterable[Points], combine: Callable[[list[Any]], Points], folder: Path | None
) -> Iterator[Points]:
    """Yield blocks of rows, where every one of the `runs` holds a part of every row."""
    runs = iter(runs)
    first = list(itertools.islice(runs, 2))
    if len(first) < 2:
        yield from first
        return
    spool = Spool(folder)
    kept = list(map(spool.keep, itertools.chain((first.pop(0) for _ in range(2)), runs)))
    for rows in blocks(kept[0].shape[0], base.height(sum(run.row_bytes for run in kept))):
        yield combine([run.take(rows) for run in kept])


def transposed(parts: Iterable[Points], folder: Path | None) -> Iterator[Points]:
    """Turn each block on its own, then join them side by side: two passes, whatever the shape."""

    def turn(block: Points) -> Points:
        return np.ascontiguousarray(block.T) if isinstance(block, np.ndarray) else block.T.tocsr()

    return merged(map(turn, parts), functools.partial(stacked, axis=1), folder)
