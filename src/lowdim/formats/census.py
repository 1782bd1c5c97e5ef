"""What each column holds over all the rows, so that its role never depends on their order."""

import dataclasses
import enum
import re
from collections.abc import Sequence

import numpy as np

from lowdim.rows.points import Array

ID_NAME = re.compile(r"id|idx|index|row|.*[ _.]id|(?-i:.*[a-z]I[dD])", re.IGNORECASE)
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_LABEL_NAME = re.compile(r"labels?|class|target|cluster", re.IGNORECASE)
SURELY_NUMBERS = 1000  # fractions in a column; it is then one of numbers, whatever else it holds
_LEAST_COUNTING = 4  # rows
_SWAMPING, _MOST_SWAMPING = 50, 8  # times the range of all the others together; columns

# The rows of `Census.counts`. The last two add up the values and their squares.
NUMBERS, FRACTIONS, TEXTS, CODES, VECTORS, PACKED, SUMS, SQUARES = range(8)


class Kind(enum.IntEnum):
    NUMBER = 0
    LABEL = 1
    VECTOR = 2


def names_a_label(name: str, at: int, width: int) -> bool:
    """Whether whole numbers under this name are ids or classes."""
    is_class = at in (0, 1, width - 1) and _LABEL_NAME.fullmatch(name)
    return bool(is_class or ID_NAME.fullmatch(name) or _INDEX_NAME.fullmatch(name))


@dataclasses.dataclass
class Census:
    rows: int
    counts: Array
    low: Array
    high: Array

    @classmethod
    def empty(cls, width: int, rows: int = 0) -> "Census":
        return cls(rows, np.zeros((SQUARES + 1, width)), *np.full((2, width), np.nan))

    def count(self, columns: Array, values: Array) -> "Census":
        """Enter these columns' values, which are NaN where a cell is no plain number."""
        values = np.asarray(values, np.float64)
        self.low[columns], self.high[columns] = np.fmin.reduce(values), np.fmax.reduce(values)
        self.counts[NUMBERS, columns] = np.count_nonzero(values == values, axis=0)
        self.counts[FRACTIONS, columns] = np.count_nonzero(np.floor(values) < values, axis=0)
        if len(columns) and columns[0] == 0:  # only the first can be taken for row numbers
            with np.errstate(all="ignore"):
                self.counts[SUMS:, 0] = values[:, 0].sum(), np.square(values[:, 0]).sum()
        return self

    def __add__(self, other: "Census") -> "Census":
        ends = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Census(self.rows + other.rows, self.counts + other.counts, *ends)

    @property
    def whole(self) -> Array:
        return np.asarray((self.counts[FRACTIONS] == 0) & (self.counts[NUMBERS] > 0))

    @property
    def may_be_keys(self) -> Array:
        """Whole numbers, and what could be Unix times with fractions of a second."""
        return self.whole | ((self.low >= 5e8) & (self.high <= 5e9))

    def kinds(self, names: Sequence[str] | None) -> Array:
        """A column of numbers may have bad cells, and one of text a few that look like numbers."""
        numbers, fractions, texts, codes, vectors, packed = self.counts[:SUMS]
        texts = texts + packed
        numeric = (numbers >= texts) | (4 * fractions >= texts) | (fractions >= SURELY_NUMBERS)
        kinds = np.where(numeric & ~(self.whole & (codes > 0)), Kind.NUMBER, Kind.LABEL)
        for at in np.flatnonzero(self.whole).tolist() if names else ():
            if names and names_a_label(names[at], at, len(names)):
                kinds[at] = Kind.LABEL
        kinds[vectors > numbers + texts] = Kind.VECTOR
        return kinds

    def numbers_the_rows(self) -> bool:
        """Whether the first column holds each of a run of whole numbers once, in any order."""
        n, low = self.rows, self.low[0]
        if not (self.whole[0] and n >= _LEAST_COUNTING and self.high[0] - low == n - 1):
            return False
        mean = low + (n - 1) / 2
        return bool(
            np.allclose(self.counts[SUMS:, 0] / n, [mean, mean**2 + (n * n - 1) / 12], 1e-9)
        )

    def swamping(self, features: Array) -> list[int]:
        """Return the few columns of keys or times, if any, that leave the others no weight."""
        ranges = np.nan_to_num(self.high[features] / 2 - self.low[features] / 2)
        order = np.argsort(-ranges, kind="stable")
        for count in range(1, min(_MOST_SWAMPING, len(features) // 2) + 1):
            widest, least = features[order[:count]], ranges[order[count - 1]]
            if not (self.may_be_keys[widest].all() and ranges[order[count]] > 0):
                break
            if _SWAMPING * np.linalg.norm(ranges[order[count:]] / least) < 1:
                return sorted(widest.tolist())
        return []
