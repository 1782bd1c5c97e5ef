"""Principal directions of dense rows, and the threaded product that finds them."""

import numpy as np

from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, ceil_div
from lowdim.runtime.costs import BLAS_SECONDS
from lowdim.runtime.threads import Workers


def product(a: Array, b: Array, workers: Workers) -> Array:
    """Return ``a @ b``. The blocks depend on the shapes alone, so threads do not change a fit."""
    out = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    parts = blocks(len(a), max(64, min(512, ceil_div(len(a), 4))))
    seconds = a.size * (b.shape[1] + 10) * BLAS_SECONDS
    workers.each(lambda rows: np.matmul(a[rows], b, out=out[rows]), parts, seconds)
    return out


def orthonormal(columns: Array, workers: Workers) -> tuple[Array, Array]:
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
    directions = orthonormal(product(z.T, probe, workers), workers)[0]
    left = orthonormal(product(z, directions, workers), workers)[0]
    return orthonormal(product(z.T, left, workers), workers)
