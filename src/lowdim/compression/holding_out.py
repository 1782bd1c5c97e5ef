"""Splitting the rows into queries, and a bounded sample of others to fit on."""

from typing import NamedTuple

import numpy as np

from lowdim.geometry.arrays import readable
from lowdim.geometry.fingerprints import hashes_of
from lowdim.rows.base import Rows
from lowdim.rows.points import Array, require_finite

_MOST_QUERIES, _QUERY_VALUES = 2000, 1 << 23
_MOST_SAMPLE, _SAMPLE_VALUES = 50_000, 1 << 24
_MOST_COPIES = 200  # a row with more is no query, as every search would have to skip so many


class HeldOut(NamedTuple):
    """Queries. None may find itself or a copy of itself, which would be too easy."""

    numbers: Array
    points: Array
    copies: tuple[Array, Array]  # pairs of a query's place and a row, itself included

    @property
    def most_copies(self) -> int:
        return int(np.bincount(self.copies[0]).max())


def _copies(rows: Rows, hashes: Array) -> tuple[Array, Array]:
    """Return the places of these sorted `hashes` and the rows that have them; only some if many."""
    found, counts = [], np.zeros(len(hashes), np.int64)
    for block, place in rows.placed_blocks():
        own = hashes_of(readable(block))
        places = np.minimum(hashes.searchsorted(own), len(hashes) - 1)
        equal = np.flatnonzero((hashes[places] == own) & (counts[places] <= _MOST_COPIES))
        counts += np.bincount(places[equal], minlength=len(hashes))
        found.append((places[equal], equal + place.top))
    places, numbers = map(np.concatenate, zip(*found, strict=True))
    return places, numbers


def hold_out(rows: Rows, seed: int) -> tuple[HeldOut, Array, bool]:
    """Return the queries, the sample, and whether the queries' copies could be set aside.

    No two of all these rows are equal, unless there is only one distinct row.
    """
    (n, d), random = rows.shape, np.random.default_rng([seed, 0])
    size = min(n, min(_MOST_QUERIES, _QUERY_VALUES // d) + min(_MOST_SAMPLE, _SAMPLE_VALUES // d))
    numbers = np.sort(random.choice(n, size, replace=False))
    drawn = readable(rows.take(numbers))
    if not np.isfinite(drawn).all():
        for block, place in rows.placed_blocks():
            require_finite(block, place)
    hashes = hashes_of(drawn)
    distinct = random.permutation(np.sort(np.unique(hashes, return_index=True)[1]))
    count = len(distinct) if size == n else n
    count = min(max(count // 8, min(count // 2, 300)), _MOST_QUERIES, _QUERY_VALUES // d)
    count = max(min(count, len(distinct) // 2), 1)
    chosen, sample = (
        distinct[:count],
        drawn[np.sort(distinct[count:]) if len(distinct) > 1 else [0]],
    )
    alone = HeldOut(numbers[chosen], drawn[chosen], (np.arange(count), numbers[chosen]))
    if len(distinct) == size:
        return alone, sample, True
    order = np.argsort(hashes[chosen])
    places, copies = _copies(rows, hashes[chosen][order])
    places = order[places]
    counts = np.bincount(places, minlength=count)
    kept = (counts > 0) & (counts <= min(_MOST_COPIES, n // 2))
    if not kept.any():
        return alone, sample, False
    pairs = (np.cumsum(kept) - 1)[places[kept[places]]], copies[kept[places]]
    return HeldOut(alone.numbers[kept], alone.points[kept], pairs), sample, True
