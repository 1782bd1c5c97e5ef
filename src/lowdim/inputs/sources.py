"""Rows that need not be in memory: what the library asks of them, whoever supplies them."""

import abc
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Progress

if TYPE_CHECKING:
    from lowdim.inputs.points import Points

BLOCK_BYTES = 64 << 20  # read or computed at once
HELD_BYTES = 192 << 20  # up to here, rows in a file are simply mapped whole

Indexable: TypeAlias = "Points | Stored"


class Stored(abc.ABC):
    """Valid rows in a file. Indexing by rows, and by columns if dense, reads just those."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    size: int  # the values stored
    is_sparse: bool

    @abc.abstractmethod
    def __getitem__(self, key: Any) -> Any: ...

    @abc.abstractmethod
    def whole(self) -> "Points":
        """Map all of it. What is read then stays resident until the system needs the memory."""


class Source(abc.ABC):
    """Rows that are projected a block at a time, into another source."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    columns: tuple[str, ...] | None = None
    sparse_bytes: int | None = None
    is_lazy = False  # rows are computed again whenever they are asked for

    @abc.abstractmethod
    def indexable(self) -> Indexable: ...

    @abc.abstractmethod
    def project(self, projection: Any, threads: int | None, progress: Progress | None) -> Any: ...

    @abc.abstractmethod
    def like(self, values: Any) -> Any:
        """Return `values`, a row for each of these rows, as the same kind of thing."""

    def take(self, rows: Any) -> "Points":
        """Return a few rows, given in order."""
        return self.indexable()[rows]

    def whole(self) -> "Points":
        rows = self.indexable()
        return rows.whole() if isinstance(rows, Stored) else rows


def as_source(data: Any) -> Source | None:
    if isinstance(data, Source):
        return data
    if not type(data).__module__.startswith("dask."):
        return None
    from lowdim.inputs.chunked import Chunked

    return Chunked(data)


def is_sparse(rows: Indexable) -> bool:
    return rows.is_sparse if isinstance(rows, Stored) else not isinstance(rows, np.ndarray)


def row_bytes(rows: Indexable) -> float:
    """The mean size of a row, once it is read."""
    return float(rows.size / rows.shape[0] * (rows.dtype.itemsize + 8 * is_sparse(rows)) + 8)


def height(bytes_per_row: float) -> int:
    """The rows in a block."""
    return max(1, int(BLOCK_BYTES // bytes_per_row))


def blocks_of(rows: Indexable) -> Iterator["Points"]:
    return (rows[part] for part in blocks(rows.shape[0], height(row_bytes(rows))))
