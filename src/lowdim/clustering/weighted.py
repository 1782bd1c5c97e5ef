"""Rows that each stand for some number of rows, and samples of them that favour far rows."""

from typing import NamedTuple

import numpy as np

from lowdim.neighbors.scaled import Scaled
from lowdim.rows.points import Array
from lowdim.runtime.threads import Workers


class Weighted(NamedTuple):
    data: Scaled
    weights: Array  # whole numbers, so that a cluster's size stays exact as rows come and go
    lengths: Array  # squared, from `data.centre`, or from zero if it is sparse

    @classmethod
    def of(cls, data: Scaled, weights: Array, workers: Workers) -> "Weighted":
        lengths = data.lengths if data.is_sparse else data.lengths_from_centre(workers)
        return cls(data, weights, lengths)

    def _spreads(self) -> Array:
        data = self.data
        if not data.is_sparse:
            return self.lengths
        gains = data.centre @ data.centre - 2 * (data.matrix @ data.centre)
        return np.asarray(np.maximum(self.lengths + gains, 0))

    def sample(self, wanted: int, random: np.random.Generator, workers: Workers) -> "Weighted":
        """Return about `wanted` rows: half by weight, and half by their share of the inertia.

        A uniform sample would lose a few far rows, however much of the inertia they hold.
        """
        if self.data.n <= wanted:
            return self
        shares, inertias = self.weights / self.weights.sum(), self.weights * self._spreads()
        if inertias.any():
            shares = (shares + inertias / inertias.sum()) / 2
        one_in = np.maximum(np.rint(1 / (wanted * shares)), 1)
        rows = np.flatnonzero(random.random(self.data.n) * one_in < 1)
        return self.of(self.data[rows], self.weights[rows] * one_in[rows], workers)
