"""The precisions in which rows are multiplied, and what each costs."""

import enum
from typing import Any

import numpy as np

from lowdim.geometry.frame import Frame
from lowdim.kernels.cpu.lanes import PANEL
from lowdim.kernels.cpu.processor import has_avx2, has_vnni
from lowdim.rows.points import FLOAT32, FLOAT64
from lowdim.runtime.costs import COMPARING_SECONDS, PRODUCT_SECONDS, TILE_SECONDS

# For int8. With fewer, comparing or packing costs more than multiplying.
_LEAST_ROWS, _LEAST_COLUMNS = 400, 48
_MOST_PEAKED = 10  # int8 then moves a row by 2.3% of its length
_MOST_FOR_INTEGERS = 1 << 20  # columns; sums of 32 bits leave too few for each of more
_MOST_FOR_FEW_ROWS = 1 << 16  # columns; these are padded to a whole panel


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
        return width * _RELATIVE_COSTS[self] * PRODUCT_SECONDS + overhead


_RELATIVE_COSTS = {
    Precision.INT8: 0.25,
    Precision.INT16: 0.5 if has_vnni() else 1,
    Precision.FLOAT32: 1,
    Precision.FLOAT64: 2 if has_vnni() else 3,
    Precision.SPARSE: 1.5,
}


def fine_precision(columns: int, rows: int = 1) -> Precision:
    """The cheapest with about four digits. int16 tells near rows apart as well as float32 does."""
    most = _MOST_FOR_INTEGERS if rows >= PANEL else _MOST_FOR_FEW_ROWS
    return Precision.INT16 if has_avx2() and columns <= most else Precision.FLOAT32


def dense_precisions(rows: int, columns: int, frame: Frame) -> tuple[Precision, ...]:
    """Those that this processor should try, cheapest first."""
    precisions = fine_precision(columns, rows), Precision.FLOAT64
    bytes_pay = rows >= _LEAST_ROWS and _LEAST_COLUMNS <= columns <= _MOST_FOR_INTEGERS
    if has_vnni() and bytes_pay and frame.peakedness <= _MOST_PEAKED:
        return Precision.INT8, *precisions
    return precisions
