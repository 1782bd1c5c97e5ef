"""In a handful of dimensions a k-d tree beats any scan."""

import numpy as np
from scipy.spatial import KDTree

from lowdim.geometry.base import Geometry
from lowdim.geometry.search import Found, Queries
from lowdim.rows.points import FLOAT64
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_MOST_DIMENSIONS = 8


def suits(data: Geometry, volume: int) -> bool:
    """Building costs about as much as scanning for 500 queries."""
    return (
        data.d <= _MOST_DIMENSIONS and data.n >= 2000 and volume >= 500 and not data.offsets.any()
    )


class Tree:
    def __init__(self, data: Geometry) -> None:
        self._tree = KDTree(data.centred(np.zeros(data.d), FLOAT64))

    def find(self, queries: Queries, count: int, workers: Workers) -> Found:
        total, wanted = len(queries.rows), np.arange(count + queries.own) + 1
        squares, rows = np.empty((total, count)), np.empty((total, count), np.int64)

        def search(part: slice) -> None:
            block = queries.some(part).geometry()
            distances, found = self._tree.query(block.centred(np.zeros(block.d), FLOAT64), wanted)
            if queries.own:  # among many duplicates a row may not find itself; then the last goes
                kept = found != queries.rows[part, None]
                kept[kept.all(axis=1), -1] = False
                distances, found = (array[kept].reshape(-1, count) for array in (distances, found))
            squares[part], rows[part] = np.square(distances) + block.offsets[:, None], found

        workers.each(search, blocks(total, 2048), total * (count + 10) * 0.2e-6)
        return Found(squares, rows, np.full(total, count), np.zeros(total, bool))
