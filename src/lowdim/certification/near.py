"""The pairs likeliest to refute a map that nothing proves: each row and a near neighbour.

Rows that are close before are unlike most pairs, and rows that are close after may have been
collapsed. So both sides are searched.
"""

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.ratios import sorted_distinct
from lowdim.kernels.cpu import trees
from lowdim.kernels.cpu.jit import aligned
from lowdim.maps.product import Product
from lowdim.maps.projection import Projection
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers

_FORESTS, _TREES = 2, 2  # each forest gives a row the nearest that any of its trees found
_DEEPEST = 512
_ROW_SECONDS = 1e-6  # in one tree


def _sketch(rows: Geometry, random: np.random.Generator, workers: Workers) -> Array:
    signs = Projection(rows.d, trees.SKETCH, seed=int(random.integers(1 << 63)))
    sketch = np.empty((rows.n, trees.SKETCH))
    for part in blocks(rows.n, max(64, int((1 << 24) / rows.row_bytes))):
        Product(signs, 0, rows.d, False, workers).fill(rows[part].scaled(), sketch[part])
    return sketch


def _neighbours(sketch: Array, random: np.random.Generator, workers: Workers) -> Array:
    """Return a near row for each forest and row. Rows with equal sketches count as one."""
    keys = np.einsum("ij,j->i", sketch, random.standard_normal(trees.SKETCH))
    _, leaders, groups = np.unique(keys, return_index=True, return_inverse=True)
    nearest = np.tile(leaders[groups], (_FORESTS, 1))
    generators = random.spawn(_FORESTS)

    def search(forest: slice) -> None:
        local = aligned(trees.SKETCH * trees.LEAF, np.float32).reshape(trees.SKETCH, -1)
        local.fill(0)
        gaps = np.empty(trees.LEAF, np.float32)
        scratch = np.empty(_DEEPEST, np.int64), np.empty(trees.SKETCH), local, gaps
        for _ in range(_TREES):
            order = generators[forest.start].permutation(leaders)
            trees.find_nearest(sketch, order, *scratch, nearest[forest.start])

    workers.each(search, blocks(_FORESTS, 1), _FORESTS * _TREES * len(leaders) * _ROW_SECONDS)
    return nearest


def near_pairs(x: Geometry, y: Geometry, seed: int, workers: Workers) -> Array:
    """Return distinct pairs of rows, which are in memory."""
    random, own, codes = np.random.default_rng([seed, 1]), np.arange(x.n), []
    for side in (x, y):
        for nearest in _neighbours(_sketch(side, random, workers), random, workers):
            codes.append(
                (np.minimum(own, nearest) * x.n + np.maximum(own, nearest))[own != nearest]
            )
    return np.column_stack(np.divmod(sorted_distinct(np.concatenate(codes)), x.n))
