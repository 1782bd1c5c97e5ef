"""The geometry of dense rows."""

import hashlib

import numpy as np

from lowdim.geometry.arrays import is_readable, readable
from lowdim.geometry.base import Geometry
from lowdim.geometry.dense_operands import dense_operand
from lowdim.geometry.frame import Frame
from lowdim.geometry.operand import Operand
from lowdim.geometry.precision import Precision
from lowdim.kernels.cpu.centroids import add_rows
from lowdim.kernels.cpu.distances import sum_squared_differences
from lowdim.rows.base import Rows
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up
from lowdim.runtime.costs import FETCHING_SECONDS, MEMORY_SECONDS, SUMMING_SECONDS
from lowdim.runtime.threads import Workers


class DenseGeometry(Geometry):
    def __init__(self, rows: Rows, scales: Array, frame: Frame) -> None:
        super().__init__(rows, scales, frame)
        self.width = self.d
        self.exact_seconds = FETCHING_SECONDS + self.d * SUMMING_SECONDS

    def _hold(self, rows: Rows, scales: Array) -> None:
        super()._hold(rows, scales)
        self._labels: Array | None = None  # equal for equal rows

    def prepare(self, precision: Precision, workers: Workers) -> Operand:
        return dense_operand(self, precision, workers)

    def expect_duplicates(self) -> None:
        if self._labels is None and self.frame.metric == "euclidean":
            rows = (row for block in self.rows.blocks() for row in block)
            digests = [hashlib.sha256(row.tobytes()).digest() for row in rows]
            self._labels = np.unique(digests, return_inverse=True)[1]

    def exact(self, first: Array, second: Array, other: Geometry | None = None) -> Array:
        if self._labels is None or other is not None:
            return super().exact(first, second, other)
        out, differ = np.zeros(len(first)), self._labels[first] != self._labels[second]
        out[differ] = super().exact(first[differ], second[differ])
        return out

    def add_to(
        self, sums: Array, rows: Array, targets: Array, weights: Array, workers: Workers
    ) -> None:
        factors = weights * self.scales[rows]
        if not self._reads_in_place(self):
            for part in blocks(len(rows), self._gathered_at_once):
                block, order = readable(self.rows.take(rows[part])), np.arange(length(part))
                add_rows(block, order, targets[part], factors[part], 0, self.d, sums)
            return

        def add(columns: slice) -> None:
            add_rows(
                readable(self.points), rows, targets, factors, columns.start, columns.stop, sums
            )

        seconds = len(rows) * self.d * MEMORY_SECONDS
        # Threads share out the columns, so every sum keeps its order.
        width = round_up(ceil_div(self.d, workers.count(seconds)), 64)
        workers.each(add, blocks(self.d, min(width, 2048)), seconds)

    def _reads_in_place(self, side: Geometry) -> bool:
        return side.is_held and is_readable(side.points)

    def _sum_differences(self, first: Array, other: Geometry, second: Array, out: Array) -> None:
        sides = readable(self.points), self.scales, readable(other.points), other.scales
        sum_squared_differences(*sides, first, second, out)
