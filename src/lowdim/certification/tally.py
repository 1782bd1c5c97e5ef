"""Judging pairs by direct float64 sums, and adding up what was found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowdim.certification.rows import Rows
from lowdim.inputs.points import Array

DUPLICATE_ULPS = 128  # equal rows' images may differ by this many roundings of their length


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

    def renumbered(self, rows: range | Array) -> "Tally":
        """The tally of these `rows`, with them numbered as in the whole."""
        least, most = (
            each and Extreme(each.value, (int(rows[each.pair[0]]), int(rows[each.pair[1]])))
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


def measure(x: Rows, y: Rows, first: Array, second: Array) -> tuple[Array, Array]:
    """Return these pairs' squared distances in `x`, and their ratios.

    Duplicates have NaN for a ratio, unless their images part: then it is inf.
    """
    before, after = x.squared_distances(first, second), y.squared_distances(first, second)
    (before_part, before_power), (after_part, after_power) = np.frexp(before), np.frexp(after)
    with np.errstate(all="ignore"):
        power = after_power - before_power + 2 * (y.exponent - x.exponent)
        ratios = np.ldexp(after_part / before_part, power)
    parted = np.flatnonzero((before == 0) & (after > 0))
    lengths = np.maximum(y.squared_lengths(first[parted]), y.squared_lengths(second[parted]))
    allowed = (DUPLICATE_ULPS * float(np.finfo(y.dtype).eps)) ** 2 * lengths
    ratios[parted[after[parted] <= allowed]] = np.nan
    return before, ratios


def judge(x: Rows, y: Rows, first: Array, second: Array, band: Band) -> Tally:
    before, ratios = measure(x, y, first, second)
    duplicate = before == 0
    if np.isnan(ratios).all():
        return Tally(duplicates=int(duplicate.sum()))

    def least_of(values: Array) -> Extreme:
        at = np.flatnonzero(values == np.nanmin(values))[0]
        return Extreme(float(values[at]), (int(first[at]), int(second[at])))

    violations = np.count_nonzero((ratios < band.low) | (ratios > band.high))
    return Tally(int(duplicate.sum()), int(violations), least_of(ratios), least_of(-ratios))
