"""First centres by greedy k-means++, and the sample on which many rows are first clustered."""

import math
from typing import NamedTuple

import numpy as np

from lowdim.geometry.matching import Matcher
from lowdim.kernels.cpu import seeds
from lowdim.rows.points import Array

_LEAST_ROUGH_CENTRES = 12


class Weighted(NamedTuple):
    matcher: Matcher
    weights: Array  # positive


def _draw(shares: Array, count: int, random: np.random.Generator) -> Array:
    """Draw up to `count` different rows in proportion to their `shares`; none if all are zero."""
    sums = np.cumsum(shares)
    if not sums[-1] > 0:
        return np.empty(0, np.int64)
    return np.unique(sums.searchsorted((1 - random.random(count)) * sums[-1]))


class Seeds:
    """Centres that grow in number: each row's nearest, and its squared distance."""

    def __init__(self, rows: Weighted, labels: Array, squares: Array, count: int) -> None:
        self._rows, self.labels, self.squares, self.count = rows, labels, squares, count

    @classmethod
    def first(cls, rows: Weighted, random: np.random.Generator) -> "Seeds":
        match = rows.matcher.nearest(rows.matcher.rows[_draw(rows.weights, 1, random)])
        return cls(rows, match.labels, match.squares, 1)

    def grow(
        self, count: int, per_centre: int, random: np.random.Generator, least_gain: float = -1
    ) -> None:
        """Add rows as centres, up to `count` in all, while any lowers the inertia by `least_gain`.

        Candidates, `per_centre` for each, are drawn by their share of the inertia, and the most
        useful are kept. One pass over the rows serves a round of many.
        """
        (matcher, weights), trials, before = self._rows, 2 + int(math.log(count)), 0
        while before < self.count < count:
            before, wanted = self.count, min(count - self.count, self.count // 2 + 1)
            candidates = _draw(weights * self.squares, trials + per_centre * (wanted - 1), random)
            if not len(candidates):
                return
            gains = matcher.gains(matcher.rows[candidates], self.squares)
            starts = np.zeros(len(candidates) + 1, np.int64)
            np.cumsum(np.bincount(gains.centres, minlength=len(candidates)), out=starts[1:])
            runs = np.empty_like(gains.rows), np.empty_like(gains.squares)
            seeds.group_pairs(*gains, starts.copy(), *runs)
            bounds = np.full(len(candidates), np.inf)
            pool = candidates, self.squares[candidates], bounds, starts, runs[0], runs[1]
            limits = trials / 2, least_gain, before, before + wanted
            state = weights, self.squares, self.labels
            self.count = seeds.choose_greedily(*pool, *limits, *state)


def sample(
    rows: Weighted, count: int, size: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Return about `size` rows, and weights under which they stand for all, without bias.

    Rough centres are drawn from all rows until more no longer halve the inertia. A row's chance
    then grows with its distance from them, and with the smallness of its cluster. So a few far rows
    are not lost among many.
    """
    (matcher, weights), count = rows, max(count, _LEAST_ROUGH_CENTRES)
    labels, squares, *_ = matcher.nearest(matcher.rows[_draw(weights, count, random)])
    inertias, before = weights * squares, np.inf
    while 0 < (total := inertias.sum()) < before / 2:
        new = matcher.nearest(matcher.rows[_draw(inertias, count, random)])
        labels = np.where(new.squares < squares, new.labels + labels.max() + 1, labels)
        np.minimum(squares, new.squares, out=squares)
        inertias, before = weights * squares, total
    sizes = np.bincount(labels, weights)
    shares = weights / sizes[labels] / np.count_nonzero(sizes) + weights / sizes.sum()
    shares += 2 * inertias / total if total else shares
    chances = np.minimum(shares * (size / 4), 1)
    chosen = np.flatnonzero(random.random(len(chances)) < chances)
    return chosen, weights[chosen] / chances[chosen]
