"""What a sample tells about the rows: centres, and the directions of what they leave.

None of it depends on a rotation, so tables of any size can be drawn from it.
"""

import math

import numpy as np
from scipy import linalg

from lowdim.clustering.seeding import Weighted
from lowdim.clustering.training import train
from lowdim.compression.allocation import Allocation
from lowdim.compression.factors import MOST_CENTRES, factor_bytes
from lowdim.compression.tables import Tables
from lowdim.compression.units import Units, directions
from lowdim.geometry.arrays import norms_of
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.directions import principal_directions, product
from lowdim.geometry.matching import Matcher
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import row_blocks
from lowdim.runtime.costs import MEMORY_SECONDS
from lowdim.runtime.threads import Workers, serial_blas

_ROWS_PER_CENTRE, _STEPS = 16, 4
_FULL_BASIS, _LEADING = 2048, 512  # wider rows get only this many leading directions
_MOST_ROTATION_VALUES = 1 << 26
_FINEST_COSINE = 60  # halvings of a unit vector; finer residuals are only rounding
_ROUNDING = 1e-13  # of a centre's length; a shorter residual says nothing of the scale
_CLIPPED = 3  # times the median residual; longer ones must not decide the directions
_CENTRE_ROUNDING = 0.02  # of the residuals' energy, that centres in int8 may add


def _orthonormal_rows(rows: Array) -> Array:
    """Gram-Schmidt on the rows. For Gaussian ones that is a uniformly random frame."""
    q, r = linalg.qr(rows.T, mode="economic", overwrite_a=True, check_finite=False)
    return np.asarray(q.T * np.where(r.diagonal() < 0, -1, 1)[:, None])


def _median(lengths: Array) -> float:
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 0.0


@np.errstate(over="ignore", invalid="ignore")
def _stored_centres(centres: Array, sizes: Array, energy: float) -> tuple[Array, Array]:
    """Return values and a unit for each centre: in int8, if that adds little to the residuals."""
    units = np.abs(centres).max(axis=1) / 127
    rounded = np.rint(centres / np.where(units > 0, units, 1)[:, None])
    added = sizes @ np.square(centres - rounded * units[:, None]).sum(axis=1)
    if added <= _CENTRE_ROUNDING * energy:
        return rounded.astype(np.int8), units
    return centres, np.ones(len(centres))


class Model:
    def __init__(self, sample: Array, metric: str, seed: int, workers: Workers) -> None:
        """`sample` is finite, and in a form that kernels read."""
        self._seed, self._workers, d = seed, workers, sample.shape[1]
        with serial_blas():
            residuals = self._find_centres(
                directions(sample)[0] if metric == "cosine" else sample, metric
            )
            self._basis, variances = self._find_directions(residuals)
        self._allocation = Allocation(
            variances, len(self._basis), min(d, _MOST_ROTATION_VALUES // d)
        )
        self._fixed_bytes = factor_bytes(metric, 0)
        self.smallest = self._allocation.smallest + self._fixed_bytes
        self.largest = self._allocation.largest + self._fixed_bytes

    def _find_centres(self, sample: Array, metric: str) -> Array:
        """Set the units and the centres. Return the residuals, in float32 and of moderate size."""
        rows, workers = geometry_of(sample, self._workers), self._workers
        count = min(max(rows.n // _ROWS_PER_CENTRE, 1), MOST_CENTRES)
        weighted = Weighted(Matcher(rows, workers), np.ones(rows.n))
        partition = train(weighted, count, 1, _STEPS, self._seed, workers)[0]
        means, origin = np.asarray(partition.centres.scaled()), rows.frame.centre
        lengths = np.sqrt(rows.exact(np.arange(rows.n), partition.labels, partition.centres))
        is_rounding = lengths < _ROUNDING * norms_of(means)[partition.labels]
        usual = _median(lengths[~is_rounding]) or _median(norms_of(means - origin)) or 1.0

        exponent = rows.frame.exponent + math.frexp(usual)[1]
        exponent = min(max(exponent, -_FINEST_COSINE if metric == "cosine" else -1000), 1000)
        self.units = Units(metric, np.ldexp(origin, rows.frame.exponent), exponent)
        shift = rows.frame.exponent - exponent
        energy = np.square(np.ldexp(np.minimum(lengths, _CLIPPED * usual), shift)).sum()
        self._centres = _stored_centres(np.ldexp(means - origin, shift), partition.sizes, energy)

        residuals = np.empty(sample.shape, FLOAT32)

        def fill(part: slice) -> None:
            own = rows[part].centred(np.zeros(rows.d), means.dtype) - means[partition.labels[part]]
            residuals[part] = own / np.maximum(usual, lengths[part] / _CLIPPED)[:, None]

        workers.each(fill, row_blocks(*sample.shape), 3 * sample.size * MEMORY_SECONDS)
        return residuals

    def _find_directions(self, residuals: Array) -> tuple[Array, Array]:
        """Return leading directions as rows, and the variance along every direction.

        Rows flatter the directions that were fitted to them, so some are kept aside to measure.
        """
        (n, d), workers = residuals.shape, self._workers
        is_aside = np.arange(n) % 6 == 5
        fit, aside = residuals[~is_aside], residuals[is_aside] if is_aside.any() else residuals
        if d <= _FULL_BASIS:
            moments, more = (product(each.T, each, workers).astype(float) for each in (fit, aside))
            first = np.linalg.eigh(moments)[1]
            fresh = np.einsum("ij,ij->j", first, more @ first) / len(aside)
            fitted, vectors = np.linalg.eigh(moments + more)
            basis, along = vectors.T[::-1], (fresh + fitted / n).clip(0)[::-1] / 2
        else:
            random = np.random.default_rng([self._seed, 1])
            leading = principal_directions(fit, _LEADING, random, workers)[0]
            basis = _orthonormal_rows(leading.T.astype(np.float64))
            along = np.square(product(aside, basis.T.astype(FLOAT32), workers)).mean(axis=0)
        total = float(np.square(norms_of(aside)).mean()) or 1.0
        others = np.full(d - len(basis), max(total - along.sum(), 0) / max(d - len(basis), 1))
        return np.ascontiguousarray(basis), np.concatenate([along, others]) + 1e-6 * total / d

    def deviation(self, size: int) -> float:
        """The predicted standard error of a product at this many bytes a row, up to a factor."""
        return math.sqrt(self._allocation.variances[size - self._fixed_bytes])

    def size_for(self, deviation: float) -> int:
        return self._allocation.size_for(deviation**2) + self._fixed_bytes

    def draw(self, size: int, number: int) -> Tables:
        """Return tables for rows of `size` bytes. Each `number` gives rotations of its own."""
        runs, random = (
            self._allocation.runs(size - self._fixed_bytes),
            np.random.default_rng([self._seed, 2, number]),
        )
        d, start = self._basis.shape[1], 0
        rotation = np.empty((sum(run.coded for run in runs), d), FLOAT32)
        with serial_blas():
            for run in runs:
                if start + run.width <= len(self._basis):
                    own = _orthonormal_rows(random.standard_normal((run.coded, run.width)))
                    own = product(own, self._basis[start : start + run.width], self._workers)
                else:
                    own, leading = random.standard_normal((run.coded, d)), self._basis[:start]
                    for _ in range(2):  # the second time removes what rounding left
                        own -= product(
                            product(own, leading.T, self._workers), leading, self._workers
                        )
                    own = _orthonormal_rows(own)
                rotation[start : start + run.coded] = own
                start += run.width
        values, units = self._centres
        return Tables(self.units, values, units, rotation, runs, size)
