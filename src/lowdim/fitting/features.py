"""The space that the fit works in: the points as dense, centred rows of moderate size."""

import math

import numpy as np

from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, ceil_div
from lowdim.runtime.threads import Workers

_DAMPED = 128  # leading directions; undamped, the largest few would dictate the step for all


def product(a: Array, b: Array, workers: Workers) -> Array:
    """Return ``a @ b``. The blocks depend on the shapes alone, so threads do not change a fit."""
    out = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    parts = blocks(len(a), max(64, min(512, ceil_div(len(a), 4))))
    seconds = a.size * (b.shape[1] + 10) * 25e-12
    workers.each(lambda rows: np.matmul(a[rows], b, out=out[rows]), parts, seconds)
    return out


def _orthonormal(columns: Array, workers: Workers) -> tuple[Array, Array]:
    """Return a tall matrix's left singular vectors and values, without its null directions."""
    wide = columns.astype(np.float64)
    squares, vectors = np.linalg.eigh(product(wide.T, wide, workers))
    kept = np.flatnonzero(squares > squares[-1] * 1e-12)[::-1]
    sizes = np.sqrt(squares[kept])
    return product(wide, vectors[:, kept] / sizes, workers).astype(columns.dtype), sizes


def principal_directions(
    z: Array, count: int, random: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """Return `count` leading directions, as columns, and their singular values.

    A randomised range finder. Fewer come back if the rank is lower.
    """
    if not z.any():  # only equal rows: any one direction keeps them
        return np.eye(z.shape[1], 1, dtype=z.dtype), np.ones(1)
    probe = random.standard_normal((len(z), min(count, *z.shape))).astype(z.dtype)
    directions = _orthonormal(product(z.T, probe, workers), workers)[0]
    left = _orthonormal(product(z, directions, workers), workers)[0]
    return _orthonormal(product(z.T, left, workers), workers)


def hybrid(directions: Array, k: int, random: np.random.Generator, workers: Workers) -> Array:
    """Keep up to k/2 of the orthonormal `directions`, and map the rest at random, orthogonally."""
    leading, dtype = directions[:, : k // 2], directions.dtype
    rest = random.standard_normal((len(leading), k - leading.shape[1])).astype(dtype)
    rest -= product(leading, leading.T @ rest, workers)
    rest = _orthonormal(rest, workers)[0]
    scale = math.sqrt((len(leading) - leading.shape[1]) / rest.shape[1])
    return np.hstack([leading, rest * dtype.type(scale)])


class Features:
    """Rows z, and how forces F on their images move the map: by P z' F, where P damps.

    The images then move by K F, with K = z P z'.
    """

    def __init__(self, z: Array, directions: Array, sizes: Array, workers: Workers) -> None:
        self.z, self.workers, count = z, workers, min(_DAMPED, len(sizes) // 2)
        self._leading = np.ascontiguousarray(directions[:, :count])
        self._factors = (sizes[count] / sizes[:count]).astype(z.dtype)[:, None]
        self._kernel: Array | None = None

    def map_step(self, forces: Array) -> Array:
        gradient = product(self.z[: len(forces)].T, forces, self.workers)
        along = (1 - self._factors**2) * (self._leading.T @ gradient)
        return np.asarray(gradient - product(self._leading, along, self.workers))

    def image_step(self, forces: Array) -> Array:
        rows = len(forces)
        if len(self.z) > self.z.shape[1]:
            return product(self.z[:rows], self.map_step(forces), self.workers)
        if self._kernel is None:  # no larger than z, and several times quicker to apply
            along = product(self.z, self._leading, self.workers) * (self._factors.T - 1)
            damped = product(along, self._leading.T, self.workers)
            damped += self.z
            self._kernel = product(damped, damped.T, self.workers)
        return product(self._kernel[:rows, :rows], forces, self.workers)
