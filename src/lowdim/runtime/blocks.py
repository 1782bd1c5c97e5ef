"""Cutting work into blocks."""

import itertools
from typing import NamedTuple


def ceil_div(total: int, size: int) -> int:
    return -(-total // size)


def round_up(total: int, multiple: int) -> int:
    return ceil_div(total, multiple) * multiple


def length(part: slice) -> int:
    return int(part.stop - part.start)


def blocks(stop: int, size: int, start: int = 0) -> list[slice]:
    """Consecutive slices of `size`; the last may be shorter."""
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def row_blocks(n: int, width: int, elements: int = 1 << 18) -> list[slice]:
    """Blocks of whole rows that hold about `elements` values; the default fits in cache."""
    return blocks(n, max(1, elements // width))


class Axis(NamedTuple):
    """One side of an output, and how it may be cut."""

    size: int
    multiple: int  # every block starts at a multiple of this
    longest: int
    overhead: float  # the work that each block repeats, in units of this axis

    def block(self, parts: int) -> int:
        return round_up(ceil_div(self.size, parts), self.multiple)

    def fewest_parts(self) -> int:
        return ceil_div(self.size, self.longest)


def grid(rows: Axis, outputs: Axis, threads: int) -> list[tuple[slice, slice]]:
    """Cut an output into the cells that `threads` finish soonest."""

    def duration(shape: tuple[int, int]) -> float:
        height, width = shape
        rounds = ceil_div(ceil_div(rows.size, height) * ceil_div(outputs.size, width), threads)
        return rounds * (height + rows.overhead) * (width + outputs.overhead)

    shapes = [
        (rows.block(rows.fewest_parts() + down), outputs.block(outputs.fewest_parts() + across))
        for down in range(threads)
        for across in range(threads // (down + 1))
    ]
    height, width = min(shapes, key=duration) if threads > 1 else shapes[0]
    return list(itertools.product(blocks(rows.size, height), blocks(outputs.size, width)))
