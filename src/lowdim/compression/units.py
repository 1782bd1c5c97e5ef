"""The units that codes work in, where every metric ranks by a squared distance plus an offset.

Rows are moved to an origin and divided by a power of two. Under cosine they first get length 1.
"""

import math
from typing import NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.geometry.arrays import norms_of, readable
from lowdim.rows.points import FLOAT64, Array, Place, Points, require_finite

METRICS = ("euclidean", "cosine", "inner_product")
LONGEST = 2.0**480  # in these units; sums of many squares still fit float64


class Probes(NamedTuple):
    """Queries as they rank rows, and what turns their scores into the metric."""

    values: Array
    sizes: Array  # under inner product, the length that a query lost; under cosine, 0 or 1


def directions(points: Array) -> tuple[Array, Array]:
    """Return float64 rows at length 1, or 0, and their lengths."""
    norms = norms_of(points)
    return np.divide(points, np.where(norms > 0, norms, 1)[:, None], dtype=FLOAT64), norms


class Units(NamedTuple):
    metric: str
    origin: Array
    exponent: int

    @property
    def scale(self) -> float:
        return math.ldexp(1, -self.exponent)

    @property
    def zero(self) -> Array:
        """The zero vector, in these units."""
        return -self.origin * self.scale

    @np.errstate(all="ignore")
    def rows(self, points: Points, place: Place) -> tuple[Array, Array]:
        """Return validated rows in these units, and which are zero rows under cosine."""
        given = readable(points)
        values, is_zero = given, np.zeros(len(given), bool)
        if self.metric == "cosine":
            values, norms = directions(given)
            values[norms == np.inf], is_zero = np.inf, norms == 0
        values = np.subtract(values, self.origin, dtype=FLOAT64)
        if self.exponent:
            values *= self.scale
        far = np.flatnonzero(~(norms_of(values) < LONGEST))
        if far.size:
            require_finite(given, place)
            raise InputError(
                f"row {place.top + far[0]} of {place.name} is so far from the others that squared "
                "distances overflow; if a huge value stands for missing data, replace it"
            )
        return values, is_zero

    def offsets(self, values: Array, is_zero: Array) -> Array:
        """What each row adds to its squared distance from a probe, to make its score."""
        if self.metric == "inner_product":
            return -np.square(norms_of(values))
        return is_zero * self.scale**2 if self.metric == "cosine" else np.zeros(len(values))

    def probes(self, points: Points, place: Place) -> Probes:
        values, is_zero = self.rows(points, place)
        if self.metric != "inner_product":
            return Probes(values, 1.0 - is_zero)
        return Probes(*directions(readable(points)))

    @np.errstate(over="ignore")
    def from_squares(self, squares: Array) -> Array:
        """Turn squared distances in these units into Euclidean or cosine distances."""
        squares = np.maximum(squares, 0)
        if self.metric == "cosine":
            return np.asarray(np.minimum(np.ldexp(squares, 2 * self.exponent - 1), 2))
        return np.asarray(np.ldexp(np.sqrt(squares), self.exponent))

    @np.errstate(over="ignore")
    def from_scores(self, probes: Probes, scores: Array) -> Array:
        """Turn the probes' scores, a row for each, into the metric."""
        sizes = probes.sizes[:, None]
        if self.metric != "inner_product":
            return np.where(sizes > 0, self.from_squares(scores), 1)
        centred = np.ldexp((1 - scores) / 2, self.exponent)
        return np.asarray((centred + (probes.values @ self.origin)[:, None]) * sizes)
