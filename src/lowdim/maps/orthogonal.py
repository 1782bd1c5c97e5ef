"""Orthogonal rows in uniformly random directions: Gram-Schmidt on Gaussian rows.

The least k of any map that does not look at the data, but the whole matrix must be held.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from lowdim.bounds.beta import BetaBound
from lowdim.errors import InputError
from lowdim.maps import cache, streams, tiles
from lowdim.maps.family import Family
from lowdim.maps.gaussian import normal_entries
from lowdim.maps.spec import Spec
from lowdim.rows.points import FLOAT64, Array
from lowdim.runtime.blocks import blocks
from lowdim.runtime.costs import BLAS_SECONDS
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Workers, serial_blas

_BAND = 128  # rows of the triangular factor multiplied at once


def _gram_schmidt(rows: Array, workers: Workers) -> None:
    """Make the rows orthonormal, in place, by the Cholesky factor of their Gram matrix.

    Its error is the squared condition number times 1e-16, so nearly square input takes two passes.
    """
    k, d = rows.shape
    seconds, bands = k * k * d * BLAS_SECONDS, blocks(k, _BAND)[::-1]
    gram = np.zeros((k, k), rows.dtype)

    def fill_gram(band: slice) -> None:
        np.matmul(rows[band], rows[: band.stop].T, out=gram[band, : band.stop])

    def transform(columns: slice) -> None:
        for band in bands:  # last first: a band needs the old rows above it
            rows[band, columns] = inverse[band, : band.stop] @ rows[: band.stop, columns]

    workers.each(fill_gram, bands, seconds)
    inverse = _inverse_factor(gram)
    workers.each(transform, blocks(d, 512), seconds)


def _inverse_factor(gram: Array) -> Array:
    """Return the inverse of the Cholesky factor, reading only the lower triangle of `gram`.

    By halves, as NumPy has no triangular inverse and SciPy's would wake a second BLAS.
    """
    if len(gram) <= 64:
        return np.tril(np.linalg.inv(np.linalg.cholesky(gram)))
    half, inverse = len(gram) // 2, np.zeros_like(gram)
    top = inverse[:half, :half] = _inverse_factor(gram[:half, :half])
    below = gram[half:, :half] @ top.T
    bottom = inverse[half:, half:] = _inverse_factor(gram[half:, half:] - below @ below.T)
    inverse[half:, :half] = -(bottom @ (below @ top))
    return inverse


def _draw(spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Array:
    require_memory(
        12 * spec.k * spec.d + 24 * spec.k**2,
        f"an orthogonal map of {spec.k:,} x {spec.d:,}",
        "use a larger eps or a smaller k, or the rademacher family, which stores nothing",
    )
    # A large matrix at most half as high as wide has a condition number near 6 or below, so
    # float32 loses only a few roundings.
    well_conditioned = spec.k <= spec.d / 2 and spec.d >= 1024
    rows = np.empty((spec.k, spec.d), dtype if well_conditioned else FLOAT64)
    normals = normal_entries(spec.seed, streams.ORTHOGONAL, rows.dtype)
    tiles.fill_matrix(dataclasses.replace(spec, scale=1.0), normals, rows, workers)
    with serial_blas():
        for _ in range(1 if spec.k < 0.9 * spec.d else 2):
            _gram_schmidt(rows, workers)
    rows *= math.sqrt(spec.d)
    return rows.astype(dtype, copy=False)


class Orthogonal(Family):
    name = "orthogonal"
    bound = BetaBound()

    def complete(self, spec: Spec) -> Spec:
        if spec.k > spec.d:
            raise InputError(
                f"k={spec.k} orthogonal rows do not exist in d={spec.d} dimensions; "
                "use a k of at most d, or another family"
            )
        return super().complete(spec)

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> tiles.Entries:
        key = (self.name, spec.d, spec.k, spec.seed, dtype)
        matrix = cache.cached(key, lambda: _draw(spec, dtype, workers.silent()), owner=spec)
        return tiles.Entries.of(matrix)
