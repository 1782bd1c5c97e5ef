"""Each query's best rows, among rows or codes that come a block at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lowdim.compression.tables import Tables
from lowdim.compression.units import Units
from lowdim.geometry.choose import plain
from lowdim.geometry.search import Queries, Searcher
from lowdim.rows.base import Rows
from lowdim.rows.points import Array, Place
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers, serial_blas

BLOCK_VALUES = 1 << 23  # in float64


class Ranked(NamedTuple):
    scores: Array  # (queries, count), ascending
    rows: Array

    def without(self, queries: Array, rows: Array, count: int) -> "Ranked":
        """Drop these pairs of a query and a row, and keep each query's best `count` of the rest."""
        is_dropped = pairs_among(self.rows, queries, rows)
        order = np.argsort(is_dropped, kind="stable")[:, :count]
        return Ranked(*(np.take_along_axis(each, order, 1) for each in self))


def pairs_among(found: Array, queries: Array, rows: Array) -> Array:
    """Whether each query's `found` rows are among these pairs."""
    step = max(found.max(), rows.max()) + 1
    tagged = found + np.arange(len(found))[:, None] * step
    return np.isin(tagged, queries * step + rows, assume_unique=True)


def original_blocks(units: Units, rows: Rows) -> Iterator[Searcher]:
    for block, place in rows.placed_blocks(BLOCK_VALUES // rows.width):
        values, is_zero = units.rows(block, Place(place.name, place.top))
        yield Searcher(plain(values, units.offsets(values, is_zero)))


def decoded(tables: Tables, data: Array, likeliest: bool, workers: Workers) -> tuple[Array, Array]:
    """`Tables.decode`, on threads."""
    values, offsets = np.empty((len(data), tables.d)), np.empty(len(data))

    def fill(rows: slice) -> None:
        values[rows], offsets[rows] = tables.decode(data[rows], likeliest)

    with serial_blas():
        workers.silent().each(fill, tables.parts(len(data)), len(data) * tables.row_seconds())
    return values, offsets


def coded_blocks(tables: Tables, data: Rows, workers: Workers) -> Iterator[Searcher]:
    for part in blocks(data.shape[0], BLOCK_VALUES // tables.d):
        yield Searcher(plain(*decoded(tables, np.asarray(data.take(part)), False, workers)))


def best_rows(
    searchers: Iterable[Searcher], n: int, probes: Array, count: int, workers: Workers
) -> Ranked:
    """Return the `count` rows with the least scores, of the `n` that the `searchers` hold."""
    queries = Queries(plain(probes), np.arange(len(probes)))
    scores: Array = np.empty((len(probes), 0))
    rows: Array = np.empty((len(probes), 0), np.int64)
    done = slice(0, 0)
    for searcher in searchers:
        done = slice(done.stop, done.stop + searcher.data.n)
        found = searcher.find(
            queries, min(count, length(done)), workers.part(done.start / n, done.stop / n)
        )
        scores, rows = (
            np.hstack([scores, found.squares]),
            np.hstack([rows, found.rows + done.start]),
        )
        order = np.argsort(scores, kind="stable")[:, :count]
        scores, rows = (np.take_along_axis(each, order, 1) for each in (scores, rows))
    return Ranked(scores, rows)
