"""Maps to a small space whose distances are, almost always, no larger than the true ones.

docs/neighbors.md gives the argument.
"""

import abc
import copy
import math
from typing import Any

import numpy as np

from lowdim.geometry.arrays import squared_lengths
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import plain
from lowdim.geometry.directions import principal_directions
from lowdim.geometry.operand import Operand, Probe
from lowdim.geometry.precision import fine_precision
from lowdim.geometry.spaces import Space
from lowdim.maps.product import Product
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.rows.points import FLOAT32, Array, Points
from lowdim.runtime.blocks import blocks, round_up, row_blocks
from lowdim.runtime.memory import allocate
from lowdim.runtime.threads import Workers, serial_blas

_PROJECTING_TERMS = 256  # the rounding of the map itself, in roundings of a squared length
_SAMPLE_VALUES = 1 << 23


def _rounding(lengths: Array, terms: int) -> Array:
    """The most that a float32 sum of `terms` squares is off."""
    return lengths * ((terms + 16) * 2.0**-24) + 2.0**-86


def _project(projection: Projection, rows: Points, workers: Workers) -> Array:
    """`apply` without its checks: a query that overflows float32 is passed on, not refused."""
    out = np.empty((rows.shape[0], projection.k), FLOAT32)
    Product(projection, 0, projection.d, False, workers).fill(rows, out)
    return out


class Embedding(abc.ABC):
    projection: Projection
    k: int

    @abc.abstractmethod
    def embed(self, rows: Geometry) -> tuple[Array, Array]:
        """Return the rows' float32 coordinates and their squared lengths, on one thread."""

    def as_queries(self, coordinates: Array) -> Array:
        return coordinates

    def embed_all(self, data: Geometry, workers: Workers) -> tuple[Array, Array]:
        coordinates, lengths = allocate(data.n, self.k, FLOAT32), np.empty(data.n)

        def fill(rows: slice) -> None:
            with np.errstate(all="ignore"):  # a row that overflows is always measured
                coordinates[rows], lengths[rows] = self.embed(data[rows])

        height = min(2048, round_up(max(1, (1 << 21) // max(data.d, self.k)), 16))
        parts = blocks(data.n, 256 if data.is_thin else height)
        with serial_blas():
            workers.each(fill, parts, data.points.size * (self.k + 50) * 20e-12)
        return coordinates, lengths


class ProvenEmbedding(Embedding):
    """A planned map, shrunk so that no pair that it keeps within eps can grow."""

    def __init__(self, data: Geometry, plan: Plan, seed: int, workers: Workers) -> None:
        assert plan.eps is not None
        scale = plan.scale / math.sqrt(1 + plan.eps)
        self.projection = Projection(plan.d, plan.k, plan.family, seed, scale=scale)
        self.plan, self.k = plan, plan.k
        self._centre = None if data.is_thin else data.frame.centre
        _project(
            self.projection, np.zeros((1, plan.d), FLOAT32), workers
        )  # draws a stored map once

    def embed(self, rows: Geometry) -> tuple[Array, Array]:
        block = rows.scaled() if self._centre is None else rows.centred(self._centre, FLOAT32)
        coordinates = _project(self.projection, block, Workers(1))
        return coordinates, squared_lengths(coordinates)


class SplitEmbedding(Embedding):
    """Leading directions kept exactly, and the rest of a row as a length and a random direction.

    The cosine between two rests is estimated from `width` random signs, with a standard error of
    at most ``1 / sqrt(width)``. Queries add `margin` such errors, through the last coordinate.
    """

    def __init__(self, centre: Array, basis: Array, width: int, seed: int, margin: float) -> None:
        self.centre, self.basis, self.margin = centre, np.ascontiguousarray(basis), margin
        self.projection = Projection(len(centre), width, seed=seed)
        self.k = basis.shape[1] + width + 1
        self._basis_image = _project(self.projection, self.basis.T, Workers(1))

    def rescaled(self, factor: float) -> "SplitEmbedding":
        """The same embedding, for rows that are `factor` times as large."""
        rescaled = copy.copy(self)
        rescaled.centre = self.centre * factor
        return rescaled

    def split(self, rows: Geometry) -> tuple[Array, Array, Array]:
        """Return the rows' leading coordinates, their random images and their squared lengths."""
        block = rows.centred(self.centre, FLOAT32)
        return (
            block @ self.basis,
            _project(self.projection, block, Workers(1)),
            squared_lengths(block),
        )

    def join(self, leading: Array, images: Array, lengths: Array, count: int) -> Array:
        """Return the coordinates under the first `count` directions and the given images."""
        leading = np.ascontiguousarray(leading[:, :count])
        rests = images - leading @ self._basis_image[:count, : images.shape[1]]
        rounding = _rounding(lengths, 64)
        norms = np.sqrt(np.maximum(lengths - squared_lengths(leading), 0) + rounding)
        rests *= (norms / np.sqrt(squared_lengths(rests) + rounding)).astype(FLOAT32)[:, None]
        return np.hstack([leading, rests, norms[:, None]], dtype=FLOAT32)

    def embed(self, rows: Geometry) -> tuple[Array, Array]:
        leading, images, lengths = self.split(rows)
        return self.join(leading, images, lengths, leading.shape[1]), lengths

    def as_queries(self, coordinates: Array, width: int | None = None) -> Array:
        queries = coordinates.copy()
        queries[:, -1] *= self.margin / math.sqrt(width or self.projection.k)
        return queries


def sample_rows(n: int, wanted: int, random: np.random.Generator) -> Array:
    return np.sort(random.choice(n, min(wanted, n), replace=False))


def directions_sample(data: Geometry, count: int) -> int:
    """How many rows `leading_directions` reads."""
    return min(data.n, max(4 * count, min(16 * count, _SAMPLE_VALUES // data.d)))


def leading_directions(
    data: Geometry, count: int, random: np.random.Generator, workers: Workers
) -> Array:
    """Return up to `count` principal directions of a sample, as orthonormal columns."""
    rows = sample_rows(data.n, directions_sample(data, count), random)
    block, lengths = np.empty((len(rows), data.d), FLOAT32), np.empty(len(rows))
    centre, workers = data.frame.centre, workers.silent()

    def fill(part: slice) -> None:
        block[part] = data[rows[part]].centred(centre, FLOAT32)
        lengths[part] = squared_lengths(block[part])

    workers.each(fill, row_blocks(*block.shape), block.size * 1e-9)
    block *= FLOAT32.type(1 / max(math.sqrt(lengths.max()), 1e-30))  # cubes must fit float32
    with serial_blas():
        return principal_directions(block, count + 8, random, workers)[0][:, :count]


class SmallSpace(Space):
    """A pair's bound is its two true lengths, less twice the product of its coordinates."""

    has_upper_bounds = False

    def __init__(self, data: Geometry, embedding: Embedding, workers: Workers) -> None:
        self.embedding = embedding
        self._coordinates, self._lengths = embedding.embed_all(data, workers)
        rows = self._as_geometry(data, self._coordinates, self._lengths)
        self._operand = rows.prepare(fine_precision(embedding.k), workers)
        super().__init__(data, self._operand)

    def _as_geometry(self, rows: Geometry, coordinates: Array, lengths: Array) -> Geometry:
        shortened = lengths - _rounding(lengths, self.embedding.k + _PROJECTING_TERMS)
        return plain(coordinates, shortened - squared_lengths(coordinates) + rows.offsets)

    def operand(self, rows: slice) -> Operand:
        return self._operand[rows]

    def with_margin(self, margin: float) -> "SmallSpace":
        widened: Any = copy.copy(self)
        widened.embedding = copy.copy(self.embedding)
        widened.embedding.margin = margin
        return widened  # type: ignore[no-any-return]

    @np.errstate(all="ignore")
    def probe(self, queries: Geometry, own: Array | None) -> Probe:
        if own is None:
            coordinates, lengths = self.embedding.embed(queries)
        else:
            coordinates, lengths = self._coordinates[own], self._lengths[own]
        block = self.embedding.as_queries(coordinates)
        return self._operand.probe(self._as_geometry(queries, block, lengths))
