"""The precisions in which rows are multiplied, and what each costs."""

import enum
from typing import Any

import numpy as np

from lowdim.kernels.cpu.processor import has_avx2, has_vnni
from lowdim.rows.points import FLOAT32, FLOAT64
from lowdim.runtime.costs import BLAS_SECONDS, COMPARING_SECONDS, TILE_SECONDS

# For int8. With fewer, comparing or packing costs more than multiplying.
_LEAST_ROWS, _LEAST_COLUMNS = 400, 48
_MOST_FOR_INTEGERS = 1 << 18  # columns; a panel of wider rows can outweigh a few of them


class Precision(enum.Enum):
    INT8 = "int8"
    INT16 = "int16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    SPARSE = "sparse"  # float64, multiplied only where both rows have a value

    @property
    def is_integer(self) -> bool:
        return self in (Precision.INT8, Precision.INT16)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of its bounds."""
        return FLOAT64 if self in (Precision.FLOAT64, Precision.SPARSE) else FLOAT32

    def pair_seconds(self, width: float) -> float:
        """The time to bound and compare a pair that takes this many multiply-adds."""
        overhead = COMPARING_SECONDS + (0 if self.is_integer else TILE_SECONDS)
        return width * _RELATIVE_COSTS[self] * BLAS_SECONDS + overhead


_RELATIVE_COSTS = {
    Precision.INT8: 0.1,
    Precision.INT16: 0.2 if has_vnni() else 0.6,
    Precision.FLOAT32: 1,
    Precision.FLOAT64: 2,
    Precision.SPARSE: 1,
}


def fine_precision(columns: int) -> Precision:
    """The cheapest with about four digits. int16 tells near rows apart as well as float32 does."""
    return Precision.INT16 if has_avx2() and columns <= _MOST_FOR_INTEGERS else Precision.FLOAT32


def dense_precisions(rows: int, columns: int) -> tuple[Precision, ...]:
    """Those that this processor should try, cheapest first."""
    precisions = fine_precision(columns), Precision.FLOAT64
    bytes_pay = rows >= _LEAST_ROWS and _LEAST_COLUMNS <= columns <= _MOST_FOR_INTEGERS
    return (Precision.INT8, *precisions) if has_vnni() and bytes_pay else precisions
