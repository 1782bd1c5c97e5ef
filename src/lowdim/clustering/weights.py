"""The weights that users give their rows."""

import numpy as np
from numpy.typing import ArrayLike

from lowdim.errors import InputError, InputTypeError
from lowdim.rows.points import FLOAT64, Array

_WIDEST_RANGE = 1e100  # of the largest over the least that is not zero


def checked_weights(given: ArrayLike | None, n: int, name: str = "sample_weight") -> Array:
    """Return a float64 weight for each of `n` rows."""
    if given is None:
        return np.ones(n)
    if np.ma.is_masked(given):
        raise InputError(f"{name} must not be masked; fill them in, with 0 to ignore their rows")
    try:
        weights = np.asarray(given)
        weights = weights.astype(
            FLOAT64, casting="unsafe" if weights.dtype.hasobject else "same_kind"
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InputTypeError(f"{name} must hold real numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise InputError(
            f"{name} must have one value for each of the {n:,} rows, but its shape is "
            f"{weights.shape}"
        )
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise InputError(
            f"{name} must be finite and not negative, but row {bad[0]} has {weights[bad[0]]}"
        )
    if not weights.any():
        raise InputError(f"{name} must not be zero for every row")
    if weights.max() / _WIDEST_RANGE > weights[weights > 0].min():
        raise InputError(
            f"{name} must not span more than a factor of {_WIDEST_RANGE:g}; set the least to zero"
        )
    return weights
