"""A fitted map holds only on its own rows, so each use on others is measured on a sample."""

import functools
import math
import warnings
from dataclasses import dataclass

import numpy as np

from lowdim.errors import DistortionWarning
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.ratios import measure, uniform_pairs
from lowdim.maps import applying, cache
from lowdim.maps.product import Product
from lowdim.maps.spec import Spec
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT64, Array, Place, Points, stacked, working_dtype
from lowdim.runtime.callers import caller_level
from lowdim.runtime.threads import Workers

_MOST_PAIRS, _LEAST_PAIRS, _PAIR_VALUES = 4096, 256, 1 << 25  # of each kind
MOST_ROWS, _LEAST_ROWS, _ROW_BYTES = 512, 8, 1 << 24


@dataclass(frozen=True)
class NewRows:
    """How a fitted map did on the pairs of distinct rows that were measured."""

    eps: float
    pairs: int  # among the given rows
    violations: int
    fitted_pairs: int  # of a given row and one that the map stores
    fitted_violations: int

    @property
    def holds(self) -> bool:
        return not (self.violations or self.fitted_violations)

    def __str__(self) -> str:
        kinds = (
            (self.violations, self.pairs, "pairs among these rows"),
            (self.fitted_violations, self.fitted_pairs, "distances to the fitted rows"),
        )
        shares = [
            f"{100 * outside / count:.3g}% of {count:,} {kind}"
            for outside, count, kind in kinds
            if count
        ]
        found = f"{' and '.join(shares)} are outside eps = {self.eps:.4g}"
        return (
            "This map was fitted to its own rows, and promises nothing of others. "
            f"{f'In a sample, {found}' if shares else 'There was no pair to measure'}."
        )


def _sampled(rows: Rows) -> Array:
    n, count = rows.shape[0], int(np.clip(_ROW_BYTES / rows.row_bytes, _LEAST_ROWS, MOST_ROWS))
    return np.arange(n) if n <= count else np.sort(np.random.default_rng(0).choice(n, count, False))


def _pairs(new: int, stored: int, most: int) -> tuple[Array, Array]:
    """Return pairs among the first `new` rows, and from those to the `stored` after them."""
    random = np.random.default_rng(1)
    if math.comb(new, 2) <= most:
        among = np.column_stack(np.triu_indices(new, 1))
    else:
        among = uniform_pairs(new, most, random)
    across = (
        np.arange(new * stored)
        if new * stored <= most
        else random.integers(new * stored, size=most)
    )
    return among, np.column_stack([across % new, new + across // new])


def _anchor_images(spec: Spec) -> Array:
    product = Product(spec, 0, spec.d, False)

    def project() -> Array:
        return applying.multiply_block(
            product, FLOAT64, None, spec.fit.anchors, Place(), Workers(1)
        )

    return cache.cached_with(spec.fit, (spec.seed, spec.scale), project)


def measure_new_rows(spec: Spec, rows: Rows, images: Rows) -> NewRows | None:
    """Measure a sample of `rows`, whose `images` are at hand. None if the map states no eps."""
    if spec.fit is None or spec.fit.eps is None:
        return None
    chosen, anchors, eps = _sampled(rows), spec.fit.anchors, spec.fit.eps
    before, after = rows.take_beside(images, chosen)
    stored = 0 if anchors is None else anchors.shape[0]
    if stored:
        before = stacked(
            [part.astype(working_dtype(part.dtype), copy=False) for part in (before, anchors)]
        )
        after = stacked([after, _anchor_images(spec)])
    x, y = (geometry_of(points, Workers(1)) for points in (before, after))
    most = int(np.clip(_PAIR_VALUES / (x.width + 1), _LEAST_PAIRS, _MOST_PAIRS))
    counts: list[int] = []
    for pairs in _pairs(len(chosen), stored, most):
        squares, ratios = measure(x, y, *np.ascontiguousarray(pairs.T))
        ratios = ratios[squares > 0]
        counts += [len(ratios), int(np.count_nonzero(np.abs(ratios - 1) > eps))]
    return NewRows(eps, *counts)


def warn_of_new_rows(spec: Spec, rows: Rows, images: Rows) -> NewRows | None:
    found = measure_new_rows(spec, rows, images)
    if found is not None and not found.holds:
        warnings.warn(str(found), DistortionWarning, caller_level())
    return found


def _project_block(spec: Spec, block: Points, place: Place, workers: Workers) -> Points:
    rows = MemoryRows(block, place.name)
    product, dtype = Product(spec, 0, spec.d, False), spec.dtype_for(block.dtype)
    images = applying.multiply_block(product, dtype, None, block, place, workers)
    warn_of_new_rows(spec, rows, MemoryRows(images))
    return images


def project_lazily(spec: Spec, rows: Rows, workers: Workers) -> Rows:
    """Project rows that are not computed yet. Each block is measured when it is."""
    function = functools.partial(_project_block, spec)
    return rows.in_whole_rows().map_blocks(function, spec.k, spec.dtype_for(rows.dtype), workers)
