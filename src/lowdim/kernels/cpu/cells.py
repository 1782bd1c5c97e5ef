"""Pairs of close keys, by a grid: a row enters every cell that its box touches, and cells sort.

Two rows are close if their boxes overlap. A cell is several boxes wide, so most rows enter only
one. An entry is a hash of the cell in its high bits, and the row in its low ones.
"""

import math
from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedIn, inlined, kernel
from lowdim.kernels.cpu.simd import lowest_bit

_U64 = np.uint64
_SHIFT = 0.382  # of the grid, so that round numbers do not lie on the walls


@inlined
def _cell(value: float, per_cell: float) -> int:
    return math.floor(value * per_cell + _SHIFT)


@inlined
def _mixed(total: Any) -> Any:
    total = (total ^ total >> _U64(31)) * _U64(0x9E3779B97F4A7C15)
    return (total ^ total >> _U64(29)) * _U64(0xBF58476D1CE4E5B9)


@kernel
def enter(
    keys: StridedIn, first: int, radii: In, per_cell: In, steps: In, row_bits: int, entries: Out
) -> tuple[int, int]:
    """Enter the rows from `first` on while there is room. Returns the next row, and the entries.

    Axis a has boxes of ``2 * radii[a]``, cells of ``1 / per_cell[a]``, and a random ``steps[a]``.
    """
    count, high_bits = 0, ~_U64(0) << _U64(row_bits)
    for row in range(first, len(keys)):
        corner, straddled = _U64(0), 0
        for axis in range(len(radii)):
            value = np.float64(keys[row, axis])
            low = _cell(value - radii[axis], per_cell[axis])
            corner += _U64(low) * steps[axis]
            straddled |= int(_cell(value + radii[axis], per_cell[axis]) != low) << axis
        start, subset = count, straddled
        while True:  # through every subset of the axes on which the box crosses a wall
            if count == len(entries):
                return row, start
            total, rest = corner, subset
            while rest:
                total += steps[lowest_bit(rest)]
                rest &= rest - 1
            entries[count] = _mixed(total) & high_bits | _U64(row)
            count += 1
            if not subset:
                break
            subset = (subset - 1) & straddled
    return len(keys), count


@inlined
def _are_close(keys: StridedIn, a: Any, b: Any, reach: float, length_reach: float) -> bool:
    """The last key is a length's logarithm, and the others are a direction."""
    last, total = keys.shape[1] - 1, 0.0
    for axis in range(last):
        gap = np.float64(keys[a, axis]) - keys[b, axis]
        total += gap * gap
    return bool(total <= reach * reach and abs(keys[a, last] - keys[b, last]) <= length_reach)


@kernel
def list_pairs(
    entries: In,
    row_bits: int,
    keys: StridedIn,
    hashes: StridedIn,
    reach: float,
    length_reach: float,
    most_in_cell: int,
    crowded: Out,
    pairs: Out,
) -> int:
    """Write the close pairs of unequal rows in sorted `entries`, and return how many.

    The rows of a cell with more than `most_in_cell` are marked as `crowded` and not compared.
    It stops when `pairs` is full.
    """
    shift, count, start = _U64(row_bits), 0, 0
    row_mask = (_U64(1) << shift) - _U64(1)
    while start < len(entries):
        stop = start + 1
        while stop < len(entries) and entries[stop] >> shift == entries[start] >> shift:
            stop += 1
        for at in range(start, stop):
            a = np.int64(entries[at] & row_mask)
            if stop - start > most_in_cell:
                crowded[a] = True
                continue
            for other in range(at + 1, stop):
                b = np.int64(entries[other] & row_mask)
                if _are_close(keys, a, b, reach, length_reach) and hashes[a] != hashes[b]:
                    pairs[count, 0], pairs[count, 1] = a, b
                    count += 1
                    if count == len(pairs):
                        return count
        start = stop
    return count
