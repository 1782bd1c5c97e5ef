"""Rows that are prepared in one precision, and the comparisons that they offer.

No tile of products leaves an operand. What comes out is pairs, each with an estimate of its squared
distance and a slack: the exact value is within the slack of the estimate.
"""

import abc
import copy
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from lowdim.geometry.precision import Precision
from lowdim.kernels.cpu import comparisons
from lowdim.kernels.cpu.integers import ALLOWANCE, BLOCK, ERROR, FACTS, LENGTH, LONGEST, OFFSET
from lowdim.kernels.cpu.jit import aligned
from lowdim.kernels.cpu.lanes import PANEL
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up

if TYPE_CHECKING:
    from lowdim.geometry.base import Geometry

TIE = 1e-10  # a pair that could matter only by this share of its distance is not measured
_SPARE_ROUNDINGS = 32  # for the inputs, the units, and the bounds' own arithmetic
_LISTED_AT_ONCE = 1 << 17


class Probe(NamedTuple):
    """Queries, as an operand multiplies them."""

    values: Any
    facts: Array  # (queries, FACTS)


class Pairs(NamedTuple):
    queries: Array
    rows: Array
    estimates: Array
    slacks: Array


class Nearest(NamedTuple):
    """For each row, the two queries with the least estimates."""

    labels: Array
    runners_up: Array
    squares: Array
    second_squares: Array
    slacks: Array
    second_slacks: Array
    rivals: Array  # no third query is nearer than this


def allow_rounding(facts: Array, terms: int, offsets: Array) -> None:
    """Complete rows of facts, whose products are sums of `terms` rounded values."""
    info = np.finfo(facts.dtype)
    share = (terms + _SPARE_ROUNDINGS) * float(info.eps) / 2
    if facts.dtype == FLOAT32 and offsets.dtype != bool:
        is_far = ~(np.abs(offsets) < LONGEST)
        facts[is_far, ERROR], offsets = np.inf, np.where(is_far, 0, offsets)
    sizes = facts[:, LENGTH] + np.abs(offsets, dtype=facts.dtype)
    # A row whose length is zero in float64 is zero to the exact sums too.
    underflow = info.tiny * 2.0**40 * (True if facts.dtype == FLOAT32 else sizes > 0)
    facts[:, ALLOWANCE] = sizes * (share / (1 - share)) + underflow
    facts[:, OFFSET] = offsets


def by_panels(facts: Array) -> Array:
    """Turn rows of facts into (panels, FACTS, PANEL)."""
    padded = np.zeros((round_up(len(facts), PANEL), FACTS), facts.dtype)
    padded[: len(facts)] = facts
    return np.ascontiguousarray(padded.reshape(-1, PANEL, FACTS).transpose(0, 2, 1))


class Operand(abc.ABC):
    alignment = PANEL  # a part starts at a multiple of this row
    _tile_pairs = 1 << 18  # their products fit L2

    def __init__(self, n: int, precision: Precision, width: float, facts: Array) -> None:
        self.n, self.precision, self._facts = n, precision, facts
        self.pair_seconds = precision.pair_seconds(width)
        # Of a slack, as the likely error: the roundings of many columns mostly cancel.
        self.likely_share = min(1.0, 4 / math.sqrt(width + 1))

    @abc.abstractmethod
    def probe(self, queries: "Geometry") -> Probe:
        """Prepare queries in the same frame."""

    @abc.abstractmethod
    def _narrow(self, rows: slice) -> None:
        """Drop all other rows from this copy."""

    @abc.abstractmethod
    def _factors(self, probe: Probe) -> tuple[Array, Array]:
        """Return the two arrays that `integers.multiply` takes."""

    def __getitem__(self, rows: slice) -> Self:
        part = copy.copy(self)
        part.n = length(rows)
        part._facts = self._facts[rows.start // PANEL : ceil_div(rows.stop, PANEL)]
        part._narrow(rows)
        return part

    def tile_rows(self, queries: int) -> int:
        """How many rows to compare at once with this many queries."""
        return round_up(ceil_div(self._tile_pairs, queries), self.alignment)

    def tiles(self, queries: int, least: int = 1) -> list[slice]:
        """Cut the rows into equal parts to compare at once: a multiple of `least`, if they can."""
        count = round_up(ceil_div(self.n, self.tile_rows(queries)), least)
        return blocks(self.n, round_up(ceil_div(self.n, count), self.alignment))

    def _tile(self, probe: Probe) -> tuple[Array, Array, Array, Array, Array]:
        queries, rows = self._factors(probe)
        return queries, rows, probe.facts, self._facts, aligned(BLOCK * PANEL, queries.dtype)

    def _rounded_up(self, limits: Array | float, size: int) -> Array:
        out = np.zeros(size, self.precision.dtype)
        with np.errstate(over="ignore"):
            out[: np.size(limits) if np.ndim(limits) else size] = limits
        return out if out.dtype != FLOAT32 else np.nextafter(out, np.inf, out=out)

    def below(
        self, probe: Probe, query_limits: Array | float = np.inf, row_limits: Array | float = np.inf
    ) -> Iterator[Pairs]:
        """Yield every pair whose lower bound is below its query's limit and its row's."""
        tile, queries, panels = self._tile(probe), len(probe.facts), len(self._facts)
        limits = (
            self._rounded_up(query_limits, queries),
            self._rounded_up(row_limits, panels * PANEL),
        )
        room = min(queries * panels * PANEL, _LISTED_AT_ONCE + queries * PANEL)
        staged, panel = np.empty((2, PANEL), self.precision.dtype), 0
        while panel < panels:
            pairs, values = np.empty((2, room), np.int64), np.empty((2, room), staged.dtype)
            found, panel = comparisons.find_below(
                tile, self.n, *limits, panel, staged, pairs, values
            )
            yield Pairs(pairs[0, :found], pairs[1, :found], values[0, :found], values[1, :found])

    def nearest(self, probe: Probe) -> Nearest:
        padded = len(self._facts) * PANEL
        labels = np.empty((2, padded), np.int32)
        values = np.empty((5, padded), self.precision.dtype)
        comparisons.find_nearest(self._tile(probe), labels, values)
        return Nearest(*labels[:, : self.n], *values[:, : self.n])

    def unsettled(
        self, probe: Probe, after: "Operand", after_probe: Probe, ranges: Array, gap: int, room: int
    ) -> tuple[Array, int] | None:
        """Compare each pair's distance `after` with its distance here.

        Return the pairs whose ratio is not certainly in one of three closed `ranges`, and how many
        are in the last two; or None if the former are more than `room`. Rows up to query + `gap`
        are skipped.
        """
        dtype = np.result_type(self.precision.dtype, after.precision.dtype)
        pairs = np.empty((2, room), np.int64)
        found, outside = comparisons.find_unsettled(
            self._tile(probe),
            after._tile(after_probe),
            self.n,
            gap,
            _inward(ranges, dtype),
            pairs,
        )
        return None if found < 0 else (pairs[:, :found], outside)

    def strained(
        self, probe: Probe, after: "Operand", after_probe: Probe, threshold: float, gap: int
    ) -> Pairs:
        """Return the pairs whose ratio is likely further than `threshold` from 1; no guarantee.

        The estimates are of the distances here. The other arguments are those of `unsettled`.
        """
        dtype, room = (
            np.result_type(self.precision.dtype, after.precision.dtype),
            len(probe.facts) * self.n,
        )
        shares = np.array([threshold, self.likely_share, after.likely_share], dtype)
        pairs, values = np.empty((2, room), np.int32), np.empty((2, room), dtype)
        lists = np.empty((2, PANEL), dtype), pairs, values
        found = comparisons.find_strained(
            self._tile(probe), after._tile(after_probe), self.n, gap, shares, *lists
        )
        return Pairs(pairs[0, :found], pairs[1, :found], values[0, :found], values[1, :found])


def _inward(ranges: Array, dtype: np.dtype[Any]) -> Array:
    """Narrow ranges of ratios to ends that `dtype` holds to full precision."""
    reach = 1e18 if dtype == FLOAT32 else 1e150
    (lows, highs), out = ranges.T, np.empty(ranges.shape, dtype)
    out[:, 0] = np.where(
        lows <= 0, -np.inf, np.where(lows > reach, np.inf, lows.clip(1 / reach, reach))
    )
    out[:, 1] = np.where(highs < 1 / reach, highs.clip(-1, 0), highs.clip(0, reach))
    out[highs == np.inf, 1] = np.inf
    return out
