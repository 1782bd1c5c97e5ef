"""The weights that users give their rows."""

import numpy as np
from numpy.typing import ArrayLike

from lowdim.errors import InputError, InputTypeError
from lowdim.rows.points import FLOAT64, Array

_WIDEST_RANGE = 1e100  # of the largest over the least that is not zero


def checked_weights(given: ArrayLike | None, n: int) -> Array:
    """Return a float64 weight for each of `n` rows."""
    if given is None:
        return np.ones(n)
    try:
        weights = np.asarray(given)
        weights = weights.astype(
            FLOAT64, casting="unsafe" if weights.dtype.hasobject else "same_kind"
        )
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"sample_weight must hold real numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise InputError(
            f"sample_weight must have one value for each of the {n:,} rows, but its shape is "
            f"{weights.shape}"
        )
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise InputError(
            f"sample_weight must be finite and not negative, but row {bad[0]} has {weights[bad[0]]}"
        )
    if not weights.any():
        raise InputError("sample_weight is zero for every row; at least one must be above zero")
    if weights.max() / _WIDEST_RANGE > weights[weights > 0].min():
        raise InputError(
            f"sample_weight spans more than a factor of {_WIDEST_RANGE:g}; set the least to zero"
        )
    return weights
