"""Judging pairs by direct float64 sums, and adding up what was found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.ratios import Others, measure
from lowdim.rows.points import Array


class Band(NamedTuple):
    """The ratios that count as kept."""

    low: float
    high: float


class Extreme(NamedTuple):
    """Ordered by value and then by pair, so that ties do not depend on threads."""

    value: float
    pair: tuple[int, int]


@dataclass(frozen=True)
class Tally:
    duplicates: int = 0
    violations: int = 0
    least: Extreme | None = None
    negated_most: Extreme | None = None

    def renumbered(self, rows: range | Array, second: range | None = None) -> "Tally":
        """The tally of these `rows`, with them numbered as in the whole.

        A pair's later row is one of `second`, if that is given.
        """
        later = rows if second is None else second
        least, most = (
            each and Extreme(each.value, (int(rows[each.pair[0]]), int(later[each.pair[1]])))
            for each in (self.least, self.negated_most)
        )
        return Tally(self.duplicates, self.violations, least, most)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.duplicates + other.duplicates,
            self.violations + other.violations,
            min(filter(None, (self.least, other.least)), default=None),
            min(filter(None, (self.negated_most, other.negated_most)), default=None),
        )


def judge(
    x: Geometry, y: Geometry, first: Array, second: Array, band: Band, others: Others = None
) -> tuple[Tally, Array]:
    """Return these pairs' tally, and the ratios of those that are not duplicates."""
    before, ratios = measure(x, y, first, second, others)
    duplicate = before == 0
    if np.isnan(ratios).all():
        return Tally(duplicates=int(duplicate.sum())), np.empty(0)

    def least_of(values: Array) -> Extreme:
        at = np.flatnonzero(values == np.nanmin(values))[0]
        return Extreme(float(values[at]), (int(first[at]), int(second[at])))

    violations = np.count_nonzero((ratios < band.low) | (ratios > band.high))
    tally = Tally(int(duplicate.sum()), int(violations), least_of(ratios), least_of(-ratios))
    return tally, ratios[~duplicate]
