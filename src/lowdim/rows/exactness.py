"""Refusing numbers that float64 would change: a promise would then speak of other points."""

import numbers
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.rows.points import FLOAT64, Array, Place, Points, dense, first_where, require_finite
from lowdim.runtime.blocks import row_blocks

ALWAYS_EXACT = 2**53  # float64 holds every integer up to here
_HARMLESS = 2.0**-12  # the share of a difference between rows that rounding may take


def may_round(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize > 8 or (dtype.itemsize == 8 and dtype.kind in "iu")


def refuse_integer(name: str, value: Any, where: str) -> NoReturn:
    raise InputError(
        f"{name} has {value} at {where}, which float64 cannot hold exactly; leave the column out, "
        "subtract a common offset, or accept the rounding with astype(float)"
    )


def _is_rounded(integers: Array) -> Array:
    if integers.min(initial=0) >= -ALWAYS_EXACT and integers.max(initial=0) <= ALWAYS_EXACT:
        return np.zeros(1, bool)
    rounded = integers.astype(FLOAT64)
    with np.errstate(invalid="ignore"):
        beyond = rounded >= float(np.iinfo(integers.dtype).max)  # a cast back may saturate
        return np.asarray(beyond | (rounded.astype(integers.dtype) != integers))


def require_exact(points: Points, place: Place) -> None:
    """Refuse integers that float64 rounds, and long doubles whose rounding would matter."""
    if not may_round(points.dtype):
        return
    if points.dtype.kind in "iu":
        if found := first_where(points, _is_rounded):
            refuse_integer(place.name, found[0], place.of(*found[1:]))
        return
    require_finite(points, place)
    if found := first_where(points, lambda block: abs(block) > np.finfo(FLOAT64).max):
        raise InputError(f"{place.name} is too large for float64 at {place.of(*found[1:])}")
    rounded = points.astype(FLOAT64)
    _require_distances_kept(rounded, (points - rounded).astype(FLOAT64), place)


def require_exact_objects(objects: Array, rounded: Array, place: Place) -> None:
    """`require_exact` for rows of Python's numbers, such as integers and decimals."""
    lost = np.zeros(rounded.shape)
    for at, value in np.ndenumerate(objects):
        if isinstance(value, float | np.bool_) or not np.isfinite(rounded[at]):
            continue
        if not isinstance(value, numbers.Integral):
            lost[at] = value - type(value)(rounded[at])
        elif int(value) != int(rounded[at]):
            refuse_integer(place.name, value, place.of(*at))
    if lost.any() and np.isfinite(rounded).all():
        _require_distances_kept(rounded, lost, place)


def _require_distances_kept(rounded: Points, lost: Points, place: Place) -> None:
    """Refuse rows that differ mainly in the digits that were `lost`.

    Such rows come next to each other when all are sorted along a random direction.
    """
    n, d = rounded.shape
    direction = np.random.default_rng(0).standard_normal(d) / d
    if sparse.issparse(rounded):
        keys = [part @ direction for part in (lost, rounded)]
    else:  # BLAS need not give equal rows equal sums
        keys = [np.einsum("ij,j->i", part, direction) for part in (lost, rounded)]
    order = np.lexsort(keys)
    for some in row_blocks(n - 1, d):
        first, second = order[some], order[1:][some]
        with np.errstate(over="ignore"):
            kept_gap, lost_gap = (
                dense(abs(part[first] - part[second])).max(axis=1) for part in (rounded, lost)
            )
        spoiled = np.flatnonzero(lost_gap > _HARMLESS * kept_gap)
        if spoiled.size:
            a, b = sorted(place.top + int(rows[spoiled[0]]) for rows in (first, second))
            raise InputError(
                f"rows {a} and {b} of {place.name} differ in digits that float64 cannot hold; "
                "subtract a common offset, or accept the rounding with astype(float)"
            )
