"""One side of a check: its distances directly, or by inner products with an error bound.

docs/guarantees.md derives the bound.
"""

import abc
import hashlib
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lowdim.inputs.points import (
    FLOAT32,
    FLOAT64,
    Array,
    Csr,
    Points,
    require_exact_in_float64,
    require_finite,
    working_dtype,
)
from lowdim.inputs.sparse import by_column, product_work, squeeze_columns
from lowdim.kernels.cpu import distances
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


class Rows(abc.ABC):
    """Validated rows, read as multiples of 2**exponent so that no square leaves float64."""

    width: float  # the work that one pair takes, in multiply-adds

    def __init__(self, points: Points, name: str, largest: float) -> None:
        if not math.isfinite(largest):
            require_finite(points, name)
        require_exact_in_float64(points, name)
        self.n, self.dtype = points.shape[0], working_dtype(points.dtype)
        extreme = abs(_exponent(largest)) > _SAFE_EXPONENT
        self.exponent = _exponent(largest) - _RESCALED_EXPONENT if extreme else 0
        self._largest = math.ldexp(largest, -self.exponent)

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


class DenseRows(Rows):
    def __init__(self, points: Array, name: str, workers: Workers) -> None:
        ends: list[float] = []

        def measure(rows: slice) -> None:
            ends.extend((float(points[rows].min()), float(points[rows].max())))

        workers.each(measure, row_blocks(*points.shape), points.size * 0.3e-9)
        super().__init__(points, name, float(np.abs(ends).max()))
        self._points, self.width = points, points.shape[1]
        usable = points.dtype == self.dtype and points.flags.c_contiguous and points.flags.aligned
        self._in_place = usable and not self.exponent
        self._labels: Array | None = None
        # Any centre is valid; the mean of evenly spaced rows is near enough to the best one.
        spaced = slice(0, self.n, max(1, self.n // 128))
        self._centre = np.concatenate(
            [
                self._rescaled(points[spaced, columns]).mean(axis=0, dtype=np.float64)
                for columns in blocks(points.shape[1], 16 * CHUNK)
            ]
        )

    def take(self, rows: slice | Array, columns: slice = slice(None)) -> Array:
        return np.require(self._rescaled(self._points[rows, columns]), self.dtype, ["C", "A"])

    def expect_duplicates(self) -> None:
        if self._labels is None:
            digests = [hashlib.sha256(row.tobytes()).digest() for row in self._points]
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
            distances.sum_squared_differences(self._points, first, second, out)
            return out
        for part in row_blocks(len(first), self._points.shape[1]):
            both, at = self.take(np.concatenate([first[part], second[part]])), length(part)
            distances.sum_squared_differences(both, np.arange(at), np.arange(at, 2 * at), out[part])
        return out

    def squared_lengths(self, rows: Array) -> Array:
        out = np.zeros(len(rows))
        for part in row_blocks(len(rows), self._points.shape[1]):
            distances.add_squared_lengths(self.take(rows[part]), out[part])
        return out

    def products(self, first: slice, second: slice, dtype: np.dtype[Any]) -> Products:
        shift, d = _exponent(self._largest) + 1, self._points.shape[1]
        gram = np.zeros((length(first), length(second)))
        lengths = np.zeros(length(first)), np.zeros(length(second))

        def centred(rows: slice, columns: slice, totals: Array) -> Array:
            source, left = (
                (self._points[rows], columns.start)
                if self._in_place
                else (self.take(rows, columns), 0)
            )
            block = np.empty((length(rows), length(columns)), dtype)
            scales, centre = np.full(len(block), 2.0**-shift), self._centre[columns] * 2.0**-shift
            distances.centre_rows(source, left, scales, centre, block)
            distances.add_squared_lengths(block, totals)
            return block

        for columns in blocks(d, CHUNK):
            a = centred(first, columns, lengths[0])
            b = a if first == second else centred(second, columns, lengths[1])
            gram += a @ b.T
        # Lengths and the chunks' sum round in float64, which counts only if products do too.
        terms = min(d, CHUNK) if dtype == FLOAT32 else 2 * (min(d, CHUNK) + d // CHUNK)
        a_lengths, b_lengths = (self._with_errors(part, terms, dtype) for part in lengths)
        return Products(
            gram, a_lengths, a_lengths if first == second else b_lengths, self.exponent + shift
        )


class SparseRows(Rows):
    """Always in float64, uncentred, and with the unused columns squeezed out."""

    def __init__(self, points: Csr, name: str) -> None:
        values = points.data.astype(np.float64)
        super().__init__(points, name, float(np.abs(values).max(initial=0)))
        self._indptr, self._columns = points.indptr.astype(np.int64), squeeze_columns(points)[1]
        uses = np.bincount(self._columns)
        self._values, self._used = self._rescaled(values), max(1, len(uses))
        self.width = product_work(uses, self.n)
        self._by_column: dict[tuple[int, int], tuple[Array, Array, Array]] = {}

    @cached_property
    def _matrix(self) -> Csr:
        parts = self._values, self._columns, self._indptr
        return sparse.csr_array(parts, shape=(self.n, self._used))

    def take(self, rows: slice | Array) -> Csr:
        return self._matrix[rows]

    def squared_distances(self, first: Array, second: Array) -> Array:
        out, parts = np.empty(len(first)), (self._indptr, self._columns, self._values)
        distances.sum_squared_differences_sparse(*parts, *parts, first, second, out)
        return out

    def squared_lengths(self, rows: Array) -> Array:
        distinct, position = np.unique(rows, return_inverse=True)
        return np.asarray(self.take(distinct).power(2).sum(axis=1)[position])

    def _block(self, rows: slice) -> tuple[Array, Array, Array]:
        """Return a block's (column, row) pairs sorted by column, their values, and its lengths."""
        key = rows.start, rows.stop
        if key not in self._by_column:
            places, values = by_column(self.take(rows))
            values = np.ldexp(values, -_exponent(self._largest))
            lengths = np.bincount(places[:, 1], values * values, length(rows))
            terms = 2 * int(np.bincount(places[:, 1], minlength=1).max())
            self._by_column[key] = places, values, self._with_errors(lengths, terms, FLOAT64)
        return self._by_column[key]

    def products(self, first: slice, second: slice, dtype: np.dtype[Any]) -> Products:
        (*a, a_lengths), (*b, b_lengths) = self._block(first), self._block(second)
        gram = np.zeros((length(first), length(second)))
        distances.add_sparse_products(a[0], a[1], b[0], b[1], 0, gram)
        return Products(gram, a_lengths, b_lengths, self.exponent + _exponent(self._largest))


def rows_of(points: Points, name: str, workers: Workers) -> Rows:
    if isinstance(points, np.ndarray):
        return DenseRows(points, name, workers)
    return SparseRows(points, name)
