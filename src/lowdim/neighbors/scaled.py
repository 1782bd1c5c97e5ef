"""Rows as a metric sees them, and their true squared distances.

Cosine distance is half the squared distance between rows scaled to length 1. A zero row counts as
a unit vector at right angles to all others, which puts it at distance 1, as in scikit-learn.
Euclidean rows share one scale, a power of two that keeps their squares inside float32.
"""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.kernels.cpu import distances
from lowdim.rows.points import FLOAT32, FLOAT64, Array, Place, Points, require_finite, working_dtype
from lowdim.runtime.blocks import blocks, length, row_blocks
from lowdim.runtime.memory import is_mapped
from lowdim.runtime.threads import Workers

METRICS = ("euclidean", "cosine")
MODERATE = 2.0**24  # norms within this factor of 1 need no scale
_LONGEST = 1e150  # scaled; its square is still a float64
_THIN = 0.03  # sparse rows below this density are never made dense


def is_readable(points: Array) -> bool:
    known = points.dtype in (FLOAT32, FLOAT64) or points.dtype.kind in "iub"
    return known and points.dtype.isnative and points.flags.c_contiguous and points.flags.aligned


def readable(points: Points) -> Array:
    """Return the rows dense, and in a form that kernels read."""
    if not isinstance(points, np.ndarray):
        return np.asarray(points.toarray())
    return points if is_readable(points) else points.astype(working_dtype(points.dtype), "C")


def in_row_order(points: Points) -> Points:
    """Copy columns that are in memory into rows, which are gathered many times faster."""
    by_rows = not isinstance(points, np.ndarray) or abs(points.strides[1]) <= points.itemsize
    return points if by_rows or is_mapped(points) else np.ascontiguousarray(points)


def _norms(points: Points, name: str, workers: Workers) -> Array:
    n, d = points.shape
    norms = np.empty(n)

    def measure(rows: slice) -> None:
        starts = np.arange(length(rows) + 1) * d
        distances.measure_norms(readable(points[rows]).ravel(), starts, norms[rows])

    if isinstance(points, np.ndarray):
        workers.each(measure, row_blocks(n, d, 1 << 20), points.size * 0.3e-9)
    else:
        distances.measure_norms(points.data.astype(FLOAT64), points.indptr.astype(np.int64), norms)
    if not np.isfinite(norms).all():
        require_finite(points, Place(name))
        raise InputError(f"the lengths of the rows of {name} overflow float64; scale it down")
    return norms


@dataclasses.dataclass(frozen=True, eq=False)
class Scaled:
    """Each row of `points` stands for itself times its scale."""

    points: Points
    scales: Array
    lengths: Array  # squared, after scaling
    unit: float | None  # the scale of all Euclidean rows; None for cosine

    @classmethod
    def of(
        cls, points: Points, name: str, metric: str, workers: Workers, unit: float | None = None
    ) -> "Scaled":
        """Measure and validate `points`. Queries pass the `unit` of the rows that they search."""
        norms = _norms(points, name, workers.silent())
        if metric == "cosine":
            scales = np.divide(1, norms, np.zeros(len(norms)), where=norms > 1e-300)
            return cls(points, scales, np.sign(scales), None)
        if unit is None:
            largest = max(float(norms.max()), 1e-300) if norms.any() else 1
            moderate = 1 / MODERATE < largest < MODERATE
            unit = 1.0 if moderate else math.ldexp(1, -math.frexp(largest)[1])
        if float(norms.max()) * unit > _LONGEST:
            raise InputError(
                f"row {norms.argmax()} of {name} is so far away that squared distances overflow"
            )
        return cls(points, np.full(len(norms), unit), np.square(norms * unit), unit)

    @property
    def n(self) -> int:
        return len(self.scales)

    @property
    def d(self) -> int:
        return int(self.points.shape[1])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.points, np.ndarray)

    @property
    def is_thin(self) -> bool:
        return self.is_sparse and self.points.size < _THIN * self.n * self.d

    def is_plain(self, dtype: np.dtype[Any]) -> bool:
        """Whether BLAS can multiply the rows as they are."""
        return not self.is_sparse and self.unit == 1 and self.points.dtype == dtype

    @property
    def extras(self) -> Array:
        """What each row adds to all its squared distances: 1 for a zero row under cosine."""
        return np.equal(self.scales, 0)

    @cached_property
    def centre(self) -> Array:
        """The mean of evenly spaced rows. Any centre is valid; this one is near the best."""
        some = self[:: max(1, self.n // 256)]
        parts = row_blocks(some.n, self.d) if not self.is_sparse else [slice(None)]
        return np.asarray(sum(some.scales[rows] @ some.points[rows] for rows in parts) / some.n)

    @cached_property
    def is_far_from_origin(self) -> bool:
        """Rounding grows with the lengths, so such rows must be centred before any product."""
        return bool(self.centre @ self.centre > 0.9 * self.lengths.mean())

    @cached_property
    def matrix(self) -> Any:
        """The scaled rows as CSR in float64."""
        rows = sparse.csr_array(self.points if self.is_sparse else readable(self.points))
        values = rows.data * np.repeat(self.scales, np.diff(rows.indptr))
        parts = values.astype(FLOAT64, copy=False), rows.indices, rows.indptr
        return sparse.csr_array(parts, shape=rows.shape)

    def __getitem__(self, rows: slice | Array) -> "Scaled":
        return Scaled(self.points[rows], self.scales[rows], self.lengths[rows], self.unit)

    def dense(self) -> "Scaled":
        scales, lengths = np.ascontiguousarray(self.scales), np.ascontiguousarray(self.lengths)
        return Scaled(readable(self.points), scales, lengths, self.unit)

    def centred(self, centre: Array, dtype: np.dtype[Any], columns: slice | None = None) -> Array:
        """Return the scaled rows less `centre`, rounded once."""
        columns = columns or slice(0, self.d)
        whole = not self.is_sparse and is_readable(self.points)
        source = self.points if whole else readable(self.points[:, columns])
        out, left = np.empty((self.n, length(columns)), dtype), columns.start * whole
        distances.centre_rows(source, left, self.scales.copy(), centre[columns], out)
        return out

    def lengths_from_centre(self, workers: Workers) -> Array:
        lengths = np.empty(self.n)
        centre = self.centre[None], np.ones(1)

        def measure(rows: slice) -> None:
            some, order = self[rows].dense(), np.arange(length(rows))
            sides = *centre, some.points, some.scales
            distances.sum_scaled_differences(*sides, np.zeros_like(order), order, lengths[rows])

        parts = row_blocks(self.n, self.d, 1 << 20)
        workers.silent().each(measure, parts, self.n * self.d * 0.3e-9)
        return lengths

    def in_metric(self, squares: Array) -> Array:
        """Turn squared distances between scaled rows into the metric's distances."""
        return np.minimum(squares / 2, 2) if self.unit is None else np.sqrt(squares) / self.unit


def squared_lengths(rows: Array) -> Array:
    totals = np.zeros(len(rows))
    distances.add_squared_lengths(rows, totals)
    return totals


def squared_distances(queries: Scaled, data: Scaled, first: Array, second: Array) -> Array:
    """Sum the squared differences of these pairs in float64. Dense `data` needs dense queries."""
    out = np.empty(len(first))
    x = queries.points, queries.scales
    if data.is_sparse:
        a, b = queries.matrix, data.matrix
        sides = a.indptr, a.indices, a.data, b.indptr, b.indices, b.data
        distances.sum_squared_differences_sparse(*sides, first, second, out)
    elif is_readable(data.points):
        distances.sum_scaled_differences(*x, data.points, data.scales, first, second, out)
    else:
        for part in blocks(len(first), max(1, (1 << 18) // data.d)):
            y, order = data[second[part]].dense(), np.arange(length(part))
            distances.sum_scaled_differences(*x, y.points, y.scales, first[part], order, out[part])
    if data.unit is None:
        out += queries.extras[first]
        out += data.scales[second] == 0
    return out
