"""Blocks of inner products in each precision, what they cost, and how far they can be off."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from lowdim.kernels.cpu import fixed_point
from lowdim.kernels.cpu.processor import has_avx2
from lowdim.maps.tiles import BLAS_SECONDS
from lowdim.rows.points import FLOAT32, FLOAT64, Array
from lowdim.runtime.threads import serial_blas

_PAIR_WORK = 30  # clearing and comparing a product costs as much as this many multiply-adds
_LEAST_ROUNDED_COLUMNS, _LEAST_ROUNDED_QUERIES = 48, 16  # fewer do not repay the rounding
_BLUR = 15  # a distance within this many errors of zero is hard to rank

Multiply = Callable[[Array, int, bool, Array], None]
"""Takes C-ordered rows, their first column to use, whether to add to the output, and the output."""


class Precision(enum.IntEnum):
    INT16 = 1
    FLOAT32 = 2
    FLOAT64 = 3

    @classmethod
    def quickest(cls, columns: int) -> "Precision":
        return cls.INT16 if columns >= _LEAST_ROUNDED_COLUMNS and has_avx2() else cls.FLOAT32

    @classmethod
    def suiting(cls, sample: Array, measuring_seconds: float) -> "Precision":
        """The quickest for rows like these, given what it costs to measure a pair instead.

        In a tight cluster, integers cannot tell the near rows from the others.
        """
        columns = sample.shape[1]
        if cls.quickest(columns) == cls.FLOAT32:
            return cls.FLOAT32
        with serial_blas():
            products = sample @ sample.T
        lengths = products.diagonal() + products.diagonal()[:, None]
        blurred = lengths - 2 * products < _BLUR * cls.INT16.integer_error(columns) * lengths
        saved = cls.FLOAT32.pair_seconds(columns) - cls.INT16.pair_seconds(columns)
        share = np.triu(blurred, 1).mean() * 2
        return cls.INT16 if share * measuring_seconds < saved else cls.FLOAT32

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the rows that it is given, and of their products."""
        return FLOAT64 if self == Precision.FLOAT64 else FLOAT32

    def pair_seconds(self, columns: float) -> float:
        work = columns * (2 / 3 if self == Precision.INT16 else 1) + _PAIR_WORK
        return work * self.dtype.itemsize / 4 * BLAS_SECONDS

    def integer_error(self, columns: int) -> float:
        """The share of each squared length that a squared distance may lose, beyond the floats'."""
        return fixed_point.error_share(columns) if self == Precision.INT16 else 0

    def multiplier(self, queries: Array, columns: slice) -> Multiply:
        """Prepare some columns of C-ordered queries. The rows may then come a tile at a time."""
        if self == Precision.INT16 and len(queries) >= _LEAST_ROUNDED_QUERIES:
            return fixed_point.Rounded(queries, columns).multiply
        block = queries[:, columns]

        def multiply(rows: Array, left: int, add: bool, out: Array) -> None:
            part = rows[:, left : left + block.shape[1]]
            if add:
                out += block @ part.T
            else:
                np.matmul(block, part.T, out=out)

        return multiply


def scanning_seconds(columns: int) -> float:
    """The least time in which one pair of this width is bounded and compared."""
    return Precision.quickest(columns).pair_seconds(columns)
