"""How a metric sees rows: each is multiplied by a scale, and then distances are Euclidean.

Euclidean rows share one scale, a power of two that brings the usual distance near 1. Cosine
distance is half the squared distance between rows scaled to length 1. A zero row counts as a unit
vector at right angles to all others, which puts it at distance 1, as in scikit-learn.
"""

import math
import sys
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.geometry.arrays import norms_of, readable
from lowdim.kernels.cpu.centroids import add_rows
from lowdim.kernels.cpu.distances import sum_squared_differences
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array, require_finite
from lowdim.runtime.blocks import blocks, ceil_div
from lowdim.runtime.costs import MEMORY_SECONDS
from lowdim.runtime.threads import Workers

METRICS = ("euclidean", "cosine")
MODERATE_EXPONENT = 24  # rows whose length is within 2**+-this need no scale
HARMLESS_EXPONENT = 140  # enough for any float32; scaling further down could lose small distances
_HIGHEST_EXPONENT = 480  # of a scaled row's length: sums of many squares still fit float64
_LONGEST_QUERY = 1e150  # scaled; its square is still a float64
_CENTRE_ROWS, _CENTRE_VALUES = 128, 1 << 21
_FAR = 16  # times the median squared distance: such a row is left out of the centre


class Sizes(NamedTuple):
    """The lengths of some finite rows."""

    usual: float  # the median of those that are not zero
    longest: float
    longest_row: int
    norms: Array | None  # of every row, if the metric needs them

    @classmethod
    def of(cls, rows: Rows, metric: str, workers: Workers) -> "Sizes":
        """Read the rows once. Raises InputError if a value is not finite."""
        n, values = rows.shape[0], rows.row_bytes / rows.dtype.itemsize
        kept, found = np.empty(n) if metric == "cosine" else None, []

        def measure(part: slice) -> None:
            norms = norms_of(rows.take(part))
            spaced = norms[:: ceil_div(len(norms), 31)]
            found.append((norms.max(), part.start + int(norms.argmax()), spaced[spaced > 0]))
            if kept is not None:
                kept[part] = norms

        parts = blocks(n, max(1, int((1 << 21) / values)))
        workers.silent().each(measure, parts, n * values * MEMORY_SECONDS)
        if not all(math.isfinite(each[0]) for each in found):
            for block, place in rows.placed_blocks():
                require_finite(block, place)
            if kept is not None:
                raise InputError(
                    f"the lengths of the rows of {rows.name} overflow float64; scale it down"
                )
        longest, row = max(each[:2] for each in found)
        sample = np.sort(np.concatenate([each[2] for each in found]))
        usual = sample[len(sample) // 2] if len(sample) else longest
        top = sys.float_info.max
        return cls(min(float(usual), top), min(float(longest), top), row, kept)


class Frame:
    """The metric, the scale and the centre that rows must share to be compared."""

    def __init__(self, rows: Rows, sizes: Sizes, metric: str, exponent: int | None = None) -> None:
        self.metric, self.longest = metric, sizes.longest
        self._rows, self.exponent = rows, 0
        if metric == "euclidean":
            wanted = self._suitable_exponent(sizes) if exponent is None else exponent
            least = max(math.frexp(sizes.longest)[1] - _HIGHEST_EXPONENT, -1000)
            self.exponent = min(max(wanted, least), 1000)
        self.scales = self.scales_for(rows, sizes)

    def _suitable_exponent(self, sizes: Sizes) -> int:
        """Of the usual distance. The usual length stands in for it if that is moderate."""
        exponent = math.frexp(sizes.usual)[1]
        if abs(exponent) > MODERATE_EXPONENT:
            halves = self._sample[1].astype(np.float64) / 2
            gaps = np.sort(norms_of(np.diff(halves, axis=0))) if len(halves) > 1 else np.zeros(0)
            gaps = gaps[(gaps > 0) & (gaps < math.inf)]
            exponent = math.frexp(gaps[len(gaps) // 2])[1] if len(gaps) else exponent
        return 0 if abs(exponent) <= MODERATE_EXPONENT else min(exponent, HARMLESS_EXPONENT)

    @staticmethod
    @lru_cache(16)
    def plain(d: int) -> "Frame":
        """The frame that neither scales nor moves Euclidean rows."""
        origin = MemoryRows(np.zeros((1, d)))
        return Frame(origin, Sizes(0.0, 0.0, 0, None), "euclidean")

    def scales_for(self, rows: Rows, sizes: Sizes) -> Array:
        if sizes.norms is not None:
            return np.divide(1, sizes.norms, np.zeros(len(sizes.norms)), where=sizes.norms > 1e-300)
        scale = math.ldexp(1, -self.exponent)
        if sizes.longest * scale > _LONGEST_QUERY:
            raise InputError(
                f"row {sizes.longest_row} of {rows.name} is so far away that squared distances "
                "overflow"
            )
        return np.broadcast_to(scale, rows.shape[0])

    def distances(self, squares: Array) -> Array:
        """Turn squared distances between scaled rows into the metric's distances."""
        if self.metric == "cosine":
            return np.minimum(squares / 2, 2)
        return np.asarray(np.ldexp(np.sqrt(squares), self.exponent))

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        """The numbers of some evenly spaced rows, and those rows."""
        n, d = self._rows.shape
        count = max(3, min(_CENTRE_ROWS, _CENTRE_VALUES // d, max(n // 8, 16)))
        step = ceil_div(n, count)
        chosen = np.arange(min(step, n) // 2, n, step)
        return chosen, readable(self._rows.take(chosen))

    @cached_property
    def _centre_and_spread(self) -> tuple[Array, float]:
        (chosen, sample), d = self._sample, self._rows.shape[1]
        scales = self.scales[chosen]
        kept = np.arange(len(sample))
        while True:
            centre, squares, first = np.zeros((1, d)), np.empty(len(kept)), np.zeros_like(kept)
            add_rows(sample, kept, first, scales[kept] / len(kept), 0, d, centre)
            sum_squared_differences(centre, np.ones(1), sample, scales, first, kept, squares)
            spread = np.sort(squares)[len(kept) // 2]
            if squares.max() <= _FAR * spread:
                return centre[0], float(spread)
            kept = kept[squares <= _FAR * spread]

    @property
    def centre(self) -> Array:
        """The mean of evenly spaced rows, but for far ones. Any centre gives true bounds."""
        return self._centre_and_spread[0]

    @cached_property
    def is_near_origin(self) -> bool:
        """Rounding grows with the lengths, so other rows must be centred before any product."""
        centre, spread = self._centre_and_spread
        return bool(np.square(centre).sum() <= 9 * spread)

    @cached_property
    def peakedness(self) -> float:
        """A usual centred row's largest value over its root mean square: about 3 for noise."""
        chosen, sample = (each[:: ceil_div(len(each), 7)] for each in self._sample)
        with np.errstate(all="ignore"):
            squares = np.square(sample * self.scales[chosen, None] - self.centre)
            ratios = np.nan_to_num(squares.max(axis=1) / squares.mean(axis=1), nan=1)
        return math.sqrt(np.sort(ratios)[len(ratios) // 2])
