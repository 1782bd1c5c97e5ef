"""Rows under a metric: bound their distances cheaply, and measure the few that matter exactly."""

import abc
import copy
import math
from typing import Any, Self

import numpy as np

from lowdim.errors import InputError
from lowdim.geometry.arrays import is_readable, norms_of, readable
from lowdim.geometry.frame import HARMLESS_EXPONENT, Frame
from lowdim.geometry.operand import Operand
from lowdim.geometry.precision import Precision, dense_precisions
from lowdim.kernels.cpu.distances import centre_rows
from lowdim.kernels.cpu.jit import aligned
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT64, Array, Points, dense, working_dtype
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers

_GATHERED_BYTES = 1 << 22
_LEAST_SQUARE = 2.0**-980  # a sum below it may have lost digits to underflow


class Geometry(abc.ABC):
    """Each row stands for itself times its scale. All distances are squared, and of those."""

    width: float  # the multiply-adds in one pair's product
    exact_seconds: float  # for one pair
    is_thin = False  # sparse rows that are too large to make dense

    given_offsets: Array | None = None  # of any sign, in place of the metric's

    def __init__(self, rows: Rows, scales: Array, frame: Frame) -> None:
        self.frame, self.d, self.row_bytes = frame, rows.shape[1], rows.row_bytes
        self._whole_count = rows.shape[0]  # of the rows that a part was cut from
        self._hold(rows, scales)

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """Those that suit these rows, cheapest first. The last is in float64."""
        return dense_precisions(self._whole_count, self.d, self.frame)

    def _hold(self, rows: Rows, scales: Array) -> None:
        self.rows, self.scales, self.n = rows, scales, rows.shape[0]

    @property
    def is_held(self) -> bool:
        return self.rows.held is not None

    @property
    def points(self) -> Points:
        """The rows as they were given, in memory."""
        return self.rows.take(slice(0, self.n)) if self.rows.held is None else self.rows.held

    @property
    def offsets(self) -> Array:
        """What each row adds to all its distances: 1 for a zero row under cosine."""
        return np.equal(self.scales, 0) if self.given_offsets is None else self.given_offsets

    def __getitem__(self, rows: slice | Array) -> Self:
        """Return some rows, in memory and in the same frame."""
        part = copy.copy(self)
        part._hold(MemoryRows(self.rows.take(rows), self.rows.name), self.scales[rows])
        if self.given_offsets is not None:
            part.given_offsets = self.given_offsets[rows]
        return part

    def centred(self, centre: Array, dtype: np.dtype[Any], columns: slice | None = None) -> Array:
        """Return the scaled rows less `centre`, dense and rounded once."""
        points, columns = self.points, columns or slice(0, self.d)
        out = np.empty((self.n, length(columns)), dtype)
        in_place = is_readable(points)
        source = readable(points if in_place else points[:, columns])
        centre_rows(source, columns.start if in_place else 0, self.scales, centre[columns], out)
        return out

    def scaled(self) -> Points:
        """Return the scaled rows as floats, sparse if they are stored so."""
        points = self.points
        if (self.scales == 1).all():
            return points.astype(working_dtype(points.dtype), copy=False)
        return self.centred(np.zeros(self.d), FLOAT64)

    def squared_lengths(self, rows: Array) -> Array:
        out = np.empty(len(rows))
        for part in blocks(len(rows), self._gathered_at_once):
            out[part] = norms_of(self.rows.take(rows[part])) * self.scales[rows[part]]
        return np.square(out)

    @property
    def _gathered_at_once(self) -> int:
        return int(_GATHERED_BYTES / self.row_bytes) + 1

    def exact(self, first: Array, second: Array, other: "Geometry | None" = None) -> Array:
        """Sum the squared differences of these rows and those of `other`, or its own, in float64.

        A dense geometry needs a dense `other`.
        """
        other, out = other or self, np.empty(len(first))
        first, second = (np.ascontiguousarray(each, np.int64) for each in (first, second))
        lazy = [side for side in (self, other) if not self._reads_in_place(side)]
        at_once = min((side._gathered_at_once for side in lazy), default=len(first) + 1)
        for part in blocks(len(first), at_once):
            (x, x_rows), (y, y_rows) = (
                (side[rows[part]], np.arange(length(part))) if side in lazy else (side, rows[part])
                for side, rows in ((self, first), (other, second))
            )
            x._sum_differences(x_rows, y, y_rows, out[part])
        for side, numbers in ((self, first), (other, second)):
            if side.given_offsets is not None:
                out += side.given_offsets[numbers]
            elif side.frame.metric == "cosine":
                out += side.scales[numbers] == 0
        if self.frame.exponent > HARMLESS_EXPONENT:
            self._require_resolved(first, other, second, np.flatnonzero(out < _LEAST_SQUARE))
        return out

    def _require_resolved(
        self, first: Array, other: "Geometry", second: Array, tiny: Array
    ) -> None:
        """Refuse if scaling down for the longest row made any of these pairs underflow."""
        least_gap = math.ldexp(_LEAST_SQUARE**0.5, -self.frame.exponent)
        for part in blocks(len(tiny), _GATHERED_BYTES // (8 * self.d) + 1):
            pairs = tiny[part]
            gaps = dense(self[first[pairs]].scaled()) - dense(other[second[pairs]].scaled())
            if np.abs(gaps).max() > least_gap:
                raise InputError(
                    f"a row of length {self.frame.longest:.3g} is so long that float64 cannot hold "
                    "its squared distances beside the others'; if a huge value stands for missing "
                    "data, replace it"
                )

    def pair_seconds(self, precision: Precision) -> float:
        """The time to bound and compare one pair."""
        return precision.pair_seconds(self.width if precision == Precision.SPARSE else self.d)

    def expect_duplicates(self) -> None:  # noqa: B027
        """Prepare for many distances between equal rows."""

    @abc.abstractmethod
    def prepare(self, precision: Precision, workers: Workers) -> Operand:
        """Return the rows ready to be compared with many queries."""

    def zero_sums(self, count: int) -> Array:
        """Return `count` dense rows of zeros, in the layout that suits sums of these."""
        sums = aligned(count * self.d, FLOAT64).reshape(count, self.d)
        sums.fill(0)
        return sums

    @abc.abstractmethod
    def add_to(
        self, sums: Array, rows: Array, targets: Array, weights: Array, workers: Workers
    ) -> None:
        """Add each of these scaled rows, times its weight, to its target among `sums`."""

    @abc.abstractmethod
    def _reads_in_place(self, side: "Geometry") -> bool:
        """Whether `_sum_differences` can take all of `side` without a copy."""

    @abc.abstractmethod
    def _sum_differences(self, first: Array, other: "Geometry", second: Array, out: Array) -> None:
        """`exact` for rows in memory, without their offsets."""
