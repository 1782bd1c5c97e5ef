"""What the library asks of rows, wherever they are."""

import abc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

import numpy as np

from lowdim.rows.points import Array, Place, Points, stacked
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

BLOCK_BYTES = 64 << 20  # read or computed at once
HELD_BYTES = 192 << 20  # rows up to this size are simply brought into memory
ALL = slice(None)

BlockFunction: TypeAlias = Callable[[Points, Place, Workers], Points]
"""Gives a row for each row of a block. The results for blocks of columns must add up."""


class Sink(Protocol):
    """A file that takes dense rows as they are computed."""

    def start(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> IO[bytes]:
        """Empty it, and return it at the place for the first row."""


def height(bytes_per_row: float) -> int:
    """The rows in a block."""
    return max(1, int(BLOCK_BYTES // bytes_per_row))


def fits_in_memory(size: float) -> bool:
    return size <= HELD_BYTES


class Rows(abc.ABC):
    """Points, a row each. `door.as_rows` makes them, and nothing below it asks what X was."""

    name: str  # what errors call them
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    columns: tuple[str, ...] | None = None
    first_index: int | None = None  # how a file that numbers its columns counted them
    index: Any = None  # the rows' labels, if they came with any
    is_vector: bool = False  # one row, which came without its first axis
    is_sparse: bool = False
    stored_values: int  # if sparse: the non-zeros
    held: "Points | None" = None  # all of them, if they are in memory
    is_lazy: bool = False  # computed again whenever they are asked for, perhaps in another order
    scratch: Path | None = None  # the folder for temporary files

    @property
    def width(self) -> int:
        """`shape[1]`, without counting the rows."""
        return self.shape[1]

    @property
    def row_bytes(self) -> float:
        """The mean size of a row, once it is read."""
        values = self.stored_values / self.shape[0] if self.is_sparse else self.width
        return values * (self.dtype.itemsize + 8 * self.is_sparse) + 8

    @property
    def sparse_bytes(self) -> int | None:
        """The size of sparse rows; None if they are dense."""
        return int(self.shape[0] * self.row_bytes) if self.is_sparse else None

    @abc.abstractmethod
    def take(self, rows: slice | Array, columns: slice = ALL) -> Points:
        """Return some rows, in the order given. Only dense rows can be cut by `columns`."""

    @abc.abstractmethod
    def whole(self) -> Points:
        """Return all rows: gathered into memory, or mapped from their file."""

    @abc.abstractmethod
    def map_blocks(
        self,
        function: BlockFunction,
        width: int,
        dtype: np.dtype[Any],
        workers: Workers,
        *,
        stays_sparse: bool = False,
        into: Sink | None = None,
    ) -> "Rows":
        """Return the rows that `function` gives, kept as these are kept.

        With `stays_sparse` the function gives sparse rows. Rows in a file go `into` another if
        one is given, and otherwise into a temporary one.
        """

    def wrap(self, result: "Rows") -> Any:
        """Return `result`, which has a row for each of these, in the caller's kind of container."""
        return result.whole()

    def blocks(self) -> Iterator[Points]:
        return (self.take(part) for part in blocks(self.shape[0], height(self.row_bytes)))

    def placed_blocks(self, most: int | None = None) -> Iterator[tuple[Points, Place]]:
        """Yield blocks of up to `most` rows, each with its place."""
        top = 0
        for block in self.blocks():
            count = block.shape[0]
            for part in blocks(count, most or count):
                is_whole = part == slice(0, count)  # slicing sparse rows would copy them
                yield block if is_whole else block[part], Place(self.name, top + part.start)
            top += count

    def scan(self, function: BlockFunction, width: int, workers: Workers) -> Iterator[Array]:
        """Yield `function`'s `width` float64 values for every row, a block at a time."""
        for block, place in self.placed_blocks(height(64 * width)):
            yield function(block, place, workers.silent())
            workers.report((place.top + block.shape[0]) / self.shape[0])

    def find(self, test: Callable[[Points], Array]) -> tuple[Array, Points]:
        """Return the numbers of the rows that pass `test`, and those rows, from one reading."""
        return joined([found_in(block, test, place.top) for block, place in self.placed_blocks()])

    def take_beside(self, other: "Rows", rows: slice | Array) -> tuple[Points, Points]:
        """Return the same rows of these and of `other`, which may be computed from these."""
        return self.take(rows), other.take(rows)

    def beside(self, other: "Rows") -> tuple["Rows", "Rows"]:
        """Return these and `other`, which came in apart, such that their rows stay in step."""
        return self, other

    @abc.abstractmethod
    def gathered(self) -> "Rows":
        """Return the same rows in memory, where `wrap` still gives the caller's container."""

    def seekable(self) -> "Rows":
        """Return the same rows, kept where any can be read quickly."""
        return self

    def in_whole_rows(self) -> "Rows":
        """Return the same rows, in blocks that have all the columns."""
        return self

    def select(self, names: Sequence[str] | None) -> "Rows":
        """Return the columns of these names. Rows in memory were chosen at the door already."""
        return self


def found_in(block: Points, test: Callable[[Points], Array], top: int) -> tuple[Array, Points]:
    passing = np.flatnonzero(test(block))
    return top + passing, block[passing]


def joined(found: Sequence[tuple[Array, Points]]) -> tuple[Array, Points]:
    numbers, rows = zip(*found, strict=True)
    return np.concatenate(numbers), stacked(list(rows))
