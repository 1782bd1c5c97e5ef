"""A few numbers for each row, from which the close pairs are found without looking at all.

If |x - y| <= t (|x| + |y|), then the rows' directions are within 2t of each other, and so are the
logarithms of their lengths, nearly. Keys are random combinations of the direction, so one window
serves rows of every length. docs/guarantees.md has the argument.
"""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from lowdim.errors import OutputOverflowError
from lowdim.geometry.ratios import sorted_distinct
from lowdim.kernels.cpu import cells
from lowdim.kernels.cpu import fingerprints as kernels
from lowdim.kernels.cpu.fingerprints import KEYS, LANES, SUMS
from lowdim.kernels.cpu.jit import aligned
from lowdim.rows import base
from lowdim.rows.base import Rows
from lowdim.rows.points import FLOAT64, Array, Place, Points, require_finite, working_dtype
from lowdim.rows.spool import Spool
from lowdim.runtime.blocks import blocks, ceil_div, length
from lowdim.runtime.threads import Workers

_SLAB = 3072  # columns whose weights stay in L2
_VALUE_SECONDS, _NON_ZERO_SECONDS, _ROW_SECONDS = 0.2e-9, 8e-9, 20e-9
# In standard deviations, how far apart the keys of a close pair may be. A pair at the very edge
# is missed once in 10,000 times, and at half that distance never.
_REACH, _AXIS_REACH = 6.0, 5.0


class _Grid(NamedTuple):
    axes: int  # the last of the keys; the very last is the length
    side: float  # of a cell, in boxes
    most_in_cell: int
    entries_per_row: int  # room, at some five times the mean


# The second takes the rows that crowd the first. Its cells are smaller, but most boxes cross walls.
_COARSE, _FINE = _Grid(6, 24, 32, 2), _Grid(KEYS + 1, 4, 1024, 12)
_LEAST_ENTRIES, _LEAST_GROUP = 1 << 16, 1 << 16
_FEW_PAIRS = 1 << 16  # room for these is tried first, as most data has none
_UNDERFLOW = 2.0**20  # least normal numbers: room for the errors of 2**40 sums
_STEPS = np.random.default_rng(0).integers(0, 2**64, KEYS + 1, np.uint64) | np.uint64(1)


def _add_dense(block: Array, left: int, out: Array) -> None:
    dtype = working_dtype(block.dtype)
    in_place = block.dtype == dtype and block.flags.c_contiguous and block.flags.aligned
    steps = ceil_div(min(block.shape[1], _SLAB), LANES)
    weights = aligned(steps * KEYS * LANES, FLOAT64).reshape(steps, KEYS, LANES)
    multipliers, words = aligned(steps * LANES, np.uint64), np.empty((4, steps * LANES), np.uint32)
    columns = np.arange(steps * LANES, dtype=np.int64)
    for slab in blocks(block.shape[1], _SLAB):
        kernels.draw_weights(columns + (left + slab.start), words, weights, multipliers)
        drawn = length(slab), weights, multipliers, np.zeros(LANES)
        if in_place:
            kernels.add_dense(block, slab.start, *drawn, out)
            continue
        for rows in blocks(len(block), max(64, (1 << 16) // length(slab))):
            kernels.add_dense(block[rows, slab].astype(dtype, "C"), 0, *drawn, out[rows])


def _sums(block: Points, place: Place, workers: Workers) -> Array:
    n = block.shape[0]
    out = np.zeros((n, SUMS))
    if isinstance(block, np.ndarray):
        seconds = block.size * _VALUE_SECONDS + n * _ROW_SECONDS

        def add(rows: slice) -> None:
            _add_dense(block[rows], place.left, out[rows])
    else:
        seconds = block.nnz * _NON_ZERO_SECONDS + n * _ROW_SECONDS
        indptr, columns = (
            np.require(each, np.int64, ["C", "A"]) for each in (block.indptr, block.indices)
        )
        values = np.require(block.data, working_dtype(block.dtype), ["C", "A"])

        def add(rows: slice) -> None:
            starts = indptr[rows.start : rows.stop + 1]
            kernels.add_sparse(starts, columns, values, place.left, out[rows])

    workers.each(add, blocks(n, ceil_div(n, workers.count(seconds))), seconds)
    if not np.isfinite(out[:, 0]).all():
        require_finite(block, place)
    return out


def _record_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("hash", np.uint64), ("row", np.int64), ("keys", dtype, KEYS + 1)], align=True)


def _fill(records: Array, sums: Array, top: int, least: float, workers: Workers) -> Array:
    """Return the largest length, which is NaN if any sum overflowed, and the most terms."""
    extremes = []

    def fill(part: slice) -> None:
        own = records[part]
        own["row"] = np.arange(top + part.start, top + part.stop)
        extremes.append(kernels.finish(sums[part], least, own["keys"], own["hash"]))

    seconds = len(sums) * _ROW_SECONDS
    workers.each(fill, blocks(len(sums), ceil_div(len(sums), workers.count(seconds))), seconds)
    return np.asarray(np.max(extremes, axis=0))


def hashes_of(block: Points) -> Array:
    """Equal rows have equal hashes, however they are stored."""
    records = np.empty(block.shape[0], _record_type(FLOAT64))
    _fill(records, _sums(block, Place(), Workers(1)), 0, 1.0, Workers(1))
    return records["hash"]


class ClosePairs(NamedTuple):
    rows: Array  # (pairs, 2)
    hashes: Array  # of those rows
    complete: bool  # otherwise there are too many to list, and these are only some


class _Window(NamedTuple):
    """How far apart the keys of a close pair may be."""

    gap: float  # between directions
    length_gap: float  # between logarithms

    def entries(self, keys: Array, grid: _Grid, row_bits: int) -> Iterator[Array]:
        """Yield the rows' entries, in runs of bounded size."""
        radii = np.append(np.full(grid.axes - 1, _AXIS_REACH * self.gap), self.length_gap) / 2
        boxes = 2 * np.maximum(radii, radii[0])
        layout = radii, 1 / (grid.side * boxes), _STEPS[: grid.axes], row_bits
        room, row = grid.entries_per_row * len(keys) + _LEAST_ENTRIES, 0
        while row < len(keys):
            entries = np.empty(min(room, len(keys) << grid.axes), np.uint64)
            row, count = cells.enter(keys[:, -grid.axes :], row, *layout, entries)
            yield entries[:count]

    def search(self, records: Array, grid: _Grid, most: int) -> tuple[Array, Array, bool]:
        """Return close pairs of records, those in crowded cells, and whether there was room."""
        keys, row_bits = records["keys"], len(records).bit_length()
        runs = self.entries(keys, grid, row_bits)
        entries = next(runs)
        entries.sort()
        known = entries, row_bits, keys, records["hash"], _REACH * self.gap, self.length_gap
        crowded = np.zeros(len(records), bool)
        for room in (min(most, _FEW_PAIRS), most):
            pairs = np.empty((room, 2), np.int64)
            count = cells.list_pairs(*known, grid.most_in_cell, crowded, pairs)
            if count < room or room == most:
                break
        crowded |= next(runs, None) is not None
        return pairs[:count], crowded, count < most


def _joined(pieces: list[Array]) -> Array:
    return np.concatenate([piece.view(np.uint8) for piece in pieces]).view(pieces[0].dtype)


def _distinct(records: Array) -> Array:
    return records[np.sort(np.unique(records["hash"], return_index=True)[1])]


def _as_close(records: Array, pairs: Array, complete: bool) -> ClosePairs:
    return ClosePairs(records["row"][pairs], records["hash"][pairs], complete)


def _any_pairs(crowd: Array, most: int) -> ClosePairs:
    """Rows that are too tightly packed to search are close, whichever are taken."""
    some = np.arange(min(len(crowd), most))
    return _as_close(crowd, np.column_stack([some[:-1], some[1:]]), False)


def _search(records: Array, window: _Window, most: int) -> Iterator[ClosePairs]:
    pairs, crowded, had_room = window.search(records, _COARSE, most)
    yield _as_close(records, pairs, had_room)
    if had_room and crowded.any():
        rest = _distinct(records[crowded])
        pairs, crowded, had_room = window.search(rest, _FINE, 8 * most)  # found in several cells
        yield _as_close(rest, pairs, had_room)
        if crowded.any():
            yield _any_pairs(rest[crowded], most)


def _merged(lists: list[ClosePairs], most: int) -> ClosePairs:
    rows = np.concatenate([each.rows for each in lists])
    hashes = np.concatenate([each.hashes for each in lists])
    # By hash, so that copies of two rows count as one pair.
    names = np.minimum(*hashes.T) * _STEPS[0] + np.maximum(*hashes.T)
    firsts = np.sort(np.unique(names, return_index=True)[1])
    complete = all(each.complete for each in lists) and len(firsts) <= most
    return ClosePairs(rows[firsts[:most]], hashes[firsts[:most]], complete)


_Sorter: TypeAlias = Callable[[Array, int], tuple[Array, Array]]
"""Takes records and a number of groups. Gives group numbers in order, and a record for each."""


class Fingerprints:
    """Each row's hash and keys, from one reading. Too many to hold are kept in a temporary file.

    Parameters
    ----------
    dtype : float32 or float64
        Of the keys, which tell apart what an output of that type could.
    gain : float
        What the map multiplies lengths by, which decides where its output underflows.
    """

    def __init__(self, rows: Rows, dtype: np.dtype[Any], gain: float = 1) -> None:
        self._n, self._name, self._scratch = rows.shape[0], rows.name, rows.scratch
        self._dtype, self._kind = dtype, _record_type(dtype)
        # Shorter rows count as this long, since underflow does not shrink with them.
        self._least_length = float(np.finfo(dtype).tiny) * _UNDERFLOW / min(gain, 1)
        in_file = rows.held is None and not base.fits_in_memory(self._n * self._kind.itemsize)
        self._spool = Spool(rows.scratch) if in_file else None
        self._held = np.empty(0 if in_file else self._n, self._kind)
        self.count, self.longest, self.most_terms = 0, 0.0, 0.0

    def read(self, rows: Rows, workers: Workers) -> Self:
        """Take in all the rows, or the next of them."""
        for sums in rows.scan(_sums, SUMS, workers):
            records = self._held[self.count : self.count + len(sums)]
            if self._spool is not None:
                records = np.empty(len(sums), self._kind)
            longest, terms = _fill(records, sums, self.count, self._least_length, workers.silent())
            if not np.isfinite(longest):
                raise OutputOverflowError(
                    f"the sums of {self._name} overflow float64; scale it down"
                )
            self.longest, self.most_terms = max(self.longest, longest), max(self.most_terms, terms)
            self.count += len(sums)
            if self._spool is not None:
                self._spool.append(records)
        return self

    def _groups(self, sort: _Sorter) -> Iterator[Iterable[Array]]:
        """Yield the records in groups of a block's size or so, each in pieces."""
        if self._spool is None:
            yield [self._held]
            return
        count = ceil_div(self._n, base.height(self._kind.itemsize))
        spool, pieces = Spool(self._scratch), collections.defaultdict(list)
        for block in self._spool.all_rows().blocks():
            groups, members = sort(block[:, 0], count)
            raw = block.view(np.uint8)  # NumPy would gather records field by field
            for group, some in enumerate(np.split(members, groups.searchsorted(range(1, count)))):
                if len(some):
                    pieces[group].append(spool.append(raw.take(some, axis=0)))
        for parts in pieces.values():
            yield (part.take(base.ALL).view(self._kind)[:, 0] for part in parts)

    def _search_group(
        self, pieces: Iterable[Array], window: _Window, most: int
    ) -> list[ClosePairs]:
        if self._spool is None:
            (records,) = pieces
            return list(_search(records, window, most))
        room, held = max(2 * base.height(self._kind.itemsize), _LEAST_GROUP), []
        for piece in pieces:
            held.append(piece)
            if sum(map(len, held)) > 2 * room:  # nearly all lie in one cell, as equal rows do
                held = [_distinct(_joined(held))]
                if len(held[0]) > room:
                    return [_any_pairs(held[0], most)]
        return list(_search(_joined(held), window, most))

    def close_pairs(self, share: float, most: int) -> ClosePairs:
        """List the unequal rows with ``|x - y| <= share * (|x| + |y|)``, and some further ones."""
        rounding = 2 * float(np.finfo(self._dtype).eps)
        largest_log = max(abs(np.log([self._least_length, self.longest])))
        length_gap = 2 * math.atanh(min(share, 0.999)) + rounding * largest_log
        window = _Window(2 * share + rounding, length_gap)
        close = ClosePairs(np.empty((0, 2), np.int64), np.empty((0, 2), np.uint64), True)
        for pieces in self._groups(functools.partial(_by_cell, window)):
            close = _merged([close, *self._search_group(pieces, window, 4 * most)], most)
            if not close.complete:
                break
        return close

    def equal_pairs(self) -> int:
        total = 0
        for pieces in self._groups(_by_hash):
            hashes = np.concatenate([piece["hash"].copy() for piece in pieces])
            counts = np.unique(hashes, return_counts=True)[1]
            total += sum(math.comb(count, 2) for count in counts[counts > 1].tolist())
        return total


def _by_cell(window: _Window, records: Array, count: int) -> tuple[Array, Array]:
    """A close pair shares a cell, and so a group. Each row goes to a group once."""
    row_bits = 32  # the same for every block, as the bits above them choose the group
    entries = np.concatenate(list(window.entries(records["keys"], _COARSE, row_bits)))
    groups = (entries >> row_bits) * count >> row_bits
    codes = sorted_distinct(groups << row_bits | entries & (1 << row_bits) - 1).view(np.int64)
    return codes >> row_bits, codes & (1 << row_bits) - 1


def _by_hash(records: Array, count: int) -> tuple[Array, Array]:
    groups = ((records["hash"] >> 32) % count).astype(np.int64)
    members = np.argsort(groups)
    return groups[members], members
