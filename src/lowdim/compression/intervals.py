"""Estimates of distances from codes, and their intervals. docs/guarantees.md has the proof."""

import math
from typing import NamedTuple

import numpy as np

from lowdim.compression.factors import LEAST_SHARE, Factors
from lowdim.compression.tables import LEAST_PARTIAL_SHARE, Tables
from lowdim.geometry.arrays import norms_of
from lowdim.rows.points import FLOAT64, Array, Place, Points


class Distances(NamedTuple):
    """Each has a row for every query and a column for every code, in the metric."""

    estimate: Array
    low: Array
    high: Array


class _Block(NamedTuple):
    factors: Factors
    decoded: Array  # in the rotated space
    along: Array  # its product with its centre
    noises: Array
    run_errors: Array


class _Split:
    """Vectors, their rotated coordinates, and the squared length of each run."""

    def __init__(self, values: Array, rotation: Array, parts: list[slice]) -> None:
        self.values, self.rotated = values, values @ rotation.T
        self.squares = np.square(norms_of(values))
        self.run_squares = [np.square(self.rotated[:, part]).sum(axis=1) for part in parts]


class Intervals:
    """Some queries q, as seen from every centre c.

    Codes estimate the product of a residual with v = q - t * c. For a distance t is 1. For an inner
    product it makes v as short as it can be, as the residual's part along c is stored.
    """

    def __init__(self, tables: Tables, points: Points, place: Place, failure: float) -> None:
        self._tables, units = tables, tables.units
        self._z = math.sqrt(2 * math.log(2 / failure))
        self._is_product, self._probes = (
            units.metric == "inner_product",
            units.probes(points, place),
        )
        ends = np.cumsum([run.coded for run in tables.runs]).tolist()
        parts, rotation = list(map(slice, [0, *ends], ends)), tables.rotation.astype(FLOAT64)
        self._queries = _Split(self._probes.values, rotation, parts)
        self._centres = _Split(tables.centres - units.zero * self._is_product, rotation, parts)
        q, c = self._queries, self._centres
        self._products = q.values @ c.values.T
        self._t = np.ones_like(self._products)
        if self._is_product:
            self._t = self._products / np.where(c.squares > 0, c.squares, 1)

        def gaps(own: Array, products: Array, centres: Array) -> Array:
            return np.asarray(own[:, None] - 2 * self._t * products + self._t**2 * centres)

        self._gaps = gaps(q.squares, self._products, c.squares)  # the squared lengths of v
        # Everything in float64 is off by at most `rounding` times this size, or its square.
        self._rounding = (tables.d + len(rotation) + 16) * 2.0**-50
        self._sizes = np.sqrt(q.squares)[:, None] + np.abs(self._t) * np.sqrt(c.squares)
        self._sizes += units.scale * (units.metric == "cosine")
        doubt = self._rounding * self._sizes**2
        self._lengths = np.sqrt(np.maximum(self._gaps, 0) + doubt)
        by_run = [
            gaps(own, q.rotated[:, part] @ c.rotated[:, part].T, centres)
            for own, centres, part in zip(q.run_squares, c.run_squares, parts, strict=True)
        ]
        if tables.runs[-1].coded < tables.runs[-1].width:
            by_run[-1] = (
                self._gaps - sum(by_run[:-1]) + 3 * tables.rotation_error * self._lengths**2
            )
        moved = tables.rotation_error * self._lengths
        self._run_lengths = [np.sqrt(np.maximum(each, 0) + doubt) + moved for each in by_run]

    def _run_errors(self, factors: Factors) -> Array:
        """For each row and run, the most that rounding moved its decoded part."""
        tables, tangents = self._tables, factors.tangents
        is_partial = np.array([run.coded < run.width for run in tables.runs])
        longest = (factors.lengths + factors.length_errors)[:, None]
        is_kept = factors.run_lengths > 0
        least = (factors.run_lengths - factors.run_length_errors) / np.sqrt(1 + tangents**2)
        gain = np.divide(longest, least, np.ones_like(least), where=is_kept) ** (1 + is_partial)
        kept = (
            factors.run_length_errors
            + 5 * tables.rotation_error * (2 + tangents) * gain * factors.run_lengths
        )
        dropped = np.where(
            is_partial, LEAST_PARTIAL_SHARE + 2 * math.sqrt(tables.rotation_error), 2 * LEAST_SHARE
        )
        dropped = longest * np.where(factors.lengths[:, None] > 0, dropped, 1)
        return np.asarray(np.where(is_kept, kept, dropped))

    def prepare(self, data: Array) -> _Block:
        tables, factors = self._tables, self._tables.factors(data)
        decoded = tables.coordinates(data, factors.run_lengths, FLOAT64)
        along = np.einsum("ij,ij->i", decoded, self._centres.rotated[factors.labels])
        return _Block(
            factors, decoded, along, factors.noises(tables.runs), self._run_errors(factors)
        )

    def to(self, block: _Block, queries: slice) -> Distances:
        """Return the distances from some of the queries to a block of rows."""
        tables, (factors, decoded, along, noises, run_errors) = self._tables, block
        labels = factors.labels
        t = self._t[queries][:, labels]
        products = self._queries.rotated[queries] @ decoded.T - t * along

        # The error in those products: a random part of this scale, and at most so much rounding.
        reach, scales = factors.run_lengths.sum(axis=1) + factors.lengths, np.zeros(products.shape)
        rounding = self._lengths[queries][:, labels] * (reach * tables.rotation_error)
        for lengths, noise, error in zip(self._run_lengths, noises.T, run_errors.T, strict=True):
            own = lengths[queries][:, labels]
            scales, rounding = np.hypot(scales, own * noise), rounding + own * error
        sizes = self._sizes[queries][:, labels]
        if self._is_product:
            rounding += self._rounding * sizes * (reach + tables.centre_lengths[labels])
            return self._as_products(factors, queries, products, self._z * scales + rounding)
        errors = factors.length_errors
        rounding = 2 * rounding + errors * (2 * factors.lengths + errors)
        rounding += self._rounding * np.square(sizes + reach)
        squares = self._gaps[queries][:, labels] + np.square(factors.lengths) - 2 * products
        return self._as_distances(factors, queries, squares, 2 * self._z * scales, rounding)

    @np.errstate(over="ignore")
    def _as_products(
        self, factors: Factors, queries: slice, products: Array, margin: Array
    ) -> Distances:
        tables, labels = self._tables, factors.labels
        levers = self._t[queries][:, labels] * tables.centre_lengths[labels]
        estimate = (
            self._products[queries][:, labels]
            + products
            + levers * (factors.lengths * factors.cosines)
        )
        margin += np.abs(levers) * (factors.length_errors + factors.cosine_error * factors.lengths)
        sizes, exponent = self._probes.sizes[queries, None], tables.units.exponent
        return Distances(
            *(
                np.ldexp(each, exponent) * sizes
                for each in (estimate, estimate - margin, estimate + margin)
            )
        )

    def _as_distances(
        self, factors: Factors, queries: slice, squares: Array, margin: Array, rounding: Array
    ) -> Distances:
        # The random error is also at most 2 * near * distance, which is far less for near rows.
        near = self._z * factors.noises(self._tables.runs).max(axis=1)
        least, most = squares - rounding, np.maximum(squares + rounding + near**2, 0)
        low = np.maximum(np.sqrt(np.maximum(least + near**2, 0)) - near, 0) ** 2
        low, high = np.maximum(low, least - margin), (np.sqrt(most) + near) ** 2
        high = np.minimum(high, squares + rounding + margin)
        found = Distances(*map(self._tables.units.from_squares, (squares, low, high)))
        for each in found:  # a zero vector is at cosine distance 1 from all
            each[self._probes.sizes[queries] == 0] = each[:, factors.is_zero] = 1
        return found
