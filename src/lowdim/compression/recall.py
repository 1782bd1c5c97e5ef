"""The recall of codes, measured with held-out queries among all the rows."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lowdim.compression.holding_out import HeldOut
from lowdim.compression.ranking import (
    BLOCK_VALUES,
    Ranked,
    best_rows,
    coded_blocks,
    original_blocks,
    pairs_among,
)
from lowdim.compression.tables import Tables
from lowdim.compression.units import Units
from lowdim.errors import InputError
from lowdim.geometry.choose import plain
from lowdim.geometry.search import Searcher
from lowdim.rows.base import Rows
from lowdim.rows.points import Array, Place
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_TIE = 1e-9  # of a score
_STANDARD_ERRORS = 3


class Recall(NamedTuple):
    mean: float
    error: float  # its standard error

    @property
    def least(self) -> float:
        """What other queries of the kind will almost surely reach, on average."""
        return self.mean - _STANDARD_ERRORS * self.error


class Meter:
    """Some of the rows as queries, each with its true neighbours among all the others."""

    def __init__(
        self, rows: Rows, queries: HeldOut, units: Units, count: int, workers: Workers
    ) -> None:
        self._rows, self._queries, self._units, self._count = rows, queries, units, count
        try:
            self._probes = units.probes(queries.points, Place(rows.name)).values
        except InputError:  # find the row again, under its own number
            for block, place in rows.placed_blocks():
                units.rows(block, place)
            raise
        # One more than the neighbours shows whether the furthest has a tie.
        with_next = min(count + 1, rows.shape[0] - queries.most_copies)
        self._truth = self._best(original_blocks(units, rows), with_next, workers)
        furthest = self._truth.scores[:, count - 1]
        self._limits = furthest + _TIE * np.abs(furthest)

    def _best(self, searchers: Iterable[Searcher], count: int, workers: Workers) -> Ranked:
        queries, n = self._queries, self._rows.shape[0]
        found = best_rows(searchers, n, self._probes, count + queries.most_copies, workers)
        return found.without(*queries.copies, count)

    def _true_scores(self, queries: Array, rows: Array) -> Array:
        scores, units = np.empty(len(rows)), self._units
        for part in blocks(len(rows), BLOCK_VALUES // self._rows.width):
            values, is_zero = units.rows(self._rows.take(rows[part]), Place(self._rows.name))
            own = plain(values, units.offsets(values, is_zero))
            scores[part] = plain(self._probes).exact(queries[part], np.arange(own.n), own)
        return scores

    def measure(self, tables: Tables, data: Rows, workers: Workers) -> Recall:
        """A row counts if it is as near as the furthest true neighbour."""
        count = self._count
        found = self._best(coded_blocks(tables, data, workers), count, workers).rows
        owners = np.arange(len(found)).repeat(count)
        hits = pairs_among(found, owners, self._truth.rows[:, :count].ravel())
        has_ties = self._truth.scores[:, -1] <= self._limits
        queries, places = np.nonzero(~hits & has_ties[:, None])
        hits[queries, places] = (
            self._true_scores(queries, found[queries, places]) <= self._limits[queries]
        )
        shares = hits.mean(axis=1)
        return Recall(
            float(shares.mean()), float(shares.std()) / math.sqrt(max(len(shares) - 1, 1))
        )
