"""How to spend a row's bytes: which directions share a run, and how many bits each run gets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowdim.rows.points import Array
from lowdim.runtime.blocks import ceil_div

RUN_BYTES = 2  # for its length and its angle
# By bits: the step of the best even grid for a standard normal value, and its squared error.
STEPS = (0.0, 1.596, 0.9957, 0.586, 0.3352, 0.1881, 0.1041, 0.0569, 0.0308)
_ERRORS = (1.0, 0.3634, 0.1188, 0.03744, 0.01154, 3.495e-3, 1.04e-3, 3.04e-4, 8.77e-5)
_BITS = range(1, 9)
_EDGES, _PARTIAL_SIZES = 44, 40  # how many are tried


class Run(NamedTuple):
    """Directions that are rotated together. Only the last run can code fewer than it has."""

    width: int
    coded: int
    bits: int

    @property
    def code_bytes(self) -> int:
        return ceil_div(self.coded * self.bits, 8)

    @property
    def squared_tangent(self) -> float:
        """Of the usual angle between a row's part in this run and its code."""
        return self.width / (self.coded * (1 - _ERRORS[self.bits])) - 1


def _multiples_of_eight(most: int, count: int) -> list[int]:
    if most < 8:
        return []
    return sorted({int(value) // 8 * 8 for value in np.geomspace(8.5, most + 0.5, count)})


class Allocation:
    """The runs with the least variance of an estimated product, for every size at once."""

    def __init__(self, variances: Array, known: int, most_coded: int) -> None:
        """Only the first `known` directions are told apart; the others' `variances` are equal."""
        self._d, self._most_coded = len(variances), most_coded
        self._energies = np.concatenate([[0], np.cumsum(variances / variances.sum())])
        last = min(known, self._d - 2, most_coded - 8)
        self._edges = [0, *_multiples_of_eight(last, _EDGES), self._d]
        sizes = min(self._d, most_coded) + 2 * RUN_BYTES + 1
        # The least variance of the directions up to each edge, in at most each number of bytes.
        self._least = {edge: np.full(sizes, 0.0 if edge == 0 else np.inf) for edge in self._edges}
        for stop in self._edges[1:]:
            own = self._least[stop]
            for start, _, size, variance in self._runs_ending(stop):
                np.minimum(own[size:], self._least[start][:-size] + variance, out=own[size:])
        self.variances = self._least[self._d]
        self.smallest = int(np.argmax(np.isfinite(self.variances)))
        self.largest = int(np.argmin(self.variances))

    def _runs_ending(self, stop: int) -> Iterator[tuple[int, Run, int, float]]:
        """Yield each run that may end at `stop`, with its start, its bytes and its variance."""
        for start in self._edges[: self._edges.index(stop)]:
            width = stop - start
            coded = min(width, self._most_coded - start)
            runs = [Run(width, coded, bits) for bits in _BITS]
            if stop == self._d:
                runs += [
                    Run(width, some, 1) for some in _multiples_of_eight(coded - 1, _PARTIAL_SIZES)
                ]
            weight = (self._energies[stop] - self._energies[start]) ** 2 / (width - 1)
            for run in runs:
                yield start, run, run.code_bytes + RUN_BYTES, weight * run.squared_tangent

    def runs(self, size: int) -> tuple[Run, ...]:
        """Return the best runs in at most `size` bytes."""
        found, stop = [], self._d
        while stop:
            _, stop, run, used = min(
                (self._least[start][size - used] + variance, start, run, used)
                for start, run, used, variance in self._runs_ending(stop)
                if used <= size
            )
            found.append(run)
            size -= used
        return tuple(reversed(found))

    def size_for(self, variance: float) -> int:
        """The least size with no more than this variance, or else the largest."""
        enough = np.flatnonzero(self.variances <= variance)
        return int(enough[0]) if len(enough) else self.largest
