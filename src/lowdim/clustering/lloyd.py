"""Lloyd's steps, in whichever space. Only the rows that change cluster are summed again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lowdim.clustering.weighted import Weighted
from lowdim.kernels.cpu import centroids
from lowdim.maps.tiles import BLAS_SECONDS, MEMORY_SECONDS
from lowdim.neighbors.scaled import Scaled, is_readable, readable, squared_lengths
from lowdim.rows.points import FLOAT64, Array, working_dtype
from lowdim.runtime.blocks import blocks, ceil_div, length
from lowdim.runtime.threads import Workers


class Centres(NamedTuple):
    """Centres as `nearest_centres` reads them: from `data.centre`, or from zero if it is sparse."""

    rows: Array  # if sparse, sums by column: a pass to divide them would cost more than the step
    sizes: Array
    lengths: Array  # squared; infinite for an empty cluster

    @classmethod
    def of(cls, data: Scaled, sums: Array, sizes: Array | None = None) -> "Centres":
        sizes = np.ones(len(sums)) if sizes is None else sizes
        divisors = np.maximum(sizes, 1.0)
        if data.is_sparse:
            rows = np.asfortranarray(sums)
            lengths = np.einsum("ij,ij->j", rows.T, rows.T) / divisors**2
        else:
            rows = sums / divisors[:, None] - data.centre
            lengths = squared_lengths(rows)
        return cls(rows, divisors, np.where(sizes > 0, lengths, np.inf))


def nearest_centres(data: Scaled, centres: Centres, workers: Workers) -> tuple[Array, Array]:
    """Return each row's nearest centre, up to rounding, and its score.

    Their squared distance is twice the score, plus the row's squared length from the same origin.
    """
    dtype = FLOAT64 if data.is_sparse else working_dtype(data.points.dtype)
    labels, scores = np.empty(data.n, np.int32), np.empty(data.n, dtype)
    in_place = data.is_plain(dtype) and not data.is_far_from_origin
    halves = centres.lengths / 2 + (centres.rows @ data.centre if in_place else 0)
    halves, weights = halves.astype(dtype), centres.rows.astype(dtype, copy=False)

    def assign(rows: slice) -> None:
        if data.is_sparse:
            matrix, sums = data.matrix, np.zeros((length(rows), len(halves)))
            indptr = matrix.indptr[rows.start : rows.stop + 1]
            centroids.multiply_sparse(indptr, matrix.indices, matrix.data, weights.T, sums)
            products = np.divide(sums.T, centres.sizes[:, None], order="C")
        else:
            block = data.points[rows] if in_place else data[rows].centred(data.centre, dtype)
            products = weights @ block.T
        centroids.pick_centres(products, halves, labels[rows], scores[rows])

    height = max(64, min(8192, (1 << 17) // len(halves), (data.n << 22) // (data.points.size + 1)))
    parts = blocks(data.n, ceil_div(data.n, 2 * ceil_div(data.n, 2 * height)))
    work = len(halves) * (20 if data.is_sparse else 1) * BLAS_SECONDS + MEMORY_SECONDS
    workers.each(assign, parts, (data.points.size + 30 * data.n) * work)
    return labels, scores


class Lloyd:
    """A partition of the rows, and its clusters' sums."""

    def __init__(self, rows: Weighted, count: int, workers: Workers) -> None:
        data, self._weights, self._lengths = rows
        self._data, self._workers = data, workers
        self.labels, self.inertia = np.full(data.n, -1, np.int32), np.inf
        self._sums = np.zeros((count, data.d), order="F" if data.is_sparse else "C")
        self._sizes = np.zeros(count)

    @property
    def centres(self) -> Array:
        """The clusters' means. One that is empty repeats the largest."""
        source = np.where(self._sizes > 0, np.arange(len(self._sizes)), self._sizes.argmax())
        sums = self._sums if self._sizes.all() else self._sums[source]
        return np.asarray(sums / self._sizes[source, None])

    def move_to(self, labels: Array) -> int:
        """Take these labels, and return how many rows moved."""
        data, moved = self._data, np.flatnonzero(labels != self.labels)
        old, new, weights = self.labels[moved], labels[moved], self._weights[moved]
        scales = weights * (data.unit or 1.0)
        if data.is_sparse:
            self._move_sparse(moved, old, new)
        elif is_readable(data.points):

            def move(part: slice) -> None:
                columns = part.start, part.stop
                centroids.move_rows(data.points, moved, old, new, scales, *columns, self._sums)

            parts = blocks(data.d, max(256, min(2048, ceil_div(data.d, 2))))
            self._workers.each(move, parts, len(moved) * data.d * MEMORY_SECONDS)
        else:
            for some in blocks(len(moved), max(1, (1 << 20) // data.d)):
                block, rows = readable(data.points[moved[some]]), np.arange(length(some))
                moves = old[some], new[some], scales[some]
                centroids.move_rows(block, rows, *moves, 0, data.d, self._sums)
        count, self.labels = len(self._sizes), labels
        self._sizes += np.bincount(new, weights, count)
        self._sizes -= np.bincount(old + 1, weights, count + 1)[1:]
        return len(moved)

    def _move_sparse(self, moved: Array, old: Array, new: Array) -> None:
        order, leaving = np.arange(len(moved)), old >= 0
        signed = np.concatenate([self._weights[moved], -self._weights[moved[leaving]]])
        places = np.concatenate([new, old[leaving]]), np.concatenate([order, order[leaving]])
        changes = sparse.csr_array((signed, places), shape=(len(self._sums), len(moved)))
        change = (changes @ self._data.matrix[moved]).tocoo()
        self._sums[change.row, change.col] += change.data

    def _refill_empty(self, squares: Array) -> int:
        """Give each empty cluster one of the rows that are furthest from their centres."""
        labels, sizes = self.labels.copy(), self._sizes.copy()
        empty = list(np.flatnonzero(sizes == 0))
        for row in np.argsort(-squares, kind="stable"):
            if not empty or squares[row] <= 0:
                break
            if sizes[labels[row]] > self._weights[row]:
                sizes[labels[row]] -= self._weights[row]
                labels[row] = empty.pop()
        return self.move_to(labels)

    def steps(self, tolerance: float, first: Array | None = None) -> Iterator[None]:
        """Step until the gain is below `tolerance` of the inertia, or of what the clusters explain.

        Without `first` centres, the steps go on from the current labels.
        """
        data, lengths, total = self._data, self._lengths, float(self._weights @ self._lengths)
        origin_gap = self._weights.sum() * float(data.centre @ data.centre) if data.is_sparse else 0
        centres = self._settle(total) if first is None else Centres.of(data, first)
        while True:
            labels, scores = nearest_centres(data, centres, self._workers)
            moved, before = self.move_to(labels), self.inertia
            if before == np.inf:
                before = total + 2 * float(self._weights @ scores)
            if not self._sizes.all():
                moved += self._refill_empty(2 * scores + lengths * (1 - 1e-5))  # less any rounding
            centres = self._settle(total)
            yield
            explained = abs(total - origin_gap - self.inertia)
            if not moved or before - self.inertia <= tolerance * min(abs(self.inertia), explained):
                return

    def _settle(self, total: float) -> Centres:
        centres, filled = Centres.of(self._data, self._sums, self._sizes), self._sizes > 0
        self.inertia = total - float(self._sizes[filled] @ centres.lengths[filled])
        return centres
