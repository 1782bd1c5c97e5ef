"""Choosing precisions as the work goes: a dearer one pays when it spares enough exact sums."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lowdim.geometry.base import Geometry
from lowdim.geometry.precision import Precision

_LONGEST_WAIT = 32  # tiles, before a cheaper rung is tried again
_MOST_SAVINGS = 4  # tiles' worth, so that one hard tile does not end a rung that pays
_PREPARING = 3  # exact sums take as long as preparing one row


class Rung(NamedTuple):
    level: int
    precisions: tuple[Precision, ...]  # one for each geometry
    seconds: float  # to bound one pair
    next_seconds: float  # the same on the next rung; infinite on the last
    exact_seconds: float

    def room(self, queries: int, rows: int) -> int:
        """How many of a tile's pairs may be left open before it is done again on the next rung."""
        pairs, preparing = queries * rows, _PREPARING * (queries + rows)
        seconds = min(self.next_seconds, 3 * (self.next_seconds - self.seconds))
        return int(min(pairs, pairs * seconds / self.exact_seconds + preparing))


class Ladder:
    """Rungs of ever dearer precisions for some geometries, each of which raises just one of them.

    Threads may share it. A race only changes which rung is tried, and every rung is right.
    """

    def __init__(self, geometries: Sequence[Geometry]) -> None:
        steps = sorted(
            (each.pair_seconds(dearer), side, dearer)
            for side, each in enumerate(geometries)
            for dearer in each.precisions[1:]
        )
        chosen = [tuple(each.precisions[0] for each in geometries)]
        for _, side, dearer in steps:
            chosen.append((*chosen[-1][:side], dearer, *chosen[-1][side + 1 :]))
        seconds = [sum(map(Geometry.pair_seconds, geometries, each)) for each in chosen]
        exact = sum(each.exact_seconds for each in geometries)
        self._rungs = [
            Rung(level, chosen[level], seconds[level], next_seconds, exact)
            for level, next_seconds in enumerate([*seconds[1:], math.inf])
        ]
        self._level, self._wait = 0, 1
        self._tiles, self._savings = 0, 0.0  # on this rung; the latter beside the next one

    def _move_to(self, level: int) -> None:
        self._level, self._tiles, self._savings = min(max(level, 0), len(self._rungs) - 1), 0, 0.0

    def climb(self) -> list[Rung]:
        """Return the rungs to try for one tile. Now and then it starts a rung lower."""
        if self._level and self._tiles >= self._wait:
            self._move_to(self._level - 1)
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        return self._rungs[self._level :]

    def record(self, tried: list[Rung], open_share: float) -> None:
        """Note that the last rung `tried` served a tile, and left this share to exact sums."""
        first = tried[0]
        if first.level != self._level:
            return
        spent = sum(rung.seconds for rung in tried) + open_share * first.exact_seconds
        self._savings = min(self._savings + first.next_seconds - spent, _MOST_SAVINGS * spent)
        self._tiles += 1
        if self._savings < 0:
            self._move_to(max(first.level + 1, tried[-1].level))
