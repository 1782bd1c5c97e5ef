"""How the squared distances of given pairs changed, by direct sums in float64."""

from typing import TypeAlias

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.rows.points import Array, working_dtype

Others: TypeAlias = tuple[Geometry, Geometry] | None

DUPLICATE_ULPS = 128  # equal rows' images may differ by this many roundings of their length


def uniform_pairs(n: int, count: int, random: np.random.Generator) -> Array:
    """Draw pairs of different rows, with replacement."""
    first = random.integers(n, size=count)
    second = (first + random.integers(1, n, size=count)) % n
    return np.sort(np.column_stack([first, second]), axis=1)


def sorted_distinct(values: Array) -> Array:
    """`np.unique`, which hashes integers and so takes forty times as long."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def measure(
    x: Geometry, y: Geometry, first: Array, second: Array, others: Others = None
) -> tuple[Array, Array]:
    """Return these pairs' squared distances in `x`, and their ratios.

    The `second` rows are those of `others`, if it is given. Duplicates have NaN for a ratio,
    unless their images part: then it is inf.
    """
    x_other, y_other = others or (None, None)
    before, after = x.exact(first, second, x_other), y.exact(first, second, y_other)
    (before_part, before_power), (after_part, after_power) = np.frexp(before), np.frexp(after)
    with np.errstate(all="ignore"):
        power = after_power - before_power + 2 * (y.frame.exponent - x.frame.exponent)
        ratios = np.ldexp(after_part / before_part, power)
    parted = np.flatnonzero((before == 0) & (after > 0))
    lengths = np.maximum(
        y.squared_lengths(first[parted]), (y_other or y).squared_lengths(second[parted])
    )
    allowed = (DUPLICATE_ULPS * float(np.finfo(working_dtype(y.rows.dtype)).eps)) ** 2 * lengths
    ratios[parted[after[parted] <= allowed]] = np.nan
    return before, ratios
