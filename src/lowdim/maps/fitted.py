"""A map fitted to given points: a seeded map, or the identity, and then a stored matrix."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowdim.errors import InputError
from lowdim.maps import tiles
from lowdim.maps.family import Family
from lowdim.maps.rademacher import Rademacher
from lowdim.maps.spec import Spec
from lowdim.rows.base import Rows
from lowdim.rows.door import as_rows
from lowdim.rows.points import FLOAT32, FLOAT64, Array, Place, Points, require_finite
from lowdim.runtime import scalars
from lowdim.runtime.blocks import length, row_blocks
from lowdim.runtime.threads import Workers

_MOST_ANCHORS, _ANCHOR_BYTES = 64, 1 << 20


@dataclass(frozen=True)
class Fit:
    """What a fitted map stores.

    `basis` is k x m. If m is below d, it follows the default Rademacher map from d to m of the
    map's seed. `eps` is what was certified on the fitted points, or None if nothing below 1 was.
    `anchors` are a few of those points, to which new rows' distances are measured.
    """

    basis: Array = field(compare=False, repr=False)
    eps: float | None
    anchors: "Points | None" = field(default=None, compare=False, repr=False)
    digest: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        basis = np.array(self.basis, order="C")
        if basis.ndim != 2 or not basis.size or basis.dtype not in (FLOAT32, FLOAT64):
            raise InputError("a fitted map's basis must be a matrix of float32 or float64")
        require_finite(basis, Place("the basis"))
        if self.eps is not None:
            scalars.fraction("eps", self.eps)
        basis.flags.writeable = False
        object.__setattr__(self, "basis", basis)
        object.__setattr__(self, "digest", hashlib.sha256(basis.data).hexdigest())
        if self.anchors is not None:
            anchors = as_rows(self.anchors, "the anchors").whole().copy()
            require_finite(anchors, Place("the anchors"))
            object.__setattr__(self, "anchors", anchors)


def anchors_of(rows: Rows) -> Points:
    """Return a few of the rows, drawn uniformly."""
    n, count = rows.shape[0], int(np.clip(_ANCHOR_BYTES / rows.row_bytes, 4, _MOST_ANCHORS))
    return rows.take(np.sort(np.random.default_rng(0).choice(n, min(n, count), replace=False)))


def _parts(spec: Spec, dtype: np.dtype[Any]) -> tuple[Spec | None, Array]:
    """Return the seeded map that comes first, if any, and the basis."""
    basis = spec.fit.basis.astype(dtype, copy=False)
    width = basis.shape[1]
    base = Spec(spec.d, width, Rademacher.name, spec.seed, width**-0.5, None, "auto")
    return None if width == spec.d else base, basis


class Fitted(Family):
    name = "fitted"

    def complete(self, spec: Spec) -> Spec:
        if not isinstance(spec.fit, Fit):
            raise InputError("a fitted map comes from reduce(X, smallest=True), not from a seed")
        k, width = spec.fit.basis.shape
        if k != spec.k or width > spec.d or spec.sparsity is not None:
            raise InputError(f"a basis of {k} x {width} does not suit d={spec.d} and k={spec.k}")
        if spec.fit.anchors is not None and spec.fit.anchors.shape[1] != spec.d:
            raise InputError(f"the anchors do not suit d={spec.d}")
        return spec

    def default_scale(self, k: int) -> float:
        return 1.0

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> tiles.Entries:
        base, basis = _parts(spec, dtype)
        if base is None:
            return tiles.Entries.of(basis)
        signs, scaled = Rademacher().entries(base, dtype, workers), basis * dtype.type(base.scale)

        def draw(rows: slice, columns: Array) -> Array:
            parts = row_blocks(len(columns), base.k, tiles.TILE)
            every = slice(0, base.k)
            return np.hstack([scaled[rows] @ signs.draw(every, columns[part]) for part in parts])

        return tiles.Entries(draw, cost=base.k)

    def _apply(self, spec: Spec, x: Points, offset: int, out: Array, workers: Workers) -> None:
        base, basis = _parts(spec, out.dtype)
        dense = isinstance(x, np.ndarray)
        if base is None:
            multiply = tiles.apply_dense if dense else tiles.apply_sparse
            return multiply(spec, tiles.Entries.of(basis), x, offset, out, workers)
        first = Rademacher().apply_dense if dense else Rademacher().apply_sparse
        for rows in row_blocks(len(out), base.k, 1 << 24):
            between = np.empty((length(rows), base.k), out.dtype)
            first(base, x[rows], offset, between, workers)
            tiles.apply_dense(
                spec, tiles.Entries.of(basis), between, 0, out[rows], workers.silent()
            )
        return None

    apply_dense = apply_sparse = _apply
