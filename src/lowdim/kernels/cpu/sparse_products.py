"""Inner products of blocks of sparse rows. BLAS takes the few columns that many rows use."""

from typing import Any, NamedTuple

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel
from lowdim.kernels.cpu.simd import line_lanes, load8, multiply_add, prefetch, store
from lowdim.rows.sparse import squeeze_columns

_AHEAD = 24  # non-zeros: about as many misses as a core keeps in flight
_SCATTERED = 100  # a scattered multiply-add costs about this many of BLAS's
_COMMON = 0.2  # of the rows: a column that more of them use is cheaper dense
_MOST_COMMON = 1024  # among a few long rows, every column is common


class Usage(NamedTuple):
    common: In  # columns, ascending
    work: float  # of one inner product, in multiply-adds of BLAS

    @classmethod
    def of(cls, rows: Any) -> "Usage":
        used, positions = squeeze_columns(rows)
        shares = np.bincount(positions) / rows.shape[0]
        common = np.flatnonzero(shares > _COMMON)[:_MOST_COMMON]
        meetings = np.square(shares)
        meetings[common] = _COMMON**2
        return cls(used[common], float(_SCATTERED * meetings.sum() + shares.sum()))


@kernel
def _add_scattered(a: In, a_values: In, b: In, b_values: In, left: int, gram: Out) -> None:
    start = 0
    for i in range(len(a)):
        while start < len(b) and b[start, 0] < a[i, 0]:
            start += 1
        target, value, j = gram[a[i, 1], left:], a_values[i], start
        while j < len(b) and b[j, 0] == a[i, 0]:
            target[np.uintp(b[j, 1])] += value * b_values[j]
            j += 1


@kernel
def multiply_by_dense(indptr: In, columns: In, values: In, by_column: In, out: Out) -> None:
    """Add to `out` some CSR rows times `by_column`, whose rows are rarely in cache."""
    count, last = by_column.shape[1], indptr[-1] - 1
    for row in range(len(out)):
        for at in range(indptr[row], indptr[row + 1]):
            later = columns[np.uintp(min(at + _AHEAD, last))] * count
            for c in range(0, min(count, 32) + line_lanes(by_column) - 1, line_lanes(by_column)):
                prefetch(by_column, later + c)
            column, value = columns[np.uintp(at)], values[np.uintp(at)]
            for c in range(0, count & ~7, 8):
                own, total = load8(by_column, column * count + c), load8(out, row * count + c)
                store(out, row * count + c, multiply_add(own, value, total))
            for c in range(count & ~7, count):
                out[row, np.uintp(c)] += value * by_column[np.uintp(column), np.uintp(c)]


class SparseBlock:
    """CSR rows in float64. Blocks that are multiplied must have the same `common` columns."""

    def __init__(self, rows: Any, common: In) -> None:
        entries = rows.tocoo()
        order = np.argsort(entries.col, kind="stable")
        places = np.column_stack([entries.col, entries.row]).astype(np.int64)[order]
        values, rare = entries.data[order], ~np.isin(places[:, 0], common)
        self._places, self._values = places[rare], values[rare]
        self._dense = np.zeros((rows.shape[0], len(common)))
        self._dense[places[~rare, 1], common.searchsorted(places[~rare, 0])] = values[~rare]

    def multiply(self, other: "SparseBlock", out: Out, left: int = 0) -> None:
        """Write the products to C-ordered `out`, from its column `left` on."""
        target = out[:, left : left + len(other._dense)]
        if self._dense.size:
            np.matmul(self._dense, other._dense.T, out=target)
        else:
            target.fill(0)
        _add_scattered(self._places, self._values, other._places, other._values, left, out)
