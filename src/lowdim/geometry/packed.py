"""A matrix that is packed once for many products. BLAS would pack it again for each."""

import math
from collections.abc import Callable

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import plain
from lowdim.geometry.dense_operands import IntegerOperand
from lowdim.geometry.directions import product
from lowdim.geometry.precision import Precision, fine_precision
from lowdim.kernels.cpu import integers
from lowdim.kernels.cpu.jit import aligned
from lowdim.kernels.cpu.lanes import PANEL
from lowdim.kernels.cpu.panels import transpose
from lowdim.rows.points import FLOAT32, FLOAT64, Array
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up
from lowdim.runtime.costs import MEMORY_SECONDS
from lowdim.runtime.threads import Workers

_STEP_SECONDS = 4e-3
_LEAST_VALUES = 1 << 19  # a smaller matrix stays in cache, where packing it costs little


class _Packed(IntegerOperand):
    """In int16, or in float32 with one value for a word."""

    def __init__(self, matrix: Array, precision: Precision, workers: Workers) -> None:
        self._workers = workers
        super().__init__(plain(matrix), precision, workers)

    def _rounded(self, rows: Geometry, facts: Array, multiple: int) -> tuple[Array, Array]:
        if self._dtype != FLOAT32:
            return super()._rounded(rows, facts, multiple)
        words = np.zeros((round_up(rows.n, multiple), round_up(rows.d + 1, 8)), FLOAT32)
        words[: rows.n, : rows.d], facts[:] = rows.points, 1
        return words.view(np.int32), np.zeros(rows.n, np.int32)

    def times(self, rows: Array) -> Array:
        probe = self.probe(plain(rows))
        kind = FLOAT32 if self._dtype == FLOAT32 else np.dtype(np.int32)
        out = np.empty((len(rows), len(self._panels) * PANEL), FLOAT32)

        def multiply(panels: slice) -> None:
            sums = aligned(integers.BLOCK * PANEL, kind)
            tile = probe.values.view(kind), self._panels, probe.facts, self._facts, sums
            integers.write_products(*tile, panels.start, panels.stop, out)

        seconds, count = out.size * self.pair_seconds, len(self._panels)
        parts = blocks(count, ceil_div(count, max(16, int(seconds / _STEP_SECONDS))))
        self._workers.each(multiply, parts, seconds)
        return out[:, : self.n]


def multiplier(matrix: Array, four_digits: bool, workers: Workers) -> Callable[[Array], Array]:
    """Return the function ``rows @ matrix.T``. With `four_digits`, so many are enough."""
    quickest = fine_precision(matrix.shape[1], len(matrix))
    if matrix.dtype != FLOAT32 or not quickest.is_integer or matrix.size < _LEAST_VALUES:
        return lambda rows: product(matrix, rows.T, workers).T
    return _Packed(matrix, quickest if four_digits else Precision.FLOAT32, workers).times


class RepeatableMatrix:
    """Its products are summed in float64 and in one order, whatever rows come together."""

    def __init__(self, matrix: Array) -> None:
        (count, self._d), lanes = matrix.shape, PANEL // 2
        shape = ceil_div(count, lanes), self._d, lanes
        self._panels = aligned(math.prod(shape), FLOAT64).reshape(shape)
        self._panels[-1] = 0
        for panel, rows in zip(self._panels, blocks(count, lanes), strict=True):
            panel[:, : length(rows)] = matrix[rows].T

    def room_for(self, n: int) -> Array:
        """Return space for rows to multiply. The value after each is where its sums start."""
        rows = np.empty((n, self._d + 1))
        rows[:, -1] = 0
        return rows

    def times(self, rows: Array) -> Array:
        """Return ``rows @ matrix.T``, padded with zeros."""
        out = np.empty((len(rows), len(self._panels) * self._panels.shape[2]))
        integers.multiply_in_order(
            rows, self._panels, aligned(integers.BLOCK * PANEL, FLOAT64), out
        )
        return out


def transpose_into(source: Array, target: Array, workers: Workers) -> None:
    """Set the top left of `target` to `source.T`, many times faster than NumPy."""
    if source.strides[1] != source.itemsize:
        target[: source.shape[1], : len(source)] = source.T
        return
    rows, columns = source.shape
    by_rows = rows > columns

    def turn(part: slice) -> None:
        some, others = (part, slice(None)) if by_rows else (slice(None), part)
        transpose(source[some, others], target[others, some])

    workers.each(turn, blocks(max(rows, columns), 2048), 3 * source.size * MEMORY_SECONDS)
