"""Ward's method: fewer clusters, by merging the neighbours that add least to the inertia."""

import math

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.search import Queries, Searcher
from lowdim.maps.product import Product
from lowdim.maps.projection import Projection
from lowdim.rows.points import Array
from lowdim.runtime.threads import Workers

_WIDEST, _PROJECTED = 1 << 14, 512  # wider centres are projected; a cost is then about 6% off


def _coordinates(centres: Geometry, workers: Workers) -> Array:
    if centres.d <= _WIDEST:
        return np.array(centres.scaled(), order="C")
    images = np.empty((centres.n, _PROJECTED))
    Product(Projection(centres.d, _PROJECTED), 0, centres.d, False, workers).fill(
        centres.points, images
    )
    return np.asarray(images * centres.scales[:, None])


def _cheapest_pairs(means: Array, sizes: Array, most: int, workers: Workers) -> tuple[Array, float]:
    """Return from one to `most` pairs of clusters, no two of which share one, and the last cost."""
    geometry, own = geometry_of(means, workers), np.arange(len(means))
    found = Searcher(geometry).find(Queries(geometry, own, own=True), 1, workers)
    partners = found.rows[:, 0]
    costs = found.squares[:, 0] / (1 / sizes + 1 / sizes[partners])
    order = np.argsort(costs, kind="stable")
    # Dearer pairs wait for the next round, as a merge may uncover cheaper ones.
    order = order[costs[order] <= 2 * costs[order[most - 1]]]
    pairs: list[tuple[int, int]] = []
    taken: set[int] = set()
    for pair in zip(order.tolist(), partners[order].tolist(), strict=True):
        if len(pairs) < most and taken.isdisjoint(pair):
            pairs.append(pair)
            taken.update(pair)
    return np.array(pairs), math.ldexp(costs[pairs[-1][0]], 2 * geometry.frame.exponent)


def merged(centres: Geometry, sizes: Array, count: int, workers: Workers) -> tuple[Array, float]:
    """Return each centre's place among only `count` clusters, and the cost of the dearest merge."""
    dearest = 0.0
    means, sizes, places = _coordinates(centres, workers), sizes.copy(), np.arange(centres.n)
    while len(means) > count:
        pairs, cost = _cheapest_pairs(means, sizes, len(means) - count, workers)
        (gone, staying), dearest = pairs.T, max(dearest, cost)
        sizes[staying] += sizes[gone]
        means[staying] += (means[gone] - means[staying]) * (sizes[gone] / sizes[staying])[:, None]
        kept = np.ones(len(means), bool)
        kept[gone] = False
        renumbered = np.cumsum(kept) - 1
        renumbered[gone] = renumbered[staying]
        means, sizes, places = means[kept], sizes[kept], renumbered[places]
    return places, dearest
