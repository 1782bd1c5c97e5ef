"""The recall of codes, measured with held-out queries among all the rows."""

import math
from typing import NamedTuple

import numpy as np

from lowdim.compression.ranking import BLOCK_VALUES, best_rows, coded_blocks, original_blocks
from lowdim.compression.tables import Tables
from lowdim.compression.units import Units
from lowdim.geometry.choose import plain
from lowdim.rows.base import Rows
from lowdim.rows.points import Array, Place, Points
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
        self,
        rows: Rows,
        numbers: Array,
        queries: Points,
        units: Units,
        count: int,
        workers: Workers,
    ) -> None:
        self._rows, self._numbers, self._units, self._count = rows, numbers, units, count
        self._probes, n = units.probes(queries, Place(rows.name)).values, rows.shape[0]
        found = best_rows(original_blocks(units, rows), n, self._probes, count + 2, workers)
        self._truth = found.without(numbers)
        furthest = self._truth.scores[:, count - 1]
        self._limits = furthest + _TIE * np.abs(furthest)

    def _true_scores(self, queries: Array, rows: Array) -> Array:
        scores, units = np.empty(len(rows)), self._units
        for part in blocks(len(rows), BLOCK_VALUES // self._rows.width):
            values, is_zero = units.rows(self._rows.take(rows[part]), Place(self._rows.name))
            own = plain(values, units.offsets(values, is_zero))
            scores[part] = plain(self._probes).exact(queries[part], np.arange(own.n), own)
        return scores

    def measure(self, tables: Tables, data: Rows, workers: Workers) -> Recall:
        """A row counts if it is as near as the furthest true neighbour."""
        count, searchers = self._count, coded_blocks(tables, data, workers)
        ranked = best_rows(searchers, data.shape[0], self._probes, count + 1, workers)
        found = ranked.without(self._numbers).rows
        tags = np.arange(len(found))[:, None] * data.shape[0]  # make each query's rows its own
        hits = np.isin(found + tags, self._truth.rows[:, :count] + tags, assume_unique=True)
        has_ties = (self._truth.scores[:, count:] <= self._limits[:, None]).any(axis=1)
        queries, places = np.nonzero(~hits & np.asarray(has_ties)[:, None])
        hits[queries, places] = (
            self._true_scores(queries, found[queries, places]) <= self._limits[queries]
        )
        shares = hits.mean(axis=1)
        return Recall(
            float(shares.mean()), float(shares.std()) / math.sqrt(max(len(shares) - 1, 1))
        )
