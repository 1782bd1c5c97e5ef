"""Spaces in which inner products bound squared distances from below, rounding included."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lowdim.kernels.cpu.shortlists import LANES
from lowdim.kernels.cpu.sparse_products import SparseBlock, Usage
from lowdim.neighbors.products import Precision
from lowdim.neighbors.scaled import MODERATE, Scaled, is_readable, squared_lengths
from lowdim.rows.points import FLOAT32, FLOAT64, Array
from lowdim.runtime.blocks import blocks, ceil_div, length
from lowdim.runtime.threads import Workers

_CHUNK = 1024  # columns summed by one call of BLAS; the allowance for rounding grows with it
TILE = 1024  # rows; tiles are multiples of it


def measuring_seconds(data: Scaled) -> float:
    """The time to measure one pair on the original rows, which are rarely in cache."""
    stored = data.points.size / data.n
    return float(400e-9 + stored * (4e-9 if data.is_sparse else 0.4e-9))


def allowing_rounding(lengths: Array, terms: int, dtype: np.dtype[Any]) -> Array:
    """Shorten squared lengths by the most that a rounded sum of `terms` products can be off."""
    info = np.finfo(dtype)
    return lengths * (1 - (terms + 16) * float(info.eps) / 2) - float(info.tiny) * 2.0**40


class Probe(NamedTuple):
    """A block of queries in a space."""

    lengths: Array
    multiply: Callable[[slice, Array], object]  # fills an array with the products with some rows


class Space(abc.ABC):
    """A pair is at least its two lengths, less twice its product, apart."""

    alignment = 1  # a run of tiles starts at a multiple of this row

    def __init__(self, data: Scaled, lengths: Array, precision: Precision, work: float) -> None:
        self.data, self.precision, self.dtype = data, precision, precision.dtype
        self.halves = np.pad(((lengths + data.extras) / 2).astype(self.dtype), (0, LANES))
        self.pair_seconds = precision.pair_seconds(work)

    @abc.abstractmethod
    def probe(self, queries: Scaled, own: Array | None) -> Probe:
        """Prepare `queries`, which are the data's rows `own` if that is given."""


def _can_stay(data: Scaled, dtype: np.dtype[Any]) -> bool:
    if data.is_sparse or data.points.dtype != dtype or not is_readable(data.points):
        return False
    scales = data.scales[data.scales > 0]
    moderate = np.all((scales > 1 / MODERATE) & (scales < MODERATE))
    return bool(moderate) and not data.is_far_from_origin


class DenseSpace(Space):
    """The rows themselves: where they lie, or else centred and converted a tile at a time."""

    def __init__(self, data: Scaled, precision: Precision, workers: Workers) -> None:
        self.precision, self._chunks = precision, blocks(data.d, _CHUNK)
        self._in_place = _can_stay(data, precision.dtype)
        self._centre = np.zeros(data.d) if self._in_place else data.centre
        lengths = data.lengths if self._in_place else data.lengths_from_centre(workers)
        super().__init__(data, self._shortened(lengths), precision, data.d)

    def _shortened(self, lengths: Array) -> Array:
        widest = length(self._chunks[0])
        lengths = lengths * (1 - self.precision.integer_error(widest))
        return allowing_rounding(lengths, widest + len(self._chunks), self.precision.dtype)

    def probe(self, queries: Scaled, own: Array | None) -> Probe:
        data, block, lengths = self.data, queries.points, queries.lengths
        if not (self._in_place and queries.is_plain(self.dtype)):
            block = queries.centred(self._centre, self.dtype)
            lengths = squared_lengths(block)
        multipliers = [self.precision.multiplier(block, columns) for columns in self._chunks]

        def multiply(rows: slice, out: Array) -> None:
            tile = data[rows]
            for columns, multiplier in zip(self._chunks, multipliers, strict=True):
                part, left = (
                    (tile.points, columns.start)
                    if self._in_place
                    else (tile.centred(self._centre, self.dtype, columns), 0)
                )
                multiplier(part, left, columns.start > 0, out)
            if self._in_place and data.unit != 1:
                out *= tile.scales.astype(self.dtype)

        return Probe(self._shortened(lengths), multiply)


class SparseSpace(Space):
    """Sparse rows in float64, multiplied only where both have a value."""

    alignment = TILE

    def __init__(self, data: Scaled, usage: Usage) -> None:
        self._common = usage.common
        self._tiles = [SparseBlock(data.matrix[at], usage.common) for at in blocks(data.n, TILE)]
        super().__init__(data, self._lengths(data), Precision.FLOAT64, usage.work / 2)

    @staticmethod
    def _lengths(rows: Scaled) -> Array:
        return allowing_rounding(rows.lengths, 2 * np.diff(rows.matrix.indptr).max(), FLOAT64)

    def probe(self, queries: Scaled, own: Array | None) -> Probe:
        block = SparseBlock(queries.matrix, self._common)

        def multiply(rows: slice, out: Array) -> None:
            for part in blocks(length(rows), TILE):
                block.multiply(self._tiles[(rows.start + part.start) // TILE], out, part.start)

        return Probe(self._lengths(queries), multiply)


def spaced_rows(n: int) -> slice:
    """Enough rows to tell how closely all are packed."""
    return slice(None, None, ceil_div(n, 128))


def first_precision(data: Scaled) -> Precision:
    if data.is_thin:
        return Precision.FLOAT32
    origin = np.zeros(data.d) if _can_stay(data, FLOAT32) else data.centre
    sample = data[spaced_rows(data.n)].centred(origin, FLOAT32)
    return Precision.suiting(sample, measuring_seconds(data))


def exact_space(data: Scaled, precision: Precision, workers: Workers) -> Space:
    """The quicker space with all columns. A sparse one is in float64, whatever is asked."""
    if data.is_sparse:
        usage = Usage.of(data.points)
        if data.is_thin or usage.work < data.d * precision.dtype.itemsize / FLOAT32.itemsize:
            return SparseSpace(data, usage)
    return DenseSpace(data, precision, workers)
