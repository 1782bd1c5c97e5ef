"""Rows that are in memory, or mapped into it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lowdim.rows.base import ALL, BlockFunction, Rows, Sink
from lowdim.rows.points import Array, Place, Points
from lowdim.runtime.threads import Workers

Container: TypeAlias = Callable[[Points], Any]
"""Makes the caller's kind of container from a result."""


class MemoryRows(Rows):
    held: Points

    def __init__(self, points: Points, name: str = "X", container: Container | None = None) -> None:
        self.held, self.name, self._container = points, name, container
        self.shape, self.dtype = (int(points.shape[0]), int(points.shape[1])), points.dtype
        self.is_sparse, self.stored_values = not isinstance(points, np.ndarray), points.size

    @property
    def sparse_bytes(self) -> int | None:
        if isinstance(self.held, np.ndarray):
            return None
        return int(self.held.data.nbytes + self.held.indices.nbytes + self.held.indptr.nbytes)

    def take(self, rows: slice | Array, columns: slice = ALL) -> Points:
        if not self.is_sparse:
            return self.held[rows, columns]
        is_whole = isinstance(rows, slice) and rows == slice(0, self.shape[0])
        return self.held if is_whole else self.held[rows]

    def whole(self) -> Points:
        return self.held

    def gathered(self) -> Rows:
        return self

    def map_blocks(
        self,
        function: BlockFunction,
        width: int,
        dtype: np.dtype[Any],
        workers: Workers,
        *,
        stays_sparse: bool = False,
        into: Sink | None = None,
    ) -> "MemoryRows":
        return MemoryRows(function(self.held, Place(self.name), workers), "Y")

    def wrap(self, result: Rows) -> Any:
        points = result.whole()
        if self.is_vector:
            return points.reshape(-1)
        return points if self._container is None else self._container(points)
