"""The space that the fit works in: the points as dense, centred rows of moderate size."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lowdim.geometry.directions import orthonormal, product
from lowdim.geometry.packed import multiplier, transpose_into
from lowdim.kernels.cpu.jit import aligned
from lowdim.kernels.cpu.simd import LINE_BYTES
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, round_up
from lowdim.runtime.costs import BLAS_SECONDS
from lowdim.runtime.threads import Workers

_DAMPED = 128  # leading directions; undamped, the largest few would dictate the step for all


def hybrid(directions: Array, k: int, random: np.random.Generator, workers: Workers) -> Array:
    """Keep up to k/2 of the orthonormal `directions`, and map the rest at random, orthogonally."""
    leading, dtype = directions[:, : k // 2], directions.dtype
    rest = random.standard_normal((len(leading), k - leading.shape[1])).astype(dtype)
    rest -= product(leading, leading.T @ rest, workers)
    rest = orthonormal(rest, workers)[0]
    scale = math.sqrt((len(leading) - leading.shape[1]) / rest.shape[1])
    return np.hstack([leading, rest * dtype.type(scale)])


def padded(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    """Zeros for images or forces, with whole lines for each row, as the kernels read them."""
    width = round_up(columns, LINE_BYTES // dtype.itemsize)
    values = aligned(rows * width, dtype).reshape(rows, width)
    values.fill(0)
    return values


class Features:
    """Rows z, and how forces F on their images move the map: by P z' F, where P damps.

    A gradient comes stacked with its damped form. It lies in the smaller space: that of the map,
    as z' F and P z' F, or that of the images, as F and K F with K = z P z'. Both are transposed.
    """

    def __init__(
        self, z: Array, directions: Array, sizes: Array, four_digits: bool, workers: Workers
    ) -> None:
        """With `four_digits`, so many tell any two rows apart."""
        self.z, self.workers, count = z, workers, min(_DAMPED, len(sizes) // 2)
        self._leading = np.ascontiguousarray(directions[:, :count])
        self._factors = (sizes[count] / sizes[:count]).astype(z.dtype)
        self._in_images = len(z) <= z.shape[1]
        # A near pair's distance is too small a difference in K for int16.
        self._four_digits = four_digits and not self._in_images

    @functools.cached_property
    def _times_z(self) -> Callable[[Array], Array]:
        return multiplier(self.z.T, self._four_digits, self.workers)

    @functools.cached_property
    def _times_z_transposed(self) -> Callable[[Array], Array]:
        return multiplier(self.z, self._four_digits, self.workers)

    @functools.cached_property
    def _times_kernel(self) -> Callable[[Array], Array]:
        along = product(self.z, self._leading, self.workers) * (self._factors - 1)
        damped = product(along, self._leading.T, self.workers)
        damped += self.z
        kernel, n = np.empty((len(damped), len(damped)), damped.dtype), len(damped)

        def fill(rows: slice) -> None:
            np.matmul(damped[rows], damped[rows.start :].T, out=kernel[rows, rows.start :])
            kernel[rows.stop :, rows] = kernel[rows, rows.stop :].T

        self.workers.each(fill, blocks(n, 384), n * damped.size / 2 * BLAS_SECONDS)
        return multiplier(kernel, self._four_digits, self.workers)

    def images(self, matrix: Array, rows: int) -> Array:
        """Return the first `rows` rows under a map."""
        y = padded(rows, matrix.shape[1], self.z.dtype)
        if self._in_images:  # then z is wide, and BLAS would spend most of its time on packing it
            turned = self._times_z_transposed(np.ascontiguousarray(matrix.T, y.dtype))
            transpose_into(turned[:, :rows], y, self.workers)
        else:
            y[:, : matrix.shape[1]] = product(self.z[:rows], matrix, self.workers)
        return y

    def _damped(self, gradient: Array) -> Array:
        along = product(gradient, self._leading, self.workers) * (1 - self._factors**2)
        return np.asarray(gradient - product(along, self._leading.T, self.workers))

    def gradient(self, forces: Array, k: int) -> Array:
        turned = np.empty((k, len(self.z)), self.z.dtype)
        turned[:, len(forces) :] = 0
        transpose_into(forces[:, :k], turned, self.workers)
        if self._in_images:
            return np.stack([turned, self._times_kernel(turned)])
        gradient = self._times_z(turned)
        return np.stack([gradient, self._damped(gradient)])

    def move_images(self, step: Array, out: Array) -> None:
        """Set `out` to what a step, stacked as a gradient is, does to the first images."""
        turned = step[1] if self._in_images else self._times_z_transposed(step[1])
        transpose_into(turned[:, : len(out)], out, self.workers)

    def move_map(self, step: Array) -> Array:
        """Return what it does to the map."""
        if not self._in_images:
            return np.asarray(step[1].T)
        return self._damped(self._times_z(step[0])).T
