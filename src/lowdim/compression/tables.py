"""What all rows' codes share, and the arithmetic between a row and its bytes."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from lowdim.compression.allocation import STEPS, Run
from lowdim.compression.factors import Factors, Measured, factor_bytes
from lowdim.compression.units import Units
from lowdim.errors import InputError
from lowdim.geometry.arrays import norms_of
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import plain
from lowdim.geometry.matching import Matcher
from lowdim.geometry.packed import RepeatableMatrix
from lowdim.kernels.cpu import grids
from lowdim.rows.points import FLOAT32, Array, Place, Points
from lowdim.runtime.blocks import blocks
from lowdim.runtime.costs import BLAS_SECONDS
from lowdim.runtime.threads import Workers, serial_blas

LEAST_PARTIAL_SHARE = 2.0**-7  # of a residual's length; a partly coded run with less is dropped
_VALUES_AT_ONCE = 1 << 19


@dataclasses.dataclass(frozen=True, eq=False)
class Tables:
    units: Units
    centre_values: Array  # int8 where that is near enough, and otherwise float64
    centre_units: Array
    rotation: Array  # float32: a unit row for each coded coordinate, all at right angles
    runs: tuple[Run, ...]
    bytes_per_row: int

    @property
    def d(self) -> int:
        return len(self.units.origin)

    @property
    def nbytes(self) -> int:
        arrays = self.units.origin, self.centre_values, self.centre_units, self.rotation
        return sum(array.nbytes for array in arrays)

    @property
    def rotation_error(self) -> float:
        """The most that storing the rotation in float32 moves the image of a unit vector."""
        return 2.0**-24 * math.sqrt(len(self.rotation)) + 1e-10

    @cached_property
    def centres(self) -> Array:
        return np.asarray(self.centre_values * self.centre_units[:, None])

    @cached_property
    def centre_lengths(self) -> Array:
        """Their distances from the zero vector."""
        return norms_of(self.centres - self.units.zero)

    @cached_property
    def _centre_geometry(self) -> Geometry:
        return plain(self.centres)

    @cached_property
    def _repeatable(self) -> RepeatableMatrix:
        return RepeatableMatrix(self.rotation)

    @cached_property
    def _layout(self) -> Array:
        sizes = [factor_bytes(self.units.metric, len(self.runs))]
        sizes += [run.code_bytes for run in self.runs[:-1]]
        return np.column_stack([self.runs, np.cumsum(sizes)])

    def parts(self, n: int) -> list[slice]:
        """Blocks of rows that one thread encodes or decodes at once."""
        return blocks(n, max(96, _VALUES_AT_ONCE // self.d))

    def row_seconds(self) -> float:
        return self.d * (len(self.rotation) + 200) * BLAS_SECONDS

    def _encode(self, points: Points, place: Place, out: Array) -> None:
        values, is_zero = self.units.rows(points, place)
        n, matcher = len(values), Matcher(plain(values), Workers(1))
        labels = matcher.nearest(self._centre_geometry, exact=True).labels.astype(np.int64)
        residuals, sums = self._repeatable.room_for(n), np.empty((2, n))
        grids.subtract_centres(values, self.centres, labels, self.units.zero, residuals, sums)
        lengths, cosines = np.sqrt(sums[0]), None
        if self.units.metric == "inner_product":
            both = lengths * self.centre_lengths[labels]
            cosines = np.divide(sums[1], both, np.zeros(n), where=both > 0)
        measures = np.empty((2, n, len(self.runs)))
        grid = self._layout, np.array(STEPS), LEAST_PARTIAL_SHARE**2
        levels = np.empty(self.d + 8, np.uint8)
        grids.encode_runs(self._repeatable.times(residuals), sums[0], *grid, levels, measures, out)
        Measured(labels, is_zero, lengths, cosines, measures[0], measures[1]).write(self.runs, out)

    def encode(self, points: Points, place: Place, workers: Workers) -> Array:
        """Return the rows' bytes. Each is decided by its own row, in a fixed order of sums."""
        n = points.shape[0]
        out, _ = np.zeros((n, self.bytes_per_row), np.uint8), self._repeatable

        def fill(rows: slice) -> None:
            self._encode(points[rows], place._replace(top=place.top + rows.start), out[rows])

        with serial_blas():
            workers.each(fill, self.parts(n), n * self.row_seconds())
        return out

    def factors(self, data: Array) -> Factors:
        factors = Factors.read(data, self.units.metric, self.runs)
        if factors.labels.max(initial=0) >= len(self.centre_units):
            raise InputError("the codes are damaged: a row names a centre that the tables lack")
        return factors

    def coordinates(self, data: Array, lengths: Array, dtype: np.dtype[Any]) -> Array:
        """Return the rows' codes in the rotated space, with each run at these `lengths`."""
        out = np.empty((len(data), len(self.rotation) + 8), dtype)
        grids.decode_runs(np.ascontiguousarray(data), self._layout, lengths, out)
        return out[:, : len(self.rotation)]

    def decode(self, data: Array, likeliest: bool) -> tuple[Array, Array]:
        """Return rows in the units, and their offsets for ranking, to float32's digits.

        Their products are unbiased, which ranks best. The `likeliest` rows are nearer the
        originals: each run is shortened by its usual squared cosine.
        """
        factors, units = self.factors(data), self.units
        weights = 1 / np.array([1 + run.squared_tangent * likeliest for run in self.runs])
        lengths = np.where(factors.lengths > 0, factors.lengths, 1)[:, None]
        shares = self.coordinates(data, factors.run_lengths * weights / lengths, FLOAT32)
        residuals, values = (shares @ self.rotation) * lengths, self.centres[factors.labels]
        if units.metric == "inner_product":  # the part along the centre is stored
            sizes = self.centre_lengths[factors.labels]
            axes = (values - units.zero) / np.where(sizes > 0, sizes, 1)[:, None]
            missing = factors.lengths * factors.cosines - np.einsum("ij,ij->i", axes, residuals)
            residuals += axes * missing[:, None]
        values += residuals
        values[factors.is_zero] = units.zero
        offsets = units.offsets(values, factors.is_zero)
        if units.metric != "inner_product":  # the residual's length is stored
            offsets += (
                np.square(factors.lengths) - np.square(norms_of(residuals)) * ~factors.is_zero
            )
        return values, offsets
