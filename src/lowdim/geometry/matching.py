"""Many rows against few centres: which is nearest, and which rows a new centre would win."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.operand import Nearest, Operand, Pairs, Probe
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_TOO_ROUGH = 0.25  # of the rows: if more need another look, the precision is raised for good
_FEW_ROWS = 32  # these are summed directly, without trying another precision
_ROW_WORK = 12  # reading a row takes as long as comparing it with this many centres
_SUMMED_AT_ONCE = 2048  # pairs


class Match(NamedTuple):
    """For each row, its nearest centre and the next, with their squared distances."""

    labels: Array
    squares: Array
    runners_up: Array  # these two are estimates, even in an exact match
    second_squares: Array


class Gains(NamedTuple):
    """Pairs of a centre and a row that is nearer to it than before."""

    centres: Array
    rows: Array
    squares: Array


class Matcher:
    """Rows that are prepared once, in the cheapest precision that has served so far.

    An estimate stands if its slack is a small share of it. Roundings mostly cancel, so its real
    error is smaller by about the root of the width.
    """

    def __init__(self, rows: Geometry, workers: Workers, level: int = 0) -> None:
        self.rows, self._workers = rows, workers.silent()
        self._slack_share = min(0.25, 0.01 * rows.d**0.5)
        self._prepare(level)

    def _prepare(self, level: int) -> None:
        self.level = level
        self._operand = self.rows.prepare(self.rows.precisions[level], self._workers)

    @property
    def _can_rise(self) -> bool:
        return self.level + 1 < len(self.rows.precisions)

    def _rose_for(self, rough: int, centres: Geometry) -> bool:
        """Take the next precision if this many estimates are too many to sum, and say so."""
        if rough <= _TOO_ROUGH * self.rows.n + centres.n or not self._can_rise:
            return False
        self._prepare(self.level + 1)
        return True

    def _each_tile(self, probe: Probe, function: Callable[[Operand, slice], None]) -> None:
        operand, count = self._operand, len(probe.facts)
        seconds = operand.n * (count + _ROW_WORK) * operand.pair_seconds
        tiles = operand.tiles(count + _ROW_WORK, 2 if seconds > 5e-4 else 1)
        self._workers.each(lambda tile: function(operand[tile], tile), tiles, seconds)

    def _exact(self, rows: Array, centres: Geometry, labels: Array) -> Array:
        out = np.empty(len(rows))

        def measure(part: slice) -> None:
            out[part] = self.rows.exact(rows[part], labels[part], centres)

        at_once = len(rows) + 1 if self.rows.rows.is_sparse else _SUMMED_AT_ONCE
        self._workers.each(measure, blocks(len(rows), at_once), len(rows) * self.rows.exact_seconds)
        return out

    def _estimates(self, probe: Probe) -> Nearest:
        n = self.rows.n
        found = Nearest(*np.empty((2, n), np.int32), *np.empty((5, n)))

        def match(operand: Operand, tile: slice) -> None:
            for whole, part in zip(found, operand.nearest(probe), strict=True):
                whole[tile] = part

        self._each_tile(probe, match)
        return found

    def _below(self, probe: Probe, limits: Array) -> Pairs:
        found: dict[int, list[Pairs]] = {}

        def search(operand: Operand, tile: slice) -> None:
            listed = operand.below(probe, row_limits=limits[tile])
            found[tile.start] = [each._replace(rows=each.rows + tile.start) for each in listed]

        self._each_tile(probe, search)
        in_order = (pairs for top in sorted(found) for pairs in found[top])
        return Pairs(*map(np.concatenate, zip(*in_order, strict=True)))

    def nearest(self, centres: Geometry, exact: bool = False) -> Match:
        """Match each row with a centre. If `exact`, as float64 does; a tie goes to the first."""
        found = self._estimates(self._operand.probe(centres))
        match = Match(found.labels, found.squares, found.runners_up, found.second_squares)
        if exact:
            rough = np.arange(self.rows.n)
        else:
            rough = np.flatnonzero(found.slacks > self._slack_share * found.squares)
            if not len(rough):
                return match
            if self._rose_for(len(rough), centres):
                return self.nearest(centres)
        ceilings = found.squares + found.slacks
        is_sure = (found.rivals > ceilings)[rough]
        sure, unsure = rough[is_sure], rough[~is_sure]
        is_close = found.second_squares - found.second_slacks <= ceilings
        self._settle_between_two(sure, is_close[sure], centres, match)
        if len(unsure) > _FEW_ROWS and self._can_rise:
            again = Matcher(self.rows[unsure], self._workers, self.level + 1)
            for whole, part in zip(match, again.nearest(centres, exact), strict=True):
                whole[unsure] = part
        elif len(unsure):
            self._settle(unsure, ceilings[unsure], centres, match)
        return match

    def _settle_between_two(
        self, rows: Array, is_close: Array, centres: Geometry, match: Match
    ) -> None:
        """Sum each row's distance to its centre, and to the next one if that `is_close`."""
        counts, close = 1 + is_close, rows[is_close]
        firsts = np.cumsum(counts) - counts
        seconds = firsts[is_close] + 1  # adjacent, so that the row is read once
        labels = match.labels[rows].repeat(counts)
        labels[seconds] = match.runners_up[close]
        squares = self._exact(rows.repeat(counts), centres, labels)
        first, second = squares[seconds - 1], squares[seconds]
        wins = (second < first) | ((second == first) & (labels[seconds] < labels[seconds - 1]))
        firsts[is_close] += wins
        match.labels[rows], match.squares[rows] = labels[firsts], squares[firsts]
        match.runners_up[close] = labels[seconds - wins]
        match.second_squares[close] = squares[seconds - wins]

    def _settle(self, rows: Array, ceilings: Array, centres: Geometry, match: Match) -> None:
        """Sum each row's distance to every centre that may be within its ceiling."""
        for part in blocks(len(rows), max(64, (1 << 21) // centres.n)):
            some = Matcher(self.rows[rows[part]], self._workers, self.level)
            labels, places, *_ = some._below(
                some._operand.probe(centres), np.nextafter(ceilings[part], np.inf)
            )
            squares = some._exact(places, centres, labels)
            order = np.lexsort((labels, squares, places))
            firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
            seconds = np.where(np.diff(firsts, append=len(order)) > 1, firsts + 1, firsts)
            best, next_best = order[firsts], order[seconds]
            found = labels[best], squares[best], labels[next_best], squares[next_best]
            for whole, values in zip(match, found, strict=True):
                whole[rows[part]] = values

    def gains(self, centres: Geometry, squares: Array) -> Gains:
        """Return the pairs that are nearer than these `squares` of the rows.

        A distance of zero is exact.
        """
        labels, rows, estimates, slacks = self._below(self._operand.probe(centres), squares)
        rough = np.flatnonzero(slacks > self._slack_share * estimates)
        if self._rose_for(len(rough), centres):
            return self.gains(centres, squares)
        estimates = estimates.astype(np.float64)
        estimates[rough] = self._exact(rows[rough], centres, labels[rough])
        return Gains(labels, rows, estimates)


def all_squares(rows: Geometry, centres: Geometry, workers: Workers) -> Array:
    """Return every row's squared distance to every centre, to nine digits."""
    operand, out = rows.prepare(rows.precisions[-1], workers), np.empty((rows.n, centres.n))
    probe = operand.probe(centres)

    def fill(tile: slice) -> None:
        for labels, places, squares, slacks in operand[tile].below(probe):
            rough = np.flatnonzero(slacks > 1e-9 * squares)
            squares[rough] = rows.exact(places[rough] + tile.start, labels[rough], centres)
            out[tile][places, labels] = squares

    workers.each(fill, operand.tiles(centres.n + _ROW_WORK), out.size * 2 * operand.pair_seconds)
    return out
