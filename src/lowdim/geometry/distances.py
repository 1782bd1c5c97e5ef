"""Distances between rows: summed directly, or by inner products with an error bound.

docs/guarantees.md derives the bound.
"""

import abc
import copy
import functools
import hashlib
import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from lowdim.kernels.cpu import distances
from lowdim.kernels.cpu.sparse_products import SparseBlock, Usage
from lowdim.rows.base import Rows, height
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT32, FLOAT64, Array, Csr, Points, require_finite, working_dtype
from lowdim.runtime.blocks import blocks, length, row_blocks
from lowdim.runtime.threads import Workers

CHUNK = 1024  # columns summed before widening: the error grows with it, the overhead shrinks
_SAFE_EXPONENT = 200  # within 2**+-this, squares and their sums are far from float64's ends
_RESCALED_EXPONENT = 470  # as high as sums allow, which leaves most room for small differences


class Products(NamedTuple):
    """Inner products of two blocks of shifted rows, in units of 2**exponent."""

    gram: Array
    first: Array  # (2, rows): squared lengths, and each row's share of a distance's error
    second: Array
    exponent: int


def _exponent(largest: float) -> int:
    return math.frexp(largest)[1]


class Distances(abc.ABC):
    """Finite rows, read as multiples of 2**exponent so that no square leaves float64."""

    width: float  # the work that one pair takes, in multiply-adds

    def __init__(self, rows: Rows, largest: float) -> None:
        if not math.isfinite(largest):
            for block, place in rows.placed_blocks():
                require_finite(block, place)
        self.dtype, self.row_bytes = working_dtype(rows.dtype), rows.row_bytes
        extreme = abs(_exponent(largest)) > _SAFE_EXPONENT
        self.exponent = _exponent(largest) - _RESCALED_EXPONENT if extreme else 0
        self._largest = math.ldexp(largest, -self.exponent)
        self._hold(rows)

    def _hold(self, rows: Rows) -> None:
        self._rows, self.n, self.is_held = rows, rows.shape[0], rows.held is not None

    def part(self, rows: slice) -> Self:
        """Return adjacent rows, in memory and in the same units."""
        part = copy.copy(self)
        part._hold(MemoryRows(self._rows.take(rows)))
        return part

    def _rescaled(self, values: Array) -> Array:
        return np.ldexp(values.astype(np.float64), -self.exponent) if self.exponent else values

    def _with_errors(self, lengths: Array, terms: int, dtype: np.dtype[Any]) -> Array:
        """Pair each length with its share of the error of a sum of `terms` rounded products."""
        info = np.finfo(dtype)
        rounding = (terms + 10) * float(info.eps) / 2
        underflow = float(info.tiny) * 2.0**40 if self._largest else 0  # covers 2**34 columns
        return np.stack([lengths, lengths * (rounding / (1 - rounding)) + underflow])

    def expect_duplicates(self) -> None:  # noqa: B027
        """Prepare for many distances between equal rows."""

    @abc.abstractmethod
    def take(self, rows: slice | Array) -> Points:
        """Return these rows as floats."""

    @abc.abstractmethod
    def squared_distances(self, first: Array, second: Array) -> Array:
        """Sum the squared differences of these pairs in float64."""

    @abc.abstractmethod
    def squared_lengths(self, rows: Array) -> Array: ...

    @abc.abstractmethod
    def products(self, first: slice, second: slice, dtype: np.dtype[Any]) -> Products:
        """Return the inner products of two blocks, computed in at least `dtype`."""


class DenseDistances(Distances):
    def __init__(self, rows: Rows, workers: Workers) -> None:
        n, d = rows.shape
        ends: list[float] = []

        def measure(part: slice) -> None:
            block = rows.take(part)
            ends.extend((float(block.min()), float(block.max())))

        workers.each(measure, row_blocks(n, d, 1 << 20), n * d * 0.3e-9)
        super().__init__(rows, float(np.abs(ends).max()))
        self.width = d

    @functools.cached_property
    def _centre(self) -> Array:
        """Any centre is valid; the mean of evenly spaced rows is near enough to the best one."""
        spaced = slice(0, self.n, max(1, self.n // 128))
        parts = (self.take(spaced, columns) for columns in blocks(self._rows.width, 16 * CHUNK))
        return np.concatenate([part.mean(axis=0, dtype=np.float64) for part in parts])

    def _hold(self, rows: Rows) -> None:
        super()._hold(rows)
        held: Any = rows.held
        self._held, usable = held, self.is_held and held.flags.c_contiguous and held.flags.aligned
        self._in_place = usable and rows.dtype == self.dtype and not self.exponent
        self._labels: Array | None = None

    def take(self, rows: slice | Array, columns: slice = slice(None)) -> Array:
        return np.require(self._rescaled(self._rows.take(rows, columns)), self.dtype, ["C", "A"])

    def expect_duplicates(self) -> None:
        if self._labels is None:
            rows = (row for block in self._rows.blocks() for row in block)
            digests = [hashlib.sha256(row.tobytes()).digest() for row in rows]
            self._labels = np.unique(digests, return_inverse=True)[1]

    def squared_distances(self, first: Array, second: Array) -> Array:
        if self._labels is None:
            return self._sum_directly(first, second)
        out, differ = np.zeros(len(first)), self._labels[first] != self._labels[second]
        out[differ] = self._sum_directly(first[differ], second[differ])
        return out

    def _sum_directly(self, first: Array, second: Array) -> Array:
        out = np.empty(len(first))
        if self._in_place:
            distances.sum_squared_differences(self._held, first, second, out)
            return out
        for part in row_blocks(len(first), self._rows.width):
            both, at = self.take(np.concatenate([first[part], second[part]])), length(part)
            distances.sum_squared_differences(both, np.arange(at), np.arange(at, 2 * at), out[part])
        return out

    def squared_lengths(self, rows: Array) -> Array:
        out = np.zeros(len(rows))
        for part in row_blocks(len(rows), self._rows.width):
            distances.add_squared_lengths(self.take(rows[part]), out[part])
        return out

    def products(self, first: slice, second: slice, dtype: np.dtype[Any]) -> Products:
        shift, d = _exponent(self._largest) + 1, self._rows.width
        gram = np.zeros((length(first), length(second)))
        lengths = np.zeros(length(first)), np.zeros(length(second))

        def held(rows: slice) -> tuple[DenseDistances, slice]:
            """Map a tile of a file once, if it fits in a block; reading it by chunks is slow."""
            if not self.is_held and length(rows) <= height(self.row_bytes):
                return self.part(rows), slice(0, length(rows))
            return self, rows

        def centred(owner: DenseDistances, rows: slice, columns: slice, totals: Array) -> Array:
            source, left = (
                (owner._held[rows], columns.start)
                if owner._in_place
                else (owner.take(rows, columns), 0)
            )
            block = np.empty((length(rows), length(columns)), dtype)
            scales, centre = np.full(len(block), 2.0**-shift), self._centre[columns] * 2.0**-shift
            distances.centre_rows(source, left, scales, centre, block)
            distances.add_squared_lengths(block, totals)
            return block

        tiles = held(first), held(second)
        for columns in blocks(d, CHUNK):
            a = centred(*tiles[0], columns, lengths[0])
            b = a if first == second else centred(*tiles[1], columns, lengths[1])
            gram += a @ b.T
        # Lengths and the chunks' sum round in float64, which counts only if products do too.
        terms = min(d, CHUNK) if dtype == FLOAT32 else 2 * (min(d, CHUNK) + d // CHUNK)
        a_lengths, b_lengths = (self._with_errors(part, terms, dtype) for part in lengths)
        return Products(
            gram, a_lengths, a_lengths if first == second else b_lengths, self.exponent + shift
        )


class SparseDistances(Distances):
    """Always in float64, and uncentred."""

    def __init__(self, rows: Rows) -> None:
        parts: Any = rows.blocks() if rows.held is None else [rows.held]
        ends, work = [], 0.0
        for block in parts:
            ends.append(np.abs(block.data, dtype=np.float64).max(initial=0))
            common, each = Usage.of(block)
            work += block.shape[0] * each
            if len(ends) == 1:  # any choice is valid; the last block may be too short to tell
                self._common = common
        super().__init__(rows, float(np.max(ends)))
        self.width = work / self.n

    def _hold(self, rows: Rows) -> None:
        super()._hold(rows)
        self._held: Any = None if rows.held is None else self._converted(rows.held)
        self._blocks: dict[tuple[int, int], tuple[SparseBlock, Array]] = {}

    def _converted(self, rows: Csr) -> Csr:
        indices, indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
        values = self._rescaled(rows.data.astype(np.float64))
        return sparse.csr_array((values, indices, indptr), shape=rows.shape)

    def take(self, rows: slice | Array) -> Csr:
        return self._held[rows] if self.is_held else self._converted(self._rows.take(rows))

    def squared_distances(self, first: Array, second: Array) -> Array:
        out = np.empty(len(first))
        at_once = len(first) + 1 if self.is_held else int((1 << 22) / self.row_bytes) + 1
        for part in blocks(len(first), at_once):
            rows, pairs = self._held, (first[part], second[part])
            if not self.is_held:
                rows, order = self.take(np.concatenate(pairs)), np.arange(length(part))
                pairs = order, order + len(order)
            arrays = rows.indptr, rows.indices, rows.data
            distances.sum_squared_differences_sparse(
                *arrays, *arrays, pairs[0], pairs[1], out[part]
            )
        return out

    def squared_lengths(self, rows: Array) -> Array:
        if not len(rows):
            return np.zeros(0)
        distinct, position = np.unique(rows, return_inverse=True)
        return np.asarray(self.take(distinct).power(2).sum(axis=1)[position])

    def _block(self, rows: slice) -> tuple[SparseBlock, Array]:
        """Return some rows, ready to multiply, and their lengths."""
        key = rows.start, rows.stop
        if key in self._blocks:
            return self._blocks[key]
        some = self.take(rows)
        values = np.ldexp(some.data, -_exponent(self._largest))
        some = sparse.csr_array((values, some.indices, some.indptr), shape=some.shape)
        terms = 2 * int(np.diff(some.indptr).max())
        lengths = self._with_errors(some.power(2).sum(axis=1), terms, FLOAT64)
        block = SparseBlock(some, self._common), lengths
        if self.is_held:
            self._blocks[key] = block
        return block

    def products(self, first: slice, second: slice, dtype: np.dtype[Any]) -> Products:
        (a, a_lengths), (b, b_lengths) = self._block(first), self._block(second)
        gram = np.empty((length(first), length(second)))
        a.multiply(b, gram)
        return Products(gram, a_lengths, b_lengths, self.exponent + _exponent(self._largest))


def distances_of(rows: "Rows | Points", workers: Workers) -> Distances:
    rows = rows.seekable() if isinstance(rows, Rows) else MemoryRows(rows)
    return SparseDistances(rows) if rows.is_sparse else DenseDistances(rows, workers)
