"""Spaces in which a search bounds the distances between queries and rows."""

import abc

from lowdim.geometry.base import Geometry
from lowdim.geometry.dense_operands import packed_bytes
from lowdim.geometry.operand import Operand, Probe
from lowdim.geometry.precision import Precision
from lowdim.rows.points import Array
from lowdim.runtime.memory import can_spare
from lowdim.runtime.threads import Workers


class Space(abc.ABC):
    has_upper_bounds = True  # as well as lower ones

    def __init__(self, data: Geometry, example: Operand) -> None:
        self.data, self.pair_seconds = data, example.pair_seconds
        self.alignment, self.tile_rows = example.alignment, example.tile_rows

    @abc.abstractmethod
    def operand(self, rows: slice) -> Operand: ...

    @abc.abstractmethod
    def probe(self, queries: Geometry, own: Array | None) -> Probe:
        """Prepare `queries`, which are the data's rows `own` if that is given."""


class ExactSpace(Space):
    """The rows themselves. They are prepared once if memory allows, and otherwise for each use."""

    def __init__(self, data: Geometry, precision: Precision, workers: Workers) -> None:
        self._is_kept = not precision.is_integer or can_spare(packed_bytes(data, precision))
        self._prepared = (data if self._is_kept else data[:1]).prepare(precision, workers)
        super().__init__(data, self._prepared)

    def operand(self, rows: slice) -> Operand:
        if self._is_kept:
            return self._prepared[rows]
        return self.data[rows].prepare(self._prepared.precision, Workers(1))

    def probe(self, queries: Geometry, own: Array | None) -> Probe:
        return self._prepared.probe(queries)
