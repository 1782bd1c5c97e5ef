"""A partition of the rows and its clusters' sums, with the moves that improve it."""

import math

import numpy as np

from lowdim.clustering.seeding import Seeds, Weighted
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import placed
from lowdim.geometry.matching import Match
from lowdim.kernels.cpu import centroids
from lowdim.rows.points import Array, dense
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_ROUNDING = 1e-24  # under cosine, a row this near may have its centre's direction
_CORRECTED_VALUES = 1 << 22
_SAFE_SIZE = 1e9  # times the usual distance; a longer row leaves too much rounding in a sum


def furthest_rows(labels: Array, squares: Array, count: int) -> Array:
    """Return up to `count` rows that are off their centres: the furthest, one from each cluster."""
    order = np.argsort(-squares, kind="stable")[: np.count_nonzero(squares > 0)]
    return order[np.sort(np.unique(labels[order], return_index=True)[1])[:count]]


class Partition:
    def __init__(self, rows: Weighted, labels: Array, squares: Array, workers: Workers) -> None:
        """`squares` are the rows' distances to whichever centres gave the `labels`."""
        self._matcher, self._weights = rows
        self._rows, self._workers = self._matcher.rows, workers.silent()
        frame = self._rows.frame
        longest = 1 if frame.metric == "cosine" else math.ldexp(frame.longest, -frame.exponent)
        self._heaviest = longest * float(self._weights.max() / self._weights.min())
        # Both are from the start of the latest step.
        self.inertia, self._squares = float(self._weights @ squares), squares
        self._start_from(labels)

    def _start_from(self, labels: Array) -> None:
        """Take these labels, less any that no row has, and sum every row."""
        sizes = np.bincount(labels, self._weights)
        self.labels, self.sizes = (
            (np.cumsum(sizes > 0, dtype=np.int32) - 1)[labels],
            sizes[sizes > 0],
        )
        self._sums = self._rows.zero_sums(len(self.sizes))
        self._add(np.arange(len(labels)), self.labels, self._weights)

    def _add(self, rows: Array, targets: Array, weights: Array) -> None:
        self._rows.add_to(self._sums, rows, targets.astype(np.int64), weights, self._workers)

    def regroup(self, places: Array) -> None:
        """Move each cluster's rows to the cluster at its place."""
        self._start_from(places[self.labels])

    @property
    def centres(self) -> Geometry:
        """The clusters' means. Under cosine, their directions."""
        divisors = self.sizes
        if self._rows.frame.metric == "cosine":
            divisors = np.sqrt(np.einsum("ij,ij->i", self._sums, self._sums))
        elif self._heaviest > self._safe_size:
            return placed(self._precise_means(), np.ones(len(divisors)), self._rows.frame)
        scales = np.divide(1, divisors, np.zeros(len(divisors)), where=divisors > 0)
        return placed(self._sums, scales, self._rows.frame)

    @property
    def _safe_size(self) -> float:
        return _SAFE_SIZE * math.sqrt(self.inertia / self.sizes.sum())

    def _precise_means(self) -> Array:
        """Correct the huge columns by a second pass, as their last digit can outweigh the rest."""
        means = self._sums / self.sizes[:, None]
        huge = np.flatnonzero(np.abs(means).max(axis=0) > self._safe_size / self._rows.d**0.5)
        points, scales = self._rows.points, self._rows.scales
        for part in blocks(len(huge), _CORRECTED_VALUES // self._rows.n + 1):
            for column, values in zip(huge[part], dense(points[:, huge[part]]).T, strict=True):
                gaps = (values * scales - means[self.labels, column]) * self._weights
                means[:, column] += np.bincount(self.labels, gaps) / self.sizes
        return np.asarray(means)

    def _move(self, labels: Array) -> None:
        """Take these labels. Only the rows that change cluster are summed, where that is safe."""
        moved = np.flatnonzero(labels != self.labels)
        sizes = np.bincount(labels, self._weights, len(self.sizes))
        if self._heaviest > self._safe_size or not sizes.all() or 2 * len(moved) > len(labels):
            self._start_from(labels)
            return
        targets = np.column_stack([labels[moved], self.labels[moved]]).ravel()
        self._add(moved.repeat(2), targets, np.outer(self._weights[moved], [1, -1]).ravel())
        self.labels, self.sizes = labels, sizes

    def _fill_empty(self, match: Match) -> None:
        """Give each cluster that the match leaves empty a far row, while there are any."""
        labels, counts = match.labels, np.bincount(match.labels, minlength=len(self.sizes))
        empty = np.flatnonzero(counts == 0)
        if len(empty):
            rows = furthest_rows(labels, match.squares * (counts[labels] > 1), len(empty))
            rows = rows[match.squares[rows] > _ROUNDING * (self._rows.frame.metric == "cosine")]
            labels[rows] = empty[: len(rows)]

    def step(self, eager: bool) -> float:
        """Move each row to its nearest centre, and return about what that gained.

        A row draws its own centre towards itself, which holds it there. An `eager` step allows for
        that, as Hartigan's method does; as all rows move at once, it may also lose.
        """
        match, weights = self._matcher.nearest(self.centres), self._weights
        moves = np.flatnonzero(match.labels != self.labels)
        gain = float(weights[moves] @ (match.second_squares[moves] - match.squares[moves]))
        if eager:
            gain += centroids.move_eagerly(*match, self.labels, weights, self.sizes)
        self.inertia, self._squares = float(weights @ match.squares), match.squares
        self._fill_empty(match)
        self._move(match.labels)
        return max(gain, 0)

    def seeds(self) -> Seeds:
        """The clusters as the latest step found them, ready for more."""
        return Seeds(
            Weighted(self._matcher, self._weights),
            self.labels.copy(),
            self._squares,
            len(self.sizes),
        )

    def explained(self) -> float:
        """The inertia of the centres about their mean, each weighing as its cluster."""
        centres, total = self.centres, self.sizes.sum()
        mean = placed(self._sums.sum(axis=0)[None], np.array([1 / total]), centres.frame)
        order = np.arange(centres.n)
        return float(self.sizes @ centres.exact(order, np.zeros_like(order), mean))
